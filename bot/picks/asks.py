"""Putting asks and cancellations on a pick's record, for its job to act on."""

from msgspec import Struct

from bot.commands.call import Origin
from bot.core.context import Context
from bot.store.picks import PICKS, Ask, Pick, pick_key
from bot.store.records import Kind
from bot.store.refs import Slot

_MOST_EARLY_CANCELS = 20


class EarlyCancel(Struct, frozen=True):
    """A `cancel` that found nothing. The request that it meant may be a delivery behind it."""

    origin: Origin
    # In lower case. Empty means all.
    targets: tuple[str, ...]
    # With triage rights, it cancels other people's requests too.
    for_anyone: bool

    def withdraws(self, request: Origin, target: str) -> bool:
        return (
            request.came_before(self.origin)
            and (self.for_anyone or self.origin.user == request.user)
            and (not self.targets or target.casefold() in self.targets)
        )


EARLY_CANCELS = Kind("early-cancels", list[EarlyCancel], keep_days=8)


async def store_ask(ctx: Context, target: str, ask: Ask) -> None:
    source = ask.slot.number

    def edit(stored: Pick | None) -> Pick:
        pick = stored or Pick(source, target, ask.request, requested_at=ask.at)
        pick.wanted_by = list(dict.fromkeys([*pick.requesters, ask.request.user]))
        standing = (other for other in pick.asks if other.slot != ask.slot and not other.failed)
        pick.asks = [*standing, ask]
        return pick

    await ctx.records.change(PICKS, pick_key(source, target), edit)


async def store_cancel(ctx: Context, known: Pick, slot: Slot) -> None:
    def edit(stored: Pick | None) -> Pick:
        pick = stored or known
        pick.cancels = list(dict.fromkeys([*pick.cancels, slot, *(ask.slot for ask in pick.asks)]))
        pick.asks = []
        return pick

    await ctx.records.change(PICKS, known.key, edit)


async def store_early_cancel(ctx: Context, cancel: EarlyCancel) -> None:
    await ctx.records.change(
        EARLY_CANCELS,
        cancel.origin.number,
        lambda known: [*(known or []), cancel][-_MOST_EARLY_CANCELS:],
    )
