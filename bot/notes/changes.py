"""The changes of a range: whom each is credited to, and which are no news."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from msgspec import structs

from bot.concurrency import paced
from bot.domain.pick_pulls import branch_address
from bot.domain.tags import tag_version
from bot.git.commit import Commit, by_id, first_parents
from bot.git.diff import line_counts, net_lines, patches
from bot.git.errors import TooLarge
from bot.git.messages import origins
from bot.git.repo import Repo
from bot.github.conversations import Actor
from bot.github.pulls import PullFacts, PullLookup
from bot.history import references
from bot.history.branch import BranchHistory
from bot.history.changes import Change, changes_of, repeats, runs_of
from bot.history.origin import FORWARD_PORT, Origin, Tracer
from bot.history.references import Claim, Name
from bot.history.reverts import Timeline, only_undoes, plain_reverts
from bot.jobs.model import Permanent
from bot.notes.model import Reason
from bot.notes.wording import note_in

MAX_COMMITS = 25_000
# To find a revert without words, every later version of a change's files may have to be fetched.
_FOLLOWED_UNNAMED = 2000
# Descriptions are long, so no more are held together.
_DESCRIPTIONS_AT_ONCE = 2000
# Other work takes away much of what has shipped, sooner or later. After this long, that is no news.
_SETTLED = timedelta(days=30)


@dataclass(frozen=True)
class Range:
    """Commit ids."""

    since: str | None
    until: str
    trunk: str
    # The tips of the release branches, and the release tags. The trunk may have merged any of them.
    releases: Collection[str]
    # It ends at a release's tag.
    is_tagged: bool = False


async def range_between(
    repo: Repo,
    names: Sequence[str],
    ends: Sequence[str],
    trunk: str,
    branches: Iterable[str],
    tags: Mapping[str, str],
) -> Range:
    """For the ends that a person has typed. `branches` are the tips of the release branches."""
    since, until = ends
    if since != until and await repo.is_ancestor(until, since):
        raise Permanent(f"{names[1]} comes before {names[0]}. Did you mean {names[1]}..{names[0]}?")
    released = {sha for tag, sha in tags.items() if tag_version(tag)}
    return Range(since, until, trunk, released.union(branches), until in released)


class NoLookup:
    """In place of GitHub, where only the commits can speak."""

    repository = ""

    async def by_number(self, numbers: Iterable[int]) -> dict[int, PullFacts]:
        return {}

    async def merge_commits(self, numbers: Iterable[int]) -> dict[str, int]:
        return {}


Lookup = PullLookup | NoLookup


@dataclass(frozen=True)
class Credit:
    # The original first, then those that stood in for it or carried it.
    pulls: Sequence[PullFacts]
    pick: int | None = None
    source: Change | None = None


@dataclass(frozen=True)
class RangeChanges:
    changes: list[Change]
    credits: dict[Change, list[Credit]]
    omitted: dict[Change, Reason]
    # The range has these, and the trunk has undone them since.
    undone: dict[Change, Commit]
    # By pull request, the note that its description gives.
    notes: dict[int, str]


async def read_changes(repo: Repo, lookup: Lookup, span: Range) -> RangeChanges:
    commits = await repo.commits([span.until], [span.since] if span.since else [])
    if len(commits) > MAX_COMMITS:
        raise TooLarge("commits in one set of notes; start from a later tag", MAX_COMMITS)

    async def history_of(tip: str) -> BranchHistory:
        return await BranchHistory.read(
            repo, await repo.divergence(span.trunk, tip), lookup.repository
        )

    history, in_range = await history_of(span.until), by_id(commits)
    merged_in = [
        await history_of(tip) for tip in await _merged_releases(repo, commits, span, history)
    ]
    # Each commit once, as the branch that it was made on has it.
    homes = {
        c.id: (c, each) for each in (*merged_in, history) for c in each.own if c.id in in_range
    }
    changes = [homes[c.id][0] if c.id in homes else c for c in changes_of(commits)]
    crediting = _Crediting(repo, lookup, span)
    for each in (*merged_in, history):
        await crediting.trace(each, [c for c, home in homes.values() if home is each])
    credits = await crediting.credits([c for c in changes if not c.commit.is_merge])

    omitted: dict[Change, Reason] = {}
    if span.since:
        shipped = await _shipped(await history_of(span.since), crediting, credits)
        omitted |= dict.fromkeys(shipped, "shipped")
    await _omit_reverts(repo, lookup.repository, commits, credits, omitted)
    omitted |= dict.fromkeys(await _second_landings(repo, credits, omitted), "revert")
    reasons = {change.id: reason for change, reason in omitted.items()}
    for change, home in homes.values():
        # The trunk had the source already, so a pick that it has merged is no news of its own.
        for source in crediting.sources(change) if home is not history else ():
            if reason := reasons.get(source.id) if source.id in in_range else "shipped":
                omitted[change] = reason
    omitted |= {change: "merge" for change in changes if change.commit.is_merge}
    listed = [change for change in credits if change not in omitted]
    undone = await _undone(history, span, commits, listed)
    return RangeChanges(changes, credits, omitted, undone, crediting.notes)


async def _merged_releases(
    repo: Repo, commits: Sequence[Commit], span: Range, history: BranchHistory
) -> list[str]:
    """The newest commit of each release branch that a merge has brought into the range."""
    brought = {commit.id for _, run in runs_of(commits) for commit in run}
    brought -= {change.id for change in history.own}
    brought -= {commit.id for commit, _ in runs_of(history.trunk_commits)}
    if not brought:
        return []
    known = by_id([*commits, *await repo.commits(span.releases, [span.until])])
    lines = [[c.id for c in first_parents(known, tip) if c.id in brought] for tip in span.releases]
    inner = {sha for line in lines for sha in line[:-1]}
    return list({line[-1] for line in lines if line} - inner)


@dataclass
class _Crediting:
    repo: Repo
    lookup: Lookup
    span: Range
    origins: dict[Change, Origin] = field(default_factory=dict)
    # By commit, the pull requests that it landed through.
    landed: dict[str, list[PullFacts]] = field(default_factory=dict)
    # By pull request, all that is kept of its description.
    notes: dict[int, str] = field(default_factory=dict)
    claims: dict[int, Claim] = field(default_factory=dict)

    def sources(self, change: Change) -> tuple[Change, ...]:
        """None for a change that the trunk has only copied."""
        origin = self.origins.get(change)
        return origin.sources if origin and not origin.is_forward else ()

    async def trace(self, history: BranchHistory, changes: Sequence[Change]) -> None:
        """Where git alone finds no source, the commit's pull request may name one."""
        changes = [change for change in changes if not change.commit.is_merge]
        await history.trace(changes)
        self.origins |= history.origins
        untraced = [change for change in changes if not self.sources(change)]
        await self._look_up(untraced, claims=True)
        claims = {c: self._claim_of(c) for c in untraced}
        claims = {c: claim for c, claim in claims.items() if claim.numbers or claim.commits}
        claims = await history.tracer.with_merge_commits(
            claims, history.numbers, self.lookup.merge_commits
        )
        found = await history.tracer.trace(list(claims), claims, among=())
        history.add_origins(found, found)
        self.origins |= found

    async def credits(self, changes: Sequence[Change]) -> dict[Change, list[Credit]]:
        copied = await self._copied([change for change in changes if change not in self.origins])
        sources = {c: self.sources(c) or copied.get(c, ()) for c in changes}
        await self._look_up([*changes, *(each for found in sources.values() for each in found)])
        credits = {}
        for change in changes:
            own = self.landed[change.id]
            carrier = own[-1].number if own else None
            credits[change] = [
                Credit([*original, *own], None if own == original else carrier, source)
                for source in sources[change]
                if (original := self.landed[source.id])
            ] or [Credit(own, None, next(iter(sources[change]), None))]
        return credits

    async def _copied(self, changes: Sequence[Change]) -> dict[Change, tuple[Change, ...]]:
        """The trunk's picks from a release branch, with their originals there."""
        named = {change: origins(change.commit.message) async for change in paced(changes)}
        found = await self.repo.find_commits(ids[0] for ids in named.values() if ids)
        for sha in found.keys() & {change.id for change in changes}:
            del found[sha]
        picks = [change for change, ids in named.items() if ids and ids[0] in found]
        cited = await self._cited(changes)
        originals = [Change(c) for c in dict.fromkeys([*found.values(), *cited.values()])]
        tracer = Tracer(self.repo, originals, self.lookup.repository)
        traced = await tracer.trace(list(cited)) | await tracer.trace(picks, among=())
        return {change: origin.sources for change, origin in traced.items()}

    async def _cited(self, changes: Sequence[Change]) -> dict[Change, Commit]:
        """Where a title names a pull request to a release branch, the commit that it landed as."""
        repository = self.lookup.repository
        cited = {
            number: change
            async for change in paced(changes)
            for number in references.numbers(change.commit.subject, repository)
            if number != change.number
        }
        commits = await self.repo.commits(self.span.releases, [self.span.trunk]) if cited else []
        landed = {Change(c).number: c async for c in paced(commits) if not origins(c.message)}
        # A commit that was picked by hand keeps the number of the trunk's pull request.
        pulls = await self.lookup.by_number(number for number in cited if number in landed)
        return {
            cited[number]: landed[number]
            for number, pull in pulls.items()
            if pull.merge_commit and pull.merge_commit.oid == landed[number].id
        }

    async def _look_up(self, changes: Iterable[Change], *, claims: bool = False) -> None:
        new = list({c.id: c for c in changes if c.id not in self.landed}.values())
        for start in range(0, len(new), _DESCRIPTIONS_AT_ONCE):
            found = await self._pulls_of(new[start : start + _DESCRIPTIONS_AT_ONCE])
            pulls = {pull.number: pull for each in found.values() for pull in each}
            async for number, pull in paced(pulls.items()):
                self.notes[number] = self.notes.get(number) or note_in(pull.body)
                self.claims |= {number: self._claim(pull)} if claims else {}
            for sha, each in found.items():
                self.landed[sha] = [structs.replace(pull, body="") for pull in each]

    async def _pulls_of(self, changes: Sequence[Change]) -> dict[str, list[PullFacts]]:
        numbers = {change.id: self._numbers(change) async for change in paced(changes)}
        if isinstance(self.lookup, PullLookup):
            return await self.lookup.of_landings(numbers, body=True)
        return {c.id: [_as_committed(c, number) for number in numbers[c.id]] for c in changes}

    def _claim_of(self, change: Change) -> Claim:
        pulls = self.landed[change.id]
        return (self.claims.get(pulls[0].number) or self._claim(pulls[0])) if pulls else Claim()

    def _numbers(self, change: Change) -> list[int]:
        """A stacked pull request comes before the one that was opened only to land it."""
        numbers: list[int | None] = []
        for commit in change.landing:
            numbers += references.stacked_numbers(commit.message, self.lookup.repository)[-1:]
            numbers.append(references.own_number(commit.message, self.lookup.repository))
        return list(dict.fromkeys(filter(None, numbers)))

    def _claim(self, pull: PullFacts) -> Claim:
        claim = references.pick_claim(pull.number, pull.title, pull.body, self.lookup.repository)
        address = branch_address(pull.head_ref_name)
        return replace(claim, numbers=claim.numbers or (address[:1] if address else ()))


