"""CI jobs, whichever service ran them, and what their errors have in common."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "pending", "cancelled", "awaiting", "skipped"]

ACTIONS = "github-actions"

MOST_ERRORS = 100
MOST_ERROR_CHARACTERS = 300
_SEARCHED_CHARACTERS = 20_000

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_TELLING = re.compile(r"error|fail|fatal|exception|panic|assert|timed out", re.I)
# What a service says of any failure at all.
_GENERIC = re.compile(
    r"""process\ completed\ with\ exit\ code\ \d+
    | (?:(?:the|your)\ )?(?:[a-z][\w-]*\ ){0,2}(?:build|job|check|pipeline|tests)\ (?:\#\d+\ )?
      (?:has\ )?(?:failed|errored)(?:\ on\ \w+|\ \(.*\))?
    | failed | failure | errors?""",
    re.I | re.VERBOSE,
)
# What differs between two runs of one fault. Small numbers stay: 2 failed tests are not 5.
_INCIDENTAL = re.compile(
    r"""\b0x[0-9a-f]+ | \b(?=[a-f]*\d)[0-9a-f]{7,}\b | /tmp/[^\s/]+ | \b\d{4}-\d\d-\d\dt?\d*
    | (?:[:\#]|\bline\ )\d+ | \b\d+(?:\.\d+)?\ ?(?:ms|s|m|sec|seconds?|minutes?)\b""",
    re.VERBOSE,
)


class Attempt(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    url: str = ""
    # From its output. The best is first.
    errors: tuple[str, ...] = ()
    # The check run, if it failed and has annotations, which take a call of their own.
    annotated_run: int = 0
    # A re-run stays in its check suite. A workflow that an event starts anew gets another.
    suite: int = 0


class Job(Struct, frozen=True, omit_defaults=True):
    name: str
    # The App that ran it, or nothing for a commit status.
    service: str
    workflow: str
    # Oldest first. The last one counts.
    attempts: tuple[Attempt, ...]

    @property
    def key(self) -> tuple[str, str, str]:
        """What makes it the same job on another commit."""
        return self.service, self.workflow, self.name

    @property
    def title(self) -> str:
        return " / ".join(filter(None, [self.workflow, self.name]))

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    def ever(self, outcome: Outcome) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome == outcome]


def error_lines(texts: Iterable[str | None]) -> tuple[str, ...]:
    """The lines that speak of an error, or else the first line."""
    joined = "\n".join(filter(None, texts))[:_SEARCHED_CHARACTERS]
    lines = [
        line.strip()[:MOST_ERROR_CHARACTERS]
        for line in _COLOUR.sub("", joined).splitlines()
        if line.strip("`#-=* \t")
    ]
    return best_first(list(filter(_TELLING.search, lines)) or lines[:1])


def best_first(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice(sorted(dict.fromkeys(lines), key=is_generic), MOST_ERRORS))


def likeness(ours: Sequence[str], theirs: Sequence[str]) -> Literal["same", "other", "unknown"]:
    """`same` only if each of our errors is among theirs: one more broken test is news."""
    if not ours or not theirs:
        return "unknown"
    telling = [line for line in ours if not is_generic(line)]
    # Even lines that say little can differ: in the exit code, or in which check failed.
    if not _essence(telling or ours) <= _essence(theirs):
        return "other"
    if telling:
        return "same"
    # A job that fails before it reaches the other's error has failed in another way.
    return "unknown" if all(map(is_generic, theirs)) else "other"


def _essence(lines: Iterable[str]) -> set[str]:
    # A service's own words may end in a duration.
    bare = (line.partition(" (")[0] if is_generic(line) else line for line in lines)
    return {" ".join(_INCIDENTAL.sub("", line.lower()).split()) for line in bare}


def is_generic(line: str) -> bool:
    return _GENERIC.fullmatch(line.strip("#*.!: ")) is not None
