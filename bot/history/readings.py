"""Read each commit's message once. A job builds several indexes of the same commits."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from bot.git.commit import Commit
from bot.git.repo import Repo

T = TypeVar("T")

_READ: WeakKeyDictionary[Repo, dict[object, dict[str, Any]]] = WeakKeyDictionary()


def read_once(
    repo: Repo, repository: str | None, read: Callable[[Commit, str | None], T]
) -> Callable[[Commit], T]:
    """`read`, whose answers are kept for as long as the repository is."""
    known: dict[str, T] = _READ.setdefault(repo, {}).setdefault((read, repository), {})

    def remembering(commit: Commit) -> T:
        if commit.id not in known:
            known[commit.id] = read(commit, repository)
        return known[commit.id]

    return remembering
