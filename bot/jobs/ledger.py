"""The `jobs` table: the truth about every job, whichever runner schedules it."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import sqlalchemy as sa

from bot.jobs.model import Job, Lane, NewJob, Spec, Ticket
from bot.store.database import Database
from bot.store.prepared import Prepared
from bot.store.tables import deliveries, jobs

QUEUED, DONE, FAILED = "queued", "done", "failed"
# Set by `pickwick jobs retry`, from another process. The server turns it into QUEUED.
REVIVED = "revived"

_TICKET = [jobs.c[name] for name in ("id", "installation", "key", "lane", "run_at", "spec")]
_INSERT = jobs.insert().returning(*_TICKET)
_TICKET_OF = Prepared(sa.select(*_TICKET).where(jobs.c.id == sa.bindparam("id")))
_QUEUED_JOB = Prepared(
    sa.select(
        *jobs.c["spec", "key", "started_at", "cut_off", "lane", "delivery", "failures", "run_at"]
    ).where(jobs.c.id == sa.bindparam("id"), jobs.c.state == QUEUED)
)
_SAME_KEY = (jobs.c.state == QUEUED) & (jobs.c.key == sa.bindparam("key"))
_MAX_TWINS = 5000
_TWINS = Prepared(
    sa.select(jobs.c.id)
    .where(_SAME_KEY, jobs.c.spec == sa.bindparam("spec"), jobs.c.run_at <= sa.bindparam("due"))
    .limit(_MAX_TWINS)
)
_AHEAD = Prepared(
    sa.select(jobs.c.run_at)
    .where(_SAME_KEY, jobs.c.id < sa.bindparam("id"))
    .order_by(jobs.c.id.desc())
    .limit(1)
)
_START = Prepared(
    jobs.update().where(jobs.c.id == sa.bindparam("job")).values(started_at=sa.bindparam("now"))
)
# PostgreSQL indexes no more than 2,704 bytes.
_LONGEST_KEY = 500


class _Place(msgspec.Struct):
    """All that a ticket needs of a spec."""

    backlog: bool = False


@dataclass(frozen=True, slots=True)
class Batch:
    jobs: Sequence[NewJob]
    delivery: str | None
    # False for jobs that another job adds: they only inherit the id, for the logs.
    from_webhook: bool


@dataclass(frozen=True)
class ClaimedJob:
    job: Job
    # The job and its twins. All were stored before this run, so it sees what they announce.
    ids: list[int]
    # When the job that this one must not overtake is due.
    behind: float | None
    # The last run left no outcome, and so did this many in a row before it.
    was_cut_off: bool
    cut_off: int


def add(
    database: Database, batches: Sequence[Batch], connection: sa.Connection
) -> tuple[list[bool], list[Ticket]]:
    """Store the batches whose delivery is new. Says which those were."""
    now = database.clock.now()
    guids = {batch.delivery for batch in batches if batch.from_webhook}
    unseen: set[str | None] = set()
    if guids:
        # Sorted, so that two processes with the same deliveries cannot deadlock.
        seen_now = [{"guid": guid, "received_at": now} for guid in sorted(guids, key=str)]
        unseen.update(connection.scalars(database.insert_new(deliveries), seen_now).all())
    accepted = []
    rows: list[dict[str, Any]] = []
    for batch in batches:
        accepted.append(not batch.from_webhook or batch.delivery in unseen)
        if batch.from_webhook:
            unseen.discard(batch.delivery)
        if accepted[-1]:
            rows.extend(_row(job, batch.delivery, now) for job in batch.jobs)
    return accepted, _tickets(connection.execute(_INSERT, rows)) if rows else []


def claim(connection: sa.Connection, job_id: int, now: float) -> ClaimedJob | None:
    rows = _QUEUED_JOB.run(connection, id=job_id)
    if not rows:
        return None
    text, key, started_at, cut_off, lane, delivery, failures, run_at = rows[0]
    spec = msgspec.json.decode(text, type=Spec)
    job = Job(job_id, spec, Lane(lane), delivery, failures, run_at)
    _START.run(connection, job=job_id, now=now)
    ids, behind = {job_id}, None
    if spec.ordered:
        behind = _AHEAD.scalar(connection, key=key, id=job_id)
    else:
        due = float("inf") if spec.debounced else now
        ids.update(_TWINS.column(connection, key=key, spec=text, due=due))
    return ClaimedJob(job, list(ids), behind, started_at is not None, cut_off)


def settle(connection: sa.Connection, ids: Sequence[int], **columns: object) -> None:
    """Store how a run ended."""
    values = {"started_at": None, "cut_off": 0, **columns}
    _setting(tuple(values)).run(connection, ids=ids, **values)


@cache
def _setting(columns: tuple[str, ...]) -> Prepared:
    chosen = jobs.update().where(jobs.c.id.in_(sa.bindparam("ids", expanding=True)))
    return Prepared(chosen.values({name: sa.bindparam(name) for name in columns}))


def reschedule(connection: sa.Connection, job_id: int, **columns: object) -> list[Ticket]:
    settle(connection, [job_id], **columns)
    return _tickets(_TICKET_OF.run(connection, id=job_id))


def bring_forward(connection: sa.Connection, now: float) -> list[Ticket]:
    """Move all jobs that have not been tried, in their order, until the first is due."""
    waiting = sa.select(jobs.c.run_at, jobs.c.error).where(jobs.c.state == QUEUED)
    first = connection.execute(waiting.order_by(jobs.c.run_at).limit(1)).first()
    if first is None or first.error is not None or first.run_at <= now:
        return []
    untried = jobs.update().where(jobs.c.state == QUEUED, jobs.c.error.is_(None))
    moved = untried.values(run_at=jobs.c.run_at - first.run_at + now)
    return _tickets(connection.execute(moved.returning(*_TICKET)))


def queued(connection: sa.Connection) -> list[Ticket]:
    return _tickets(connection.execute(sa.select(*_TICKET).where(jobs.c.state == QUEUED)))


def count(connection: sa.Connection) -> dict[str, tuple[int, float | None]]:
    """How many jobs are queued and how many have failed, and when the first of each was due."""
    query = sa.select(jobs.c.state, sa.func.count(), sa.func.min(jobs.c.run_at))
    rows = connection.execute(query.where(jobs.c.state.in_([QUEUED, FAILED])).group_by("state"))
    return {QUEUED: (0, None), FAILED: (0, None)} | {row[0]: (row[1], row[2]) for row in rows}


def revive(connection: sa.Connection, ids: Sequence[int] | None) -> list[int]:
    """Mark these failed jobs, or (None) all, for a server to take up. Says which were marked."""
    failed = jobs.update().where(jobs.c.state == FAILED).values(state=REVIVED)
    chosen = failed if ids is None else failed.where(jobs.c.id.in_(ids))
    return sorted(connection.scalars(chosen.returning(jobs.c.id)))


def requeue_revived(connection: sa.Connection, now: float) -> list[Ticket]:
    revived = jobs.update().where(jobs.c.state == REVIVED)
    fresh = revived.values(state=QUEUED, failures=0, run_at=now)
    return _tickets(connection.execute(fresh.returning(*_TICKET)))


def _tickets(result: Iterable[Sequence[Any]]) -> list[Ticket]:
    return sorted(
        Ticket._make((*columns, msgspec.json.decode(spec, type=_Place).backlog))
        for *columns, spec in result
    )


def _storable(key: str) -> str:
    """Keys can hold what people typed, and one bad row would fail all that share its commit."""
    is_tame = len(key) <= _LONGEST_KEY and key.isprintable()
    return key if is_tame else hashlib.sha256(key.encode()).hexdigest()


def _row(job: NewJob, delivery: str | None, now: float) -> dict[str, Any]:
    return {
        "kind": job.spec.kind,
        "installation": job.spec.repo.installation,
        "key": f"{job.spec.repo.id}:{_storable(job.key)}",
        "lane": job.lane.value,
        "spec": msgspec.json.encode(job.spec, order="deterministic").decode(),
        "delivery": delivery,
        "state": QUEUED,
        "failures": 0,
        "created_at": now,
        "run_at": now + job.delay,
    }
