"""Our tickets as Procrastinate's jobs. Its `lock` is our key, and its queue a lane's installation.

A Procrastinate job holds its lock from the moment it is stored. So a ticket that is not yet due
waits in a queue of its own, without the lock, until `Session.survey` moves it.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa
from procrastinate import SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager

from bot.jobs import ledger
from bot.jobs.model import Lane, Ticket
from bot.store.database import DatabaseUnavailable, lock

DELAYED = "delayed"

# It has no connections of its own: it borrows the ledger's.
_MANAGER = JobManager(SyncPsycopgConnector())
_HAS_NO_TICKET = sa.text(
    "NOT EXISTS (SELECT FROM procrastinate_jobs WHERE (args->>'job')::bigint = jobs.id)"
)


def queue_name(lane: str, installation: int) -> str:
    return f"{lane}:{installation}"


def lane_and_installation(queue: str) -> tuple[Lane, int]:
    lane, _, installation = queue.partition(":")
    return Lane(lane), int(installation)


def defer(connection: sa.Connection, tickets: Sequence[Ticket], now: float) -> None:
    if not tickets:
        return
    jobs = [_job(ticket, is_due=ticket.run_at <= now) for ticket in tickets]
    try:
        _MANAGER.batch_defer_jobs(jobs, connection=connection.connection.driver_connection)
    except ConnectorException as error:
        raise DatabaseUnavailable(str(error.__cause__).strip()) from None


def defer_missing(connection: sa.Connection, now: float) -> None:
    """The ledger is the truth: a job that is queued there gets a ticket, if it has none."""
    lock(connection, "pickwick:tickets")
    defer(connection, ledger.queued(connection, _HAS_NO_TICKET), now)


def _job(ticket: Ticket, *, is_due: bool) -> Job:
    queue = queue_name(ticket.lane, ticket.installation)
    return Job(
        task_name="pickwick.run",
        task_kwargs={"job": ticket.id, "queue": queue, "key": ticket.key},
        queue=queue if is_due else DELAYED,
        lock=ticket.key if is_due else None,
        queueing_lock=None,
        scheduled_at=None if is_due else datetime.fromtimestamp(ticket.run_at, UTC),
    )
