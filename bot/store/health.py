"""Whether the database can do its work, at a cost that does not grow with its size."""

from uuid import uuid4

import sqlalchemy as sa

from bot.store.database import Database, DatabaseUnavailable
from bot.store.tables import deliveries, metadata

_QUEUE_TABLES = ("procrastinate_jobs", "procrastinate_events", "procrastinate_workers")


async def probe(database: Database) -> None:
    """Raises `DatabaseUnavailable` if it cannot."""
    if database.damage:
        raise DatabaseUnavailable(database.damage)
    try:
        await database.run(_read_and_write, durable=False)
    except sa.exc.DBAPIError as error:
        raise DatabaseUnavailable(str(error.orig).strip()) from None


def _read_and_write(connection: sa.Connection) -> None:
    queries = [sa.select(table) for table in metadata.tables.values()]
    if connection.dialect.name == "postgresql":
        queries += [sa.select(sa.text("*")).select_from(sa.table(name)) for name in _QUEUE_TABLES]
    for query in queries:
        connection.execute(query.limit(1)).all()
    # A full disk and a read-only database both still answer reads.
    guid = f"probe-{uuid4()}"
    connection.execute(deliveries.insert(), {"guid": guid, "received_at": 0})
    connection.execute(deliveries.delete().where(deliveries.c.guid == guid))
