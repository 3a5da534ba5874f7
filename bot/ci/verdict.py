"""What a PR's jobs come to: their classes, the headline and the state for the board."""

from dataclasses import dataclass
from typing import Literal

from bot.ci.jobs import Job
from bot.core.markdown import plural
from bot.store.ci import CIState

Class = Literal["new", "unclassified", "flaky", "broken", "cancelled", "awaiting", "pending"]


@dataclass(frozen=True)
class Finding:
    job: Job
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
class Verdict:
    findings: list[Finding]
    passed: int

    def of(self, *kinds: Class) -> list[Finding]:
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
