"""Each feature through each of its interfaces, at its usual size and at ten times it.

    python -m benchmarks.features [CLONE…] [--only WORD] [--usual]

The features that read history run on a release made from each clone's trunk, or else from a
generated one: see `benchmarks.planted`. The others run once, on small repositories.
"""

import argparse
import asyncio
import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import histories, ways
from benchmarks import planted as known
from benchmarks.histories import BRANCH
from benchmarks.options import Options
from benchmarks.planted import FIX, FIXES, path_of, text_of
from benchmarks.project import LABEL
from benchmarks.report import WrongAnswer, hardware, require, table
from benchmarks.server import sandbox
from benchmarks.ways import Scene
from bot.action.workflows import workflow_files
from bot.cla import signatures
from bot.config.model import CONFIG_PATH
from bot.sandbox import actions
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox

GROWTH = 10
WAYS = {"Comment or event": ways.server, "Action": ways.action, "Command line": ways.command_line}
_GENERATED = histories.Shape(files=2_000, lines=40, commits=6_100, since_cut=3, picks=0)
_PICK = f"--onto {BRANCH} -c critical"
_DAY = 86_400


def _has(*parts: object) -> Callable[[str], bool]:
    return lambda text: all(str(part) in text for part in parts)


class Release:
    """The scenes that read history. They run in order, and leave what the next one needs."""

    def __init__(self, gh: Sandbox, scale: int, source: Path) -> None:
        folder = known.planted(source, scale)
        self.repo = repo = gh.create_repo("acme/widgets", source=folder, installed=False)
        spans = {"main": f"{known.FIRST_TAG}..main"}
        spans |= {branch: f"main..{branch}" for branch in (BRANCH, known.OLDER)}
        self.landed = {}
        for base, span in spans.items():
            log = repo.git("log", "--reverse", "--format=%H %s", span)
            for commit, title, number in re.findall(r"(?m)^(\w+) (.*) \(#(\d+)\)$", log):
                labels = [f"release notes: area {int(number) % 20}"]
                repo.record_merged_pull(int(number), title, commit, labels=labels, base=base)
                self.landed[int(number)] = commit
        repo.last_number = 1_000_000
        title = "[v1.0.0] Release Tracker"
        self.tracker = repo.open_issue(title, by="maintainer", labels=["release tracker"])
        self.picks = int(repo.git("rev-list", "--count", f"main..{BRANCH}"))
        self.fixes = range(FIX + 1, FIX + 1 + FIXES * scale)
        self.listed = " ".join(f"#{number}" for number in self.fixes)
        self.size = f"{known.COMMITS * scale:,} commits on each side of the cut, {self.picks} picks"

    def on(self, number: int, line: str, check: Callable[[str], object], cli: str = "") -> Scene:
        thread = self.repo.pull(number) if number else self.tracker
        return Scene(self.repo, check, thread, f"@bot {line}", cli)

    def is_picked(self, file: int, text: str) -> bool:
        pulls = (pull for pull in self.repo.open_pulls if pull.base == BRANCH)
        return any(self.repo.read(pull.head_sha, path_of(file)) == text for pull in pulls)

    def picking(self, number: int, options: str, file: int, text: str) -> Scene:
        line = f"{_PICK} {options}"
        commands = f"pick {number} {line} && pick --continue"
        return self.on(
            number, f"cherry-pick {line}", lambda _: self.is_picked(file, text), commands
        )

    def pushing(self, message: str, file: int, text: str, *answer: object) -> Scene:
        def push() -> None:
            self.repo.commit("main", {path_of(file): text}, message)

        return Scene(self.repo, _has(*answer), self.tracker, push)

    def status(self) -> Scene:
        pick = self.repo.git("log", "--format=%H", f"main..{BRANCH}", "--", path_of(known.STANDING))
        return self.on(known.STANDING, "status", _has(pick[:10]), f"status {known.STANDING}")

    def conflict(self) -> Scene:
        def names_both_ways(text: str) -> bool:
            needed = (f"#{n}" in text or self.landed[n][:10] in text for n in known.CHAIN[:2])
            return all(needed) and f"--reuse {known.OLDER}" in text

        check = f"check {self.landed[known.CHAINED]} --onto {BRANCH}"
        return self.on(known.CHAINED, f"cherry-pick {_PICK}", names_both_ways, check)

    def reuse(self) -> Scene:
        text = text_of(known.FIRST, known.CHAINED)
        return self.picking(known.CHAINED, f"--reuse {known.OLDER}", known.FIRST, text)

    def adapt(self) -> Scene:
        text = text_of(known.NEIGHBOUR, known.ADAPTED, line=6)
        return self.picking(known.ADAPTED, "--adapt", known.NEIGHBOUR, text)

    def pick(self) -> Scene:
        return self.picking(FIX, "", FIX, text_of(FIX, FIX))

    def board(self) -> Scene:
        def has_all(text: str) -> bool:
            rows = re.search(r"Rebuilt the board.* with ([\d,]+) rows", text)
            return bool(rows) and int(re.sub(r"\D", "", rows[1] if rows else "")) >= self.picks

        return self.on(0, "refresh", has_all)

    def audit(self) -> Scene:
        counts = f"Of its {self.picks} commits since the cut, {self.picks} can be traced"
        check = _has(counts, f"#{known.REVERT}", f"#{known.FOLLOW_UP}")
        return self.on(0, "audit", check, f"audit {BRANCH}")

    def dismiss(self) -> Scene:
        return self.on(0, f"dismiss #{known.FOLLOW_UP} It can wait", _has("Dismissed for"))

    def candidates(self) -> Scene:
        return self.on(0, "candidates", _has(f"#{self.fixes[0]}"), f"candidates {BRANCH}")

    def notes(self) -> Scene:
        span = f"{known.FIRST_TAG}..{BRANCH}"
        picked = (f"Tune planted part {n}" for n in (known.FOLLOWED, known.ALSO_STANDING))
        return self.on(0, f"notes --since {known.FIRST_TAG}", _has(*picked), f"notes {span}")

    def reject(self) -> Scene:
        check = _has(*(f"#{number} is rejected" for number in self.fixes))
        return self.on(0, f"reject {self.listed} too risky", check)

    def approve(self) -> Scene:
        check = _has(*(f"#{number} is approved" for number in self.fixes))
        return self.on(0, f"approve {self.listed}", check)

    def many_picks(self) -> Scene:
        def are_open(_: str) -> bool:
            is_enough = len(self.repo.open_pulls) >= len(self.fixes)
            return is_enough and all(self.is_picked(n, text_of(n, n)) for n in self.fixes[::-1])

        return self.on(0, f"cherry-pick {self.listed} -c critical", are_open)

    def follow_up(self) -> Scene:
        message = f"Repair the crash from #{known.STANDING}"
        return self.pushing(
            message, known.ADAPTED, "repaired\n", "follow-up to", "Repair the crash"
        )

    def revert(self) -> Scene:
        number = known.ALSO_STANDING
        message = f'Revert "Tune planted part {number} (#{number})"'
        return self.pushing(message, number, text_of(number), "has reverted", f"#{number}")

    def shipped(self) -> Scene:
        def ship() -> None:
            with self.repo.gh.silent():
                (pick,) = [p for p in self.repo.open_pulls if f"/{FIX}/" in p.head]
                pick.merge()
            self.repo.tag("v1.0.0", BRANCH)

        return Scene(self.repo, _has("Shipped in"), self.repo.pull(FIX), ship)


