"""The notes as data and in Markdown. The data is the shape of `pickwick notes --json`."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from bot.runtime import messages

Reason = Literal["none", "excluded", "shipped", "reverted", "revert", "merge"]


class Note(Struct):
    """A pull request, or a commit that has none."""

    number: int | None
    title: str
    author: str
    url: str
    labels: list[str]
    # Those of the range that it stands for: for a pick, the ones on the release branch.
    commits: list[str]
    # The release branch's pull requests that carried it.
    picks: list[int]
    # What its description says for users. It is shown in place of the title.
    note: str | None = None


class NoteGroup(Struct):
    title: str
    entries: list[Note]


class LeftOut(Struct):
    commit: str
    number: int | None
    title: str
    reason: Reason


class RevertedOnTrunk(Struct):
    """The range has it, and the trunk has undone it since."""

    commit: str
    number: int | None
    title: str
    revert: str


class Notes(Struct):
    repository: str
    since: str | None
    until: str
    commits: int
    sections: list[NoteGroup]
    unlabelled: list[Note]
    without_pull: list[Note]
    left_out: list[LeftOut]
    reverted_on_trunk: list[RevertedOnTrunk]
    # What could not be known without GitHub.
    unknown: list[str] = []

    @property
    def reverted(self) -> list[RevertedOnTrunk]:
        """Once for each pull request."""
        return list({each.number or each.commit: each for each in self.reverted_on_trunk}.values())

    @property
    def announced(self) -> int:
        return sum(len(section.entries) for section in self.sections)


def as_markdown(notes: Notes, *, mentions: bool, triage: bool = True, reasons: bool = True) -> str:
    """`mentions` writes authors as a release page does. In a comment that would ping them all."""
    left_out: dict[Reason, list[LeftOut]] = defaultdict(list)
    for each in notes.left_out if reasons else []:
        left_out[each.reason].append(each)
    return messages.render(
        "notes/messages:notes",
        "bot",
        notes=notes,
        mentions=mentions,
        triage=triage,
        left_out=left_out,
    )
