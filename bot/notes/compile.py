"""From a range's history to its notes. Every commit is listed, or left out for a reason."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.github.pulls import PullLookup
from bot.history.origin import Change
from bot.notes.changes import Credit, Range, find_credits, find_omissions
from bot.notes.grouping import Aside, Grouping
from bot.notes.model import Entry, LeftOut, Notes, Reason, Section


async def compile_notes(
    lookup: PullLookup, history: Range, grouping: Grouping, since: str | None, until: str
) -> Notes:
    credits = await find_credits(lookup, history)
    pile = _sort(history, credits, find_omissions(history, credits, lookup.repository), grouping)
    listed = {sha for entry in pile.entries.values() for sha in entry.commits}
    return Notes(
        repository=lookup.repository,
        since=since,
        until=until,
        commits=len({change.commit.id for change in history.changes}),
        sections=[Section(title, pile.headed[title]) for title in grouping.in_order(pile.headed)],
        unlabelled=[entry for entry in pile.unlabelled if entry.number],
        without_pull=[entry for entry in pile.unlabelled if not entry.number],
        left_out=[each for sha, each in pile.left_out.items() if sha not in listed],
    )


@dataclass
class _Pile:
    entries: dict[int | str, Entry] = field(default_factory=dict)
    headed: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    unlabelled: list[Entry] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)

    def leave_out(self, change: Change, number: int | None, reason: Reason) -> None:
        commit = change.commit
        self.left_out.setdefault(commit.id, LeftOut(commit.id, number, commit.title, reason))

    def add(self, change: Change, credit: Credit, entry: Entry, heading: str | None) -> None:
        known = self.entries.setdefault(entry.number or change.commit.id, entry)
        if known is entry:
            (self.unlabelled if heading is None else self.headed[heading]).append(entry)
        if change.commit.id not in known.commits[-1:]:
            known.commits.append(change.commit.id)
        if credit.pick and credit.pick not in known.picks:
            known.picks.append(credit.pick)


def _sort(
    history: Range,
    credits: Mapping[Change, list[Credit]],
    omitted: Mapping[Change, Reason],
    grouping: Grouping,
) -> _Pile:
    pile = _Pile()
    for change in history.changes:
        for credit in credits.get(change, [Credit([])]):
            entry = _entry(change, credit, grouping)
            place = grouping.place(entry.labels, entry.author) if entry.number else Aside.UNLABELLED
            if change in omitted:
                pile.leave_out(change, entry.number, omitted[change])
            elif place is Aside.NONE or place is Aside.EXCLUDED:
                pile.leave_out(change, entry.number, place.value)
            else:
                pile.add(change, credit, entry, None if place is Aside.UNLABELLED else place)
    return pile


def _entry(change: Change, credit: Credit, grouping: Grouping) -> Entry:
    if not credit.pulls:
        commit = change.original.commit
        return Entry(None, commit.subject, commit.author.name, "", [], [], [])
    original = credit.pulls[0]
    # Where the original has no release-notes label, one that was put on its pick counts.
    labelled = next((p for p in credit.pulls if grouping.rules.passing(p.label_names)), original)
    labels = list(dict.fromkeys([*original.label_names, *labelled.label_names]))
    return Entry(original.number, original.title, original.login, original.url, labels, [], [])
