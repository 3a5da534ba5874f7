"""A phase belongs to the release, not to its tracker."""

import pytest

from tests.support import PICK, configure, merged, offered, open_tracker, picks_of
from tests.tracker.boards import BRANCH, board

REFS = "refs/pickwick/phases/"


def delete_comments(tracker):
    for comment in tracker.comments:
        comment.delete()


MISHAPS = {
    "closed": lambda tracker: tracker.close(),
    "unlabelled": lambda tracker: tracker.unlabel("release tracker"),
    "renamed": lambda tracker: tracker.edit(title="[v7.0.0] Release Tracker"),
    "displaced": lambda tracker: open_tracker(tracker.repo, "[v1.0.0.1] notes"),
    "emptied": delete_comments,
    "deleted": lambda tracker: tracker.delete(),
}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_freeze_outlives_its_tracker_and_the_database(bot, repo, mishap):
    repo.tag("v1.0.0", BRANCH)
    tracker, source = open_tracker(repo, "[v1.0.1] Release Tracker"), merged(repo)
    await bot.ask(tracker, "@bot phase closed")
    MISHAPS[mishap](tracker)
    refusal = f"its `closed` phase** (#{tracker.number})"
    assert refusal in await bot.ask(source, PICK)
    await bot.restart(wipe=True)
    assert refusal in await bot.ask(source, PICK)
    assert picks_of(repo) == []


async def test_a_deleted_announcement_does_not_bring_back_the_phase_before(bot, gh, repo):
    tracker = open_tracker(repo)
    await bot.ask(tracker, "@bot phase open")
    await bot.ask(tracker, "@bot phase closed")
    for comment in tracker.comments[-2:]:
        comment.delete()
    await bot.settle()
    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    assert "phase `closed`" in board(tracker).body
    assert [name.rpartition(",")[2] for name in repo.refs(REFS)] == ["closed"]


async def test_a_phase_can_be_changed_where_it_was_set(bot, repo):
    configure(repo, "releases: {phases: {first: {accepts: false}, rc.1.lock: {}}}")
    tracker = open_tracker(repo)
    await bot.ask(tracker, "@bot phase first")
    tracker.unlabel("release tracker")
    tracker.close()
    assert "now in its `rc.1.lock` phase" in await bot.ask(tracker, "@bot phase rc.1.lock")
    tracker.bot_comments[-1].delete()
    await bot.restart(wipe=True)
    assert "Picked onto" in await bot.ask(merged(repo), PICK)


@pytest.mark.both_ways
@pytest.mark.slow
async def test_only_the_final_tag_ends_a_phase(bot, gh, repo):
    tracker, source = open_tracker(repo), merged(repo)
    await bot.ask(tracker, "@bot phase closed")
    reply = await bot.ask(open_tracker(repo, "[v1.0.1] Release Tracker"), "@bot phase blockers")
    assert "Version 1.0.0 comes first" in reply
    for tag in ("v1.0.0-rc1", "v1.1.0", "v0.9.9"):
        repo.tag(tag, BRANCH)
    assert "`closed` phase" in await bot.ask(source, PICK)

    with gh.silent():
        repo.tag("v1.0.0", BRANCH)
    assert "`blockers` phase" in await bot.ask(source, PICK)
    reply = await bot.ask(tracker, "@bot phase open")
    assert "it ended with the tag `v1.0.0`" in reply
    assert offered(reply) == ["@pickwick track release/1.0"]

    # A version can be skipped.
    repo.tag("v1.0.2", BRANCH)
    await bot.ask(source, PICK)
    assert len(picks_of(repo)) == 1


async def test_the_first_phase_binds_a_branch_with_no_tracker(bot, repo):
    configure(repo, "releases: {phases: {quiet: {categories: [docs], require_approval: true}}}")
    assert "its `quiet` phase**, @maintainer" in await bot.ask(merged(repo), PICK)
    assert "with the approval of someone" in await bot.ask(open_tracker(repo), "@bot phase")


@pytest.mark.slow
async def test_an_exception_counts_only_in_the_phase_in_which_it_was_given(bot, repo):
    tracker = open_tracker(repo)
    await bot.ask(tracker, "@bot phase blockers")
    in_time, late = (repo.open_pull(name, files={name: "fixed\n"}) for name in ("one", "two"))
    for source in (in_time, late):
        assert "Waiting for the merge" in await bot.ask(source, f"{PICK} --exception")
    in_time.merge()
    await bot.settle()
    assert len(picks_of(repo)) == 1

    bot.clock.skip(60)
    await bot.ask(tracker, "@bot phase closed")
    late.merge()
    await bot.settle()
    refusal = late.bot_comments[-1].body
    assert "its `closed` phase" in refusal
    assert "that was for an earlier phase" in refusal
    assert len(picks_of(repo)) == 1
    assert "Picked onto" in await bot.ask(late, offered(refusal)[-1])
