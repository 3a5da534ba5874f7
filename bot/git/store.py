"""What is kept of one repository between picks: packs, and each branch's history since its cut."""

import asyncio
import gzip
import os
import shutil
import tempfile
import zlib
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from weakref import WeakValueDictionary

import msgspec

from bot.git.commit import Commit
from bot.git.repo import Divergence

_COMPLETE_TIPS = "complete-tips"
_COMMIT = msgspec.json.Decoder(Commit)


class Store:
    """Only ever gains whole files, each by a rename, so it has no refs, locks or shallow state.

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
        # So that jobs at the same time share one copy in memory.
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

    def history(self, branch: str) -> Divergence | None:
        """As it was last read. None also if the file is damaged."""
        try:
            with gzip.open(self._history_file(branch)) as file:
                trunk, tip, own = msgspec.json.decode(next(file), type=tuple[str, str, int])
                commits = list(map(_COMMIT.decode, file))
        except (OSError, EOFError, StopIteration, zlib.error, msgspec.DecodeError):
            return None
        return Divergence(trunk, tip, commits[own:], commits[:own])

    def keep_history(self, branch: str, sides: Divergence) -> None:
        """A line for each commit, so that no step keeps other threads waiting."""
        head = (sides.trunk, sides.branch, len(sides.branch_only))
        rows = map(msgspec.json.encode, (head, *sides.branch_only, *sides.trunk_only))
        draft = self.path / f"pack/tmp_{token_hex()}"
        with suppress(OSError, UnicodeError):
            # Not to make it smaller, but for the checksum.
            draft.write_bytes(gzip.compress(b"\n".join(rows), compresslevel=0))
            draft.replace(self._history_file(branch))

    def _history_file(self, branch: str) -> Path:
        return self.path / f"history-{sha256(os.fsencode(branch)).hexdigest()}"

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
            histories = sum(file.stat().st_size for file in self.path.glob("history-*"))
            self.size, self.packs = sum(sizes) + histories, len(sizes) // 2

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        for folder in self.path.parents[:2]:
            with suppress(OSError):
                folder.rmdir()
