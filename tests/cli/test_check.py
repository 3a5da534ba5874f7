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
    assert answer(tmp_path, "main") == (0, clean | {"solutions": []})
    conflict = {"status": "conflict", "tree": None, "conflicts": ["a"]}
    if kind == "--depth=3":
        conflict |= {"prerequisites": [], "limit": "shallow"}
        assert "--unshallow" in check(tmp_path, "main~2").stderr
    else:
        conflict |= {"prerequisites": [project.id("main~2")]}
    code, found = answer(tmp_path, "main~1")
    assert (code, found) == (1, found | conflict)
    assert found["on_trunk"] == found["prerequisites"]
    assert all("+second\n" in each["patch"] for each in found["solutions"])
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


def test_each_solution_has_a_patch_that_git_applies(tmp_path):
    project = Project(tmp_path / "project", {"a": text(), "é": b"caf\xe9\r\n"})
    project.git("branch", "rel_1_0")
    project.git("branch", "rel_1_1")
    project.commit("Feature (#11)", {"a": text(l4="feature"), "new": "feature\n"})
    others = {"é": b"th\xe9\r\n", "logo": b"\0\1"}
    fix = project.commit("Fix (#12)", {"a": text(l4="feature", l5="fixed"), "new": "x\n"} | others)
    message = f"Fix (#20)\n\n(cherry picked from commit {fix})"
    project.commit(message, {"a": text(l5="fixed\nthe old way")} | others, "rel_1_1", "ann")
    project.switch("rel_1_0")

    result = check(project.path, "main", "--json", onto="rel_1_0")
    said = check(project.path, "main", onto="rel_1_0").stdout

    found = json.loads(result.stdout)
    assert (result.exit_code, found["status"]) == (1, "conflict")
    assert [each["kind"] for each in found["solutions"]] == ["reuse", "adapt", "prerequisites"]
    for solution in found["solutions"]:
        project.git("apply", "--index", stdin=solution["patch"])
        assert project.git("write-tree") == solution["tree"]
        project.git("reset", "--hard")
    assert "The pick on rel_1_1, by ann, maintainer, applies (files: 3" in said
    assert f"pickwick pick {fix[:12]} --onto rel_1_0 --reuse rel_1_1\n" in said
    assert "  Left out: new\n" in said