@dataclass
class Others:
    """The scenes that read no history. Each has a repository of its own."""

    gh: Sandbox
    scale: int
    size = ""

    def repo(self, config: str = "", labels: int = 1) -> Repo:
        files = {CONFIG_PATH: f"labels:\n  grace_seconds: 0\n{config}", **workflow_files()}
        repo = self.gh.create_repo(f"acme/part{self.gh.next_id()}", files, installed=False)
        for name in [LABEL, *(f"release notes: area {n}" for n in range(1, labels))]:
            repo.add_label(name)
        return repo

    def sweep(self) -> Scene:
        repo = self.repo()
        pulls = [repo.open_pull("Add a file") for _ in range(10 * self.scale)]

        def miss() -> None:
            with self.gh.silent():
                for pull in pulls:
                    pull.comment(f'@bot label "{LABEL}"')

        return Scene(repo, lambda _: all(p.labels for p in pulls), act=miss, needs_sweep=True)

    def reminder(self) -> Scene:
        repo = self.repo(labels=30 * self.scale)

        def is_told(_: str) -> bool:
            return any(LABEL in each.body for pull in repo.pulls for each in pull.bot_comments)

        return Scene(repo, is_told, act=lambda: repo.open_pull("Add a file"))

    def label(self) -> Scene:
        repo, name = self.repo(labels=30 * self.scale), f"area {30 * self.scale - 1}"
        pull, wanted = repo.open_pull("Add a file"), [f"release notes: {name}"]
        return Scene(repo, lambda _: pull.labels == wanted, pull, f'@bot label "{name}"')

    def ci(self) -> Scene:
        repo = self.repo()
        pull = repo.open_pull("Add a file", labels=[LABEL])
        # One job in 50 fails on the PR alone, and one in 50 on the trunk too.
        for sha, every in ((repo.sha("main"), 50), (pull.head_sha, 25)):
            for n in range(150 * self.scale):
                log = "ok\n" * 5000 + f"AssertionError: test_{n} failed\n##[error]Exit code 1."
                failure: dict[str, Any] = {
                    "conclusion": "failure",
                    "failed_step": "Test",
                    "log": log,
                }
                repo.report_check(
                    sha, f"job {n}", **{"conclusion": "success"} if n % every else failure
                )
        # At ten times the size, more jobs fail than the bot reads logs of.
        check = _has(f" {3 * self.scale} New Failures", "AssertionError: test_")
        return Scene(repo, check, pull, "@bot ci")

    def sign(self) -> Scene:
        repo = self.repo("cla: {document: https://example.com/cla, version: '1'}")
        signed = [{"id": n, "name": f"user{n}", "version": "1"} for n in range(500 * self.scale)]
        repo.commit(
            signatures.BRANCH, {signatures.PATH: json.dumps({"signedContributors": signed})}
        )
        pull = repo.open_pull("Add a file", labels=[LABEL], by="maintainer")
        return Scene(repo, lambda _: "CLA Signed" in pull.labels, pull, "@bot sign")

    def init(self) -> Scene:
        repo, branches = (
            self.repo(labels=30 * self.scale),
            [f"{n}.x" for n in range(5 * self.scale)],
        )
        rules = [
            {"conditions": [f"label=backport {b}"], "actions": {"backport": {"branches": [b]}}}
            for b in branches
        ]
        files = dict.fromkeys([CONFIG_PATH, *workflow_files()])
        repo.commit("main", files | {".mergify.yml": json.dumps({"pull_request_rules": rules})})
        for branch in branches:
            repo.branch(branch)
        return Scene(repo, _has(CONFIG_PATH, ".mergify.yml"), commands="init")


