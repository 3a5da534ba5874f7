"""Ancestry questions, answered by generation numbers and so never misled by dates."""

import heapq

from bot.sandbox.gitstore.objects import Store, run_git

LEFT, RIGHT, BOTH = 1, 2, 3


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._parents: dict[str, list[str]] = {}
        self._generations: dict[str, int] = {}

    def preload(self) -> None:
        """For an imported clone: one listing is far cheaper than reading every commit."""
        listing = run_git(self._store.path, "rev-list", "--parents", "--topo-order", "--all")
        for line in reversed(listing.splitlines()):
            self._parents[line[:40]] = line[41:].split()
            self._generation(line[:40])

    def parents(self, sha: str) -> list[str]:
        if sha not in self._parents:
            self._parents[sha] = self._store.commit(sha).parents
        return self._parents[sha]

    def _generation(self, sha: str) -> int:
        known, stack = self._generations, [sha]
        while sha not in known:
            parents = self.parents(stack[-1])
            if missing := [parent for parent in parents if parent not in known]:
                stack += missing
            else:
                known[stack.pop()] = 1 + max((known[parent] for parent in parents), default=0)
        return known[sha]

    def _paint(self, bases: list[str], head: str) -> dict[str, int]:
        """Which side reaches each commit, newest first, until the head's side is used up."""
        colours = dict.fromkeys(bases, LEFT)
        colours[head] = colours.get(head, 0) | RIGHT
        queue = sorted((-self._generation(sha), sha) for sha in colours)
        painted = {}
        while any(colours[sha] == RIGHT for _, sha in queue):
            _, sha = heapq.heappop(queue)
            painted[sha] = colours[sha]
            for parent in self.parents(sha):
                if parent not in colours:
                    heapq.heappush(queue, (-self._generation(parent), parent))
                colours[parent] = colours.get(parent, 0) | colours[sha]
        return painted | {sha: colours[sha] for _, sha in sorted(queue)}

    def between(self, base: str | None, head: str) -> list[str]:
        """`base..head`, oldest first."""
        painted = self._paint([base] if base else [], head)
        return [sha for sha in reversed(painted) if painted[sha] == RIGHT]

    def merge_base(self, base: str, head: str) -> str | None:
        return next((s for s, colour in self._paint([base], head).items() if colour == BOTH), None)

    def contains(self, tip: str, sha: str) -> bool:
        return not self.between(tip, sha)
