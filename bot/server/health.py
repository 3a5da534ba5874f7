"""`GET /healthz` and `GET /metrics`."""

import asyncio
from dataclasses import dataclass
from uuid import uuid4

import sqlalchemy as sa
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bot import metrics
from bot.jobs.ledger import FAILED, QUEUED
from bot.store.database import Database, DatabaseUnavailable
from bot.store.tables import deliveries, jobs

_PROBE_SECONDS = 4


def _try_a_write(connection: sa.Connection) -> None:
    """A full disk and a read-only database both still answer reads."""
    guid = f"probe-{uuid4()}"
    connection.execute(deliveries.insert(), {"guid": guid, "received_at": 0})
    connection.execute(deliveries.delete().where(deliveries.c.guid == guid))


@dataclass(frozen=True)
class Health:
    database: Database

    async def healthz(self, _request: web.Request) -> web.Response:
        """Healthy means that a webhook would be stored. GitHub being down does not change that."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self.database.run(_try_a_write, durable=False)
        except (DatabaseUnavailable, TimeoutError):
            return web.Response(status=503, text="the database is unavailable")
        return web.Response(text="ok")

    async def metrics(self, _request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"content-type": CONTENT_TYPE_LATEST})

    async def measure_queue(self) -> None:
        """On a timer, not per request: the endpoint is public."""
        query = (
            sa.select(jobs.c.state, sa.func.count(), sa.func.min(jobs.c.run_at))
            .where(jobs.c.state.in_([QUEUED, FAILED]))
            .group_by(jobs.c.state)
        )
        now = self.database.clock.now()
        rows = {state: (depth, due) for state, depth, due in await self.database.fetch(query)}
        for state in (QUEUED, FAILED):
            metrics.QUEUE_DEPTH.labels(state).set(rows.get(state, (0, now))[0])
        metrics.QUEUE_AGE.set(max(now - rows.get(QUEUED, (0, now))[1], 0))
