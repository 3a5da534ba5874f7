"""What git says of a board: the changes on the branch and in its PRs, and what became of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec
from packaging.version import Version

from bot.domain.releases import branch_series, last_release
from bot.domain.tags import ending_tag, last_release_tags, release_tags, tags_toward
from bot.git import limits
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, walk
from bot.git.diff import edits
from bot.git.errors import TooLarge, UnknownObject
from bot.git.merge import merge
from bot.git.repo import Divergence, Repo
from bot.github import markers
from bot.github.pulls import PullLookup
from bot.history.branch import BranchHistory
from bot.history.changes import Change, runs_of
from bot.history.origin import Origin
from bot.history.references import Claim
from bot.history.reverts import RevertStatus
from bot.history.tagged import first_tags
from bot.history.watch import Look, Watch
from bot.runtime.context import Context
from bot.tracker.ledger import Ledger, Match


@dataclass
class BoardHistory:
    branch: BranchHistory
    # The branch's previous release, after which its board begins, and when that was.
    since: str = ""
    since_time: float = 0
    # The commits that no release has yet.
    unreleased: Collection[str] = ()
    # Merged once, and since removed by a forced push.
    lost: Collection[str] = ()
    # By PR, or by commit for a direct push. An unmerged PR is one change.
    changes: dict[int | str, list[Change]] = field(default_factory=dict)
    # By change, the commit that has undone it on the branch.
    reverted_here: dict[Change, Commit] = field(default_factory=dict)
    # By source, what the trunk has done to it.
    on_trunk: dict[Change, RevertStatus] = field(default_factory=dict)
    watch: Watch = Watch()
    # The release's candidates and its final tag so far, and by commit the first that has it.
    tags: Sequence[str] = ()
    first_tags: Mapping[str, str] = field(default_factory=dict)
    # The open PRs that git cannot merge.
    conflicting: set[int] = field(default_factory=set)

    def is_past(self, moment: float) -> bool:
        return moment < self.since_time

    def sources(self, changes: Iterable[Change]) -> list[Change]:
        return list(dict.fromkeys(s for change in changes for s in self.branch.sources(change)))

    def as_on_trunk(self, changes: Iterable[Change]) -> list[Change]:
        return list(dict.fromkeys(s for change in changes for s in self.branch.as_on_trunk(change)))


async def read_history(
    ctx: Context, repo: Repo, sides: Divergence, branch: str, version: Version, ledger: Ledger
) -> BoardHistory:
    """The ledger has the branch's PRs, and keeps what is found about their commits."""
    history = BoardHistory(await BranchHistory.read(repo, sides, ctx.repo.full_name))
    tags, known = await repo.tags(), by_id(history.branch.commits)
    shipped = last_release_tags(branch, tags, before=version)
    history.unreleased = by_id(await repo.commits([sides.branch], [tags[n] for n in shipped]))
    released = release_tags(branch, tags)
    if last := last_release(branch_series(branch), (each for each in released if each < version)):
        tagged = known.get(tags[released[last]]) or await repo.commit(tags[released[last]])
        history.since, history.since_time = released[last], tagged.committed_at.timestamp()
    history.tags = tags_toward(branch, version, tags)
    history.first_tags = await first_tags(
        repo, {name: tags[name] for name in history.tags}, [history.branch.cut]
    )
    if final := ending_tag(branch, version, tags):
        # An earlier candidate may have been made the release.
        has = await first_tags(repo, {final: tags[final]}, [history.branch.cut])
        history.first_tags = {sha: tag for sha, tag in history.first_tags.items() if sha in has}
    merged = {p.sha: n for n, p in ledger.pulls.items() if p.state == "merged"}
    with suppress(UnknownObject):
        history.lost = by_id(await repo.commits(merged.keys() - known.keys(), [sides.branch]))

    lookup = PullLookup(ctx.github, ctx.repo.full_name)
    await _add_own(history, ledger, merged, lookup, branch)
    unmerged = await _add_unmerged(history, ledger)
    await _trace(history, ledger, unmerged, lookup)
    await _add_conflicts(history, ledger)

    own = [c for changes in history.changes.values() for c in changes if c not in unmerged]
    statuses = await history.branch.statuses([c for c in own if not c.commit.is_merge])
    history.reverted_here = {c: s.reverts[-1] for c, s in statuses.items() if not s.in_effect}
    originals = history.as_on_trunk([*own, *unmerged])
    history.on_trunk, trunk = await history.branch.on_trunk(originals), await ctx.trunk()
    look = Look(trunk, history.branch.trunk, originals, history.on_trunk)
    history.watch = await Watch.of(repo, [look], {trunk: sides.trunk})
    return history


async def _add_own(
    history: BoardHistory,
    ledger: Ledger,
    merged: Mapping[str, int],
    lookup: PullLookup,
    branch: str,
) -> None:
    runs = [run for run in runs_of(history.branch.commits) if run[0].id in history.unreleased]
    unknown = [c.id for c, _ in runs if c.id not in merged and c.id not in ledger.owners]
    # Only GitHub can tell a direct push from an early commit of a PR that was rebased.
    found = await lookup.by_commit(unknown, base=branch)
    ledger.owners |= {sha: found[sha].number if sha in found else 0 for sha in unknown}
    own = {change.id: change for change in history.branch.own}
    for commit, brought in runs:
        owner = merged.get(commit.id) or ledger.owners.get(commit.id) or commit.id
        changes = [own[each.id] for each in (*brought, commit) if each.id in own]
        history.changes.setdefault(owner, []).extend(changes)
        if isinstance(owner, int):
            history.branch.numbers |= {change.id: owner for change in changes}


