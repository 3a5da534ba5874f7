"""Forgetting: what is old, and what belongs to an installation that has left."""

import sqlalchemy as sa

from bot.store.database import Database
from bot.store.records import DAY
from bot.store.spending import HOUR
from bot.store.tables import deliveries, jobs, records, spending, uninstalls

# GitHub Enterprise Server redelivers for 7 days, and a delivery must be known for as long.
KEEP_DELIVERIES = 8 * DAY
KEEP_JOBS = {"done": 3 * DAY, "failed": 30 * DAY}
KEEP_UNINSTALLS = 30 * DAY


async def prune(database: Database) -> None:
    now = database.clock.now()
    for statement in (
        sa.delete(deliveries).where(deliveries.c.received_at < now - KEEP_DELIVERIES),
        sa.delete(uninstalls).where(uninstalls.c.at < now - KEEP_UNINSTALLS),
        sa.delete(records).where(records.c.expires_at < now),
        sa.delete(spending).where(spending.c.at < now - HOUR),
        *(
            sa.delete(jobs).where(jobs.c.state == state, jobs.c.run_at < now - keep)
            for state, keep in KEEP_JOBS.items()
        ),
    ):
        await database.execute(statement)


async def forget(database: Database, installation: int, repo_id: int | None = None) -> None:
    """Delete the rows of one repository, or of the whole installation."""

    def work(connection: sa.Connection) -> None:
        own_records = sa.delete(records).where(records.c.installation == installation)
        own_jobs = sa.delete(jobs).where(jobs.c.installation == installation)
        if repo_id is None:
            connection.execute(sa.delete(spending).where(spending.c.installation == installation))
        else:
            own_records = own_records.where(records.c.repo_id == repo_id)
            own_jobs = own_jobs.where(jobs.c.key.startswith(f"{repo_id}:"))
        connection.execute(own_records)
        connection.execute(own_jobs)
        if database.on_postgres:
            gone = {"installation": installation, "repo_id": repo_id, "at": database.clock.now()}
            connection.execute(uninstalls.insert(), gone)

    await database.run(work)


async def forget_kind(database: Database, installation: int, kind: str) -> None:
    await database.execute(
        sa.delete(records).where(records.c.installation == installation, records.c.kind == kind)
    )
