"""The other features, at their usual size and at ten times it, each on a new server."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from benchmarks import histories
from benchmarks.histories import BRANCH, Shape
from benchmarks.options import Options
from benchmarks.project import LABEL, open_tracker
from benchmarks.report import WrongAnswer, table
from benchmarks.server import sandbox, serving
from bot.config.model import CONFIG_PATH
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox

GROWTH = 10


@dataclass(frozen=True)
class Scene:
    act: Callable[[], object]
    # True once the right answer can be seen on GitHub.
    is_answered: Callable[[], object]


def _said(thread: Issue) -> str:
    return "\n".join(comment.body for comment in thread.bot_comments)


def _asking(thread: Issue, command: str, answer: str) -> Scene:
    return Scene(lambda: thread.comment(command), lambda: re.search(answer, _said(thread)))


def _with_labels(gh: Sandbox, count: int) -> Repo:
    repo = gh.create_repo("acme/widgets", {CONFIG_PATH: "labels:\n  grace_seconds: 0\n"})
    for name in [LABEL, *(f"release notes: area {n}" for n in range(1, count))]:
        repo.add_label(name)
    return repo


def reminder(gh: Sandbox, labels: int) -> Scene:
    repo = _with_labels(gh, labels)
    return Scene(
        lambda: repo.open_pull("Add a file"), lambda: "This PR needs a" in _said(repo.pulls[0])
    )


def label(gh: Sandbox, labels: int) -> Scene:
    pull = _with_labels(gh, labels).open_pull("Add a file")
    name = f"release notes: area {labels - 1}"
    return Scene(lambda: pull.comment(f'@bot label "{name}"'), lambda: pull.labels == [name])


def _release(gh: Sandbox, scale: int, *, before_cut: bool = False) -> tuple[Repo, Shape]:
    """A history with merged PRs for the picks, their sources and the chain."""
    shape = Shape(2_000, 40, commits=850 * scale, since_cut=400 * scale, picks=150 * scale)
    repo = gh.create_repo("acme/widgets", source=histories.generated(shape))
    root = repo.git("rev-list", "--max-parents=0", "main")
    repo.tag("v0.9.0", root)
    needed = set(re.findall(r"Change \d+", repo.git("log", "--format=%s", f"main..{BRANCH}")))
    needed |= {f"Change {n}" for n in (*shape.chain, *range(shape.cut + 1 if before_cut else 0))}
    for base, span in (("main", f"{root}..main"), (BRANCH, f"main..{BRANCH}")):
        log = repo.git("log", "--reverse", "--format=%H %s", span)
        for commit, title, number in re.findall(r"(\w+) (.*) \(#(\d+)\)", log):
            if title in needed:
                labels = [f"release notes: area {int(number) % 20}"]
                repo.record_merged_pull(int(number), title, commit, labels=labels, base=base)
    return repo, shape


def prerequisites(gh: Sandbox, since_cut: int) -> Scene:
    repo, shape = _release(gh, since_cut // 400)
    first, second, last = shape.chain
    command = f"@bot cherry-pick --onto {BRANCH} -c critical"
    return _asking(repo.pull(last), command, f"applies cleanly after #{first} and #{second},")


def board(gh: Sandbox, picks: int) -> Scene:
    tracker = open_tracker(_release(gh, picks // 150)[0], BRANCH)
    return _asking(tracker, "@bot refresh", f"Rebuilt the board.* with {picks:,} rows")


def audit(gh: Sandbox, picks: int) -> Scene:
    tracker = open_tracker(_release(gh, picks // 150)[0], BRANCH)
    return _asking(tracker, "@bot audit", f"Of its {picks:,} commits .*, {picks} can be traced")


def notes(gh: Sandbox, commits: int) -> Scene:
    tracker = open_tracker(_release(gh, commits // 600, before_cut=True)[0], BRANCH)

    def lists_all() -> bool:
        # The first commit is the previous release.
        return len(set(re.findall(r"Change (\d+)", _said(tracker)))) == commits - 1

    return Scene(lambda: tracker.comment("@bot notes"), lists_all)


def ci_summary(gh: Sandbox, jobs: int) -> Scene:
    repo = gh.create_repo("acme/widgets")
    pull = repo.open_pull("Add a file", labels=[LABEL])
    # One job in 50 fails on the PR alone, and one in 50 on the trunk too.
    for sha, every in ((repo.sha("main"), 50), (pull.head_sha, 25)):
        for n in range(jobs):
            failure = {"conclusion": "failure", "annotations": [{"message": f"test_{n} failed"}]}
            outcome = {"conclusion": "success"} if n % every else failure
            repo.checks.create(
                repo.checks.suite(sha, "github-actions", "CI"),
                f"job {n}",
                status="completed",
                **outcome,
            )
    return _asking(pull, "@bot ci", f"{jobs // 50} New Failures")


FEATURES: list[tuple[str, Callable[[Sandbox, int], Scene], int, str]] = [
    ("Label reminder, without its grace period", reminder, 30, "labels"),
    ("`label`", label, 30, "labels"),
    ("Prerequisite search", prerequisites, 400, "commits since the cut"),
    ("Board, rebuilt by `refresh`", board, 150, "picks"),
    ("`audit`", audit, 150, "picks"),
    ("`notes`", notes, 600, "commits"),
    ("`ci`", ci_summary, 150, "jobs"),
]


async def measure(options: Options) -> str:
    rows = []
    for name, scene, size, unit in FEATURES:
        cells, medians = [], []
        for each in (size, GROWTH * size):
            runs = [await _time(scene, each) for _ in range(options.slow_repeats)]
            took, calls = (median(column) for column in zip(*runs, strict=True))
            cells.append(f"{took:.2f} s, {calls:.0f} calls")
            medians.append((took, calls))
        slower, dearer = (large / usual for usual, large in zip(*medians, strict=True))
        flag = " **faster than its input**" if max(slower, dearer) > GROWTH else ""
        rows.append([name, f"{size} {unit}", *cells, f"{slower:.1f}x, {dearer:.1f}x{flag}"])
    columns = ["Feature", "Usual size", "At that size", "At ten times it", "Growth"]
    return table("Other features, cold: time to the answer, and API calls", columns, rows)


async def _time(build: Callable[[Sandbox, int], Scene], size: int) -> tuple[float, int]:
    async with sandbox() as gh:
        scene = build(gh, size)
        async with serving(gh) as server:
            since, start = len(gh.api_calls), time.monotonic()
            scene.act()
            try:
                await gh.until(scene.is_answered, timeout=30)
            except TimeoutError:
                said = [c.body[:500] for repo in gh.repos.values() for c in repo.comments.values()]
                raise WrongAnswer(f"{build.__name__} at {size} ended with {said[-3:]}") from None
            took = time.monotonic() - start
            await server.settle()
            return took, len(gh.api_calls) - since
