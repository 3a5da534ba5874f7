"""The ways past a conflict: the one that was asked for, and all that work."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.concurrency import both
from bot.engine.attempt import Attempt
from bot.engine.blame import CommitLine, Failure, contested_regions, in_the_way, regions_on
from bot.engine.prerequisites import Search
from bot.engine.results import Choices, Conflict, Declined, NoChain, Prerequisite, Solution
from bot.engine.reuse import earlier_picks, release_tips
from bot.engine.target import Remainder, Target
from bot.git import limits
from bot.git.commit import Commit, Span, by_id, first_parents
from bot.git.diff import size_of
from bot.git.errors import ShallowHistory, TooLarge
from bot.git.merge import merge
from bot.git.repo import Divergence
from bot.history.changes import Change
from bot.history.sources import Landing, Project

# Prerequisites are much larger with so many times the change's lines, and at least so many lines.
_MUCH_LARGER_TIMES, _MUCH_LARGER_LINES = 5, 100
# Past so many commits on one side, no more are looked for.
_NAMED = 3
_RECENT = 300
_BEST_FIRST = ("reuse", "adapt", "prerequisites")


async def fetch_ahead(target: Target, source: Landing) -> None:
    """The trees that a search would read. They can come while the target's own are looked at."""
    repo = target.repo
    if (await merge(repo, source.span, target.tip)).conflicts:
        line = first_parents(by_id((await target.sides()).trunk_only), source.commits[-1].id)
        for part in _stages(line[-limits.SEARCH_COMMITS :]):
            await repo.trees(end for commit in part for end in commit.span)


def _stages(line: Sequence[Commit]) -> list[Sequence[Commit]]:
    """To fetch a very long history may take all the time that there is, so its end comes first."""
    return [line[-_RECENT:], line] if len(line) > 10 * _RECENT else [line]


