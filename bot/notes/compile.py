"""From a range's history to its notes. Every commit is listed, or left out for a reason."""

from collections import defaultdict
from dataclasses import dataclass, field

from bot.git.repo import Repo
from bot.history.changes import Change
from bot.notes.changes import Credit, Lookup, Range, RangeChanges, read_changes
from bot.notes.grouping import Aside, Grouping
from bot.notes.model import LeftOut, Note, NoteGroup, Notes, Reason, RevertedOnTrunk
from bot.notes.wording import NONE, note_in


async def compile_notes(
    repo: Repo, lookup: Lookup, span: Range, grouping: Grouping, since: str | None, until: str
) -> Notes:
    """`since` and `until` are the names of the range's ends."""
    found = await read_changes(repo, lookup, span)
    pile = _sort(found, grouping)
    listed = {sha for entry in pile.entries.values() for sha in entry.commits}
    return Notes(
        repository=lookup.repository,
        since=since,
        until=until,
        commits=len(found.changes),
        sections=[NoteGroup(title, pile.headed[title]) for title in grouping.in_order(pile.headed)],
        unlabelled=[entry for entry in pile.unlabelled if entry.number],
        without_pull=[entry for entry in pile.unlabelled if not entry.number],
        left_out=[each for sha, each in pile.left_out.items() if sha not in listed],
        reverted_on_trunk=[
            RevertedOnTrunk(change.id, entry.number, entry.title, revert.id)
            for change, revert in found.undone.items()
            for entry in [_entry(change, found.credits[change][0], grouping)]
        ],
    )


@dataclass
class _Pile:
    entries: dict[int | str, Note] = field(default_factory=dict)
    headed: dict[str, list[Note]] = field(default_factory=lambda: defaultdict(list))
    unlabelled: list[Note] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)

    def leave_out(self, change: Change, number: int | None, reason: Reason) -> None:
        self.left_out.setdefault(change.id, LeftOut(change.id, number, change.title, reason))

    def add(self, change: Change, credit: Credit, entry: Note, heading: str | None) -> None:
        known = self.entries.setdefault(entry.number or change.commit.id, entry)
        if known is entry:
            (self.unlabelled if heading is None else self.headed[heading]).append(entry)
        if change.commit.id not in known.commits[-1:]:
            known.commits.append(change.commit.id)
        if credit.pick and credit.pick not in known.picks:
            known.picks.append(credit.pick)


def _sort(found: RangeChanges, grouping: Grouping) -> _Pile:
    pile, omitted = _Pile(), found.omitted
    for change in found.changes:
        for credit in found.credits.get(change, [Credit([])]):
            entry = _entry(change, credit, grouping)
            note = _note(change, credit, found)
            entry.note = None if note == NONE else note or None
            place = _place(entry, note, grouping)
            if change in omitted:
                pile.leave_out(change, entry.number, omitted[change])
            elif place is Aside.NONE or place is Aside.EXCLUDED:
                pile.leave_out(change, entry.number, place.value)
            else:
                pile.add(change, credit, entry, None if place is Aside.UNLABELLED else place)
    return pile


def _note(change: Change, credit: Credit, found: RangeChanges) -> str:
    """The original's. Where that has none, one that was written for its pick alone counts."""
    if not credit.pulls:
        return note_in((credit.source or change).commit.message.partition("\n")[2])
    is_alone = len(found.credits[change]) == 1
    pulls = (pull for pull in credit.pulls if is_alone or pull.number != credit.pick)
    return next(filter(None, (found.notes[pull.number] for pull in pulls)), "")


def _place(entry: Note, note: str, grouping: Grouping) -> str | Aside:
    """A topic label outweighs a note that says "none", as it does the label that says so."""
    if note == NONE and not grouping.rules.topics(entry.labels):
        return Aside.NONE
    if grouping.only:
        return grouping.only
    return grouping.place(entry.labels, entry.author) if entry.number else Aside.UNLABELLED


def _entry(change: Change, credit: Credit, grouping: Grouping) -> Note:
    if not credit.pulls:
        commit = (credit.source or change).commit
        return Note(None, commit.subject, commit.author.name, "", [], [], [])
    original = credit.pulls[0]
    # Where the original has no release-notes label, one that was put on its pick counts.
    labelled = next((p for p in credit.pulls if grouping.rules.passing(p.label_names)), original)
    labels = list(dict.fromkeys([*original.label_names, *labelled.label_names]))
    return Note(original.number, original.title, original.login, original.url, labels, [], [])
