"""Split a command line into words, as people type it.

This is not `shlex`: an apostrophe in a sentence opens no quote, phones curl the quotes and join
the dashes, and a quoted word is never an option.
"""

import re
from dataclasses import dataclass
from functools import cache

_DASHES = "‐‑‒–—―−"
_FILLERS = ("", "and", "&", "please", "pls", "thanks", "thx")
_DOUBLE, _SINGLE = '"“”„«»', "'‘’‚"
_QUOTES = {"double": _DOUBLE, "single": _SINGLE, "tick": "`"}


@cache
def _word(quotes: tuple[str, ...]) -> re.Pattern[str]:
    """`quotes` are the kinds that may still find a partner."""
    quoted = "".join(
        rf"[{_QUOTES[name]}](?P<{name}>.*?)[{_QUOTES[name]}](?=$|[\s,.;!]) |" for name in quotes
    )
    return re.compile(
        rf"""
        {quoted}
        (?P<unbalanced>[{_DOUBLE}{_SINGLE}`])
        | (?P<dashes>[-{_DASHES}]+)(?P<flag>[^\W\d][\w{_DASHES}-]*)(?:\s*[=:])?
        | (?P<comma>,)
        | (?P<plain>[^\s,]+)
        """,
        re.VERBOSE,
    )


@dataclass(frozen=True)
class Word:
    text: str
    is_flag: bool = False
    is_quoted: bool = False
    after_comma: bool = False
    # A flag's, with its dashes and its letter case.
    typed: str = ""

    @property
    def is_filler(self) -> bool:
        return not self.is_quoted and self.text.lower().rstrip(".;!?…") in _FILLERS


@dataclass(frozen=True)
class Words:
    words: list[Word]
    # An opening quote had no partner, so where a value ends is a guess.
    unbalanced: bool


def split(line: str) -> Words:
    words: list[Word] = []
    unbalanced = after_comma = False
    quote_ended, position, quotes = -1, 0, tuple(_QUOTES)
    while found := _word(quotes).search(line, position):
        kind, position = found.lastgroup or "", found.end()
        if kind == "unbalanced":
            unbalanced = True
            # No later one has a partner either, and to look again for each would be quadratic.
            quotes = tuple(name for name in quotes if found[0] not in _QUOTES[name])
        elif kind == "flag":
            words.append(Word(plain_dashes(found["flag"]).lower(), is_flag=True, typed=found[0]))
        elif kind == "plain":
            # The full stop of a sentence that ends in a quote.
            if found.start() != quote_ended or found[0].strip(".;!"):
                words.append(Word(found[0], after_comma=after_comma))
        elif kind != "comma":
            words.append(Word(found[kind].strip(), is_quoted=True, after_comma=after_comma))
            quote_ended = found.end()
        after_comma = kind == "comma"
    return Words(words, unbalanced)


def plain_dashes(text: str) -> str:
    return re.sub(f"[{_DASHES}]", "-", text)


def sentence(words: list[Word]) -> str:
    """The words as free text again."""
    return "".join((", " if word.after_comma else " ") + word.text for word in words).strip(", ")


def quote(value: str) -> str:
    """`value`, written so that `split` gives it back as one word."""
    if re.fullmatch(r"[\w#][\w#/.:@+=?&%-]*", value):
        return value
    mark = next((marks[0] for marks in (_DOUBLE, _SINGLE) if not set(marks) & set(value)), "`")
    return f"{mark}{value}{mark}"


def branch_typed(typed: str) -> str:
    """A branch's name, without what a local clone puts before it."""
    return re.sub(r"^(?:refs/heads/|origin/|upstream/)", "", typed)
