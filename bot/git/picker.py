"""Which commits a target still lacks, and the tree after each."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot.git.commit import Span
from bot.git.merge import Merged, merge
from bot.git.presence import find_present
from bot.git.repo import Divergence, Repo
from bot.git.results import Landing, Present, Source


class Part(NamedTuple):
    """What is left to pick of one landing."""

    sources: Sequence[Source]
    # What they must add up to. None if the target has some of the landing in a form of its own.
    total: Span | None


@dataclass
class Picker:
    repo: Repo
    target: Divergence
    start: str
    inherited: Collection[Landing]
    parts: list[Part] = field(default_factory=list)
    present: Present | None = None
    _merges: dict[tuple[Span, str], Merged] = field(default_factory=dict)

    async def select(self, landing: Landing) -> None:
        """Call it for each landing, in order."""
        if found := await self._presence(landing, landing):
            self.present = found
            # With other changes before it, a change that alone does nothing may do something.
            if self.parts and await self._is_idle(landing.span):
                self.parts.append(Part(landing.sources, landing.span))
            return
        kept: list[Source] = []
        total: Span | None = landing.span
        for source in landing.sources:
            # A pull request that was rebased may have been picked in part.
            part = replace(landing, commits=(source.commit,))
            found = await self._presence(part, landing) if part != landing else None
            if not found or not found.commit:
                kept.append(source)
                continue
            self.present = found
            if not await self._is_idle(part.span):
                total = None
            elif kept or self.parts:
                kept.append(source)
        if kept:
            self.parts.append(Part(kept, total))

    async def merges(self, *, draft: bool) -> AsyncIterator[tuple[Source, Merged]]:
        """Each source on top of the last. Only a draft goes on past a conflict."""
        tree, clean = self.start, True
        for sources, total in self.parts:
            before = tree
            for source in sources:
                merged = await self._merge(source.commit.span, tree)
                clean = clean and not merged.conflicts
                if clean and total and source is sources[-1]:
                    # A commit that takes back an earlier one would take the target's own copy of
                    # that with it. What was reviewed is their sum.
                    whole = await self._merge(total, before)
                    merged = merged if whole.conflicts else whole
                yield source, merged
                if not clean and not draft:
                    return
                tree = merged.tree

    async def _presence(self, part: Landing, landing: Landing) -> Present | None:
        merged = await self._merge(part.span, self.start)
        inherited = landing in self.inherited
        return await find_present(self.repo, part, self.target, merged, inherited=inherited)

    async def _is_idle(self, change: Span) -> bool:
        return await self._merge(change, self.start) == Merged(self.start, {})

    async def _merge(self, change: Span, tree: str) -> Merged:
        if (change, tree) not in self._merges:
            self._merges[change, tree] = await merge(self.repo, change, tree)
        return self._merges[change, tree]
