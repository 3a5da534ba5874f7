import pytest

from tests.ci.support import (
    fails,
    headline,
    open_pick,
    open_pull,
    passes,
    result,
    starts,
    summaries,
    summary,
    wait,
)
from tests.support import configure


def ci_calls(gh):
    reads = [call for call in gh.api_calls if call.method == "GET" and "/check-runs" in call.path]
    # The label gate looks for its own runs, by name.
    return [call for call in reads if "check_name" not in call.query]


async def test_a_pick_gets_a_comment_once_something_fails(bot, gh, repo):
    fails(repo, "release/1.0", "red")
    pick = await open_pick(bot, repo)
    await wait(bot, 3600)
    assert ci_calls(gh) == []
    assert await result(bot, repo, pick) is None

    starts(repo, pick.head_sha, "red", "green")
    await bot.settle(10)
    assert (await result(bot, repo, pick)).state == "pending"
    assert summaries(pick) == []

    fails(repo, pick.head_sha, "red")
    await bot.settle(10)
    assert headline(pick) == "1 Pending, 1 Unrelated Failure"

    passes(repo, pick.head_sha, "green")
    await bot.settle(10)
    kept = await result(bot, repo, pick)
    assert (kept.sha, kept.state, kept.headline) == (pick.head_sha, "unrelated", headline(pick))


async def test_a_hand_made_pull_is_on_the_board_without_a_comment(bot, repo):
    pull = open_pull(repo, base="release/1.0", fork=True)
    await bot.settle()
    before = len(await bot.jobs(kind="board.refresh"))
    for name in ("one", "two"):
        fails(repo, pull.head_sha, name)
        await bot.settle(10)
    kept = await result(bot, repo, pull)
    assert (kept.state, kept.headline) == ("failing", "2 Unclassified Failures")
    assert len(await bot.jobs(kind="board.refresh")) == before + 1
    assert summaries(pull) == []

    pull.retarget("main")
    await bot.settle()
    assert await result(bot, repo, pull) is None


async def test_a_picks_jobs_may_report_before_the_pick_does(bot, gh, repo):
    gh.webhooks.copies = lambda delivery: int(delivery.name != "pull_request.opened")
    pick = await open_pick(bot, repo)
    fails(repo, pick.head_sha, "test")
    await bot.settle()
    assert summaries(pick) == []
    opened = [each for each in gh.webhooks.log if each.name == "pull_request.opened"][-1]
    gh.webhooks.copies = lambda delivery: 1
    gh.webhooks.redeliver(opened)
    await bot.settle()
    assert headline(pick) == "1 Unclassified Failure"


async def test_all_pulls_with_events_in_reverse(bot, gh, repo):
    configure(repo, "ci: {mode: all}")
    await bot.settle()
    gh.webhooks.hold()
    pull = open_pull(repo, fork=True)
    fails(repo, pull.head_sha, "test")
    pull.push({"app.py": "x = 3\n"}, "Mend it")
    starts(repo, pull.head_sha, "test")
    gh.webhooks.release(reversed)
    await bot.settle()
    assert headline(pull) == "No Failures, 1 Pending"
    passes(repo, pull.head_sha, "test")
    await bot.settle(10)
    assert headline(pull) == "No Failures"
    assert pull.head_sha in summary(pull)


@pytest.mark.parametrize(("mode", "base"), [("picks", "main"), ("off", "release/1.0")])
async def test_with_the_feature_off_events_cost_nothing(bot, gh, repo, mode, base):
    configure(repo, f"ci: {{mode: {mode}}}")
    await bot.settle()
    pull = open_pull(repo, base=base)
    pull.push({"app.py": "x = 3\n"}, "Again")
    await bot.settle()
    calls, jobs = len(gh.api_calls), await bot.jobs()
    starts(repo, pull.head_sha, "test")
    fails(repo, pull.head_sha, "test")
    repo.report_status(pull.head_sha, "docs", "failure")
    await bot.settle(3600)
    assert (len(gh.api_calls), await bot.jobs()) == (calls, jobs)
    assert [job.kind for job in jobs if job.kind.startswith("ci.")] == []
    assert await result(bot, repo, pull) is None


async def test_turning_it_off_ends_a_watch_and_the_command(bot, gh, repo):
    pull = open_pull(repo, base="release/1.0")
    passes(repo, pull.head_sha, "test")
    await bot.settle()
    assert (await result(bot, repo, pull)).state == "passing"
    configure(repo, "ci: {mode: off}")
    await bot.settle()
    calls = len(gh.api_calls)
    fails(repo, pull.head_sha, "test")
    await bot.settle(3600)
    assert (len(gh.api_calls), await result(bot, repo, pull)) == (calls, None)
    assert "turned off" in await bot.ask(pull, "@bot ci")


async def test_a_lost_reply_does_not_double_the_comment(bot, gh, repo):
    pick = await open_pick(bot, repo)
    fault = gh.fail("POST", f"/issues/{pick.number}/comments", when="after")
    fails(repo, pick.head_sha, "test")
    await bot.settle()
    assert (fault.hits, len(summaries(pick))) == (1, 1)


async def test_errors_left_unread_excuse_nothing_until_they_are_read(bot, gh, repo, monkeypatch):
    monkeypatch.setattr("bot.ci.evidence.MAX_ANNOTATED", 20)
    names = [f"test-{n}" for n in range(11)]
    with gh.silent():
        pull = open_pull(repo)
        fails(repo, "main", *names)
        fails(repo, pull.head_sha, *names)
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "10 Unrelated Failures, 1 Unclassified Failure"
    await bot.settle(3700)
    assert headline(pull) == "11 Unrelated Failures"
