import asyncio
import time

import pytest

from bot.git.process import Git, sealed_environment


async def test_a_cancel_while_git_starts_ends_its_children(tmp_path):
    async def use():
        git = Git(tmp_path, sealed_environment())
        async with git.spawn("-c", "alias.hold=!touch started; cat", "hold") as process:
            await process.wait()

    task = asyncio.create_task(use())
    while not (tmp_path / "started").exists():
        await asyncio.sleep(0)
        # It blocks on purpose: git must get ahead of the loop, which has yet to connect its pipes.
        time.sleep(0.05)  # noqa: ASYNC251
    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
