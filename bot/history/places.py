"""Follow the lines that a change edited through the later versions of their file."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse, starmap, zip_longest
from operator import attrgetter, eq

from bot.concurrency import paced
from bot.git.commit import Commit
from bot.git.diff import Edit, FilePatch, Hunk
from bot.git.trees import NO_FILE, Entry

# The most blank lines that stand together in usual code.
_BLANKS = 2
# Stands for a line that another change has put between two parts of a place.
_GAP = b"\n"
_OLD_START = attrgetter("old_start")


class Place:
    """The lines of one hunk. It grows by the neighbours that a later edit takes with it."""

    def __init__(self, hunk: Hunk) -> None:
        self.hunk = hunk
        self._size = max(len(hunk.added), len(hunk.removed), _BLANKS)
        self.is_applied = True
        # The commit that put back what was there before. It stays until the hunk is back too.
        self.undone_by: Commit | None = None
        # A merge took the other side's lines in its place.
        self.is_dropped = False
        # The commit that took its new lines away, alone or with those around them, and left none.
        self.deleted_by: Commit | None = None
        self.reset(applied=True)

    def reset(self, *, applied: bool, start: int | None = None) -> None:
        """The file is just as the change left it, or found it."""
        hunk = self.hunk
        self._with, self._without = list(hunk.added), list(hunk.removed)
        self._lines = list(hunk.added if applied else hunk.removed)
        self._start = (hunk.new_start if applied else hunk.old_start) if start is None else start
        # Lines that others have since put among its own, or right beside them as in a changelog.
        self._beside = {_GAP}
        # How many of those stand above it and below it.
        self._above = self._below = 0

    @property
    def _reach(self) -> int:
        return max(self._size, self._above, self._below)

    def shift_by(self, hunks: Sequence[Hunk]) -> int | None:
        """How far they move it. None if one is within reach."""
        reach = self._reach
        index = bisect_right(hunks, self._start + len(self._lines) + reach, key=_OLD_START)
        if not index:
            return 0
        old_start, new_start, removed, added = hunks[index - 1]
        old_end = old_start + len(removed)
        return new_start + len(added) - old_end if old_end < self._start - reach else None

    def shift(self, lines: int) -> None:
        self._start += lines

    def follow(self, hunks: Sequence[Hunk]) -> bool:
        """Whether they edit it. Only those within reach are read: a file can have thousands."""
        is_hit = False
        reach = self._reach
        last = self._start + len(self._lines) + reach
        # From the bottom, so that the line numbers of those still to come hold.
        for index in reversed(range(bisect_right(hunks, last, key=_OLD_START))):
            if (hunk := hunks[index]).old_end < self._start - reach:
                self._start += hunk.new_end - hunk.old_end
                break
            start, end = self._start, self._start + len(self._lines)
            meets = hunk.old_start <= end and start <= hunk.old_end
            overlaps = hunk.old_start < end and start < hunk.old_end
            is_beside = hunk.old_start <= end + self._below and start - self._above <= hunk.old_end
            if meets and not hunk.removed and not self._brings_other_side(hunk):
                self._beside.update(set(hunk.added).difference(self._with, self._without))
            if not self._lines and self._is_put_back_nearby(hunk):
                self.reset(applied=not self.hunk.removed, start=hunk.old_start)
            elif overlaps or (is_beside and self._brings_other_side(hunk)):
                self._rewrite(hunk)
            elif not self._lines and self._is_past_blanks(hunk) and self._brings_other_side(hunk):
                self._start = hunk.old_start
                self._rewrite(hunk)
            else:
                self._pass(hunk)
                continue
            is_hit = True
        return is_hit

    def settle(self, by: Commit, *, merged_in: bool) -> None:
        """Say what the lines now are, after `by` has edited them."""
        added, removed = self._sides
        is_deleted = added and not any(map(bytes.strip, self._lines))
        self.deleted_by = (self.deleted_by or by) if is_deleted else None
        if self._shows(self._without, removed, added):
            self.is_applied, self.undone_by = False, self.undone_by or by
        elif self._shows(self._with, added, removed):
            self.is_applied, self.undone_by, self.is_dropped = True, None, False
        else:
            self.is_applied, self.is_dropped = False, self.is_dropped or merged_in

    def _pass(self, hunk: Hunk) -> None:
        """For one that leaves its lines alone."""
        growth = len(hunk.added) - len(hunk.removed)
        if hunk.old_end <= self._start:
            self._above += growth * (hunk.old_start >= self._start - self._above)
            self._start += growth
        else:
            self._below += growth * (hunk.old_end <= self._start + len(self._lines) + self._below)

    def _rewrite(self, hunk: Hunk) -> None:
        over = max(self._start - hunk.old_end, 0)
        under = max(hunk.old_start - self._start - len(self._lines), 0)
        self._start -= over
        self._lines = [_GAP] * over + self._lines + [_GAP] * under
        above = hunk.removed[: max(self._start - hunk.old_start, 0)]
        below = hunk.removed[self._start + len(self._lines) - hunk.old_start :]
        self._start -= len(above)
        self._above = max(self._above - over - len(above), 0)
        self._below = max(self._below - under - len(below), 0)
        for lines in (self._lines, self._with, self._without):
            lines[:0] = above
            lines += below
        self._lines[hunk.old_start - self._start : hunk.old_end - self._start] = hunk.added

    def _brings_other_side(self, hunk: Hunk) -> bool:
        added, removed = self._sides
        sides = [added] if self.undone_by else [added, removed] if self.deleted_by else [removed]
        return any(side and _has_most(hunk.added, side) for side in sides)

    @cached_property
    def _sides(self) -> tuple[set[bytes], set[bytes]]:
        return _text(self.hunk.added), _text(self.hunk.removed)

    def _is_put_back_nearby(self, hunk: Hunk) -> bool:
        """A diff can slide a block along the lines that it starts or ends with."""
        gone = self.hunk.removed if not self.hunk.added else self.hunk.added
        is_near = abs(hunk.old_start - self._start) <= len(gone)
        is_whole = not (self.hunk.removed and self.hunk.added) and not hunk.removed
        is_as_long = len(hunk.added) == len(gone)
        return is_near and is_whole and is_as_long and sorted(hunk.added) == sorted(gone)

    def _is_past_blanks(self, hunk: Hunk) -> bool:
        """Lines that come back with others slide along the blank ones that they had."""
        if hunk.removed or (distance := abs(hunk.old_start - self._start)) > _BLANKS:
            return False
        return distance <= sum(not line.strip() for line in (*self.hunk.removed, *self.hunk.added))

    def _shows(self, whole: list[bytes], side: set[bytes], other: set[bytes]) -> bool:
        """Whether the lines are one side's: exactly, or mostly and with nothing of the other's."""
        is_skipped = (self._beside | {b""} if side != other else self._beside).__contains__
        # Lazily, since a place can have grown long, and nearly always differs at once.
        pairs = zip_longest(filterfalse(is_skipped, self._lines), filterfalse(is_skipped, whole))
        return all(starmap(eq, pairs)) or (
            _has_most(self._lines, side - other) and (other - side).isdisjoint(self._lines)
        )


class FollowedFile:
    """One file of a change. Its name is followed as a line is, and so is a binary file's id."""

    def __init__(
        self, path: str, edit: Edit, patch: FilePatch, old_path: str | None = None
    ) -> None:
        self.path = self.first_path = path
        self.entry = edit.new
        self.patch = patch
        self._edit = edit
        # A blank line that a revert leaves behind is no part of the change.
        hunks = [hunk for hunk in patch.hunks if _text(hunk.removed + hunk.added)] or patch.hunks
        self._content = [Place(hunk) for hunk in hunks or _as_line(*edit)]
        self._name = [Place(hunk) for hunk in _as_line(old_path or path, path)]
        self.places = [*self._content, *self._name]

    def shifts(self, edit: Edit, patch: FilePatch | None) -> list[int] | None:
        """How far an edit moves each place. None if it may do more than that."""
        if patch is None or not (patch.hunks and self.patch.hunks and edit.old == self.entry):
            return None
        if edit.new in (self._edit.old, self._edit.new, NO_FILE):
            return None
        found = []
        for place in self._content:
            if (lines := place.shift_by(patch.hunks)) is None:
                return None
            found.append(lines)
        return found

    def shift(self, entry: Entry, shifts: Iterable[int]) -> None:
        self.entry = entry
        for place, lines in zip(self._content, shifts, strict=True):
            place.shift(lines)

    async def follow(
        self, path: str, entry: Entry, patch: FilePatch, by: Commit, *, merged_in: bool
    ) -> None:
        """`patch` leads from the file's last version to `entry`, which is now at `path`."""
        hunks = patch.hunks if self.patch.hunks else _as_line(self.entry, entry)
        for place in self._name:
            if place.follow(_as_line(self.path, path)):
                place.settle(by, merged_in=merged_in)
        self.path, self.entry = path, entry
        is_known = entry in self._edit
        async for place in paced(self._content):
            if is_known:
                place.reset(applied=entry == self._edit.new)
            if is_known or place.follow(hunks):
                place.settle(by, merged_in=merged_in)
        # A binary or very large file has no lines to tell by.
        for place in self.places if self._edit.new.exists and not entry.exists else ():
            place.deleted_by = place.deleted_by or (by if place.hunk.added else None)


def _as_line(old: object, new: object) -> list[Hunk]:
    return [Hunk(0, 0, (repr(old).encode(),), (repr(new).encode(),))] if old != new else []


def could_undo(patch: FilePatch, added: set[bytes], removed: set[bytes]) -> bool:
    """Whether later edits that add and remove these lines could undo each of its places."""
    for hunk in patch.hunks:
        new, old = _text(hunk.added), _text(hunk.removed)
        if not new - old <= removed or (old - new and not _has_most(old - new & added, old - new)):
            return False
    return True


def _text(lines: Iterable[bytes]) -> set[bytes]:
    return {line for line in lines if line.strip()}


def _has_most(lines: Iterable[bytes], wanted: set[bytes]) -> bool:
    return len(wanted.intersection(lines)) * 2 > len(wanted)
