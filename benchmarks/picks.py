"""From a comment to the open PR, cold and warm, beside the peers; and the disk that it takes."""

import shutil
from dataclasses import dataclass, field, replace
from statistics import median

from benchmarks import histories
from benchmarks.checkouts import FreshCheckout, KeptCheckout
from benchmarks.options import Options
from benchmarks.processes import disk
from benchmarks.project import Project, Request
from benchmarks.report import against, megabytes, seconds, table
from benchmarks.server import sandbox, serving

_SINCE_CUT = (430, 25_000)


@dataclass
class Pair:
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.theirs) / median(self.ours)


async def measure(options: Options) -> str:
    # With each, the ratios to reach: cold and warm.
    main = "The clone" if options.clone else "Generated"
    repositories = {
        main: (options.main_repository, options.repeats, (20, 10)),
        "Small": (histories.generated(histories.SMALL), options.repeats, (4, 1.2)),
        "Large": (histories.generated(histories.LARGE), options.slow_repeats, (15, 5)),
    }
    action = "backport-action" + ("" if options.backport_action else "'s git steps")
    times, sizes = [], []
    for index, (name, (source, repeats, targets)) in enumerate(repositories.items()):
        async with sandbox() as gh:
            project = Project(gh, source, options.seed)
            files = project.repo.git("ls-tree", "-r", project.repo.default_branch).count("\n") + 1
            commits = int(project.repo.git("rev-list", "--count", project.repo.default_branch))
            cold, used = await _cold(project, repeats, options)
            warm = await _warm(project, repeats)
        described = f"{name}: {files:,} files, {commits:,} commits"
        for first, state, pair, peer, least in (
            (described, "cold", cold, action, targets[0]),
            ("", "warm", warm, "kept checkout", targets[1]),
        ):
            goal = against(f"{least}x", pair.ratio >= least)
            figures = [seconds(pair.ours), peer, seconds(pair.theirs), f"{pair.ratio:.1f}x"]
            times.append([first, state, *figures, goal])
        ours, theirs = median(used.ours), median(used.theirs)
        goal = "" if index else against("15 MB", ours <= 15 * 2**20)
        sizes.append([name, megabytes(ours), megabytes(theirs), f"{used.ratio:.1f}x", goal])
    columns = ["Repository", "Cache", "Pickwick", "Peer", "Peer's time", "Ratio", "Target"]
    return "\n".join(
        [
            table("Comment to open PR", columns, times),
            await _by_age(options),
            table(
                "Disk after the first pick",
                ["Repository", "Pickwick", action, "Ratio", "Target"],
                sizes,
            ),
        ]
    )


async def _cold(project: Project, repeats: int, options: Options) -> tuple[Pair, Pair]:
    took, used = Pair(), Pair()
    for request in project.requests(repeats):
        async with serving(project.gh, SWEEP_SECONDS="0") as server:
            took.ours.append((await server.pick(project, request)).seconds)
            await server.settle()
            used.ours.append(await disk(server.data))
        peer = FreshCheckout(project)
        took.theirs.append((await peer.pick(request, options.backport_action)).seconds)
        used.theirs.append(await disk(peer.folder))
        shutil.rmtree(peer.folder)
    return took, used


async def _in_a_row(project: Project, requests: list[Request]) -> list[float]:
    took = []
    async with serving(project.gh) as server:
        for request in requests:
            project.advance_trunk()
            took.append((await server.pick(project, request)).seconds)
            await server.settle()
    return took


async def _by_age(options: Options) -> str:
    rows: list[list[str]] = []
    medians = []
    for since_cut in _SINCE_CUT:
        # With so many files, most recent changes still apply to the old branch.
        shape = replace(histories.MEDIUM, commits=30_000, since_cut=since_cut)
        async with sandbox() as gh:
            project = Project(gh, histories.generated(shape), options.seed)
            took = (await _in_a_row(project, project.requests(2 * options.repeats)))[1:]
        medians.append(median(took))
        ratio = medians[-1] / medians[0]
        figures = [f"{ratio:.1f}x", against("2x", ratio <= 2)] if rows else ["", ""]
        rows.append([f"{since_cut:,}", seconds(took), *figures])
    columns = ["Commits since the cut", "Pickwick", "Times as long", "Target"]
    return table("A warm pick onto an old branch", columns, rows)


async def _warm(project: Project, repeats: int) -> Pair:
    took, requests = Pair(), project.requests(2 * repeats)
    took.ours = await _in_a_row(project, requests)
    peer = await KeptCheckout(project).prepare()
    for request in requests:
        project.advance_trunk()
        took.theirs.append((await peer.pick(request)).seconds)
    # The first pick of each only warms it.
    return Pair(took.ours[1:], took.theirs[1:])
