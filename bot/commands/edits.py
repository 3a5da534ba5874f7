"""Which command lines a comment's event adds, and which it takes back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.commands.grammar import MOST_LINE_CHARACTERS, Command, parse
from bot.commands.scan import command_lines
from bot.github.events import Event

MOST_COMMANDS = 20

# The name that a line calls the bot by, and the rest of it.
Typed = tuple[str, str]


@dataclass(frozen=True)
class Difference:
    added: list[Typed]
    removed: list[Typed]


def difference(
    event: Event, names: Collection[str] | None, commands: Sequence[Command]
) -> Difference:
    """An edit runs only what it adds, so mending a typo never reruns or adopts a command."""

    def by_meaning(body: str | None) -> dict[str, Typed]:
        found: dict[str, Typed] = {}
        for name, text in command_lines(body, names):
            if len(found) <= MOST_COMMANDS and (line := parse(text, commands)):
                found.setdefault(line.meaning, (name, text[: MOST_LINE_CHARACTERS + 1]))
        return found

    comment = event.comment or event.review
    now = by_meaning(comment.body if comment else None)
    earlier: dict[str, Typed] = {}
    if event.action == "edited":
        if not (event.changes and event.changes.body):
            return Difference([], [])
        earlier = by_meaning(event.changes.body.was)
    if len(earlier) > MOST_COMMANDS:
        # None of so many commands ran.
        earlier = {}
    return Difference(
        [line for meaning, line in now.items() if meaning not in earlier],
        [line for meaning, line in earlier.items() if meaning not in now],
    )
