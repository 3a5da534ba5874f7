"""Print the benchmarks as Markdown. Exits 1 for a wrong answer, but not for a missed target."""

import argparse
import asyncio
import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path

from benchmarks import (
    action,
    bounds,
    burst,
    calls,
    candidates,
    features,
    footprint,
    picks,
    releases,
    replay,
    webhooks,
)
from benchmarks.options import Options
from benchmarks.report import hardware

PARTS: dict[str, Callable[[Options], Coroutine[None, None, str]]] = {
    "picks": picks.measure,
    "action": action.measure,
    "calls": calls.measure,
    "burst": burst.measure,
    "webhooks": webhooks.measure,
    "memory": footprint.measure_memory,
    "bounds": bounds.measure,
    "start": footprint.measure_start,
    "features": features.measure,
    "releases": releases.measure,
    "candidates": candidates.measure,
    "replay": replay.measure,
}


def existing(text: str) -> Path:
    if not (path := Path(text).expanduser().resolve()).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    add("--clone", type=existing, help="of pytorch/executorch; else one of its size is generated")
    add("--backport-action", type=existing, help="a checkout of it; else its git steps are run")
    add("--cases", type=existing, help="picks to replay on the clone; see benchmarks/replay.py")
    add("--repeats", type=int, choices=range(1, 11), default=5, metavar="1..10", help="default: 5")
    add("--seed", type=int, default=1, help="chooses the commits to pick; default: 1")
    given = vars(parser.parse_args())
    only = given.pop("only")
    options = Options(**given)
    print(hardware(), flush=True)
    all_ran = True
    for name in only or PARTS:
        start = time.monotonic()
        try:
            print(asyncio.run(PARTS[name](options)), flush=True)
        except Exception:
            traceback.print_exc()
            print(f"**`{name}` failed, and has no figures.**\n", flush=True)
            all_ran = False
        print(f"[{name} took {time.monotonic() - start:.0f} s]", file=sys.stderr)
    return all_ran


sys.exit(not main())
