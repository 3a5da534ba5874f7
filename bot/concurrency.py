"""Independent calls, made at once."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


async def each(calls: Iterable[Awaitable[A]]) -> list[A]:
    """Like `gather`, but a failure waits for the others, so that none runs on past its caller."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    calls: list[Awaitable[object]] = [first, second]
    return tuple(await each(calls))  # type: ignore[return-value]
