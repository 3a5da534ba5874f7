"""Replay `candidates` on a clone's release branches, and time it beside the audit.

    python -m benchmarks.candidates CLONE BRANCH... [--time] [--verbose]

A branch's picks are cut into six runs. For each run, the list is made for the branch as it was
before the run, and the trunk as it was at the run's end. A clone has no labels, so only titles
count. `--time` takes the first branch instead, with ever more of the trunk's commits after its cut.
"""

import argparse
import asyncio
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.options import Options
from benchmarks.report import against, require, table
from bot.audit.candidate_list import find_candidates
from bot.audit.comparison import BranchComparison
from bot.audit.report import audit_branch
from bot.audit.undone import FromTrunk
from bot.config.candidates import Candidates
from bot.domain.clones import open_clone
from bot.domain.releases import neighbours
from bot.git.commit import Commit, by_id, first_parents
from bot.git.local import open_local
from bot.git.merge import would_alter
from bot.git.process import Git, personal_environment
from bot.history.changes import Change
from bot.history.fixes import Fix

RUNS = 6
SIZES = (750, 1500, 3000)
EXECUTORCH = [f"release/{series}" for series in ("0.6", "0.7", "1.0", "1.1", "1.2", "1.3", "1.4")]


@dataclass
class Tally:
    picked: int = 0
    suggested: int = 0
    # Of those picked, the ones with a title of a bug fix, and how many of them were suggested.
    titled: int = 0
    titled_suggested: int = 0
    lengths: list[int] = field(default_factory=list)
    # Whether git's merge agrees with what each candidate of the last list says of applying.
    agreed: list[bool] = field(default_factory=list)


async def candidates(comparison: BranchComparison, branch: str) -> list[Fix]:
    has = await FromTrunk.read(comparison, branch)
    return await find_candidates(has, has.later(), Candidates(), {})


async def as_of(clone: Path, now: BranchComparison, branch: str, last: Commit) -> BranchComparison:
    """The trunk, the older branches and the tags when a commit was made."""
    git, when = Git(clone, personal_environment()), last.committed_at
    tips = {}
    for name in (now.trunk, *neighbours(branch, now.tips)[0][:1]):
        options = ("-1", "--first-parent", f"--before={when.isoformat()}")
        tips[name] = (await git.run("rev-list", *options, now.tips[name])).decode().strip()
    tagged = await now.repo.workspace.read_commits(now.tags.values())
    tags = {t: s for t, s in now.tags.items() if s in tagged and tagged[s].committed_at <= when}
    return BranchComparison(now.repo, now.trunk, tips, tags)


