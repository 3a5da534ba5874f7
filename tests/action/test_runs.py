"""What only the Action meets. Tests that are marked `both_ways` cover the features."""

import asyncio
from dataclasses import replace

import pytest

from bot.action.run import handle_event
from bot.action.workflows import workflow_files
from bot.config.globs import matches
from bot.config.picks import Picks
from bot.sandbox.model.accounts import Token
from bot.settings import SettingsError
from tests.support import (
    FIDELITY,
    GATE,
    NONE,
    PICK,
    configure,
    merged,
    open_tracker,
    picks_of,
    widgets,
)

HOUR = 3600


def kept(repo, kind):
    return list(repo.refs(f"refs/pickwick/action/{kind}/"))


def writes(gh, since):
    return [c.path for c in gh.api_calls[since:] if c.is_write and "/git/refs" not in c.path]


@pytest.mark.slow
async def test_runs_at_once_and_re_runs_double_nothing(bot, gh, repo):
    with gh.silent():
        tracker, pull = open_tracker(repo), merged(repo)
    command = pull.comment(PICK.replace("release/1.0", "release/9"))
    await bot.settle()
    command.edit(PICK)
    unlabelled = repo.open_pull("Add a flag")
    runs = [bot.next_run(), bot.next_run()]
    reports = await asyncio.gather(*(bot.run(run) for run in (*runs, runs[0])))
    (pick,) = picks_of(repo)
    (reply,) = pull.bot_comments
    assert "approves the runs" in reply.body
    assert len(tracker.bot_comments) == 2  # the entry and the board
    assert len(unlabelled.bot_comments) == 1
    assert sum(pick.html_url in report.summary() for report in reports) == 1

    bot.clock.skip(15)
    since = len(gh.api_calls)
    for run in runs:
        assert "had nothing to change" in (await bot.run(run)).summary()
    await bot.sweep()
    assert (writes(gh, since), kept(repo, "run")) == ([], [])


@pytest.mark.parametrize("completed_by", ["re-run", "sweep"])
async def test_a_run_past_its_deadline_fails_and_is_completed(bot, gh, repo, completed_by):
    with gh.silent():
        tracker, pull = open_tracker(repo), merged(repo)
    pull.comment(PICK)
    limit = gh.fail("POST", "/comments$", 429, headers={"retry-after": "900"}, times=None)
    run = bot.next_run()
    report = await bot.run(run)
    assert not report.is_success
    assert "could not finish" in report.summary()
    assert "rate limit" in report.summary()
    assert pull.bot_comments == []

    limit.clear()
    bot.reports.clear()
    bot.clock.skip(HOUR)
    await (bot.run(run) if completed_by == "re-run" else bot.sweep())
    (pick,) = picks_of(repo)
    (reply,) = pull.bot_comments
    assert reply.body.startswith(f"**Picked onto `release/1.0`:** {pick.html_url}")
    assert (pick.labels, pick.assignees) == ([NONE], ["maintainer"])
    assert len(tracker.bot_comments) == 2


@pytest.mark.slow
async def test_a_run_that_hangs_or_dies_does_not_keep_its_turn(bot, gh, repo):
    with gh.silent():
        pull = merged(repo)
    pull.comment("@bot help")
    hold = gh.hold("POST", "/graphql", containing="issueOrPullRequest")
    run = bot.next_run()
    assert "The deadline is 1 seconds" in (await bot.run(run, deadline=1)).summary()
    hold.release()
    bot.clock.skip(15)

    dead = f"refs/pickwick/action/run/{int(gh.now()) + 660}-dead"
    repo.move(dead, repo.tip("main"), "maintainer")
    looks = len(gh.api_calls)
    waiting = asyncio.create_task(bot.run(run, deadline=10))
    await gh.until(lambda: any(c.method == "DELETE" for c in gh.api_calls[looks:]))
    bot.clock.skip(100)
    assert dead in (await waiting).summary()
    assert pull.bot_comments == []

    bot.reports.clear()
    bot.clock.skip(600)
    await bot.run(run)
    assert len(pull.bot_comments) == 1
    assert dead not in repo.store.refs


@pytest.mark.slow
async def test_each_limit_of_the_token_is_told_with_its_remedy(bot, gh, repo):
    with gh.silent():
        pull = merged(repo)
    gh.actions.may_open_pulls = False
    setting = "Allow GitHub Actions to create and approve pull requests"
    assert setting in await bot.ask(pull, PICK)
    assert setting in bot.reports[-1].summary()
    gh.actions.may_open_pulls = True
    assert "Its CI waits until someone with write access approves" in await bot.ask(pull, PICK)
    assert [pick.head for pick in picks_of(repo)] == [f"pickwick/{pull.number}/release/1.0"]

    with gh.silent():
        change = merged(repo, "Build it", {".github/workflows/ci.yml": "name: CI\n"})
        repo.commit("main", {".github/workflows/ci.yml": "name: Tests\n"})
    reply = await bot.ask(change, PICK)
    assert "an App that has the `workflows` permission" in reply
    assert "pickwick jobs" not in reply

    repo.open_pull("Add a flag")
    run = bot.next_run()
    fewer = run.job["permissions"] | {"checks": "read"}
    report = await bot.run(replace(run, job={"permissions": fewer}))
    assert "checks=write" in report.summary()
    assert "Add it under `permissions`" in report.summary()
    assert len(await bot.failed_jobs()) == 3


