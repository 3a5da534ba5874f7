import pytest

from bot.store.records import Kind, Records
from bot.store.refs import RepoRef
from tests.support import PICK, merged, offered, open_tracker, picks_of


def notices(thread):
    return [c.body for c in thread.bot_comments if "that `main` has reverted" in c.body]


async def test_the_tracker_hears_once_and_the_requester_is_mentioned(bot, gh, repo):
    tracker = open_tracker(repo)
    repo.grant("requester", "write")
    source = merged(repo)
    await bot.ask(source, PICK, by="requester")
    picks_of(repo)[0].merge("squash")
    gh.fail("POST", f"issues/{tracker.number}/comments", when="after", containing="has reverted")
    revert = source.revert()
    revert.merge("squash")
    await bot.settle()
    push = next(each for each in reversed(gh.webhooks.log) if each.name == "push")

    await bot.restart(wipe=True)
    gh.webhooks.redeliver(push)
    await bot.settle()
    (notice,) = notices(tracker)
    assert "@requester, this was your pick" in notice
    assert f"To pick the revert, comment on #{revert.number}:" in notice
    assert offered(notice)[0].endswith(" cherry-pick --onto release/1.0 -c critical")
    assert notices(source) == []


async def test_without_a_tracker_the_source_hears_of_a_pick_made_by_hand(bot, repo):
    source = merged(repo)
    merged(repo, "Crash fix", base="release/1.0", by="contributor")
    revert = repo.commit(
        "main", {"app.py": "x = 1\n"}, f"Undo\n\nThis reverts commit {source.merge_commit_sha}."
    )
    await bot.settle()
    (notice,) = notices(source)
    assert "@contributor" in notice
    assert f"git cherry-pick -x {revert[:12]}" in notice


async def test_a_revert_of_what_no_release_has_is_not_mentioned(bot, repo):
    tracker, source = open_tracker(repo), merged(repo)
    source.revert().merge("squash")
    await bot.settle()
    assert notices(tracker) == notices(source) == []


async def test_a_push_without_a_revert_costs_nothing(bot, gh, repo):
    await bot.settle()
    before = len(gh.calls)
    repo.commit("main", {"a": "1"}, "Explain how to revert a change")
    await bot.settle()
    assert gh.calls[before:] == []
    assert await bot.jobs(kind="audit.reverts") == []


async def test_a_merged_revert_that_format_1_has_announced_is_not_announced_again(bot, gh, repo):
    tracker, source = open_tracker(repo), merged(repo)
    merged(repo, "Crash fix", base="release/1.0")
    await bot.settle()
    revert = source.revert()
    records = Records(bot.server.services.database, RepoRef(1, repo.id))
    await records.put(Kind("revert-notice", bool), f"reverted:release/1.0:{revert.head_sha}", True)
    revert.merge("merge")
    await bot.settle()
    assert notices(tracker) == []


@pytest.mark.slow
async def test_a_first_sweep_tells_only_of_the_newest_old_reverts(bot, gh, repo):
    with gh.silent():
        tracker = open_tracker(repo)
        sources = [merged(repo, f"Fix {n}", {f"{n}.py": f"{n}\n"}) for n in range(5)]
        for n, source in enumerate(sources):
            merged(repo, f"Backport #{source.number}", {f"{n}.py": f"{n}\n"}, base="release/1.0")
            gh.clock.skip(2)
            source.revert().merge("squash")
    for _ in range(2):
        bot.clock.skip(2)
        await bot.restart(wipe=True)
        await bot.sweep()
        told = [n for n in range(5) if any(f"Fix {n}" in text for text in notices(tracker))]
        assert (told, len(notices(tracker))) == ([2, 3, 4], 3)
