"""An index of a stretch of one branch: which commits edit a file, and which name a change."""

import asyncio
import copy
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

from bot.concurrency import paced
from bot.git.commit import Commit, Span, by_id, descendants, walk
from bot.git.diff import Edit, Edits, edits, find_renames
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, runs_of
from bot.history.readings import read_once
from bot.history.references import Name

# To prepare more commits for git would keep webhooks waiting.
_AT_ONCE = 5000


class Step(NamedTuple):
    commit: Commit
    # From the commit before it on the way, which for a merge may be its second parent.
    span: Span
    # It comes from another parent than the first.
    merged_in: bool = False


class _Words(NamedTuple):
    title: Name
    says_undo: bool
    reverts: tuple[Name, ...]
    relands: Name | None


def _read(commit: Commit, repository: str | None) -> _Words:
    message = commit.message
    return _Words(
        references.title_name(message),
        references.says_undo(message),
        tuple(references.reverted_names(message, repository)),
        references.relanded_name(message),
    )


class Stretch:
    """A position is a place on the first-parent line. What a merge brings has that merge's."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], repository: str | None) -> None:
        self.repo, self.repository = repo, repository
        self._commits = walk(by_id(commits), [commits[-1].id])
        self.runs = list(runs_of(self._commits))
        self.steps = [Step(commit, commit.span) for commit, _ in self.runs]
        self.end = len(self.runs) - 1
        self.positions = {
            each.id: index
            for index, (commit, brought) in enumerate(self.runs)
            for each in (commit, *brought)
        }
        self._words = read_once(repo, repository, _read)
        # Where a title speaks of undoing something.
        self.undoing = {
            index
            for index, (commit, brought) in enumerate(self.runs)
            if self._words(commit).says_undo
            or (brought and all(self._words(each).says_undo for each in brought))
        }
        self._claims = self._read_claims()
        self.naming_any = {at for each in self._claims.values() for at in each}
        # By path, the positions that edit it, from `_read_from` on.
        self._edited_at: dict[str, list[int]] = {}
        self._read_from = len(self.runs)
        # Held here, because a long history has more than the repository keeps at hand.
        self._edits: dict[Span, Edits] = {}
        self._renames: dict[Span, dict[str, str]] = {}
        self._merged: dict[str, Self] = {}
        self._names: dict[str, set[Name]] = {}

    def _read_claims(self) -> dict[Name, list[int]]:
        """By name, the positions of the commits that say they revert it or land it again."""
        claims = defaultdict(list)
        # Titles repeat, so a revert means the newest commits that have the one it quotes.
        titled: dict[Name, list[Name]] = {}
        for index, (commit, brought) in enumerate(self.runs):
            newest: dict[Name, list[Name]] = defaultdict(list)
            for each in (*brought, commit):
                words = self._words(each)
                for name in words.reverts:
                    for meant in newest.get(name) or titled.get(name, [name]):
                        claims[meant].append(index)
                if words.relands:
                    claims[words.relands].append(index)
                newest[words.title].append(references.commit_name(each.id))
            titled |= newest
        return claims

    @classmethod
    async def read(cls, repo: Repo, commits: Sequence[Commit], repository: str | None) -> Self:
        """In a thread, since to read every message of a long history keeps webhooks waiting."""
        return await asyncio.to_thread(cls, repo, commits, repository)

    async def until(self, position: int) -> Self:
        """The same index, as if nothing had come later."""
        await self.read_edits(0)
        earlier = copy.copy(self)
        earlier.end = position
        return earlier

    async def merged_by(self, merge: Commit) -> Self:
        if merge.id not in self._merged:
            _, brought = self.runs[self.positions[merge.id]]
            self._merged[merge.id] = await self.read(self.repo, brought, self.repository)
        return self._merged[merge.id]

    @property
    def tip(self) -> Commit:
        return self.runs[self.end][0]

    def position(self, change: Change) -> int:
        """-1 if it is older than the stretch."""
        return self.positions.get(change.id, -1)

    def is_brought(self, commit: Commit) -> bool:
        """Whether a merge on the first-parent line brought it."""
        position = self.positions.get(commit.id)
        return position is not None and self.runs[position][0].id != commit.id

    def is_branch_merge(self, commit: Commit) -> bool:
        """Whether it merges many changes of another branch, and not one pull request."""
        on_line, brought = self.runs[self.positions[commit.id]]
        return on_line is commit and len(brought) > 1 and not Change(commit).number

    def naming(self, names: Iterable[Name]) -> set[int]:
        """Where a commit says that it reverts something of such a name, or lands it again."""
        return {at for name in names for at in self._claims.get(name, ()) if at <= self.end}

    def lands_again(self, position: int, names: Collection[Name]) -> bool:
        """Whether a commit there says that it lands something of such a name again."""
        commit, brought = self.runs[position]
        return any(self._words(each).relands in names for each in (commit, *brought))

    def is_named(self, change: Change) -> bool:
        later = self.naming(change.names(self.repository)) if self._claims else ()
        return max(later, default=-1) > self.position(change)

    def names_at(self, commit: Commit) -> set[Name]:
        """Its own, and those of the commits that it merged."""
        if commit.id not in self._names:
            on_line, brought = self.runs[self.positions[commit.id]]
            commits = [commit, *brought] if on_line is commit else [commit]
            names = (Change(each).names(self.repository) for each in commits)
            self._names[commit.id] = set().union(*names)
        return self._names[commit.id]

    def way_in(self, change: Change) -> tuple[list[Step], int]:
        """The steps from a commit to the first-parent line, and the position that they reach."""
        if (position := self.position(change)) < 0:
            built = descendants(change.commit, self._commits)
            if not built:
                first = self.runs[0][0]
                return [Step(first, Span(change.id, first.span.old), merged_in=True)], -1
            position = min(self.positions[commit.id] for commit in built)
        commit, brought = self.runs[position]
        known = by_id([change.commit, *descendants(change.commit, brought)])
        steps: list[Step] = []
        while commit.id != change.id:
            parent = next(known[sha] for sha in commit.parents if sha in known)
            steps.append(Step(commit, Span(parent.id, commit.id), parent.id != commit.parents[0]))
            commit = parent
        return steps[::-1], position

    async def read_edits(self, start: int) -> None:
        """Call it before `later`, `earlier` or `versions`, with the oldest position of interest."""
        positions = range(max(start, 0), self._read_from)
        spans = [self.steps[index].span for index in positions]
        # In one fetch.
        await self.repo.trees([span.new for span in spans] + [span.old for span in spans[:1]])
        changed = []
        async for first in paced(range(0, len(spans), _AT_ONCE)):
            changed += await self.edits_of(spans[first : first + _AT_ONCE])
        async for index, paths in paced(zip(positions[::-1], changed[::-1], strict=True)):
            if index < self._read_from:
                self._read_from = index
                for path in paths:
                    self._edited_at.setdefault(path, []).insert(0, index)

    async def edits_of(self, spans: Sequence[Span]) -> list[Edits]:
        if new := [span for span in spans if span not in self._edits]:
            self._edits |= zip(new, await edits(self.repo, new), strict=True)
        return [self._edits[span] for span in spans]

    async def renames_of(self, spans: Sequence[Span]) -> list[dict[str, str]]:
        """For each, the old names by the new."""
        if new := list({span for span in spans if span not in self._renames}):
            found = await find_renames(self.repo, await self.edits_of(new))
            self._renames |= zip(new, found, strict=True)
        return [self._renames[span] for span in spans]

    async def edits_in(self, span: Span) -> Edits:
        return self._edits[span] if span in self._edits else (await self.edits_of([span]))[0]

    def edits_at(self, position: int) -> Edits:
        return self._edits[self.steps[position].span]

    def later(self, path: str, position: int) -> list[int]:
        """The positions after this one that edit a file."""
        found = self._edited_at.get(path, [])
        return found[bisect_right(found, position) : bisect_right(found, self.end)]

    def next_edit(self, path: str, position: int) -> int:
        """The first of `later`, or else one past the end."""
        found = self._edited_at.get(path, ())
        index = bisect_right(found, position)
        return found[index] if index < len(found) else self.end + 1

    def earlier(self, path: str, position: int) -> list[int]:
        found = self._edited_at.get(path, [])
        return found[: bisect_right(found, position - 1)]

    async def versions(self, files: Iterable[tuple[str, int]]) -> dict[str, set[Edit]]:
        """By path, the edits of each file after a position, also under its later names."""
        found: dict[str, set[Edit]] = defaultdict(set)
        seen: set[tuple[str, int]] = set()
        while files:
            deleted = []
            async for path, position in paced(files):
                for index in self.later(path, position):
                    if (path, index) in seen:
                        break
                    seen.add((path, index))
                    found[path].add(edit := self.edits_at(index)[path])
                    deleted += [] if edit.new.exists else [(path, index, edit.old)]
            renames = await self.renames_of([self.steps[at].span for _, at, _ in deleted])
            files = []
            for (path, index, entry), moves in zip(deleted, renames, strict=True):
                for new in (new for new, old in moves.items() if old == path):
                    found[new].add(Edit(entry, self.edits_at(index)[new].new))
                    files.append((new, index))
        return found
