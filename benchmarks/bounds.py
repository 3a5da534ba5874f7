"""The server's peak memory and longest stall, on each large input and on ten times it.

python -m benchmarks.bounds [NAME…]
"""

import argparse
import asyncio
import re
import resource
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.footprint import peak_memory
from benchmarks.large_inputs import INPUTS, Scene
from benchmarks.options import Options
from benchmarks.report import against, megabytes, table
from benchmarks.server import sandbox, serving

MAX_BYTES = 300 * 2**20
MAX_STALL_SECONDS = 0.2
TIME_CAP_SECONDS = 1200


async def _row(name: str, times: int, seconds: float) -> list[str]:
    async with sandbox() as gh:
        stalls = gh.root / "stalls"
        async with serving(gh, ["benchmarks.watched", str(stalls)]) as server:
            scene = Scene(server, seconds)
            pid, done, start = server.listener.process.pid, threading.Event(), time.monotonic()
            stalls.write_text("0\n")
            watching = asyncio.create_task(asyncio.to_thread(peak_memory, pid, done, 0.05))
            try:
                async with asyncio.timeout(seconds):
                    what = await INPUTS[name](scene, times)
            finally:
                done.set()
            with_git = await watching
            (peak,) = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
            size, stall = int(peak) * 1024, float(stalls.read_text().split()[-1])
    goal = against("300 MB, 0.2 s", size <= MAX_BYTES and stall <= MAX_STALL_SECONDS)
    row = [what, megabytes(size), megabytes(with_git.pss), f"{stall:.2f} s", goal]
    print(f"[{' | '.join(row)}, in {time.monotonic() - start:.0f} s]", file=sys.stderr)
    return row


async def _table(
    names: Iterable[str], sizes: Iterable[int] = (1, 10), seconds: float = TIME_CAP_SECONDS
) -> str:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rows = [await _row(name, times, seconds) for name in names for times in sizes]
    columns = ["Input", "Server, RSS", "With git, PSS", "Longest stall", "Target"]
    return table("Large input", columns, rows)


async def measure(_options: Options) -> str:
    return await _table(INPUTS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Weigh the server under large input.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(INPUTS)}")
    parser.add_argument("--times", type=int, action="append", help="default: 1 and 10")
    parser.add_argument("--seconds", type=float, default=TIME_CAP_SECONDS, help="cap for each")
    options = parser.parse_args()
    if unknown := set(options.names) - INPUTS.keys():
        parser.error(f"there is no input {unknown.pop()}")
    print(asyncio.run(_table(options.names or INPUTS, options.times or (1, 10), options.seconds)))


if __name__ == "__main__":
    main()
