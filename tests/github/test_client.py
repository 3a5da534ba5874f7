"""Auth, caching and rate limits, seen from GitHub's side."""

import pytest

from bot.cli.stage import Stage
from bot.sandbox.server import Sandbox
from tests.support import NONE, PICK, merged, picks_of


async def test_enterprise_paths_serve_rest_and_graphql(tmp_path):
    async with Sandbox(tmp_path / "github", enterprise=True) as gh:
        repo = gh.create_repo(
            "acme/widgets", {".github/pickwick.yml": "picks: {auto_merge: merge}"}
        )
        repo.branch("release/1.0")
        repo.allow_auto_merge, repo.required_checks = True, ["build"]
        stage = Stage(gh, tmp_path / "data")
        await stage.start()
        merged(repo).comment(PICK)
        await stage.settle()
        await stage.stop()
        assert picks_of(repo)[0].auto_merge


async def test_an_unchanged_answer_costs_no_quota(bot, gh, repo):
    pull = merged(repo)
    await bot.ask(pull, "@bot help")
    await bot.ask(pull, "@bot help")
    assert [call.status for call in gh.api_calls if call.path.endswith("/permission")] == [200, 304]


async def test_a_full_page_does_not_hide_a_new_one(bot, repo):
    for index in range(100 - len(repo.labels)):
        repo.add_label(f"area {index}")
    issue = repo.open_issue("A bug")
    await bot.ask(issue, "@bot label area 1")
    repo.add_label("zebra")
    await bot.ask(issue, "@bot label zebra")
    assert issue.labels == ["area 1", "zebra"]


@pytest.mark.parametrize("skew", [-3600, 3600])
async def test_a_wrong_clock_is_corrected(bot, gh, repo, skew):
    gh.clock_skew = skew
    await bot.restart()
    assert "**Picked onto" in await bot.ask(merged(repo), PICK)


@pytest.mark.parametrize("path", ["/permission$", "git-upload-pack$", "/pulls$"])
async def test_a_token_that_expires_in_mid_job_is_replaced(bot, gh, repo, path):
    pull = merged(repo)
    await bot.settle()
    hold = gh.hold("*", path)
    pull.comment(PICK)
    await hold.reached()
    gh.expire_tokens()
    hold.release()
    await bot.settle()
    assert len(picks_of(repo)) == 1


async def test_a_redirect_never_takes_the_token_elsewhere(bot, gh, repo, tmp_path):
    async with Sandbox(tmp_path / "elsewhere") as elsewhere:
        gh.fail("GET", "/permission$", 307, headers={"Location": f"{elsewhere.api_url}/app"})
        assert "which is not GH_API_URL" in await bot.ask(merged(repo), PICK)
        assert elsewhere.calls == []
    assert len(await bot.failed_jobs()) == 1


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"Retry-After": "300"}, "You have exceeded a secondary rate limit.", 300),
        (429, {}, "Too many requests", 60),
        (403, {}, "You have exceeded a secondary rate limit.", 60),
    ],
)
async def test_a_limit_pauses_one_installation(bot, gh, repo, status, headers, message, wait):
    other = gh.create_repo("other/widgets")
    pull, issue = merged(repo), other.open_issue("A question")
    await bot.settle()
    fault = gh.fail("POST", "/pulls$", status, headers=headers, body={"message": message})
    pull.comment(PICK)
    await bot.settle(1)
    assert fault.hits == 1
    before = len(gh.api_calls)
    pull.comment("@bot help")
    issue.comment("@bot help")
    await bot.settle(wait - 5)
    assert len(issue.bot_comments) == 1
    assert not [call for call in gh.api_calls[before:] if "acme" in call.path]
    await bot.settle(wait + 60)
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_writes_keep_to_the_budget_and_a_wait_is_told(bot, gh, repo):
    await bot.restart(WRITES_PER_HOUR="40")
    issue, pull = repo.open_issue("A bug"), merged(repo)
    await bot.settle()
    for _ in range(38):
        issue.comment("@bot help")
    reply = await bot.ask(pull, PICK)
    assert "This has to wait until about" in reply
    content = [c for c in gh.api_calls if c.is_write and "/issues/" in c.path]
    assert (len(content) <= 40, picks_of(repo)) == (True, [])
    await bot.settle(3700)
    assert [c.body.startswith("**Picked onto") for c in pull.bot_comments] == [True]


async def test_commands_go_before_routine_comments(bot, repo):
    await bot.restart(WRITES_PER_HOUR="20")
    pulls = [repo.open_pull(f"Change {index}") for index in range(20)]
    await bot.settle()
    assert sum(len(pull.bot_comments) for pull in pulls) == 12
    await bot.ask(pulls[0], f"@bot label {NONE}")
    assert pulls[0].labels == [NONE]


async def test_the_primary_limit_is_never_run_into(bot, gh, repo):
    gh.limits.enforced, gh.limits.primary = True, 100
    for index in range(40):
        repo.open_pull(f"Change {index}", labels=[NONE])
        await bot.settle()
    assert "**Commands.**" in await bot.ask(repo.pulls[0], "@bot help")
    assert not gh.limits.refusals
