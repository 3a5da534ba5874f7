"""The time to answer a real conflict, beside another version of Pickwick.

    python -m benchmarks.conflicts OTHER CLONE CASES [CLONE CASES …]

OTHER is a checkout of that version. CASES are resolved conflicts, as for `benchmarks.replay`. The
two versions take turns on each case: on the command line, and through a server with an empty cache.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.processes import ROOT
from benchmarks.project import Project
from benchmarks.referee import Referee
from benchmarks.replay import Case, read_cases, show_earlier
from benchmarks.report import require, table
from benchmarks.server import sandbox, serving
from benchmarks.turns import Took, now, since

_TARGET = "release/1.2"
_ANSWER = re.compile("conflict|already", re.IGNORECASE)


async def _on_the_command_line(root: Path, clone: Path, case: Case) -> Took:
    start = now()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bot", "check", "main", "--onto", _TARGET, "-C", clone, "--json"),
        cwd=root,
        stdout=subprocess.PIPE,
    )
    output, _ = await process.communicate()
    require(b'"status"' in output, f"{root} gave no answer to {case}")
    return since(start)


async def _through_the_server(root: Path, clone: Path, case: Case) -> Took:
    async with sandbox() as gh, serving(gh, root=root) as server:
        # The repository comes after the first sweep, which would fill the cache.
        await asyncio.sleep(2)
        await server.settle()
        with gh.silent():
            project = Project(gh, clone, 0)
            title = project.repo.git("log", "-1", "--format=%s", case["source"])
            pull = project.squashed(999_999, title, case["source"])
        start = now(server.listener.process.pid)
        pull.comment(f"@bot cherry-pick --onto {_TARGET} -c critical")
        await gh.until(lambda: any(_ANSWER.search(c.body) for c in pull.bot_comments), timeout=300)
        return since(start, server.listener.process.pid)


async def compare(other: Path, cases: list[tuple[Path, Case]], ways: list[str]) -> str:
    took: defaultdict[tuple[str, Path], list[Took]] = defaultdict(list)
    for clone, case in cases:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            Referee(clone, scratch)
            show_earlier(scratch, case)
            (scratch / "HEAD").write_text("ref: refs/heads/main\n")
            for name, column in (("main", "source"), (_TARGET, "onto")):
                (scratch / "refs/heads" / name).write_text(case[column] + "\n")
            for way in ways:
                for root in (ROOT, other):
                    took[way, root].append(new := await _WAYS[way](root, scratch, case))
                    figures = f"{new.seconds:.2f} s, CPU {new.cpu:.2f} s"
                    print(f"{case['source'][:10]} {way} {root}: {figures}", file=sys.stderr)
    rows = []
    for way in ways:
        for index, measure in enumerate(("Seconds", "CPU seconds")):
            ours, theirs = (median(each[index] for each in took[way, r]) for r in (ROOT, other))
            rows.append([way, measure, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    title = f"Medians of {len(cases)} conflicts, at a load of {os.getloadavg()[1]:.1f}"
    return table(title, ["Way", "Measure", "This version", "The other", "Ratio"], rows)


_WAYS = {"check": _on_the_command_line, "server": _through_the_server}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time real conflicts beside another version.")
    parser.add_argument("other", type=Path)
    parser.add_argument("pairs", type=Path, nargs="+", metavar="CLONE CASES")
    parser.add_argument("--sample", type=int, default=10, help="cases from each file")
    parser.add_argument("--only", choices=_WAYS)
    options = parser.parse_args()
    pairs = zip(options.pairs[::2], options.pairs[1::2], strict=True)
    cases = [(clone, case) for clone, file in pairs for case in read_cases(file, options.sample)]
    print(asyncio.run(compare(options.other, cases, [options.only] if options.only else [*_WAYS])))


if __name__ == "__main__":
    main()
