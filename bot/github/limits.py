"""Staying beneath GitHub's rate limits, with what is left going to what matters most.

https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from gidgethub.sansio import RateLimit

from bot import metrics
from bot.github.errors import RateLimited, seconds_to_reset
from bot.store.spending import HOUR, Allowance, Need, Spender

# Anyone can cause check runs without end, so they never take all of a minute's writes.
CHECKS_SHARE = 2 / 3
# One person's commands in an hour, for each write of the budget. Each costs about two.
QUOTA_SHARE = 0.05

# GitHub counts a write from when it arrives, which is a moment after we do.
MINUTE = 65

_NEARLY_SPENT = "GitHub's limit on writes is nearly reached"


class Priority(Enum):
    """The shares of the writes, and of the calls, that may be in use before this work waits."""

    # A reply follows, which says more.
    REACTION = 0.3, 0.4
    # CI can bring events without end.
    CI_SUMMARY = 0.4, 0.4
    OUTSIDER = 0.5, 0.5
    # Above their work, so that they can be told when that has to wait.
    OUTSIDER_REPLY = 0.55, 0.55
    COSMETIC = 0.6, 0.6
    ROUTINE = 0.7, 0.8
    COMMAND = 0.8, 0.95
    REPLY = 0.9, 1.0
    # That any of the above has to wait.
    NOTICE = 0.95, 1.0
    # A stranger's events cost calls that no quota counts, so the last ones are for commands.
    CHECK = 1.0, 0.9

    def __init__(self, writes: float, calls: float) -> None:
        self.writes = writes
        self.calls = calls

    @property
    def for_outsider(self) -> "Priority":
        """The smaller share is for the work itself, not the board or check that it touches."""
        if self in (Priority.REPLY, Priority.NOTICE):
            return Priority.OUTSIDER_REPLY
        return Priority.OUTSIDER if self is Priority.COMMAND else self


class OverBudget(RateLimited):
    """Our own limit. The job gets a place in the line for what it needs."""

    def __init__(self, seconds: float, reason: str, need: Need) -> None:
        super().__init__(seconds, reason)
        self.need = need


@dataclass(frozen=True)
class Budgets:
    """Each installation's limits: writes are counted in the database, calls by GitHub itself."""

    per_minute: int
    per_hour: int
    # As GitHub last said, and when it resets by our clock.
    calls: dict[int, tuple[RateLimit, float]] = field(default_factory=dict)
    paused_until: dict[int, float] = field(default_factory=dict)

    def quota(self, account: str) -> Allowance:
        """For what one person can cause."""
        return Allowance(account, max(int(self.per_hour * QUOTA_SHARE), 1), HOUR)


@dataclass(frozen=True)
class Limiter:
    """It raises RateLimited rather than sleep, so that a waiting job holds no worker."""

    budgets: Budgets
    spender: Spender
    priority: Priority

    async def admit(self, method: str, url: str, *, writes: bool) -> None:
        now, installation = self.spender.database.clock.now(), self.spender.installation
        if (until := self.budgets.paused_until.get(installation, 0)) > now:
            raise RateLimited(until - now, "GitHub's rate limit is reached")
        if installation in self.budgets.calls:
            calls, reset_at = self.budgets.calls[installation]
            if reset_at > now and calls.remaining <= calls.limit * (1 - self.priority.calls):
                raise RateLimited(
                    reset_at - now, "GitHub's hourly limit on API calls is nearly reached"
                )
        if writes:
            allowances = self._allowances(is_check="/check-runs" in url, deletes=method == "DELETE")
            if wait := await self.spender.spend(*allowances):
                raise OverBudget(wait, _NEARLY_SPENT, Need(allowances))

    async def reserve(self, writes: int, *, is_check: bool = False) -> None:
        """Set writes aside for this run, so that it waits now and not halfway through."""
        need = Need(self._allowances(is_check=is_check), writes)
        if wait := await self.spender.hold(need):
            raise OverBudget(wait, _NEARLY_SPENT, need)

    def observe(self, headers: Mapping[str, str]) -> None:
        try:
            calls = RateLimit.from_http(headers)
        except ValueError:
            # The call has taken effect, so a bad header must not lose its reply.
            return
        if calls is not None and headers.get("x-ratelimit-resource", "core") == "core":
            reset_at = self.spender.database.clock.now() + seconds_to_reset(headers)
            self.budgets.calls[self.spender.installation] = calls, reset_at
            metrics.API_REMAINING.labels(self.spender.installation).set(calls.remaining)

    async def pause(self, seconds: float) -> None:
        until = self.spender.database.clock.now() + seconds
        self.budgets.paused_until[self.spender.installation] = until
        metrics.API_PAUSED_UNTIL.labels(self.spender.installation).set(until)
        await self.spender.pause(seconds)

    def _allowances(self, *, is_check: bool, deletes: bool = False) -> tuple[Allowance, ...]:
        share = self.priority.writes
        lines = (self.priority.name, *(each.name for each in Priority if each.writes > share))

        def allowance(account: str, budget: float, seconds: float) -> Allowance:
            return Allowance(account, int(budget * share), seconds, lines)

        any_write = allowance("writes", self.budgets.per_minute, MINUTE)
        # The hourly limit is on content. CI apps make thousands of check runs an hour.
        if is_check:
            return any_write, allowance("checks", self.budgets.per_minute * CHECKS_SHARE, MINUTE)
        if deletes:
            return (any_write,)
        return any_write, allowance("content", self.budgets.per_hour, HOUR)
