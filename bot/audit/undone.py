"""The changes that a branch still has, though the trunk has undone them."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Self

from bot.audit.comparison import BranchComparison
from bot.audit.findings import Undone
from bot.audit.shipped import previous_tip, shipped_in, unreleased
from bot.concurrency import paced
from bot.domain.releases import names_series
from bot.git.commit import Commit, Span, by_id
from bot.git.compare import telling
from bot.git.diff import net_lines, patches
from bot.git.merge import merge, would_alter
from bot.history import references
from bot.history.branch import BranchHistory
from bot.history.causes import Causes
from bot.history.changes import Change, changes_of
from bot.history.fixes import Fix, LaterChanges
from bot.history.origin import FORWARD_PORT
from bot.history.reverts import is_kept
from bot.history.watch import Watch

# How far before the cut an unreleased change is looked for.
MAX_INHERITED = 5000


@dataclass(frozen=True)
class FromTrunk:
    """The trunk's changes that a branch has, and that the trunk could yet undo."""

    comparison: BranchComparison
    name: str
    history: BranchHistory
    inherited: list[Change]
    # By source.
    picks: dict[Change, Change]
    # The branch's newest commits, and the ids of those that no release has.
    latest: list[Commit]
    unreleased: Collection[str]

    @classmethod
    async def read(cls, comparison: BranchComparison, name: str) -> Self:
        history = await comparison.history(name)
        recent = await comparison.repo.commits([history.tip], previous_tip(comparison, name))
        ids, new = by_id(recent), await unreleased(comparison, name)
        own = [change for change in history.own if change.id in ids]
        await history.trace(own)
        latest = recent[-MAX_INHERITED - len(history.commits) :]
        inherited = await _inherited(history, recent, new.intersection(by_id(latest)))
        picks = {source: change for change in own for source in history.as_on_trunk(change)}
        picked = {source.id for source in picks}
        inherited = [change for change in inherited if change.id not in picked]
        return cls(comparison, name, history, inherited, picks, latest, new)

    async def watch(self) -> Watch:
        """What a push to the trunk must edit to undo one of them without words."""
        changes = [*self.inherited, *self.picks]
        return await Watch.of_files(self.history.repo, self.history.trunk, changes)

    def later(self, described: Mapping[str, Causes] | None = None) -> LaterChanges:
        """A branch that was cut from the one before it leaves that one's time to that one."""
        own, latest, since = self.history.own, by_id(self.latest), None
        if any(change.id not in latest for change in own):
            first = next((change for change in own if change.id in latest), own[-1])
            since = first.commit.committed_at - FORWARD_PORT
        return LaterChanges(self.history, dict(described or {}), since)

    @property
    def descended_from(self) -> Iterator[Change]:
        """The trunk's changes that are new in it without a pick. They are read on demand."""
        own = {change.id for change in self.history.own}
        yield from (change for change in changes_of(self.latest) if change.id not in own)

    async def follow_ups(
        self, described: Mapping[str, Causes] | None = None, coming: Iterable[str] = ()
    ) -> list[Fix]:
        """`coming` are the sources of open picks."""
        later = self.later(described)
        return await later.follow_ups(later.coming(coming) | self.picks, self.descended_from)

    async def undone(self, kept: Collection[tuple[str, str]] = ()) -> list[Undone]:
        history, name = self.history, self.name
        statuses = await history.on_trunk([*self.inherited, *self.picks], self.latest)
        groups: dict[tuple[Commit, object], list[Undone]] = defaultdict(list)
        for source, status in statuses.items():
            change = self.picks.get(source, source)
            if not status.reverts or is_kept(source, status, kept):
                continue
            # A pull request of several commits is one finding, and so is all that came back.
            key = (status.reverts[-1], None if status.is_restored else source.number or source.id)
            if status.is_restored and key in groups:
                continue
            if not await history.still_has(change, source, status):
                continue
            # The trunk held something back for this release, and has it again for the next.
            if references.says_undo(source.commit.message) and names_series(source.title, name):
                continue
            tag = await shipped_in(self.comparison, name, change, source, self.unreleased)
            # A release loses much of what it has shipped, sooner or later, to other work.
            if (status.is_plain or status.says_revert) if tag else change.id in self.unreleased:
                original = self.picks.get(source) and source
                groups[key].append(Undone(name, change, original, status, tag))
        return [await self._with_fix(group) for group in groups.values()]

    async def _with_fix(self, group: Sequence[Undone]) -> Undone:
        """One finding for a pull request, whose fix takes nothing else from the branch."""
        first = group[0]
        if not first.needs_fix:
            return first
        position = {commit.id: index for index, commit in enumerate(self.latest)}
        # By the branch's commit, newest first.
        sources: dict[Change, list[Change]] = defaultdict(list)
        for each in sorted(group, key=lambda each: position.get(each.change.id, -1))[::-1]:
            if each.needs_fix:
                sources[each.change].append(each.source or each.change)
        undone = [source for each in sources.values() for source in each]
        if first.status.is_plain and await self._takes_only(first.status.reverts, undone):
            return first
        first = replace(first, status=replace(first.status, is_plain=False))
        if not all(each.status.is_whole for each in group):
            return first
        # A merge repeats the commits that it brought.
        parts = [change for change in sources if not change.commit.is_merge] or list(sources)
        commits = [
            each.commit
            for change in parts
            for each in (
                sources[change] if await self._has_more(change, sources[change]) else [change]
            )
        ]
        return replace(first, to_revert=tuple(commits))

    async def _takes_only(self, reverts: Sequence[Commit], undone: Sequence[Change]) -> bool:
        """Whether the reverts would do nothing more to the branch, once it is without these."""
        repo, tree = self.history.repo, self.history.tip
        spans = [*(each.span for each in reverts), *(each.span for each in undone)]
        if not telling(net_lines(*await patches(repo, spans, renames=True))):
            return True
        for change in undone:
            if await would_alter(repo, _inverse(change), tree) is None:
                return False
            tree = (await merge(repo, _inverse(change), tree)).tree
        return all([await would_alter(repo, each.span, tree) is False for each in reverts])

    async def _has_more(self, pick: Change, undone: Sequence[Change]) -> bool:
        """Whether a commit of the branch holds other work beside these changes."""
        repo = self.history.repo
        if not set(self.history.sources(pick)) <= set(undone):
            return True
        made, *wanted = await patches(repo, [c.span for c in (pick, *undone)], renames=True)
        if net_lines(made) == net_lines(*wanted):
            return False
        # Other lines in the same files, where the source's own do not fit, are an adapted pick.
        names = {PurePosixPath(path).name for patch in wanted for path in patch}
        return any(PurePosixPath(path).name not in names for path in made) or bool(
            await would_alter(repo, _inverse(undone[0]), self.history.tip)
        )


async def _inherited(
    history: BranchHistory, recent: Sequence[Commit], new: Collection[str]
) -> list[Change]:
    """Those that are `new`, and those that a revert names."""
    own, on_branch = {change.id for change in history.own}, by_id(history.commits)
    changes = await asyncio.to_thread(changes_of, recent)
    changes = [c for c in changes if c.id not in own and len(c.commit.parents) == 1]
    ids = {
        sha
        async for commit in paced(history.trunk_commits)
        if commit.id not in on_branch and references.says_revert(commit.message)
        for sha in references.commit_ids(commit.message)
    }
    known = {*by_id(recent), *by_id(history.trunk_commits), *on_branch}
    found = await history.repo.find_commits(ids - known)
    foreign = by_id(await history.repo.commits(found, [history.tip]))
    older = [Change(found[sha]) for sha in sorted(found) if sha not in foreign]
    named = await history.trunk.named([*older, *changes])
    return list(dict.fromkeys([*named, *(c for c in changes if c.id in new)]))


def _inverse(change: Change) -> Span:
    return Span(change.span.new, change.span.old)
