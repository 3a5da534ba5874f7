"""What a job is, whose turn it is, and when to try again after a failure."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa
from msgspec import Struct, field

from bot.store.refs import ReplyTarget, RepoRef

# About six hours in all, which outlasts nearly every outage of GitHub's.
TRANSIENT_TRIES = 55
UNEXPECTED_TRIES = 3
LONGEST_BACKOFF = 600
# Runs in a row that end with their process, before the job is taken for the cause.
MAX_CUT_OFF = 8


class Lane(StrEnum):
    """Lanes share no workers, so a slow pick never delays a label."""

    QUICK = "quick"
    GIT = "git"
    BACKGROUND = "background"


LANE_WORKERS = {Lane.QUICK: 16, Lane.GIT: 10, Lane.BACKGROUND: 6}
# Workers of each lane that no single installation can take.
SPARE_WORKERS = 2


class Workers:
    """One lane's workers, and the installations that have them. None can starve another."""

    def __init__(self, lane: Lane) -> None:
        self.size = LANE_WORKERS[lane]
        self._busy: Counter[int] = Counter()
        self._last_turn: Counter[int] = Counter()
        self._turns = count(1)

    def next_up(self, waiting: Iterable[int]) -> int | None:
        """The installation with the fewest workers, if it may have another."""
        if self._busy.total() >= self.size:
            return None
        first = min(
            waiting, key=lambda each: (self._busy[each], self._last_turn[each]), default=None
        )
        return None if first is None or self._busy[first] >= self.size - SPARE_WORKERS else first

    def take(self, installation: int) -> None:
        self._busy[installation] += 1
        self._last_turn[installation] = next(self._turns)

    def give_back(self, installation: int) -> None:
        self._busy -= Counter([installation])


class Spec(Struct, frozen=True, omit_defaults=True):
    """What to do. Jobs with equal specs are twins, and one run serves them all."""

    kind: str
    repo: RepoRef
    args: dict[str, Any] = {}
    # The reply that waits for this job.
    reply_to: ReplyTarget | None = field(default=None, name="slot")
    # Done for a person without triage rights, so from a smaller write budget.
    outsider: bool = False
    # A run serves twins that are not yet due as well.
    debounced: bool = False
    # Never overtakes an older job of its key, even while that one waits for a retry.
    ordered: bool = False
    # Nobody waits for it, so the other jobs of its lane go first.
    backlog: bool = False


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
    backlog: bool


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
        # The replies to tell, where they are not the job's own.
        self.waiting: Sequence[ReplyTarget] = ()


class Transient(Exception):
    """A fault that is likely to pass."""


class Permanent(Exception):
    """Trying again cannot help. The message is for the person who asked."""


def next_delay(error: Exception, failures: int) -> float | None:
    """Seconds until the next try, or None to give up. `failures` counts the earlier ones."""
    if isinstance(error, RetryAfter):
        return error.seconds
    tries = TRANSIENT_TRIES if isinstance(error, Transient) else UNEXPECTED_TRIES
    if isinstance(error, Permanent) or failures + 1 >= tries:
        return None
    # 1, 2, 4, 8 s, then gently: a job resumes within a third of the time that an outage lasted.
    return min(2.0**failures, 8 * 1.3 ** max(failures - 3, 0), LONGEST_BACKOFF) * random.uniform(
        0.75, 1
    )


def delay_after_cut_off(times: int) -> float | None:
    """As `next_delay`. The wide spread parts a job that kills its process from its neighbours."""
    if times >= MAX_CUT_OFF:
        return None
    return 0 if times < 3 else 2.0**times * random.uniform(0.1, 1)
