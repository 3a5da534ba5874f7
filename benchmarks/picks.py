"""From a comment to the open PR, cold and warm, beside the peers; and the disk that it takes."""

import shutil
from dataclasses import dataclass, field
from statistics import median

from benchmarks import histories
from benchmarks.checkouts import FreshCheckout, KeptCheckout
from benchmarks.options import Options
from benchmarks.processes import disk
from benchmarks.project import Project
from benchmarks.report import against, megabytes, seconds, table
from benchmarks.server import sandbox, serving


@dataclass
class Pair:
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.theirs) / median(self.ours)


async def measure(options: Options) -> str:
    # The targets were set for the first.
    repositories = {
        "The clone" if options.clone else "Generated": (options.main_repository, options.repeats),
        "Small": (histories.generated(histories.SMALL), options.repeats),
        "Large": (histories.generated(histories.LARGE), options.slow_repeats),
    }
    action = "backport-action" + ("" if options.backport_action else "'s git steps")
    times, sizes = [], []
    for index, (name, (source, repeats)) in enumerate(repositories.items()):
        async with sandbox() as gh:
            project = Project(gh, source, options.seed)
            files = project.repo.git("ls-tree", "-r", project.repo.default_branch).count("\n") + 1
            commits = int(project.repo.git("rev-list", "--count", project.repo.default_branch))
            cold, used = await _cold(project, repeats, options)
            warm = await _warm(project, repeats)
        described = f"{name}: {files:,} files, {commits:,} commits"
        for first, state, pair, peer, least in (
            (described, "cold", cold, action, 10),
            ("", "warm", warm, "kept checkout", 4),
        ):
            goal = "" if index else against(f"{least}x", pair.ratio >= least)
            figures = [seconds(pair.ours), peer, seconds(pair.theirs), f"{pair.ratio:.1f}x"]
            times.append([first, state, *figures, goal])
        ours, theirs = median(used.ours), median(used.theirs)
        goal = "" if index else against("15 MB", ours <= 15 * 2**20)
        sizes.append([name, megabytes(ours), megabytes(theirs), f"{used.ratio:.1f}x", goal])
    columns = ["Repository", "Cache", "Pickwick", "Peer", "Peer's time", "Ratio", "Target"]
    return "\n".join(
        [
            table("Comment to open PR", columns, times),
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
        async with serving(project.gh) as server:
            took.ours.append((await server.pick(project, request)).seconds)
            await server.settle()
            used.ours.append(await disk(server.data))
        peer = FreshCheckout(project)
        took.theirs.append((await peer.pick(request, options.backport_action)).seconds)
        used.theirs.append(await disk(peer.folder))
        shutil.rmtree(peer.folder)
    return took, used


async def _warm(project: Project, repeats: int) -> Pair:
    took, requests = Pair(), project.requests(2 * repeats)
    async with serving(project.gh) as server:
        for request in requests:
            project.advance_trunk()
            took.ours.append((await server.pick(project, request)).seconds)
            await server.settle()
    peer = await KeptCheckout(project).prepare()
    for request in requests:
        project.advance_trunk()
        took.theirs.append((await peer.pick(request)).seconds)
    # The first pick of each only warms it.
    return Pair(took.ours[1:], took.theirs[1:])
