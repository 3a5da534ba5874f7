import pytest

from bot.commands.words import split
from bot.labels.commands import resolve
from tests.support import GATE, NONE, offered

RUNTIME = "release notes: runtime"
LABELS = [NONE, RUNTIME, "a", "b", "a b c", "ci", "ci: sev", "x, y", "won't fix", "R&D and QA"]


@pytest.mark.parametrize(
    ("typed", "found", "unknown"),
    [
        ("release notes: runtime", [RUNTIME], []),
        ("Release Notes:Runtime.", [RUNTIME], []),
        ("“release notes:  none”", [NONE], []),
        ("`release notes: none`", [NONE], []),
        ("'a' 'b'", ["a", "b"], []),
        ("a, b", ["a", "b"], []),
        ("a and b", ["a", "b"], []),
        ('"a" and "b"', ["a", "b"], []),
        ('"a" thanks!', ["a"], []),
        ("a b c", ["a b c"], []),
        ("ci: sev ci", ["ci: sev", "ci"], []),
        ("x, y", ["x, y"], []),
        ("won’t fix", ["won't fix"], []),
        ("R&D and QA", ["R&D and QA"], []),
        ("release notes: none, nonsense", [NONE], ["nonsense"]),
        ("release notes: runtime errors", [], ["release notes: runtime errors"]),
        ("this as a bug", [], ["this as a bug"]),
    ],
)
def test_the_labels_meant(typed, found, unknown):
    meant = resolve(split(typed).words, LABELS)
    assert (meant.found, meant.unknown) == (found, unknown)


async def test_the_search_syntax_works(bot, repo):
    pull = repo.open_pull("Fix", draft=True)
    assert await bot.ask(pull, '@bot label:"release notes: none"', by="author") == ""
    assert pull.labels == [NONE]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ('"release notes: my own title"', "release notes: "),
        ('"release notes:"', "release notes: "),
        ('"release notes: runtime', RUNTIME),
        ("runtime", RUNTIME),
        ("", "release notes: "),
    ],
)
async def test_no_label_is_created_and_real_ones_are_offered(bot, repo, typed, first):
    pull, before = repo.open_pull("Fix", draft=True), list(repo.labels)
    reply = await bot.ask(pull, f"@bot label {typed}")
    assert (pull.labels, list(repo.labels)) == ([], before)
    await bot.ask(pull, offered(reply)[0])
    (label,) = pull.labels
    assert label.startswith(first)


async def test_a_label_beyond_the_first_page_with_odd_characters(bot, repo):
    for index in range(120):
        repo.add_label(f"area {index}")
    repo.add_label("z/#?%{x}")
    issue = repo.open_issue("A bug")
    await bot.ask(issue, '@bot label "z/#?%{x}"')
    assert issue.labels == ["z/#?%{x}"]
    await bot.ask(issue, '@bot unlabel "z/#?%{x}"')
    assert issue.labels == []


async def test_unlabel_fails_the_check_and_asks_again(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    assert "This PR needs" in await bot.ask(pull, f"@bot unlabel {NONE}", by="author")
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"
