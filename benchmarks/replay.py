"""Replay real cherry-picks through the engine, and check every answer.

    python -m benchmarks.replay CLONE CASES

CASES is a tab-separated file with the columns `source` and `onto`, and those of one of two kinds:

- `status` (clean or conflict), `tree` (when clean) and `prerequisites` (the length of a known
  chain, or `-`). Each chain is checked apart from the engine, with git's own plumbing.
- `resolved`, the commit in which a person resolved the conflict, and `earlier`, an older pick on
  another branch or `-`. The first `reuse` or `adapt` is compared with that person's files.

Fails if any answer is wrong.
"""

import argparse
import asyncio
import csv
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.options import Options
from benchmarks.referee import Referee
from benchmarks.report import require, table
from bot.engine.apply import check_commit
from bot.engine.results import Clean, Conflict, NotInChange
from bot.git.local import open_local
from bot.git.repo import Repo
from bot.git.trees import blobs_of, files
from bot.history.branch import Present

EARLIER = "release/1.1"

Case = dict[str, str]
Note = Callable[[Case, str], None]


def grade(case: Case, plan: Clean | Conflict | Present, referee: Referee) -> str:
    if case["status"] == "clean":
        right = isinstance(plan, Clean) and plan.tree == case["tree"]
        return "clean: the recorded tree" if right else f"WRONG: clean, got {type(plan).__name__}"
    if isinstance(plan, Clean):
        return "WRONG: a conflict was forced"
    known = None if case["prerequisites"] == "-" else int(case["prerequisites"])
    if isinstance(plan, Conflict) and plan.prerequisites:
        chain = [each.commit.id for each in plan.prerequisites]
        if not referee.is_minimal(chain, case["source"], case["onto"]):
            return "WRONG: the chain fails, or has a commit to spare"
        if known is None:
            return "conflict: a chain where none was known"
        return f"conflict: a chain {'no longer' if len(chain) <= known else 'longer'} than known"
    if known is not None:
        return "WRONG: a known chain was missed"
    if isinstance(plan, Present):
        return "conflict: already present"
    if plan.limit:
        return f"conflict: search ended ({plan.limit.limit})"
    return "conflict: the colliding commit named"


def read_cases(file: Path, sample: int | None = None) -> list[Case]:
    cases = list(csv.DictReader(file.read_text().splitlines(), delimiter="\t"))
    return random.Random(1).sample(cases, min(sample, len(cases))) if sample else cases


def show_earlier(scratch: Path, case: Case) -> None:
    """The scratch repository has no other branch, on which the engine could find the answer."""
    ref = scratch / "refs/heads" / EARLIER
    ref.parent.mkdir(exist_ok=True)
    ref.unlink(missing_ok=True)
    if case["earlier"] != "-":
        ref.write_text(case["earlier"] + "\n")


async def replay(clone: Path, cases: list[Case], verbose: bool = False) -> str:
    def note(case: Case, verdict: str) -> None:
        if verbose or verdict.startswith("WRONG"):
            print(f"{case['source'][:10]} onto {case['onto'][:10]}  {verdict}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(clone, Path(scratch))
        if "resolved" in cases[0]:
            return await _resolved(Path(scratch), cases, note)
        return await _recorded(Path(scratch), cases, referee, note)


async def _recorded(scratch: Path, cases: list[Case], referee: Referee, note: Note) -> str:
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    for case in cases:
        started = time.perf_counter()
        async with open_local(scratch) as repo:
            plan = await check_commit(repo, case["source"], case["onto"])
        assert not isinstance(plan, NotInChange)
        took = time.perf_counter() - started
        verdict = grade(case, plan, referee)
        seconds[verdict].append(took)
        note(case, verdict)
    rows = [
        [verdict, len(times), f"{statistics.median(times):.2f} s", f"{max(times):.2f} s"]
        for verdict, times in sorted(seconds.items())
    ]
    text = table(f"Replay of {len(cases)} real picks", ["Answer", "Cases", "Median", "Most"], rows)
    require(not any(verdict.startswith("WRONG") for verdict in seconds), text)
    return text


async def _resolved(scratch: Path, cases: list[Case], note: Note) -> str:
    """Nothing is timed, so the cases share what has been read of the history."""
    counts: Counter[str] = Counter()
    async with open_local(scratch) as repo:
        for case in cases:
            show_earlier(scratch, case)
            plan = await check_commit(
                repo, case["source"], case["onto"], is_release_branch=EARLIER.__eq__
            )
            assert not isinstance(plan, NotInChange)
            verdict = await _compared(repo, case, plan)
            counts[verdict] += 1
            note(case, verdict)
    offered = sum(n for verdict, n in counts.items() if verdict.startswith(("reuse", "adapt")))
    equal = sum(n for verdict, n in counts.items() if verdict.endswith(": equal"))
    rows = [
        *([verdict, n, f"{n / len(cases):.0%}"] for verdict, n in sorted(counts.items())),
        ["**Offered**", offered, f"{offered / len(cases):.0%}"],
        ["**Equal**", equal, f"{equal / len(cases):.0%}; {equal / (offered or 1):.0%} of offers"],
    ]
    text = table(f"Replay of {len(cases)} resolved conflicts", ["Answer", "Cases", "Share"], rows)
    require(not any(verdict.startswith("WRONG") for verdict in counts), text)
    return text


async def _compared(repo: Repo, case: Case, plan: Clean | Conflict | Present) -> str:
    if not isinstance(plan, Conflict):
        return "already present" if isinstance(plan, Present) else "WRONG: a conflict was forced"
    if not plan.solutions:
        is_named = plan.on_trunk or plan.on_target or plan.collision
        return "no solution, commits named" if is_named else "WRONG: no solution, nothing named"
    if (best := plan.solutions[0]).kind == "prerequisites":
        return "only prerequisites"
    paths = [each.path for each in plan.paths]
    sides = [await files(repo, at, paths) for at in (best.tree, case["resolved"])]
    blobs = await repo.workspace.read(blobs_of(e for side in sides for e in side.values()))
    ours, theirs = (
        [b"".join(blobs[e.id].split()) if e.is_blob else e.id for e in side.values()]
        for side in sides
    )
    return f"{best.kind}: {'equal' if ours == theirs else 'differs'}"


async def measure(options: Options) -> str:
    if not (options.clone and options.cases):
        return "The replay needs `--clone` and `--cases`, and was left out.\n"
    return await replay(options.clone, read_cases(options.cases))


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay real cherry-picks through the engine.")
    parser.add_argument("clone", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print a line for each case")
    parser.add_argument("--sample", type=int, help="take so many cases, always the same ones")
    options = parser.parse_args()
    cases = read_cases(options.cases, options.sample)
    print(asyncio.run(replay(options.clone, cases, options.verbose)))


if __name__ == "__main__":
    main()
