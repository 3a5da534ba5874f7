"""Put a change's hunks into a file in which their neighbours differ.

It knows no language. Indentation says which block a line is in.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from bot.git.diff import Hunk, inverse, meeting, trace_back

_WORD = re.compile(rb"[\w\x80-\xff]+")
# `def name(`, `func (s *T) Name(`, `static int name(`.
_NAME = re.compile(rb"(?<![.\w])(\w++)\(")
# It belongs to the line below: `@cached`, `#[test]`.
_DECORATOR = re.compile(rb"\s*(?:@\w|#\[)")
# It opens a block that is not indented, as in TOML.
_TABLE = re.compile(rb"\[[^\n]+\]\s*")
# The share of words that makes two lines versions of one another.
_ALIKE = 0.5
# How far to look for a neighbour.
_REACH = 2000

Lines = Sequence[bytes]


@dataclass
class Fitter:
    """Lines have their ends. `drift` leads from the source's parent, `base`, to the target."""

    base: Lines
    target: Lines
    drift: Sequence[Hunk]

    def __post_init__(self) -> None:
        self._back = inverse(self.drift)
        self._text = b"".join(self.target)
        self._in_base = set(self.base)

    def is_done(self, hunk: Hunk) -> bool:
        """Whether the target has made this edit too, or never had the lines that it deletes."""
        for met in self._met(hunk):
            is_within = met.old_start <= hunk.old_start and hunk.old_end <= met.old_end
            if is_within and hunk.removed and not (hunk.added or met.added):
                return b"".join(hunk.removed) not in self._text  # It may have been moved.
            if (met.old_start, met.old_end) == (hunk.old_start, hunk.old_end):
                return tuple(self.target[met.new_start : met.new_end]) == hunk.added
        return False

    def place(self, hunk: Hunk) -> int | None:
        """The line of the target at which the hunk starts. None if it has no sure place."""
        met = self._met(hunk)
        (region,) = trace_back(self._back, [(hunk.old_start, hunk.old_end)])
        if not met:
            return region[0]
        if self._repeats(hunk, met):
            return None
        if not hunk.removed:
            return self._insertion(hunk, met[0])
        if any(each.old_start < hunk.old_end and hunk.old_start < each.old_end for each in met):
            return None
        start = met[0].new_end if met[0].old_end == hunk.old_start else region[0]
        return start if self._is_in_same_block(hunk, start) else None

    def takes(self, hunk: Hunk, start: int) -> bool:
        """Whether added lines would be in the block that they are in at the source, and whole."""
        return (
            self._is_in_same_block(hunk, start)
            and not self._splits(hunk, start)
            and not self._moves_decorator(hunk, start)
            and not self._is_laid_out_otherwise(hunk, start)
        )

    def _is_in_same_block(self, hunk: Hunk, start: int) -> bool:
        """Lines for a function that the target lacks must not go into the one before it."""
        own = next(filter(bytes.strip, (*hunk.removed, *hunk.added)), b"")
        there = _openers(self.base, hunk.old_start, own)
        here = _openers(self.target, start, own)
        return all(self._is_version(*pair) for pair in zip_longest(there, here, fillvalue=b""))

    def _is_version(self, there: bytes, here: bytes) -> bool:
        """`def open(self):` and `def close(self):` are alike, and yet two functions."""
        if there == here:
            return True
        name, other = _NAME.search(there), _NAME.search(here)
        if (
            name
            and other
            and there[: name.start()].strip()
            and there.startswith(here[: other.end()])
        ):
            return True
        fewer, more = sorted((set(_WORD.findall(line)) for line in (there, here)), key=len)
        if here in self._in_base or any(
            each and each[1] not in fewer & more for each in (name, other)
        ):
            return False
        return bool(fewer) and (fewer <= more or _likeness(there, here) >= _ALIKE)

    def _moves_decorator(self, hunk: Hunk, start: int) -> bool:
        """Whether one of the source's, or one of the target's, would be on something else."""
        depth = _depth(_next(hunk.added, 0))

        def ends_in_one(lines: Lines, end: int) -> bool:
            return bool(_DECORATOR.match(next(_above(lines, end, depth + 1), b"")))

        if ends_in_one(hunk.added, len(hunk.added)):
            there = _decorated(self.base, hunk.old_start, depth)
            return not self._is_version(there, _decorated(self.target, start, depth))
        return ends_in_one(self.target, start) and not ends_in_one(self.base, hunk.old_start)

    def _is_laid_out_otherwise(self, hunk: Hunk, start: int) -> bool:
        """With other line ends or another indentation, which the added lines would not have."""
        there, here = _next(self.base, hunk.old_start), _next(self.target, start)
        if there.strip() == here.strip() and there.rstrip() != here.rstrip():
            return True
        return len({side[0].endswith(b"\r\n") for side in (self.base, self.target) if side}) > 1

    def _met(self, hunk: Hunk) -> list[Hunk]:
        return [self.drift[index] for index in meeting(self._back, hunk.old_start, hunk.old_end)]

    def _repeats(self, hunk: Hunk, met: Sequence[Hunk]) -> bool:
        """Whether the target has gained these lines here, in an edit of its own."""
        gained = {line.strip() for each in met for line in each.added}
        new = {line.strip() for line in hunk.added if _WORD.search(line)}
        new -= {line.strip() for line in hunk.removed}
        return bool(new) and new <= gained

    def _insertion(self, hunk: Hunk, met: Hunk) -> int | None:
        at, first, last = hunk.old_start, met.new_start, met.new_end
        has_above, has_below = at == met.old_start, at == met.old_end
        if first == last:
            choices = [first]
        elif has_above and has_below:
            choices = [*self._in_order(hunk, first, last), last, first]
        elif has_above or has_below:
            choices = [first if has_above else last]
        else:
            choices = self._beside_changed_neighbours(hunk, first, last)
        return next((start for start in choices if self.takes(hunk, start)), None)

    def _in_order(self, hunk: Hunk, first: int, last: int) -> list[int]:
        """The place in a sorted list, such as of imports or names."""
        lines = [line.lower() for line in self.target[first:last]]
        added = [line.lower() for line in hunk.added]
        if lines != sorted(lines) or not all(map(_WORD.search, (*lines, *added))):
            return []
        around = [
            line.lower() for line in self.base[max(hunk.old_start - 1, 0) : hunk.old_start + 1]
        ]
        listed = [*around[:1], *added, *around[1:]]
        return [first + sum(line < added[0] for line in lines)] if listed == sorted(listed) else []

    def _beside_changed_neighbours(self, hunk: Hunk, first: int, last: int) -> list[int]:
        """Both neighbours differ. The target must have a version of each, side by side."""
        above, below = self.base[hunk.old_start - 1], self.base[hunk.old_start]
        found = [
            start
            for start in range(first + 1, min(last, first + _REACH))
            if _likeness(above, self.target[start - 1]) >= _ALIKE
            and _likeness(below, self.target[start]) >= _ALIKE
        ]
        return found if len(found) == 1 else []

    def _splits(self, hunk: Hunk, start: int) -> bool:
        """Whether lines that follow would come to be inside the added ones."""
        depth = min(map(_depth, filter(bytes.strip, hunk.added)), default=_REACH)
        there, here = _next(self.base, hunk.old_start), _next(self.target, start)
        return _depth(here) > max(depth, _depth(there))


