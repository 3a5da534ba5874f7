"""One process handles an uninstall, and every process has clones of its own to delete."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from bot.core.context import Services
from bot.server.folders import delete_unclaimed_caches
from bot.store.tables import departures


@dataclass
class Departures:
    services: Services
    data_dir: Path
    # Not the highest id alone: a lower one can be committed later.
    _seen: set[int] = field(default_factory=set)

    async def follow(self) -> None:
        rows = await self.services.database.fetch(sa.select(departures))
        new = [row for row in rows if row.id not in self._seen]
        for row in new:
            self.services.app.discard_tokens(row.installation)
            await self.services.git.forget(row.installation, row.repo_id)
        if new:
            await asyncio.to_thread(delete_unclaimed_caches, self.data_dir)
        self._seen = {row.id for row in rows}
