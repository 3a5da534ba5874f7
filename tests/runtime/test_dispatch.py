"""An event run to its end with no HTTP server. No webhook is delivered here."""

import asyncio
import json

import pytest

from bot.cli.stage import sandbox_environment
from bot.clock import Clock
from bot.runtime.wiring import running
from bot.sandbox.model.accounts import Token
from bot.settings import SettingsError, load_runtime_settings
from bot.store.tables import jobs
from tests.ci.support import fails
from tests.support import FIDELITY, GATE, PICK, configure, merged, open_tracker, picks_of

ACTIONS = "github-actions[bot]"


@pytest.fixture
def start(gh, tmp_path):
    gh.webhook_url = "http://127.0.0.1:1/webhook"
    gh.webhooks.hold()

    def start(token=None):
        variables = sandbox_environment(gh, tmp_path / "data")
        del variables["GH_SECRET"]
        if token:
            del variables["GH_APP_ID"], variables["GH_PRIVATE_KEY"]
            variables["GITHUB_TOKEN"] = token
        return running(load_runtime_settings(variables), Clock())

    return start


@pytest.fixture
def workflow_token(gh, repo):
    gh.app_named("github-actions")
    gh.tokens["ghs_workflow"] = Token(ACTIONS, repo.installation, dict(gh.permissions))
    return "ghs_workflow"


async def dispatch(gh, runtime, *, as_workflow=False):
    """The events that GitHub holds. A workflow's payload names no installation."""
    outcomes = []
    for delivery in list(gh.webhooks.held):
        gh.webhooks.drop(delivery)
        payload = delivery.payload | ({"installation": None} if as_workflow else {})
        body = json.dumps(payload).encode()
        outcomes.append(await runtime.dispatch(delivery.event, body, delivery.guid))
    return outcomes


async def finish(runtime, seconds=600):
    """Waits are skipped."""

    async def skip():
        while True:
            runtime.services.database.clock.skip(await runtime.runner.idle() or 0)
            await asyncio.sleep(0)

    skipping = asyncio.create_task(skip())
    try:
        return await runtime.finish(seconds)
    finally:
        skipping.cancel()


async def test_another_workflows_branch_with_the_templates_name_stays(
    gh, repo, start, workflow_token
):
    with gh.silent():
        configure(repo, "picks:\n  branch_name: bp-{number}-{branch}\n")
        pull = merged(repo)
        name = f"bp-{pull.number}-release/1.0"
        email = f"{gh.user(ACTIONS).id}+{ACTIONS}@users.noreply.github.com"
        theirs = repo.commit(name, {"app.py": "x = 3\n"}, author=f"{ACTIONS} <{email}>")
    pull.comment(PICK)
    async with start(workflow_token) as runtime:
        await dispatch(gh, runtime, as_workflow=True)
        await finish(runtime)
    assert (repo.tip(name), repo.pulls[-1].head) == (theirs, f"bp-{pull.number}.2-release/1.0")


@pytest.mark.parametrize("credentials", ["app", "token"])
async def test_a_comment_ends_in_a_checked_and_tracked_pick(
    gh, repo, start, workflow_token, credentials
):
    with gh.silent():
        tracker, pull = open_tracker(repo), merged(repo)
    pull.comment(PICK)
    token = workflow_token if credentials == "token" else None
    async with start(token) as runtime:
        assert await dispatch(gh, runtime, as_workflow=bool(token)) == ["stored"]
        assert await finish(runtime)
        if not token:
            # An App hears of its own writes.
            await dispatch(gh, runtime)
            assert await finish(runtime)
        assert {job.state for job in await runtime.services.database.fetch(jobs.select())} == {
            "done"
        }
    (pick,) = picks_of(repo)
    login = ACTIONS if token else gh.bot_login
    assert (pick.author, repo.read(pick.head, "app.py")) == (login, "x = 2\n")
    (reply,) = [comment for comment in pull.comments if comment.author == login]
    assert reply.body.startswith("**Picked onto")
    assert [repo.check(pick.head_sha, name).conclusion for name in (GATE, FIDELITY)] == [
        "success"
    ] * 2
    (entry,) = [each for each in tracker.comments if each.body.startswith("Link to landed")]
    assert pick.html_url in entry.body
    assert len(tracker.comments) == 2  # the entry and the board
    assert any(call.path.startswith("/app") for call in gh.api_calls) == (not token)


async def test_a_persons_token_answers_as_that_person(gh, repo, start):
    with gh.silent():
        repo.grant("robot", "write")
        pull = merged(repo)
    comment = pull.comment("@robot help")
    async with start(gh.user_token("robot")) as runtime:
        await dispatch(gh, runtime, as_workflow=True)
        assert await finish(runtime)
    assert [each.author for each in pull.comments] == [comment.author, "robot"]


async def test_a_job_that_is_due_after_the_deadline_is_left_for_the_next_run(gh, repo, start):
    with gh.silent():
        pull = merged(repo)
    pull.comment("@bot help")
    gh.fail("POST", "/comments$", 429, headers={"retry-after": "900"})
    async with start() as runtime:
        await dispatch(gh, runtime)
        assert not await runtime.finish(60)
    assert pull.bot_comments == []
    async with start() as runtime:
        assert await finish(runtime, 3600)
    assert len(pull.bot_comments) == 1


async def test_a_wrong_token_stops_the_start(start):
    with pytest.raises(SettingsError, match=r"GH_TOKEN is not valid.*wrong or has expired"):
        async with start("ghp_wrong"):
            pass


async def test_a_tokens_owner_needs_a_label_like_anyone(gh, repo, start, workflow_token):
    with gh.silent():
        configure(repo, "labels: {ignore_bots: false}\n")
    pull = repo.open_pull("Update the lock file", by=ACTIONS)
    by_hand = repo.open_pull("Pin the compiler", by=ACTIONS, base="release/1.0")
    async with start(workflow_token) as runtime:
        await dispatch(gh, runtime, as_workflow=True)
        assert await finish(runtime)
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"
    assert repo.check(by_hand.head_sha, FIDELITY).conclusion == "neutral"


async def test_a_token_does_not_take_its_own_checks_for_ci(gh, repo, start, workflow_token):
    with gh.silent():
        configure(repo, "ci: {mode: all}\n")
    pull = repo.open_pull("Fix the crash")
    async with start(workflow_token) as runtime:
        await dispatch(gh, runtime, as_workflow=True)
        assert await finish(runtime)
        assert repo.check(pull.head_sha, GATE).conclusion == "failure"
        fails(repo, pull.head_sha, "unit")
        await dispatch(gh, runtime, as_workflow=True)
        assert await finish(runtime)
    (comment,) = [each for each in pull.comments if '"subject":"ci"' in each.body]
    assert "unit" in comment.body
    assert GATE not in comment.body
