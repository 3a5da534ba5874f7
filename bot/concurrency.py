"""Independent calls, made at once, and long loops that let others run."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_TURN_SECONDS = 0.02
_CANCEL_AGAIN_SECONDS = 0.5


async def each(calls: Iterable[Awaitable[A]]) -> list[A]:
    """Like `gather`, but a failure waits for the others, so that none runs on past its caller."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    calls: list[Awaitable[object]] = [first, second]
    return tuple(await each(calls))  # type: ignore[return-value]


@asynccontextmanager
async def meanwhile(work: Awaitable[object]) -> AsyncIterator[None]:
    """For work that only fills a cache. It stops with the block, and its failure is no one's."""
    task = asyncio.ensure_future(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def surely_cancellable(work: Awaitable[A]) -> A:
    """Cancel it until it ends. Python 3.11's `wait_for`, which libraries use, can lose a cancel."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=_CANCEL_AGAIN_SECONDS)


async def paced(items: Iterable[A]) -> AsyncIterator[A]:
    """For a long loop that may never wait. It lets other tasks run between its items."""
    since = time.monotonic()
    for item in items:
        if time.monotonic() - since > _TURN_SECONDS:
            await asyncio.sleep(0)
            since = time.monotonic()
        yield item
