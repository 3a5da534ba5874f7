"""The clock that the sandbox shares with a server in its own process."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bot.clock import Clock

# Each reading of a paused clock is later than the last, so that events keep their order.
_TICK = 1e-6


class SkippingClock(Clock):
    """Whoever sleeps on it moves it forward, and takes no real time."""

    def __init__(self) -> None:
        super().__init__()
        # Writes that are to land late. They must do so before their time is skipped.
        self.late_writes: set[asyncio.Future[object]] = set()
        self.is_hurrying = asyncio.Event()
        self._paused_at: float | None = None

    def now(self) -> float:
        if self._paused_at is None:
            return super().now()
        self._paused_at += _TICK
        return self._paused_at + self._skipped

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Real time does not count in here, so a slow machine sees what a fast one does."""
        if self._paused_at is not None:
            yield
            return
        self._paused_at = time.time()
        try:
            yield
        finally:
            self._skipped += self._paused_at - time.time()
            self._paused_at = None

    async def land_late_writes(self) -> None:
        """At once, for a caller that is about to skip their time."""
        self.is_hurrying.set()
        while self.late_writes:
            await asyncio.wait(self.late_writes)
        self.is_hurrying.clear()

    async def sleep_until(self, when: float) -> None:
        await self.land_late_writes()
        self.skip(when - self.now())
