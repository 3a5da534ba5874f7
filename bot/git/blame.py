"""Which commits touched given lines, found by following the lines back through their hunks."""

from collections.abc import Iterable, Sequence

from bot.git.diffs import Hunk

# A half-open range of lines. Git sees a conflict where two edits overlap or merely meet.
Region = tuple[int, int]


def before(hunks: Iterable[Hunk]) -> list[Region]:
    return [(hunk.old_start, hunk.old_end) for hunk in hunks]


def inverse(hunks: Iterable[Hunk]) -> list[Hunk]:
    return [Hunk(hunk.new_start, hunk.new_end, hunk.old_start, hunk.old_end) for hunk in hunks]


def touches(hunks: Sequence[Hunk], regions: Iterable[Region]) -> bool:
    return any(
        hunk.new_start <= end and start <= hunk.new_end for start, end in regions for hunk in hunks
    )


def trace_back(hunks: Sequence[Hunk], regions: Iterable[Region]) -> list[Region]:
    """Where the regions were before the hunks, each grown by the hunks that it meets."""
    return list(dict.fromkeys(_trace_back(hunks, *region) for region in regions))


def _trace_back(hunks: Sequence[Hunk], start: int, end: int) -> Region:
    old_start, old_end = start, end
    for hunk in hunks:
        shift = hunk.old_end - hunk.new_end
        if hunk.new_start > end:
            break
        if hunk.new_end < start:
            old_start, old_end = start + shift, end + shift
        else:
            old_start, old_end = min(old_start, hunk.old_start), max(hunk.old_end, end + shift)
    return old_start, old_end
