"""What git says of a release branch: what is on it, what has shipped, and what was reverted."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from bot import git
from bot.core.versions import branch_series, last_release, released
from bot.git import Commit, messages
from bot.git.commit import by_id, first_parents


@dataclass(frozen=True)
class Start:
    """The branch's previous release, after which its board begins."""

    tag: str
    at: float
    later: Collection[str]


@dataclass(frozen=True)
class History:
    # Both since the cut, in landing order.
    trunk: Sequence[Commit]
    branch: Sequence[Commit]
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
    return History(sides.trunk_only, sides.branch_only, _landings(known, tip), lost, start)


def _landings(known: Mapping[str, Commit], tip: str) -> dict[str, list[Commit]]:
    line = by_id(first_parents(known, tip))
    landings: dict[str, list[Commit]] = {}
    brought: list[Commit] = []
    for commit in known.values():
        brought.append(commit)
        if commit.id in line:
            landings[commit.id], brought = brought, []
    return landings


def reverts_in(
    commits: Sequence[Commit], among: Collection[str], repository: str, pulls: Mapping[str, int]
) -> dict[str, Commit]:
    """Those `among` the commits that are undone, and by what. `pulls` adds to their messages."""
    claims = [c for commit in commits if (c := messages.revert_claim(commit.message, repository))]
    ids = tuple(sha for claim in claims for sha in claim.commits)
    numbers = {number for claim in claims for number in claim.numbers}
    titles = {claim.title for claim in claims}
    found = {}
    for index, commit in enumerate(commits if claims else ()):
        own = [pulls[commit.id]] if commit.id in pulls else []
        # Following a commit reads all later ones, so only those that some revert names are.
        if commit.id in among and (
            any(sha.startswith(ids) for sha in (commit.id, *messages.origins(commit.message)))
            or numbers & {*own, *messages.landed_numbers(commit.message, repository)}
            or commit.title in titles
        ):
            fate = git.fate(commit, commits[index + 1 :], repository, own)
            if fate.revert and not fate.in_effect:
                found[commit.id] = fate.revert
    return found
