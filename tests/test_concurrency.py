import asyncio
from contextlib import suppress

import pytest

from bot.concurrency import surely_cancellable


async def test_work_that_loses_a_cancel_is_cancelled_again():
    started, ended = asyncio.Event(), asyncio.Event()

    async def listen():
        try:
            started.set()
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await asyncio.Event().wait()
        finally:
            ended.set()

    task = asyncio.create_task(surely_cancellable(listen()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended.is_set()
