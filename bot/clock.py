"""The time that jobs are scheduled by."""

import asyncio
import time


class Clock:
    """Wall time, which the demo and the tests can move forward rather than wait."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def now(self) -> float:
        return time.time() + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += max(seconds, 0)

    async def sleep_until(self, when: float) -> None:
        await asyncio.sleep(when - self.now())
