"""`pickwick selftest` against the real server. Only the last tests wait in real time."""

import asyncio
import os
import re
import signal
import sys

import pytest
from typer.testing import CliRunner

from bot.admin.report import Report
from bot.admin.selftest import run
from bot.admin.selftest.branches import new_branches
from bot.admin.selftest.plan import make_plan
from bot.admin.selftest.waiting import Waiter
from bot.cli.app import app
from bot.clock import Clock
from bot.config.picks import Picks
from bot.domain.releases import branch_series
from bot.github.credentials import connect
from bot.settings import Access
from tests.jobs.processes import ROOT
from tests.support import configure, open_tracker, picks_of

STEPS = ["set-up", "deployment", "label check", "clean pick", "conflict", "tracker entry"]


class StageClock(Clock):
    """While the test waits, the server works, and then the rest of the wait is skipped."""

    def __init__(self, bot):
        self.bot, self.now = bot, bot.clock.now

    async def sleep_until(self, when):
        if when > self.now():
            await self.bot.settle(when - self.now())
            self.bot.clock.skip(when - self.now())


def graded(text, grade):
    rows = re.findall(rf"(?m)^{grade} +(.{{13}}) (.*)", text)
    return {name.strip(): " ".join(said for each, said in rows if each == name) for name, _ in rows}


def state_of(repo):
    """All that the test must leave as it was."""
    threads = [thread for thread in repo.threads.values() if thread.state == "open"]
    return repo.branches, set(repo.labels), [(t.number, t.labels, t.comments) for t in threads]


@pytest.fixture
def token(gh, repo):
    repo.grant("owner", "admin")
    return gh.user_token("owner")


@pytest.fixture
def selftest(gh, bot, repo, token):
    async def play(stop=None, seconds=20):
        await bot.settle()
        lines, clock = [], StageClock(bot)
        async with connect(Access(token, gh.api_url), clock) as account:
            plan = await make_plan(account, repo.full_name)
            github, waiter = account.client(plan.repo), Waiter(clock, seconds)
            await run(Report(lines.append), github, plan, waiter, stop or asyncio.Event())
        await bot.settle()
        return "\n".join(lines)

    return play


async def test_the_story_passes_and_leaves_only_closed_prs(bot, repo, selftest):
    theirs = open_tracker(repo)
    mine = repo.open_pull("My own work", by="owner")
    await bot.settle()
    before = state_of(repo)
    text = await selftest()
    assert list(graded(text, "pass")) == [*STEPS, "clean-up"], text
    assert state_of(repo) == before
    assert repo.issues == [theirs]
    made = [f"#{pull.number}" for pull in repo.pulls if pull is not mine]
    assert graded(text, "note")["clean-up"].endswith(f"so these stay: {', '.join(made)}.")
    assert len(made) == 4


UNUSUAL = """
trunk: next
labels: {prefix: notes/, mode: advise, branches: [next]}
picks: {branches: ["stable-*.x"], categories: [urgent, safe], auto_merge: rebase}
releases:
  tracker_label: shipping
  phases: {late: {categories: [safe], require_fixes: true}}
"""


@pytest.mark.slow
async def test_it_follows_the_config_and_the_repositorys_settings(gh, bot, repo, selftest):
    repo.branch("next")
    configure(repo, UNUSUAL)
    repo.merge_methods, repo.private = {"rebase"}, True
    repo.required_checks = ["Cherry-pick fidelity"]
    repo.grant("owner", "write")
    before = state_of(repo)
    text = await selftest()
    assert list(graded(text, "pass")) == [*STEPS, "clean-up"], text
    assert "had neutral" in graded(text, "pass")["label check"]
    assert state_of(repo) == before
    (tracker,) = repo.issues
    assert f"only an admin delete an issue, so #{tracker.number} stays" in text
    assert all(re.fullmatch(r"next|stable-[0-9.]+x", pull.base) for pull in repo.pulls)
    commands = [c.body for pull in repo.pulls for c in pull.comments if c.author == "owner"]
    assert [body.split()[0] for body in commands] == [f"@{gh.app.slug}"] * 3


