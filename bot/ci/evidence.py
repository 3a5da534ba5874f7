"""Gather what the base branch says of a PR's failures. What is read is shared between PRs."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from bot.ci.blame import ClassifiedJob, Errors, Past, Summary, blame
from bot.ci.jobs import CIJob, JobAttempt, best_first, error_lines, is_generic, read_jobs
from bot.ci.logs import patterns_version, read_errors
from bot.ci.watch import WatchedPull, listen, tag
from bot.concurrency import each
from bot.config.ci import CI
from bot.github.batches import in_batches
from bot.github.models import Pull
from bot.logs import redact
from bot.runtime.context import Context
from bot.store.records import Kind
from bot.store.spending import HOUR

HISTORY_COMMITS = 5
# Runs whose annotations are read for one summary, and in one call.
MAX_ANNOTATED, _BATCH = 1000, 50
# Logs that are read for one head in an hour. Those that are only shown stop at half, for good.
MAX_LOGS = 30
# A log can be missing for a moment after its job has ended.
_LOG_TRIES, _LOG_RETRY_SECONDS, _LOGS_AT_ONCE = 3, 30, 10
_QUERY = """query($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on CheckRun {
      annotations(first: 100) { nodes { annotationLevel title message path } }
      steps(first: 100) { nodes { name conclusion } }
    }
  }
}"""
_MAX_PLACE_CHARACTERS = 80

_Index = dict[tuple[str, str, str], list[CIJob]]


class _Snapshot(Struct):
    read_at: float
    jobs: list[CIJob]


class _Commit(Struct):
    sha: str


class _Comparison(Struct):
    status: str
    merge_base_commit: _Commit


class _Annotation(Struct, rename="camel"):
    annotation_level: str | None = None
    title: str | None = None
    message: str | None = None
    path: str = ""

    @property
    def errors(self) -> list[str]:
        """With their place, since one message in another file or test is another error."""
        # Actions puts those that have no file under `.github`.
        path = "" if self.path == ".github" else self.path
        place = [
            part[-_MAX_PLACE_CHARACTERS:] for part in (path, self.message and self.title) if part
        ]
        lines = error_lines([self.message or self.title])
        return [
            line if is_generic(line) and not self.title else ": ".join([*place, line])
            for line in lines
        ]


class _Annotations(Struct):
    nodes: list[_Annotation | None] | None = None


class _Step(Struct):
    name: str
    conclusion: str | None = None


class _Steps(Struct):
    nodes: list[_Step | None] | None = None


class _Log(Struct):
    errors: tuple[str, ...] | None = None
    tries: int = 0

    @property
    def is_final(self) -> bool:
        return self.errors is not None or self.tries >= _LOG_TRIES


class _Run(Struct):
    annotations: _Annotations | None = None
    steps: _Steps | None = None

    @property
    def failed_step(self) -> str:
        steps = filter(None, (self.steps and self.steps.nodes) or ())
        names = (s.name for s in steps if s.conclusion in ("FAILURE", "TIMED_OUT", "CANCELLED"))
        return redact(next(names, ""))[:_MAX_PLACE_CHARACTERS]

    @property
    def errors(self) -> tuple[str, ...]:
        notes = filter(None, (self.annotations and self.annotations.nodes) or ())
        return best_first(
            line for note in notes if note.annotation_level == "FAILURE" for line in note.errors
        )


class _Runs(Struct):
    nodes: list[_Run | None]


_SNAPSHOTS = Kind("ci-commit", _Snapshot, keep_days=1)
_ANNOTATIONS = Kind("ci-annotations", tuple[str, ...], keep_days=14)
_STEPS = Kind("ci-step", str, keep_days=14)
_LOGS = Kind("ci-log", _Log, keep_days=90)


@dataclass
class FailureAnalysis:
    """One read of one PR. It notes in `watch` what the next need not ask again."""

    ctx: Context
    pull: Pull
    watch: WatchedPull
    config: CI
    # How old what we know of the base branch may be, in seconds.
    max_age: float
    # Seconds until errors that were left unread can be read.
    read_again_in: float = 0

    async def summary(self, jobs: Sequence[CIJob]) -> Summary:
        failed = [job for job in jobs if job.last.outcome == "failed"]
        findings = await self._blame(failed) if failed else []
        findings += [
            ClassifiedJob(job, outcome)
            for job in jobs
            if (outcome := job.last.outcome) in ("pending", "cancelled", "awaiting")
        ]
        return Summary(findings, sum(job.last.outcome == "passed" for job in jobs))

    async def merge_base(self) -> str:
        """Nothing where the head shares no history with the base, or is part of it."""
        if not self.watch.merge_base:
            found = await self._compare(self.pull.base.sha, self.pull.head.sha)
            self.watch.merge_base = found.merge_base_commit.sha if found else self.pull.head.sha
            self.watch.history_at = 0
        return "" if self.watch.merge_base == self.pull.head.sha else self.watch.merge_base

    async def _blame(self, failed: list[CIJob]) -> list[ClassifiedJob]:
        base = await self.merge_base()
        commits = await self._commits(base, failed) if base else {}
        red: _Index = defaultdict(list)
        for jobs in commits.get(base, {}).values():
            for job in jobs:
                if job.last.outcome == "failed":
                    red[job.matrix].append(job)
        pasts = [(job, _past(job, base, commits, red[job.matrix])) for job in failed]
        # A pair of errors can clear a job, so those go ahead of errors that are only shown.
        wanted = [[job.last, *past.failures()] for job, past in pasts]
        wanted.sort(key=lambda attempts: len(attempts) == 1)
        errors = await self._errors([one for attempts in wanted for one in attempts])
        errors = replace(errors, logs=await self._logs(wanted, errors))
        findings = [blame(job, past, errors) for job, past in pasts]
        if not any(finding.kind == "broken" for finding in findings):
            return findings
        branch, later = await self._later(base, commits)
        return [_advise(finding, branch, _past(finding.job, base, later)) for finding in findings]

    async def _commits(self, base: str, failed: list[CIJob]) -> dict[str, _Index]:
        """The merge base and the base branch's newest commits, newest first."""
        watch, now = self.watch, self.ctx.now()
        if now - watch.history_at > self.max_age:
            watch.history, watch.history_at = await self._newest(watch.base, HISTORY_COMMITS), now
        # Once merged, the PR's own failures are on the branch, and must not excuse it.
        shas = list(dict.fromkeys([*([] if self.pull.merged_at else watch.history), base]))
        indexes = await each(self._jobs_on(sha, now - self.max_age) for sha in shas)
        commits = dict(zip(shas, indexes, strict=True))

        def undecided() -> set[int]:
            return {tag(job.name) for job in failed if _past(job, base, commits).is_undecided}

        if undecided() - watch.undecided:
            await listen(self.ctx.records, base, watch.number)
            commits[base] = await self._jobs_on(base, now)
        watch.undecided = undecided()
        return commits

    async def _later(self, base: str, commits: dict[str, _Index]) -> tuple[str, dict[str, _Index]]:
        """The branch to rebase onto, and its commits that are newer than the merge base."""
        stable = self.config.stable_branch
        if not stable or self.watch.base != await self.ctx.trunk():
            shas = list(commits)
            return self.watch.base, {sha: commits[sha] for sha in shas[: shas.index(base)]}
        later = {}
        for tip in await self._newest(stable, 1):
            if (found := await self._compare(base, tip)) and found.status == "ahead":
                later[tip] = await self._jobs_on(tip, self.ctx.now() - self.max_age)
        return stable, later

    async def _newest(self, branch: str, count: int) -> list[str]:
        path = "commits{?sha,per_page}"
        found = await self.ctx.github.find(path, list[_Commit], sha=branch, per_page=count)
        return [commit.sha for commit in found or []]

    async def _compare(self, base: str, head: str) -> _Comparison | None:
        # Only the first page carries the diff.
        return await self.ctx.github.find(f"compare/{base}...{head}?per_page=1&page=2", _Comparison)

    async def _jobs_on(self, sha: str, since: float) -> _Index:
        snapshot = await self.ctx.records.get(_SNAPSHOTS, sha)
        if snapshot is None or snapshot.read_at < since:
            snapshot = _Snapshot(self.ctx.now(), await read_jobs(self.ctx, sha))
            await self.ctx.records.put(_SNAPSHOTS, sha, snapshot)
        index: _Index = defaultdict(list)
        for job in snapshot.jobs:
            index[job.key].append(job)
        return index

    async def _errors(self, attempts: Iterable[JobAttempt]) -> Errors:
        records, known, steps = self.ctx.records, {}, {}
        nodes = {each.annotated_run: each.node for each in attempts if each.annotated_run}
        for run in nodes:
            if (lines := await records.get(_ANNOTATIONS, run)) is not None:
                known[run], steps[run] = lines, await records.get(_STEPS, run) or ""
        unread = [run for run, node in nodes.items() if node and run not in known][:MAX_ANNOTATED]

        async def ask(batch: Sequence[int], once: bool) -> _Runs:
            ids = [nodes[run] for run in batch]
            return await self.ctx.github.graphql(_QUERY, _Runs, once=once, ids=ids)

        async for batch, reply in in_batches(unread, _BATCH, ask):
            for run, found in zip(batch, reply.nodes, strict=True):
                known[run] = found.errors if found else ()
                if found and found.failed_step:
                    steps[run] = found.failed_step
                    await records.put(_STEPS, run, steps[run])
                await records.put(_ANNOTATIONS, run, known[run])
        self.read_again_in = HOUR if len(known) < len(nodes) else 0
        return Errors(known, steps)

    async def _logs(
        self, wanted: Sequence[Sequence[JobAttempt]], errors: Errors
    ) -> dict[int, tuple[str, ...] | None]:
        """Each of `wanted` is a failure, and then those that it is compared with."""
        ctx, watch, own = self.ctx, self.watch, self.config.error_patterns
        compared = [one for attempts in wanted if len(attempts) > 1 for one in attempts]
        alone = [attempts[0] for attempts in wanted if len(attempts) == 1]
        shown = [one for one in alone if all(map(is_generic, errors.of(one)))]
        version = patterns_version(own)
        runs = dict.fromkeys(one.annotated_run for one in (*compared, *shown) if one.has_log)
        logs = {run: await ctx.records.get(_LOGS, f"{run}:{version}") or _Log() for run in runs}
        needed = {one.annotated_run for one in compared}
        due = []
        for run in (run for run, log in logs.items() if not log.is_final):
            recent = [at for at in watch.log_reads if at > ctx.now() - HOUR]
            if len(recent) < MAX_LOGS if run in needed else len(watch.log_reads) < MAX_LOGS // 2:
                watch.log_reads = [*watch.log_reads, ctx.now()][-MAX_LOGS:]
                due.append(run)
            elif run in needed:
                self.read_again_in = HOUR
        turn = asyncio.Semaphore(_LOGS_AT_ONCE)

        async def read(run: int) -> None:
            async with turn:
                logs[run] = _Log(await read_errors(ctx, run, own), logs[run].tries + 1)
            await ctx.records.put(_LOGS, f"{run}:{version}", logs[run])

        await each(map(read, due))
        if not all(logs[run].is_final for run in due):
            self.read_again_in = _LOG_RETRY_SECONDS
        return {run: log.errors for run, log in logs.items() if log.tries}


def _past(job: CIJob, base: str, commits: dict[str, _Index], red: Sequence[CIJob] = ()) -> Past:
    siblings = [other.last for other in red if other.key != job.key]
    return Past(base, {sha: index.get(job.key, []) for sha, index in commits.items()}, siblings)


def _advise(finding: ClassifiedJob, branch: str, since: Past) -> ClassifiedJob:
    is_fixed = [attempt.outcome for _, attempt in since.finished()][:1] == ["passed"]
    return (
        replace(finding, rebase_onto=branch) if finding.kind == "broken" and is_fixed else finding
    )
