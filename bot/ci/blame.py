"""Whose fault each failure is, and what a PR's jobs come to. In doubt, it is never unrelated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from bot.ci.jobs import ACTIONS, CIJob, JobAttempt, best_first, likeness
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
        found += [attempt for _, attempt in self.retried()]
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
    annotations: Mapping[int, tuple[str, ...]]

    def of(self, attempt: JobAttempt) -> tuple[str, ...]:
        return best_first([*self.annotations.get(attempt.annotated_run, ()), *attempt.errors])

    def compare(self, ours: JobAttempt, theirs: JobAttempt) -> str:
        runs = (ours.annotated_run, theirs.annotated_run)
        if any(run and run not in self.annotations for run in runs):
            return "unread"
        return likeness(self.of(ours), self.of(theirs))


def blame(job: CIJob, past: Past, errors: Errors) -> ClassifiedJob:
    def finding(
        kind: Class, reason: str, sha: str = "", run: JobAttempt | None = None
    ) -> ClassifiedJob:
        error = next(iter(errors.of(job.last)), "")
        return ClassifiedJob(job, kind, reason, sha, run.url if run else "", error)

    def compared(theirs: JobAttempt) -> str:
        return errors.compare(job.last, theirs)

    base = [each.last for each in past.on_merge_base]
    outcomes = {attempt.outcome for attempt in base}
    likenesses = {compared(attempt) for attempt in base} if outcomes == {"failed"} else set()
    if likenesses and likenesses <= {"same", "unknown"}:
        reason = "same_error" if likenesses == {"same"} else "failed_too"
        return finding("broken", reason, past.merge_base, base[0])
    if passes := _passes_with_same_input(job, past):
        return finding("flaky", "passed_here", run=passes[-1])
    for sha, attempt in past.retried():
        if compared(attempt) in ("same", "unknown"):
            return finding("flaky", "retried", sha, attempt)
    alike = [[run for run in streak if compared(run[1]) == "same"] for streak in past.streaks()]
    if len(streaks := list(filter(None, alike))) > 1:
        return finding("flaky", "on_and_off", *streaks[0][0])
    if outcomes == {"passed"}:
        return finding("new", "passed", past.merge_base, base[0])
    if "unread" in likenesses:
        return finding("unclassified", "unread", past.merge_base, base[0])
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
