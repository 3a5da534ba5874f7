"""One release, from its cut to its patch release, as docs/release-managers/releases.md tells it."""

import re

import pytest

from tests.cases.acts import cli
from tests.docs.references import ROOT
from tests.support import merged, offered, picks_of, visible
from tests.tracker.boards import board, ref, rows

BRANCH = "release/1.1"
PAGE = (ROOT / "docs/release-managers/releases.md").read_text()


def summary(tracker):
    return {row.source: (row.state, row.first_in.strip("`")) for row in rows(tracker)}


@pytest.mark.slow
async def test_a_release_from_the_cut_to_its_patch_release(bot, gh, repo):
    await bot.restart(BOT_MENTIONS="bot")
    # A release's worth of writes, in what the budgets see as a few minutes.
    bot.patience = 200
    steps = iter(re.findall(r"(?s)```\n(@bot .*?)\n```", PAGE))
    seen = []

    async def step(thread, by="maintainer"):
        seen.append(await bot.ask(thread, next(steps), by=by))
        return seen[-1]

    async def merge_picks():
        for pull in picks_of(repo):
            if pull.state == "open":
                pull.merge("squash")
        await bot.settle()

    async def tag(name, tracker):
        repo.tag(name, BRANCH, message=name)
        await bot.settle()
        seen.append(board(tracker).body)

    def fix(title, path, line="fixed", **options):
        return merged(repo, title, {path: f"{line}({path!r})\n"}, **options)

    # 1. The cut.
    files = {f"{name}.py": f"old({name})\n" for name in ("load", "size", "leak", "export")}
    with gh.silent():
        repo.commit("main", files, "Add the modules")
        repo.branch("release/1.0")
        repo.tag("v1.0.0", "main")
    repo.branch(BRANCH)
    crash = repo.open_issue("Crash on empty input")
    await step(crash)
    tracker = repo.issues[-1]
    assert tracker.title == "[v1.1.0] Release Tracker"

    # 2 and 3. A request, and the candidates.
    first = fix("Fix the crash", "load.py")
    assert "Picked onto `release/1.1`" in await step(first, by="author")
    await merge_picks()
    size = fix("Fix the size check", "size.py")
    cause = f"This fixes a regression from {ref(first)}."
    follow_up = fix("Load empty files again", "load.py", "fixed_again", body=cause)
    (line,) = offered(await step(tracker))
    await step(tracker)
    assert line in [comment.body for comment in tracker.comments]
    await merge_picks()

    # 4. The first candidate, a blocker and a rejection.
    await tag("v1.1.0-rc1", tracker)
    await step(tracker)
    leak = repo.open_issue("It leaks")
    blocker = fix("Fix the leak", "leak.py", body=f"Fixes {ref(leak)}")
    assert "Picked onto" in await step(blocker, by="author")
    await merge_picks()
    risky = fix("Speed up the cache", "cache.py")
    assert "`blockers` phase" in await bot.ask(risky, "@bot cherry-pick -c critical", by="author")
    await step(tracker)
    seen.append(board(tracker).body)
    early = dict.fromkeys(map(ref, (first, size, follow_up)), ("merged", "v1.1.0-rc1"))
    assert summary(tracker) == early | {
        ref(blocker): ("merged", "new"),
        ref(risky): ("rejected", ""),
    }

    # 5 and 6. The freeze holds without the database, and the audit comes out clean.
    await tag("v1.1.0-rc2", tracker)
    await step(tracker)
    await bot.restart(wipe=True, BOT_MENTIONS="bot")
    late = fix("Fix the export", "export.py")
    assert "`closed` phase" in await bot.ask(late, "@bot cherry-pick -c regression", by="author")
    repo.open_issue("Slow on Windows").set_milestone("1.1.0")
    assert ref(risky) not in await step(tracker)
    await step(tracker)
    assert (await cli("audit", BRANCH, "-C", str(repo.path))).exit_code == 0
    notes = await step(tracker)
    assert "4 commits" in notes

    # 7. The tag.
    await tag("v1.1.0", tracker)
    frozen = board(tracker).body
    assert summary(tracker) == early | {
        ref(blocker): ("merged", "v1.1.0-rc2"),
        ref(risky): ("rejected", ""),
        ref(late): ("refused", "next release"),
    }
    for source in (first, size, follow_up, blocker):
        (told,) = [each for each in source.bot_comments if "**Shipped in [v1.1.0]" in each.body]
        assert bool(told.edits) == (source in (first, blocker))
    assert sum("has shipped in [v1.1.0]" in each.body for each in crash.bot_comments) == 1
    await step(leak, by="stranger")
    tracker.close()

    # 8. The patch release.
    patch = repo.issues[-1]
    assert patch.title == "[v1.1.1] Release Tracker"
    assert summary(patch)[ref(late)] == ("open", "")
    assert "phase `open`" in board(patch).body
    assert "@bot track" not in visible(late.bot_comments[-1].body)
    assert "1 finding to fix" in await bot.ask(patch, "@bot audit")
    assert "too risky" in await bot.ask(risky, "@bot cherry-pick -c critical", by="author")
    await merge_picks()
    await tag("v1.1.1", patch)
    assert "**Shipped in [v1.1.1]" in late.bot_comments[-1].body
    assert board(tracker).body == frozen
    assert repo.issues[-1] is patch

    assert next(steps, None) is None
    said = "\n".join(seen)
    assert [quote for quote in re.findall(r"(?m)^> (.+)", PAGE) if quote not in said] == []
