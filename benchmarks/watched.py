"""The server under a cap on memory, writing the longest stall of its event loop to a file."""

import asyncio
import os
import resource
import sys
import time
from pathlib import Path

import uvloop

from bot.clock import Clock
from bot.logs import configure_logs
from bot.server.app import serve
from bot.settings import load_settings

MEMORY_CAP = 2**30
_TICK_SECONDS = 0.005


async def watch(report: Path) -> None:
    """In the CPU time of all threads, since any of them can keep the loop from Python's lock."""
    longest = 0.0
    while True:
        start = time.process_time()
        await asyncio.sleep(_TICK_SECONDS)
        stall = time.process_time() - start
        # The benchmark makes the file once the server has started.
        if stall > longest and report.exists():
            longest = stall
            with report.open("a") as file:
                print(longest, file=file)


async def main(report: Path) -> None:
    watching = asyncio.create_task(watch(report))
    await serve(load_settings(os.environ), Clock())
    watching.cancel()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    configure_logs()
    uvloop.run(main(Path(sys.argv[1])))
