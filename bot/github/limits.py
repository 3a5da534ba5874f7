"""Staying beneath GitHub's rate limits, with what is left going to what matters most.

https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from bot import metrics
from bot.github.errors import RateLimited, seconds_to_reset
from bot.store import spending
from bot.store.database import Database
from bot.store.spending import HOUR, Allowance


class Priority(Enum):
    """The share of a budget that may be in use before work of this kind has to wait."""

    # CI can bring events without end, so its summaries are the first to wait.
    CI_SUMMARY = 0.4
    OUTSIDER = 0.5
    # Above their work, so that they can be told when that has to wait.
    OUTSIDER_REPLY = 0.55
    COSMETIC = 0.6
    ROUTINE = 0.8
    COMMAND = 0.95
    REPLY = 1.0


@dataclass
class _Quota:
    limit: int = 5000
    remaining: int = 5000
    reset_at: float = 0
    paused_until: float = 0


class Budgets:
    """Each installation's limits: writes are counted in the database, reads by GitHub itself."""

    def __init__(self, database: Database, per_minute: int, per_hour: int) -> None:
        self.database = database
        self.per_minute = per_minute
        self.per_hour = per_hour
        self._quotas: dict[int, _Quota] = {}

    def quota(self, installation: int) -> _Quota:
        return self._quotas.setdefault(installation, _Quota())


@dataclass(frozen=True)
class Limiter:
    budgets: Budgets
    installation: int
    priority: Priority

    async def admit(self, method: str, url: str, *, writes: bool) -> None:
        """Raise RateLimited rather than sleep, so that a waiting job holds no worker."""
        quota = self.budgets.quota(self.installation)
        now = self.budgets.database.clock.now()
        if quota.paused_until > now:
            raise RateLimited(quota.paused_until - now, "GitHub's rate limit is reached")
        if quota.reset_at > now and quota.remaining <= quota.limit * (1 - self.priority.value):
            raise RateLimited(quota.reset_at - now, "this hour's API calls are nearly spent")
        if writes and (wait := await self._spend(method, url)):
            raise RateLimited(wait, "the writes that GitHub allows are nearly spent")

    def observe(self, headers: Mapping[str, str]) -> None:
        limit, remaining = (headers.get(f"x-ratelimit-{n}", "") for n in ("limit", "remaining"))
        is_core = headers.get("x-ratelimit-resource", "core") == "core"
        if is_core and limit.isdigit() and remaining.isdigit():
            quota = self.budgets.quota(self.installation)
            quota.limit, quota.remaining = int(limit), int(remaining)
            quota.reset_at = self.budgets.database.clock.now() + seconds_to_reset(headers)
            metrics.API_REMAINING.labels(self.installation).set(quota.remaining)

    async def pause(self, seconds: float) -> None:
        database = self.budgets.database
        self.budgets.quota(self.installation).paused_until = database.clock.now() + seconds
        await spending.pause(database, self.installation, seconds)

    async def _spend(self, method: str, url: str) -> float:
        share = self.priority.value
        allowances = [Allowance("writes", int(self.budgets.per_minute * share), 60)]
        # The hourly limit is on content. CI apps make thousands of check runs an hour.
        if method != "DELETE" and "/check-runs" not in url:
            allowances.append(Allowance("content", int(self.budgets.per_hour * share), HOUR))
        return await spending.spend(self.budgets.database, self.installation, *allowances)
