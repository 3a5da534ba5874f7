import pytest

from tests.support import PICK, merged, open_tracker, picks_of
from tests.tracker.boards import BRANCH, by_hand, picked, ref, rows, states


async def test_the_board_traces_picks_made_by_hand_as_the_audit_does(bot, gh, repo):
    with gh.silent():
        source = merged(repo)
        merged(repo, "Update the docs", {"guide.md": "x\n"})
        by_hand(repo, "Stop it falling over", files={"app.py": "x = 2\n"}).merge()
        by_hand(repo, "Update the docs", files={"other.md": "y\n"}).merge()
        repo.commit(BRANCH, {"early.py": "x\n"}, "Here first")
    tracker = open_tracker(repo)
    await bot.settle()
    assert {row.title: row.source for row in rows(tracker)} == {
        "Stop it falling over": ref(source),
        "Update the docs": "release-only",
        "Here first": "release-only",
    }

    later = merged(repo, "Port it forward", {"early.py": "x\n"})
    source.revert().merge()
    reply = await bot.ask(tracker, "@bot audit")
    assert "1 finding to fix.**\nOf its 3 commits since the cut, 2 can be traced" in reply
    assert states(tracker)[0] == ("reverted", ref(source))
    assert ("merged", ref(later)) in states(tracker)


@pytest.mark.slow
async def test_picking_a_revert_settles_the_row_though_squashes_drop_origin_lines(bot, repo):
    tracker = open_tracker(repo)
    source, pick = await picked(bot, repo)
    pick.merge(message=f"Take it (#{pick.number})")
    (revert := source.revert()).merge()
    await bot.ask(revert, PICK)
    picks_of(repo)[-1].merge(message="Drop it")
    await bot.settle()
    found = {row.source: row for row in rows(tracker)}
    assert "reverted on the branch" in found[ref(source)].title
    assert found[ref(revert)].state == "merged"
