"""Claims on files in the data folder, which the system drops when a process dies."""

import fcntl
import shutil
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from sqlalchemy import make_url

from bot.settings import SettingsError, Storage


def claim_storage(storage: Storage, stack: ExitStack) -> Path:
    """Be the only process on a SQLite file, and get a git cache folder of this process's own."""
    try:
        # Clones of private repositories are kept here.
        storage.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        caches = (storage.data_dir / f"git-{index}" for index in count())
        cache = next(folder for folder in caches if _claim(folder, stack))
    except OSError as error:
        raise SettingsError(f"DATA_DIR cannot be written: {error}") from None
    if not storage.on_postgres:
        database = Path(make_url(storage.database_url).database or "")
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
