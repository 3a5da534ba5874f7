"""Put a change's hunks into a file in which their neighbours differ."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.git.diff import Hunk, inverse, meeting


class Placed(NamedTuple):
    """A hunk of the source, and the line of the target's file at which it starts."""

    hunk: Hunk
    start: int


def fit(
    base: Sequence[bytes], target: Sequence[bytes], hunks: Sequence[Hunk], drift: Sequence[Hunk]
) -> list[Placed] | None:
    """`hunks` and `drift` both start from `base`. None if a hunk has no sure place."""
    back, placed = inverse(drift), []
    for hunk in hunks:
        met = [drift[index] for index in meeting(back, hunk.old_start, hunk.old_end)]
        if any(d.old_start < hunk.old_end and hunk.old_start < d.old_end for d in met):
            return None
        if any(d.added == hunk.added or d.old_start == hunk.old_start for d in met):
            return None
        others = [d for d in drift if d.old_end <= hunk.old_start]
        shift = others[-1].new_end - others[-1].old_end if others else 0
        placed.append(Placed(hunk, hunk.old_start + shift))
    return placed
