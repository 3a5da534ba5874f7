"""The audit and the notes on a clone of pytorch/executorch, at the usual size and ten times it.

    python benchmarks/releases.py CLONE

The sandbox serves the notes. A clone has no labels, so each pull request gets an invented one.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.options import Options
from benchmarks.report import against, require, table
from bot.history import references
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox

PICK, REVERT = "d378c5d153", "b18243bf59"
LABELS: tuple[list[str], ...] = (
    ["release notes: none"],
    ["release notes: api"],
    ["release notes: arm"],
    ["module: nxp"],
    [],
)


async def pickwick(*words: str, **variables: str) -> tuple[Any, float]:
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bot", *words, "--json"),
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | variables,
    )
    output, _ = await process.communicate()
    return json.loads(output), time.perf_counter() - started


async def audit(clone: Path) -> list[str]:
    found, seconds = await pickwick("audit", "release/1.0", "-C", str(clone))
    by_bot = [each for each in found["commits"] if each["author"] == "pytorchbot"]
    ways = Counter(each["matched_by"] for each in by_bot if each["sources"])
    reported = any(
        each["commit"].startswith(PICK) and each.get("revert", "").startswith(REVERT)
        for each in found["findings"]
    )
    require(reported, f"the revert of {PICK} by {REVERT} is not reported")
    require(ways.total() == len(by_bot) == 140, f"{ways.total()} of 140 picks have a source")
    result = f"All 140 of pytorchbot's picks traced; {len(found['findings'])} findings"
    return ["`audit release/1.0`", f"{seconds:.1f} s", result, against("10 s", seconds < 10)]


async def large_audit(folder: Path, picks: int = 1_630, commits: int = 43_000) -> list[str]:
    """An invented history, as no real branch is this long. No pick has an origin line."""

    def commit(branch: str, when: int, message: str, change: int, text: str) -> str:
        return (
            f"commit refs/heads/{branch}\ncommitter author <author@example.com> {when} +0000\n"
            f"data <<END\n{message}\nEND\nM 644 inline {change % 97}/{change % 9_000}\n"
            f"data <<END\n{text}\nEND\n"
        )

    stream = [
        commit("main", 1, "Start", 0, "start"),
        "reset refs/heads/release/1.0\nfrom refs/heads/main\n",
    ]
    stream += [commit("main", n + 1, f"Change {n} (#{n})", n, str(n)) for n in range(1, commits)]
    chosen = range(1, picks * 5, 5)
    stream += [commit("release/1.0", commits + n, f"Change {n}", n, str(n)) for n in chosen]
    reverted = chosen[::100]
    stream += [commit("main", 2 * commits, f'Revert "Change {n} (#{n})"', n, "") for n in reverted]
    for words, given in (
        (["init", "-q", "--bare"], ""),
        (["fast-import", "--quiet"], "".join(stream)),
    ):
        git = await asyncio.create_subprocess_exec(
            "git", *words, cwd=folder, stdin=asyncio.subprocess.PIPE
        )
        await git.communicate(given.encode())
    found, seconds = await pickwick("audit", "release/1.0", "-C", str(folder))
    matched = sum(bool(each["sources"]) for each in found["commits"])
    require(matched == picks, f"{matched} of {picks} picks have a source")
    require(len(found["findings"]) == len(reverted), "the findings are not the reverts")
    work = f"`audit`, generated: {picks:,} picks, {commits:,} trunk commits"
    return [work, f"{seconds:.1f} s", f"All traced; all {len(reverted)} reverts found", ""]


def record_pulls(repo: Repo, *tips: str) -> None:
    seen: set[int] = set()
    for record in filter(None, repo.git("log", "-z", "--format=%H %B", *tips).split("\0")):
        sha, _, message = record.partition(" ")
        for number in references.landed_numbers(message, repo.full_name) - seen:
            seen.add(number)
            title = references.title(message)[:256] or "Untitled"
            repo.record_merged_pull(number, title, sha, labels=LABELS[number % len(LABELS)])


async def notes(gh: Sandbox, repo: Repo, span: str, most_calls: int) -> list[str]:
    before = len(gh.api_calls)
    variables = {"GH_TOKEN": gh.user_token("maintainer"), "GH_API_URL": gh.api_url}
    found, seconds = await pickwick("notes", repo.full_name, span, **variables)
    calls = len(gh.api_calls) - before
    entries = [entry for section in found["sections"] for entry in section["entries"]]
    entries += found["unlabelled"] + found["without_pull"]
    listed = {sha for entry in entries for sha in entry["commits"]}
    accounted = sorted([*listed, *(each["commit"] for each in found["left_out"])])
    is_whole = accounted == sorted(repo.git("rev-list", span).split())
    require(is_whole, f"not every commit of {span} is either listed or left out")
    work = f"`notes`, {found['commits']:,} commits"
    result = f"{len(listed):,} listed, the rest left out with a reason; {calls} API calls"
    return [work, f"{seconds:.1f} s", result, against(f"{most_calls} calls", calls <= most_calls)]


async def main(clone: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        (large := Path(scratch, "large")).mkdir()
        results = [await audit(clone), await large_audit(large)]
        async with Sandbox(Path(scratch, "github")) as gh:
            repo = gh.create_repo("pytorch/executorch", source=clone)
            root = repo.git("rev-list", "--max-parents=0", "refs/heads/main").split()[-1]
            record_pulls(repo, "refs/heads/main", "v0.7.0", "v1.0.0", f"^{root}")
            results.append(await notes(gh, repo, "v0.7.0..v1.0.0", 40))
            results.append(await notes(gh, repo, f"{root[:12]}..main", 400))
    columns = ["Command", "Time", "Result", "Target"]
    return table("The command line on pytorch/executorch, one run each", columns, results)


async def measure(options: Options) -> str:
    if options.clone is None:
        return "The audit and the notes of a real release need `--clone`, and were left out.\n"
    return await main(options.clone)


if __name__ == "__main__":
    print(asyncio.run(main(Path(sys.argv[1]))))
