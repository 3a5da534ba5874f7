"""Remember which changes an answer rests on, so that only a push that matters is looked into."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from bot.git.commit import Span
from bot.git.diff import edits, readable
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change
from bot.history.references import Name
from bot.history.reverts import RevertStatus, Timeline

_MAX_PATHS = 5000
# In place of a commit, where the branch does not have the change.
_GONE = "gone"


class Look(NamedTuple):
    """What a branch has done to some changes. One that it does not have has no status."""

    branch: str
    timeline: Timeline
    changes: Sequence[Change]
    statuses: Mapping[Change, RevertStatus]


class WatchedChange(Struct, frozen=True, omit_defaults=True):
    branch: str
    start: str
    commit: str
    # What a revert may call it.
    names: frozenset[Name] = frozenset()
    # The last commit that undid it or brought it back, if it is not as it landed.
    changed_by: str = ""


class Watch(Struct, frozen=True, omit_defaults=True):
    """A stored format."""

    changes: tuple[WatchedChange, ...] = ()
    # The files that they edit. None if there are too many to list.
    paths: frozenset[str] | None = frozenset()
    # The tips that were looked at, by branch.
    tips: dict[str, str] = {}

    @classmethod
    async def of(cls, repo: Repo, looks: Sequence[Look], tips: Mapping[str, str]) -> Self:
        changes = (
            WatchedChange(
                look.branch,
                change.span.old,
                change.id,
                frozenset(change.names(look.timeline.repository)),
                _changed_by(look.statuses[change]) if change in look.statuses else _GONE,
            )
            for look in looks
            for change in look.changes
        )
        paths = await paths_of(repo, [change.span for look in looks for change in look.changes])
        watch = cls(tuple(dict.fromkeys(changes)), paths, dict(tips))
        for look in looks:
            watch = watch._with_paths(await look.timeline.new_paths(list(look.statuses)))
        return watch

    @classmethod
    async def of_files(cls, repo: Repo, timeline: Timeline, changes: Sequence[Change]) -> Self:
        """For more changes than could be listed. It can only tell that a push may matter."""
        watch = cls(paths=await paths_of(repo, [change.span for change in changes]))
        return watch._with_paths(await timeline.new_paths(changes) if watch.paths else ())

    def may_change(self, paths: Collection[str] | None, messages: Iterable[str]) -> bool:
        """By a push that edits these paths, or (None) any."""
        if paths is None or self.paths is None or not self.paths.isdisjoint(paths):
            return True
        # A revert may have to edit other files.
        return any(map(references.speaks_of_reverts, messages))

    async def again(self, repo: Repo, repository: str) -> Self:
        """As things are now. It differs if a change was undone, brought back, removed or moved."""
        tips = await repo.tips(*self.tips, *(each.branch for each in self.changes))
        now: dict[WatchedChange, str] = {}
        watch = replace(self, tips=tips)
        for branch in {each.branch for each in self.changes}:
            if branch in tips and tips[branch] == self.tips.get(branch):
                continue
            watched = [each for each in self.changes if each.branch == branch]
            now |= dict.fromkeys(watched, _GONE)
            if branch in tips:
                timeline, found = await _on_branch(repo, watched, tips[branch], repository)
                statuses = await timeline.statuses(list(found.values()))
                now |= {each: _changed_by(statuses[change]) for each, change in found.items()}
                watch = watch._with_paths(await timeline.new_paths(list(statuses)))
        changes = (
            replace(each, changed_by=now.get(each, each.changed_by)) for each in self.changes
        )
        return replace(watch, changes=tuple(changes))

    def differs_from(self, other: Self) -> bool:
        return (self.changes, self.paths) != (other.changes, other.paths)

    def _with_paths(self, more: Iterable[str]) -> Self:
        if self.paths is None:
            return self
        return replace(self, paths=self.paths.union(map(readable, more)))


async def paths_of(repo: Repo, spans: Sequence[Span]) -> frozenset[str] | None:
    paths = frozenset(readable(path) for each in await edits(repo, spans) for path in each)
    return paths if len(paths) <= _MAX_PATHS else None


async def _on_branch(
    repo: Repo, watched: Sequence[WatchedChange], tip: str, repository: str
) -> tuple[Timeline, dict[WatchedChange, Change]]:
    commits = await repo.find_commits(each.commit for each in watched)
    for commit in await repo.commits(commits, [tip]):
        commits.pop(commit.id, None)
    changes = {
        each: Change(commits[each.commit], None, each.start, each.names)
        for each in watched
        if each.commit in commits
    }
    oldest = min(commits.values(), key=lambda commit: commit.committed_at, default=None)
    since = await repo.commits([tip], oldest.parents[:1]) if oldest else []
    return Timeline(repo, since, repository), changes


def _changed_by(status: RevertStatus) -> str:
    return "" if status.is_intact else (*status.reverts, *status.relands)[-1].id
