"""More work than the default budgets allow at once, on the skipping clock.

The tests run the same scenes at a smaller size.
"""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog

from benchmarks.options import Options
from benchmarks.project import LABEL, open_tracker
from benchmarks.report import against, require, table
from benchmarks.server import sandbox
from bot.cli.stage import Stage
from bot.config.model import CONFIG_PATH
from bot.domain.checks import FIDELITY_CHECK, GATE_CHECK
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.traffic import Call
from bot.store.spending import HOUR

BRANCH = "release/1.0"
REQUESTS = 60
OPEN_PULLS = (100, 300, 1000)
PEOPLE = ("one release manager", "many maintainers", "many authors")
_LOOK_SECONDS = 5


@dataclass(frozen=True)
class Burst:
    sources: list[Pull]
    tracker: Issue
    # From the first request until each has its PR, its checks and its entry.
    seconds: float
    # Until no job is left, git's requests included.
    calls: list[Call]

    @property
    def api_calls(self) -> int:
        return sum(call.is_api for call in self.calls)

    @property
    def writes(self) -> list[Call]:
        """Those that took effect."""
        return [call for call in self.calls if call.is_write and (call.status or 0) < 300]

    @property
    def content_writes(self) -> int:
        return sum(call.is_api and not call.path.endswith("/check-runs") for call in self.writes)

    @property
    def repeats(self) -> int:
        """Writes that were made before, and pushes past one for each request."""
        made = Counter((c.method, c.path, repr(c.body)) for c in self.writes if c.is_api)
        pushes = sum(not call.is_api for call in self.writes)
        return made.total() - len(made) + pushes - len(self.sources)


async def pass_time(stage: Stage, until: float) -> None:
    while (left := until - stage.clock.now()) > 0:
        # A burst can keep GitHub's deliveries coming for longer than `settle` waits for them.
        await stage.github.delivered(timeout=600)
        await stage.settle(min(left, 1))
        stage.clock.skip(min(until - stage.clock.now(), 1))


async def burst(stage: Stage, repo: Repo, count: int, people: str, within: float) -> Burst:
    """Requests that come evenly `within` so many seconds, with GitHub's limits enforced."""
    gh = stage.github
    with gh.silent():
        tracker = open_tracker(repo, BRANCH)
        sources = [
            repo.open_pull(
                f"Fix {n}", files={f"{n}.py": "1\n"}, labels=[LABEL], by=f"person-{n}", fork=True
            )
            for n in range(count)
        ]
        for source in sources:
            source.merge()
            if people == "many maintainers":
                repo.grant(source.author, "write")
    await stage.settle()
    gh.limits.enforced = True
    start, since = stage.clock.now(), len(gh.calls)
    for index, source in enumerate(sources):
        await pass_time(stage, start + index * within / count)
        by = "maintainer" if people == "one release manager" else source.author
        source.comment(f"@bot cherry-pick --onto {BRANCH} -c critical", by=by)
    while _finished(repo, tracker) < count:
        require(stage.clock.now() < start + HOUR, "a request was not done within an hour")
        await pass_time(stage, stage.clock.now() + _LOOK_SECONDS)
    seconds = stage.clock.now() - start
    await stage.settle(2 * HOUR)
    for source in sources:
        answers = [comment.body.startswith("**Picked onto") for comment in source.bot_comments]
        require(answers == [True], f"#{source.number} has not exactly one reply, with its PR")
    require(not gh.limits.refusals, "GitHub's limit was reached")
    return Burst(sources, tracker, seconds, gh.calls[since:])


def _finished(repo: Repo, tracker: Issue) -> int:
    entries = "\n".join(c.body for c in tracker.bot_comments if c.body.startswith("Link to"))
    return sum(
        f"{pull.html_url}\n" in entries
        and pull.labels == [LABEL]
        and _conclusions(repo, [pull], GATE_CHECK) == {"success"}
        and _conclusions(repo, [pull], FIDELITY_CHECK) == {"success"}
        for pull in repo.open_pulls
    )


def _conclusions(repo: Repo, pulls: Sequence[Pull], name: str) -> set[str | None]:
    runs = (repo.check(pull.head_sha, name) for pull in pulls)
    return {run.conclusion if run else None for run in runs}


async def config_change(stage: Stage, repo: Repo, count: int) -> int:
    """The API calls that it takes to change the check of every open PR."""
    gh = stage.github
    with gh.silent():
        pulls = [repo.open_pull(f"Change {n}", files={f"{n}.py": "1\n"}) for n in range(count)]
    await stage.settle()
    since = len(gh.api_calls)
    repo.commit("main", {CONFIG_PATH: "labels: {mode: advise}"}, "Only advise")
    await stage.settle(3 * HOUR)
    require(_conclusions(repo, pulls, GATE_CHECK) == {"neutral"}, "a check was not changed")
    return len(gh.api_calls) - since


@asynccontextmanager
async def _staged() -> AsyncIterator[tuple[Stage, Repo]]:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    async with sandbox() as gh:
        repo = gh.create_repo("acme/widgets")
        repo.branch(BRANCH)
        stage = Stage(gh, gh.root / "data")
        await stage.start()
        try:
            yield stage, repo
        finally:
            await stage.stop()


async def measure(options: Options) -> str:
    rows = []
    for people, within in [*((people, 300) for people in PEOPLE), (PEOPLE[0], 0)]:
        async with _staged() as (stage, repo):
            found = await burst(stage, repo, REQUESTS, people, within)
        writes, calls = found.content_writes / REQUESTS, found.api_calls / REQUESTS
        is_met = found.seconds <= 600 and writes <= 6 and calls <= 25 and not found.repeats
        who = f"{people.capitalize()}, {'in five minutes' if within else 'all at once'}"
        figures = [f"{found.seconds / 60:.1f} min", f"{writes:.1f}", f"{calls:.1f}", found.repeats]
        rows.append([who, *figures, against("10 min, 6, 25, 0", is_met)])
    columns = [
        "Asked by",
        "All done after",
        "Content writes each",
        "Calls each",
        "Repeats",
        "Target",
    ]
    changes = []
    for count in OPEN_PULLS:
        async with _staged() as (stage, repo):
            spent = await config_change(stage, repo, count)
        changes.append([f"{count:,}", f"{spent:,}", f"{spent / count:.2f}"])
    return "\n".join(
        [
            table(f"{REQUESTS} requests under the default limits", columns, rows),
            table("A change of the config", ["Open PRs", "API calls", "For each"], changes),
        ]
    )
