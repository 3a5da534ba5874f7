"""What git says of a release branch: what is on it, and what has shipped."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from bot.domain.releases import branch_series, last_release, release_tags
from bot.git import messages
from bot.git.commit import Commit, by_id, first_parents
from bot.git.errors import TooLarge, UnknownObject
from bot.git.repo import Repo
from bot.history.origin import Change, Matcher, changes_of
from bot.tracker.ledger import Ledger, Match


@dataclass(frozen=True)
class Start:
    """The branch's previous release, after which its board begins."""

    tag: str
    at: float
    later: Collection[str]


@dataclass(frozen=True)
class BoardHistory:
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
    repo: Repo, trunk: str, tip: str, branch: str, version: Version, merged: Iterable[str]
) -> BoardHistory:
    """`trunk` and `tip` are commit ids, and `merged` those that the branch's PRs landed as."""
    sides = await repo.divergence(trunk, tip, branch)
    known = by_id(sides.branch_only)
    lost: Collection[str] = ()
    with suppress(UnknownObject):
        # The others are missing only because the branch was merged back into the trunk.
        lost = by_id(await repo.commits((sha for sha in merged if sha not in known), [tip]))
    tags = await repo.tags()
    names = release_tags(branch, tags)
    start = None
    if previous := last_release(branch_series(branch), (each for each in names if each < version)):
        sha = tags[names[previous]]
        tagged = known.get(sha) or await repo.commit(sha)
        later = by_id(await repo.commits([tip], [sha]))
        start = Start(names[previous], tagged.committed_at.timestamp(), later)
    ahead, own = changes_of(sides.trunk_only), changes_of(sides.branch_only)
    return BoardHistory(ahead, own, _landings(known, tip), lost, start)


def _landings(known: Mapping[str, Commit], tip: str) -> dict[str, list[Commit]]:
    line = by_id(first_parents(known, tip))
    landings: dict[str, list[Commit]] = {}
    brought: list[Commit] = []
    for commit in known.values():
        brought.append(commit)
        if commit.id in line:
            landings[commit.id], brought = brought, []
    return landings


async def trace(repo: Repo, repository: str, history: BoardHistory, ledger: Ledger) -> BoardHistory:
    """The history, with sources on the branch's changes. The ledger keeps what was found."""
    known, trunk = ledger.matches, history.trunk
    position = {change.commit.id: index for index, change in enumerate(trunk)}
    current = [change for change in history.branch if not history.has_shipped(change.commit.id)]
    _take_from_markers(current, ledger)
    fresh = [change for change in current if change.commit.id not in known]
    # A fix may reach the trunk after the release.
    sourceless = [change for change in current if known.get(change.commit.id) == Match()]
    unseen = trunk[position.get(ledger.matched_until, -1) + 1 :]
    known |= {change.commit.id: Match() for change in fresh}
    matcher = Matcher(repo, repository)
    for picks, sources in ((fresh, trunk), (sourceless, unseen)):
        # A board that lacks some sources is better than none.
        with suppress(TooLarge):
            for found in await matcher.match(picks, sources):
                if found.source:
                    earlier = known[found.commit.id].sources
                    known[found.commit.id] = Match(
                        (*earlier, found.source.commit.id), found.evidence
                    )
    ledger.matched_until = trunk[-1].commit.id if trunk else ""

    def traced(change: Change) -> list[Change]:
        match = known.get(change.commit.id, Match())
        sources = (trunk[position[sha]] for sha in match.sources if sha in position)
        return [replace(change, source=s, evidence=match.evidence) for s in sources] or [change]

    return replace(history, branch=[each for change in history.branch for each in traced(change)])


def _take_from_markers(changes: Sequence[Change], ledger: Ledger) -> None:
    """A squash drops the origin lines of the bot's picks, but their PRs still tell."""
    picks = {pull.sha: pull.pick for pull in ledger.pulls.values() if pull.state == "merged"}
    for change in changes:
        pick = picks.get(change.commit.id)
        if pick and not change.is_merge and not messages.origins(change.commit.message):
            sources = tuple(source.commit for source in pick.sources)
            ledger.matches[change.commit.id] = Match(sources, "origin")