def _as_committed(change: Change, number: int) -> PullFacts:
    """What the commits say of their pull request. A merge commit has its title."""
    title, author = Change(change.landing[-1]).title, Actor(change.commit.author.name, "User")
    body = "\n\n".join(commit.message.partition("\n")[2] for commit in reversed(change.landing))
    return PullFacts(number, title, "", "MERGED", "", "", author, body=body)


async def _shipped(
    earlier: BranchHistory, crediting: _Crediting, credits: Mapping[Change, list[Credit]]
) -> list[Change]:
    """The changes that the earlier release has, as picks or as originals, and has not undone."""
    originals = {c: [each.source or c for each in found] for c, found in credits.items()}
    dates = [each.commit.committed_at for found in originals.values() for each in found]
    oldest = min(dates, default=None)
    own = [c for c in earlier.own if oldest and c.commit.committed_at >= oldest - FORWARD_PORT]
    own = [change for change in own if not change.commit.is_merge]
    await crediting.trace(earlier, own)
    wanted = {
        commit.id for found in originals.values() for each in found for commit in each.landing
    }
    pulls = {pull.number for found in credits.values() for each in found for pull in each.pulls}
    own = [
        change
        for change in own
        if any(
            each.id in wanted or earlier.numbers.get(each.id) in pulls
            for each in (change, *earlier.sources(change))
        )
    ]
    kept = [change for change, status in (await earlier.statuses(own)).items() if status.in_effect]
    ids = {each.id for change in kept for each in (change, *earlier.sources(change))}
    # A squashed pick of a rebased pull request may be traced to only one of its commits.
    numbers = {earlier.numbers[sha] for sha in ids if sha in earlier.numbers}

    def has_shipped(original: Change, credit: Credit) -> bool:
        is_named = bool(credit.pulls) and credit.pulls[0].number in numbers
        return is_named or not ids.isdisjoint(by_id(original.landing))

    return [c for c, found in credits.items() if all(map(has_shipped, originals[c], found))]


