"""Work lands on `next`, and the default branch is the stable one."""

import pytest

from tests.support import CONFIG, FIDELITY, NONE, PICK, configure, merged, open_tracker, picks_of
from tests.tracker.boards import board, ref, states

ONTO_MAIN = PICK.replace("release/1.0", "main")


@pytest.fixture(autouse=True)
def trunk(gh, repo):
    with gh.silent():
        configure(repo, "trunk: next\n")
        repo.branch("next")


def fidelity(repo, pull):
    return repo.check(pull.head_sha, FIDELITY).conclusion


async def test_the_default_branch_takes_picks_and_hears_of_reverts_on_the_trunk(bot, repo):
    source = merged(repo, base="next")
    await bot.ask(source, ONTO_MAIN)
    (pick,) = picks_of(repo)
    assert (pick.base, fidelity(repo, pick)) == ("main", "success")
    source.revert().merge("squash")
    await bot.settle()
    assert fidelity(repo, pick) == "failure"
    assert "reverted" in await bot.ask(source, PICK)
    assert picks_of(repo) == [pick]


async def test_a_pick_made_by_hand_onto_the_default_branch_is_checked(bot, gh, repo):
    with gh.silent():
        source = merged(repo, base="next")
    pull = repo.open_pull("Take it", files={"app.py": "x = 2\n"}, body=f"Backport of {ref(source)}")
    await bot.settle()
    assert fidelity(repo, pull) == "success"


async def test_the_board_the_audit_and_the_notes_read_the_trunk(bot, repo):
    tracker = open_tracker(repo)
    source = merged(repo, base="next", labels=["release notes: runtime"])
    await bot.ask(source, PICK)
    picks_of(repo)[0].merge("squash")
    assert f"Fix the crash by author in {ref(source)}" in await bot.ask(tracker, "@bot notes")
    source.revert().merge("squash")
    await bot.settle()
    assert states(tracker) == [("reverted", ref(source))]
    assert "reverted on `next`" in board(tracker).body
    assert any("that `next` has reverted" in comment.body for comment in tracker.bot_comments)
    assert "`next`" in await bot.ask(tracker, "@bot audit")


async def test_a_stacked_change_is_picked_when_it_reaches_the_trunk(bot, repo):
    lower = repo.open_pull("Lower", files={"a": "1"}, base="next", labels=[NONE])
    upper = merged(repo, "Upper", {"b": "1"}, base=lower.head)
    assert "`next`" in await bot.ask(upper, ONTO_MAIN)
    assert picks_of(repo) == []
    lower.merge("merge")
    await bot.settle()
    assert [pull.base for pull in picks_of(repo)] == ["main"]


@pytest.mark.parametrize(
    ("config", "target"),
    [
        ("trunk: next\npicks:\n  branches: ['**']\n", "next"),
        ("trunk: next\npicks:\n  branches: ['release/*']\n", "main"),
        ("trunk: next\npicks:\n  branches: []\n", "release/1.0"),
        ("trunk: release/1.0\n", "release/1.0"),
        ("trunk: ''\n", "main"),
    ],
)
async def test_neither_the_trunk_nor_a_branch_that_is_not_listed_is_a_target(
    bot, repo, config, target
):
    configure(repo, config)
    reply = await bot.ask(merged(repo, base="next"), PICK.replace("release/1.0", target))
    assert f"`{target}` is not a release branch" in reply
    assert picks_of(repo) == []


async def test_the_file_on_the_trunk_is_not_read_and_a_push_there_costs_nothing(bot, gh, repo):
    source = merged(repo, base="next")
    await bot.settle()
    before = len(gh.calls)
    repo.commit("next", {CONFIG: "trunk: elsewhere\n"}, "Configure the bot")
    await bot.settle()
    assert gh.calls[before:] == []
    await bot.ask(source, ONTO_MAIN)
    assert len(picks_of(repo)) == 1


async def test_a_trunk_that_does_not_exist_is_named(bot, repo):
    configure(repo, "trunk: nex\n")
    tracker, source = open_tracker(repo), merged(repo, base="next")
    for thread, command in ((source, PICK), (tracker, "@bot notes"), (tracker, "@bot audit")):
        assert "there is no branch nex" in await bot.ask(thread, command)
    assert picks_of(repo) == []
    assert all("no branch nex" in error for _, error in await bot.failed_jobs())

    repo.branch("nex", "next")
    await bot.ask(source, PICK)
    assert len(picks_of(repo)) == 1
