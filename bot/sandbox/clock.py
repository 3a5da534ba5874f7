"""The clock that the sandbox shares with a server in its own process."""

import asyncio

from bot.clock import Clock


class SkippingClock(Clock):
    """Whoever sleeps on it moves it forward, and takes no real time."""

    def __init__(self) -> None:
        super().__init__()
        # Writes that are to land late. They must do so before their time is skipped.
        self.late_writes: set[asyncio.Future[object]] = set()
        self.is_hurrying = asyncio.Event()

    async def land_late_writes(self) -> None:
        """At once, for a caller that is about to skip their time."""
        self.is_hurrying.set()
        while self.late_writes:
            await asyncio.wait(self.late_writes)
        self.is_hurrying.clear()

    async def sleep_until(self, when: float) -> None:
        if self.late_writes:
            await asyncio.wait(self.late_writes)
        self.skip(when - self.now())
