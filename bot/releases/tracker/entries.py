"""The entries of picks that were made before their tracker existed."""

from collections.abc import Iterable

import structlog

from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.pick_pulls import recover
from bot.core.trackers import entry_subject, find_tracker, post_entry
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.releases.tracker.ledger import Ledger
from bot.releases.tracker.rows import Row

log = structlog.get_logger()
feature = Feature()


async def add_missing_entries(ctx: Context, ledger: Ledger, rows: Iterable[Row]) -> bool:
    """Whether the ledger has changed."""
    numbers = {row.pull for row in rows if row.pull and row.delivers} - ledger.entered
    for number in sorted(numbers):
        pick = ledger.pulls[number].pick
        if pick is None or number in ledger.hand_entries:
            continue
        if not await ctx.comments.exists(ledger.tracker, entry_subject(number)):
            await ctx.enqueue(
                enter.task(source=pick.source, target=pick.target, pull=number, on=ledger.tracker)
            )
    ledger.entered |= numbers
    return bool(numbers)


@feature.job(
    "board.entry",
    key="pick:{source}:{target}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def enter(ctx: Context, *, source: int, target: str, pull: int, on: int) -> None:
    """It shares the pick's key, as the pick's own job may be posting the same entry."""
    if await ctx.comments.exists(on, entry_subject(pull)):
        return
    tracker = await find_tracker(ctx, target)
    if tracker and tracker.issue.number == on and (pick := recover(await ctx.pull(pull), ctx.me)):
        try:
            # The board has adopted the entries that are older than the database.
            await post_entry(ctx, tracker, pick, brand_new=True)
        except Refused as refusal:
            log.warning("no entry on the tracker", source=source, reason=str(refusal))
