"""A branch beside the trunk: which commits are its own, and whether it has a given change."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal, Self

from bot.concurrency import paced
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, walk
from bot.git.compare import telling, text_lines
from bot.git.diff import FilePatch, edits, line_counts, net_lines, opposite, patches, readable
from bot.git.merge import would_alter
from bot.git.repo import Divergence, Repo
from bot.history.changes import Change, before_the_cut, changes_of, repeats, runs_of
from bot.history.origin import Origin, Tracer
from bot.history.parts import missing_from
from bot.history.references import Claim
from bot.history.reverts import RevertStatus, Timeline


@dataclass(frozen=True)
class Present:
    """The branch has the change's content."""

    commit: Commit | None
    reason: Literal["before the cut", "picked", "no change", "cancels out", "all left out"]
    # Files from which the change removes lines that the branch has never had.
    never_had: tuple[str, ...] = ()


@dataclass(frozen=True)
class PartlyPresent:
    """The commit brought the change to the branch, but these files do not have all of it."""

    commit: Commit
    missing: tuple[str, ...]


@dataclass(frozen=True)
class Removed:
    """The branch had the change, and has undone it or deleted it with the code around it."""

    revert: Commit
    is_undone: bool

    @classmethod
    def of(cls, status: RevertStatus) -> Self | None:
        if not status.in_effect:
            return cls(status.reverts[-1], is_undone=True)
        return cls(status.deleted_by, is_undone=False) if status.deleted_by else None


Presence = Present | PartlyPresent | Removed | None


