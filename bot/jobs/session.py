"""One Procrastinate worker, which lives exactly as long as one connection.

All its claims go through that connection, and so does its sign of life: an advisory lock, which
PostgreSQL drops when the process dies and keeps while it is only paused.
"""

from typing import Any, LiteralString, Self, cast

from procrastinate import PsycopgConnector
from procrastinate.exceptions import UniqueViolation
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg import AsyncConnection

from bot.jobs.tickets import DELAYED

# The server notices within 25 s that a machine has vanished. Claims need not outlast a crash of
# the server, which ends every session.
_SETTINGS = """
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000; SET synchronous_commit = off
"""
_LIFE_LOCK: LiteralString = "'procrastinate_workers'::regclass::int, mod(id, 2147483647)::int"
_SHOW_LIFE = f"SELECT pg_advisory_lock({_LIFE_LOCK}) FROM procrastinate_workers WHERE id = %s"
_BURY_DEAD = f"""
    DELETE FROM procrastinate_workers
    WHERE id <> %s AND last_heartbeat < now() - make_interval(secs => %s)
        AND pg_try_advisory_xact_lock({_LIFE_LOCK})
"""
# One statement. With `get_stalled_jobs` and then `retry_job`, a second rescuer could put back a
# job that the first has already started.
_REQUEUE_ORPHANS = """
    UPDATE procrastinate_jobs SET status = 'todo', attempts = attempts + 1
    WHERE status = 'doing' AND worker_id IS NULL
"""
_PROMOTE_DUE = """
    UPDATE procrastinate_jobs
    SET queue_name = args->>'queue', lock = args->>'key', scheduled_at = NULL
    WHERE id IN (
        SELECT id FROM procrastinate_jobs
        WHERE queue_name = %s AND scheduled_at <= to_timestamp(%s) FOR UPDATE SKIP LOCKED
    )
"""
_WAITING = """
    SELECT queue_name, extract(epoch FROM min(scheduled_at))::float FROM procrastinate_jobs
    WHERE status = 'todo' GROUP BY queue_name
"""


class _OneConnection(PsycopgConnector):
    """A pool would replace a broken connection silently, and the advisory lock would be gone."""

    def __init__(self, connection: AsyncConnection) -> None:
        super().__init__()
        self._connection = connection

    async def execute_query_one_async(self, query: LiteralString, **values: Any) -> dict[str, Any]:
        row = await self.execute_query_one_async_with_connection(self._connection, query, **values)
        return cast(dict[str, Any], row)

    async def execute_query_async(self, query: LiteralString, **values: Any) -> None:
        await self.execute_query_one_async(query, **values)


class Session:
    worker_id: int

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection
        self._manager = JobManager(_OneConnection(connection))

    @classmethod
    async def open(cls, connection: AsyncConnection) -> Self:
        session = cls(connection)
        await connection.execute(_SETTINGS)
        session.worker_id = await session._manager.register_worker()
        await connection.execute(_SHOW_LIFE, [session.worker_id])
        return session

    async def heartbeat(self) -> None:
        await self._manager.update_heartbeat(self.worker_id)

    async def rescue(self, silent_seconds: float) -> int:
        """Requeue the jobs of workers that are both gone and silent, and count them."""
        await self._connection.execute(_BURY_DEAD, [self.worker_id, silent_seconds])
        return (await self._connection.execute(_REQUEUE_ORPHANS)).rowcount

    async def survey(self, now: float) -> tuple[list[str], float | None]:
        """The queues that have jobs which are due, and when the next delayed job is."""
        await self._connection.execute(_PROMOTE_DUE, [DELAYED, now])
        waiting = {queue: due async for queue, due in await self._connection.execute(_WAITING)}
        next_due = waiting.pop(DELAYED, None)
        return list(waiting), next_due

    async def fetch(self, queue: str) -> Job | None:
        try:
            return await self._manager.fetch_job([queue], self.worker_id)
        except UniqueViolation:
            # Another process has taken the same key this instant.
            return None

    async def finish(self, job: Job) -> None:
        await self._manager.finish_job(job, Status.SUCCEEDED, delete_job=True)
