"""A real queue, runner and database, with jobs that do what a test tells them to."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from bot.clock import Clock
from bot.jobs.local import LocalRunner
from bot.jobs.model import Lane, NewJob, Spec
from bot.jobs.queue import Queue
from bot.jobs.shared import BEAT_SECONDS, SharedRunner
from bot.store.database import Database
from bot.store.refs import RepoRef
from bot.store.tables import jobs
from tests.jobs.fixtures import eventually, skip


def job(name, key=None, *, lane=Lane.QUICK, installation=1, delay=0, **spec):
    repo = RepoRef(installation, installation * 10, "acme/widgets")
    return NewJob(Spec("test", repo, {"name": name}, **spec), key or name, lane, delay)


@dataclass
class Script:
    """A job whose name starts with `held` runs until `go` is set."""

    go: asyncio.Event = field(default_factory=asyncio.Event)
    errors: dict = field(default_factory=lambda: defaultdict(list))
    started: list = field(default_factory=list)
    finished: list = field(default_factory=list)
    running: list = field(default_factory=list)
    overlaps: list = field(default_factory=list)
    setbacks: list = field(default_factory=list)

    async def run(self, job):
        name = job.spec.args["name"]
        # Jobs that are named alike up to a slash share a key.
        key = name.partition("/")[0]
        if key in self.running:
            self.overlaps.append(name)
        self.started.append(name)
        self.running.append(key)
        try:
            await (self.go.wait() if name.startswith("held") else asyncio.sleep(0.001))
            if self.errors[name]:
                raise self.errors[name].pop(0)
            self.finished.append(name)
        finally:
            self.running.remove(key)

    async def on_error(self, job, error, delay):
        self.setbacks.append((job.spec.args["name"], str(error), delay))


class Node:
    def __init__(self, url, script=None, beat=BEAT_SECONDS):
        self.url, self.beat = url, beat
        self.script = script or Script()
        self.clock = Clock()

    async def start(self):
        self.database = await Database.open(self.url, self.clock)
        await self._start_queue()

    async def stop(self, grace=0):
        await self.queue.stop(grace)
        await self.database.close()

    async def crash(self):
        """Running jobs are cut off, and a new queue takes over."""
        await self.queue.stop(0)
        await self._start_queue()

    async def add(self, *new, **origin):
        return await self.queue.add(new, **origin)

    async def skip(self, seconds=0):
        """Move the clock, and return once the runner has got through what is due by then."""
        await skip(self.database, seconds)
        nudges = self.script.finished.count("nudge")
        await self.add(job("nudge"))
        await eventually(lambda: self.script.finished.count("nudge") > nudges)

    async def rows(self, **where):
        query = sa.select(jobs).filter_by(**where).where(jobs.c.key != "10:nudge")
        return await self.database.fetch(query.order_by(jobs.c.id))

    async def drained(self):
        async def is_empty():
            return not await self.rows(state="queued")

        await eventually(is_empty)

    async def _start_queue(self):
        on_postgres = self.database.on_postgres
        runner = (
            SharedRunner(self.database, self.beat) if on_postgres else LocalRunner(self.database)
        )
        self.queue = Queue(self.database, runner)
        await self.queue.start(self.script)