@dataclass
class BranchHistory:
    repo: Repo
    repository: str | None
    tip: str
    # Where the two first-parent lines meet. Later merges, in either direction, do not move it.
    cut: str
    # All that each has gained since, in landing order.
    trunk_commits: Sequence[Commit]
    commits: Sequence[Commit]

    def __post_init__(self) -> None:
        # Its changes, with the merges that brought them, less what it merged from the trunk.
        self.own = _own(self.commits, self.trunk_commits)
        # The trunk's, likewise.
        self.ahead = _own(self.trunk_commits, self.commits)
        self._ids, self._trunk_ids = by_id(self.commits), by_id(self.trunk_commits)
        self.tracer = Tracer(
            self.repo, self.ahead, self.repository, self.own, self.cut, self._trunk_ids
        )
        self.timeline = Timeline(self.repo, self.commits, self.repository)
        self.trunk = Timeline(self.repo, self.trunk_commits, self.repository)
        # Of the own changes that have been traced.
        self.origins: dict[Change, Origin] = {}
        self._traced: set[Change] = set()
        # By commit, the pull requests that only the forge could tell.
        self.numbers: dict[str, int] = {}

    @classmethod
    async def read(cls, repo: Repo, sides: Divergence, repository: str | None) -> Self:
        """In threads, since to go through a long history would keep webhooks waiting."""
        known = await asyncio.to_thread(by_id, [*sides.trunk_only, *sides.branch_only])
        tips = sides.trunk, sides.branch
        # `trunk..branch` stops at a merge between the two, so go on from where each line ends.
        while len(ends := {_end(known, tip) for tip in tips}) > 1:
            if EMPTY_TREE in ends:
                known |= by_id(await repo.commits(ends - {EMPTY_TREE}))
            else:
                more = await repo.divergence(*ends)
                known |= by_id([*more.trunk_only, *more.branch_only])
        (cut,) = ends
        # What both have merged is in neither's range.
        shared = {sha for commit in known.values() for sha in commit.parents if sha not in known}
        known |= by_id(await repo.commits(shared, {cut} - {EMPTY_TREE}))
        repo.graph = repo.graph.with_history(known, cut)
        trunk, branch = [await asyncio.to_thread(walk, known, [tip]) for tip in tips]
        return await asyncio.to_thread(cls, repo, repository, sides.branch, cut, trunk, branch)

    async def trace(
        self, changes: Iterable[Change], claims: Mapping[Change, Claim] | None = None
    ) -> None:
        """Find the origins of some of its own changes, once for each."""
        new = [change for change in changes if change not in self._traced]
        self.add_origins(new, await self.tracer.trace(new, claims))

    def add_origins(self, traced: Iterable[Change], found: Mapping[Change, Origin]) -> None:
        self._traced.update(traced)
        self.origins.update(found)

    def sources(self, change: Change) -> tuple[Change, ...]:
        return self.origins[change].sources if change in self.origins else ()

    def as_on_trunk(self, change: Change) -> tuple[Change, ...]:
        """An own change's sources or, if it has none and the trunk has merged it, itself."""
        is_merged = change.id in self._trunk_ids and not change.commit.is_merge
        return self.sources(change) or ((change,) if is_merged else ())

    async def statuses(
        self, changes: Sequence[Change], *, thorough: bool = False
    ) -> dict[Change, RevertStatus]:
        """Of its own changes, on the branch. A revert that was picked names their sources."""
        named = [self._named(change, *self.sources(change)) for change in changes]
        found = await self.timeline.statuses(named, thorough=thorough)
        return dict(zip(changes, found.values(), strict=True))

    async def on_trunk(
        self, changes: Sequence[Change], earlier: Sequence[Commit] = ()
    ) -> dict[Change, RevertStatus]:
        """What the trunk has done to its changes. Some may be among the `earlier` commits.

        That a change has landed again is no reason to take back its revert, so a revert stands.
        """
        trunk = self.trunk
        if earlier and self.trunk_commits:
            trunk = Timeline(self.repo, [*earlier, *self.trunk_commits], self.repository)
        found = await trunk.statuses([self._named(change) async for change in paced(changes)])
        statuses = dict(zip(changes, found.values(), strict=True))
        for change, status in statuses.items():
            if status.reverts and (status.is_left_out or await trunk.is_revert(change)):
                statuses[change] = RevertStatus()
        return statuses

    async def still_has(self, change: Change, source: Change, status: RevertStatus) -> bool:
        """Whether it has a change whose source the trunk has undone, and has not followed that."""
        steps = by_id([*status.reverts, *status.relands])
        # The branch may descend from the revert. Git lets a pick of the change outlive that.
        has_revert = any(sha in self._ids or sha not in self._trunk_ids for sha in steps)
        if has_revert and (status.relands or change is source):
            return False
        since = self.own[self.own.index(change) + 1 :] if change in self.own else self.own
        followed = [
            each
            for each in since
            if any(commit.id in steps for s in self.sources(each) for commit in s.landing)
        ]
        if any(each.in_effect for each in (await self.statuses(followed)).values()):
            return False
        found = await self.presence(source)
        if not isinstance(found, Present | PartlyPresent) or not found.commit:
            return False
        alters = await would_alter(self.repo, status.reverts[-1].span, self.tip)
        return alters if alters is not None else not has_revert or await self._has_lines(source)

    async def with_earlier(self) -> list[Commit]:
        """Its commits, after those from before the cut that it could take back."""
        return [*await before_the_cut(self.repo, self.cut), *self.commits]

    def number(self, change: Change) -> int | None:
        known = (self.numbers.get(commit.id) for commit in change.landing)
        return next(filter(None, known), change.number)

    def _named(self, change: Change, *sources: Change) -> Change:
        names = {name for source in sources for name in source.names(self.repository)}
        names |= {number for each in (change, *sources) if (number := self.number(each))}
        return replace(change, aliases=change.aliases | names)

    async def presence(self, change: Change, parts: Collection[Commit] = ()) -> Presence:
        """Whether the branch has a change. `parts` are the commits of which that is the sum."""
        is_idle = await would_alter(self.repo, change.span, self.tip) is False
        found = await self._inherited(change, is_idle) if await self._reaches(change) else None
        if not isinstance(found, Present):
            found = await self._picked(change, {change.id, *by_id(parts)}, is_idle) or found
        if found is None and not is_idle and (first := await self._first_landing(change)):
            found = await self._inherited(first, is_idle)
        if is_idle and not isinstance(found, Present):
            return Present(None, "no change", await self._never_had(change))
        return found

    async def _reaches(self, change: Change) -> bool:
        if change.id in self._ids:
            return True
        is_later = change.id in self._trunk_ids
        return not is_later and await self.repo.is_ancestor(change.id, self.tip)

    async def _has_lines(self, change: Change) -> bool:
        """Whether the tip differs from what the change found by most of the change's lines."""
        (wanted,) = await patches(self.repo, [change.span])
        (made,) = await patches(self.repo, [Span(change.span.old, self.tip)], wanted)
        lines = telling(net_lines(wanted))
        return (lines & line_counts(made)).total() * 2 > lines.total()

    async def _first_landing(self, change: Change) -> Change | None:
        """The branch may descend from an earlier landing, which the trunk then undid."""
        if not await self._has_lines(change):
            return None
        own = {each.id for each in self.own}
        inherited = [Change(c) for c in await self.with_earlier() if c.id not in own]
        return next(reversed((await repeats(self.repo, [change], inherited))[change]), None)

    async def _inherited(self, change: Change, is_idle: bool) -> Presence:
        is_own = any(each.id == change.id for each in self.own)
        present = Present(change.commit, "picked" if is_own else "before the cut")
        if is_idle:
            return present
        later = await self.repo.commits([self.tip], [change.id])
        status = await Timeline(self.repo, later, self.repository).status(change, thorough=True)
        if removed := Removed.of(status):
            return removed
        return PartlyPresent(change.commit, _readable(status.lost)) if status.lost else present

    async def _picked(self, change: Change, ids: set[str], is_idle: bool) -> Presence:
        picks = await self._picks_of(change, ids)
        if not picks:
            return None
        if is_idle:
            return Present([*picks][-1].commit, "picked")
        statuses = await self.statuses(list(picks), thorough=True)
        if not (kept := [pick for pick in picks if not Removed.of(statuses[pick])]):
            return Removed.of(statuses[[*picks][-1]])
        beside = [source for pick in kept for source in picks[pick] if source.id != change.id]
        wanted, *diffs = await patches(
            self.repo, [c.span for c in (change, *kept, *beside)], renames=True
        )
        missing = missing_from(wanted, diffs[: len(kept)], diffs[len(kept) :])
        # What it removes may still be there, beside what the pick added.
        (left,) = await patches(self.repo, [Span(self.tip, change.span.new)], wanted)
        done = line_counts(*diffs[: len(kept)]) + opposite(line_counts(*diffs[len(kept) :]))
        missing += [p for p in left if p in wanted and _is_left(wanted[p], left[p], done)]
        names = {PurePosixPath(path).name for path in wanted}
        missing += [p for p in statuses[kept[-1]].lost if PurePosixPath(p).name in names]
        if missing:
            return PartlyPresent(kept[-1].commit, _readable(missing))
        return Present(kept[-1].commit, "picked")

    async def _picks_of(self, change: Change, ids: set[str]) -> dict[Change, tuple[Change, ...]]:
        """The own changes that were made from it, with all of their sources."""
        own = [each for each in self.own if each.id not in ids]
        wanted, *changed = await edits(self.repo, [change.span, *(each.span for each in own)])
        names = {PurePosixPath(path).name for path in wanted}
        near = [
            each
            for each, paths in zip(own, changed, strict=True)
            if each not in self.origins and any(PurePosixPath(p).name in names for p in paths)
        ]
        # It may be a sum of commits, or another branch's.
        others = [each for each in self.ahead if each.id != change.id] if near else []
        tracer = await Tracer.of(self.repo, [*others, change], self.repository)
        among = [change, *(each for each in others if each.id in ids or each.title == change.title)]
        found = self.origins | await tracer.trace(near, among=among)
        # A pick of its other landing is a pick of it.
        sources = list({source for origin in found.values() for source in origin.sources})
        ids = ids | {source.id for source in (await repeats(self.repo, [change], sources))[change]}
        return {
            pick: found[pick].sources
            for pick in own
            if pick in found
            and any(c.id in ids for source in found[pick].sources for c in source.landing)
        }

    async def _never_had(self, change: Change) -> tuple[str, ...]:
        (wanted,) = await patches(self.repo, [change.span])
        (gained,) = await patches(self.repo, [Span(self.cut, change.span.old)], wanted)
        return _readable(
            path
            for path, file in gained.items()
            if not any(hunk.added for hunk in wanted[path].hunks)
            and text_lines({path: wanted[path]}) <= opposite(text_lines({path: file}))
        )


def _is_left(wanted: FilePatch, left: FilePatch, done: Collection[bytes]) -> bool:
    """Whether the way from a branch's file to a change's still has one of the change's steps."""
    if any(note in left.notes and note not in done for note in wanted.notes):
        return True
    for hunk in wanted.hunks:
        removed = {line for line in hunk.removed if line.strip()}
        is_untouched = bool(removed) and not any(b"-" + line in done for line in removed)
        if is_untouched and any(removed.issubset(each.removed) for each in left.hunks):
            return True
    return False


def _end(known: Mapping[str, Commit], tip: str) -> str:
    while tip in known:
        tip = (*known[tip].parents, EMPTY_TREE)[0]
    return tip


def _own(commits: Sequence[Commit], other: Sequence[Commit]) -> list[Change]:
    others_line = {commit.id for commit, _ in runs_of(other)}
    foreign = {
        commit.id
        for _, brought in runs_of(commits)
        for commit in walk(by_id(brought), others_line.intersection(by_id(brought)))
    }
    return [change for change in changes_of(commits) if change.id not in foreign]


def _readable(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(readable, paths))))
