"""Sharing the rows out among comments, so that a change touches few, and writing those."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from markupsafe import Markup

from bot.domain.picks import State
from bot.github.comments import fill_pages
from bot.github.markers import Marker
from bot.runtime.context import Context
from bot.tracker.phase import PhaseInForce
from bot.tracker.rows import Row
from bot.tracker.saved import MAX_TITLE_CHARACTERS, Saved, board_subject, lasting

# GitHub takes 65,536. The rest is for the heading and the links.
MAX_CHARACTERS = 55_000
ARCHIVE_ROWS = 100

_URGENCY = ("conflict", "failed", "refused", "reverted", "open", "waiting")


@dataclass(frozen=True)
class RenderedRow:
    row: Row
    text: str
    # With its share of the hidden marker.
    size: int


@dataclass(frozen=True)
class Layout:
    # The board itself, and its continuations if it has hundreds of unfinished rows.
    front: list[list[RenderedRow]]
    # Finished rows. A page may be empty, so that the others keep their numbers.
    archive: list[list[RenderedRow]]


def lay_out(lines: Sequence[RenderedRow], archived: Iterable[Iterable[str]]) -> Layout:
    """A finished row keeps the page that it has in `archived`."""
    oldest_first = sorted(lines, key=lambda line: (line.row.at, line.row.pull or 0, line.row.key))
    finished = {line.row.key: line for line in oldest_first if line.row.is_finished}
    archive = [_pages(finished[key] for key in keys if key in finished)[0] for keys in archived]
    placed = {line.row.key for page in archive for line in page}
    unplaced = (line for key, line in finished.items() if key not in placed)
    *full, recent = _pages(unplaced, ARCHIVE_ROWS)
    live = sorted((line for line in oldest_first if not line.row.is_finished), key=_urgency)
    return Layout(_pages([*live, *reversed(recent)]), archive + full)


def _urgency(line: RenderedRow) -> tuple[bool, int]:
    return not line.row.needs_person, _URGENCY.index(line.row.state)


def _pages(lines: Iterable[RenderedRow], most_rows: int | None = None) -> list[list[RenderedRow]]:
    return fill_pages(lines, lambda line: line.size, MAX_CHARACTERS, most_rows)


@dataclass(frozen=True)
class Tags:
    """A release's own, oldest first."""

    names: Sequence[str]
    # The commit of the last, if that is the final one.
    final: str = ""


def line_of(ctx: Context, row: Row, trunk: str, tags: Tags) -> RenderedRow:
    about = {"repo": ctx.repo, "trunk": trunk, "tags": tags, "limit": MAX_TITLE_CHARACTERS}
    text = ctx.render("tracker/board:row", row=row, **about)
    hidden = sum(len(Marker("", data=lasting(pick)).line()) for pick in row.saved)
    return RenderedRow(row, text, len(text) + 1 + hidden)


@dataclass(frozen=True)
class Board:
    branch: str
    tracker: int
    layout: Layout
    phase: PhaseInForce
    # The tag at which it starts, if any.
    since: str
    tags: Tags
    follow_ups: Markup

    @property
    def overflow(self) -> dict[str, list[RenderedRow]]:
        """The comments after the first, by subject."""
        parts = {"more": self.layout.front[1:], "done": self.layout.archive}
        return {
            board_subject(self.branch, f"{kind}-{number}"): page
            for kind, pages in parts.items()
            for number, page in enumerate(pages, 1)
            if page
        }

    @property
    def rows(self) -> list[Row]:
        return [line.row for page in (*self.layout.front, *self.layout.archive) for line in page]

    @property
    def subjects(self) -> list[str]:
        return [board_subject(self.branch), *self.overflow]


async def write_board(ctx: Context, board: Board) -> str:
    """The board's address. It is written last, so a row that moves is never in no comment."""

    async def put(subject: str, text: str, page: Sequence[RenderedRow], others: list[str]) -> str:
        picks = [lasting(pick) for line in page for pick in line.row.saved]
        data = Saved(picks, others, board.tags.final)
        # Those of its comments that are older than the database have been adopted.
        post = await ctx.comments.put(board.tracker, subject, text, data=data, brand_new=True)
        return post.url

    links = []
    for subject, page in board.overflow.items():
        text = ctx.render(
            "tracker/board:overflow",
            board=board,
            is_finished=page[0].row.is_finished,
            lines=_table(page),
        )
        links.append(await put(subject, text, page, []))
    rows, front = board.rows, board.layout.front[0]
    counts = Counter(row.state for row in rows)
    text = ctx.render(
        "tracker/board:board",
        board=board,
        counts=[(state, counts[state]) for state in get_args(State) if counts[state]],
        urgent=sum(row.needs_person for row in rows),
        tagged=Counter(row.tag for row in rows if row.is_landed),
        shipped=sum(row.delivers for row in rows if row.tag),
        left=sum(row.is_left for row in rows),
        lines=_table(front),
        elsewhere=len(rows) - len(front),
        links=links,
    )
    return await put(board_subject(board.branch), text, front, list(board.overflow))


def _table(page: Sequence[RenderedRow]) -> Markup:
    return Markup("\n".join(line.text for line in page))
