"""The runner for SQLite: asyncio tasks in the one process that owns the data folder."""

import asyncio
import contextvars
import heapq
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from bot.jobs import ledger
from bot.jobs.model import Lane, Run, Ticket, Workers
from bot.store.database import Database


class _Ready:
    """One installation's keys in one lane that await a worker. Its backlog comes last."""

    def __init__(self) -> None:
        self.urgent: deque[str] = deque()
        self.backlog: OrderedDict[str, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self.urgent or self.backlog)

    def hurry(self, key: str) -> None:
        if key in self.backlog:
            del self.backlog[key]
            self.urgent.append(key)

    def pop(self) -> str:
        return self.urgent.popleft() if self.urgent else self.backlog.popitem(last=False)[0]


class LocalRunner:
    """A ticket goes from `_delayed` to its key's line, and from the head of that to `_ready`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._run: Run | None = None
        self._delayed: list[tuple[float, Ticket]] = []
        self._lines: dict[str, deque[Ticket]] = {}
        self._ready: dict[str, dict[int, _Ready]] = defaultdict(dict)
        self._workers: dict[str, Workers] = {lane: Workers(lane) for lane in Lane}
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._idle = asyncio.Event()

    def stage(self, connection: sa.Connection, tickets: Sequence[Ticket]) -> None:
        """The ledger's own rows are all that this runner resumes from."""

    def release(self, tickets: Sequence[Ticket]) -> None:
        if self._run:
            for ticket in tickets:
                heapq.heappush(self._delayed, (ticket.run_at, ticket))
            self._dispatch()

    async def start(self, run: Run) -> None:
        unfinished = await self._database.run(ledger.queued)
        self._run = run
        self.release(unfinished)

    async def stop(self, grace: float) -> None:
        self._run = None
        if self._timer:
            self._timer.cancel()
        if self._tasks:
            _, unfinished = await asyncio.wait(self._tasks, timeout=grace)
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def idle(self) -> float | None:
        """Wait until nothing is due. Returns the seconds until something is, if anything waits."""
        self._dispatch()
        while self._tasks:
            await self._idle.wait()
        return self._delayed[0][0] - self._database.clock.now() if self._delayed else None

    def _dispatch(self) -> None:
        if self._run is None:
            return
        now = self._database.clock.now()
        while self._delayed and self._delayed[0][0] <= now:
            _, ticket = heapq.heappop(self._delayed)
            line = self._lines.setdefault(ticket.key, deque())
            line.append(ticket)
            if len(line) == 1:
                self._make_ready(line)
            elif not ticket.backlog:
                # It must not wait out the whole backlog behind a job of its key.
                self._ready[line[0].lane].get(line[0].installation, _Ready()).hurry(ticket.key)
        for lane in Lane:
            while next_up := self._take(lane):
                # A fresh context: the job must not log under whoever woke the runner.
                task = asyncio.create_task(
                    self._work(self._run, next_up), context=contextvars.Context()
                )
                self._tasks.add(task)
        if self._timer:
            self._timer.cancel()
        if self._delayed:
            wait = self._delayed[0][0] - now
            self._timer = asyncio.get_running_loop().call_later(wait, self._dispatch)
        (self._idle.clear if self._tasks else self._idle.set)()

    def _make_ready(self, line: deque[Ticket]) -> None:
        ready = self._ready[line[0].lane].setdefault(line[0].installation, _Ready())
        if all(ticket.backlog for ticket in line):
            ready.backlog[line[0].key] = None
        else:
            ready.urgent.append(line[0].key)

    def _take(self, lane: Lane) -> Ticket | None:
        ready, workers = self._ready[lane], self._workers[lane]
        installation = workers.next_up(ready)
        if installation is None:
            return None
        workers.take(installation)
        ticket = self._lines[ready[installation].pop()][0]
        if not ready[installation]:
            del ready[installation]
        return ticket

    async def _work(self, run: Run, ticket: Ticket) -> None:
        served: Collection[int] = ()
        try:
            served = await run(ticket.id)
        finally:
            self._tasks.discard(asyncio.current_task())
            self._workers[ticket.lane].give_back(ticket.installation)
            line = self._lines[ticket.key]
            line.popleft()
            while line and line[0].id in served:
                line.popleft()
            if line:
                self._make_ready(line)
            else:
                del self._lines[ticket.key]
            self._dispatch()
