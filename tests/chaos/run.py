"""One run on one database."""

import asyncio
import os
import shutil
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import sqlalchemy as sa

from bot.cli.stage import sandbox_environment
from bot.sandbox.server import Sandbox
from bot.store.database import Database
from bot.store.records import DAY
from bot.store.tables import deliveries, jobs, metadata
from tests.chaos import people, verdict
from tests.chaos.server import SKIPPED, SharedClock
from tests.jobs.databases import administer, count_connections, postgres_url
from tests.jobs.fixtures import skip
from tests.jobs.processes import ServerProcess
from tests.jobs.relay import Relay

FAILING_CALLS = 0.1
# Of 100 deliveries, how many arrive so many times.
COPIES = {0: 5, 1: 85, 2: 8, 5: 2}
MAX_CONNECTIONS = 10
# People wait while this many jobs are due, so that a slow machine only makes the run longer.
_BACKLOG = 150
_PERIODIC = ("deliveries.catch_up", "sweep.all", "sweep.installation")
_LIVE_JOBS = sa.select(jobs.c.run_at).where(jobs.c.state == "queued", jobs.c.kind.not_in(_PERIODIC))
# While fewer jobs than this are due, the clock skips to where that many more are.
_BUSY = 12
_SWEEP_SECONDS = 45


@dataclass(frozen=True)
class Scale:
    requests: int
    kills: int
    wipes: int
    suspensions: int
    # How long after its failure a call can still take effect.
    late_seconds: float
    # A pass reads five minutes of deliveries, which in a long run are thousands.
    catch_up_seconds: int
    most_seconds: float


