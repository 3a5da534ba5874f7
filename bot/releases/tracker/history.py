"""What git says of a release branch: what is on it, and what has shipped."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from bot import git
from bot.core.versions import branch_series, last_release, released
from bot.git import Commit
from bot.git.commit import by_id, first_parents
from bot.releases.changes import Change, changes_of


@dataclass(frozen=True)
class Start:
    """The branch's previous release, after which its board begins."""

    tag: str
    at: float
    later: Collection[str]


@dataclass(frozen=True)
class History:
    # Both since the cut, in landing order.
    trunk: Sequence[Change]
    branch: Sequence[Change]
    # Each commit that was put on the branch itself, with those that it merged in and itself last.
    landings: Mapping[str, Sequence[Commit]]
    # Merged once, and since removed by a forced push.
    lost: Collection[str]
    start: Start | None

    def has_shipped(self, sha: str) -> bool:
        return self.start is not None and sha not in self.start.later

    def is_past(self, moment: float) -> bool:
        return self.start is not None and moment < self.start.at


async def read_history(
    repo: git.Repo, trunk: str, tip: str, branch: str, version: Version, merged: Iterable[str]
) -> History:
    """`trunk` and `tip` are commit ids, and `merged` those that the branch's PRs landed as."""
    sides = await repo.divergence(trunk, tip, branch)
    known = by_id(sides.branch_only)
    lost: Collection[str] = ()
    with suppress(git.UnknownObject):
        # The others are missing only because the branch was merged back into the trunk.
        lost = by_id(await repo.commits((sha for sha in merged if sha not in known), [tip]))
    tags = await repo.tags()
    names = released(tags)
    start = None
    if previous := last_release(branch_series(branch), (each for each in names if each < version)):
        sha = tags[names[previous]]
        tagged = known.get(sha) or await repo.commit(sha)
        later = by_id(await repo.commits([tip], [sha]))
        start = Start(names[previous], tagged.committed_at.timestamp(), later)
    ahead, own = changes_of(sides.trunk_only), changes_of(sides.branch_only)
    return History(ahead, own, _landings(known, tip), lost, start)


def _landings(known: Mapping[str, Commit], tip: str) -> dict[str, list[Commit]]:
    line = by_id(first_parents(known, tip))
    landings: dict[str, list[Commit]] = {}
    brought: list[Commit] = []
    for commit in known.values():
        brought.append(commit)
        if commit.id in line:
            landings[commit.id], brought = brought, []
    return landings