ON_HISTORY: dict[str, Callable[[Release], Scene]] = {
    "`status`": Release.status,
    "A conflict, with its solutions": Release.conflict,
    "A pick with `--reuse`": Release.reuse,
    "A pick with `--adapt`": Release.adapt,
    "A clean pick": Release.pick,
    "`refresh`": Release.board,
    "`audit`": Release.audit,
    "`dismiss`": Release.dismiss,
    "`candidates`": Release.candidates,
    "`notes`": Release.notes,
    f"`reject`, {FIXES} PRs": Release.reject,
    f"`approve`, {FIXES} PRs": Release.approve,
    f"{FIXES} picks at once": Release.many_picks,
    "Notice of a follow-up": Release.follow_up,
    "Notice of a revert": Release.revert,
    "Notice that a pick has shipped": Release.shipped,
}
OTHERS: dict[str, Callable[[Others], Scene]] = {
    "Sweep, 10 missed commands; a new server waits 10 s": Others.sweep,
    "Label reminder, 30 labels": Others.reminder,
    "`label`, 30 labels": Others.label,
    "`ci` with logs, 150 jobs": Others.ci,
    "`sign`, 500 signatures": Others.sign,
    "`init`, 5 rules and 30 labels": Others.init,
}


class Figure(NamedTuple):
    seconds: float
    calls: int


