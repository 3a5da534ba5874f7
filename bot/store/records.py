"""Typed records, kept per repository as JSON.

Records are a stored format: add fields with defaults, and migrate anything else.
"""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import msgspec
import sqlalchemy as sa

from bot.store.database import Database, lock
from bot.store.kinds import Kind as Kind
from bot.store.prepared import Prepared
from bot.store.refs import RepoRef
from bot.store.tables import records

T = TypeVar("T")

DAY = 86400


_OF_KIND = (records.c.repo_id == sa.bindparam("repo")) & (records.c.kind == sa.bindparam("name"))
_ONE = _OF_KIND & (records.c.key == sa.bindparam("record"))
_GET = Prepared(sa.select(records.c.value).where(_ONE))
_KEYED = sa.select(records.c.key, records.c.value).where(_OF_KIND)
_GET_MANY = Prepared(_KEYED.where(records.c.key.in_(sa.bindparam("keys", expanding=True))))
_DELETE = Prepared(sa.delete(records).where(_ONE))
_LAST_CHARACTER = "\U0010ffff"


@cache
def _listing(filters: tuple[str, ...], on_postgres: bool) -> Prepared:
    key, prefix = records.c.key, sa.bindparam("prefix", type_=sa.Text)
    conditions = {
        "bucket": records.c.bucket == sa.bindparam("bucket"),
        "expiry": records.c.expires_at >= sa.bindparam("expiry"),
        # A range can use the index, but PostgreSQL's order depends on its locale.
        "prefix": sa.func.starts_with(key, prefix)
        if on_postgres
        else key.between(prefix, prefix + _LAST_CHARACTER),
    }
    return Prepared(_KEYED.where(*(conditions[name] for name in filters)))


class Records:
    """One repository's records. Those `of_job` are written as its progress."""

    def __init__(self, database: Database, repo: RepoRef, *, of_job: bool = False) -> None:
        self._database = database
        self._repo = repo
        self._transact = database.save_progress if of_job else database.run

    async def get(self, kind: Kind[T], key: str | int) -> T | None:
        return await self._database.look_up(lambda connection: self._read(connection, kind, key))

    async def all(
        self, kind: Kind[T], *, bucket: str | None = None, prefix: str | None = None
    ) -> list[T]:
        return list((await self.by_key(kind, bucket=bucket, prefix=prefix)).values())

    async def by_key(
        self, kind: Kind[T], *, bucket: str | None = None, prefix: str | None = None
    ) -> dict[str, T]:
        return await self._list(kind, bucket=bucket, prefix=prefix)

    async def written_since(self, kind: Kind[T], at: float) -> list[T]:
        """For a kind with `keep_days`."""
        assert kind.keep_days
        return list((await self._list(kind, expiry=at + kind.keep_days * DAY)).values())

    async def _list(self, kind: Kind[T], **wanted: str | float | None) -> dict[str, T]:
        filters = {name: value for name, value in wanted.items() if value is not None}
        query = _listing(tuple(filters), self._database.on_postgres)
        rows = await self._database.look_up(
            lambda connection: query.run(connection, repo=self._repo.id, name=kind.name, **filters)
        )
        # A job that lists many times in a row must let others in.
        await asyncio.sleep(0)
        # Sorted here: PostgreSQL's order depends on its locale.
        return {key: kind.decode(value) for key, value in sorted(map(tuple, rows))}

    async def put(self, kind: Kind[T], key: str | int, value: T | None) -> None:
        """Write a record; None deletes it."""
        await self._transact(lambda connection: self._write(connection, kind, key, value))

    async def add(self, kind: Kind[T], key: str | int, value: T) -> None:
        """Write a record unless there is one."""
        await self.change(kind, key, lambda stored: value if stored is None else stored)

    async def change(
        self, kind: Kind[T], key: str | int, edit: Callable[[T | None], T | None]
    ) -> T | None:
        """Read, edit and write as one step, whatever other jobs and processes do."""

        def work(connection: sa.Connection) -> T | None:
            lock(connection, f"record:{self._repo.id}:{kind.name}:{key}")
            value = edit(self._read(connection, kind, key))
            self._write(connection, kind, key, value)
            return value

        return await self._transact(work)

    def read_many(self, connection: sa.Connection, kind: Kind[T], keys: list[str]) -> dict[str, T]:
        rows = _GET_MANY.run(connection, repo=self._repo.id, name=kind.name, keys=keys)
        return {key: kind.decode(value) for key, value in rows}

    def write_many(self, connection: sa.Connection, kind: Kind[T], values: dict[str, T]) -> None:
        now = self._database.clock.now()
        rows = [
            {
                "repo_id": self._repo.id,
                "kind": kind.name,
                "key": key,
                "installation": self._repo.installation,
                "bucket": kind.bucket(value),
                "value": msgspec.json.encode(value).decode(),
                "expires_at": now + kind.keep_days * DAY if kind.keep_days else None,
            }
            for key, value in values.items()
        ]
        self._database.upsert(records).run_many(connection, rows)

    def _address(self, kind: Kind[T], key: str | int) -> dict[str, str | int]:
        return {"repo": self._repo.id, "name": kind.name, "record": str(key)}

    def _read(self, connection: sa.Connection, kind: Kind[T], key: str | int) -> T | None:
        value = _GET.scalar(connection, **self._address(kind, key))
        return None if value is None else kind.decode(value)

    def _write(
        self, connection: sa.Connection, kind: Kind[T], key: str | int, value: T | None
    ) -> None:
        if value is None:
            _DELETE.run(connection, **self._address(kind, key))
        else:
            self.write_many(connection, kind, {str(key): value})
