from tests.support import GATE, NONE, PICK, merged, open_tracker

RUNTIME = "release notes: runtime"


def board_row(tracker, pull):
    board = next(c.body for c in reversed(tracker.bot_comments) if "### Board" in c.body)
    return next(row for row in board.splitlines() if f"| #{pull.number} |" in row)


async def test_a_hand_made_pick_inherits_its_label_and_its_category(bot, repo):
    tracker = open_tracker(repo)
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Differ")
    source = merged(repo, labels=[RUNTIME])
    assert "it conflicts" in await bot.ask(source, PICK)
    message = f"Take it\n\n(cherry picked from commit {source.merge_commit_sha})"
    pick = repo.open_pull("Take it", base="release/1.0", commits=[(message, {"app.py": "x = 2\n"})])
    await bot.settle()
    assert (pick.labels, pick.bot_comments) == ([RUNTIME], [])
    assert repo.check(pick.head_sha, GATE).conclusion == "success"
    assert "| critical |" in board_row(tracker, pick)

    pick.merge()
    await bot.settle()
    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot refresh")
    assert "| critical |" in board_row(tracker, pick)


async def test_a_mere_claim_inherits_nothing_and_a_persons_choice_stands(bot, repo):
    source = merged(repo, labels=[RUNTIME])
    options = {"base": "release/1.0", "body": f"Backport of #{source.number}"}
    junk = repo.open_pull("Junk", files={"junk": "1\n"}, **options)
    own = repo.open_pull("Own", files={"app.py": "x = 2\n"}, labels=[NONE], **options)
    removed = repo.open_pull("Removed", files={"app.py": "x = 2\n"}, **options)
    await bot.settle()
    assert (junk.labels, own.labels, removed.labels) == ([], [NONE], [RUNTIME])
    assert repo.check(junk.head_sha, GATE).conclusion == "failure"

    removed.unlabel(RUNTIME)
    removed.edit(title="Removed, and edited")
    await bot.settle()
    assert removed.labels == []
