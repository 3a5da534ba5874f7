"""The server's memory, and how soon it and the command line start."""

import asyncio
import sys
import threading
import time
from pathlib import Path
from statistics import median

from benchmarks.options import Options
from benchmarks.processes import Memory, memory, run
from benchmarks.project import Project
from benchmarks.report import against, megabytes, require, seconds, table
from benchmarks.server import sandbox, serving
from bot.server.app import TRIM_SECONDS

PICKS_AT_ONCE = 8


async def measure_memory(options: Options) -> str:
    idle, peak, after, times = [], [], [], []
    async with sandbox() as gh:
        project = Project(gh, options.main_repository, options.seed)
        gh.webhooks.concurrency = PICKS_AT_ONCE
        for _ in range(options.slow_repeats):
            requests = project.requests(PICKS_AT_ONCE)
            async with serving(gh) as server:
                pid, done = server.listener.process.pid, threading.Event()
                idle.append(memory(pid))
                watching = asyncio.create_task(asyncio.to_thread(peak_memory, pid, done))
                try:
                    picks = await asyncio.gather(*(server.pick(project, r) for r in requests))
                    await server.settle(within=TRIM_SECONDS)
                finally:
                    done.set()
                peak.append(await watching)
                await asyncio.sleep(TRIM_SECONDS)
                after.append(memory(pid))
                times.append(max(pick.seconds for pick in picks))
    rows = []
    for state, samples, limited, most in (
        ("Idle, after the start", idle, "rss", 100),
        (
            f"Peak of {PICKS_AT_ONCE} cold picks at once, all open in {median(times):.1f} s",
            peak,
            "pss",
            300,
        ),
        ("Idle, after those", after, "rss", 100),
    ):
        sizes = {kind: median(getattr(each, kind) for each in samples) for kind in Memory._fields}
        goal = against(f"{most} MB {limited.upper()}", sizes[limited] <= most * 2**20)
        rows.append([state, *map(megabytes, sizes.values()), goal])
    return table("Memory, with git's processes", ["State", "PSS", "RSS", "Target"], rows)


def peak_memory(pid: int, done: threading.Event, every: float = 0.005) -> Memory:
    samples = [memory(pid)]
    while not done.wait(every):
        samples.append(memory(pid))
    return Memory(max(each.pss for each in samples), max(each.rss for each in samples))


async def measure_start(options: Options) -> str:
    starts, helps = [], []
    async with sandbox() as gh:
        for _ in range(options.repeats):
            async with serving(gh) as server:
                starts.append(server.start_seconds)
    for _ in range(options.repeats):
        start = time.monotonic()
        text = await run(Path(sys.executable).with_name("pickwick"), "--help")
        helps.append(time.monotonic() - start)
        require("serve" in text, "the help lists no commands")
    rows = [
        [work, seconds(times), against(f"{most} s", median(times) <= most)]
        for work, times, most in (
            ("Start to healthy, with a new database", starts, 1.5),
            ("`pickwick --help`", helps, 0.2),
        )
    ]
    return table("Starting", ["Work", "Pickwick", "Target"], rows)
