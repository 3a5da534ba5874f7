"""The time of `pickwick audit`, beside another version of Pickwick.

    python -m benchmarks.audits OTHER CLONE:BRANCH,BRANCH… [CLONE:BRANCH… …]

OTHER is a checkout of that version. The two take turns on each branch. Each has its bytecode.
"""

import argparse
import asyncio
import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.processes import CACHE, ROOT, pickwick
from benchmarks.report import hardware, require, table
from benchmarks.turns import Took, now, since


async def _audit(root: Path, clone: Path, branch: str) -> tuple[Took, str]:
    """With the size of its answer, since a version that sees fewer commits does less."""
    start = now()
    words, bytecode = ("audit", branch, "-C", clone, "--json"), str(CACHE / "bytecode")
    output = await pickwick(root, *words, PYTHONPYCACHEPREFIX=bytecode)
    took = since(start)
    require(output.startswith("{"), f"{root} gave no audit of {branch}")
    found = json.loads(output)
    return took, f"{len(found['commits']):,}, {len(found['findings'])}"


def _cells(ours: Took, theirs: Took) -> list[str]:
    return [f"{a:.2f}, {b:.2f} s: {b / a:.1f}x" for a, b in zip(ours, theirs, strict=True)]


async def compare(other: Path, clone: Path, branches: list[str], repeats: int) -> str:
    rows, medians = [], []
    for root in (ROOT, other):
        await _audit(root, clone, branches[0])
    for branch in branches:
        turns = [[await _audit(r, clone, branch) for r in (ROOT, other)] for _ in range(repeats)]
        both = [
            Took(*map(median, zip(*(took for took, _ in runs), strict=True)))
            for runs in zip(*turns, strict=True)
        ]
        medians.append(both)
        rows.append([branch, *_cells(*both), *(answer for _, answer in turns[0])])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    sums = (Took(*map(sum, zip(*each, strict=True))) for each in zip(*medians, strict=True))
    rows.append(["All", *_cells(*sums), "", ""])
    columns = ["Branch", "Time: now, before", "CPU time", "Commits, findings", "Before"]
    return table(f"`pickwick audit` on {clone}, medians of {repeats}", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the audit beside another version.")
    parser.add_argument("other", type=Path)
    parser.add_argument("places", nargs="+", metavar="CLONE:BRANCH,BRANCH")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    print(hardware())
    for clone, _, branches in (place.rpartition(":") for place in given.places):
        work = compare(given.other, Path(clone).resolve(), branches.split(","), given.repeats)
        print(asyncio.run(work))


if __name__ == "__main__":
    main()
