"""Wait for the deployment to act, and for GitHub's API to show it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from bot.clock import Clock
from bot.github.errors import RateLimited, Refused, Unreachable

T = TypeVar("T")

_PAUSE_SECONDS = 1
# What the API says of a thing that it has not heard of, or of a PR that is not ready to merge.
_EARLY = (404, 405, 409, 422)


class NotYet(Exception):
    """What is missing so far."""


class Failed(Exception):
    """Why a step has failed."""


@dataclass(frozen=True)
class Waiter:
    clock: Clock
    seconds: float

    async def until(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat an attempt until it works. Past the time limit, its last error is the cause."""
        deadline = self.clock.now() + self.seconds
        while True:
            try:
                return await attempt()
            except (NotYet, Unreachable, RateLimited, Refused) as error:
                if isinstance(error, Refused) and error.status not in _EARLY:
                    raise
                pause = error.seconds if isinstance(error, RateLimited) else _PAUSE_SECONDS
                if self.clock.now() + pause > deadline:
                    raise Failed(f"{error} (Waited up to {self.seconds:.0f} s.)") from None
            await self.clock.sleep_until(self.clock.now() + pause)
