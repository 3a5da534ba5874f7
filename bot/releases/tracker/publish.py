"""Writing a board's comments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from markupsafe import Markup

from bot.core.context import Context
from bot.core.phases import PhaseInForce
from bot.github.markers import Marker
from bot.releases.tracker.layout import Layout, Line
from bot.releases.tracker.rows import Row
from bot.releases.tracker.saved import MOST_TITLE_CHARACTERS, Saved, board_subject, lasting
from bot.store.picks import State


def line_of(ctx: Context, row: Row) -> Line:
    text = ctx.render(
        "releases/tracker/board:row", row=row, repo=ctx.repo, most=MOST_TITLE_CHARACTERS
    )
    hidden = sum(len(Marker("", data=lasting(pick)).line()) for pick in row.saved)
    return Line(row, text, len(text) + 1 + hidden)


@dataclass(frozen=True)
class Board:
    branch: str
    tracker: int
    layout: Layout
    phase: PhaseInForce
    # The tag at which it starts, if any.
    since: str

    @property
    def overflow(self) -> dict[str, list[Line]]:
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


async def publish(ctx: Context, board: Board) -> str:
    """The board's address. It is written last, so a row that moves is never in no comment."""

    async def put(subject: str, text: str, page: Sequence[Line], others: list[str]) -> str:
        data = Saved([lasting(pick) for line in page for pick in line.row.saved], others)
        # Those of its comments that are older than the database have been adopted.
        post = await ctx.comments.put(board.tracker, subject, text, data=data, brand_new=True)
        return post.url

    links = []
    for subject, page in board.overflow.items():
        text = ctx.render(
            "releases/tracker/board:overflow",
            branch=board.branch,
            is_finished=page[0].row.is_finished,
            lines=_table(page),
        )
        links.append(await put(subject, text, page, []))
    rows, front = board.rows, board.layout.front[0]
    counts = Counter(row.state for row in rows)
    text = ctx.render(
        "releases/tracker/board:board",
        board=board,
        counts=[(state, counts[state]) for state in get_args(State) if counts[state]],
        urgent=sum(row.needs_person for row in rows),
        lines=_table(front),
        elsewhere=len(rows) - len(front),
        links=links,
    )
    return await put(board_subject(board.branch), text, front, list(board.overflow))


def _table(page: Sequence[Line]) -> Markup:
    return Markup("\n".join(line.text for line in page))
