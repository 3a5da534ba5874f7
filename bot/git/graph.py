"""The part of a history that has been read, so that a range within it needs no git."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from bot.git.commit import EMPTY_TREE, Commit, by_id, walk


@dataclass(frozen=True)
class Graph:
    """Commits that one commit, the floor, does not reach. It reaches all their other parents."""

    commits: dict[str, Commit] = field(default_factory=dict)
    floor: str = ""

    def with_history(self, commits: dict[str, Commit], floor: str) -> "Graph":
        """They are all that some tips reach and their floor does not."""
        if floor == EMPTY_TREE:
            return self
        if not self.floor or Graph(commits, floor)._excluded([self.floor]):
            return Graph(self.commits | commits, floor)
        return self.with_range(commits.values(), [floor])

    def with_range(self, commits: Collection[Commit], exclude: Collection[str]) -> "Graph":
        """It is left out if it may lie below the floor."""
        is_above = commits and self._excluded(exclude)
        return Graph(self.commits | by_id(commits), self.floor) if is_above else self

    def has(self, ids: Iterable[str]) -> bool:
        return all(sha in self.commits or sha == self.floor for sha in ids)

    def range(self, tips: Sequence[str], exclude: Collection[str]) -> list[Commit] | None:
        """As `Repo.commits`. None if it could reach below the floor."""
        if not self.has(tips) or (excluded := self._excluded(exclude)) is None:
            return None
        return walk(self.commits, tips, excluded)

    def _excluded(self, exclude: Collection[str]) -> set[str] | None:
        """What they reach. None unless they are known, and the floor is among that."""
        if not self.has(exclude):
            return None
        commits, reached, waiting = self.commits, set(), list(exclude)
        while waiting:
            if (sha := waiting.pop()) not in reached:
                reached.add(sha)
                waiting += commits[sha].parents if sha in commits else ()
        return reached if self.floor in reached else None