class Run:
    def __init__(self, name, scale, seed, folder):
        self.name, self.scale, self.seed, self.folder = name, scale, seed, folder
        self.faults = {}
        self._kills = self._connections = 0
        self._leaks, self._failed = set(), []
        # Held while the database is being replaced.
        self._looking = asyncio.Lock()

    async def play(self):
        """Returns a summary, and leaves what went wrong in `faults`."""
        started = time.monotonic()
        async with AsyncExitStack() as stack:
            await self._set_up(stack)
            limit = asyncio.timeout(self.scale.most_seconds)
            with suppress(TimeoutError):
                async with limit, asyncio.TaskGroup() as group:
                    chores = map(group.create_task, [self._shuffle(), self._watch(), self._skip()])
                    chores = list(chores)
                    await self._storm(group)
                    await self._calm()
                    for chore in chores:
                        chore.cancel()
            for server in self.servers:
                await server.end(signal.SIGTERM)
            await self.github.landed()
            await self._judge()
            if limit.expired():
                late = f"cut off after {self.scale.most_seconds} s: what is lost may only be late"
                self.faults["runs unfinished"] = [late]
            return self._summary(time.monotonic() - started)

    def _dice(self, purpose):
        return Random(f"{self.seed} {purpose}")

    async def _set_up(self, stack):
        self.github = github = await stack.enter_async_context(Sandbox(self.folder / "github"))
        github.lag = 0.5
        (self.folder / "clock").write_bytes(SKIPPED.pack(0))
        self.clock = SharedClock(self.folder / "clock")
        self.stories = people.plan(github, self.scale.requests, self._dice("plan"))
        self.data = self.folder / "data"
        is_shared = self.name == "postgres"
        self.url = f"sqlite:///{self.data}/pickwick.db"
        if is_shared:
            self.url = stack.enter_context(postgres_url())
        environment = sandbox_environment(github, self.data)
        count = 3 if is_shared else 1
        catch_up = str(self.scale.catch_up_seconds * count)
        environment |= {"DATABASE_URL": self.url, "CATCH_UP_SECONDS": catch_up}
        environment |= {"SWEEP_SECONDS": str(_SWEEP_SECONDS)}
        environment |= {"CHAOS_CLOCK": str(self.folder / "clock")}
        self.servers = [
            await stack.enter_async_context(ServerProcess(environment, "tests.chaos.server"))
            for _ in range(count)
        ]
        await asyncio.gather(*(server.start() for server in self.servers))
        self._observe()
        stack.push_async_callback(lambda: self.database.close())

        dice = self._dice("deliveries")

        def any_server():
            port = dice.choice(self.servers).port
            return port and ("127.0.0.1", port)

        balancer = await stack.enter_async_context(Relay(any_server))
        github.webhook_url = f"http://127.0.0.1:{balancer.port}/webhook"
        github.webhooks.concurrency = 8
        github.webhooks.copies = lambda _: dice.choices(list(COPIES), list(COPIES.values()))[0]
        github.fail_randomly(FAILING_CALLS, seed=self.seed, max_delay=self.scale.late_seconds)

    def _observe(self):
        url = sa.make_url(self.url)
        if self.name == "postgres":
            url = url.update_query_dict({"application_name": "observer"})
        self.database = Database(url.render_as_string(hide_password=False), self.clock)

    async def _storm(self, group):
        dice, count = self._dice("storm"), len(self.stories)

        def spread(times, offset=0):
            return Counter((each + 1) * count // (times + 1) + offset for each in range(times))

        kills_after, wipes_after = spread(self.scale.kills), spread(self.scale.wipes, 3)
        suspensions_after = spread(self.scale.suspensions, -3)
        starts, told = {}, []
        for index, story in enumerate(self.stories):
            while await self._jobs_due(within=DAY) > _BACKLOG:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            if suspensions_after[index]:
                told.append(group.create_task(self._suspend(story.repo.owner, dice.uniform(2, 8))))
            if wipes_after[index]:
                await asyncio.gather(*starts.values())
                await self._wipe()
            told.append(group.create_task(people.tell(story, self._dice(index))))
            await asyncio.sleep(dice.expovariate(6))
            for _ in range(kills_after[index]):
                victim = dice.choice(self.servers)
                if victim in starts:
                    await starts[victim]
                # Long enough for it to be in the middle of something.
                await asyncio.sleep(dice.uniform(0.2, 1.5))
                await victim.end(signal.SIGKILL)
                self._kills += 1
                # What it left behind. Not SQLite's file: closing that would drop our locks on it.
                for cache in self.data.glob("git-*/"):
                    self._leaks.update(verdict.leaks(self.github, _files(cache)))
                starts[victim] = group.create_task(victim.start())
        await asyncio.gather(*told, *starts.values())

    async def _suspend(self, owner, seconds):
        self.github.suspend(owner)
        await asyncio.sleep(seconds)
        self.github.suspend(owner, False)

    async def _wipe(self):
        """In the middle of the work, with all that is queued."""
        await asyncio.gather(*(server.end(signal.SIGKILL) for server in self.servers))
        async with self._looking:
            await self._inspect_database()
            await self.database.close()
            if self.name == "postgres":
                schema = sa.make_url(self.url).query["application_name"]
                administer(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
            shutil.rmtree(self.data, ignore_errors=True)
            await asyncio.gather(*(server.start() for server in self.servers))
            self._observe()

    async def _skip(self):
        """Months of work come in minutes here, and the bot rightly waits for the next hour."""
        while True:
            await asyncio.sleep(0.5)
            async with self._looking:
                due = sorted(row.run_at for row in await self.database.fetch(_LIVE_JOBS))
                later = [at - self.clock.now() for at in due if at > self.clock.now()]
                if later and len(due) - len(later) < _BUSY:
                    wait = later[: 2 * _BUSY][-1]
                    await self.github.clock.land_late_writes()
                    self.github.clock.skip(wait)
                    await skip(self.database, wait)

    async def _calm(self):
        """The faults go on. Wait until nothing that could change the verdict is still to come."""
        quiet = 0
        while True:
            await asyncio.sleep(1)
            is_lost = any(next(verdict.lost(story), None) for story in self.stories)
            is_busy = await self._jobs_due(within=DAY) or await self._undelivered()
            quiet += not is_busy
            # What is missing may be left for a sweep to find.
            if not is_busy and quiet > (2 * _SWEEP_SECONDS if is_lost else 3):
                return

    async def _shuffle(self):
        dice, webhooks = self._dice("order"), self.github.webhooks
        while True:
            webhooks.hold()
            await asyncio.sleep(dice.uniform(0, 0.6))
            webhooks.release(lambda held: dice.sample(held, len(held)))

    async def _watch(self):
        while True:
            await asyncio.sleep(15)
            if self.database.on_postgres:
                self._connections = max(self._connections, count_connections(self.url))
            asked = sum(len(story.commands) for story in self.stories)
            waiting = await self._jobs_due(within=DAY)
            left = f"{waiting} jobs, {await self._undelivered()} deliveries to come"
            print(f"  {self.name}: {asked} asked, {self._kills} kills, {left}", flush=True)

    async def _fetch(self, query):
        async with self._looking:
            return await self.database.fetch(query)

    async def _jobs_due(self, within):
        return len(await self._fetch(_LIVE_JOBS.where(jobs.c.run_at < self.clock.now() + within)))

    async def _undelivered(self):
        """Counts the events that the bot has stored others of, which it therefore wants."""
        webhooks = self.github.webhooks
        wanted = {each.name for each in webhooks.log if each.status_code == 202}
        arrived = {each.guid for each in webhooks.log if each.status == "OK"}
        # A kill can come between storing a delivery and answering it.
        arrived |= {row.guid for row in await self._fetch(sa.select(deliveries))}
        missed = {each.guid for each in webhooks.log if each.name in wanted} - arrived
        return len(missed) + len(webhooks.held) + webhooks.pending

    async def _inspect_database(self):
        for table in metadata.sorted_tables:
            rows = [tuple(row) for row in await self.database.fetch(sa.select(table))]
            self._leaks.update(verdict.leaks(self.github, {table.name: repr(rows).encode()}))
            with (self.folder / f"{table.name}.txt").open("a") as file:
                file.writelines(f"{row!r}\n" for row in rows)
        self._failed += await self.database.fetch(sa.select(jobs).where(jobs.c.state == "failed"))

    async def _judge(self):
        places = {
            "a write to GitHub": repr([call.body for call in self.github.api_calls]).encode(),
            "a URL": repr([(call.path, call.query) for call in self.github.calls]).encode(),
        }
        await self._inspect_database()
        for index, server in enumerate(self.servers):
            (log := self.folder / f"server-{index}.log").write_text("".join(server.output))
            places[str(log)] = log.read_bytes()
        self.faults = {
            "requests lost": [line for story in self.stories for line in verdict.lost(story)],
            "duplicates": list(verdict.duplicates(self.stories)),
            "wrong trees": await asyncio.to_thread(
                list, verdict.wrong_trees(self.stories, self.folder)
            ),
            "leaks": sorted(
                {*self._leaks, *verdict.leaks(self.github, places | _files(self.data))}
            ),
            "failed jobs": [f"{job.id} {job.kind}: {job.error}" for job in self._failed],
        }
        if self._connections > MAX_CONNECTIONS * len(self.servers):
            self.faults["limits passed"] = [f"{self._connections} connections"]

    def _summary(self, seconds):
        log, calls = self.github.webhooks.log, self.github.calls
        pulls = {pull for story in self.stories for pull in story.repo.pulls}
        facts = [
            f"{sum(len(story.commands) for story in self.stories)} requests",
            f"{len(pulls) - len(self.stories)} pick PRs",
            f"{self._kills} SIGKILLs",
            f"{self.scale.wipes} wipes",
            f"{self.scale.suspensions} suspensions",
            f"{sum(call.injected for call in calls)} of {len(calls)} calls failed",
            f"{sum(each.status != 'OK' for each in log)} of {len(log)} deliveries failed",
            f"{seconds:.0f} s and {(self.clock.now() - time.time()) / 3600:.1f} hours skipped",
        ]
        counts = ", ".join(f"{len(lines)} {name}" for name, lines in self.faults.items())
        return f"{self.name}, seed {self.seed}: {', '.join(facts)}\n  {counts}"


def _files(root):
    contents = {}
    # Other processes are at work in there, and `rglob` fails if a folder goes meanwhile.
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):
                contents[f"{folder}/{name}"] = Path(folder, name).read_bytes()
    return contents
