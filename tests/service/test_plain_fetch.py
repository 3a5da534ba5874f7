"""The story of a pick, where git's protocol version 2 does not get through."""

import pytest

from tests.support import FIDELITY, PICK, merged, offered, open_tracker, picks_of


@pytest.mark.slow
async def test_a_conflict_its_way_out_and_the_board(gh, bot, repo):
    gh.git_protocol, repo.private = 0, True
    tracker = open_tracker(repo)
    merged(repo, "Load models as bytes", {"app.py": "x = 2\n"})
    fix = merged(repo, files={"app.py": "x = 3\n"}, fork=True)
    reply = await bot.ask(fix, PICK)
    assert "It applies cleanly after #2" in reply

    assert "**Picked onto" in await bot.ask(fix, offered(reply)[0])
    (pick,) = picks_of(repo)
    assert repo.read(pick.head, "app.py") == "x = 3\n"
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    pick.merge()
    await bot.settle()
    assert any("| merged |" in comment.body for comment in tracker.bot_comments)
    assert list(bot.data_dir.rglob("complete-tips"))
