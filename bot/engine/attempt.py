"""One try at merging a pick's sources onto the target: plainly, adapted, or by an earlier pick."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from bot.engine.adapt import adapt
from bot.engine.exact import as_text, mismatch, shorten
from bot.engine.results import Altered
from bot.engine.reuse import EarlierPick
from bot.engine.target import Remainder
from bot.engine.without import trimmed
from bot.git.commit import Commit, Span
from bot.git.diff import edits, patches, readable
from bot.git.merge import Merged, merge
from bot.git.repo import Repo
from bot.history.changes import is_code, is_release_notes, is_test
from bot.history.sources import Landing, SourceCommit


class Step(NamedTuple):
    """One commit to make. It has several sources only if it reuses a pick of them all."""

    sources: Sequence[SourceCommit]
    before: str
    after: str


@dataclass
class Attempt:
    repo: Repo
    # The target's tree.
    start: str
    parts: Sequence[Remainder]
    without: frozenset[str] = frozenset()
    may_adapt: bool = False
    # A landing, and the pick to apply in its place.
    reuse: tuple[Landing, EarlierPick] | None = None
    # Go on past a conflict.
    draft: bool = False

    steps: list[Step] = field(default_factory=list, init=False)
    # The first source that conflicts, the tree that it was merged onto, and that merge.
    failed: tuple[Commit, str, Merged] | None = field(default=None, init=False)
    conflicts: dict[str, str] = field(default_factory=dict, init=False)
    _is_adapted: bool = field(default=False, init=False)
    # By path, the reason.
    _left_out: dict[str, str] = field(default_factory=dict, init=False)
    _rows: list[str] = field(default_factory=list, init=False)

    @property
    def tree(self) -> str:
        return self.steps[-1].after if self.steps else self.start

    @property
    def sources(self) -> tuple[SourceCommit, ...]:
        return tuple(source for part in self.parts for source in part.sources)

    async def run(self) -> Self:
        for part in self.parts:
            if self.failed and not self.draft:
                break
            if self.reuse and part.landing == self.reuse[0]:
                await self._apply_reused(part, self.reuse[1])
            else:
                await self._apply(part)
        return self

    async def is_solution(self) -> bool:
        """Tests and release notes are no fix, if the code that they are about is left out."""
        if self.failed or self.tree == self.start:
            return False
        (made,) = await edits(self.repo, [Span(self.start, self.tree)])
        if any(map(is_code, made)) or not any(map(is_code, self._left_out)):
            return True
        return not any(is_test(path) or is_release_notes(path) for path in made)

    async def intended(self) -> list[Span]:
        """The changes whose lines it is meant to have."""
        paths = self.without.union(self._left_out)
        return [
            await trimmed(self.repo, span, paths)
            for landing, *_ in self.parts
            for span in (
                self.reuse[1].spans if self.reuse and landing == self.reuse[0] else [landing.span]
            )
        ]

    async def altered(self) -> Altered | None:
        if not (self.without or self._is_adapted or self.reuse):
            return None
        sources = [part.landing.span for part in self.parts]
        changed = {path for each in await edits(self.repo, sources) for path in each}
        reasons = dict.fromkeys(self.without & changed, "as asked") | self._left_out
        rows, left_out = list(self._rows), list(reasons)
        if self.reuse or self._is_adapted:
            kept = [await trimmed(self.repo, span, reasons) for span in sources]
            if wrong := await mismatch(self.repo, Span(self.start, self.tree), kept):
                rows = [*wrong.difference.split("\n"), *rows]
                (made,) = await edits(self.repo, [Span(self.start, self.tree)])
                left_out += [p for p in changed - made.keys() if readable(p) in wrong.missing]
        for patch in await patches(self.repo, sources, reasons) if reasons else ():
            for path, file in patch.items():
                rows += [f"@@ {path}: left out, {reasons[path]} @@", *as_text(file.lines)]
        reused = self.reuse[1].reused if self.reuse else None
        if not (left_out or self._is_adapted or reused):
            return None
        names = tuple(sorted(map(readable, left_out)))
        return Altered(self._is_adapted, reused, names, shorten(rows))

    async def _apply(self, part: Remainder) -> None:
        start = self.tree
        for source in part.sources:
            before = self.tree
            merged = await self._merge(source.commit.span, before, may_adapt=self.may_adapt)
            if merged.conflicts:
                self._fail(source.commit, before, merged)
            elif part.adds_up and not self.failed and source is part.sources[-1]:
                # A commit that takes back an earlier one would take the target's own copy of
                # that with it. What was reviewed is their sum.
                whole = await self._merge(part.landing.span, start, may_adapt=False)
                merged = merged if whole.conflicts or self._is_adapted else whole
            if merged.conflicts or merged.tree != before:
                self.steps.append(Step([source], before, merged.tree))
            if self.failed and not self.draft:
                return

    async def _apply_reused(self, part: Remainder, pick: EarlierPick) -> None:
        before = tree = self.tree
        for span in pick.spans:
            merged = await self._merge(span, tree, may_adapt=True)
            if merged.conflicts:
                return self._fail(part.sources[0].commit, tree, merged)
            tree = merged.tree
        if tree != before:
            self.steps.append(Step(part.sources, before, tree))

    async def _merge(self, change: Span, onto: str, *, may_adapt: bool) -> Merged:
        change = await trimmed(self.repo, change, self.without)
        merged = await merge(self.repo, change, onto)
        may_adapt = may_adapt and bool(merged.conflicts)
        if may_adapt and (adapted := await adapt(self.repo, change, merged, onto)):
            self._is_adapted = True
            self._left_out |= adapted.left_out
            self._rows += adapted.rows
            return Merged(adapted.tree, {})
        return merged

    def _fail(self, commit: Commit, onto: str, merged: Merged) -> None:
        self.failed = self.failed or (commit, onto, merged)
        self.conflicts = merged.conflicts | self.conflicts
