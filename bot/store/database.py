"""Transactions on SQLite or PostgreSQL, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from bot.clock import Clock
from bot.settings import SettingsError, Storage
from bot.store.prepared import Prepared
from bot.store.tables import metadata

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

T = TypeVar("T")

# The job runner has two more.
POSTGRES_CONNECTIONS = 4
# A server that has gone silent is given up on within about 8 s.
_POSTGRES_DEFAULTS = {
    "application_name": "pickwick",
    "connect_timeout": 5,
    "tcp_user_timeout": 8000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
}
_OUR_FAULTS = (sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError)
# The class of SQLSTATE for a value that is too large to store, which no wait will fix.
_PAST_A_LIMIT = "54"
# What SQLite and PostgreSQL call a corrupt table or index.
_CORRUPT = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")

# The newest migration's revision.
FORMAT = "1"
_VERSION = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class DatabaseUnavailable(Exception):
    """The database is down, the disk is full, or the file is not one that we can use."""


class Database:
    def __init__(self, url: str, clock: Clock) -> None:
        self.clock = clock
        self.on_postgres = url.startswith("postgresql")
        self._engine = _postgres_engine(url) if self.on_postgres else _sqlite_engine(url)
        # One thread makes SQLite's transactions serial, so none waits on a lock.
        self._threads = ThreadPoolExecutor(POSTGRES_CONNECTIONS if self.on_postgres else 1, "db")
        self._reader: sa.Connection | None = None
        self._writer: sa.Connection | None = None
        self._inserts: dict[sa.Table, sa.Executable] = {}
        self._upserts: dict[sa.Table, Prepared] = {}
        # What a query or the last scan has found to be corrupt.
        self.damage = ""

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
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        for connection in filter(None, (self._reader, self._writer)):
            connection.close()
        self._engine.dispose()

    async def run(self, work: Callable[[sa.Connection], T], *, durable: bool = True) -> T:
        """Do `work` in one transaction. Unless `durable`, a power cut may undo it."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._transact, work, durable)

    async def save_progress(self, work: Callable[[sa.Connection], T]) -> T:
        """For a job's steps, which it repeats if a power cut undoes them.

        SQLite syncs them with the next durable transaction, as before each write to GitHub.
        PostgreSQL could crash and lose them while the job goes on, so there they are durable.
        """
        return await self.run(work, durable=self.on_postgres)

    async def look_up(self, read: Callable[[sa.Connection], T]) -> T:
        """For rows that an index finds. On SQLite a thread would cost far more than the read."""
        if self.on_postgres:
            return await self.run(read)
        try:
            # With a write-ahead log, a reader never waits for the writer.
            self._reader = self._reader or self._engine.connect()
            return read(self._reader)
        except sa.exc.DBAPIError as error:
            raise self._explained(error) from None

    async def execute(self, statement: sa.Executable) -> int:
        """Run one write, and count the rows that it touched."""
        return await self.run(lambda connection: connection.execute(statement).rowcount)

    async def fetch(self, query: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        return await self.run(lambda connection: list(connection.execute(query)))

    def _insert(self, table: sa.Table) -> "postgresql.Insert | sqlite.Insert":
        """An INSERT that can take ON CONFLICT."""
        if not self.on_postgres:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def insert_new(self, table: sa.Table) -> sa.Executable:
        """An INSERT that skips the keys that are there, and returns the others."""
        if table not in self._inserts:
            insert = self._insert(table).on_conflict_do_nothing()
            self._inserts[table] = insert.returning(*table.primary_key)
        return self._inserts[table]

    def upsert(self, table: sa.Table) -> Prepared:
        """An INSERT that replaces the row with the same key. It is slow to build, so it is kept."""
        if table not in self._upserts:
            insert = self._insert(table)
            others = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
            self._upserts[table] = Prepared(
                insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
            )
        return self._upserts[table]

    def postgres_options(self) -> dict[str, Any]:
        """What psycopg needs to open a connection outside the pool."""
        return _postgres_options(self._engine.url)

    async def look_for_damage(self) -> None:
        """Read all of a SQLite file. PostgreSQL has no such scan, so there it starts afresh."""
        path = self._engine.url.database
        self.damage = "" if self.on_postgres else await asyncio.to_thread(_scan, Path(path or ""))

    def _explained(self, error: sa.exc.DBAPIError) -> Exception:
        """The error itself if the statement is at fault, and else `DatabaseUnavailable`."""
        cause = error.orig
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
        if code.startswith(_CORRUPT):
            self.damage = str(cause)
        if isinstance(error, _OUR_FAULTS) or code.startswith(_PAST_A_LIMIT):
            return error
        return DatabaseUnavailable(str(cause).strip())

    def _transact(self, work: Callable[[sa.Connection], T], durable: bool) -> T:
        try:
            if self.on_postgres:
                with self._engine.begin() as connection:
                    if not durable:
                        connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
                    return work(connection)
            self._writer = self._writer or self._engine.connect()
            with self._writer.begin():
                _set_durability(self._writer, durable)
                return work(self._writer)
        except sa.exc.DBAPIError as error:
            raise self._explained(error) from None


async def open_database(storage: Storage, clock: Clock) -> Database:
    try:
        return await Database.open(storage.database_url, clock)
    except DatabaseUnavailable as error:
        name = "DATABASE_URL" if storage.on_postgres else "DATA_DIR's database"
        raise SettingsError(f"{name} cannot be opened: {' '.join(str(error).split())}") from None


def _scan(path: Path) -> str:
    """On a connection of its own, which has no page in its cache and keeps no writer waiting."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as own:
            (verdict,) = own.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        # Any other error can pass long before the next scan.
        return str(error) if error.sqlite_errorname.startswith(_CORRUPT) else ""
    return "" if verdict == "ok" else str(verdict)


def lock(connection: sa.Connection, name: str) -> None:
    """Keep other processes' transactions of this name out until this one ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(
            sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(name, 0)))
        )


