"""The real server, as a process of its own, against a sandbox in this one."""

import asyncio
import sqlite3
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.processes import CACHE, ROOT, Listener, listening
from benchmarks.project import Project, Request
from benchmarks.report import require
from bot.cli.stage import sandbox_environment
from bot.domain.pick_pulls import branch_name
from bot.sandbox.server import Sandbox
from bot.sandbox.traffic import Call
from bot.settings import load_storage

_SETTLE_SECONDS = 120
# For what is timed: a wait for the budget is not work.
NO_BUDGET = {"WRITES_PER_MINUTE": "1000000", "WRITES_PER_HOUR": "1000000"}


@asynccontextmanager
async def sandbox(slug: str = "pickwick") -> AsyncIterator[Sandbox]:
    # Not in /tmp, which may be memory, where a sync to disk costs nothing.
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE, ignore_cleanup_errors=True) as scratch:
        async with Sandbox(Path(scratch), slug=slug) as gh:
            yield gh


@dataclass(frozen=True)
class Timed:
    """From a request to its open PR."""

    start: float
    opening: Call

    @property
    def end(self) -> float:
        assert self.opening.end
        return self.opening.end

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Server:
    gh: Sandbox
    listener: Listener
    data: Path
    start_seconds: float

    def query(self, sql: str, *values: object) -> list[Any]:
        url = load_storage({"DATA_DIR": str(self.data)}).database_url
        with closing(sqlite3.connect(url.partition(":///")[2])) as database:
            return database.execute(sql, values).fetchall()

    async def settle(self, within: float = 0, seconds: float = _SETTLE_SECONDS) -> None:
        """Wait until no job runs, and none is due within so many seconds."""
        due = "SELECT 1 FROM jobs WHERE state = 'queued' AND run_at < ? LIMIT 1"
        async with asyncio.timeout(seconds):
            while True:
                await self.gh.delivered(seconds)
                if not self.query(due, time.time() + within):
                    break
                await asyncio.sleep(0.02)
        errors = self.query("SELECT kind, error FROM jobs WHERE error IS NOT NULL")
        require(not errors, f"jobs failed: {errors[:3]}")

    async def pick(self, project: Project, request: Request) -> Timed:
        since, start = len(self.gh.calls), time.monotonic()
        request.pull.comment(f"@bot cherry-pick --onto {project.branch} -c critical")
        head = branch_name(request.pull.number, project.branch, 1)
        return Timed(start, await project.opened(request, head, since))


@asynccontextmanager
async def serving(
    gh: Sandbox, program: Sequence[str] = ("bot",), root: Path = ROOT, **settings: str
) -> AsyncIterator[Server]:
    """A healthy server with an empty data folder."""
    folder = Path(tempfile.mkdtemp(dir=gh.root))
    # The search for missed deliveries would bring this server its forerunners' events.
    variables = sandbox_environment(gh, folder / "data") | {"CATCH_UP_SECONDS": "0"} | NO_BUDGET
    variables |= settings
    start = time.monotonic()
    command = [sys.executable, "-m", *program]
    async with listening(command, variables, folder / "log", root) as listener:
        async with aiohttp.request("GET", f"{listener.url}/healthz") as reply:
            reply.raise_for_status()
        gh.webhook_url = f"{listener.url}/webhook"
        try:
            yield Server(gh, listener, folder / "data", time.monotonic() - start)
        finally:
            gh.webhook_url = None
