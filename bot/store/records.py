"""Typed records, kept per repository as JSON.

Records are a stored format: add fields with defaults, and migrate anything else.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
import sqlalchemy as sa

from bot.store.database import Database, lock
from bot.store.refs import RepoRef
from bot.store.tables import records

T = TypeVar("T")

DAY = 86400


@dataclass(frozen=True)
class Kind(Generic[T]):
    name: str
    shape: type[T]
    # A second way to look records up, such as picks by their target.
    bucket: Callable[[T], str] = lambda _: ""
    # Counted from the last write. Without it, a record stays until the App is uninstalled.
    keep_days: float | None = None

    def decode(self, value: str) -> T:
        return msgspec.json.decode(value, type=self.shape)


_OF_KIND = (records.c.repo_id == sa.bindparam("repo")) & (records.c.kind == sa.bindparam("name"))
_ONE = _OF_KIND & (records.c.key == sa.bindparam("record"))
_GET = sa.select(records.c.value).where(_ONE)
_GET_MANY = sa.select(records.c.key, records.c.value).where(
    _OF_KIND, records.c.key.in_(sa.bindparam("keys", expanding=True))
)
_DELETE = sa.delete(records).where(_ONE)


class Records:
    """One repository's records."""

    def __init__(self, database: Database, repo: RepoRef) -> None:
        self._database = database
        self._repo = repo

    async def get(self, kind: Kind[T], key: str | int) -> T | None:
        return await self._database.look_up(lambda connection: self._read(connection, kind, key))

    async def all(
        self, kind: Kind[T], *, bucket: str | None = None, prefix: str | None = None
    ) -> list[T]:
        return list((await self.by_key(kind, bucket=bucket, prefix=prefix)).values())

    async def by_key(
        self, kind: Kind[T], *, bucket: str | None = None, prefix: str | None = None
    ) -> dict[str, T]:
        query = sa.select(records.c.key, records.c.value).where(
            records.c.repo_id == self._repo.id, records.c.kind == kind.name
        )
        if bucket is not None:
            query = query.where(records.c.bucket == bucket)
        if prefix is not None:
            # Not LIKE, which ignores case on SQLite alone.
            query = query.where(sa.func.substr(records.c.key, 1, len(prefix)) == prefix)
        # Sorted here: PostgreSQL's order depends on its locale.
        rows = sorted(await self._database.fetch(query), key=lambda row: row.key)
        return {row.key: kind.decode(row.value) for row in rows}

    async def put(self, kind: Kind[T], key: str | int, value: T | None) -> None:
        """Write a record; None deletes it."""
        await self._database.run(lambda connection: self._write(connection, kind, key, value))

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

        return await self._database.run(work)

    def read_many(self, connection: sa.Connection, kind: Kind[T], keys: list[str]) -> dict[str, T]:
        rows = connection.execute(
            _GET_MANY, {"repo": self._repo.id, "name": kind.name, "keys": keys}
        )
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
        connection.execute(self._database.upsert(records), rows)

    def _address(self, kind: Kind[T], key: str | int) -> dict[str, str | int]:
        return {"repo": self._repo.id, "name": kind.name, "record": str(key)}

    def _read(self, connection: sa.Connection, kind: Kind[T], key: str | int) -> T | None:
        value = connection.scalar(_GET, self._address(kind, key))
        return None if value is None else kind.decode(value)

    def _write(
        self, connection: sa.Connection, kind: Kind[T], key: str | int, value: T | None
    ) -> None:
        if value is None:
            connection.execute(_DELETE, self._address(kind, key))
        else:
            self.write_many(connection, kind, {str(key): value})
