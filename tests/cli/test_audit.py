import json

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from tests.git.project import RELEASE, Project, text

NEWER = "release/1.1"


def undo(project, sha, title, files, on="main"):
    return project.commit(f'Revert "{title}"\n\nThis reverts commit {sha}.', files, on=on)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    p = Project(tmp_path_factory.mktemp("audit") / "project", dict.fromkeys("abcdefghijk", text()))
    ids = p.ids = {}

    def land(name, title, file, on="main", **lines):
        ids[name] = p.commit(title, {file: text(**lines)}, on=on)

    land("inherited", "Early (#1)", "a", l1="early")
    p.git("branch", "-f", RELEASE)
    land("in both", "Shared fix (#2)", "b", l1="shared")
    p.git("branch", NEWER)
    p.git("branch", f"{NEWER}-experiment")
    for number, name in enumerate(("dropped", "settled", "altered", "mended", "lacked"), 3):
        land(name, f"Change {name} (#{number})", "cdefg"[number - 3], l1=name)
    land("adapted", "Handle empty input (#8)", "h", l1="trunk's way")
    land("readme", "Update docs (#9)", "i", l1="one")
    land("readme again", "Update docs (#10)", "i", l1="one", l9="two")

    land(
        "by origin",
        f"Other\n\n(cherry picked from commit {ids['in both'][:9]})",
        "b",
        RELEASE,
        l1="b",
    )
    land("by patch", "Retitled \x1b[2J (#20)", "c", RELEASE, l1="dropped")
    land("pick settled", "Change settled (#21)", "d", RELEASE, l1="settled")
    land("pick altered", "Change altered (#22)", "e", RELEASE, l1="altered")
    land("pick mended", "Change mended (#23)", "f", RELEASE, l1="mended")
    land("by number", "Manually pick #7 (#24)", "g", RELEASE, l1="lacked", l20="extra")
    land("by title", "[release/1.0] Handle empty input (#25)", "h", RELEASE, l1="branch's way")
    land("namesake", "Update docs (#26)", "i", RELEASE, l20="unrelated")
    land("version", "[RELEASE ONLY] Set the version (#27)", "j", RELEASE, l1="1.0")
    p.commit("Repair CI (#28)", {".github/ci.yml": "pinned"})
    undo(p, ids["pick mended"], "Change mended", {"f": text()}, on=RELEASE)
    land("newer pick", "Handle empty input (#30)", "h", NEWER, l1="trunk's way")

    for name, file in (("dropped", "c"), ("settled", "d"), ("altered", "e"), ("mended", "f")):
        ids[f"undo {name}"] = undo(p, ids[name], f"Change {name}", {file: text()})
    ids["undo inherited"] = p.commit('Back out "Early"', {"a": text()})
    land("settled again", "Reland: Change settled (#31)", "d", l1="settled")
    land("altered again", "Change altered (#32)", "e", l1="better")
    return p


def audit(folder, *words):
    return CliRunner().invoke(app, ["audit", "-C", str(folder), *words])


@pytest.fixture(scope="module")
def report(project):
    result = audit(project.path, RELEASE, "--json")
    assert result.exit_code == 1
    return json.loads(result.stdout)


def test_picks_are_matched_by_the_best_evidence_and_namesakes_are_not(project, report):
    found = {each["commit"]: (each["matched_by"], each["sources"]) for each in report["commits"]}
    sources = {"origin": "in both", "patch": "dropped", "number": "lacked", "title": "adapted"}
    for evidence, source in sources.items():
        assert found[project.ids[f"by {evidence}"]] == (evidence, [project.ids[source]])
    assert found[project.ids["namesake"]] == found[project.ids["version"]] == (None, [])


def test_reverts_come_with_their_relands_and_the_command_to_fix(project, report):
    ids = project.ids

    def pick(*names):
        return "git cherry-pick -x " + " ".join(ids[name][:12] for name in names)

    found = [each for each in report["findings"] if each["kind"] == "reverted"]
    assert [(each["commit"], each["reland"], each["command"]) for each in found] == [
        (ids["inherited"], None, pick("undo inherited")),
        (ids["by patch"], None, pick("undo dropped")),
        (ids["pick settled"], ids["settled again"], None),
        (ids["pick altered"], ids["altered again"], pick("undo altered", "altered again")),
    ]
    line = f"@bot cherry-pick --onto {RELEASE} -c critical --with {ids['undo altered'][:12]}"
    assert found[-1]["comment"] == {"pull": 32, "body": line}