@pytest.mark.slow
async def test_a_gate_that_is_off_and_a_release_that_starts_closed(repo, selftest):
    configure(repo, "labels: {mode: 'off'}\nreleases: {phases: {frozen: {accepts: false}}}\n")
    text = await selftest()
    assert (list(graded(text, "skip")), graded(text, "FAIL")) == (["label check"], {})


async def test_a_deployment_that_hears_nothing(gh, repo, selftest):
    gh.secret, before = "another", state_of(repo)
    text = await selftest()
    assert graded(text, "FAIL").keys() == {"deployment"}
    assert "No check `Cherry-pick fidelity` came" in text
    assert "pickwick doctor acme/widgets" in text
    assert list(graded(text, "skip")) == STEPS[2:]
    assert state_of(repo) == before


@pytest.mark.slow
async def test_a_failed_pick_gives_the_bots_reason_and_the_rest_goes_on(bot, repo, selftest):
    repo.protect("pickwick/**")
    before = state_of(repo)
    text = await selftest()
    assert graded(text, "FAIL").keys() == {"clean pick"}
    assert "GitHub refused the push" in graded(text, "FAIL")["clean pick"]
    assert {"label check", "conflict", "clean-up"} < graded(text, "pass").keys()
    assert state_of(repo) == before
    assert [kind for kind, _ in await bot.failed_jobs()] == ["pick.run"]


@pytest.mark.slow
async def test_a_missing_entry_fails_its_step(gh, bot, repo, selftest):
    refusal = {"message": "Unable to create comment because issue is locked."}
    gh.fail("POST", "/issues/1/comments$", 403, body=refusal, times=None)
    text = await selftest()
    assert list(graded(text, "FAIL")) == ["tracker entry"], text
    assert "#1 has no entry" in text
    await bot.failed_jobs()


@pytest.mark.parametrize("path", ["/labels$", "/git/refs$", "/issues$", "/pulls$"])
async def test_a_write_whose_reply_is_lost_is_removed_too(gh, repo, selftest, path):
    before = state_of(repo)
    gh.fail("POST", path, 502, when="after")
    text = await selftest()
    assert graded(text, "FAIL") == {"set-up": "GitHub answered 502"}
    assert state_of(repo) == before
    assert repo.issues == []


@pytest.mark.slow
async def test_a_stop_during_a_pick_waits_for_the_bot_and_removes_its_work(gh, repo, selftest):
    before, stop = state_of(repo), asyncio.Event()
    push = gh.hold("POST", "git-receive-pack")
    playing = asyncio.create_task(selftest(stop))
    await push.reached()
    stop.set()
    push.release()
    assert "conflict" not in await playing
    assert [pick.state for pick in picks_of(repo)] == ["closed"]
    assert state_of(repo) == before


@pytest.mark.slow
async def test_what_it_cannot_or_must_not_remove_is_named(gh, repo, selftest):
    repo.protect("pickwick-selftest-*", "deletion")
    stop, opened = asyncio.Event(), gh.hold("GET", "/check-runs$", times=None)
    playing = asyncio.create_task(selftest(stop))
    await opened.reached()
    (own,) = repo.pulls
    theirs = repo.open_pull("Someone's work", base=own.base, by="stranger")
    tracker = open_tracker(repo)
    gh.clock.skip(gh.lag)
    stop.set()
    opened.release()
    said = graded(await playing, "FAIL")["clean-up"]
    assert f"The branch {own.head} could not be removed" in said
    assert f"would close #{theirs.number} by stranger" in said
    assert f"Someone has put it on #{tracker.number}" in said
    assert (own.state, theirs.state, tracker.labels) == ("closed", "open", ["release tracker"])


