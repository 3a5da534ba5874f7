"""Sliding-window allowances, shared by every process that uses the database."""

from dataclasses import dataclass

import sqlalchemy as sa

from bot.store.database import Database, lock
from bot.store.tables import spending

HOUR = 3600

# A row in this account is dated in the future: when GitHub will take calls again.
_PAUSE = "pause"


@dataclass(frozen=True)
class Allowance:
    account: str
    limit: int
    seconds: float


async def spend(database: Database, installation: int, *allowances: Allowance) -> float:
    """Take one from every allowance and return 0, or take none and return the wait."""
    own = sa.select(spending.c.at).filter_by(installation=installation)

    def work(connection: sa.Connection) -> float:
        lock(connection, f"spending:{installation}")
        now = database.clock.now()
        wait = 0.0
        for allowance in (Allowance(_PAUSE, 1, 0), *allowances):
            newest_first = own.filter_by(account=allowance.account).order_by(spending.c.at.desc())
            if at := connection.scalar(newest_first.offset(allowance.limit - 1).limit(1)):
                wait = max(wait, at + allowance.seconds - now)
        if allowances and not wait:
            entry = spending.insert().values(installation=installation, at=now)
            connection.execute(entry, [{"account": each.account} for each in allowances])
        return wait

    return await database.run(work)


async def pause(database: Database, installation: int, seconds: float) -> None:
    """Let no process spend anything for a while."""
    until = database.clock.now() + seconds
    await database.execute(
        spending.insert().values(installation=installation, account=_PAUSE, at=until)
    )
