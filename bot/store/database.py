"""Transactions on SQLite or PostgreSQL, off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config as AlembicConfig
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from bot.clock import Clock

T = TypeVar("T")

POSTGRES_CONNECTIONS = 4


class DatabaseUnavailable(Exception):
    """The database is down, the disk is full, or the file is not one that we can use."""


class Database:
    def __init__(self, url: str, clock: Clock) -> None:
        self.clock = clock
        self.on_postgres = url.startswith("postgresql")
        self._engine = _postgres_engine(url) if self.on_postgres else _sqlite_engine(url)
        # One thread makes SQLite's transactions serial, so none waits on a lock.
        self._threads = ThreadPoolExecutor(POSTGRES_CONNECTIONS if self.on_postgres else 1, "db")

    @classmethod
    async def open(cls, url: str, clock: Clock) -> Self:
        """Connect, and bring the schema up to date."""
        database = cls(url, clock)
        try:
            await database.run(_migrate)
        except BaseException:
            await database.close()
            raise
        return database

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._threads, self._engine.dispose)
        self._threads.shutdown()

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        """Do `work` in one transaction."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._transact, work)

    async def execute(self, statement: sa.Executable) -> int:
        """Run one write, and count the rows that it touched."""
        return await self.run(lambda connection: connection.execute(statement).rowcount)

    async def fetch(self, query: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        return await self.run(lambda connection: list(connection.execute(query)))

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can take ON CONFLICT."""
        return postgresql.insert(table) if self.on_postgres else sqlite.insert(table)

    def _transact(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            with self._engine.begin() as connection:
                return work(connection)
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError):
            raise
        except sa.exc.DBAPIError as error:
            raise DatabaseUnavailable(str(error.orig).strip()) from None


def lock(connection: sa.Connection, name: str) -> None:
    """Keep other processes' transactions of this name out until this one ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(
            sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(name, 0)))
        )


def _migrate(connection: sa.Connection) -> None:
    lock(connection, "pickwick:migrate")
    if connection.dialect.name == "sqlite":
        # The driver begins no transaction before DDL, and a kill would leave half a schema.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    config = AlembicConfig(attributes={"connection": connection})
    scripts = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise DatabaseUnavailable(f"a newer Pickwick wrote this database ({error})") from None


def _postgres_engine(url: str) -> sa.Engine:
    return sa.create_engine(
        url,
        pool_size=POSTGRES_CONNECTIONS,
        max_overflow=0,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 8000},
    )


def _sqlite_engine(url: str) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def make_durable(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # FULL syncs at each commit: what was acknowledged survives a power cut.
        connection.execute("PRAGMA synchronous=FULL")

    return engine
