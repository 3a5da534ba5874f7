"""Rate limits. They are always reported in headers, and refuse only when enforced."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass

from bot.sandbox.errors import ApiError

HOUR = 3600


@dataclass
class Window:
    reset: int
    used: int = 0


class RateLimits:
    def __init__(self) -> None:
        self.enforced = False
        self.primary, self.primary_seconds = 5000, HOUR
        self.primaries: dict[str, int] = {}  # For those who have another limit.
        self.writes: dict[float, int] = {60: 80, HOUR: 500}  # Seconds: writes allowed in them.
        self.refusals = 0
        self._windows: dict[tuple[str, str], Window] = {}
        self._written: dict[str, deque[float]] = defaultdict(deque)

    def window(self, who: str, resource: str, now: float) -> Window:
        if (who, resource) not in self._windows or self._windows[who, resource].reset <= now:
            self._windows[who, resource] = Window(math.ceil(now + self.primary_seconds))
        return self._windows[who, resource]

    def report(self, who: str, resource: str, now: float) -> dict[str, int]:
        window, limit = self.window(who, resource, now), self.primaries.get(who, self.primary)
        # A limit that is not enforced never runs out.
        used = window.used if self.enforced else window.used % limit
        remaining = max(limit - used, 0)
        return {"limit": limit, "remaining": remaining, "reset": window.reset, "used": used}

    def admit(self, who: str, resource: str, is_write: bool, now: float) -> None:
        if not self.enforced:
            return
        if self.window(who, resource, now).used >= self.primaries.get(who, self.primary):
            self.refusals += 1
            raise ApiError(403, f"API rate limit exceeded for {who}.")
        if not is_write:
            return
        written = self._written[who]
        for seconds, allowed in self.writes.items():
            if len(written) >= allowed and (wait := written[-allowed] + seconds - now) > 0:
                self.refusals += 1
                message = (
                    "You have exceeded a secondary rate limit and have been temporarily blocked"
                    " from content creation. Please retry your request again later."
                )
                raise ApiError(403, message, headers={"Retry-After": str(math.ceil(wait))})
        written.append(now)