@pytest.mark.parametrize("forks", ["relay", "target", "sweep"])
async def test_a_forks_pull_gets_its_check_and_its_pick(bot, gh, forks):
    gh.workflows = workflow_files(forks=forks)
    gh.actions.allows_pull_request_target = forks == "target"
    repo = widgets(gh)
    await bot.sweep()
    catch_up = bot.sweep if forks == "sweep" else bot.settle
    pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"}, fork=True)
    await catch_up()
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"
    assert len(pull.bot_comments) == 1
    pull.label(NONE, by="maintainer")
    await catch_up()
    assert repo.check(pull.head_sha, GATE).conclusion == "success"
    assert pull.bot_comments == []

    assert "Waiting" in await bot.ask(pull, PICK)
    pull.merge()
    await bot.settle()
    (pick,) = picks_of(repo)
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert not any(run.is_read_only for run in bot.runs)


@pytest.mark.slow
async def test_the_sweep_reads_only_what_is_new_and_nothing_from_before(bot, gh, repo):
    with gh.silent():
        old = merged(repo, "Answered by another bot", {"old.py": "old\n"})
        old.comment(PICK)
        repo.open_pull("Open for ages")
    bot.clock.skip(HOUR)
    pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"}, labels=[NONE])
    await bot.ask(pull, PICK)
    for _ in range(2):
        bot.clock.skip(HOUR)
        since = len(gh.api_calls)
        await bot.sweep()
    assert len(gh.api_calls) - since <= 20
    assert (old.bot_comments, picks_of(repo), len(kept(repo, "swept"))) == ([], [], 1)

    with gh.silent():
        pull.merge()
    await bot.sweep()
    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Fix the crash"]


@pytest.mark.slow
async def test_requests_go_on_by_themselves_with_no_tracker(bot, gh, repo):
    with gh.silent():
        first, second, third = (merged(repo, f"Step {n}", {"app.py": f"x = {n}\n"}) for n in "234")
    assert "conflicts" in await bot.ask(third, PICK)
    await bot.ask(first, PICK)
    await bot.ask(second, PICK)
    assert (len(kept(repo, "conflict")), len(kept(repo, "waiting"))) == (1, 1)
    for count in (1, 2, 3):
        bot.clock.skip(HOUR)
        assert len(picks_of(repo)) == count
        picks_of(repo)[-1].merge()
        await bot.settle()
    assert repo.read("release/1.0", "app.py") == "x = 4\n"
    assert kept(repo, "conflict") == kept(repo, "waiting") == []


@pytest.mark.slow
async def test_a_push_that_undoes_a_source_without_a_word_fails_its_pick(bot, gh, repo):
    with gh.silent():
        pull = merged(repo)
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    repo.commit("main", {"README.md": "More\n"}, "Write more")
    since = len(gh.api_calls)
    await bot.settle()
    assert len(gh.api_calls) - since <= 11
    repo.commit("main", {"app.py": "x = 1\n"}, "Tidy up")
    await bot.settle()
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "failure"


async def test_a_merge_queue_gets_the_approval_check(bot, gh, repo):
    with gh.silent():
        configure(repo, "releases: {phases: {review: {require_approval: true}}}\n")
        pull = merged(repo)
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    await bot.ask(pick, "@bot approve")
    pick.enqueue()
    await bot.settle()
    checks = [repo.check(pick.queued.head, name) for name in (GATE, FIDELITY, "Release approval")]
    assert [check and check.conclusion for check in checks] == ["success"] * 3


async def test_other_tokens_and_a_wrong_environment(bot, gh, repo):
    with gh.silent():
        pull = merged(repo)
    pull.comment(PICK)
    run = bot.next_run()
    for variables, cause in [
        ({"GITHUB_TOKEN": gh.user_token("maintainer")}, "maintainer's own"),
        ({"GITHUB_TOKEN": "ghp_wrong"}, "GITHUB_TOKEN is not valid"),
        ({"GITHUB_EVENT_PATH": "/nowhere"}, "cannot be read"),
        ({"GITHUB_EVENT_PATH": __file__}, "holds no event"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            await bot.run(run, **variables)
    with pytest.raises(SettingsError, match="is missing GITHUB_EVENT_NAME, GITHUB_EVENT_PATH"):
        await handle_event({}, bot.clock)

    gh.app = gh.app_named("releaser")
    with gh.silent():
        repo.install()
    gh.tokens["ghs_app"] = Token(gh.bot_login, repo.installation, gh.permissions)
    await bot.run(run, GITHUB_TOKEN="ghs_app", GH_APP_SLUG="releaser", DATABASE_URL="nonsense")
    (reply,) = pull.bot_comments
    assert "Picked onto" in reply.body
    assert "CI waits" not in reply.body
    # An App's acts start runs, which find nothing left to do.
    since = len(gh.api_calls)
    assert gh.actions.pending
    bot.environment = {"GITHUB_TOKEN": "ghs_app", "GH_APP_SLUG": "releaser"}
    await bot.settle()
    assert writes(gh, since) == []


async def test_only_events_that_can_matter_start_a_run(gh, repo):
    for name in ("release/2.0", "stable-4.2", "v3.1.x", "3-2-stable", "lts/a/b", "branch_v8"):
        assert matches(name, Picks().branches)
        repo.branch(name)
        assert gh.actions.pending.pop().payload["ref"] == f"refs/heads/{name}"
    repo.tag("core/v1.2.0rc1", "main")
    assert gh.actions.pending.pop().event == "push"
    repo.branch("feature")
    repo.tag("ciflow/trunk/123", "main")
    repo.open_issue("It crashes").comment("Here too")
    assert not gh.actions.pending


async def test_a_turn_lasts_until_a_repeated_write_can_no_longer_land(bot, gh, repo):
    gh.lag = 0
    repo.open_pull("Add a flag")
    gh.fail("POST", "/check-runs$", 502, containing=GATE)
    await bot.run(bot.next_run())
    (ended,) = [ref for ref in repo.store.refs if ref.endswith("-ended")]
    assert int(ended.rpartition("/")[2].partition("-")[0]) > gh.clock.now() + 8
