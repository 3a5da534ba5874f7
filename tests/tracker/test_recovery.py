import pytest

from bot.github.markers import Marker
from bot.tracker.saved import saved_picks
from tests.support import NONE, PICK, merged, open_tracker, picks_of
from tests.tracker.boards import (
    BRANCH,
    board,
    by_hand,
    conflicted,
    entries,
    pages,
    picked,
    ref,
    rows,
    states,
)


async def waiting(bot, repo, title="Not merged yet"):
    source = repo.open_pull(title, labels=[NONE])
    await bot.ask(source, f"{PICK} --fixes 48")
    return source


@pytest.mark.slow
async def test_refresh_rebuilds_everything_after_the_database_is_lost(bot, repo):
    tracker = open_tracker(repo)
    await conflicted(bot, repo)
    await picked(bot, repo, "Open", {"open.py": "x\n"})
    withdrawn, _ = await picked(bot, repo, "Withdrawn", {"withdrawn.py": "x\n"})
    await bot.ask(withdrawn, "@bot cancel")
    source = await waiting(bot, repo)
    await bot.ask(tracker, "@bot phase blockers")
    before, first = [row[:6] for row in rows(tracker)], board(tracker)
    assert {row[0] for row in before} == {"conflict", "open", "waiting", "merged", "cancelled"}

    await bot.restart(wipe=True)
    reply = await bot.ask(tracker, "@bot refresh")
    assert reply == f"**Rebuilt the board for `release/1.0`**, with 5 rows: {first.html_url}"
    assert [row[:6] for row in rows(tracker)] == before
    assert pages(tracker) == [first]
    assert "phase `blockers`" in first.body
    assert len(entries(tracker)) == 2

    source.merge()
    await bot.settle()
    assert picks_of(repo)[-1].title == "[release/1.0] Not merged yet"
    assert entries(tracker)[-1].body.count("Critical - #48") == 1


async def test_any_event_restores_a_request_whose_source_merged_meanwhile(bot, gh, repo):
    tracker = open_tracker(repo)
    source = await waiting(bot, repo)
    with gh.silent():
        source.merge()
    await bot.restart(wipe=True)
    by_hand(repo)
    await bot.settle()
    assert len(picks_of(repo)) == 1
    assert ("open", ref(source)) in states(tracker)


async def test_an_edited_or_copied_board_is_left_alone_and_never_read_as_state(bot, repo):
    tracker = open_tracker(repo)
    source = await waiting(bot, repo)
    theirs = board(tracker)
    stale = theirs.body
    theirs.edit(edited := "Approved.\n" + stale)
    await bot.ask(source, "@bot cancel")
    ours = board(tracker)
    assert (ours is not theirs, states(tracker)) == (True, [("cancelled", ref(source))])
    tracker.comment(stale, by="stranger")
    await bot.settle()

    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    source.merge()
    await bot.settle()
    assert picks_of(repo) == []
    assert (theirs.body, pages(tracker)) == (edited, [ours])


async def test_a_board_edited_just_before_the_loss_still_gives_its_requests(bot, repo):
    tracker = open_tracker(repo)
    source = await waiting(bot, repo)
    theirs = board(tracker)
    theirs.edit(edited := theirs.body + "\r\n\r\nLooks right.")
    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    assert (theirs.body, states(tracker)) == (edited, [("waiting", ref(source))])


async def test_a_deleted_board_comes_back_once_though_the_reply_is_lost(bot, gh, repo):
    tracker = open_tracker(repo)
    by_hand(repo)
    await bot.settle()
    fault = gh.fail("POST", f"issues/{tracker.number}/comments", 502, when="after")
    board(tracker).delete()
    await bot.settle()
    assert (fault.hits, len(pages(tracker))) == (1, 1)
    assert states(tracker) == [("open", "release-only")]


def test_markers_of_other_versions_give_what_can_be_understood():
    pick = {"source": 1, "target": BRANCH, "request": {"user": "author"}}
    first = {"picks": [pick | {"new": 1}, pick | {"state": "new"}], "pages": ["more"], "new": 1}
    found = {
        f"board:{BRANCH}": first,
        "more": {"picks": [pick | {"source": 2}]},
        "unlisted": {"picks": [pick | {"source": 3}]},
    }
    newest = {subject: Marker(subject, data=data) for subject, data in found.items()}
    assert [pick.source for pick in saved_picks(BRANCH, newest)] == [1, 2]


@pytest.mark.slow
async def test_a_carried_request_and_who_asked_for_what_outlive_the_database(bot, repo):
    tracker = open_tracker(repo)
    first, second = merged(repo, "First"), merged(repo, "Second", {"app.py": "x = 3\n"})
    await bot.ask(second, f"{PICK} --with {first.number}")
    await bot.ask(first, PICK, by="author")
    await bot.ask(first, PICK)
    carrier = ("open", f"{ref(first)}, {ref(second)}")
    assert states(tracker) == [carrier]

    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    assert states(tracker) == [carrier]
    # It is the maintainer's request too, so the author cannot withdraw it.
    await bot.ask(first, "@bot cancel", by="author")
    picks_of(repo)[0].close()
    await bot.settle()
    assert states(tracker) == [("open", ref(first)), ("closed", carrier[1])]


async def test_a_failure_after_a_closed_pick_is_shown_and_a_restore_does_not_rerun_it(
    bot, gh, repo
):
    tracker = open_tracker(repo)
    source, pick = await picked(bot, repo)
    pick.close()
    await bot.settle()
    fault = gh.fail("GET", f"pulls/{source.number}$", 422, times=None)
    await bot.ask(source, PICK)
    fault.clear()
    assert [kind for kind, _ in await bot.failed_jobs()] == ["pick.run"]
    before = [("failed", ref(source)), ("closed", ref(source))]
    assert states(tracker) == before

    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    assert (states(tracker), picks_of(repo)) == (before, [pick])
