"""Match names against globs, in time that grows only with the name's length.

Glob libraries make regular expressions, which backtrack: `*a*a*a*a*a*b` or `+(+([0-9])?(.))` can
take hours on one name. Here all the ways to match advance together, as the bits of one number:
https://en.wikipedia.org/wiki/Glushkov%27s_construction_algorithm
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

MAX_LIST_CHARACTERS = 5000
_MOST_PREFIXES, _LONGEST_PREFIX = 32, 8

_TOKEN = re.compile(
    r"""
    (?:^|(?<=/)) \*\* (?:/|\Z|(?=[|)]))
    | [@?*+!]\(
    | \[ (?=[^\]]*+\]) [!^]?+ \]?+ (?: \[:[a-z]+:\] | \\. | [^\]/] )*+ \]
    | \\?.
    """,
    re.VERBOSE | re.DOTALL,
)
_RANGE = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)
_NAMED_SETS = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}


def matches(name: str, patterns: tuple[str, ...], *, ignore_case: bool = False) -> bool:
    """Whether a branch, path or label fits: `*` stops at `/`, `**` does not, `!` excludes."""
    return bool(patterns) and _matcher(patterns, ignore_case).matches(name)


@lru_cache(256)
def prefixes(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """A few texts, with one of which every name that fits starts."""
    return tuple(_matcher(patterns, False).prefixes()) if patterns else ()


def title_fits(title: str, pattern: str) -> bool:
    """In any letter case. Brackets are plain text: titles are full of tags such as `[Vulkan]`."""
    return fnmatchcase(title.casefold(), pattern.casefold().replace("[", "[[]"))


def escape(name: str) -> str:
    return re.sub(r"[\\*?\[(!]", r"\\\g<0>", name)


def check(patterns: Sequence[str]) -> None:
    """Raises ValueError, with the cause, for a list that `matches` should not be given."""
    if sum(map(len, patterns)) > MAX_LIST_CHARACTERS:
        raise ValueError(f"these patterns have more than {MAX_LIST_CHARACTERS:,} characters in all")
    for pattern in patterns:
        tokens = _TOKEN.findall(pattern) if "(" in pattern or "[:" in pattern else []
        if "!(" in tokens:
            raise ValueError(f"{pattern} has !(…). To exclude, add a pattern that starts with !")
        if sum(map(_opens_group, tokens)) > tokens.count(")"):
            raise ValueError(f"{pattern} has a ( without its )")
        if set(re.findall(r"\[:[a-z]+:\]", pattern)) - _NAMED_SETS.keys():
            raise ValueError(f"{pattern} has an unknown set. Try {', '.join(_NAMED_SETS)}")


class _Part(NamedTuple):
    """A piece of a pattern, by the places that can match its first and its last character."""

    first: int = 0
    last: int = 0
    can_be_empty: bool = True


class _Matcher:
    """Each place in the patterns that matches one character has a bit."""

    def __init__(self, patterns: tuple[str, ...], ignore_case: bool) -> None:
        self.ignore_case = ignore_case
        # The places that take each range of characters, and those that take all but their ranges.
        self.ranges: dict[tuple[str, str], int] = defaultdict(int)
        self.negated = 0
        # For each place, those that can come next.
        self._next: list[int] = []
        self._starts = self._excluding = self._included = self._excluded = 0
        has_included = not all(pattern.startswith("!") for pattern in patterns)
        for pattern in patterns if has_included else ("**", *patterns):
            start = self._place([])
            tokens = deque(_TOKEN.findall(pattern.removeprefix("!")))
            ends = self._join(start, self._sequence(tokens, until=())).last
            self._starts |= start.last
            if pattern.startswith("!"):
                self._excluding |= start.last
                self._excluded |= ends
            else:
                self._included |= ends
        # The same by distance, so that one shift moves many places. Patterns are short, so few do.
        self.jumps: dict[int, int] = defaultdict(int)
        for source, targets in enumerate(self._next):
            for target in _bits(targets):
                self.jumps[target - source] |= 1 << source

    def matches(self, name: str) -> bool:
        places = self._starts
        for character in name:
            if not (places := _following(self, places) & _taking(self, character)):
                return False
        return bool(places & self._included) and not places & self._excluded

    def prefixes(self) -> list[str]:
        found: list[str] = []
        waiting = deque([("", self._starts & ~self._excluding)])
        while waiting:
            text, places = waiting.popleft()
            coming = _following(self, places)
            spans = [range(ord(a), ord(b) + 1) for (a, b), at in self.ranges.items() if at & coming]
            codes = {code for span in spans for code in span[: _MOST_PREFIXES + 1]}
            is_open = places & self._included or coming & self.negated
            room = _MOST_PREFIXES - len(found) - len(waiting) if len(text) < _LONGEST_PREFIX else 0
            if is_open or len(codes) > room:
                found.append(text)
            else:
                waiting += ((text + c, coming & _taking(self, c)) for c in map(chr, sorted(codes)))
        return found

    def _sequence(self, tokens: deque[str], until: tuple[str, ...]) -> _Part:
        part = _Part()
        while tokens and tokens[0] not in until:
            part = self._join(part, self._piece(tokens.popleft(), tokens))
        return part

    def _piece(self, token: str, rest: deque[str]) -> _Part:
        if _opens_group(token):
            return self._group(token[0], rest)
        if token in ("**", "**/"):
            anything = self._repeat(self._place([], negated=True))._replace(can_be_empty=True)
            folders = self._join(anything, self._place([("/", "/")])) if "/" in token else anything
            return folders._replace(can_be_empty=True)
        if token in ("*", "?"):
            one = self._place([("/", "/")], negated=True)
            return one if token == "?" else self._repeat(one)._replace(can_be_empty=True)
        if token.startswith("[") and len(token) > 1:
            negated = token[1] in "!^"
            members = token[1 + negated : -1]
            for name, meaning in _NAMED_SETS.items():
                members = members.replace(name, meaning)
            ranges = [(low, high or low) for low, high in _RANGE.findall(members)]
            return self._place(ranges + [("/", "/")] * negated, negated=negated)
        return self._place([(token[-1], token[-1])])

    def _group(self, kind: str, rest: deque[str]) -> _Part:
        first, last, can_be_empty = 0, 0, kind in "?*"
        while True:
            choice = self._sequence(rest, until=("|", ")"))
            first, last = first | choice.first, last | choice.last
            can_be_empty |= choice.can_be_empty
            if not rest or rest.popleft() == ")":
                group = _Part(first, last, can_be_empty)
                return self._repeat(group) if kind in "*+" else group

    def _place(self, ranges: Sequence[tuple[str, str]], *, negated: bool = False) -> _Part:
        bit = 1 << len(self._next)
        self._next.append(0)
        for each in ranges:
            self.ranges[each] |= bit
        self.negated |= bit if negated else 0
        return _Part(bit, bit, can_be_empty=False)

    def _repeat(self, part: _Part) -> _Part:
        self._join(part, part)
        return part

    def _join(self, left: _Part, right: _Part) -> _Part:
        for source in _bits(left.last):
            self._next[source] |= right.first
        return _Part(
            left.first | (right.first if left.can_be_empty else 0),
            right.last | (left.last if right.can_be_empty else 0),
            left.can_be_empty and right.can_be_empty,
        )


_matcher = lru_cache(256)(_Matcher)


@lru_cache(4096)
def _following(matcher: _Matcher, places: int) -> int:
    found = 0
    for distance, sources in matcher.jumps.items():
        if moving := places & sources:
            found |= moving << distance if distance >= 0 else moving >> -distance
    return found


@lru_cache(4096)
def _taking(matcher: _Matcher, character: str) -> int:
    found = 0
    for form in {character.lower(), character.upper()} if matcher.ignore_case else [character]:
        for (low, high), places in matcher.ranges.items():
            if low <= form <= high:
                found |= places
    return found ^ matcher.negated


def _opens_group(token: str) -> bool:
    return len(token) == 2 and token[0] in "@?*+!" and token[1] == "("


def _bits(number: int) -> Iterator[int]:
    while number:
        yield (index := number.bit_length() - 1)
        number ^= 1 << index
