"""The changes of a range: whom each is credited to, and which are no news."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bot.domain.picks import branch_address, named_sources
from bot.git import messages
from bot.git.errors import TooLarge
from bot.git.repo import Repo
from bot.github.models import Branch, Pull
from bot.github.pulls import PullFacts, PullLookup
from bot.history.origin import Change, Matcher, Timeline, changes_of
from bot.notes.model import Reason

MAX_COMMITS = 25_000


@dataclass(frozen=True)
class Range:
    changes: list[Change]
    # The commits that only the earlier release has and has not undone, with their sources.
    earlier: list[Change]
    # Commits off the trunk for which git knows no source. Their pull requests may name one.
    untraced: set[Change]


async def read_range(
    repo: Repo, repository: str, trunk: str, since: str | None, until: str
) -> Range:
    start = [since] if since else []
    commits = await repo.commits([until], start)
    if len(commits) > MAX_COMMITS:
        raise TooLarge("commits in one set of notes; start from a later tag", MAX_COMMITS)
    matcher = Matcher(repo, repository)
    off_trunk = {commit.id for commit in await repo.commits([until], [trunk, *start])}
    changes = changes_of(commits)
    own = [change for change in changes if change.commit.id in off_trunk]
    if own:
        own = await matcher.match(own, changes_of(await repo.commits([trunk], [until])))
        changes = [change for change in changes if change.commit.id not in off_trunk] + own
    originals = list(dict.fromkeys(change.original for change in changes))
    earlier = await matcher.match(changes_of(await repo.commits(start, [until])), originals)
    line = Timeline(earlier, repository)
    earlier = [change for change in earlier if line.in_effect(change)]
    untraced = {c for c in [*own, *earlier] if not c.source and not c.is_merge}
    return Range(changes, earlier, untraced)


@dataclass(frozen=True)
class Credit:
    # The original first, then those that stood in for it or carried it.
    pulls: Sequence[PullFacts]
    pick: int | None = None


async def find_credits(lookup: PullLookup, history: Range) -> dict[Change, list[Credit]]:
    """For the range's changes, and the earlier release's untraced ones."""
    untraced = [c for c in [*history.changes, *history.earlier] if c in history.untraced]
    changes = [change for change in history.changes if not change.is_merge]
    ends = [end for change in changes for end in (change.original, change)]
    landed = await _landed_through(lookup, ends, untraced)
    named = {c: _named_by(landed[c][0], lookup.repository) for c in untraced if landed[c]}
    sources = await lookup.by_number(number for each in named.values() for number in each)
    credits = {}
    for change in [*changes, *untraced]:
        own = landed[change]
        carrier = own[-1].number if own else None
        picked = [sources[n] for n in named.get(change, []) if _has_landed(sources.get(n))]
        if picked:
            credits[change] = [Credit([source, *own], carrier) for source in picked]
        elif change.source and landed[change.source]:
            original = landed[change.source]
            credits[change] = [Credit([*original, *own], None if own == original else carrier)]
        else:
            credits[change] = [Credit(own)]
    return credits


async def _landed_through(
    lookup: PullLookup, changes: list[Change], untraced: list[Change]
) -> dict[Change, list[PullFacts]]:
    numbers = {change: _claimed(change, lookup.repository) for change in [*changes, *untraced]}
    # Only an untraced commit's description is of use, and descriptions are long.
    facts = await lookup.by_number((n for c in untraced for n in numbers[c]), body=True)
    facts |= await lookup.by_number(n for each in numbers.values() for n in each if n not in facts)
    landed = {
        change: [facts[number] for number in claimed if _has_landed(facts.get(number))]
        for change, claimed in numbers.items()
    }
    # A rebase merge leaves no number, and `(#12)` is sometimes an issue.
    by_commit = await lookup.by_commit(c.commit.id for c, pulls in landed.items() if not pulls)
    for change, pulls in landed.items():
        if not pulls and change.commit.id in by_commit:
            pulls.append(by_commit[change.commit.id])
    return landed


def _claimed(change: Change, repository: str) -> list[int]:
    """A stacked pull request comes before the one that was opened only to land it."""
    numbers: list[int] = []
    for commit in change.landing:
        ours = messages.landed_numbers(commit.message, repository)
        numbers += messages.ghstack_numbers(commit.message, repository)[-1:]
        numbers += [commit.number] if commit.number in ours and commit.number else []
    return list(dict.fromkeys(numbers))


def _has_landed(pull: PullFacts | None) -> bool:
    # One that was landed by a push is closed, not merged.
    return pull is not None and pull.state != "OPEN"


def _named_by(pull: PullFacts, repository: str) -> list[int]:
    head, base = Branch(pull.head_ref_name, ""), Branch(pull.base_ref_name, "")
    described = Pull(number=pull.number, title=pull.title, body=pull.body, head=head, base=base)
    address = branch_address(pull.head_ref_name)
    return list(named_sources(described, repository).numbers or (address[:1] if address else ()))


def find_omissions(
    history: Range, credits: Mapping[Change, list[Credit]], repository: str
) -> dict[Change, Reason]:
    reasons: dict[Change, Reason] = dict.fromkeys(_shipped(history, credits), "shipped")
    numbered = {_with_pulls(c, credits[c]): c for c in history.changes if not c.is_merge}
    line = Timeline(list(numbered), repository)
    undone: set[Change] = set()
    # Backwards, so that a revert which is itself reverted cancels nothing.
    for change in reversed(numbered):
        if reasons.get(numbered[change]) == "shipped":
            continue
        # It may be undone in steps, or a revert may mention the next one.
        for revert in [each for each in line.reverts_of(change) if each not in undone]:
            undone.add(change)
            reasons[numbered[change]] = "reverted"
            reasons.setdefault(numbered[revert], "revert")
    for change, plain in numbered.items():
        if plain not in reasons and change.is_revert:
            again = (c for c in line.after(change) if numbered[c] not in reasons)
            if reland := next((c for c in again if _brings_back(c, change)), None):
                reasons[plain], reasons[numbered[reland]] = "reverted", "revert"
    return reasons | {change: "merge" for change in history.changes if change.is_merge}


def _with_pulls(change: Change, credits: list[Credit]) -> Change:
    """A revert may name a pull request that the commit itself does not."""
    pulls = [pull for credit in credits for pull in credit.pulls]
    title = pulls[0].title if pulls else ""
    return replace(change, pulls=tuple(pull.number for pull in pulls), pull_title=title)


def _shipped(history: Range, credits: Mapping[Change, list[Credit]]) -> list[Change]:
    ids = {change.source.commit.id for change in history.earlier if change.source}
    numbers = {
        credit.pulls[0].number
        for change in history.earlier
        for credit in credits.get(change, [])
        if credit.pick
    }
    return [
        change
        for change in history.changes
        if change.is_among(ids)
        or all(c.pulls and c.pulls[0].number in numbers for c in credits.get(change, [Credit([])]))
    ]


def _brings_back(later: Change, revert: Change) -> bool:
    """What the earlier release had is reverted and lands again, so its users see no change."""
    claim, commit = messages.revert_claim(revert.original.commit.message), later.original.commit
    titles = (commit.title, messages.relanded_title(commit.message))
    return bool(claim and claim.title and claim.title in titles)
