"""The Action, from its process's start to the open PR, beside backport-action; and its install."""

import os
import shutil
import time
from pathlib import Path

import yaml

from benchmarks.checkouts import FreshCheckout
from benchmarks.options import Options
from benchmarks.picks import Pair
from benchmarks.processes import ROOT, run
from benchmarks.project import Project, Request
from benchmarks.report import against, seconds, table
from benchmarks.server import Timed, sandbox
from bot.domain.pick_pulls import branch_name
from bot.sandbox.actions import Run
from bot.sandbox.shapes import accounts as shapes
from bot.sandbox.shapes import events

_BASH = ("bash", "-eo", "pipefail", "-c")


async def measure(options: Options) -> str:
    took, installs, whole, calls = Pair(), [], [], []
    async with sandbox() as gh:
        project = Project(gh, options.main_repository, options.seed)
        for index, request in enumerate(project.requests(options.repeats)):
            folder = gh.root / f"runner-{index}"
            install, timed, end = await _pick(project, request, folder)
            calls.append(sum(call.start >= timed.start for call in gh.api_calls))
            installs.append(install)
            took.ours.append(timed.seconds)
            whole.append(end - timed.start)
            shutil.rmtree(folder)
            peer = FreshCheckout(project)
            took.theirs.append((await peer.pick(request, options.backport_action)).seconds)
            shutil.rmtree(peer.folder)
    peer_name = "backport-action" + ("" if options.backport_action else "'s git steps")
    rows = [
        ["Pickwick, to the open PR", seconds(took.ours), ""],
        [f"{peer_name}, with its checkout", seconds(took.theirs), ""],
        ["Ratio", f"{took.ratio:.1f}x", against("3x", took.ratio >= 3)],
        ["Pickwick's install, before that", seconds(installs), ""],
        ["Pickwick, to the end of its run", f"{seconds(whole)}, {max(calls)} API calls", ""],
    ]
    return table("As an Action", ["", "Time", "Target"], rows)


async def _pick(project: Project, request: Request, folder: Path) -> tuple[float, Timed, float]:
    """The install's time, the pick's, and when the run ended."""
    gh, repo, pull = project.gh, project.repo, request.pull
    install, handle = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    comment = pull.comment(f"@bot cherry-pick --onto {project.branch} -c critical")
    payload = events.payload(repo, {"action": "created", "comment": comment})
    payload |= {"repository": shapes.repository(repo), "sender": shapes.user(gh, comment.author)}
    # Like the peer's token, it may push workflow files: the release branch's are older.
    job = Run(gh.next_id(), repo, "issue_comment", payload, {"permissions": gh.permissions})
    with gh.actions.runner(job, folder) as variables:
        # As a runner has it: no bytecode, and no package in any cache.
        action = folder / "action"
        shutil.copytree(ROOT / "bot", action / "bot", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "requirements.txt", action)
        # With the user's environment, which may name a registry.
        fresh = {"RUNNER_TEMP": str(folder), "UV_CACHE_DIR": str(folder / "uv-cache")}
        fresh = {**os.environ, **fresh, "PIP_NO_CACHE_DIR": "1"}
        began = time.monotonic()
        await run(*_BASH, install["run"], cwd=action, **fresh)
        since, start = len(gh.calls), time.monotonic()
        await run(*_BASH, handle["run"], cwd=action, DEADLINE="600", **variables)
        end = time.monotonic()
    opening = await project.opened(request, branch_name(pull.number, project.branch, 1), since)
    return start - began, Timed(start, opening), end