async def _add_unmerged(history: BoardHistory, ledger: Ledger) -> list[Change]:
    repo, tip = history.branch.repo, history.branch.tip
    pulls = [
        pull
        for pull in ledger.pulls.values()
        if pull.state == "open" or (pull.state == "closed" and not history.is_past(pull.ended_at))
    ]
    heads = await repo.find_commits(pull.sha for pull in pulls)
    known = by_id(await _own_commits(repo, list(heads), tip))
    changes = []
    for pull in pulls:
        if own := walk(known, [pull.sha]):
            start = await repo.fork_point(own) or EMPTY_TREE
            # Its commits' origin lines count, as they would once it is merged.
            message = "\n\n".join([pull.title, *(commit.message for commit in own)])
            squashed = replace(own[-1], parents=(start,), message=message)
            history.changes[pull.number] = [Change(squashed)]
            changes += history.changes[pull.number]
    return changes


async def _add_conflicts(history: BoardHistory, ledger: Ledger) -> None:
    """From git: GitHub would take a call for each PR, and sends no event."""
    repo, tip = history.branch.repo, history.branch.tip
    known = ledger.conflicts if ledger.conflicts_with == tip else {}
    ledger.conflicts, ledger.conflicts_with = {}, tip
    for pull in ledger.pulls.values():
        if pull.state == "open" and (changes := history.changes.get(pull.number)):
            is_known = pull.sha in known
            found = known[pull.sha] if is_known else await _conflicts(repo, changes[0].span, tip)
            ledger.conflicts[pull.sha] = found
            history.conflicting |= {pull.number} if found else set()


async def _conflicts(repo: Repo, change: Span, tip: str) -> bool:
    if change.old == tip:
        return False
    try:
        (own,) = await edits(repo, [change], max_paths=limits.PULL_PATHS)
        (since,) = await edits(repo, [Span(change.old, tip)])
        return bool(own.keys() & since.keys() and (await merge(repo, change, tip)).conflicts)
    except TooLarge:
        return False


async def _own_commits(repo: Repo, heads: Sequence[str], tip: str) -> list[Commit]:
    """Anyone can open a PR. One that is too large is left out, and costs the others nothing."""
    try:
        return await repo.commits(heads, [tip], max_bytes=limits.PULL_COMMITS_BYTES)
    except TooLarge:
        halves = (heads[: len(heads) // 2], heads[len(heads) // 2 :]) if heads[1:] else ()
        return [commit for half in halves for commit in await _own_commits(repo, half, tip)]


async def _has_few_files(repo: Repo, change: Change) -> bool:
    try:
        await edits(repo, [change.span], max_paths=limits.PULL_PATHS)
    except TooLarge:
        return False
    return True


async def _trace(
    history: BoardHistory, ledger: Ledger, unmerged: Collection[Change], lookup: PullLookup
) -> None:
    """Each commit is traced once, unless its PR's claim changes or it has no source yet."""
    branch, tracer = history.branch, history.branch.tracer
    claims = {
        change: _claim(ledger, owner)
        for owner, changes in history.changes.items()
        for change in changes
        # A PR's own commits speak for it, where it was merged with them.
        if not change.commit.is_merge
    }
    digests = {
        c: markers.digest(msgspec.json.encode(claim).decode()) for c, claim in claims.items()
    }
    ahead = [change.id for change in branch.ahead]
    unseen = (
        branch.ahead[ahead.index(ledger.matched_until) + 1 :]
        if ledger.matched_until in ahead
        else branch.ahead
    )
    stale, sourceless = [], []
    for change in claims:
        match = ledger.matches.get(change.id)
        sources = tuple(tracer.with_ids(match.sources)) if match else ()
        if not match or match.digest != digests[change] or len(sources) < len(match.sources):
            stale.append(change)
        elif match.evidence:
            branch.add_origins([change], {change: Origin(sources, match.evidence)})
        elif unseen:
            # A fix may reach the trunk after the release.
            sourceless.append(change)
    for pull in ledger.pulls.values():
        for source in pull.pick.sources if pull.pick else ():
            ledger.numbers |= {each.commit: each.number for each in source.on_trunk if each.number}
    again = {change: claims[change] for change in (*stale, *sourceless)}
    again = await tracer.with_merge_commits(again, ledger.numbers, lookup.merge_commits)
    branch.numbers |= ledger.numbers
    # A board that is missing some sources is better than none.
    with suppress(TooLarge):
        for changes, among in ((stale, None), (sourceless, unseen)):
            traced = [
                c for c in changes if c not in unmerged or await _has_few_files(branch.repo, c)
            ]
            open_ones = [change for change in traced if change in unmerged]
            found = await tracer.trace(traced, again, among=among, unmerged=open_ones)
            branch.add_origins(changes, found)
    ledger.matches = {
        change.id: Match(
            tuple(source.id for source in branch.sources(change)),
            branch.origins[change].evidence if change in branch.origins else None,
            digests[change],
        )
        for change in claims
    }
    ledger.matched_until = ahead[-1] if ahead else ""


def _claim(ledger: Ledger, owner: int | str) -> Claim:
    pull = ledger.pulls.get(owner) if isinstance(owner, int) else None
    return Claim(ledger.claimed_by(pull), pull.origins) if pull else Claim()