@pytest.mark.parametrize(
    ("patterns", "existing"),
    [
        (Picks().branches, []),
        (["release/*", "!release/9*"], []),
        (["v+([0-9]).+([0-9]).x"], []),
        (["rel_*_*"], []),
        (["release/*.*.*"], []),
        (["release/[0-9].[0-9]"], ["release/1.0"]),
        (["lts-[0-9][0-9]"], []),
        (["release/*/*", "!release/*/old"], ["release/cli/2.3"]),
    ],
)
def test_new_branches_fit_the_patterns(patterns, existing):
    rules = Picks(branches=tuple(patterns))
    names = new_branches(rules, existing, list(map(branch_series, existing)))
    assert all(map(rules.is_release_branch, names))
    assert len({*map(branch_series, [*names, *existing])}) == len(existing) + 2


def test_chance_does_not_decide_whether_names_are_found():
    found = {new_branches(Picks(branches=("release/[67]",)), [], []) for _ in range(10)}
    assert found == {("release/6", "release/7")}


def test_no_version_is_taken_that_a_branch_or_a_tracker_has():
    assert new_branches(Picks(branches=("release/9.[0-9]",)), [], [(9,)]) is None


async def command(gh, token, *arguments, answer=None):
    variables = {"GH_API_URL": gh.api_url, "GH_TOKEN": token, "GITHUB_TOKEN": None}
    result = await asyncio.to_thread(
        CliRunner().invoke, app, ["selftest", *arguments], answer, variables, False
    )
    assert not token or token not in result.output
    assert not any(call.is_write for call in gh.calls)
    return result.exit_code, result.output


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
async def test_it_asks_first(gh, repo, token, answer):
    code, text = await command(gh, token, repo.full_name, answer=answer)
    assert code == 1
    assert re.search(r"(?s)As owner.*branches release/.*main is not changed.*Go on\? \[y/N\]", text)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda repo: repo.open_pull("Work", by="ann"), "open PRs, such as #1 by ann"),
        (lambda repo: repo.grant("owner", "triage"), "owner needs write access"),
        (lambda repo: setattr(repo, "archived", True), "is archived"),
        (lambda repo: configure(repo, "picks: {rol: write}"), "is invalid"),
        (lambda repo: configure(repo, "trunk: next"), "has no branch next"),
        (lambda repo: configure(repo, "picks: {branches: [stable]}"), "Add `release/*`"),
        (lambda repo: repo.gh.repo_names.clear(), "there is no repository"),
        (lambda repo: repo.gh.tokens.clear(), "the token is wrong"),
    ],
)
async def test_what_it_refuses(gh, repo, token, spoil, said):
    spoil(repo)
    code, text = await command(gh, token, "acme/widgets", "--yes")
    assert (code, said in text) == (2, True), text


async def test_it_needs_a_token(gh):
    assert "set GH_TOKEN" in (await command(gh, None, "acme/widgets"))[1]


@pytest.fixture
async def start(gh, bot, repo, token):
    """The command in a process of its own, which waits in real time."""
    gh.lag, processes = 0, []

    async def start():
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "selftest", repo.full_name),
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "GH_API_URL": gh.api_url, "GH_TOKEN": token},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        processes.append(process)
        process.stdin.write(b"y\n")
        return process

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.mark.slow
async def test_the_command_passes(repo, token, start):
    before, process = state_of(repo), await start()
    text = (await process.communicate())[0].decode()
    assert (process.returncode, text.splitlines()[-1]) == (0, "Passed: 7. Failed: 0."), text
    assert token not in text
    assert state_of(repo) == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_in_a_clean_up(gh, repo, start, number):
    before, waiting = state_of(repo), gh.hold("GET", "/check-runs$")
    process = await start()
    await waiting.reached()
    process.send_signal(number)
    text = (await process.communicate())[0].decode()
    assert (process.returncode, list(graded(text, "pass"))) == (130, ["set-up", "clean-up"]), text
    assert state_of(repo) == before
