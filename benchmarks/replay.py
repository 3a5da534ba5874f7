"""Replay real cherry-picks through the engine, and check every answer.

    python benchmarks/replay.py CLONE CASES

CASES is a tab-separated file with the columns `source`, `onto`, `status` (clean or conflict),
`tree` (when clean) and `prerequisites` (the length of a known chain, or `-`). Each chain is
checked apart from the engine, with git's own plumbing. Exits 1 if any answer is wrong.
"""

import argparse
import asyncio
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bot.git import Chain, Clean, Conflict, NoChain, Present, check_commit, open_local


class Referee:
    """Applies commits with plain git, in a scratch repository that borrows the clone's objects."""

    def __init__(self, clone: Path, scratch: Path) -> None:
        self._folder = clone
        objects = self._git("rev-parse", "--path-format=absolute", "--git-path", "objects")
        self._folder = scratch
        self._git("init", "--bare")
        (scratch / "objects/info/alternates").write_text(objects)

    def _git(self, *args: str) -> str:
        identity = ("-c", "user.name=referee", "-c", "user.email=referee@example.com")
        return subprocess.check_output(
            ["git", *identity, *args],
            cwd=self._folder,
            env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull},
            stderr=subprocess.DEVNULL,
            text=True,
        ).strip()

    def applies(self, commits: list[str], onto: str) -> bool:
        for commit in commits:
            ours = self._git("commit-tree", "-m", "ours", "-p", f"{commit}^", f"{onto}^{{tree}}")
            try:
                onto = self._git("merge-tree", "--write-tree", ours, commit)
            except subprocess.CalledProcessError as error:
                if error.returncode != 1:
                    raise
                return False
        return True

    def is_minimal(self, chain: list[str], source: str, onto: str) -> bool:
        shorter = ([other for other in chain if other != commit] for commit in chain)
        return self.applies([*chain, source], onto) and not any(
            self.applies([*each, source], onto) for each in shorter
        )


def judge(case: dict[str, str], plan: Clean | Conflict | Present, referee: Referee) -> str:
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


async def replay(clone: Path, cases: list[dict[str, str]], verbose: bool) -> bool:
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(clone, Path(scratch))
        for case in cases:
            started = time.perf_counter()
            async with open_local(clone) as repo:
                plan = await check_commit(repo, case["source"], case["onto"])
            took = time.perf_counter() - started
            verdict = judge(case, plan, referee)
            seconds[verdict].append(took)
            if verbose or verdict.startswith("WRONG") or isinstance(plan, Present):
                print(f"{case['source'][:10]} onto {case['onto'][:10]} {took:5.2f} s  {verdict}")
    for verdict, times in sorted(seconds.items()):
        spread = f"median {statistics.median(times):.2f} s, max {max(times):.2f} s"
        print(f"{len(times):5}  {verdict:50} {spread}")
    return not any(verdict.startswith("WRONG") for verdict in seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay real cherry-picks through the engine.")
    parser.add_argument("clone", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print a line for each case")
    options = parser.parse_args()
    with options.cases.open(newline="") as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    sys.exit(not asyncio.run(replay(options.clone, cases, options.verbose)))


if __name__ == "__main__":
    main()
