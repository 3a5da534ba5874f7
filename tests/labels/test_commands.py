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
        ("runtiem", RUNTIME),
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


@pytest.mark.both_ways
async def test_unlabel_fails_the_check_and_asks_again(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    assert "This PR needs" in await bot.ask(pull, f"@bot unlabel {NONE}", by="author")
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"


DOCS = "release notes: docs"


async def test_a_short_name_that_one_label_fits_is_enough(bot, repo):
    for name in ("area/cli", "module: runtime", "cherry-pick: release/1.0"):
        repo.add_label(name)
    pull = repo.open_pull("Fix", draft=True)
    assert await bot.ask(pull, "@bot label Docs", by="author") == ""
    assert await bot.ask(pull, "@bot label cli") == ""
    assert pull.labels == [DOCS, "area/cli"]

    two = offered(await bot.ask(pull, "@bot label runtime"))
    assert {line.partition(" label ")[2] for line in two} >= {f'"{RUNTIME}"', '"module: runtime"'}
    reply = await bot.ask(pull, "@bot label 1.0")
    assert "There is no label" in reply
    assert "Someone with write access can create it" in reply
    assert pull.labels == [DOCS, "area/cli"]

    # Only one of the two is on the PR.
    pull.label(RUNTIME)
    await bot.ask(pull, "@bot unlabel runtime, docs")
    assert pull.labels == ["area/cli"]


async def test_a_label_of_that_very_name_comes_first(bot, repo):
    repo.add_label("docs")
    pull = repo.open_pull("Fix", draft=True)
    await bot.ask(pull, "@bot label docs")
    assert pull.labels == ["docs"]


@pytest.mark.both_ways
async def test_none_never_stays_beside_a_topic_that_came_later(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    for command, labels in [
        ("docs", [DOCS]),
        ("runtime", [DOCS, RUNTIME]),
        ("none", [NONE]),
        ("none, runtime", [RUNTIME]),
    ]:
        assert await bot.ask(pull, f"@bot label {command}", by="author") == ""
        assert pull.labels == labels
    assert repo.check(pull.head_sha, GATE).conclusion == "success"

    by_hand = repo.open_pull("Other fix", labels=[NONE])
    await bot.settle()
    by_hand.label(DOCS)
    await bot.settle()
    assert by_hand.labels == [DOCS]
    # The next click may remove the topic.
    by_hand.label(NONE)
    await bot.settle()
    assert by_hand.labels == [DOCS, NONE]
