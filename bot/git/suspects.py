"""The commits on either side that may be the cause of a conflict, likeliest first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.git import blame
from bot.git.commit import Commit, Span
from bot.git.diffs import Edits, FilePatch, Patch, edits, patches
from bot.git.repo import Repo

_UNTOUCHED = FilePatch((), ())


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


class Line:
    """Commits that follow one another on a branch, with what they changed."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], changes: Sequence[Edits]) -> None:
        self._repo = repo
        self.commits = commits
        self.changes = {commit.id: paths for commit, paths in zip(commits, changes, strict=True)}
        self._patches: dict[str, dict[str, FilePatch]] = {}

    @classmethod
    async def read(cls, repo: Repo, commits: Sequence[Commit]) -> "Line":
        return cls(repo, commits, await edits(repo, [commit.span for commit in commits]))

    async def blame(
        self, regions: dict[str, list[blame.Region]], end: int | None = None
    ) -> Suspects:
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
                hit |= not hunks or not regions[path] or blame.touches(hunks, regions[path])
                regions[path] = blame.trace_back(hunks, regions[path])
            (found.same_lines if hit else found.same_files).append(commit)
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


async def contested_regions(repo: Repo, failure: Failure) -> dict[str, list[blame.Region]]:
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


async def regions_on(repo: Repo, failure: Failure, tip: str) -> dict[str, list[blame.Region]]:
    """The contested lines, as they are numbered at the target's tip."""
    regions = await contested_regions(repo, failure)
    (drift,) = await patches(repo, [Span(tip, failure.commit.span.old)], regions)
    return {
        path: blame.trace_back(drift.get(path, _UNTOUCHED).hunks, lines)
        for path, lines in regions.items()
    }


def _contested(theirs: Patch, ours: Patch, path: str) -> list[blame.Region]:
    drift = blame.inverse(ours.get(path, _UNTOUCHED).hunks)
    edited = blame.before(theirs.get(path, _UNTOUCHED).hunks)
    return [region for region in edited if blame.touches(drift, [region])] or edited
