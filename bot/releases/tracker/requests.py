"""The board's rows for requests that have no PR of their own."""

from collections.abc import Iterable, Sequence

from bot.releases.tracker.history import History
from bot.releases.tracker.rows import Row
from bot.store.picks import Pick


def with_requests(changes: Sequence[Row], picks: Sequence[Pick], history: History) -> list[Row]:
    """Add the requests that no PR answers, and leave out what came before the board's start."""
    by_pull = {row.pull: row for row in changes if row.pull}
    finished_last = sorted(changes, key=lambda row: row.is_finished)
    carriers = _by_source(row for row in finished_last if row.delivers)
    # A request that waits is still to run, unless it waits for one of the bot's own open PRs.
    open_picks = {pick.pull for pick in picks if pick.pull and pick.state == "open"}
    awaited = _by_source(row for row in changes if row.pull in open_picks and not row.is_finished)
    rows = list(changes)
    for pick in picks:
        own = by_pull.get(pick.pull or 0)
        if own and not (own.state == "closed" and pick.state == "failed"):
            if own.state == "closed" and pick.state == "cancelled":
                own.state = "cancelled"
            if _knows_more_than_its_pull(pick):
                own.saved.append(pick)
        elif carrier := (awaited if pick.state == "waiting" else carriers).get(pick.source):
            # If that PR is closed unmerged, the request is back on the board.
            if not carrier.is_finished:
                carrier.saved.append(pick)
        else:
            rows.append(_of_request(pick, None if own else pick.pull, history))
    return [row for row in rows if not row.is_past]


def _by_source(rows: Iterable[Row]) -> dict[int, Row]:
    return {source: row for row in rows for source in row.sources}


def _knows_more_than_its_pull(pick: Pick) -> bool:
    is_shared = bool(set(pick.requesters) - {pick.request.user})
    return is_shared or bool(pick.asks) or pick.state == "cancelled"


def _of_request(pick: Pick, pull: int | None, history: History) -> Row:
    return Row(
        state=pick.state,
        title=pick.title,
        requester=pick.request.user,
        at=pick.requested_at,
        sources=pick.numbers,
        category=pick.request.category,
        pull=pull,
        is_past=pick.state not in Pick.LIVE and history.is_past(pick.requested_at),
        saved=[pick],
    )
