"""Slips at the terminal end in a line that helps, not a traceback."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.cli.stage import sandbox_environment


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_nothing_starts_without_git(command, tmp_path, gh):
    variables = sandbox_environment(gh, tmp_path / "data") | {"PATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", "bot", command],
        env=variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.startswith("pickwick: cannot run git")


def test_an_env_file_that_is_not_utf_8(tmp_path):
    (file := tmp_path / "pickwick.env").write_text("DATA_DIR=data\n", encoding="utf-16")
    assert run("jobs", "--env-file", file) == (2, f"pickwick: {file} is not UTF-8 text\n")


def test_config_checks_a_file(tmp_path):
    file = tmp_path / "pickwick.yml"
    assert run("config", file) == (
        1,
        f"pickwick: {file}: there is no such file; the defaults apply\n",
    )
    file.write_text("picks: {rol: write}")
    code, output = run("config", file)
    assert (code, "picks.rol: unknown key. Did you mean role?" in output) == (1, True)
    file.write_text("picks: {role: write}")
    assert json.loads(run("config", file)[1])["picks"]["role"] == "write"


def test_version():
    code, output = run("--version")
    assert (code, output.split()[0], output.count(".")) == (0, "pickwick", 2)
