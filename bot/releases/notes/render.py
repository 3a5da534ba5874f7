"""The notes in Markdown."""

from collections import defaultdict

from bot.core import messages
from bot.releases.notes.model import LeftOut, Notes, Reason


def as_markdown(notes: Notes, *, mentions: bool, triage: bool = True, reasons: bool = True) -> str:
    """`mentions` writes authors as a release page does. In a comment that would ping them all."""
    left_out: dict[Reason, list[LeftOut]] = defaultdict(list)
    for each in notes.left_out if reasons else []:
        left_out[each.reason].append(each)
    return messages.render(
        "releases/notes/messages:notes",
        "bot",
        notes=notes,
        mentions=mentions,
        triage=triage,
        left_out=left_out,
    )
