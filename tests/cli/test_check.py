import json
import tempfile

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from tests.git.project import RELEASE, Project, text


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("check") / "project")
    project.commit("Pin", {"c": text(l5="pinned")}, on=RELEASE)
    project.commit("Collide", {"c": text(l5="trunk")}, on="main")
    project.commit("Prepare (#11)", {"a": text(l5="first")})
    project.commit("Fix (#12)", {"a": text(l5="second")})
    project.commit("Clean", {"b": text(l5="clean"), "c": text(l5="trunk", l20="clean")})
    project.tree = project.release_with(
        {"b": text(l5="clean"), "c": text(l5="pinned", l20="clean")}
    )
    project.switch("main")
    return project


def check(folder, revision, *options, onto=RELEASE):
    return CliRunner().invoke(app, ["check", revision, "--onto", onto, "-C", str(folder), *options])


def answer(folder, revision):
    result = check(folder, revision, "--json")
    return result.exit_code, json.loads(result.stdout)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "kind", ["--no-local", "--bare", "--filter=blob:none", "--filter=tree:0", "--depth=3"]
)
def test_any_clone_gives_the_answer_and_is_left_as_it_was(project, tmp_path, kind):
    project.git("clone", "-n", "--no-single-branch", kind, project.remote.url, str(tmp_path))
    before = files(tmp_path)

    clean = {"status": "clean", "tree": project.tree, "conflicts": [], "prerequisites": []}
    assert answer(tmp_path, "main") == (0, clean)
    conflict = {"status": "conflict", "tree": None, "conflicts": ["a"]}
    if kind == "--depth=3":
        conflict |= {"prerequisites": [], "limit": "shallow"}
        assert "--unshallow" in check(tmp_path, "main~2").stderr
    else:
        conflict |= {"prerequisites": [project.id("main~2")]}
    assert answer(tmp_path, "main~1") == (1, conflict)
    assert files(tmp_path) == before


def test_present_and_colliding(project):
    code, found = answer(project.path, project.root)
    assert (code, found["status"], found["reason"]) == (0, "present", "before the cut")
    assert answer(project.path, ":/Collide")[1]["collision"] == project.id(RELEASE)
    assert "only release/1.0 has" in check(project.path, "main~3").stdout


def test_the_advice_is_a_command_that_works(project):
    output = check(project.path, "main~1").stdout
    assert "Prepare (#11) (files: 1, +1 -1)" in output
    project.switch("trial", RELEASE)
    project.git(*output.splitlines()[-1].split()[1:])


def test_a_failure_is_not_taken_for_a_conflict(project, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    result = check(project.path, "main")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "absent" in result.stderr


def test_bad_usage_names_the_cause(project, tmp_path):
    for result, cause in [
        (check(project.path, "nothing"), "'nothing'"),
        (check(project.path, "main~2..main"), "one commit"),
        (check(project.path, "main", onto="--all"), "'--all'"),
        (check(tmp_path, "main"), "git clone"),
        (check(tmp_path / "absent", "main"), "not a folder"),
    ]:
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr
