"""Release candidates, the final tag, and what comes after it."""

import pytest

from tests.support import NONE, PICK, configure, merged, offered, open_tracker, picks_of, visible
from tests.tracker.boards import (
    BRANCH,
    board,
    by_hand,
    conflicted,
    entries,
    picked,
    ref,
    rows,
    states,
)


def first_in(tracker):
    return {row.title: row.first_in.strip("`") for row in rows(tracker)}


def delete_tag(repo, name):
    repo.move(f"refs/tags/{name}", "0" * 40, "maintainer")


@pytest.mark.slow
async def test_the_board_follows_tags_that_come_go_and_move(bot, gh, repo):
    tracker = open_tracker(repo)
    repo.commit(BRANCH, {"version": "rc1"}, "Early")
    repo.tag("v1.0.0rc1", BRANCH, message="Annotated")
    by_hand(repo, "Rebased", commits=[(name, {name: "1"}) for name in "ab"]).merge("rebase")
    by_hand(repo, "Open")
    for other in ("v1.0.0.dev20270104", "v1.1.0rc1"):
        repo.tag(other, BRANCH)
    await bot.settle()
    assert first_in(tracker) == {"Early": "v1.0.0rc1", "Rebased": "new", "Open": ""}
    assert "**1 change is new since `v1.0.0rc1`.**" in board(tracker).body

    repo.tag("v1.0.0", BRANCH)
    await bot.settle()
    assert "**Released as `v1.0.0`, with 2 changes since the cut.**" in board(tracker).body
    assert first_in(tracker) == {"Early": "v1.0.0rc1", "Rebased": "v1.0.0", "Open": "next release"}

    delete_tag(repo, "v1.0.0")
    repo.commit(BRANCH, {"version": "1"}, "Repair the build")
    await bot.settle()
    assert "**2 changes are new since `v1.0.0rc1`.**" in board(tracker).body

    with gh.silent():
        repo.tag("v1.0.0", BRANCH)
    await bot.restart(wipe=True)
    await bot.sweep()
    frozen = board(tracker).body
    assert "with 3 changes since the cut" in frozen
    by_hand(repo, "After")
    await bot.restart(wipe=True)
    await bot.sweep()
    assert offered(await bot.ask(tracker, "@bot refresh")) == ["@pickwick track release/1.0"]
    assert board(tracker).body == frozen
    assert repo.issues == [tracker]


@pytest.mark.slow
async def test_open_rows_carry_over_from_a_closed_tracker_without_the_database(bot, gh, repo):
    old, bug, locked = open_tracker(repo), repo.open_issue("Crash"), repo.open_issue("Heated")
    stuck = await conflicted(bot, repo)
    fixes = [merged(repo, name, {name: "1"}) for name in ("Kept", "Also", "Undone")]
    for source in fixes:
        await bot.ask(source, f"{PICK} --fixes {locked.number}, {bug.number}, 999")
        picks_of(repo)[-1].merge()
    picks_of(repo)[-1].revert().merge()
    hand = by_hand(repo, "By hand")
    entry = f"Link to release branch PR:\n* {hand.html_url}\n\nCriteria Category:\n* Docs"
    await bot.ask(old, entry)
    locked.lock()
    old.close()
    await bot.settle()
    await bot.restart(wipe=True)
    repo.tag("v1.0.0", BRANCH)
    await bot.settle()
    assert "2 rows carry over" in board(old).body
    link = f"[v1.0.0]({repo.html_url}/releases/tag/v1.0.0)"
    for source in fixes:
        (reply,) = source.bot_comments
        assert reply.body.startswith("**Picked onto")
        assert visible(reply.body).endswith(f"**Shipped in {link}.**") == (source is not fixes[2])

    delete_tag(repo, "v1.0.0")
    await bot.restart(wipe=True)
    repo.tag("v1.0.0", BRANCH)
    later = repo.open_pull("Later", labels=[NONE])
    await bot.ask(later, PICK)
    (comment,) = bug.bot_comments
    assert visible(comment.body).endswith(f"{link}:** {ref(fixes[0])} and {ref(fixes[1])}.")
    assert fixes[0].bot_comments[0].body.count("Shipped in") == 1
    new = repo.issues[-1]
    assert new.title == "[v1.0.1] Release Tracker"
    assert [(row.state, row.source, row.category) for row in rows(new)] == [
        ("conflict", ref(stuck), "critical"),
        ("open", "release-only", "docs"),
        ("waiting", ref(later), "critical"),
    ]

    new.close()
    await bot.restart(wipe=True)
    await picked(bot, repo, "Once more", {"more": "1"})
    assert repo.issues[-1] is new


async def test_config_turns_off_entries_and_announcements(bot, repo):
    configure(repo, "releases: {entries: false, announce_shipped: false}")
    tracker, bug, source = open_tracker(repo), repo.open_issue("Crash"), merged(repo)
    reply = await bot.ask(source, f"{PICK} --fixes {bug.html_url}")
    picks_of(repo)[0].merge()
    repo.tag("v1.0.0", BRANCH)
    await bot.settle()
    assert states(tracker) == [("merged", ref(source))]
    assert (entries(tracker), bug.bot_comments) == ([], [])
    assert [visible(comment.body) for comment in source.bot_comments] == [reply]


async def test_a_release_with_no_tracker_is_announced_and_gets_none(bot, repo):
    source, pick = await picked(bot, repo)
    pick.merge()
    repo.tag("v1.0.0", BRANCH)
    await picked(bot, repo, "Next", {"next": "1"})
    assert "Shipped in [v1.0.0]" in source.bot_comments[0].body
    assert repo.issues == []


@pytest.mark.slow
async def test_what_only_a_later_candidate_has_is_not_shipped(bot, repo):
    tracker = open_tracker(repo)
    sources = []
    for name in ("rc1", "rc2"):
        source, pick = await picked(bot, repo, name, {name: "1"})
        pick.merge()
        repo.tag(f"v1.0.0{name}", BRANCH)
        sources.append(source)
    repo.tag("v1.0.0", "v1.0.0rc1")
    await bot.settle()
    assert first_in(tracker) == {"rc1": "v1.0.0rc1", "rc2": "next release"}
    assert ["Shipped in" in each.bot_comments[0].body for each in sources] == [True, False]


@pytest.mark.slow
async def test_a_sweep_announces_a_missed_tag_whose_tracker_is_closed(bot, gh, repo):
    tracker = open_tracker(repo)
    source, pick = await picked(bot, repo)
    pick.merge()
    tracker.close()
    await bot.sweep()
    with gh.silent():
        repo.tag("v1.0.0", BRANCH)
    await bot.sweep()
    assert "Shipped in [v1.0.0]" in source.bot_comments[0].body


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_new_database_follows_a_missed_tag_whose_tracker_is_closed(bot, gh, repo, way_in):
    with gh.silent():
        tracker, late = open_tracker(repo), merged(repo, "Too late", {"late": "1"})
    source, pick = await picked(bot, repo)
    pick.merge()
    await bot.ask(tracker, "@bot phase closed")
    await bot.ask(late, PICK)
    tracker.close()
    await bot.settle()
    bot.clock.skip(3600)
    await bot.sweep()
    assert picks_of(repo) == [pick]

    with gh.silent():
        repo.tag("v1.0.0", BRANCH)
    await bot.restart(wipe=True)
    await bot.sweep()
    assert "Shipped in [v1.0.0]" in source.bot_comments[0].body
    assert "**Released as `v1.0.0`" in board(tracker).body
    assert picks_of(repo)[-1].title == "[release/1.0] Too late"

    since = len(gh.api_calls)
    await bot.restart(wipe=True)
    await bot.sweep()
    assert [c.path for c in gh.api_calls[since:] if c.is_write and "/comments" in c.path] == []
    assert len(repo.refs("refs/pickwick/action/tags/")) == (way_in == "action")
