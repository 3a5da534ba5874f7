"""The server on PostgreSQL, for `pytest --postgres`."""

import asyncio
from contextlib import ExitStack

import sqlalchemy as sa

from bot.jobs import ledger
from tests.jobs.databases import postgres_url
from tests.support import Bot

_POLL_SECONDS = 0.02
# Procrastinate goes by PostgreSQL's clock, which does not skip.
_MAKE_DUE = sa.text("""
    UPDATE procrastinate_jobs SET scheduled_at = now()
    WHERE scheduled_at > now()
    AND (args->>'job')::bigint IN (SELECT id FROM jobs WHERE run_at <= :now)
""")
_QUEUE = sa.text("SELECT min(run_at), count(started_at) FROM jobs WHERE state = 'queued'")


class BotOnPostgres(Bot):
    def __init__(self, github, data_dir):
        super().__init__(github, data_dir)
        self._schema = ExitStack()
        self._url = self._schema.enter_context(postgres_url())

    async def start(self, environment=None):
        await super().start({"DATABASE_URL": self._url, **(environment or {})})

    def wipe(self):
        super().wipe()
        self._schema.close()
        self._url = self._schema.enter_context(postgres_url())

    async def close(self):
        with self._schema:
            await self.stop()

    async def _idle(self):
        """Nothing announces that the runner is idle, so this looks at the jobs."""
        database, runner = self.server.services.database, self.server.runner
        while True:
            while runner._jobs:
                await asyncio.wait(runner._jobs)
            ((due, running),) = await database.fetch(_QUEUE)
            now = self.clock.now()
            if not running and (due is None or due > now):
                return due and due - now
            if await database.execute(_MAKE_DUE.bindparams(now=now)):
                runner.release(await database.run(ledger.queued))
            await asyncio.sleep(_POLL_SECONDS)
