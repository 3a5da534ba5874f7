"""Sliding-window allowances, shared by every process that uses the database.

A row is one use of an account. A job that must wait adds rows to a *line*, dated when its turn
comes. They count as used until then, so each job that follows gets a later turn.
"""

from dataclasses import dataclass, field

import sqlalchemy as sa
from msgspec import Struct

from bot.store.database import Database, lock
from bot.store.prepared import Prepared
from bot.store.tables import spending

HOUR = 3600

# A row in this account is dated in the future: when GitHub will take calls again.
_PAUSE = "pause"

_AT, _ACCOUNT = spending.c.at, spending.c.account
_OURS = spending.c.installation == sa.bindparam("ours")
_CHOSEN = spending.c.id.in_(sa.bindparam("ids", expanding=True))
_COUNTS = (sa.bindparam("name") == _ACCOUNT) & (sa.bindparam("since") < _AT)
_WAITS = _ACCOUNT.in_(sa.bindparam("lines", expanding=True)) & (sa.bindparam("now") < _AT)
_PAUSED_UNTIL = Prepared(sa.select(sa.func.max(_AT)).where(_OURS, _ACCOUNT == _PAUSE))
_STILL_HELD = Prepared(sa.select(spending.c.id).where(_COUNTS, _CHOSEN))
_IN_THE_WAY = Prepared(
    sa.select(_AT)
    .where((_OURS & _COUNTS) | (_OURS & _WAITS))
    .order_by(_AT.desc())
    .offset(sa.bindparam("room"))
    .limit(1)
)
_ADD = Prepared(
    spending.insert()
    .values({name: sa.bindparam(name) for name in ("installation", "account", "at")})
    .returning(spending.c.id)
)
_USE = Prepared(spending.update().where(_CHOSEN).values(at=sa.bindparam("now")))
_GIVE_BACK = Prepared(spending.delete().where(_CHOSEN))


class Allowance(Struct, frozen=True):
    account: str
    limit: int
    seconds: float
    # The line to wait in, and then the lines that go before it.
    lines: tuple[str, ...] = ("",)

    @property
    def line_accounts(self) -> list[str]:
        return [f"{self.account} line {name}" for name in self.lines]


class Need(Struct, frozen=True):
    """So many from each allowance, all at once."""

    allowances: tuple[Allowance, ...]
    count: int = 1


@dataclass
class Spender:
    """One run of a job. `spend` and `hold` take all and give 0, or take none and give the wait."""

    database: Database
    installation: int
    # It has waited in line, so it need not let the line go first.
    has_turn: bool = False
    # The rows that it has set aside, by account.
    _held: dict[str, list[int]] = field(default_factory=dict)

    async def spend(self, *allowances: Allowance) -> float:
        def work(connection: sa.Connection) -> float:
            if wait := self._take(connection, Need(allowances)):
                return wait
            used = [self._held[each.account].pop() for each in allowances]
            # GitHub counts a write from when it is made, not from when it was set aside.
            _USE.run(connection, ids=used, now=self.database.clock.now())
            return 0

        # Durable, and with it all that the job has stored: a write to GitHub comes next.
        return await self.database.run(work)

    async def hold(self, need: Need) -> float:
        """Set it aside, so that no other job can take it before this one spends it."""
        return await self.database.save_progress(lambda connection: self._take(connection, need))

    async def release(self) -> None:
        """Give back what was set aside and not spent."""
        if ids := [row for rows in self._held.values() for row in rows]:
            self._held.clear()
            await self.database.save_progress(lambda link: _GIVE_BACK.run(link, ids=ids))

    async def wait_for(self, need: Need) -> float:
        """Takes nothing."""
        return await self.database.run(lambda connection: self._longest_wait(connection, need)[0])

    async def join_line(self, need: Need) -> float:
        """The seconds until its turn, behind all that wait already."""
        await self.release()
        self.has_turn = False

        def work(connection: sa.Connection) -> float:
            wait, scarcest = self._longest_wait(connection, need)
            if scarcest:
                self._add(
                    connection, scarcest.line_accounts[0], self._missing(scarcest, need), wait
                )
            return wait

        return await self.database.save_progress(work)

    async def pause(self, seconds: float) -> None:
        """Let no process spend anything for a while."""
        await self.database.run(lambda connection: self._add(connection, _PAUSE, 1, seconds))

    def _take(self, connection: sa.Connection, need: Need) -> float:
        wait, _ = self._longest_wait(connection, need)
        for each in () if wait else need.allowances:
            added = self._add(connection, each.account, self._missing(each, need))
            self._held.setdefault(each.account, []).extend(added)
        return wait

    def _longest_wait(
        self, connection: sa.Connection, need: Need
    ) -> tuple[float, Allowance | None]:
        """With the allowance that causes it, unless a pause does."""
        lock(connection, f"spending:{self.installation}")
        now, ours = self.database.clock.now(), self.installation
        paused_until = _PAUSED_UNTIL.scalar(connection, ours=ours) or now
        longest, scarcest = max(paused_until - now, 0), None
        for each in need.allowances:
            window = {"name": each.account, "since": now - each.seconds}
            if held := self._held.get(each.account):
                # What has left the window may have gone to another job.
                held[:] = _STILL_HELD.column(connection, ids=held, **window)
            if not (missing := self._missing(each, need)):
                continue
            lines, room = [] if self.has_turn else each.line_accounts, each.limit - missing
            used_at = _IN_THE_WAY.scalar(
                connection, ours=ours, lines=lines, now=now, room=room, **window
            )
            if used_at and used_at + each.seconds > now + longest:
                longest, scarcest = used_at + each.seconds - now, each
        return longest, scarcest

    def _missing(self, allowance: Allowance, need: Need) -> int:
        return max(min(need.count, allowance.limit) - len(self._held.get(allowance.account, ())), 0)

    def _add(
        self, connection: sa.Connection, account: str, count: int, after: float = 0
    ) -> list[int]:
        at = self.database.clock.now() + after
        row = {"installation": self.installation, "account": account, "at": at}
        return [_ADD.scalar(connection, **row) for _ in range(count)]
