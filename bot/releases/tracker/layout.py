"""Sharing the rows out among comments, so that a change touches as few as it can."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.releases.tracker.rows import Row

# GitHub takes 65,536. The rest is for the heading and the links.
MOST_CHARACTERS = 55_000
ARCHIVE_ROWS = 100

_URGENCY = ("conflict", "failed", "refused", "reverted", "open", "waiting")


@dataclass(frozen=True)
class Line:
    row: Row
    text: str
    # With its share of the hidden marker.
    size: int


@dataclass(frozen=True)
class Layout:
    # The board itself, and its continuations if it has hundreds of unfinished rows.
    front: list[list[Line]]
    # Finished rows. A page may be empty, so that the others keep their numbers.
    archive: list[list[Line]]


def lay_out(lines: Sequence[Line], archived: Iterable[Iterable[str]]) -> Layout:
    """A finished row keeps the page that it has in `archived`."""
    oldest_first = sorted(lines, key=lambda line: (line.row.at, line.row.pull or 0, line.row.key))
    finished = {line.row.key: line for line in oldest_first if line.row.is_finished}
    archive = [_pages(finished[key] for key in keys if key in finished)[0] for keys in archived]
    placed = {line.row.key for page in archive for line in page}
    unplaced = (line for key, line in finished.items() if key not in placed)
    *full, recent = _pages(unplaced, ARCHIVE_ROWS)
    live = sorted((line for line in oldest_first if not line.row.is_finished), key=_urgency)
    return Layout(_pages([*live, *reversed(recent)]), archive + full)


def _urgency(line: Line) -> tuple[bool, int]:
    return not line.row.needs_person, _URGENCY.index(line.row.state)


def _pages(lines: Iterable[Line], most_rows: int | None = None) -> list[list[Line]]:
    pages: list[list[Line]] = [[]]
    size = 0
    for line in lines:
        if pages[-1] and (size + line.size > MOST_CHARACTERS or len(pages[-1]) == most_rows):
            pages.append([])
            size = 0
        pages[-1].append(line)
        size += line.size
    return pages
