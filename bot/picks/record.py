"""A pick's record while its job works on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bot.domain.picks import PICKS, PendingRequest, Pick, branch_address, pick_key, recover
from bot.github.models import Pull
from bot.runtime.context import Context
from bot.store.refs import ReplyTarget


async def pick_behind(ctx: Context, pull: Pull) -> Pick | None:
    """For one of our pick PRs. Its marker is the fallback, as people edit descriptions."""
    address = branch_address(pull.head.ref) if ctx.me.is_me(pull.user) else None
    stored = await ctx.records.get(PICKS, pick_key(*address)) if address else None
    return stored if stored and stored.pull == pull.number else recover(pull, ctx.me)


@dataclass
class Record:
    """Commands add asks and cancels at any time, so the job only ever removes those it has met."""

    ctx: Context
    pick: Pick

    async def update(
        self,
        *,
        answered: Sequence[PendingRequest] = (),
        cancelled: Sequence[ReplyTarget] = (),
        **fields: object,
    ) -> None:
        def edit(stored: Pick | None) -> Pick:
            pick = replace(stored or self.pick, **fields)
            pick.asks = [ask for ask in pick.asks if ask not in answered]
            pick.cancels = [slot for slot in pick.cancels if slot not in cancelled]
            return pick

        self.pick = await self.ctx.records.change(PICKS, self.pick.key, edit) or self.pick

    async def fail(self) -> None:
        """The asks that the job knew of have been told that it gave up."""

        def edit(stored: Pick | None) -> Pick | None:
            if stored:
                known = self.pick.asks
                stored.asks = [replace(a, failed=True) if a in known else a for a in stored.asks]
                has_pull = stored.pull and stored.state in ("open", "merged")
                stored.state = stored.state if has_pull else "failed"
            return stored

        await self.ctx.records.change(PICKS, self.pick.key, edit)

    async def drop(self, answered: Sequence[PendingRequest]) -> None:
        """Forget a request that made no sense, unless there is more to the record."""

        def edit(stored: Pick | None) -> Pick | None:
            if stored is None:
                return None
            stored.asks = [ask for ask in stored.asks if ask not in answered]
            if stored.state == "waiting" and not stored.asks:
                stored.state = "cancelled"
            return stored if stored.asks or stored.cancels or stored.pull else None

        await self.ctx.records.change(PICKS, self.pick.key, edit)
