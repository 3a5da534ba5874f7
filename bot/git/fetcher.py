"""What a way to read from a remote must do. `partial.py` and `plain.py` are the two ways."""

from collections.abc import Collection, Sequence
from typing import Protocol

from bot.git.commit import Commit
from bot.git.store import Store


class Fetcher(Protocol):
    """Each call may fetch more than it is asked for. An unknown commit raises UnknownObject."""

    async def refs(self, prefixes: Collection[str]) -> dict[str, str]:
        """Full name to commit id, for at least the branches and tags whose names start so."""

    async def commits(
        self, store: Store, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        """`git rev-list TIPS --not EXCLUDE`, parents first."""

    async def ancestor(self, sha: str, steps: int) -> str | None:
        """So many first parents back. None if there is none, or if that would save no fetch."""

    async def history(self, store: Store, tips: Collection[str], known: Collection[str]) -> bool:
        """Let git see the commits from `known` to `tips`. False if nothing was fetched."""

    async def trees(self, store: Store, commits: Collection[str], depth: int) -> bool:
        """Store the trees of the commits and of `depth - 1` ancestors. False as above."""

    async def blobs(self, store: Store, blobs: Collection[str], commits: Collection[str]) -> None:
        """Store those that the remote has. Each belongs to one of the commits."""
