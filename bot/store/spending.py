"""Sliding-window allowances, shared by every process that uses the database."""

from dataclasses import dataclass

import sqlalchemy as sa

from bot.store.database import Database, lock
from bot.store.tables import spending

HOUR = 3600

# A row in this account is dated in the future: when GitHub will take calls again.
_PAUSE = "pause"

_IN_ACCOUNT = (spending.c.installation == sa.bindparam("installation")) & (
    spending.c.account == sa.bindparam("account")
)
_NTH_NEWEST = (
    sa.select(spending.c.at)
    .where(_IN_ACCOUNT, spending.c.at > sa.bindparam("since"))
    .order_by(spending.c.at.desc())
    .limit(1)
    .offset(sa.bindparam("skip"))
)


@dataclass(frozen=True)
class Allowance:
    account: str
    limit: int
    seconds: float


async def spend(
    database: Database, installation: int, *allowances: Allowance, amount: int = 1
) -> float:
    """Take `amount` from every allowance and return 0, or take none and return the wait."""

    def work(connection: sa.Connection) -> float:
        lock(connection, f"spending:{installation}")
        now = database.clock.now()
        wait = 0.0
        for allowance in (Allowance(_PAUSE, amount, 0), *allowances):
            since = now - allowance.seconds
            blocker = connection.scalar(
                _NTH_NEWEST,
                {
                    "installation": installation,
                    "account": allowance.account,
                    "since": since,
                    "skip": max(allowance.limit - amount, 0),
                },
            )
            wait = max(wait, (blocker or since) - since)
        if not wait and allowances:
            rows = [
                {"installation": installation, "account": account, "at": now}
                for account in {allowance.account for allowance in allowances}
            ]
            connection.execute(spending.insert(), rows * amount)
        return wait

    return await database.run(work)


async def pause(database: Database, installation: int, seconds: float) -> None:
    """Let no process spend anything for a while."""
    until = database.clock.now() + seconds
    await database.execute(
        spending.insert().values(installation=installation, account=_PAUSE, at=until)
    )
