"""What a warm server asks of GitHub: round trips in sequence, and API calls."""

from collections.abc import Iterable, Sequence
from statistics import median_high

from benchmarks.options import Options
from benchmarks.project import LABEL, Project
from benchmarks.report import against, require, seconds, table
from benchmarks.server import Server, sandbox, serving
from bot.commands.replies import PATIENCE_SECONDS
from bot.labels.gate import CHECK_NAME
from bot.sandbox.traffic import Call

LATENCY = 0.05
# Past every delayed job that a pick leaves, such as the board's.
_AFTERMATH_SECONDS = PATIENCE_SECONDS + 5


def longest_chain(calls: Sequence[Call]) -> int:
    """The most requests of which no two overlap."""
    length, free_at = 0, 0.0
    for end, start in sorted((call.end, call.start) for call in calls if call.end):
        if start >= free_at:
            length, free_at = length + 1, end
    return length


async def measure(options: Options) -> str:
    async with sandbox() as gh:
        project = Project(gh, options.main_repository, options.seed)
        async with serving(gh) as server:
            await server.pick(project, *project.requests(1))
            await server.settle(_AFTERMATH_SECONDS)
            pushes = [await _push(server, project) for _ in range(options.repeats)]
            gh.latency = LATENCY
            times, trips, early, whole = [], [], [], []
            for request in project.requests(options.slow_repeats):
                project.advance_trunk()
                since = len(gh.calls)
                timed = await server.pick(project, request)
                await server.settle(_AFTERMATH_SECONDS)
                before = [call for call in gh.calls[since:] if call.start <= timed.opening.start]
                times.append(timed.seconds)
                trips.append(longest_chain(before))
                early.append(sum(call.is_api for call in before))
                whole.append([call for call in gh.calls[since:] if call.is_api])
    rows: list[Sequence[object]] = [
        _row("Round trips in sequence to the open PR, git's included", trips, 7),
        ["Time to the open PR, with 50 ms added to each request", seconds(times), ""],
        _row("API calls up to the open PR", early, 7),
        _row("API calls in all, with the tracker and the events caused", map(len, whole), 20),
        ["Of those, writes", median_high(sum(c.is_write for c in calls) for calls in whole), ""],
        _row("API calls for a push to a labelled PR on the trunk", pushes, 3),
    ]
    return table("Requests to GitHub, warm", ["Work", "Pickwick", "Target"], rows)


def _row(work: str, samples: Iterable[int], most: int) -> list[object]:
    counts = sorted(samples)
    spread = f" ({counts[0]} to {counts[-1]})" if counts[0] != counts[-1] else ""
    middle = median_high(counts)
    return [work, f"{middle}{spread}", against(str(most), middle <= most)]


async def _push(server: Server, project: Project) -> int:
    pull = project.repo.open_pull("Add a file", labels=[LABEL])
    await server.settle(_AFTERMATH_SECONDS)
    since = len(server.gh.api_calls)
    pull.push({"another.txt": f"{pull.number}\n"}, "Add another")
    await server.settle(_AFTERMATH_SECONDS)
    check = project.repo.check(pull.head_sha, CHECK_NAME)
    require(check and check.conclusion == "success", "the pushed commit has no passing check")
    return len(server.gh.api_calls) - since