@dataclass
class Solver:
    # The plain pick, which conflicts.
    plain: Attempt
    onto: str
    # The landing that was asked for. The others are its prerequisites.
    source: Landing
    project: Project
    # Its commits that the target lacks.
    trunk: Sequence[Commit]

    _found: Conflict = field(init=False)
    _solutions: list[Solution] = field(init=False)

    async def as_asked(self, choices: Choices) -> Attempt | Declined | None:
        declined: Declined | None = None
        if choices.reuse:
            tips = await release_tips(self.plain.repo, self.project, self.onto)
            named = [(name, tip) for name, tip in tips if name == choices.reuse]
            found = await self._reused(named, choices.adapt) if named else "no such branch"
            if isinstance(found, Attempt):
                return found
            declined = found
        if choices.adapt:
            return await self._adapted() or declined or "does not fit"
        return declined

    async def solve(self, conflict: Conflict, upstream: Divergence) -> Conflict:
        """What has been found when the time is up is the answer."""
        self._found, self._solutions = replace(conflict, limit=NoChain("exhausted")), []
        try:
            async with asyncio.timeout(limits.SEARCH_SECONDS):
                await both(self._fit(), self._trace(upstream))
        except TimeoutError:
            self._found = replace(self._found, limit=NoChain("seconds", limits.SEARCH_SECONDS))
        solutions = sorted(self._solutions, key=lambda each: _BEST_FIRST.index(each.kind))
        found = replace(self._found, solutions=tuple(solutions))
        if found.prerequisites:
            return replace(found, limit=None, collision=None)
        return replace(found, limit=None) if found.collision else found

    async def _fit(self) -> None:
        if adapted := await self._adapted():
            await self._offer("adapt", adapted)
        tips = await release_tips(self.plain.repo, self.project, self.onto)
        # Another branch's history is no reason to fail.
        with suppress(ShallowHistory, TooLarge):
            if isinstance(reused := await self._reused(tips, may_adapt=False), Attempt):
                await self._offer("reuse", reused)

    async def _trace(self, sides: Divergence) -> None:
        """Name the commits on the contested lines, and only then search for a chain."""
        assert self.plain.failed
        repo, (commit, tree, merged) = self.plain.repo, self.plain.failed
        failure = Failure(commit, tree, frozenset(merged.conflicts))
        sources, known = [each.commit for each in self.plain.sources], by_id(sides.trunk_only)
        newest = next((each.id for each in reversed(sources) if each.id in known), sides.trunk)
        line, regions = first_parents(known, newest), await contested_regions(repo, failure)

        async def on_trunk() -> CommitLine:
            for part in _stages(line):
                trunk = await CommitLine.read(repo, part)
                found = await trunk.blame(regions, commit, passing=sources, enough=_NAMED)
                self._found = replace(self._found, on_trunk=tuple(found))
            return trunk

        async def on_target() -> CommitLine:
            own = await CommitLine.read(repo, first_parents(by_id(sides.branch_only), self.onto))
            found = await own.blame(await regions_on(repo, failure, self.onto), enough=_NAMED)
            self._found = replace(self._found, on_target=tuple(found))
            return own

        own, trunk = await both(on_target(), on_trunk())
        search = Search(repo, sources, sides, trunk)
        limit = await search.run(lambda chain: self._offer_chain(chain, sides))
        if not limit and len(line) > len(trunk.commits):
            limit = NoChain("commits", limits.SEARCH_COMMITS)
        self._found = replace(self._found, limit=limit or self._found.limit)
        if search.best:
            return
        in_way = list(self._found.on_target)
        # It may be a prerequisite that collides.
        for failure in () if in_way else search.dead_ends:
            regions = await regions_on(repo, failure, self.onto)
            if in_way := await own.blame(regions, enough=1):
                break
        if in_way:
            collision = await in_the_way(repo, in_way, trunk.editing(regions)[::-1])
            self._found = replace(self._found, collision=collision)

    async def _offer_chain(self, chain: Sequence[Commit], sides: Divergence) -> None:
        """The proof is by the very merges that a pick would make."""
        changes = list(map(Change, chain))
        landings = [Landing((each.commit,), "", each.number) for each in changes]
        parts = [*(Remainder(each, each.sources) for each in landings), *self.plain.parts]
        place = {commit.id: index for index, commit in enumerate(sides.trunk_only)}
        parts.sort(key=lambda part: place.get(part.landing.commits[-1].id, len(place)))
        attempt = await replace(self.plain, parts=parts, draft=False).run()
        if not attempt.failed:
            needed = [
                Prerequisite(c.commit, c.number, c.title, *await size_of(attempt.repo, c.span))
                for c in changes
            ]
            await self._offer("prerequisites", attempt, tuple(needed))

    async def _adapted(self) -> Attempt | None:
        attempt = await replace(self.plain, may_adapt=True, draft=False).run()
        return attempt if await attempt.is_solution() else None

    async def _reused(self, tips: Sequence[tuple[str, str]], may_adapt: bool) -> Attempt | Declined:
        declined: Declined = "no pick there"
        picks = earlier_picks(
            self.plain.repo, self.project, self.source, self.onto, tips, self.trunk
        )
        async with aclosing(picks):
            async for pick in picks:
                reuse = (self.source, pick)
                attempt = replace(self.plain, reuse=reuse, may_adapt=may_adapt, draft=False)
                if await (await attempt.run()).is_solution():
                    return attempt
                declined = "pick conflicts"
        return declined

    async def _offer(
        self,
        kind: Literal["reuse", "adapt", "prerequisites"],
        attempt: Attempt,
        chain: tuple[Prerequisite, ...] = (),
    ) -> None:
        size = await size_of(attempt.repo, Span(attempt.start, attempt.tree))
        own = await size_of(attempt.repo, self.source.span)
        needed = sum(each.additions + each.deletions for each in chain)
        most = max(_MUCH_LARGER_LINES, _MUCH_LARGER_TIMES * (own.additions + own.deletions))
        new = Solution(kind, attempt.tree, *size, await attempt.altered(), chain, needed > most)
        self._solutions = [*(each for each in self._solutions if each.kind != kind), new]
