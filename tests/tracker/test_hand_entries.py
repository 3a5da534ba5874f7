import pytest

from bot.tracker.ledger import HandEntry
from bot.tracker.thread import has_headings, read_entry

TRUNK, RELEASE = "Link to landed trunk PR (if applicable):", "Link to release branch PR:"
URL = "https://github.com/acme/widgets/pull"


def entry(source, pull, category):
    return f"{TRUNK}\n* {source}\n\n{RELEASE}\n* {pull}\n\nCriteria Category:\n{category}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (entry(f"{URL}/1", f"{URL}/2/files", "Critical - #9"), {2: ((1,), "critical")}),
        (entry("#1, #3", "acme/widgets#2", "* docs."), {2: ((1, 3), "docs")}),
        (entry("N/A", "#2", "Release only"), {2: ((), "Release only")}),
        (entry("other/repo#1", "#2", ""), {2: ((), "")}),
        (entry("<!-- #1 -->", "#2", "\n---\n@manager merged"), {2: ((), "")}),
        (entry("#1", "TBD", "docs"), {}),
        (f"**{TRUNK}** #1\n### {RELEASE.lower()} #2", {2: ((1,), "")}),
        (entry("#1", "#2", "docs") + entry("#3", "#4", ""), {2: ((1,), "docs"), 4: ((3,), "")}),
    ],
)
def test_entries_as_people_write_them(text, expected):
    assert has_headings(text)
    found = read_entry(text, "acme/widgets", ["critical", "docs"])
    assert found == {number: HandEntry(*fields) for number, fields in expected.items()}


def test_a_quoted_entry_is_none():
    quoted = "\n".join(f"> {line}" for line in entry("#1", "#2", "docs").split("\n"))
    assert not has_headings(quoted)
    assert read_entry(quoted, "acme/widgets", ["docs"]) == {}
