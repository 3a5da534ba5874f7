from tests.ci.support import (
    advance,
    fails,
    headline,
    open_pick,
    open_pull,
    passes,
    result,
    starts,
    summaries,
    wait,
)
from tests.support import configure


async def test_500_jobs_over_an_hour(bot, gh, repo):
    """Jobs start all through the hour, 50 at a time, on a branch that has 500 on each commit."""
    names = [f"job-{n:03}" for n in range(500)]
    broken, new = names[5:500:100], names[55:500:100]
    with gh.silent():
        for _ in range(5):
            sha = advance(repo, "release/1.0")
            passes(repo, sha, *(name for name in names if name not in broken))
            fails(repo, sha, *broken)
    pick = await open_pick(bot, repo)
    sha, calls, events = pick.head_sha, len(gh.api_calls), len(gh.webhooks.log)
    for start in range(0, 550, 10):
        await wait(bot, 3600 / 55)
        starts(repo, sha, *names[start : start + 10])
        for name in names[max(start - 50, 0) : max(start - 40, 0)]:
            (fails if name in broken + new else passes)(repo, sha, name)
            repo.checks.suite(sha).emit("completed", "github-actions[bot]")
    await bot.settle(10)
    assert headline(pick) == "5 New Failures, 5 Unrelated Failures"
    await bot.settle(3600)
    assert len(gh.webhooks.log) - events >= 1500
    assert len(summaries(pick)[0].edits) <= 15
    assert len(gh.api_calls) - calls <= 150


async def test_the_last_status_shows_at_once(bot, repo):
    pull = open_pull(repo)
    names = [f"job-{n}" for n in range(12)]
    for name in names:
        repo.report_status(pull.head_sha, name, "pending")
    await bot.ask(pull, "@bot ci")
    for name in names:
        await wait(bot, 20)
        repo.report_status(pull.head_sha, name)
    await bot.settle(10)
    assert (headline(pull), len(summaries(pull)[0].edits)) == ("No Failures", 1)


async def test_a_pipeline_of_many_stages_is_paced_and_its_end_still_shows(bot, repo):
    pull = open_pull(repo)
    await bot.ask(pull, "@bot ci")
    for stage in range(20):
        starts(repo, pull.head_sha, f"stage-{stage}")
        await wait(bot, 10)
        passes(repo, pull.head_sha, f"stage-{stage}")
        await wait(bot, 10)
    await wait(bot, 90)
    (comment,) = summaries(pull)
    assert "20 jobs passed" in comment.body
    assert len(comment.edits) <= 7


async def test_all_summaries_take_a_third_of_the_budget_and_the_rest_wait(bot, gh, repo):
    gh.limits.primary = 150
    configure(repo, "ci: {mode: all}\nlabels: {mode: off}")
    await bot.settle()
    calls = len(gh.api_calls)
    pulls = [open_pull(repo) for _ in range(8)]
    for pull in pulls:
        fails(repo, pull.head_sha, "test")
    await bot.settle(3500)
    assert len(gh.api_calls) - calls <= 50
    gh.limits.primary = 5000
    await bot.settle(4 * 3600)
    assert {headline(pull) for pull in pulls} == {"1 Unclassified Failure"}


async def test_strangers_cannot_spend_the_share(bot, gh, repo):
    gh.limits.primary = 600
    pull, other = open_pull(repo), open_pull(repo)
    for n in range(15):
        await bot.ask(pull, "@bot ci", by=f"stranger-{n}")
    looks = [call for call in gh.api_calls if call.path.endswith(f"{pull.head_sha}/status")]
    assert 1 <= len(looks) <= 600 / 12 / 6
    assert len(pull.bot_comments) == 1
    assert "No Jobs Yet" in await bot.ask(other, "@bot ci")


async def test_one_stranger_is_told_when_to_stop(bot, repo):
    pull = open_pull(repo)
    replies = [await bot.ask(pull, "@bot ci", by="stranger") for _ in range(12)]
    assert [n for n, reply in enumerate(replies) if reply] == [0, 10]
    assert "only a few CI summaries an hour" in replies[10]


async def test_one_forks_pushes_leave_the_share_to_the_others(bot, gh, repo):
    gh.limits.primary = 120
    await bot.ask(repo.open_issue("Learn the quota"), "@bot help")
    pull = open_pull(repo, base="release/1.0", by="stranger", fork=True)
    heads = []
    for n in range(5):
        heads.append(pull.head_sha)
        await bot.settle(10)
        pull.push({"spam": str(n)}, "Again")
    own = open_pull(repo, base="release/1.0")
    fails(repo, own.head_sha, "test")
    await bot.settle(10)
    read = {call.path for call in gh.api_calls if call.path.endswith("/status")}
    assert 1 <= sum(any(sha in path for path in read) for sha in heads) <= 120 / 12 / 4
    assert (await result(bot, repo, own)).state == "failing"
