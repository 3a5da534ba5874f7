"""The note that a pull request's description gives for its users, in place of its title."""

import re
from itertools import zip_longest

from markdown_it import MarkdownIt

from bot.history.references import without_comments

MAX_CHARACTERS = 1000
# What stands for a note that says that there is none.
NONE = "none"

_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join", "html_block"])
_HINT = re.compile(r"release[-_]?note|notes?[*_]*:", re.IGNORECASE)
_LANGUAGE = re.compile(r"release[-_]?notes?", re.IGNORECASE)
# A commit's message is wrapped, so a line that starts in lower case continues it.
_LINE = re.compile(
    r"^[*_]{0,2}(?i:notes|release[ -]notes?)(?::[*_]{0,2}|[*_]{1,2}:)[^\S\n]*(\S.*(?:\n[a-z].*)*)",
    re.MULTILINE,
)
_BULLET = re.compile(r"^[ \t]*[-*] ", re.MULTILINE)
_SAYS_NONE = re.compile(r"\W*(?:none|no[ -]notes?|n/?a)\W*", re.IGNORECASE)


def note_in(description: str) -> str:
    """Its `release-note` blocks or else its `Notes:` line, as one line. Empty if it has neither."""
    if not _HINT.search(description):
        return ""
    # What is quoted or in a list is about something else, such as another project's release.
    tokens = _BLOCKS.parse(without_comments(description))
    blocks, lines = [], []
    for token, after in zip_longest(tokens, tokens[1:]):
        if token.level == 0 and token.type == "fence" and _LANGUAGE.fullmatch(token.info.strip()):
            blocks += _BULLET.split(token.content)
        elif token.level == 0 and token.type == "paragraph_open":
            lines += _LINE.findall(after.content)
    parts = [" ".join(part.split()) for part in blocks if part.strip()] or [
        " ".join(line.split()) for line in lines[:1]
    ]
    said = [part for part in parts if not _SAYS_NONE.fullmatch(part)]
    if not said:
        return NONE if parts else ""
    text = " ".join([*(p if p[-1] in ".!?:;" else f"{p};" for p in said[:-1]), said[-1]])
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"
