"""The steps of action.yml, in bash, as a runner would start them."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bot.sandbox import expressions
from tests.support import PICK, merged, picks_of

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
# It downloads packages, so only `.ci/action` asks for it.
INSTALLS = bool(os.environ.get("PICKWICK_INSTALL"))


async def run_steps(gh, run, folder):
    """Gives the exit status, the log and the job's summary."""
    with gh.actions.runner(run, folder) as variables:
        github = {"token": variables.pop("GITHUB_TOKEN"), "action_path": str(ROOT)}
        inputs = {
            name: expressions.fill(each["default"], {"github": github})
            for name, each in ACTION["inputs"].items()
        }
        # No `github.event`, so a step that used any of its text would get none.
        contexts = {"github": github, "inputs": inputs}
        install, handle = ACTION["runs"]["steps"]
        if not INSTALLS:
            (folder / "pickwick").mkdir()
            (folder / "pickwick/venv").symlink_to(sys.prefix)
        for step in [install, handle] if INSTALLS else [handle]:
            assert "${{" not in step["run"]
            own = {name: expressions.fill(v, contexts) for name, v in step.get("env", {}).items()}
            inherited = os.environ if step is install else {"PATH": os.environ["PATH"]}
            process = await asyncio.create_subprocess_exec(
                *(step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]),
                cwd=expressions.fill(step["working-directory"], contexts),
                env={**inherited, **variables, **own},
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            log = (await process.communicate())[0].decode()
            assert step is handle or process.returncode == 0, log
        assert github["token"] not in log
        return process.returncode, log, (folder / "summary.md").read_text()


@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_the_steps_open_a_pick_or_fail_the_job(gh, repo, tmp_path):
    with gh.silent():
        pull = merged(repo, "Fix `exit 3` and $(exit 3)")
    gh.actions.may_open_pulls = False
    pull.comment(PICK)
    status, log, summary = await run_steps(gh, gh.actions.pending.pop(), tmp_path / "first")
    assert status == 1
    assert "\n::error::Pickwick failed." in log
    assert "Settings > Actions > General" in summary

    gh.actions.may_open_pulls = True
    pull.comment(PICK)
    status, log, summary = await run_steps(gh, gh.actions.pending.pop(), tmp_path / "second")
    assert status == 0, log
    (pick,) = picks_of(repo)
    assert pick.title == "[release/1.0] Fix `exit 3` and $(exit 3)"
    assert summary.startswith("### Pickwick is done")
    assert pick.html_url in summary


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "is missing GITHUB_EVENT_NAME"), (["--deadline", "soon"], "from 1 to")],
)
def test_the_command_explains_itself_outside_a_workflow(options, cause):
    command = [sys.executable, "-m", "bot", "event", *options]
    ended = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert ended.returncode == 2
    assert cause in ended.stderr