async def _play(
    features: dict[str, Callable[[Any], Scene]], source: Path | None, way: str, scale: int
) -> tuple[str, dict[str, Figure | None]]:
    """The size in words, and the figures. There is none for a wrong answer."""
    figures: dict[str, Figure | None] = {}
    async with sandbox(actions.SLUG if way == "Action" else "pickwick") as gh:
        gh.limits.primary = 1_000_000
        # So that no sweep takes the set-up for news.
        gh.clock_skew = -_DAY
        with gh.silent():
            world = Release(gh, scale, source) if source else Others(gh, scale)
            scenes = {name: build(world) for name, build in features.items()}
        gh.clock_skew = 0
        is_cli = WAYS[way] is ways.command_line
        scenes = {name: s for name, s in scenes.items() if (s.commands if is_cli else s.act)}
        async with WAYS[way](gh, list(scenes.values())) as ask:
            for name, scene in scenes.items():
                before = len(gh.api_calls)
                try:
                    figures[name] = Figure(await ask(scene), len(gh.api_calls) - before)
                except (WrongAnswer, RuntimeError) as error:
                    figures[name] = None
                    print(error, file=sys.stderr)
                print(f"{way}, {scale}x, {name}: {_cell([figures[name]])}", file=sys.stderr)
    return world.size, figures


def _cell(found: Sequence[Figure | None]) -> str:
    figures = [each for each in found if each]
    if len(figures) < len(found):
        return "**wrong answer**"
    if not figures:
        return ""
    is_steep = any(
        large > GROWTH * usual > 0 for usual, large in zip(figures[0], figures[-1], strict=True)
    )
    seconds = ", ".join(f"{each.seconds:.2f}" for each in figures) + " s"
    calls = ", ".join(f"{each.calls}" for each in figures)
    text = f"{seconds}; {calls} calls" if figures[-1].calls else seconds
    return f"**{text}**" if is_steep else text


async def tables(
    clones: Sequence[Path], only: Sequence[str] = (), scales: Sequence[int] = (1, GROWTH)
) -> str:
    """`only` has words of the features' or the ways' names."""
    parts = [
        "Each cell has the time to the answer, and all API calls: at the usual size, then at ten"
        " times it. It is bold if either grows faster than the input.\n"
    ]
    chosen = [way for way in WAYS if any(word in way for word in only)] or list(WAYS)
    words = [word for word in only if not any(word in way for way in WAYS)]
    for source in (*(clones or [histories.generated(_GENERATED)]), None):
        features: dict[str, Callable[[Any], Scene]] = {**ON_HISTORY} if source else {**OTHERS}
        features = {n: f for n, f in features.items() if not words or any(w in n for w in words)}
        if not features:
            continue
        runs = {way: [await _play(features, source, way, n) for n in scales] for way in chosen}
        rows = [
            [name, *(_cell([f[name] for _, f in each if name in f]) for each in runs.values())]
            for name in features
        ]
        sizes = "; then ".join(size for size, _ in runs[chosen[0]])
        name = f"{source.parent.name}/{source.name}" if source and clones else "A generated history"
        title = f"{name}: {sizes}" if source else "Features that read no history"
        parts.append(table(title, ["Feature", *chosen], rows))
    require("wrong answer" not in (text := "\n".join(parts)), text)
    return text


async def measure(options: Options) -> str:
    return await tables([options.clone] if options.clone else [])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each feature through each interface.")
    parser.add_argument("clones", type=Path, nargs="*", metavar="CLONE")
    parser.add_argument(
        "--only", action="append", default=[], metavar="WORD", help="of a row or column"
    )
    parser.add_argument("--usual", action="store_true", help="leave out ten times the size")
    given = parser.parse_args()
    print(hardware())
    clones = [clone.resolve() for clone in given.clones]
    print(asyncio.run(tables(clones, given.only, (1,) if given.usual else (1, GROWTH))))


if __name__ == "__main__":
    main()
