"""GraphQL queries for many things at once, in batches that GitHub can answer."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from bot.github.errors import TooCostly, Unreachable

K = TypeVar("K")
T = TypeVar("T")


async def in_batches(
    keys: Sequence[K], size: int, ask: Callable[[Sequence[K], bool], Awaitable[T]]
) -> AsyncIterator[tuple[Sequence[K], T]]:
    """Each batch with its reply. `ask(batch, once)` passes `once` on to the client."""
    while batch := keys[:size]:
        can_halve = len(batch) > 1
        try:
            reply = await ask(batch, can_halve)
        except (TooCostly, Unreachable):
            # A query that takes too long gets the same 502 as an outage does.
            if not can_halve:
                raise
            size = len(batch) // 2
            continue
        yield batch, reply
        keys = keys[len(batch) :]
