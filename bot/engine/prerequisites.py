"""The search for earlier commits of the trunk after which a pick is clean."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from bot.engine.blame import CommitLine, Failure, contested_regions
from bot.engine.results import NoChain
from bot.git import limits
from bot.git.commit import Commit, Span
from bot.git.diff import edits
from bot.git.errors import TooLarge
from bot.git.merge import Merged, merge, probe
from bot.git.repo import Divergence, Repo
from bot.history.changes import Change
from bot.history.reverts import Timeline

Trial = frozenset[Commit]

# Someone is waiting. Trying commits that touch other lines of the files gets only so many merges.
_BLIND_MERGES = 8
# A trial may grow by so many past the longest chain, since some commits prove to be spare.
_SPARE = 4
# So many commits that cannot be made to apply are replaced by earlier ones.
_DEAD_ENDS = 2


class _Stopped(Exception):
    def __init__(self, limit: NoChain) -> None:
        self.limit = limit


class Search:
    def __init__(
        self, repo: Repo, sources: Sequence[Commit], sides: Divergence, trunk: CommitLine
    ) -> None:
        self.best: list[Commit] = []
        # Conflicts that no earlier commit of the trunk explains.
        self.dead_ends: list[Failure] = []
        self._repo, self._sources, self._tip, self._trunk = repo, sources, sides.branch, trunk
        self._timeline = Timeline(repo, sides.trunk_only, None)
        self._merges: dict[tuple[str, str], Merged] = {}
        self._undone: set[Commit] = set()
        self._budget = limits.SEARCH_MERGES
        self._is_cut_short = False

    async def run(self, report: Callable[[list[Commit]], Awaitable[None]]) -> NoChain | None:
        """Report each chain that is shorter than the last. Gives the limit that it reached."""
        try:
            while not (self.best or self._is_cut_short) and (grown := await self._grow()):
                await self._consider(grown)
            if self.best:
                await report(self.best)
            elif self._is_cut_short:
                return NoChain("length", limits.CHAIN_LENGTH)
            self._budget = min(self._budget, len(self._merges) + _BLIND_MERGES)
            while found := await self._shortest():
                if await self._consider(found):
                    await report(self.best)
                    break
        except _Stopped as stopped:
            return stopped.limit
        return NoChain("length", limits.CHAIN_LENGTH) if self._is_cut_short else None

    async def _grow(self) -> Trial | None:
        """Keep adding the likeliest causes of the first conflict. It may add too many."""
        trial: Trial = frozenset()
        while failure := await self._try(trial):
            hopeless = (each.commit for each in self.dead_ends)
            taken = trial.union(hopeless, self._undone, self._sources)
            room = limits.CHAIN_LENGTH + _SPARE - len(trial)
            # To follow the lines of a sweeping change takes long, and its files tell enough.
            editors = (self._trunk.editing([path], failure.commit)[:1] for path in failure.paths)
            causes = list({commit for each in editors for commit in each} - taken)
            if failure.paths and (not trial or len(causes) <= room):
                regions = await contested_regions(self._repo, failure)
                causes = await self._trunk.blame(regions, failure.commit, passing=taken, enough=1)
            if len(causes) > room:
                self._is_cut_short = True
                return None
            if causes:
                trial = trial.union(causes)
                continue
            self.dead_ends.append(failure)
            if failure.commit not in trial or len(self.dead_ends) > _DEAD_ENDS:
                return None
            trial -= {failure.commit}
        return trial

    async def _consider(self, trial: Trial) -> bool:
        """Drop what it can spare. A commit that has been undone would be refused."""
        self._budget += len(trial) ** 3
        while spare := await self._spare(trial):
            trial -= {spare}
        if len(trial) > limits.CHAIN_LENGTH:
            self._is_cut_short = True
            return False
        chain = sorted(trial, key=self._trunk.place)
        statuses = await self._timeline.statuses(list(map(Change, chain)))
        undone = {change.commit for change, status in statuses.items() if not status.is_intact}
        self._undone |= undone
        self.best = self.best if undone else chain
        return not undone

    async def _spare(self, trial: Trial) -> Commit | None:
        for commit in sorted(trial, key=self._trunk.place, reverse=True):
            if not await self._try(trial - {commit}, thorough=True):
                return commit
        return None

    async def _shortest(self) -> Trial | None:
        """Breadth first, over every commit that touches a file in conflict."""
        longest = len(self.best) - 1 if self.best else limits.CHAIN_LENGTH
        queue: deque[Trial] = deque([frozenset()])
        seen = set(queue)
        while queue:
            trial = queue.popleft()
            if not (failure := await self._try(trial)):
                return trial
            if len(trial) >= longest:
                self._is_cut_short = True
                continue
            options = self._trunk.editing(failure.paths, failure.commit)
            if not self.best and len(options) > _BLIND_MERGES:
                raise _Stopped(NoChain("merges", len(self._merges)))
            options.sort(key=lambda commit: commit not in self.best)
            longer = [trial | {c} for c in options if c not in (*self._undone, *self._sources)]
            queue.extend(each for each in longer if each not in seen)
            seen.update(longer)
            await asyncio.sleep(0)  # Cached merges never wait, and the time-out needs a turn.
        return None

    async def _try(self, trial: Trial, *, thorough: bool = False) -> Failure | None:
        tree = start = (await self._repo.trees([self._tip]))[self._tip]
        for commit in sorted([*trial, *self._sources], key=self._trunk.place):
            if (key := (commit.id, tree)) not in self._merges:
                await self._check_limits(commit, tree)
            try:
                if key not in self._merges:
                    self._merges[key] = await probe(self._repo, commit.span, tree, like=start)
                may_be_renamed = set(self._merges[key].conflicts.values()) - {"content"}
                if may_be_renamed and (thorough or commit in self._sources):
                    self._merges[key] = await merge(self._repo, commit.span, tree)
            except TooLarge:
                return Failure(commit, tree, frozenset())
            if conflicts := self._merges[key].conflicts:
                return Failure(commit, tree, frozenset(conflicts))
            tree = self._merges[key].tree
        return None

    async def _check_limits(self, commit: Commit, onto: str) -> None:
        if len(self._merges) >= self._budget:
            raise _Stopped(NoChain("merges", len(self._merges)))
        (changed,) = await edits(self._repo, [commit.span])
        if len(changed) > limits.SEARCH_FILES and commit not in self._sources:
            # Such as new formatting. It takes seconds to merge, and hardly ever applies.
            (drift,) = await edits(self._repo, [Span(commit.span.old, onto)])
            if len(changed.keys() & drift.keys()) > limits.SEARCH_FILES:
                raise _Stopped(NoChain("files", limits.SEARCH_FILES))
