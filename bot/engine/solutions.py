"""The ways past a conflict: the one that was asked for, and all that work."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal

from bot.engine.attempt import Attempt
from bot.engine.prerequisites import find_remedy
from bot.engine.results import Chain, Choices, Collision, Conflict, Declined, Prerequisite, Solution
from bot.engine.reuse import earlier_picks, release_tips
from bot.engine.target import Remainder
from bot.git.commit import Span
from bot.git.diff import size_of
from bot.git.repo import Divergence
from bot.history.sources import Landing, Project

# Prerequisites are much larger with so many times the change's lines, and at least so many lines.
_MUCH_LARGER_TIMES, _MUCH_LARGER_LINES = 5, 100


@dataclass
class Solver:
    # The plain pick, which conflicts.
    plain: Attempt
    onto: str
    # The landing that was asked for. The others are its prerequisites.
    source: Landing
    project: Project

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
        repo, solutions = self.plain.repo, []
        reused = await self._reused(await release_tips(repo, self.project, self.onto), False)
        if isinstance(reused, Attempt):
            solutions.append(await self._solution("reuse", reused))
        if adapted := await self._adapted():
            solutions.append(await self._solution("adapt", adapted))
        remedy = await find_remedy(repo, [each.commit for each in conflict.sources], upstream)
        if isinstance(remedy, Chain):
            chained = await self._after(remedy.prerequisites, upstream).run()
            if not chained.failed:
                solutions.append(
                    await self._solution("prerequisites", chained, remedy.prerequisites)
                )
        elif isinstance(remedy, Collision):
            conflict = replace(conflict, collision=remedy.commit, on_target=(remedy.commit,))
        else:
            conflict = replace(conflict, limit=remedy)
        return replace(conflict, solutions=tuple(solutions))

    async def _adapted(self) -> Attempt | None:
        attempt = await replace(self.plain, may_adapt=True, draft=False).run()
        return attempt if await attempt.is_solution() else None

    async def _reused(self, tips: Sequence[tuple[str, str]], may_adapt: bool) -> Attempt | Declined:
        declined: Declined = "no pick there"
        picks = earlier_picks(self.plain.repo, self.project, self.source, self.onto, tips)
        async with aclosing(picks):
            async for pick in picks:
                reuse = (self.source, pick)
                attempt = replace(self.plain, reuse=reuse, may_adapt=may_adapt, draft=False)
                if await (await attempt.run()).is_solution():
                    return attempt
                declined = "pick conflicts"
        return declined

    def _after(self, chain: Sequence[Prerequisite], upstream: Divergence) -> Attempt:
        landings = [Landing((each.commit,), "", each.number) for each in chain]
        parts = [*(Remainder(each, each.sources) for each in landings), *self.plain.parts]
        place = {commit.id: index for index, commit in enumerate(upstream.trunk_only)}
        parts.sort(key=lambda part: place.get(part.landing.commits[-1].id, len(place)))
        return replace(self.plain, parts=parts, draft=False)

    async def _solution(
        self,
        kind: Literal["reuse", "adapt", "prerequisites"],
        attempt: Attempt,
        chain: tuple[Prerequisite, ...] = (),
    ) -> Solution:
        size = await size_of(attempt.repo, Span(attempt.start, attempt.tree))
        own = await size_of(attempt.repo, self.source.span)
        needed = sum(each.additions + each.deletions for each in chain)
        most = max(_MUCH_LARGER_LINES, _MUCH_LARGER_TIMES * (own.additions + own.deletions))
        return Solution(kind, attempt.tree, *size, await attempt.altered(), chain, needed > most)
