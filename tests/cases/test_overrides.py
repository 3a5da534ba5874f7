"""A change can be right for a release and gone from the trunk."""

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    backport,
    edit,
    fidelity,
    fix,
    land,
    line,
    notices,
    onto,
    pick,
    undo,
)
from tests.support import PICK, offered, open_tracker, picks_of
from tests.tracker.boards import board, ref, states


async def land_and_undo_again(bot, repo):
    repo.commit("main", edit(repo, l2="fixed"), "Second try")
    await bot.settle()
    revert = undo(repo, message="It corrupts data")
    await bot.settle()
    return revert


async def test_allow_reverted_needs_write_access_and_holds_after_the_merge(bot, repo):
    repo.grant("triager", "triage")
    tracker, source = open_tracker(repo), fix(repo)
    undo(repo)
    (command,) = offered(await bot.ask(source, PICK))
    assert "--allow-reverted" in command
    for user in ("author", "triager"):
        assert "write access" in await bot.ask(source, command, by=user)
    assert picks_of(repo) == []

    await bot.ask(source, command)
    (opened,) = picks_of(repo)
    repo.commit("main", edit(repo, l15="later"), "Later work")
    await bot.settle()
    assert (line(repo, opened.head, 2), fidelity(opened).conclusion) == ("fixed", "success")
    opened.merge()
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")
    assert (states(tracker), notices(tracker, source)) == ([("merged", ref(source))], [])


async def test_allow_reverted_covers_only_that_revert_and_that_branch(bot, repo):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    undo(repo)
    opened = await pick(bot, source, options="--allow-reverted")
    assert "was reverted" in await bot.ask(source, onto(NEWER))
    revert = await land_and_undo_again(bot, repo)
    assert fidelity(opened).conclusion == "failure"
    assert revert[:10] in fidelity(opened).summary


async def test_allow_reverted_does_not_cover_a_revert_that_is_yet_to_come(bot, repo):
    opened = await pick(bot, fix(repo), options="--allow-reverted")
    undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


async def test_allow_reverted_clears_the_pick_that_is_already_open(bot, repo):
    source = fix(repo)
    await pick(bot, source)
    undo(repo)
    reply = await bot.ask(source, f"{PICK} --allow-reverted")
    (opened,) = repo.open_pulls
    assert fidelity(opened).conclusion == "success" or " keep" in reply, reply


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.slow
async def test_keep_on_an_open_pull(bot, repo, by_hand):
    repo.grant("triager", "triage")
    repo.branch(NEWER, RELEASE)
    tracker, source = open_tracker(repo), fix(repo)
    opened = backport(source) if by_hand else await pick(bot, source)
    other = await pick(bot, source, NEWER)
    undo(repo)
    await bot.settle()
    (command,) = offered(fidelity(opened).summary)
    for user in ("porter", "triager"):
        assert "write access" in await bot.ask(opened, command, by=user)
    assert fidelity(opened).conclusion == "failure"

    assert "keeps this change" in await bot.ask(opened, command)
    assert [fidelity(pull).conclusion for pull in (opened, other)] == ["success", "failure"]
    assert "a person" not in board(tracker).body
    assert "gh pr close" not in await bot.ask(tracker, "@bot audit")
    repo.commit(RELEASE, {"version": "1\n"}, "Set the version")
    opened.update_branch()
    await bot.settle()
    assert fidelity(opened).conclusion == "success"

    await land_and_undo_again(bot, repo)
    assert fidelity(opened).conclusion == "failure"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "by_hand"), [("squash", False), ("merge", False), ("rebase", True)]
)
async def test_keep_on_a_merged_pull(bot, repo, method, by_hand):
    tracker, source = open_tracker(repo), fix(repo)
    picked = backport(source) if by_hand else await pick(bot, source)
    picked.merge(method)
    await bot.settle()
    undo(repo)
    assert f"keep` on {ref(picked)}" in await bot.ask(tracker, "@bot audit")
    assert "keeps this change" in await bot.ask(picked, "@bot keep")
    assert states(tracker) == [("merged", ref(source))]
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")

    revert = await land_and_undo_again(bot, repo)
    assert states(tracker) == [("reverted", ref(source))]
    assert revert[:10] in notices(tracker)[-1]
    assert "1 finding to fix" in await bot.ask(tracker, "@bot audit")


async def test_keep_where_nothing_is_undone_allows_nothing_later(bot, repo):
    source = fix(repo)
    opened = await pick(bot, source)
    for thread in (opened, source, open_tracker(repo)):
        reply = await bot.ask(thread, "@bot keep")
        assert reply
        assert "keeps this change" not in reply
    undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


@pytest.mark.slow
async def test_keep_does_not_cover_a_later_revert_of_another_source(bot, repo):
    first = fix(repo)
    second = land(repo, "Another fix", edit(repo, l15="another"))
    opened = await pick(bot, second, options=f"--with {first.number}")
    undo(repo)
    await bot.ask(opened, "@bot keep")
    assert fidelity(opened).conclusion == "success"
    revert = second.revert().merge()
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"
    assert revert[:10] in fidelity(opened).summary


async def test_a_change_from_before_the_cut_can_be_kept(bot, repo):
    source = fix(repo)
    repo.branch(RELEASE, "main")
    tracker = open_tracker(repo)
    undo(repo)
    assert "1 finding to fix" in await bot.ask(tracker, "@bot audit")
    await bot.ask(source, f"{PICK} --allow-reverted")
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")
