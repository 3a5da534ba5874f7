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

from bot.git import messages
from bot.sandbox import Sandbox
from bot.sandbox.model.repo import Repo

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


async def audit(clone: Path) -> bool:
    found, seconds = await pickwick("audit", "release/1.0", "-C", str(clone))
    by_bot = [each for each in found["commits"] if each["author"] == "pytorchbot"]
    ways = Counter(each["matched_by"] for each in by_bot if each["sources"])
    reported = any(
        each["commit"].startswith(PICK) and each.get("revert", "").startswith(REVERT)
        for each in found["findings"]
    )
    print(f"audit release/1.0: {seconds:.1f} s, {len(found['findings'])} findings")
    print(f"  the revert of {PICK} by {REVERT} is reported: {reported}")
    print(f"  pytorchbot's commits with a source: {ways.total()} of {len(by_bot)}, {dict(ways)}")
    return seconds < 10 and reported and ways.total() == len(by_bot) == 140


async def large_audit(folder: Path, picks: int = 1_630, commits: int = 43_000) -> bool:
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
    print(f"audit of {picks:,} picks and {commits:,} trunk commits: {seconds:.1f} s")
    print(f"  {matched:,} matched, {len(found['findings'])} of {len(reverted)} reverts found")
    return matched == picks and len(found["findings"]) == len(reverted)


def record_pulls(repo: Repo, *tips: str) -> None:
    seen: set[int] = set()
    for record in filter(None, repo.git("log", "-z", "--format=%H %B", *tips).split("\0")):
        sha, _, message = record.partition(" ")
        for number in messages.landed_numbers(message, repo.full_name) - seen:
            seen.add(number)
            title = messages.title(messages.subject(message))[:256] or "Untitled"
            repo.record_merged_pull(number, title, sha, labels=LABELS[number % len(LABELS)])


async def notes(gh: Sandbox, repo: Repo, span: str, most_calls: int) -> bool:
    before = len(gh.api_calls)
    variables = {"GH_TOKEN": gh.user_token("maintainer"), "GH_API_URL": gh.api_url}
    found, seconds = await pickwick("notes", repo.full_name, span, **variables)
    calls = len(gh.api_calls) - before
    entries = [entry for section in found["sections"] for entry in section["entries"]]
    entries += found["unlabelled"] + found["without_pull"]
    listed = {sha for entry in entries for sha in entry["commits"]}
    accounted = sorted([*listed, *(each["commit"] for each in found["left_out"])])
    is_whole = accounted == sorted(repo.git("rev-list", span).split())
    reasons = Counter(each["reason"] for each in found["left_out"])
    print(f"notes {span}: {found['commits']:,} commits, {seconds:.1f} s, {calls} API calls")
    print(f"  {len(listed):,} listed, and left out: {dict(reasons)}")
    print(f"  every commit is one or the other: {is_whole}")
    return is_whole and calls <= most_calls


async def main(clone: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        (large := Path(scratch, "large")).mkdir()
        results = [await audit(clone), await large_audit(large)]
        async with Sandbox(Path(scratch, "github")) as gh:
            repo = gh.create_repo("pytorch/executorch", source=clone)
            root = repo.git("rev-list", "--max-parents=0", "refs/heads/main").split()[-1]
            record_pulls(repo, "refs/heads/main", "v0.7.0", "v1.0.0", f"^{root}")
            results.append(await notes(gh, repo, "v0.7.0..v1.0.0", 40))
            results.append(await notes(gh, repo, f"{root[:12]}..main", 400))
    return all(results)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(Path(sys.argv[1]))))
