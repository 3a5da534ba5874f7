"""The commits on either side that may be the cause of a conflict, likeliest first."""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.engine.results import Chain, Collision, NoChain, Prerequisite, Remedy
from bot.git import limits
from bot.git.commit import Commit, Span, by_id, first_parents
from bot.git.compare import same_change
from bot.git.diff import (
    Edits,
    FilePatch,
    Patch,
    Region,
    before,
    edits,
    inverse,
    patches,
    size_of,
    touches,
    trace_back,
)
from bot.git.errors import TooLarge
from bot.git.merge import Merged, merge, probe
from bot.git.repo import Divergence, Repo
from bot.history.changes import Change
from bot.history.origin import Tracer
from bot.history.reverts import Timeline

_UNTOUCHED = FilePatch((), ())

Trial = frozenset[Commit]

# Someone is waiting. With an answer in hand, looking for a better one gets only so many merges.
_MERGES_TO_IMPROVE = 60


@dataclass(frozen=True)
class Failure:
    """A commit did not apply to a tree."""

    commit: Commit
    onto: str
    paths: frozenset[str]


@dataclass(frozen=True)
class Suspects:
    """Each newest first."""

    same_lines: list[Commit]
    same_files: list[Commit]


class CommitLine:
    """Commits that follow one another on a branch, with what they changed."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], changes: Sequence[Edits]) -> None:
        self._repo = repo
        self.commits = commits
        self.changes = {commit.id: paths for commit, paths in zip(commits, changes, strict=True)}
        self._patches: dict[str, dict[str, FilePatch]] = {}

    @classmethod
    async def read(cls, repo: Repo, commits: Sequence[Commit]) -> "CommitLine":
        return cls(repo, commits, await edits(repo, [commit.span for commit in commits]))

    async def blame(self, regions: dict[str, list[Region]], end: int | None = None) -> Suspects:
        """Which of the commits before `end` touched these regions, or at least their files."""
        await self._read_patches(regions)
        regions, found = dict(regions), Suspects([], [])
        for commit in reversed(self.commits[:end]):
            if not (paths := regions.keys() & self.changes[commit.id].keys()):
                continue
            hit = False
            for path in paths:
                hunks = self._patches[path][commit.id].hunks
                # Without lines to go by (a binary file, a mode), any change to the file counts.
                hit |= not hunks or not regions[path] or touches(hunks, regions[path])
                regions[path] = trace_back(hunks, regions[path])
            (found.same_lines if hit else found.same_files).append(commit)
            await asyncio.sleep(0)  # Nothing here waits, and the time-out needs a turn.
        return found

    async def _read_patches(self, paths: Collection[str]) -> None:
        new = set(paths).difference(self._patches)
        commits = [commit for commit in self.commits if not new.isdisjoint(self.changes[commit.id])]
        found = await patches(self._repo, [commit.span for commit in commits], new)
        for path in new:
            self._patches[path] = {
                commit.id: patch[path]
                for commit, patch in zip(commits, found, strict=True)
                if path in patch
            }


async def contested_regions(repo: Repo, failure: Failure) -> dict[str, list[Region]]:
    """The lines of the commit's parent that both the commit and the target change."""
    span = failure.commit.span
    paths = set(failure.paths)
    (changed,) = await edits(repo, [span])
    # A file in conflict may have had another name, on the trunk or before this very commit.
    if not paths <= changed.keys():
        paths.update(changed)
    elif not all(changed[path].old.exists for path in paths):
        paths.update(path for path, edit in changed.items() if not edit.new.exists)
    theirs, ours = await patches(repo, [span, Span(span.old, failure.onto)], paths)
    return {path: _contested(theirs, ours, path) for path in paths}


async def regions_on(repo: Repo, failure: Failure, tip: str) -> dict[str, list[Region]]:
    """The contested lines, as they are numbered at the target's tip."""
    regions = await contested_regions(repo, failure)
    (drift,) = await patches(repo, [Span(tip, failure.commit.span.old)], regions)
    return {
        path: trace_back(drift.get(path, _UNTOUCHED).hunks, lines)
        for path, lines in regions.items()
    }


