"""Store jobs, run them through a runner, and settle how each run ended."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Protocol, TypeVar

import sqlalchemy as sa
import structlog

from bot import metrics
from bot.jobs import ledger
from bot.jobs.model import (
    Job,
    NewJob,
    Permanent,
    RetryAfter,
    Runner,
    Ticket,
    Transient,
    delay_after_cut_off,
    next_delay,
)
from bot.logs import reason_for
from bot.store.database import Database, DatabaseUnavailable

T = TypeVar("T")

log = structlog.get_logger()

DATABASE_RETRY_SECONDS = 1
TURN_WAIT_SECONDS = 0.05
_FULL_COMMIT = 64
# Turns of the event loop from a readable socket to its webhook's jobs.
_TURNS_FROM_SOCKET = 3


class Handler(Protocol):
    async def run(self, job: Job) -> None: ...

    async def on_error(self, job: Job, error: Exception, delay: float | None) -> None:
        """Tell whoever waits that the job is put off by `delay`, or (None) has failed for good."""


class Queue:
    def __init__(self, database: Database, runner: Runner) -> None:
        self._database = database
        self._runner = runner
        self._waiting: list[tuple[ledger.Batch, asyncio.Future[bool]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def start(self, handler: Handler) -> None:
        await self._runner.start(lambda job_id: self._run(handler, job_id))

    async def stop(self, grace: float) -> None:
        await self._runner.stop(grace)
        if self._writer:
            await self._writer

    async def add(
        self, jobs: Sequence[NewJob], *, delivery: str | None = None, from_webhook: bool = False
    ) -> bool:
        """Return once the jobs are stored, a webhook's durably. False if that one came before."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((ledger.Batch(jobs, delivery, from_webhook), stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_waiting())
        return bool(await stored)

    async def adopt_revived(self) -> None:
        """Take up the jobs that `pickwick jobs retry` has marked."""
        now = self._database.clock.now()
        await self._schedule(lambda connection: (None, ledger.requeue_revived(connection, now)))

    async def next_due(self) -> float | None:
        """When the first unfinished job is due, or was."""
        return (await self._database.run(ledger.count, durable=False))[ledger.QUEUED][1]

    async def hurry(self) -> bool:
        """Skip the time until the next job. False, and nothing skipped, if that is a retry."""
        now = self._database.clock.now()

        def move(connection: sa.Connection) -> tuple[bool, list[Ticket]]:
            tickets = ledger.bring_forward(connection, now)
            return bool(tickets), tickets

        return await self._schedule(move)

    async def measure(self) -> None:
        now, counts = self._database.clock.now(), await self._database.run(ledger.count)
        for state, (depth, _) in counts.items():
            metrics.QUEUE_DEPTH.labels(state).set(depth)
        metrics.QUEUE_AGE.set(max(now - (counts[ledger.QUEUED][1] or now), 0))

    async def _write_waiting(self) -> None:
        """Group commit: all that arrives during one sync to disk shares the next."""
        while self._waiting:
            await self._gather()
            waiting, self._waiting = self._waiting, []
            try:
                batches = [batch for batch, _ in waiting]
                accepted = await self._schedule(
                    partial(ledger.add, self._database, batches),
                    durable=any(batch.from_webhook for batch in batches),
                )
            except Exception as error:
                for _, stored in waiting:
                    if not stored.done():
                        stored.set_exception(error)
            else:
                for (_, stored), is_new in zip(waiting, accepted, strict=True):
                    if not stored.done():
                        stored.set_result(is_new)

    async def _gather(self) -> None:
        """Let requests that have arrived reach us first: beside the writer, they share the GIL."""
        gathered = 0
        while gathered < len(self._waiting) < _FULL_COMMIT:
            gathered = len(self._waiting)
            for _ in range(_TURNS_FROM_SOCKET):
                await asyncio.sleep(0)

    async def _schedule(
        self, work: Callable[[sa.Connection], tuple[T, list[Ticket]]], *, durable: bool = False
    ) -> T:
        def staged(connection: sa.Connection) -> tuple[T, list[Ticket]]:
            result, tickets = work(connection)
            self._runner.stage(connection, tickets)
            return result, tickets

        transact = self._database.run if durable else self._database.save_progress
        result, tickets = await transact(staged)
        self._runner.release(tickets)
        return result

    async def _run(self, handler: Handler, job_id: int) -> Collection[int]:
        is_first = True
        while True:
            try:
                return await self._attempt(handler, job_id, is_first=is_first) or ()
            except DatabaseUnavailable as error:
                is_first = False
                # No outcome can be stored, so this worker keeps the job until one can.
                log.warning("database unavailable", job=job_id, error=str(error))
                await asyncio.sleep(DATABASE_RETRY_SECONDS)
            except Exception:
                log.exception("job left for the next start", job=job_id)
                return ()

    async def _attempt(self, handler: Handler, job_id: int, *, is_first: bool) -> set[int] | None:
        now = self._database.clock.now()
        claim = await self._database.run(
            lambda connection: ledger.claim(connection, job_id, now), durable=False
        )
        if claim is None:
            return None
        job = claim.job
        if claim.behind is not None:
            wait = max(claim.behind - now, 0) + TURN_WAIT_SECONDS
            await self._tell(handler, job, RetryAfter(wait, "an earlier command comes first"), wait)
            await self._reschedule(job, wait)
            return None
        with structlog.contextvars.bound_contextvars(
            delivery=job.delivery, job=job.id, kind=job.spec.kind, repo=job.spec.repo.full_name
        ):
            if claim.was_cut_off and is_first:
                await self._settle_cut_off(handler, job, claim.cut_off + 1)
                return None
            try:
                await handler.run(job)
            except DatabaseUnavailable:
                raise
            except Exception as error:
                await self._settle_failure(handler, job, error)
                if not isinstance(error, RetryAfter):
                    return None
                # Its next run serves its twins, which would only meet the same wait.
                twins = [each for each in claim.ids if each != job.id]
                if twins:
                    await self._finish(twins, state=ledger.DONE)
                return set(twins)
            await self._finish(claim.ids, state=ledger.DONE)
            latency = self._database.clock.now() - job.run_at
            metrics.JOBS.labels(job.spec.kind, "done").inc()
            metrics.JOB_LATENCY.labels(job.spec.kind).observe(latency)
            log.info("job done", seconds=round(latency, 3))
            return set(claim.ids)

    async def _settle_cut_off(self, handler: Handler, job: Job, times: int) -> None:
        delay = delay_after_cut_off(times)
        if delay is None:
            error = Permanent(f"Pickwick stopped {times} times in a row while it ran this job.")
            return await self._settle_failure(handler, job, error)
        metrics.JOBS.labels(job.spec.kind, "cut_off").inc()
        log.warning("job was cut off", times=times, retry_in=delay)
        await self._reschedule(job, delay, cut_off=times)

    async def _settle_failure(self, handler: Handler, job: Job, error: Exception) -> None:
        delay = next_delay(error, job.failures)
        reason = reason_for(error)
        waits = isinstance(error, RetryAfter)
        outcome = "failed" if delay is None else "waiting" if waits else "retried"
        expected = isinstance(error, RetryAfter | Transient | Permanent)
        metrics.JOBS.labels(job.spec.kind, outcome).inc()
        report = log.info if delay == 0 else log.warning
        report(f"job {outcome}", error=reason, retry_in=delay, exc_info=not expected)
        # Before the row changes: a crash here repeats the job, and loses no message.
        await self._tell(handler, job, error, delay)
        failures = job.failures + (not waits)
        if delay is None:
            await self._finish([job.id], state=ledger.FAILED, error=reason, failures=failures)
        else:
            await self._reschedule(job, delay, error=reason, failures=failures)

    async def _tell(
        self, handler: Handler, job: Job, error: Exception, delay: float | None
    ) -> None:
        try:
            await handler.on_error(job, error, delay)
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("could not report the error")

    async def _finish(self, ids: list[int], **columns: object) -> None:
        # If a power cut undoes this, the job runs again, which is harmless.
        await self._database.run(
            lambda connection: ledger.settle(connection, ids, **columns), durable=False
        )

    async def _reschedule(self, job: Job, delay: float, **columns: object) -> None:
        run_at = self._database.clock.now() + delay
        await self._schedule(
            lambda link: (None, ledger.reschedule(link, job.id, run_at=run_at, **columns))
        )