async def _omit_reverts(
    repo: Repo,
    repository: str,
    commits: Sequence[Commit],
    credits: Mapping[Change, list[Credit]],
    omitted: dict[Change, Reason],
) -> None:
    """A change and its revert cancel out, unless the revert does more or leaves a part."""
    kept = (change for change in credits if change not in omitted)
    named = {_with_names(change, credits[change]): change async for change in paced(kept)}
    timeline = Timeline(repo, commits, repository)
    followed = await _to_follow(timeline, list(named))
    undone = {
        named[change]: status
        for change, status in (await timeline.statuses(followed)).items()
        if not status.is_intact and status.is_whole
    }
    relands = {commit for status in undone.values() for commit in status.relands}
    # By commit, what it or the merge that brought it has undone.
    targets: dict[Commit, set[Change]] = defaultdict(set)
    for change, status in undone.items():
        for revert in {*status.reverts, *status.earlier_reverts} - relands:
            brought = await repo.commits(revert.parents[1:], revert.parents[:1])
            for commit in brought or [revert]:
                targets[commit].add(change)
    # Both sides of a merge may have undone it.
    on_line = {commit for commit, _ in runs_of(commits)}
    merged = [c for c in named.values() if c.commit not in on_line and c.commit not in relands]
    for change, reverts in (await plain_reverts(repo, undone, merged, commits)).items():
        for each in reverts:
            targets[each.commit].add(change)
    for change in named.values():
        if its := targets.get(change.commit):
            own, *others = await patches(repo, [c.span for c in (change, *its)], renames=True)
            says_revert = references.says_revert(change.commit.message)
            if only_undoes(net_lines(own), line_counts(*others), says_revert=says_revert):
                omitted[change] = "revert"
    omitted |= dict.fromkeys(undone, "reverted")