def _set_durability(connection: sa.Connection, durable: bool) -> None:
    if connection.info.get("durable") != durable:
        # FULL syncs at each commit: what was acknowledged survives a power cut.
        connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        connection.info["durable"] = durable


def _migrate(connection: sa.Connection) -> None:
    lock(connection, "pickwick:migrate")
    if connection.dialect.name == "sqlite":
        # The driver begins no transaction before DDL, and a kill would leave half a schema.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        # Modules are imported between statements here, which is slow on a busy machine.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2min'")
    if not sa.inspect(connection).has_table(_VERSION.name):
        metadata.create_all(connection)
        _VERSION.create(connection)
        connection.execute(_VERSION.insert(), {"version_num": FORMAT})
    elif connection.scalar(sa.select(_VERSION)) != FORMAT:
        upgrade(connection)
    if connection.dialect.name == "postgresql":
        from bot.store.migrations import queue_schema

        queue_schema.upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    # Alembic takes 7 MB, and few starts need it.
    from alembic import command
    from alembic.config import Config as AlembicConfig
    from alembic.util import CommandError

    config = AlembicConfig(attributes={"connection": connection})
    scripts = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise DatabaseUnavailable(f"a newer Pickwick wrote this database ({error})") from None


def _postgres_options(url: sa.URL) -> dict[str, Any]:
    address = url.translate_connect_args(username="user", database="dbname")
    return {**_POSTGRES_DEFAULTS, **address, **url.query}


def _postgres_engine(url: str) -> sa.Engine:
    engine = sa.create_engine(
        url,
        pool_size=POSTGRES_CONNECTIONS,
        max_overflow=0,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args=_postgres_options(sa.make_url(url)),
    )

    @sa.event.listens_for(engine, "connect")
    def limit_pauses(connection: Any, _record: object) -> None:
        # A process that freezes in a transaction must not keep its locks from the others.
        connection.execute("SET idle_in_transaction_session_timeout = '10s'")
        connection.commit()

    return engine


def _sqlite_engine(url: str) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def use_wal(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # In pages, so 16 MB. A busy queue rewrites the same ones, and each is copied back once.
        connection.execute("PRAGMA wal_autocheckpoint=4000")

    return engine
