"""The runner for PostgreSQL: any number of processes take turns at Procrastinate's queue.

Procrastinate's own worker loop has no fairness and stops when the database restarts, and its test
for a dead worker cannot tell one from a paused one. So this loop drives its job manager instead.
"""

import asyncio
import contextvars
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import sqlalchemy as sa
import structlog
from procrastinate.jobs import Job
from procrastinate.manager import get_channel_for_queues
from psycopg import AsyncConnection, sql

from bot.jobs import tickets
from bot.jobs.fairness import Workers
from bot.jobs.model import Lane, Run, Ticket
from bot.jobs.session import Session
from bot.store.database import Database, DatabaseUnavailable

log = structlog.get_logger()

# A process cancels its jobs once the database has not heard from it for FENCE_BEATS. Others take
# them over only after LEASE_BEATS, and only if its connection is gone too.
BEAT_SECONDS = 1.0
FENCE_BEATS = 5
LEASE_BEATS = 7
_GOODBYE_SECONDS = 1

_RESIGN = sa.text("DELETE FROM procrastinate_workers WHERE id = :id")


class SharedRunner:
    _run: Run

    def __init__(self, database: Database, beat_seconds: float = BEAT_SECONDS) -> None:
        self._database = database
        self._beat = beat_seconds
        self._wake = asyncio.Event()
        self._stopping = False
        self._serving: asyncio.Task[None] | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._worker_id: int | None = None

    def stage(self, connection: sa.Connection, staged: Sequence[Ticket]) -> None:
        tickets.defer(connection, staged, self._database.clock.now())

    def release(self, staged: Sequence[Ticket]) -> None:
        """PostgreSQL tells every process of the commit, this one included."""

    async def start(self, run: Run) -> None:
        now = self._database.clock.now()
        await self._database.run(lambda connection: tickets.defer_missing(connection, now))
        self._run = run
        self._serving = asyncio.create_task(self._serve(), context=contextvars.Context())

    async def stop(self, grace: float) -> None:
        self._stopping = True
        if self._serving is None:
            return
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=grace)
        self._serving.cancel()
        await asyncio.wait([self._serving], timeout=_GOODBYE_SECONDS)
        if not self._jobs:
            with suppress(DatabaseUnavailable, TimeoutError):
                await asyncio.wait_for(self._resign(), _GOODBYE_SECONDS)

    async def _serve(self) -> None:
        while not self._stopping:
            try:
                await self._resign()
                await self._work_until_cut_off()
            except* Exception as errors:
                log.warning("jobs paused: no database", error=repr(errors.exceptions[0]))
            await asyncio.sleep(self._beat)

    async def _resign(self) -> None:
        """None of our last session's jobs still runs, so nobody need wait out its lease."""
        if self._worker_id is not None:
            await self._database.execute(_RESIGN.bindparams(id=self._worker_id))

    async def _work_until_cut_off(self) -> None:
        """Whatever fails in here cancels all the rest, running jobs included."""
        async with await self._connect() as connection, await self._connect() as listener:
            async with asyncio.timeout(FENCE_BEATS * self._beat) as fence:
                session = await Session.open(connection)
                self._worker_id = session.worker_id
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._listen(listener))
                    group.create_task(self._keep_alive(session, fence))
                    group.create_task(self._dispatch(session, group))

    async def _connect(self) -> AsyncConnection:
        return await AsyncConnection.connect(**self._database.postgres_options(), autocommit=True)

    async def _listen(self, listener: AsyncConnection) -> None:
        for channel in get_channel_for_queues():
            await listener.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
        self._wake.set()
        async for _ in listener.notifies():
            self._wake.set()

    async def _keep_alive(self, session: Session, fence: asyncio.Timeout) -> None:
        while True:
            sent = asyncio.get_running_loop().time()
            await session.heartbeat()
            fence.reschedule(sent + FENCE_BEATS * self._beat)
            if rescued := await session.rescue(LEASE_BEATS * self._beat):
                log.warning("took over jobs that were cut off", jobs=rescued)
                self._wake.set()
            await asyncio.sleep(self._beat)

    async def _dispatch(self, session: Session, group: asyncio.TaskGroup) -> None:
        lanes = {lane: Workers(lane) for lane in Lane}
        while not self._stopping:
            self._wake.clear()
            queues, next_due = await session.survey(self._database.clock.now())
            waiting = [tickets.lane_and_installation(queue) for queue in queues]
            for lane, workers in lanes.items():
                installations = {installation for at, installation in waiting if at == lane}
                await self._fill(session, group, lane, workers, installations)
            pause = self._beat if next_due is None else next_due - self._database.clock.now()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, self._beat)):
                    await self._wake.wait()

    async def _fill(
        self,
        session: Session,
        group: asyncio.TaskGroup,
        lane: Lane,
        workers: Workers,
        waiting: set[int],
    ) -> None:
        # Bounded, or a stream of short jobs would keep the other lanes from their turn.
        room = workers.size
        while room and not self._stopping and (turn := workers.next_up(waiting)) is not None:
            job = await session.fetch(tickets.queue_name(lane, turn))
            if job is None or self._stopping:
                waiting.remove(turn)
                continue
            room -= 1
            workers.take(turn)
            task = group.create_task(self._work(session, job, workers, turn))
            self._jobs.add(task)
            task.add_done_callback(self._jobs.discard)

    async def _work(self, session: Session, job: Job, workers: Workers, installation: int) -> None:
        job_id = cast(int, job.task_kwargs["job"])
        try:
            await self._run(job_id)
        except Exception:
            log.exception("job left for the next start", job=job_id)
        await session.finish(job)
        workers.give_back(installation)
        self._wake.set()