def test_what_a_newer_branch_lacks_is_the_same_from_either_side(project, report):
    from_newer = json.loads(audit(project.path, NEWER, "--json").stdout)
    older, newer = (
        [each for each in side["findings"] if each["kind"] == "lacking"]
        for side in (report, from_newer)
    )
    assert older == newer
    names = ("pick settled", "pick altered", "by number", "namesake")
    assert [(each["branch"], each["commit"]) for each in older] == [
        (NEWER, project.ids[name]) for name in names
    ]


def test_a_bare_clone_and_one_with_a_stale_trunk_give_the_same(project, report, tmp_path):
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "bare"))
    project.git("clone", "-q", ".", str(tmp_path / "plain"))
    project.git("-C", str(tmp_path / "plain"), "reset", "-q", "--hard", project.root)
    assert json.loads(audit(tmp_path / "plain", f"origin/{RELEASE}", "--json").stdout) == report
    shown = audit(tmp_path / "bare", RELEASE).stdout
    assert shown.startswith(f"{RELEASE}: 7 findings to fix.")
    assert f"Reverted by {project.ids['undo dropped'][:10]}" in shown
    assert "\x1b" not in shown


def test_a_sound_branch_exits_with_zero_and_an_odd_trunk_can_be_named(tmp_path):
    project = Project(tmp_path / "project")
    project.git("branch", "-m", "main", "next")
    assert "name it with --trunk" in audit(project.path, RELEASE).stderr
    result = audit(project.path, RELEASE, "--trunk", "next")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, f"{RELEASE}: nothing to fix.")


def test_bad_input_names_its_cause(project, tmp_path):
    shallow = tmp_path / "shallow"
    project.git(
        "clone", "-q", "--depth=1", "--no-single-branch", project.path.as_uri(), str(shallow)
    )
    for folder, branch, cause in (
        (project.path, "relase/1.0", f"Did you mean {RELEASE}?"),
        (project.path, "main", "is the trunk"),
        (tmp_path / "absent", RELEASE, "not a folder"),
        (shallow, RELEASE, "git fetch --unshallow"),
    ):
        result = audit(folder, branch)
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr


def test_look_alikes_and_upkeep_raise_no_alarm(tmp_path):
    p = Project(tmp_path / "project")
    first = p.commit("Step one", {"a": text(l1="one")})
    second = p.commit("Step two", {"a": text(l1="one", l9="two")})
    p.git("branch", "-f", RELEASE)
    p.git("branch", NEWER)
    revert = undo(p, f"{first}.\nThis reverts commit {second}", "Steps", {"a": text()})
    undo(p, revert, 'Revert "Steps"', {"a": text(l1="one", l9="two")})
    p.commit("Update b", {"b": text(l1="trunk")})
    p.commit("Rewrite (#5)", {"c": text(l1="1", l2="2", l3="3", l4="4")})
    p.commit("Update b", {"b": text(l20=f"see {RELEASE}")}, on=RELEASE)
    p.commit("[Release only] Take one line of #5", {"c": text(l1="1")})

    result = audit(p.path, RELEASE, "--json")
    found = json.loads(result.stdout)
    assert [each["sources"] for each in found["commits"]] == [[], []]
    assert [(each["revert"], each["command"]) for each in found["findings"]] == [(revert, None)]
    assert result.exit_code == 0


def test_the_config_on_the_default_branch_names_the_trunk(tmp_path):
    p = Project(tmp_path / "project")
    p.commit("Configure", {".github/pickwick.yml": "trunk: next\npicks: {role: nobody}\n"})
    assert "names the trunk 'next'" in audit(p.path, RELEASE).stderr
    assert audit(p.path, RELEASE, "--trunk", "main").exit_code == 0
    change = p.commit("Tune it", {"a": text(l1="tuned")})
    p.git("branch", "next")
    revert = undo(p, change, "Tune it", {"a": text()}, on="next")
    found = json.loads(audit(p.path, "main", "--json").stdout)
    assert (found["trunk"], [each["revert"] for each in found["findings"]]) == ("next", [revert])