async def _second_landings(
    repo: Repo, credits: Mapping[Change, list[Credit]], omitted: Collection[Change]
) -> list[Change]:
    """A revert that does other work too is listed, but what it undid for a while is one change."""
    listed = [c for c, found in credits.items() if c not in omitted and not found[0].source]
    listed = listed[-_FOLLOWED_UNNAMED:]
    position = {change: index for index, change in enumerate(listed)}
    found = await repeats(repo, listed, listed)
    return [c for c, others in found.items() if any(position[o] < position[c] for o in others)]


async def _to_follow(timeline: Timeline, changes: Sequence[Change]) -> list[Change]:
    older = changes[:-_FOLLOWED_UNNAMED]
    return [*await timeline.named(older), *changes[len(older) :]]


def _with_names(change: Change, credits: Sequence[Credit]) -> Change:
    """A revert may name a pull request, or a source, that the commit itself does not."""
    names: set[Name] = {pull.number for credit in credits for pull in credit.pulls}
    names |= {references.title_name(pull.title) for credit in credits for pull in credit.pulls}
    names |= {name for each in credits if each.source for name in each.source.names(None)}
    return replace(change, aliases=frozenset(names))


async def _undone(
    history: BranchHistory, span: Range, commits: Sequence[Commit], listed: Sequence[Change]
) -> dict[Change, Commit]:
    if not (listed and history.trunk_commits):
        return {}
    own = set(history.own)
    originals = {s: c for c in listed for s in (history.as_on_trunk(c) if c in own else [c])}
    age = history.trunk_commits[-1].committed_at - commits[-1].committed_at
    if span.is_tagged and age > _SETTLED:
        named = set(await history.trunk.named(originals))
        originals = {s: change for s, change in originals.items() if change in own or s in named}
    statuses = await history.on_trunk(await _to_follow(history.trunk, list(originals)), commits)
    return {
        originals[source]: status.reverts[-1]
        for source, status in statuses.items()
        if not status.is_intact and await history.still_has(originals[source], source, status)
    }
