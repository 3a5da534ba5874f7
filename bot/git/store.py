"""What is kept of one repository between picks: packs on disk, and recent history in memory."""

import asyncio
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from bot.git.repo import Divergence

_COMPLETE_TIPS = "complete-tips"


class Store:
    """Only ever gains whole packs, each by a rename, so it has no refs, locks or shallow state.

    One pack may rely on another, so a store is dropped whole, never in part.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.users = 0
        self.retired = False
        # By commit, the fetch that is bringing its trees. The event is set when that has ended.
        self.arriving: dict[str, asyncio.Event] = {}
        self.fetching_history = asyncio.Lock()
        self.fetching_all = asyncio.Lock()
        # So that picks at the same time share a history that is too long for the cache to keep.
        self.histories_in_use: WeakValueDictionary[str, Divergence] = WeakValueDictionary()
        # Commits whose trees are all here, so that the remote can send only what differs.
        self.whole_commits: deque[str] = deque(maxlen=8)
        self.size = self.packs = 0
        self.measure()

    @classmethod
    def create(cls, home: Path) -> "Store":
        home.mkdir(parents=True, exist_ok=True)
        path = Path(tempfile.mkdtemp(prefix="", dir=home))
        (path / "pack").mkdir()
        return cls(path)

    def complete_tips(self) -> set[str]:
        """Objects that are here with all that they lead to. Only plain `git fetch` brings any."""
        file = self.path / _COMPLETE_TIPS
        return set(file.read_text().split()) if file.exists() else set()

    def add_complete_tips(self, ids: Iterable[str]) -> None:
        draft = self.path / f"{_COMPLETE_TIPS}.new"
        draft.write_text("\n".join(self.complete_tips().union(ids)))
        draft.replace(self.path / _COMPLETE_TIPS)

    def measure(self) -> None:
        with suppress(FileNotFoundError), os.scandir(self.path / "pack") as entries:
            sizes = [entry.stat().st_size for entry in entries if entry.name.startswith("pack-")]
            self.size, self.packs = sum(sizes), len(sizes) // 2

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        for folder in self.path.parents[:2]:
            with suppress(OSError):
                folder.rmdir()