def _contested(theirs: Patch, ours: Patch, path: str) -> list[Region]:
    drift = inverse(ours.get(path, _UNTOUCHED).hunks)
    edited = before(theirs.get(path, _UNTOUCHED).hunks)
    return [region for region in edited if touches(drift, [region])] or edited


class _OutOfMerges(Exception):
    pass


async def find_remedy(repo: Repo, sources: Sequence[Commit], target: Divergence) -> Remedy:
    """`target.trunk_only` is the history that the sources come from."""
    known = by_id(target.trunk_only)
    newest = next((commit.id for commit in reversed(sources) if commit.id in known), target.trunk)
    line = first_parents(known, newest)
    search: _Search | None = None
    limit = NoChain("exhausted")
    try:
        async with asyncio.timeout(limits.SEARCH_SECONDS):
            trunk = await CommitLine.read(repo, line[-limits.SEARCH_COMMITS :])
            search = _Search(repo, sources, target, trunk)
            await search.run()
        if search.cut_short:
            limit = NoChain("length", limits.CHAIN_LENGTH)
        elif len(line) > limits.SEARCH_COMMITS:
            limit = NoChain("commits", limits.SEARCH_COMMITS)
    except TimeoutError:
        limit = NoChain("seconds", limits.SEARCH_SECONDS)
    except _OutOfMerges:
        limit = NoChain("merges", limits.SEARCH_MERGES)
    if search and search.best and await _applies(repo, search.ordered(search.best), target.branch):
        needed = [commit for commit in search.ordered(search.best) if commit in search.best]
        return Chain(tuple([await _measure(repo, commit) for commit in needed]))
    return Collision(search.collision) if search and search.collision else limit


