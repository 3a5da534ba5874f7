"""What a job is, and what a handler can say about its failure."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa
from msgspec import Struct

from bot.store.refs import RepoRef, Slot


class Lane(StrEnum):
    """Lanes share no workers, so a slow pick never delays a label."""

    QUICK = "quick"
    GIT = "git"
    BACKGROUND = "background"


LANE_WORKERS = {Lane.QUICK: 16, Lane.GIT: 10, Lane.BACKGROUND: 6}
# Workers of each lane that no single installation can take.
SPARE_WORKERS = 2


class Spec(Struct, frozen=True, omit_defaults=True):
    """What to do. Jobs with equal specs are twins, and one run serves them all."""

    kind: str
    repo: RepoRef
    args: dict[str, Any] = {}
    # The reply that waits for this job.
    slot: Slot | None = None
    # Done for a person without triage rights, so from a smaller write budget.
    outsider: bool = False
    # A run serves twins that are not yet due as well.
    debounced: bool = False
    # Never overtakes an older job of its key, even while that one waits for a retry.
    ordered: bool = False


@dataclass(frozen=True, slots=True)
class NewJob:
    spec: Spec
    key: str
    lane: Lane
    delay: float = 0


@dataclass(frozen=True)
class Job:
    id: int
    spec: Spec
    lane: Lane
    delivery: str | None
    failures: int
    run_at: float


class Ticket(NamedTuple):
    """All that a runner knows of a job."""

    id: int
    installation: int
    key: str
    lane: str
    run_at: float


# Runs a job, and gives the ids of all that the run has served: their tickets need no turn.
Run = Callable[[int], Awaitable[Collection[int]]]


class Runner(Protocol):
    """Calls `run(ticket.id)` at least once when it is due, and one at a time per key."""

    def stage(self, connection: sa.Connection, tickets: Sequence[Ticket], /) -> None:
        """Called in the transaction that stores the jobs."""

    def release(self, tickets: Sequence[Ticket], /) -> None:
        """Called once that transaction has committed."""

    async def start(self, run: Run) -> None:
        """Begin, with whatever an earlier process left unfinished."""

    async def stop(self, grace: float) -> None:
        """Start nothing more, and cancel what still runs after `grace` seconds."""


class RetryAfter(Exception):
    """Not now, through no fault: a rate limit, or a write that may yet land."""

    def __init__(self, seconds: float, reason: str) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Transient(Exception):
    """A fault that is likely to pass."""


class Permanent(Exception):
    """Trying again cannot help. The message is for the person who asked."""
