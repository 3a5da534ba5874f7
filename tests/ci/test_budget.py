import pytest

from tests.ci.support import (
    advance,
    exits,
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
from tests.support import GATE, NONE, configure


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "most_calls"), [(5, 150), (250, 150)])
async def test_500_jobs_over_an_hour(bot, gh, repo, failures, most_calls):
    """Jobs start all through the hour, 50 at a time, on a branch that has 500 on each commit."""
    names = [f"job-{n:03}" for n in range(500)]
    broken, new = names[5:500:100], names[50 % (500 // failures) :: 500 // failures]

    def fail(sha, *jobs):
        for job in jobs:
            exits(repo, sha, job, f"--- FAIL: Test-{job} (0.1s)")

    with gh.silent():
        for _ in range(5):
            sha = advance(repo, "release/1.0")
            passes(repo, sha, *(name for name in names if name not in broken))
            fail(sha, *broken)
    pick = await open_pick(bot, repo)
    sha, calls, events = pick.head_sha, len(gh.api_calls), len(gh.webhooks.log)
    for start in range(0, 550, 10):
        await wait(bot, 3600 / 55)
        starts(repo, sha, *names[start : start + 10])
        for name in names[max(start - 50, 0) : max(start - 40, 0)]:
            fail(sha, name) if name in broken + new else passes(repo, sha, name)
            repo.checks.suite(sha).emit("completed", "github-actions[bot]")
    await bot.settle(10)
    assert headline(pick) == f"{failures} New Failures, 5 Unrelated Failures"
    await bot.settle(3600)
    assert len(gh.webhooks.log) - events >= 1500
    assert len(summaries(pick)[0].edits) <= 15
    assert len(gh.api_calls) - calls <= most_calls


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


@pytest.mark.parametrize(("service", "seconds", "gap"), [("actions", 10, 10), ("status", 70, 4)])
async def test_the_end_of_many_stages_shows_within_10_seconds(bot, gh, repo, service, seconds, gap):
    pull = open_pull(repo)
    await bot.ask(pull, "@bot ci")
    sha, calls = pull.head_sha, len(gh.api_calls)
    for stage in range(20):
        await wait(bot, gap)
        if service == "actions":
            repo.checks.suite(sha).has_later_stages = stage < 19
            starts(repo, sha, f"stage-{stage}")
            await wait(bot, seconds)
            passes(repo, sha, f"stage-{stage}")
        else:
            repo.report_status(sha, f"stage-{stage}", "pending")
            await wait(bot, seconds)
            repo.report_status(sha, f"stage-{stage}")
    await bot.settle(9)
    (comment,) = summaries(pull)
    assert (headline(pull), "20 jobs passed" in comment.body) == ("No Failures", True)
    assert len(comment.edits) <= (5 if service == "actions" else 15)
    assert len(gh.api_calls) - calls <= (35 if service == "actions" else 150)


@pytest.mark.slow
async def test_a_pipeline_that_seems_to_end_at_each_stage_is_paced_and_its_end_still_shows(
    bot, repo
):
    pull = open_pull(repo)
    await bot.ask(pull, "@bot ci")
    for stage in range(20):
        starts(repo, pull.head_sha, f"stage-{stage}")
        await wait(bot, 10)
        passes(repo, pull.head_sha, f"stage-{stage}")
        await wait(bot, 10)
    await wait(bot, 20)
    (comment,) = summaries(pull)
    assert "20 jobs passed" in comment.body
    assert len(comment.edits) <= 5


@pytest.mark.slow
async def test_the_end_of_separate_workflows_shows_at_once_when_their_order_is_known(bot, gh, repo):
    for _ in range(2):
        pull = open_pull(repo)
        await bot.ask(pull, "@bot ci")
        calls = len(gh.api_calls)
        for stage in range(20):
            await wait(bot, 30)
            starts(repo, pull.head_sha, f"stage-{stage}")
            await wait(bot, 60)
            passes(repo, pull.head_sha, f"stage-{stage}")
    await bot.settle(9)
    (comment,) = summaries(pull)
    assert (headline(pull), "20 jobs passed" in comment.body) == ("No Failures", True)
    assert len(comment.edits) <= 15
    assert len(gh.api_calls) - calls <= 150


@pytest.mark.slow
async def test_summaries_wait_before_checks_and_anyones_commands(bot, gh, repo):
    gh.limits.primary = 600
    configure(repo, "ci: {mode: all}")
    pulls = []
    while not pulls or summaries(pulls[-1]):
        pulls.append(open_pull(repo))
        fails(repo, pulls[-1].head_sha, *(f"test-{n}" for n in range(30)))
        await bot.settle(10)
    assert len(pulls) > 1
    assert len([call for call in gh.api_calls if call.status != 304]) < 600 / 2

    unlabelled = open_pull(repo, labels=[])
    unlabelled.comment(f"@bot label {NONE}", by="author")
    await bot.settle(10)
    assert repo.check(unlabelled.head_sha, GATE).conclusion == "success"

    gh.limits.primary = 5000
    await bot.settle(2 * 3600)
    assert {headline(pull) for pull in pulls} == {"30 Unclassified Failures"}


async def test_strangers_cannot_spend_a_maintainers_calls(bot, gh, repo):
    gh.limits.primary = 100
    pull, other = open_pull(repo), open_pull(repo)
    for n in range(15):
        passes(repo, pull.head_sha, f"job-{n}")
        pull.comment("@bot ci", by=f"stranger-{n}")
        await bot.settle(1)
    assert len(summaries(pull)) == 1
    assert "15 jobs passed" not in summaries(pull)[0].body
    other.comment("@bot ci")
    await bot.settle(10)
    assert headline(other) == "No Jobs Yet"


async def test_one_strangers_requests_wait_past_the_quota(bot, repo):
    await bot.restart(WRITES_PER_HOUR="60")
    pull = open_pull(repo)
    requests = [pull.comment("@bot ci", by="stranger") for _ in range(5)]
    await bot.settle()
    assert [bool(each.reactions) for each in requests] == [True] * 3 + [False] * 2
    await bot.settle(3700)
    assert all(each.reactions for each in requests)


@pytest.mark.slow
async def test_a_forks_pushes_are_read_ever_more_seldom(bot, gh, repo):
    pull = open_pull(repo, base="release/1.0", by="stranger", fork=True)
    heads = []
    for n in range(15):
        heads.append(pull.head_sha)
        await wait(bot, 10)
        pull.push({"spam": str(n)}, "Again")
    own = open_pull(repo, base="release/1.0")
    fails(repo, own.head_sha, "test")
    await bot.settle(10)
    read = {call.path for call in gh.api_calls if call.path.endswith("/status")}
    assert 1 <= sum(any(sha in path for path in read) for sha in heads) <= 8
    assert (await result(bot, repo, own)).state == "failing"
