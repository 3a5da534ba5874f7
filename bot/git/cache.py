"""The disposable cache of fetched objects. One process owns a root."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from bot.concurrency import both
from bot.git.errors import CommandFailed, GitError
from bot.git.memory import Memory
from bot.git.remote import Remote, RemoteRepo
from bot.git.store import Store
from bot.git.workspace import Workspace

# Every git command opens every pack. Past this many, starting afresh is the cheaper way.
_MAX_PACKS = 200


class GitCache:
    def __init__(self, root: Path, max_bytes: int) -> None:
        self._stores_root = root.absolute() / "stores"
        self._scratch = root.absolute() / "scratch"
        self._max_bytes = max_bytes
        self._memory = Memory()
        # By repository folder, least recently used first.
        self._stores: dict[Path, Store] = {}
        shutil.rmtree(self._scratch, ignore_errors=True)
        for path in sorted(self._stores_root.glob("*/*/*"), key=os.path.getmtime):
            for unfinished in path.glob("pack/tmp_*"):
                unfinished.unlink()
            if earlier := self._stores.get(path.parent):
                self._retire(earlier)
            self._stores[path.parent] = Store(path)

    @asynccontextmanager
    async def open(self, remote: Remote) -> AsyncIterator[RemoteRepo]:
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            workspace = Workspace(Path(tempfile.mkdtemp(dir=self._scratch)), self._memory)
            store = self._acquire(self._home(remote.group, remote.name))
        except OSError as error:
            raise GitError(f"cannot write to the git cache: {error}") from error
        repo = RemoteRepo(workspace, remote, store, self._replace)
        try:
            yield repo
        except CommandFailed:
            self._retire(repo.store)
            raise
        finally:
            self._release(repo.store)
            repo.results.clear()
            workspace.memory.give_back()
            try:
                await both(repo.wire.close(), workspace.close())
            finally:
                await asyncio.to_thread(shutil.rmtree, workspace.path, ignore_errors=True)

    async def forget(self, group: int | str, name: int | str | None = None) -> None:
        """Delete a group's repositories, or one. One in use goes when its last user is done."""
        doomed = self._home(group) if name is None else self._home(group, name)
        for home, store in list(self._stores.items()):
            if home.is_relative_to(doomed):
                self._retire(store)

    def _home(self, *names: int | str) -> Path:
        return self._stores_root.joinpath(*(f"_{quote(str(name), safe='')}" for name in names))

    def _acquire(self, home: Path) -> Store:
        store = self._stores.get(home)
        if store and (store.packs > _MAX_PACKS or not (store.path / "pack").is_dir()):
            self._retire(store)
        store = self._stores.pop(home, None) or Store.create(home)
        self._stores[home] = store
        store.users += 1
        return store

    def _release(self, store: Store) -> None:
        store.users -= 1
        store.measure()
        with suppress(OSError):
            os.utime(store.path)
        if store.retired:
            self._retire(store)
        excess = sum(kept.size for kept in self._stores.values()) - self._max_bytes
        for idle in [kept for kept in self._stores.values() if not kept.users]:
            if excess > 0:
                excess -= idle.size
                self._retire(idle)

    def _replace(self, damaged: Store) -> Store:
        self._retire(damaged)
        fresh = self._acquire(damaged.path.parent)
        self._release(damaged)
        return fresh

    def _retire(self, store: Store) -> None:
        store.retired = True
        if self._stores.get(store.path.parent) is store:
            del self._stores[store.path.parent]
        if not store.users:
            store.delete()
