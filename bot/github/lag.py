"""Which of GitHub's refusals can pass with time, and for how long.

GitHub's parts learn of a change at different times. For some seconds it can refuse a new token, and
deny a PR, commit or branch that it has just announced. A refused write has had no effect, so it is
safe to repeat.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from cachetools import TTLCache

from bot.clock import Clock
from bot.github.errors import HIDDEN_TEAM, Refused, Unauthorized

T = TypeVar("T")

# Between the tries of one call. GitHub's support advises trying a new token for 43 s.
PAUSES = (1, 1, 2, 4, 7, 15, 15)
LAG_SECONDS = sum(PAUSES)

_NOT_KNOWN_YET = re.compile(
    r"No commit found for SHA|Could not resolve to a node|Issue not found|: head invalid"
)


@dataclass
class _NewToken:
    made_at: float
    worked_at: float = float("inf")


class NewTokens:
    """The tokens that some part of GitHub may not have heard of."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Kept for longer than they are new, because a refusal is judged by when its call began.
        self._tokens: TTLCache[str, _NewToken] = TTLCache(4096, 3600, clock.now)

    def add(self, token: str) -> None:
        self._tokens[token] = _NewToken(self._clock.now())

    def worked(self, token: str) -> None:
        if known := self._tokens.get(token):
            known.worked_at = min(known.worked_at, self._clock.now())

    def is_new(self, token: str, at: float) -> bool:
        return token in self._tokens and at < self._tokens[token].made_at + LAG_SECONDS

    def had_worked(self, token: str, at: float) -> bool:
        return token in self._tokens and self._tokens[token].worked_at <= at

    async def wait_if_new(self, token: str, refused_at: float) -> bool:
        """For git, which keeps no count of its tries: each pause doubles the token's age."""
        if is_new := self.is_new(token, refused_at):
            age = refused_at - self._tokens[token].made_at
            await self._clock.sleep_until(refused_at + min(max(age, PAUSES[0]), PAUSES[-1]))
        return is_new

    async def retrying(
        self, token: str, refusal: type[Exception], attempt: Callable[[], Awaitable[T]]
    ) -> T:
        """For git outside a job, which nothing else would run again."""
        while True:
            tried_at = self._clock.now()
            try:
                return await attempt()
            except refusal:
                if not await self.wait_if_new(token, tried_at):
                    raise


def may_pass(error: Refused | Unauthorized, *, new_token: bool, new_thread: bool) -> bool:
    """`new_thread` says that the call is about an issue or PR that has only just changed."""
    if isinstance(error, Unauthorized):
        return new_token
    if error.status == 403:
        return new_token and "not accessible" in error.message
    if error.status == 404:
        # A 404 that names what is missing comes from a part of GitHub that knows all the rest.
        return (new_token or new_thread) and "does not exist" not in error.message
    is_unknown = _NOT_KNOWN_YET.search(error.message) and not HIDDEN_TEAM.search(error.message)
    return error.status == 422 and bool(is_unknown)
