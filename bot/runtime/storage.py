"""The data folder: claims on its files, and deleting the clones of those who have uninstalled."""

import asyncio
import fcntl
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from bot.runtime.context import Services
from bot.settings import SettingsError, Storage
from bot.store.tables import uninstalls


def claim_storage(storage: Storage, stack: ExitStack) -> Path:
    """Be the only process on a SQLite file, and get a git cache folder of this process's own."""
    try:
        # Clones of private repositories are kept here.
        storage.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        caches = (storage.data_dir / f"git-{index}" for index in count())
        cache = next(folder for folder in caches if _claim(folder, stack))
    except OSError as error:
        raise SettingsError(f"DATA_DIR cannot be written: {error}") from None
    if database := storage.sqlite_file:
        try:
            is_ours = _claim(database, stack)
        except OSError as error:
            raise SettingsError(f"DATABASE_URL cannot be written: {error}") from None
        if not is_ours:
            raise SettingsError(
                f"DATA_DIR is in use: another Pickwick has {database}. "
                "SQLite serves one process; for more, set DATABASE_URL to PostgreSQL"
            )
    return cache


def delete_unclaimed_caches(data_dir: Path) -> None:
    """Those of processes that are no longer running."""
    for folder in data_dir.glob("git-*/"):
        with ExitStack() as stack:
            if _claim(folder, stack):
                shutil.rmtree(folder, ignore_errors=True)


def _claim(path: Path, stack: ExitStack) -> bool:
    lock_file = stack.enter_context(path.with_name(f"{path.name}.lock").open("a"))
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass
class Uninstalls:
    services: Services
    data_dir: Path
    # Not the highest id alone: a lower one can be committed later.
    _seen: set[int] = field(default_factory=set)

    async def follow(self) -> None:
        rows = await self.services.database.fetch(sa.select(uninstalls))
        new = [row for row in rows if row.id not in self._seen]
        for row in new:
            self.services.account.discard_tokens(row.installation)
            await self.services.git.forget(row.installation, row.repo_id)
        if new:
            await asyncio.to_thread(delete_unclaimed_caches, self.data_dir)
        self._seen = {row.id for row in rows}
