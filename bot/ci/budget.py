"""All summaries together take at most a third of an installation's calls, and of its writes."""

from dataclasses import dataclass, field, fields
from functools import cached_property

from bot.github.client import GitHub
from bot.github.errors import RateLimited
from bot.github.limits import Limiter, Priority
from bot.runtime.context import Context
from bot.store.spending import HOUR, Allowance, spend

SHARE = 1 / 3
# Of that share. The rest is kept for people with triage rights who ask.
UNASKED_PART = 0.9
OUTSIDERS_PART = 0.25


@dataclass
class _Purse:
    ctx: Context
    for_outsider: bool
    fork_author: str
    paid_ahead: int = 0

    async def pay(self, account: str, hourly: int, amount: int = 1) -> None:
        ctx, share = self.ctx, hourly * SHARE
        is_favoured = ctx.priority is Priority.COMMAND and not ctx.outsider
        allowances = [Allowance(account, int(share * (1 if is_favoured else UNASKED_PART)), HOUR)]
        if self.for_outsider:
            allowances.append(Allowance(f"{account}:outsiders", int(share * OUTSIDERS_PART), HOUR))
        if self.fork_author and not is_favoured:
            own = f"{account}:author:{self.fork_author}"
            allowances.append(Allowance(own, int(share * OUTSIDERS_PART), HOUR))
        database, installation = ctx.services.database, ctx.repo.installation
        if wait := await spend(database, installation, *allowances, amount=amount):
            raise RateLimited(wait, "CI summaries have had their share of this hour's API calls")

    async def pay_calls(self, amount: int) -> None:
        quota = self.ctx.services.budgets.quota(self.ctx.repo.installation)
        await self.pay("ci-calls", quota.limit, amount)


@dataclass(frozen=True)
class _Meter(Limiter):
    purse: _Purse

    async def admit(self, method: str, url: str, *, writes: bool) -> None:
        if self.purse.paid_ahead:
            self.purse.paid_ahead -= 1
        else:
            await self.purse.pay_calls(1)
        if writes:
            await self.purse.pay("ci-writes", self.budgets.per_hour)
        await super().admit(method, url, writes=writes)


@dataclass(frozen=True)
class _Metered(Context):
    meter: _Meter = field(kw_only=True)

    @cached_property
    def github(self) -> GitHub:
        app = self.services.app
        credentials = app.credentials(self.repo)
        return GitHub(
            app.connection, credentials, repository=self.repo.full_name, limiter=self.meter
        )


async def metered(
    ctx: Context, expected_calls: int, *, for_outsider: bool, fork_author: str
) -> Context:
    """A context whose every call is paid for before it is made.

    The expected calls are paid at once, so that looks do not use up what is left by starting
    and never finishing.
    """
    purse = _Purse(ctx, for_outsider, fork_author, expected_calls)
    await purse.pay_calls(expected_calls)
    priority = Priority.OUTSIDER if ctx.outsider else ctx.priority
    meter = _Meter(ctx.services.budgets, ctx.repo.installation, priority, purse)
    return _Metered(**{each.name: getattr(ctx, each.name) for each in fields(ctx)}, meter=meter)
