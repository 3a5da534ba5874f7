"""Staying beneath GitHub's rate limits, with what is left going to what matters most.

https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from gidgethub.sansio import RateLimit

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


@dataclass(frozen=True)
class Budgets:
    """Each installation's limits: writes are counted in the database, calls by GitHub itself."""

    database: Database
    per_minute: int
    per_hour: int
    # As GitHub last said, and when it resets by our clock.
    calls: dict[int, tuple[RateLimit, float]] = field(default_factory=dict)
    paused_until: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Limiter:
    budgets: Budgets
    installation: int
    priority: Priority

    async def admit(self, method: str, url: str, *, writes: bool) -> None:
        """Raise RateLimited rather than sleep, so that a waiting job holds no worker."""
        now = self.budgets.database.clock.now()
        if (until := self.budgets.paused_until.get(self.installation, 0)) > now:
            raise RateLimited(until - now, "GitHub's rate limit is reached")
        if self.installation in self.budgets.calls:
            calls, reset_at = self.budgets.calls[self.installation]
            if reset_at > now and calls.remaining <= calls.limit * (1 - self.priority.value):
                raise RateLimited(reset_at - now, "this hour's API calls are nearly spent")
        if writes and (wait := await self._spend(method, url)):
            raise RateLimited(wait, "the writes that GitHub allows are nearly spent")

    def observe(self, headers: Mapping[str, str]) -> None:
        try:
            calls = RateLimit.from_http(headers)
        except ValueError:
            # The call has taken effect, so a bad header must not lose its reply.
            return
        if calls is not None and headers.get("x-ratelimit-resource", "core") == "core":
            reset_at = self.budgets.database.clock.now() + seconds_to_reset(headers)
            self.budgets.calls[self.installation] = calls, reset_at
            metrics.API_REMAINING.labels(self.installation).set(calls.remaining)

    async def pause(self, seconds: float) -> None:
        database = self.budgets.database
        self.budgets.paused_until[self.installation] = database.clock.now() + seconds
        await spending.pause(database, self.installation, seconds)

    async def _spend(self, method: str, url: str) -> float:
        share = self.priority.value
        allowances = [Allowance("writes", int(self.budgets.per_minute * share), 60)]
        # The hourly limit is on content. CI apps make thousands of check runs an hour.
        if method != "DELETE" and "/check-runs" not in url:
            allowances.append(Allowance("content", int(self.budgets.per_hour * share), HOUR))
        return await spending.spend(self.budgets.database, self.installation, *allowances)
