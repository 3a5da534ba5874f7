"""Whose fault each failure is, and what a PR's jobs come to. In doubt, it is never unrelated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from bot.ci.jobs import (
    ACTIONS,
    PARTIAL,
    CIJob,
    JobAttempt,
    have_one_in_common,
    is_generic,
    likeness,
)
from bot.domain.ci import CIState
from bot.markdown import plural

Class = Literal["new", "unclassified", "flaky", "broken", "cancelled", "awaiting", "pending"]


@dataclass(frozen=True)
class ClassifiedJob:
    job: CIJob
    kind: Class
    # Names the evidence in `messages.md.j2`.
    reason: str = ""
    # The commit that the evidence is from, and the run there.
    sha: str = ""
    url: str = ""
    error: str = ""
    # A branch on which the job has passed since.
    rebase_onto: str = ""
    step: str = ""


@dataclass(frozen=True)
class Summary:
    findings: list[ClassifiedJob]
    passed: int

    def of(self, *kinds: Class) -> list[ClassifiedJob]:
        return [finding for finding in self.findings if finding.kind in kinds]

    @property
    def has_failures(self) -> bool:
        return bool(self.of("new", "unclassified", "flaky", "broken"))

    @property
    def state(self) -> CIState | None:
        """None while no job has reported."""
        if self.of("new", "unclassified", "cancelled"):
            return "failing"
        if self.of("pending", "awaiting"):
            return "pending"
        return "unrelated" if self.findings else "passing" if self.passed else None

    @property
    def headline(self) -> str:
        if self.state is None:
            return "No Jobs Yet"
        counts = [
            (self.of("new"), "New Failure", True),
            (self.of("cancelled"), "Cancelled Job", True),
            (self.of("pending"), "Pending", False),
            (self.of("awaiting"), "Awaiting Approval", False),
            (self.of("flaky", "broken"), "Unrelated Failure", True),
            (self.of("unclassified"), "Unclassified Failure", True),
        ]
        parts = [
            plural(len(found), words) if is_noun else f"{len(found):,} {words}"
            for found, words, is_noun in counts
            if found
        ]
        is_clean = not self.has_failures and not self.of("cancelled")
        return ", ".join(["No Failures", *parts] if is_clean else parts)


@dataclass(frozen=True)
class Past:
    """One job on other commits. A commit has several where their names do not tell them apart."""

    merge_base: str
    # By commit, newest first.
    runs: Mapping[str, Sequence[CIJob]]
    # How the other jobs of its matrix failed on the merge base.
    siblings: Sequence[JobAttempt] = ()

    @property
    def on_merge_base(self) -> Sequence[CIJob]:
        return self.runs.get(self.merge_base, ())

    @property
    def is_undecided(self) -> bool:
        outcomes = {job.last.outcome for job in self.on_merge_base}
        return outcomes not in ({"passed"}, {"failed"})

    def failures(self) -> list[JobAttempt]:
        """Those whose errors can decide the class, the most telling first."""
        found = [job.last for job in self.on_merge_base if job.last.outcome == "failed"]
        found += [*self.siblings, *(attempt for _, attempt in self.retried())]
        streaks = self.streaks()
        return found + [each for streak in streaks if len(streaks) > 1 for _, each in streak]

    def retried(self) -> list[tuple[str, JobAttempt]]:
        """Failures on a commit where the job also passed."""
        return [
            (sha, job.ever("failed")[-1])
            for sha, jobs in self.runs.items()
            for job in jobs
            if job.ever("passed") and job.ever("failed")
        ]

    def streaks(self) -> list[list[tuple[str, JobAttempt]]]:
        """Runs of failures with passes between. One alone is a breakage, not a flake."""
        by_outcome = groupby(self.finished(), lambda run: run[1].outcome)
        return [list(runs) for outcome, runs in by_outcome if outcome == "failed"]

    def finished(self) -> list[tuple[str, JobAttempt]]:
        return [
            (sha, jobs[0].last)
            for sha, jobs in self.runs.items()
            if len(jobs) == 1 and jobs[0].last.outcome in ("passed", "failed")
        ]


@dataclass(frozen=True)
class Errors:
    """All by the id of the check run."""

    annotations: Mapping[int, tuple[str, ...]]
    steps: Mapping[int, str] = field(default_factory=dict)
    # None for a log that is not to be had.
    logs: Mapping[int, tuple[str, ...] | None] = field(default_factory=dict)

    def of(self, attempt: JobAttempt, *, with_log: bool = True) -> tuple[str, ...]:
        run = attempt.annotated_run
        logged = self.logs.get(run) if with_log else None
        lines = [*self.annotations.get(run, ()), *attempt.errors, *(logged or ())]
        return tuple(sorted((line for line in lines if line != PARTIAL), key=is_generic))

    def step(self, attempt: JobAttempt) -> str:
        return self.steps.get(attempt.annotated_run, "")

    def compare(self, ours: JobAttempt, theirs: JobAttempt) -> str:
        """Two attempts of one job."""
        steps = self.step(ours), self.step(theirs)
        return "other" if all(steps) and steps[0] != steps[1] else self.among(ours, [theirs])

    def among(self, ours: JobAttempt, theirs: Sequence[JobAttempt]) -> str:
        attempts = [ours, *theirs]
        if not all(map(self._is_read, attempts)):
            return "unread"
        # A log that is gone says nothing against the one that is there.
        with_log = any(self.logs.get(each.annotated_run) is not None for each in theirs)
        lines = [line for each in theirs for line in self.of(each, with_log=with_log)]
        found = likeness(self.of(ours, with_log=with_log), lines)
        if with_log and self.logs.get(ours.annotated_run) is None and found == "other":
            bare = [line for each in theirs for line in self.of(each, with_log=False)]
            return likeness(self.of(ours), bare)
        if found == "same" and PARTIAL in (self.logs.get(ours.annotated_run) or ()):
            return "partial"
        # But one that names errors must not be passed over for want of the other.
        is_unmatched = not with_log and self.logs.get(ours.annotated_run)
        return "unknown" if found == "same" and is_unmatched else found

    def _is_read(self, attempt: JobAttempt) -> bool:
        run = attempt.annotated_run
        return not run or (run in self.annotations and (run in self.logs or not attempt.has_log))


def blame(job: CIJob, past: Past, errors: Errors) -> ClassifiedJob:
    def finding(
        kind: Class, reason: str, sha: str = "", run: JobAttempt | None = None
    ) -> ClassifiedJob:
        error, url = next(iter(errors.of(job.last)), ""), run.url if run else ""
        return ClassifiedJob(job, kind, reason, sha, url, error, step=errors.step(job.last))

    def compared(theirs: JobAttempt) -> str:
        return errors.compare(job.last, theirs)

    base = [each.last for each in past.on_merge_base]
    outcomes = {attempt.outcome for attempt in base}
    likenesses = {compared(attempt) for attempt in base} if outcomes == {"failed"} else set()
    if likenesses == {"same"}:
        return finding("broken", "same_error", past.merge_base, base[0])
    # Tests move between shards, so each error may be in another job.
    ours = errors.of(job.last)
    sharing = [each for each in past.siblings if have_one_in_common(ours, errors.of(each))]
    if sharing and errors.among(job.last, [*sharing, *(base if likenesses else ())]) == "same":
        return finding("broken", "in_matrix", past.merge_base, sharing[0])
    if passes := _passes_with_same_input(job, past):
        return finding("flaky", "passed_here", run=passes[-1])
    for sha, attempt in past.retried():
        if compared(attempt) == "same":
            return finding("flaky", "retried", sha, attempt)
    alike = [[run for run in streak if compared(run[1]) == "same"] for streak in past.streaks()]
    if len(streaks := list(filter(None, alike))) > 1:
        return finding("flaky", "on_and_off", *streaks[0][0])
    if outcomes == {"passed"}:
        return finding("new", "passed", past.merge_base, base[0])
    if hindrances := likenesses & {"unread", "partial"}:
        return finding("unclassified", max(hindrances), past.merge_base, base[0])
    if likenesses and "other" not in likenesses:
        return finding("unclassified", "failed_too", past.merge_base, base[0])
    if likenesses:
        return finding("new", "other_error", past.merge_base, base[0])
    if "pending" in outcomes:
        return finding("unclassified", "running")
    return finding("unclassified", "ambiguous" if len(outcomes) > 1 else "not_run")


def _passes_with_same_input(job: CIJob, past: Past) -> list[JobAttempt]:
    """A PR's title, labels or base can change under one commit, and a check's verdict with them."""
    # Other Apps have one suite for a commit, and those that only check PRs never run on a branch.
    if job.service != ACTIONS and not any(past.runs.values()):
        return []
    return [attempt for attempt in job.ever("passed") if attempt.suite == job.last.suite]
