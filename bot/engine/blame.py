"""The commits on either side of a conflict that touched the contested lines."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from bot.concurrency import paced
from bot.git import limits
from bot.git.commit import Commit, Span
from bot.git.compare import same_change
from bot.git.diff import (
    Edit,
    FilePatch,
    Region,
    before,
    edits,
    file_patches,
    inverse,
    meeting,
    patches,
    touches,
    trace_back,
)
from bot.git.repo import Repo
from bot.history.changes import Change
from bot.history.origin import Tracer

# By path. With no region, as for a binary file, any change to the file counts.
Regions = dict[str, list[Region]]

_UNTOUCHED = FilePatch()
# So many versions of each file are compared at first, and twice as many each time after that.
_FIRST_VERSIONS = 6


@dataclass(frozen=True)
class Failure:
    """A commit did not apply to a tree."""

    commit: Commit
    onto: str
    paths: frozenset[str]


class CommitLine:
    """Commits that follow one another on a branch, with the files that they changed."""

    def __init__(self, repo: Repo, commits: Sequence[Commit]) -> None:
        self._repo = repo
        self.commits = commits
        self._position = {commit.id: index for index, commit in enumerate(commits)}
        self._edits: dict[str, list[tuple[Commit, Edit]]] = defaultdict(list)

    @classmethod
    async def read(cls, repo: Repo, commits: Sequence[Commit]) -> Self:
        line = cls(repo, commits[-limits.SEARCH_COMMITS :])
        changes = await edits(repo, [commit.span for commit in line.commits])
        async for commit, changed in paced(zip(line.commits, changes, strict=True)):
            for path, edit in changed.items():
                line._edits[path].append((commit, edit))
        return line

    def place(self, commit: Commit | None) -> int:
        """One that is not on the line comes last."""
        return self._position.get(commit.id if commit else "", len(self.commits))

    def editing(self, paths: Iterable[str], until: Commit | None = None) -> list[Commit]:
        """Newest first."""
        return self._newest_first(c for path in paths for c, _ in self._versions(path, until))

    async def blame(
        self,
        regions: Regions,
        until: Commit | None = None,
        *,
        passing: Collection[Commit] = (),
        enough: int,
    ) -> list[Commit]:
        """For each region the last commit that touched it, newest first, until there are `enough`.

        Old files have many versions, so only as many are compared as it takes.
        """
        versions = {path: each for path in regions if (each := self._versions(path, until))}
        regions = await self._ever_touched(regions, versions)
        found: set[Commit] = set()
        count = _FIRST_VERSIONS
        while regions and len(found) < enough:
            batch = {path: versions[path][:count] for path in regions}
            diffs = await file_patches(self._repo, (e for each in batch.values() for _, e in each))
            async for path, commit, edit in paced((p, *v) for p in batch for v in batch[p]):
                if path not in regions:
                    continue
                hunks, rest = diffs[edit].hunks, regions[path]
                if commit not in passing:
                    rest = [region for region in rest if hunks and not touches(hunks, [region])]
                    if not rest or len(rest) < len(regions[path]):
                        found.add(commit)
                regions[path] = trace_back(hunks, rest)
                del versions[path][0]
                if not versions[path] or not (rest or commit in passing):
                    del regions[path]
            count *= 2
        return self._newest_first(found)

    async def _ever_touched(
        self, regions: Regions, versions: dict[str, list[tuple[Commit, Edit]]]
    ) -> Regions:
        """One diff of a file's ends saves following lines through all of its versions in vain."""
        ends = {
            path: Edit(each[-1][1].old, each[0][1].new)
            for path, each in versions.items()
            if regions[path] and len(each) > _FIRST_VERSIONS
        }
        diffs = await file_patches(self._repo, ends.values())
        found = {path: regions[path] for path in versions}
        for path, edit in ends.items():
            if hunks := diffs[edit].hunks:
                found[path] = [region for region in regions[path] if touches(hunks, [region])]
                if not found[path]:
                    del found[path]
        return found

    def _versions(self, path: str, until: Commit | None) -> list[tuple[Commit, Edit]]:
        end = self.place(until)
        return [each for each in reversed(self._edits[path]) if self.place(each[0]) < end]

    def _newest_first(self, commits: Iterable[Commit]) -> list[Commit]:
        return sorted(set(commits), key=self.place, reverse=True)


async def contested_regions(repo: Repo, failure: Failure) -> Regions:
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
    found: Regions = {}
    for path in paths:
        drift = inverse(ours.get(path, _UNTOUCHED).hunks)
        edited = before(theirs.get(path, _UNTOUCHED).hunks)
        shared = [
            (max(start, drift[index].new_start), min(end, drift[index].new_end))
            for start, end in edited
            for index in meeting(drift, start, end)
        ]
        if shared or path in failure.paths or (path in ours and not (drift and edited)):
            found[path] = shared or edited
    return found


async def regions_on(repo: Repo, failure: Failure, tip: str) -> Regions:
    """The contested lines, as they are numbered at the target's tip."""
    regions = await contested_regions(repo, failure)
    (drift,) = await patches(repo, [Span(failure.commit.span.old, tip)], regions)
    return {
        path: trace_back(inverse(drift.get(path, _UNTOUCHED).hunks), lines)
        for path, lines in regions.items()
    }


async def in_the_way(repo: Repo, own: Sequence[Commit], trunk: Sequence[Commit]) -> Commit:
    """Of the target's commits. A true copy of a trunk commit brings the two sides closer."""
    picks = list(map(Change, own if own[1:] else ()))
    tracer = await Tracer.of(repo, list(map(Change, trunk if picks else ())), None)
    origins = await tracer.trace(picks, among=())
    for pick in picks:
        sources = origins[pick].sources if pick in origins else ()
        if len(sources) != 1 or not await same_change(repo, sources[0].span, pick.span):
            return pick.commit
    return own[0]
