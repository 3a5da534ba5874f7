"""Run it on each database, print what went wrong, and exit with 1 if anything did."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.chaos.run import Run, Scale
from tests.jobs.databases import NO_SERVER, SERVER

FULL = Scale(
    requests=1000,
    kills=50,
    wipes=3,
    suspensions=6,
    late_seconds=10,
    catch_up_seconds=15,
    most_seconds=4 * 3600,
)
SHORT = Scale(
    requests=30,
    kills=3,
    wipes=1,
    suspensions=1,
    late_seconds=2,
    catch_up_seconds=1,
    most_seconds=900,
)
_MAX_SHOWN = 20


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--short", action="store_true", help="30 requests, 3 kills and a wipe")
    parser.add_argument("--database", choices=["sqlite", "postgres"], help="default: both")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--requests", type=int)
    for name in ("kills", "wipes", "suspensions"):
        parser.add_argument(f"--{name}", type=int)
    arguments = parser.parse_args()
    if arguments.database == "postgres" and not SERVER:
        parser.error(NO_SERVER)
    return arguments


async def passes(name, scale, seed):
    folder = Path(tempfile.mkdtemp(prefix=f"pickwick-chaos-{name}-"))
    run = Run(name, scale, seed, folder)
    print(await run.play(), flush=True)
    for kind, lines in run.faults.items():
        for line in lines[:_MAX_SHOWN]:
            print(f"  {kind}: {line}")
    if any(run.faults.values()):
        print(f"  The logs, tables and repositories are in {folder}")
        return False
    shutil.rmtree(folder)
    return True


async def main(arguments):
    sizes = {
        name: getattr(arguments, name) for name in ("requests", "kills", "wipes", "suspensions")
    }
    given = {name: size for name, size in sizes.items() if size is not None}
    scale = replace(SHORT if arguments.short else FULL, **given)
    names = [arguments.database] if arguments.database else ["sqlite", "postgres"]
    if "postgres" in names and not SERVER:
        print(f"Skipped {NO_SERVER}")
        names.remove("postgres")
    # Side by side: much of a run is spent waiting for retries.
    return all(await asyncio.gather(*(passes(name, scale, arguments.seed) for name in names)))


sys.exit(0 if asyncio.run(main(parse_arguments())) else 1)
