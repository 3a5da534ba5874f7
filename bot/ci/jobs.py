"""A commit's CI jobs, from its check runs, its statuses and its workflow runs."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

import structlog
from msgspec import Struct

from bot.concurrency import both
from bot.domain.checks import is_own_check
from bot.github.errors import Refused
from bot.logs import redact
from bot.runtime.context import Context

Conclusion = Literal["passed", "failed", "pending", "cancelled", "awaiting", "skipped"]

ACTIONS = "github-actions"

MAX_ERRORS = 100
MAX_ERROR_CHARACTERS = 300
# Ends the errors of a log that may have more in a part that was not read.
PARTIAL = "…"
_SEARCHED_CHARACTERS = 20_000

COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_TELLING = re.compile(r"error|fail|fatal|exception|panic|assert|timed out", re.I)
# What a service says of any failure at all.
_GENERIC = re.compile(
    r"""process\ completed\ with\ exit\ code\ \d+
    | (?:(?:the|your)\ )?(?:[a-z][\w-]*\ ){0,2}(?:build|job|check|pipeline|tests)\ (?:\#\d+\ )?
      (?:has\ )?(?:failed|errored)(?:\ on\ \w+|\ \(.*\))?
    | .*\ (?:failed|exited)\ with\ (?:exit|error)\ code\ \d+ | the\ operation\ was\ canceled
    | timed\ out | .*\ has\ exceeded\ the\ maximum\ execution\ time\ of\ .*
    | failed | failure | errors?""",
    re.I | re.VERBOSE,
)
# What differs between two runs of one fault. Small numbers stay: 2 failed tests are not 5.
_INCIDENTAL = re.compile(
    r"""\b0x[0-9a-f]+ | \b(?=[a-f]*\d)[0-9a-f]{7,}\b | /tmp/[^\s/]+ | \b\d{4}-\d\d-\d\dt?\d*
    | (?:[:\#]|\bline\ )\d+ | \b\d+(?:\.\d+)?\ ?(?:ms|s|m|sec|seconds?|minutes?)\b""",
    re.VERBOSE,
)

T = TypeVar("T")

log = structlog.get_logger()

MAX_LISTED = 3000
# Sorts after any time.
_NOT_YET = "z"

# Any other conclusion is a failure, so one that GitHub adds later never passes.
_CONCLUSIONS: dict[str | None, Conclusion] = {
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "action_required": "awaiting",
}
_STATES: dict[str, Conclusion] = {"success": "passed", "pending": "pending"}


class JobAttempt(Struct, frozen=True, omit_defaults=True):
    outcome: Conclusion
    url: str = ""
    # From its output. The best is first.
    errors: tuple[str, ...] = ()
    # The check run, if it failed and has annotations or steps, which are read separately.
    annotated_run: int = 0
    # A re-run stays in its check suite. A workflow that an event starts anew gets another.
    suite: int = 0
    # The annotated run's id in GraphQL. Format 1 stored none.
    node: str = ""
    # That run is a job of Actions.
    has_log: bool = False


class CIJob(Struct, frozen=True, omit_defaults=True):
    name: str
    # The App that ran it, or nothing for a commit status.
    service: str
    workflow: str
    # Oldest first. The last one counts.
    attempts: tuple[JobAttempt, ...]

    @property
    def key(self) -> tuple[str, str, str]:
        """What makes it the same job on another commit."""
        return self.service, self.workflow, self.name

    @property
    def matrix(self) -> tuple[str, str, str]:
        """What it shares with the other jobs of its matrix, whose values are in brackets."""
        return self.service, self.workflow, re.sub(r" ?\(.*?(?:\)(?= /|$)|$)", "", self.name)

    @property
    def title(self) -> str:
        return " / ".join(filter(None, [self.workflow, self.name]))

    @property
    def last(self) -> JobAttempt:
        return self.attempts[-1]

    def ever(self, outcome: Conclusion) -> list[JobAttempt]:
        return [attempt for attempt in self.attempts if attempt.outcome == outcome]


def error_lines(texts: Iterable[str | None]) -> tuple[str, ...]:
    """The lines that speak of an error, or else the first line."""
    joined = "\n".join(filter(None, texts))[:_SEARCHED_CHARACTERS]
    lines = [
        line.strip()[:MAX_ERROR_CHARACTERS]
        for line in redact(COLOUR.sub("", joined)).splitlines()
        if line.strip("`#-=* \t")
    ]
    return best_first(list(filter(_TELLING.search, lines)) or lines[:1])


def best_first(lines: Iterable[str]) -> tuple[str, ...]:
    found = sorted(dict.fromkeys(lines), key=is_generic)
    if rest := found[MAX_ERRORS:]:
        # Those that are left out must still tell two failures apart. A hash would count as noise.
        mark = " ".join(str(zlib.crc32(str(sorted(_essence(rest))).encode())))
        return (*found[:MAX_ERRORS], f"{len(rest)} more errors: {mark}")
    return tuple(found)


def likeness(ours: Sequence[str], theirs: Sequence[str]) -> Literal["same", "other", "unknown"]:
    """`same` only if each of our errors is among theirs: one more broken test is news."""
    if not ours or not theirs:
        return "unknown"
    telling = [line for line in ours if not is_generic(line)]
    # Even lines that say little can differ: in the exit code, a timeout, or which check failed.
    if not _essence(ours) <= _essence(theirs):
        return "other"
    if telling:
        return "same"
    # A job that fails before it reaches the other's error has failed in another way.
    return "unknown" if all(map(is_generic, theirs)) else "other"


def have_one_in_common(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return not _essence(line for line in ours if not is_generic(line)).isdisjoint(_essence(theirs))


def _essence(lines: Iterable[str]) -> set[str]:
    # A service's own words may end in a duration.
    bare = (line.partition(" (")[0] if is_generic(line) else line for line in lines)
    return {" ".join(_INCIDENTAL.sub("", line.lower()).split()) for line in bare}


def is_generic(line: str) -> bool:
    return _GENERIC.fullmatch(line.strip("#*.!: ")) is not None


class _App(Struct):
    id: int = 0
    slug: str = "app"


class _Id(Struct):
    id: int = 0


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class _Progress(Struct, kw_only=True):
    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None
    app: _App | None = None

    @property
    def outcome(self) -> Conclusion:
        if self.status == "completed":
            return _CONCLUSIONS.get(self.conclusion, "failed")
        return "awaiting" if self.status in ("waiting", "action_required") else "pending"


class _Run(_Progress, kw_only=True):
    output: _Output
    node_id: str = ""
    check_suite: _Id | None = None
    started_at: str | None = None
    completed_at: str | None = None

    @property
    def suite(self) -> int:
        return self.check_suite.id if self.check_suite else 0


class _Workflow(_Progress, kw_only=True):
    check_suite_id: int = 0
    workflow_id: int = 0
    event: str = ""
    # Zero where only its check suite can be read.
    run_attempt: int = 0
    # When the latest attempt started.
    run_started_at: str | None = None


class _Status(Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


async def read_jobs(ctx: Context, sha: str) -> list[CIJob]:
    path = f"commits/{sha}/check-runs?filter=all"
    runs, (workflows, statuses) = await both(
        _listed(ctx, path, _Run, "check_runs"), both(_workflows(ctx, sha), _statuses(ctx, sha))
    )
    own = {run.id for run in runs if is_own_check(ctx.me, run.name, (run.app or _App()).id)}
    jobs = _check_jobs([run for run in runs if run.id not in own], workflows)
    explained = {job.last.suite for job in jobs if job.last.outcome not in ("passed", "skipped")}
    # Our own check can be what failed a suite.
    explained |= {run.suite for run in runs if run.id in own and run.outcome == "failed"}
    jobs += [*_whole_workflows(runs, workflows, explained), *statuses]
    if max(len(runs), len(statuses)) > MAX_LISTED:
        unread = f"Jobs past the first {MAX_LISTED:,}, which are not read"
        jobs.append(CIJob("", "", unread, (JobAttempt("pending"),)))
    return sorted(jobs, key=lambda job: job.title)


def _check_jobs(runs: list[_Run], workflows: list[_Workflow]) -> list[CIJob]:
    by_suite = {workflow.check_suite_id: workflow for workflow in workflows if workflow.workflow_id}
    named: dict[tuple[str, str, str, object], list[_Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.id):
        workflow = by_suite.get(run.suite)
        # A workflow that starts again gets a new suite. Where we cannot tell that from another
        # workflow with a job of the same name, neither may hide the other.
        series = (workflow.workflow_id, workflow.event) if workflow else run.suite
        title = (workflow.name or "") if workflow else ""
        named[run.name or "", (run.app or _App()).slug, title, series].append(run)
    jobs = []
    for (name, service, title, _), made in named.items():
        # A later run that skipped the job says nothing of it.
        counted = [run for run in made if run.outcome != "skipped"] or made
        twins = _namesakes(counted, by_suite.get(counted[-1].suite)) if service == ACTIONS else []
        for attempts in [[run] for run in twins] if len(twins) > 1 else [counted]:
            jobs.append(CIJob(name, service, title, tuple(map(_attempt, attempts))))
    return jobs


def _namesakes(runs: list[_Run], workflow: _Workflow | None) -> list[_Run]:
    """The jobs that share a name, as in a matrix. Only a later attempt's run replaces another."""
    attempt = workflow.run_attempt if workflow else 0
    restart = (workflow.run_started_at if workflow else None) or _NOT_YET
    newest: list[_Run] = []
    # A re-run of some jobs lists the others again, as they were.
    listings: dict[object, list[_Run]] = defaultdict(list)
    for run in runs:
        if run.suite != runs[-1].suite:
            continue
        if attempt == 1 or (attempt and (run.started_at or _NOT_YET) >= restart):
            newest.append(run)
        else:
            listings[run.started_at, run.completed_at, run.outcome].append(run)
    earlier: list[list[_Run]] = []

    def replace_one(run: _Run) -> None:
        ended = [
            listed
            for listed in earlier
            if listed[-1].id < run.id
            and (listed[0].completed_at or _NOT_YET) <= (run.started_at or _NOT_YET)
        ]
        if ended:
            # What was listed again was not re-run. Of the rest, people re-run what failed.
            earlier.remove(
                min(ended, key=lambda e: (e[-1].id if e[1:] else 0, e[0].outcome == "passed"))
            )

    for listed in listings.values():
        # GitHub does not say when the attempts before the latest started.
        if attempt != 2:
            replace_one(listed[0])
        earlier.append(listed)
    for run in newest:
        replace_one(run)
    return [*(listed[-1] for listed in earlier), *newest]


def _attempt(run: _Run) -> JobAttempt:
    if run.outcome != "failed":
        return JobAttempt(run.outcome, run.html_url or "", suite=run.suite)
    output = run.output
    errors = error_lines([output.title, output.summary, output.text])
    if run.conclusion == "timed_out":
        errors = (*errors, "Timed out")
    has_log = run.app is not None and run.app.slug == ACTIONS
    number, node = (run.id, run.node_id) if output.annotations_count or has_log else (0, "")
    return JobAttempt("failed", run.html_url or "", errors, number, run.suite, node, has_log)


def _whole_workflows(
    runs: list[_Run], workflows: list[_Workflow], explained: set[int]
) -> list[CIJob]:
    """Workflows with no job to show: queued, between stages, awaiting approval, or failed."""
    started = {run.suite for run in runs}
    busy = {run.suite for run in runs if run.status != "completed"}
    shown = {"pending": busy, "failed": explained}
    latest = {
        (each.workflow_id or each.id, each.name, each.event): each
        for each in sorted(workflows, key=lambda each: each.id)
    }
    return [
        CIJob("", ACTIONS, each.name or "Workflow", (JobAttempt(outcome, each.html_url or ""),))
        for each in latest.values()
        if (outcome := each.outcome) != "passed"
        and each.check_suite_id not in shown.get(outcome, started)
    ]


async def _workflows(ctx: Context, sha: str) -> list[_Workflow]:
    # A workflow's token does not tell its permissions.
    if "actions" in ctx.me.permissions or ctx.services.is_temporary:
        try:
            return await _listed(ctx, f"actions/runs?head_sha={sha}", _Workflow, "workflow_runs")
        except Refused as refusal:
            log.info("no workflow names", reason=str(refusal))
    suites = await _listed(ctx, f"commits/{sha}/check-suites", _Progress, "check_suites")
    # Every App that may write checks gets a suite, and most stay queued for ever.
    return [
        _Workflow(
            id=suite.id,
            check_suite_id=suite.id,
            name=(suite.app or _App()).slug,
            status=suite.status,
            conclusion=suite.conclusion,
        )
        for suite in suites
        if suite.status == "completed"
    ]


async def _statuses(ctx: Context, sha: str) -> list[CIJob]:
    try:
        statuses = await _listed(ctx, f"commits/{sha}/status", _Status, "statuses")
    except Refused as refusal:
        if refusal.status != 403:
            raise
        unread = "Commit statuses, which this App has no permission to read"
        return [CIJob("", "", unread, (JobAttempt("awaiting"),))]
    return [CIJob(status.context, "", "", (_status_attempt(status),)) for status in statuses]


def _status_attempt(status: _Status) -> JobAttempt:
    outcome = _STATES.get(status.state, "failed")
    errors = error_lines([status.description]) if outcome == "failed" else ()
    return JobAttempt(outcome, status.target_url or "", errors)


async def _listed(ctx: Context, path: str, shape: type[T], within: str) -> list[T]:
    found: list[T] = []
    async for page in ctx.github.pages(path, shape, within=within):
        found += page
        if len(found) > MAX_LISTED:
            break
    return found
