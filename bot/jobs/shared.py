"""The runner for PostgreSQL: any number of processes take turns at Procrastinate's queue.

A ticket is a Procrastinate job, whose lock is our key and whose queue is a lane's installation.
Its own worker has no fairness, stops when the database restarts, and takes a paused process for a
dead one. So this loop drives its job manager instead.
"""

import asyncio
import contextvars
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import cast

import sqlalchemy as sa
import structlog
from procrastinate import PsycopgConnector, SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException, UniqueViolation
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg import AsyncConnection
from psycopg_pool import AsyncConnectionPool

from bot.concurrency import surely_cancellable
from bot.jobs import ledger
from bot.jobs.model import Lane, Run, Ticket, Workers
from bot.store.database import Database, DatabaseUnavailable

log = structlog.get_logger()

# A process cancels its jobs once the database has not heard from it for FENCE_BEATS. Others take
# them over only after LEASE_BEATS, and only if its connection is gone too.
BEAT_SECONDS = 1.0
FENCE_BEATS = 5
LEASE_BEATS = 7
FORGET_BEATS = 60
_GOODBYE_SECONDS = 1

# A job holds its lock from the moment it is stored, so one that is not due waits here without it.
DELAYED = "delayed"
# As a time to run at, this holds whatever the database's clock says.
_AT_ONCE = datetime.fromtimestamp(0, UTC)
# The server notices within 25 s that a machine has vanished. Claims need not outlast a crash of
# the server, which ends every session.
_SETTINGS = """
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000; SET synchronous_commit = off
"""
# PostgreSQL drops a session's lock when its process dies, and keeps it while that is only paused.
_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(current_schema() || %s, 0))"
_UNLOCK = "SELECT pg_advisory_unlock(hashtextextended(current_schema() || %s, 0))"


