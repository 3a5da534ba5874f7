"""A pick's record while its job works on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bot.core.context import Context
from bot.store.picks import PICKS, Ask, Pick
from bot.store.refs import Slot


@dataclass
class Record:
    """Commands add asks and cancels at any time, so the job only ever removes those it has met."""

    ctx: Context
    pick: Pick

    async def update(
        self, *, answered: Sequence[Ask] = (), cancelled: Sequence[Slot] = (), **fields: object
    ) -> None:
        def edit(stored: Pick | None) -> Pick:
            pick = replace(stored or self.pick, **fields)
            pick.asks = [ask for ask in pick.asks if ask not in answered]
            pick.cancels = [slot for slot in pick.cancels if slot not in cancelled]
            return pick

        self.pick = await self.ctx.records.change(PICKS, self.pick.key, edit) or self.pick

    async def drop(self, answered: Sequence[Ask]) -> None:
        """Forget a request that made no sense, unless there is more to the record."""

        def edit(stored: Pick | None) -> Pick | None:
            if stored is None:
                return None
            stored.asks = [ask for ask in stored.asks if ask not in answered]
            if stored.state == "waiting" and not stored.asks:
                stored.state = "cancelled"
            return stored if stored.asks or stored.cancels or stored.pull else None

        await self.ctx.records.change(PICKS, self.pick.key, edit)
