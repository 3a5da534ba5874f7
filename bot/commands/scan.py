"""Find the lines of a comment that speak to the bot, and those that an edit adds or removes."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from markdown_it import MarkdownIt

from bot.commands.grammar import MAX_LINE_CHARACTERS, Command, parse
from bot.github.events import Event

T = TypeVar("T")

# One thread: the event loop would have to wait its turn behind each of several.
_READER = ThreadPoolExecutor(1, "comments")

# Only blocks matter here, and inline parsing is where the time goes.
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join"])
_NOT_SPOKEN = ("blockquote_open", "fence", "code_block")

# What phones, editors and copying from a web page leave in a line.
_CLEAN = str.maketrans(
    dict.fromkeys("\u200b\u200c\u200e\u200f\u2060\ufeff\u00ad\x00")
    | dict.fromkeys("\u00a0\u202f\u2007\u2009\u3000", " ")
    | {"＠": "@"}
)
_MENTION = re.compile(r"^ {0,3}@([\w-]+)(?:\[bot\])?[,:.!]?[ \t]+(\S.*)$", re.I | re.M)
_SLASH_LINE = re.compile(
    r"^ {0,3}(/(?:backport|cherry-?pick)(?:[:,.!]?[ \t].*|[.!]?))$", re.I | re.M
)
_SLASH_WORD = re.compile(r"/(?:backport|cherry)", re.I)
_HIDDEN = re.compile(
    r"""
    (?<!`)(?P<ticks>`{1,16})(?!`) (?:(?!\n[ \t]*+\n).){1,2000}? (?<!`)(?P=ticks)(?!`)
    | ^[ ]{0,3}(?:<[^\n]*?)?<!-- .*? (?:-->|\Z)
    | (?P<inline> <!-- (?:(?!\n[ \t]*+\n|-->).)*+ (?P<closed>-->)? )     # ends with its paragraph
    | <(?P<tag>pre|code|blockquote)\b[^<>]*> .*? (?:</(?P=tag)>|\Z)
    """,
    re.VERBOSE | re.DOTALL | re.I | re.M,
)
# Mail programs put the quoted message below one of these, often with no `>`.
_QUOTED_MAIL = re.compile(
    r"^(?:-{2,} ?Original Message ?-{2,}|_{20,})\s*+(?<=\n)From: ", re.I | re.M
)

MAX_COMMANDS = 20
# In place of a name, for a line such as `/backport 1.0`.
SLASH = "/"

# The name that a line calls the bot by, and the rest of it.
Typed = tuple[str, str]


async def off_the_loop(read: Callable[[], T]) -> T:
    """For reading a comment that may be long."""
    return await asyncio.get_running_loop().run_in_executor(_READER, read)


def command_lines(body: str | None, names: Collection[str] | None) -> list[tuple[str, str]]:
    """Each line that starts with one of `names`, as (name, the rest). None takes any name."""
    if not body or not ("@" in body or "＠" in body or may_have_slash(body)):
        return []
    text = body.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii() or "\x00" in text:
        text = text.translate(_CLEAN)
    if not _addressed(text, names):
        return []
    if "\n" not in text.strip():
        # A lone line has no block around it.
        return _addressed(_HIDDEN.sub(_blank, text), names)
    return _addressed(_HIDDEN.sub(_blank, _spoken(text)), names)


def may_have_slash(body: str | None) -> bool:
    """Only then does it matter what the config says of them."""
    return bool(body and _SLASH_WORD.search(body))


def _addressed(text: str, names: Collection[str] | None) -> list[tuple[str, str]]:
    lines = [(each.start(), each[1].lower(), each[2]) for each in _MENTION.finditer(text)]
    lines += [(each.start(), SLASH, each[1]) for each in _SLASH_LINE.finditer(text)]
    found = ((name, rest.strip()) for _, name, rest in sorted(lines))
    return [(name, rest) for name, rest in found if names is None or name in names]


def _spoken(text: str) -> str:
    lines = _QUOTED_MAIL.split(text)[0].split("\n")
    for token in _BLOCKS.parse("\n".join(lines)):
        if token.type in _NOT_SPOKEN and token.map:
            start, end = token.map
            lines[start:end] = [""] * (end - start)
    return "\n".join(lines)


def _blank(found: re.Match[str]) -> str:
    """Drop what a reader does not see, or sees as code. A span within a line may be a value."""
    if found["ticks"] and "\n" not in found[0]:
        return found[0]
    if found["inline"] and not found["closed"]:
        return found[0]
    # The full stop keeps what follows from starting a line.
    return "\n." if "\n" in found[0] or found.start() == 0 else ""


@dataclass(frozen=True)
class Difference:
    added: list[Typed]
    removed: list[Typed]


def commands_in(
    body: str | None, names: Collection[str] | None, commands: Sequence[Command]
) -> dict[str, Typed]:
    """By digest. It stops at one more than a comment may have."""
    found: dict[str, Typed] = {}
    for name, text in command_lines(body, names):
        if len(found) <= MAX_COMMANDS and (line := parse(text, commands)):
            found.setdefault(line.digest, (name, text[: MAX_LINE_CHARACTERS + 1]))
    return found


def names_of(slug: str, mentions: Sequence[str], *, slash: bool = False) -> set[str]:
    return {name.lower() for name in (slug, "bot", *mentions, *[SLASH] * slash)}


def difference(
    event: Event, names: Collection[str] | None, commands: Sequence[Command]
) -> Difference:
    """An edit runs only what it adds, so fixing a typo never reruns or adopts a command."""
    comment = event.comment or event.review
    now = commands_in(comment.body if comment else None, names, commands)
    earlier: dict[str, Typed] = {}
    if event.action == "edited":
        if not (event.changes and event.changes.body):
            return Difference([], [])
        earlier = commands_in(event.changes.body.was, names, commands)
    if len(earlier) > MAX_COMMANDS:
        # None of so many commands ran.
        earlier = {}
    return Difference(
        [line for digest, line in now.items() if digest not in earlier],
        [line for digest, line in earlier.items() if digest not in now],
    )