class _Search:
    def __init__(
        self, repo: Repo, sources: Sequence[Commit], target: Divergence, trunk: CommitLine
    ) -> None:
        self.best: Trial | None = None
        self.collision: Commit | None = None
        self.cut_short = False
        self._repo, self._sources, self._target, self._trunk = repo, sources, target, trunk
        self._position = {commit.id: index for index, commit in enumerate(trunk.commits)}
        self._merges: dict[tuple[str, str], Merged] = {}
        self._suspects: dict[Failure, Suspects] = {}
        self._timeline = Timeline(repo, target.trunk_only, None)
        self._in_effect: dict[str, bool] = {}
        self._budget = limits.SEARCH_MERGES

    async def run(self) -> None:
        grown = await self._grow()
        found = await self._prune(grown) if grown else None
        if found and len(found) <= limits.CHAIN_LENGTH:
            self.best = found
        elif found:
            self.cut_short = True
        else:
            self.collision = await self._find_collision()
        answered = bool(found or self.collision)
        if answered:
            self._budget = len(self._merges) + _MERGES_TO_IMPROVE
        try:
            longest = len(self.best) - 1 if self.best else limits.CHAIN_LENGTH
            if shorter := await self._shortest(longest):
                self.best = await self._prune(shorter)
        except _OutOfMerges:
            if not answered:
                raise

    def ordered(self, trial: Trial) -> list[Commit]:
        return sorted([*trial, *self._sources], key=self._place)

    def _place(self, commit: Commit) -> int:
        return self._position.get(commit.id, len(self._position))

    async def _grow(self) -> Trial | None:
        """Keep adding the likeliest cause of the first conflict. Quick, but not always shortest."""
        trial: Trial = frozenset()
        hopeless: set[Commit] = set()
        while failure := await self._try(trial):
            if len(trial) > 3 * limits.CHAIN_LENGTH:
                self.cut_short = True
                return None
            if options := await self._options(failure, trial | hopeless):
                trial |= {options[0]}
            elif failure.commit in trial:
                hopeless.add(failure.commit)
                trial -= {failure.commit}
            else:
                return None
        return trial

    async def _prune(self, trial: Trial) -> Trial:
        self._budget += len(trial) ** 3
        while True:
            for commit in sorted(trial, key=self._place, reverse=True):
                if not await self._try(trial - {commit}):
                    trial -= {commit}
                    break
            else:
                return trial

    async def _shortest(self, longest: int) -> Trial | None:
        """Breadth first, over every commit that touches a file in conflict."""
        queue: deque[Trial] = deque([frozenset()])
        seen = set(queue)
        while queue:
            trial = queue.popleft()
            if not (failure := await self._try(trial)):
                return trial
            if len(trial) >= longest:
                self.cut_short = True
                continue
            longer = [trial | {option} for option in await self._options(failure, trial)]
            queue.extend(each for each in longer if each not in seen)
            seen.update(longer)
            await asyncio.sleep(0)  # Cached merges never wait, and the time-out needs a turn.
        return None

    async def _try(self, trial: Trial) -> Failure | None:
        tip = self._target.branch
        tree = start = (await self._repo.trees([tip]))[tip]
        for commit in self.ordered(trial):
            if (key := (commit.id, tree)) not in self._merges:
                if len(self._merges) >= self._budget:
                    raise _OutOfMerges
                try:
                    self._merges[key] = await probe(self._repo, commit.span, tree, like=start)
                except TooLarge:
                    return Failure(commit, tree, frozenset())
            if conflicts := self._merges[key].conflicts:
                return Failure(commit, tree, frozenset(conflicts))
            tree = self._merges[key].tree
        return None

    async def _options(self, failure: Failure, taken: Trial) -> list[Commit]:
        if not failure.paths:
            return []
        if failure not in self._suspects:
            regions = await contested_regions(self._repo, failure)
            self._suspects[failure] = await self._trunk.blame(regions, self._place(failure.commit))
        suspects = self._suspects[failure]
        usable = await self._usable([*suspects.same_lines, *suspects.same_files])
        return [commit for commit in usable if commit not in taken]

    async def _usable(self, commits: Sequence[Commit]) -> list[Commit]:
        """Never advise a commit that would be refused, having been undone."""
        new = [Change(commit) for commit in commits if commit.id not in self._in_effect]
        for change, status in (await self._timeline.statuses(new)).items():
            self._in_effect[change.id] = status.is_intact
        return [c for c in commits if self._in_effect[c.id] and c not in self._sources]

    async def _find_collision(self) -> Commit | None:
        """The target's own commit on the contested lines."""
        own = first_parents(by_id(self._target.branch_only), self._target.branch)
        branch = await CommitLine.read(self._repo, own[-limits.SEARCH_COMMITS :])
        found = [
            await branch.blame(await regions_on(self._repo, failure, self._target.branch))
            for failure in self._first_failures()
        ]
        on_lines = [commit for suspects in found for commit in suspects.same_lines]
        # A true copy of an earlier trunk commit brings the two sides closer, not apart.
        picks = [Change(commit) for commit in dict.fromkeys(on_lines)]
        tracer = await Tracer.of(self._repo, list(map(Change, self._trunk.commits)), None)
        origins = await tracer.trace(picks, among=())
        for pick in picks:
            sources = origins[pick].sources if pick in origins else ()
            if len(sources) != 1 or not await same_change(self._repo, sources[0].span, pick.span):
                return pick.commit
        return next(iter(on_lines), None)

    def _first_failures(self) -> list[Failure]:
        """The first way in which the pick failed, and each commit that was tried for it."""
        return list({each.commit: each for each in reversed(self._suspects)}.values())[::-1]


async def _applies(repo: Repo, commits: Sequence[Commit], onto: str) -> bool:
    """The proof, by the very merges that a pick would make."""
    for commit in commits:
        merged = await merge(repo, commit.span, onto)
        if merged.conflicts:
            return False
        onto = merged.tree
    return True


async def _measure(repo: Repo, commit: Commit) -> Prerequisite:
    change = Change(commit)
    return Prerequisite(commit, change.number, change.title, *await size_of(repo, commit.span))