def _depth(line: bytes) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs()) if line.strip() else 0


def _next(lines: Lines, start: int) -> bytes:
    return next(filter(bytes.strip, lines[start : start + _REACH]), b"")


def _is_statement(line: bytes) -> bool:
    """A closing bracket leads on to its opening."""
    return bool(_WORD.search(line)) and line.lstrip()[:1] not in b")]"


def _above(lines: Lines, end: int, depth: int) -> Iterator[bytes]:
    """The nearest line above that is less indented, then the same for that line, and so on."""
    for index in reversed(range(end)):
        if not depth:
            return
        if _depth(line := lines[index]) < depth and _is_statement(line):
            depth = _depth(line)
            yield line


def _openers(lines: Lines, end: int, own: bytes) -> list[bytes]:
    """The lines that open the blocks around one, from the inside out."""
    near = () if _TABLE.fullmatch(own) else lines[max(end - _REACH, 0) : end]
    table = next(filter(_TABLE.fullmatch, reversed(near)), b"")
    return [*_above(lines, end, _depth(own)), table]


def _decorated(lines: Lines, start: int, depth: int) -> bytes:
    below = (line for line in lines[start : start + _REACH] if _depth(line) <= depth)
    return next((x for x in below if _is_statement(x) and not _DECORATOR.match(x)), b"")


def _likeness(line: bytes, other: bytes) -> float:
    ours, theirs = set(_WORD.findall(line)), set(_WORD.findall(other))
    return len(ours & theirs) / max(len(ours | theirs), 1)