async def replay_branch(clone: Path, branch: str, verbose: bool) -> Tally:
    tally = Tally()
    async with open_clone(clone) as opened:
        now = await BranchComparison.in_clone(opened, opened.branch(branch), None)
        has = await FromTrunk.read(now, branch)
        line = by_id(first_parents(by_id(has.history.commits), has.history.tip))
        picks = [(s, p.landing[-1]) for s, p in has.picks.items() if s is not p]
        picks = [(source, commit) for source, commit in picks if commit.id in line]
        size = -(-len(picks) // RUNS) or 1
        for run in (picks[start : start + size] for start in range(0, len(picks), size)):
            then, tip = await as_of(clone, now, branch, run[-1][1]), run[0][1].span.old
            then.tips = {**then.tips, branch: tip}
            found = await candidates(then, branch)
            landed = by_id(then.histories[branch].trunk_commits)
            _count(tally, [source for source, _ in run if source.id in landed], found, verbose)
        for fix in found if picks else ():
            merges = await would_alter(now.repo, fix.change.span, tip) is not None
            tally.agreed.append(merges == fix.applies)
    return tally


def _count(tally: Tally, sources: Sequence[Change], found: Sequence[Fix], verbose: bool) -> None:
    listed = {fix.change.id for fix in found}
    tally.lengths.append(len(found))
    for commit in dict.fromkeys(source.landing[-1] for source in sources):
        is_listed, title = commit.id in listed, Change(commit).title
        is_titled = bool(Candidates().entry_for(title))
        tally.picked += 1
        tally.suggested += is_listed
        tally.titled += is_titled
        tally.titled_suggested += is_titled and is_listed
        if verbose:
            print("listed" if is_listed else "missed", commit.id[:10], title, file=sys.stderr)


async def replay(clone: Path, branches: Sequence[str], verbose: bool = False) -> str:
    tallies = {branch: await replay_branch(clone, branch, verbose) for branch in branches}
    rows = [_row(name, [tally]) for name, tally in tallies.items() if tally.lengths]
    require(rows, "no pick on these branches can be traced to the trunk")
    columns = ["Branch", "Picks suggested", "Of those titled as fixes", "List: median, longest"]
    columns.append('"Applies" as git says')
    return table("Candidates, replayed", columns, [*rows, _row("All", list(tallies.values()))])


def _row(name: str, tallies: Sequence[Tally]) -> list[str]:
    lengths = [length for each in tallies for length in each.lengths]
    agreed = [is_so for each in tallies for is_so in each.agreed]
    return [
        name,
        f"{sum(t.suggested for t in tallies)} of {sum(t.picked for t in tallies)}",
        f"{sum(t.titled_suggested for t in tallies)} of {sum(t.titled for t in tallies)}",
        f"{statistics.median(lengths):.0f}, {max(lengths)}",
        f"{sum(agreed)} of {len(agreed)}",
    ]


def _processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def timing(clone: Path, branch: str, repeats: int = 3) -> str:
    """Without the newer branches, which would only make the audit slower."""
    async with open_clone(clone) as opened:
        now = await BranchComparison.in_clone(opened, opened.branch(branch), None)
        line = first_parents(by_id((await now.history(branch)).trunk_commits), now.tips[now.trunk])
    older = {name: now.tips[name] for name in (branch, *neighbours(branch, now.tips)[0])}

    async def cold(
        work: Callable[[BranchComparison, str], Awaitable[object]], tips: Mapping[str, str]
    ) -> float:
        started = _processor_seconds()
        async with open_local(clone) as repo:
            await work(BranchComparison(repo, now.trunk, tips, now.tags), branch)
        return _processor_seconds() - started

    require(len(line) >= SIZES[0], f"the trunk has only {len(line)} commits after {branch}'s cut")
    rows = []
    for size in (each for each in SIZES if each <= len(line)):
        tips = older | {now.trunk: line[size - 1].id}
        pairs = [
            (await cold(audit_branch, tips), await cold(candidates, tips)) for _ in range(repeats)
        ]
        audit, listing = map(statistics.median, zip(*pairs, strict=True))
        verdict = against("2x", listing <= 2 * audit)
        rows.append([f"{size:,}", f"{audit:.2f} s", f"{listing:.2f} s", verdict])
    columns = ["Trunk commits after the cut", "`audit`", "`candidates`", "Target"]
    return table(f"Processor time on {branch}, with git's", columns, rows)


async def measure(options: Options) -> str:
    if options.clone is None:
        return "The candidates of a real release need `--clone`, and were left out.\n"
    times = await timing(options.clone, "release/1.0", options.slow_repeats)
    return f"{await replay(options.clone, EXECUTORCH)}\n{times}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay or time `pickwick candidates`.")
    parser.add_argument("clone", type=Path)
    parser.add_argument("branches", nargs="+", metavar="BRANCH")
    parser.add_argument("--time", action="store_true", help="time it beside the audit")
    parser.add_argument("--verbose", action="store_true", help="print a line for each pick")
    given = parser.parse_args()
    if given.time:
        print(asyncio.run(timing(given.clone, given.branches[0])))
    else:
        print(asyncio.run(replay(given.clone, given.branches, given.verbose)))


if __name__ == "__main__":
    main()
