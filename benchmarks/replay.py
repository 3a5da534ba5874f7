"""Replay real cherry-picks through the engine, and check every answer.

    python -m benchmarks.replay CLONE CASES

CASES is a tab-separated file with the columns `source`, `onto`, `status` (clean or conflict),
`tree` (when clean) and `prerequisites` (the length of a known chain, or `-`). Each chain is
checked apart from the engine, with git's own plumbing. Fails if any answer is wrong.
"""

import argparse
import asyncio
import csv
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.options import Options
from benchmarks.referee import Referee
from benchmarks.report import require, table
from bot.engine.apply import check_commit
from bot.engine.results import Chain, Clean, Conflict, NoChain, NotInChange
from bot.git.local import open_local
from bot.history.branch import Present


def grade(case: dict[str, str], plan: Clean | Conflict | Present, referee: Referee) -> str:
    if case["status"] == "clean":
        right = isinstance(plan, Clean) and plan.tree == case["tree"]
        return "clean: the recorded tree" if right else f"WRONG: clean, got {type(plan).__name__}"
    if isinstance(plan, Clean):
        return "WRONG: a conflict was forced"
    known = None if case["prerequisites"] == "-" else int(case["prerequisites"])
    if isinstance(plan, Conflict) and isinstance(plan.remedy, Chain):
        chain = [each.commit.id for each in plan.remedy.prerequisites]
        if not referee.is_minimal(chain, case["source"], case["onto"]):
            return "WRONG: the chain fails, or has a commit to spare"
        if known is None:
            return "conflict: a chain where none was known"
        return f"conflict: a chain {'no longer' if len(chain) <= known else 'longer'} than known"
    if known is not None:
        return "WRONG: a known chain was missed"
    if isinstance(plan, Present):
        return "conflict: already present"
    if isinstance(plan.remedy, NoChain):
        return f"conflict: search ended ({plan.remedy.limit})"
    return "conflict: the colliding commit named"


async def replay(clone: Path, file: Path, verbose: bool = False) -> str:
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    cases = list(csv.DictReader(file.read_text().splitlines(), delimiter="\t"))
    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(clone, Path(scratch))
        for case in cases:
            started = time.perf_counter()
            async with open_local(clone) as repo:
                plan = await check_commit(repo, case["source"], case["onto"])
            assert not isinstance(plan, NotInChange)
            took = time.perf_counter() - started
            verdict = grade(case, plan, referee)
            seconds[verdict].append(took)
            if verbose or verdict.startswith("WRONG"):
                which = f"{case['source'][:10]} onto {case['onto'][:10]}"
                print(f"{which} {took:5.2f} s  {verdict}", file=sys.stderr)
    rows = [
        [verdict, len(times), f"{statistics.median(times):.2f} s", f"{max(times):.2f} s"]
        for verdict, times in sorted(seconds.items())
    ]
    text = table(f"Replay of {len(cases)} real picks", ["Answer", "Cases", "Median", "Most"], rows)
    require(not any(verdict.startswith("WRONG") for verdict in seconds), text)
    return text


async def measure(options: Options) -> str:
    if not (options.clone and options.cases):
        return "The replay needs `--clone` and `--cases`, and was left out.\n"
    return await replay(options.clone, options.cases)


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay real cherry-picks through the engine.")
    parser.add_argument("clone", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print a line for each case")
    options = parser.parse_args()
    print(asyncio.run(replay(options.clone, options.cases, options.verbose)))


if __name__ == "__main__":
    main()
