"""Remember which changes an answer rests on, so that only a push that matters is looked into."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from bot.git.commit import Span
from bot.git.diff import edits, readable
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change
from bot.history.reverts import RevertStatus, Timeline

_MAX_PATHS = 5000
# In place of a commit, where a forced push has removed the change.
_GONE = "gone"


class WatchedChange(Struct, frozen=True, omit_defaults=True):
    branch: str
    start: str
    commit: str
    number: int | None = None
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
    async def of(
        cls, repo: Repo, found: Sequence[tuple[str, Change, RevertStatus]], tips: Mapping[str, str]
    ) -> Self:
        paths = await paths_of(repo, [change.span for _, change, _ in found])
        changes = (
            WatchedChange(branch, change.span.old, change.id, change.number, _changed_by(status))
            for branch, change, status in found
        )
        return cls(
            tuple(dict.fromkeys(changes)),
            paths,
            dict(tips),
        )

    def may_change(self, paths: Collection[str] | None, messages: Iterable[str]) -> bool:
        """By a push that edits these paths, or (None) any."""
        if paths is None or self.paths is None or not self.paths.isdisjoint(paths):
            return True
        # The files may have other names by now.
        return any(map(references.speaks_of_reverts, messages))

    async def again(self, repo: Repo, repository: str) -> Self:
        """As things are now. Its `changes` differ if one was undone, brought back or removed."""
        tips = await repo.tips(*self.tips, *(each.branch for each in self.changes))
        now: dict[WatchedChange, str] = {}
        for branch in {each.branch for each in self.changes}:
            watched = [each for each in self.changes if each.branch == branch]
            if branch not in tips or tips[branch] != self.tips.get(branch):
                now |= dict.fromkeys(watched, _GONE)
                now |= (
                    await _look(repo, watched, tips[branch], repository) if branch in tips else {}
                )
        changes = (
            replace(each, changed_by=now.get(each, each.changed_by)) for each in self.changes
        )
        return replace(self, changes=tuple(changes), tips=tips)


async def paths_of(repo: Repo, spans: Sequence[Span]) -> frozenset[str] | None:
    paths = frozenset(readable(path) for each in await edits(repo, spans) for path in each)
    return paths if len(paths) <= _MAX_PATHS else None


async def _look(
    repo: Repo, watched: Sequence[WatchedChange], tip: str, repository: str
) -> dict[WatchedChange, str]:
    commits = await repo.find_commits(each.commit for each in watched)
    for commit in await repo.commits(commits, [tip]):
        commits.pop(commit.id, None)
    changes = {
        each: Change(commits[each.commit], None, each.start, frozenset(filter(None, [each.number])))
        for each in watched
        if each.commit in commits
    }
    oldest = min(commits.values(), key=lambda commit: commit.committed_at, default=None)
    since = await repo.commits([tip], oldest.parents[:1]) if oldest else []
    statuses = await Timeline(repo, since, repository).statuses(list(changes.values()))
    return {each: _changed_by(statuses[change]) for each, change in changes.items()}


def _changed_by(status: RevertStatus) -> str:
    return "" if status.is_intact else (*status.reverts, *status.relands)[-1].id
