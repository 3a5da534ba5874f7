"""Changes to records that come with every webhook, too many for a transaction each."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from bot.store.database import Database, lock
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef

T = TypeVar("T")

_Edits = list[tuple[str, Callable[[Any], Any]]]


@dataclass
class _Group:
    edits: dict[tuple[RepoRef, Kind[Any]], _Edits] = field(
        default_factory=lambda: defaultdict(list)
    )
    written: asyncio.Task[None] = field(init=False)


class GroupedChanges:
    """All that come during one transaction share the next. A power cut may undo them."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._open: _Group | None = None
        self._writing = asyncio.Lock()

    async def change(
        self, repo: RepoRef, kind: Kind[T], key: str | int, edit: Callable[[T | None], T]
    ) -> None:
        """Like `Records.change`, which must not be used on the same kind."""
        if (group := self._open) is None:
            group = self._open = _Group()
            group.written = asyncio.create_task(self._write(group))
        group.edits[repo, kind].append((str(key), edit))
        await asyncio.shield(group.written)

    async def _write(self, group: _Group) -> None:
        async with self._writing:
            self._open = None
            await self.database.run(partial(self._apply, group), durable=False)

    def _apply(self, group: _Group, connection: sa.Connection) -> None:
        # In one order, so that two processes cannot deadlock.
        for name in sorted({f"records:{repo.id}:{kind.name}" for repo, kind in group.edits}):
            lock(connection, name)
        for (repo, kind), edits in group.edits.items():
            records = Records(self.database, repo)
            values = records.read_many(connection, kind, [key for key, _ in edits])
            for key, edit in edits:
                values[key] = edit(values.get(key))
            records.write_many(connection, kind, values)