class SharedRunner:
    _run: Run
    _pool: AsyncConnectionPool
    _manager: JobManager

    def __init__(self, database: Database, beat_seconds: float = BEAT_SECONDS) -> None:
        self._database = database
        self._beat = beat_seconds
        self._wake = asyncio.Event()
        self._stopping = False
        self._serving: asyncio.Task[None] | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._worker = 0

    def stage(self, connection: sa.Connection, tickets: Sequence[Ticket]) -> None:
        if jobs := [self._job(ticket) for ticket in tickets]:
            try:
                driver = connection.connection.driver_connection
                JobManager(SyncPsycopgConnector()).batch_defer_jobs(jobs, connection=driver)
            except ConnectorException as error:
                raise DatabaseUnavailable(str(error.__cause__).strip()) from None

    def release(self, tickets: Sequence[Ticket]) -> None:
        """PostgreSQL tells every process of the commit, but not of when a ticket comes due."""
        for wait in {ticket.run_at - self._database.clock.now() for ticket in tickets}:
            asyncio.get_running_loop().call_later(wait, self._wake.set)

    async def start(self, run: Run) -> None:
        self._run = run
        self._serving = asyncio.create_task(self._serve(), context=contextvars.Context())

    async def stop(self, grace: float) -> None:
        self._stopping = True
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=grace)
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving], timeout=_GOODBYE_SECONDS)

    def _job(self, ticket: Ticket) -> Job:
        queue = f"{ticket.lane}:{ticket.installation}"
        wait = ticket.run_at - self._database.clock.now()
        return Job(
            task_name="pickwick.run",
            task_kwargs={"job": ticket.id, "queue": queue, "key": ticket.key},
            queue=DELAYED if wait > 0 else queue,
            lock=None if wait > 0 else ticket.key,
            priority=-1 if ticket.backlog else 0,
            queueing_lock=None,
            scheduled_at=datetime.now(UTC) + timedelta(seconds=wait) if wait > 0 else None,
        )

    async def _serve(self) -> None:
        while not self._stopping:
            # One connection, never replaced, carries both the worker's lock and all its claims.
            self._pool = AsyncConnectionPool(
                kwargs=self._database.postgres_options(),
                configure=_configure,
                min_size=1,
                max_lifetime=math.inf,
                open=False,
            )
            try:
                async with self._pool, asyncio.timeout(FENCE_BEATS * self._beat) as fence:
                    await self._work_until_cut_off(fence)
            except* Exception as errors:
                log.warning("jobs paused: no database", error=repr(errors.exceptions[0]))
            await asyncio.sleep(self._beat)

    async def _work_until_cut_off(self, fence: asyncio.Timeout) -> None:
        """Whatever fails in here cancels all the rest, running jobs included."""

        async def wake(**_: object) -> None:
            self._wake.set()

        connector = PsycopgConnector()
        await connector.open_async(self._pool)
        self._manager = JobManager(connector)
        # None of our last session's jobs still runs, so nobody need wait out its lease.
        await self._manager.unregister_worker(self._worker)
        self._worker = await self._manager.register_worker()
        await self._ask(_TRY_LOCK, self._worker)
        try:
            async with asyncio.TaskGroup() as group:
                listening = self._manager.listen_for_jobs(on_notification=wake)
                for loop in (listening, self._keep_alive(fence), self._dispatch(group)):
                    group.create_task(surely_cancellable(loop))
        finally:
            if self._stopping:
                with suppress(ConnectorException):
                    await self._manager.unregister_worker(self._worker)

    @asynccontextmanager
    async def _lock(self, name: object) -> AsyncIterator[bool]:
        """Says whether the lock was free. An error ends the session, and so drops it too."""
        is_ours = await self._ask(_TRY_LOCK, name)
        yield is_ours
        if is_ours:
            await self._ask(_UNLOCK, name)

    async def _ask(self, statement: str, lock: object) -> bool:
        async with self._pool.connection() as connection:
            return await (await connection.execute(statement, [f":{lock}"])).fetchone() == (True,)

    async def _keep_alive(self, fence: asyncio.Timeout) -> None:
        while True:
            sent = asyncio.get_running_loop().time()
            await self._manager.update_heartbeat(self._worker)
            fence.reschedule(sent + FENCE_BEATS * self._beat)
            await self._take_over()
            await asyncio.sleep(self._beat)

    async def _take_over(self) -> None:
        """Requeue the jobs of workers that are both silent and gone."""
        lease = LEASE_BEATS * self._beat
        stalled = await self._manager.get_stalled_jobs(seconds_since_heartbeat=lease)
        for worker in {job.worker_id for job in stalled} - {self._worker, None}:
            async with self._lock(worker) as is_gone:
                if is_gone and worker:
                    await self._manager.unregister_worker(worker)
        if not stalled:
            # So the silent workers are idle. One that was only paused registers again.
            await self._manager.prune_stalled_workers(FORGET_BEATS * self._beat)
            return
        async with self._lock("take over") as is_ours:
            # Read again under the lock: another process may have restarted one since.
            for job in await self._manager.get_stalled_jobs(seconds_since_heartbeat=lease):
                if is_ours and job.worker_id is None:
                    log.warning("took over a job that was cut off", job=job.task_kwargs["job"])
                    await self._manager.retry_job(job, _AT_ONCE)
                    self._wake.set()

    async def _defer_missing(self) -> None:
        """The ledger is the truth: a job that is queued there gets a ticket, if it has none."""
        async with self._lock("tickets") as is_ours:
            queued = await self._database.run(ledger.queued) if is_ours else []
            known = {job.task_kwargs["job"] for job in await self._manager.list_jobs_async()}
            if jobs := [self._job(ticket) for ticket in queued if ticket.id not in known]:
                await self._manager.batch_defer_jobs_async(jobs)

    async def _dispatch(self, group: asyncio.TaskGroup) -> None:
        await self._defer_missing()
        lanes = {lane: Workers(lane) for lane in Lane}
        while not self._stopping:
            self._wake.clear()
            while due := await self._fetch(DELAYED):
                queue, key = str(due.task_kwargs["queue"]), str(due.task_kwargs["key"])
                await self._manager.retry_job(due, _AT_ONCE, queue=queue, lock=key)
            queues = await self._manager.list_queues_async(status="todo")
            names = [each["name"].partition(":") for each in queues]
            for lane, workers in lanes.items():
                await self._fill(group, lane, workers, {int(n) for at, _, n in names if at == lane})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), self._beat)

    async def _fetch(self, queue: str) -> Job | None:
        # A violation means that another process has taken the same key this instant.
        with suppress(UniqueViolation):
            return await self._manager.fetch_job([queue], self._worker)
        return None

    async def _fill(
        self, group: asyncio.TaskGroup, lane: Lane, workers: Workers, waiting: set[int]
    ) -> None:
        # Bounded, or a stream of short jobs would keep the other lanes from their turn.
        room = workers.size
        while room and not self._stopping and (turn := workers.next_up(waiting)) is not None:
            job = await self._fetch(f"{lane}:{turn}")
            if job is None or self._stopping:
                waiting.remove(turn)
                continue
            room -= 1
            workers.take(turn)
            task = group.create_task(self._work(job, workers, turn))
            self._jobs.add(task)
            task.add_done_callback(self._jobs.discard)

    async def _work(self, job: Job, workers: Workers, installation: int) -> None:
        await self._run(cast(int, job.task_kwargs["job"]))
        await self._manager.finish_job(job, Status.SUCCEEDED, delete_job=True)
        workers.give_back(installation)
        self._wake.set()


async def _configure(connection: AsyncConnection) -> None:
    await connection.set_autocommit(True)
    await connection.execute(_SETTINGS)
