"""A cap on what the jobs of one process read from git's diffs between them."""

import asyncio

from bot.git import limits


class Memory:
    """Jobs share a pool. One at a time may go past it, so one can always finish and make room."""

    def __init__(self) -> None:
        self._shares: dict[Share, int] = {}
        self._unlimited: Share | None = None
        self._has_changed = asyncio.Event()

    async def grant(self, share: "Share") -> None:
        while share is not self._unlimited:
            others = sum(size for each, size in self._shares.items() if each is not share)
            if share.size <= limits.OWN_BYTES:
                return
            if share.size <= min(limits.SHARE_BYTES, limits.POOL_BYTES - others):
                self._shares[share] = share.size
                return
            if self._unlimited:
                await self._has_changed.wait()
            else:
                self.release(share)
                self._unlimited = share

    def release(self, share: "Share") -> None:
        self._shares.pop(share, None)
        if share is self._unlimited:
            self._unlimited = None
        self._has_changed.set()
        self._has_changed.clear()


class Share:
    """What one job has read. Never take more while holding a lock that another job may need."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.size = 0

    async def take(self, size: int) -> None:
        """Waits until there is room."""
        self.size += size
        await self._memory.grant(self)

    def give_back(self) -> None:
        self._memory.release(self)
