"""Which pull request each change is credited to."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.core.pick_pulls import branch_address, named_sources
from bot.git import messages
from bot.github.models import Branch, Pull
from bot.releases.changes import Change
from bot.releases.notes.history import History
from bot.releases.pull_facts import PullFacts, PullLookup


@dataclass(frozen=True)
class Credit:
    # The original first, then those that stood in for it or carried it.
    pulls: Sequence[PullFacts]
    pick: int | None = None


async def find_credits(lookup: PullLookup, history: History) -> dict[Change, list[Credit]]:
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
