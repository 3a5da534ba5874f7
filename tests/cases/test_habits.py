"""Everyday work on real projects that looks like a missed revert or a lost fix, and is none."""

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    TITLE,
    audit,
    credited,
    edit,
    fix,
    land,
    merge_branch,
    undo,
)
from tests.history.referee import run_json

pytestmark = pytest.mark.slow


def origin(pull):
    return f"{pull.title}\n\n(cherry picked from commit {pull.merge_commit_sha})"


async def kinds(repo, branch=RELEASE):
    return [each["kind"] for each in (await audit(repo, branch))["findings"] if each["command"]]


@pytest.mark.parametrize(("cleared", "found"), [(1, ["reverted"]), (4, [])])
async def test_clearing_the_news_for_the_next_release_reverts_nothing(repo, cleared, found):
    paths = [f"doc/upcoming/{number}.rst" for number in range(4)]
    for path in paths:
        land(repo, f"Write {path}", {path: f"News in {path}\n"})
    repo.branch(RELEASE, "main")
    repo.commit("main", dict.fromkeys(paths[:cleared]) | {"version": "1.1\n"}, "Begin 1.1")
    assert await kinds(repo) == found


async def test_a_blank_line_that_other_work_takes_away_was_not_reverted(repo):
    text = repo.read("main", "a.py")
    land(repo, "Please the formatter", {"a.py": f"\n{text}"})
    repo.branch(RELEASE, "main")
    land(repo, "Add a feature", {"a.py": text, "feature.py": "feature\n"})
    assert (await audit(repo))["findings"] == []


@pytest.mark.parametrize(("series", "found"), [("1.0.0", []), ("11.0", ["reverted"])])
async def test_what_the_trunk_held_back_for_this_release_stays_so(repo, series, found):
    land(repo, f"Undo the new signature for {series}", edit(repo, l2="the old signature"))
    repo.branch(RELEASE, "main")
    undo(repo)
    assert await kinds(repo) == found


async def test_a_change_that_the_previous_release_shipped_as_a_pick_is_left_alone(repo):
    source = fix(repo)
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), origin(source))
    repo.branch(NEWER, "main")
    undo(repo)
    assert await kinds(repo, NEWER) == ["reverted"]
    repo.tag("v1.0.0", RELEASE)
    (finding,) = (await audit(repo, NEWER))["findings"]
    assert (finding["shipped_in"], finding["command"]) == ("v1.0.0", None)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("CHANGELOG.txt", []),
        ("docs/releases/1.0.1.md", []),
        ("doc/source/release/1.0.1-notes.rst", []),
        ("newsfragments/12.bugfix.rst", []),
        ("CHANGES/12.bugfix", []),
        ("NEWS", []),
        ("tests/test_a.py", []),
        (".github/workflows/ci.yml", []),
        ("docs/install.md", ["lacking"]),
        ("src/history/changes.py", ["lacking"]),
        ("release/requirements.txt", ["lacking"]),
    ],
)
async def test_one_releases_notes_tests_and_ci_are_no_fix_for_the_next(repo, path, found):
    repo.branch(NEWER, "main")
    source = land(repo, "Write it down", {path: "Some words\n"})
    repo.commit(RELEASE, {path: "Some words\n"}, origin(source))
    assert await kinds(repo, NEWER) == found


@pytest.mark.parametrize(("theirs", "found"), [("fixed", []), ("pinned", ["lacking"])])
async def test_a_fix_is_not_missing_where_its_lines_came_under_another_title(repo, theirs, found):
    repo.branch(NEWER, "main")
    repo.commit("main", edit(repo, l2="reworked"), "Rework")
    source = land(repo, TITLE, edit(repo, l2="fixed") | {"NEWS": "Fixed\n"})
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), origin(source))
    repo.commit(NEWER, edit(repo, NEWER, l2=theirs), "Security update")
    assert await kinds(repo, NEWER) == found


@pytest.mark.parametrize(
    ("path", "found"),
    [("CHANGELOG.md", ["lacking"]), ("tests/test_a.py", ["lacking"]), ("version.py", [])],
)
@pytest.mark.parametrize("theirs", ["Start\nNewer\n", None])
async def test_a_conflict_in_the_notes_or_tests_hides_no_fix_of_the_older_release(
    repo, path, theirs, found
):
    repo.commit("main", {path: "Start\n"}, "Add the file")
    for branch in (RELEASE, NEWER):
        repo.branch(branch, "main")
    repo.commit(NEWER, {path: theirs}, "Prepare the newer release")
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed") | {path: "Start\nOlder\n"}, TITLE)
    assert await kinds(repo, NEWER) == found


async def test_a_commit_that_fits_a_pick_to_its_branch_is_no_fix(repo):
    source = fix(repo)
    repo.branch(NEWER, "main")
    commits = [
        (origin(source), edit(repo, RELEASE, l2="fixed")),
        ("Add the import that this needs", edit(repo, RELEASE, "b.py", l1="import it")),
    ]
    land(repo, TITLE, None, commits=commits, base=RELEASE, method="merge")
    assert await kinds(repo, NEWER) == []


@pytest.mark.parametrize(
    ("message", "found"),
    [
        ("Skip a check\n\nA hack, but it only has to last for the 1.0.x cycle.", []),
        ("Revert the change to the loader", []),
        ("Fix the crash in 1.0\n\nIt only shows under load.", ["lacking"]),
    ],
)
async def test_a_change_without_a_source_may_be_meant_for_one_release(repo, message, found):
    repo.branch(NEWER, "main")
    repo.commit(RELEASE, edit(repo, RELEASE, l2="changed"), message)
    assert await kinds(repo, NEWER) == found


@pytest.mark.parametrize(("path", "line"), [("split.py", "x = 1"), ("a.py", "x   =   1")])
async def test_a_pick_is_traced_though_the_trunk_moved_or_aligned_the_code(repo, path, line):
    if path != "a.py":
        repo.commit("main", {path: repo.read("main", "a.py")}, "Split the module")
    repo.commit(RELEASE, edit(repo, RELEASE, l2="x = 1"), TITLE)
    repo.gh.clock_skew += 60
    source = land(repo, TITLE, edit(repo, path=path, l2=line))
    (commit,) = (await audit(repo))["commits"]
    assert commit["sources"] == [source.merge_commit_sha]


async def test_a_backport_that_the_trunk_has_merged_is_no_original(repo):
    repo.branch(NEWER, "main")
    source = land(repo, TITLE, edit(repo, l2="fixed", l9="for the trunk"), method="rebase")
    for branch in (NEWER, RELEASE):
        title = f"[PR #{source.number} backport][{branch[-3:]}] {TITLE}"
        land(repo, title, edit(repo, branch, l2="fixed"), base=branch, by="porter")
    merge_branch(repo, NEWER, "main", ours=True)
    assert await credited(repo) == [(source.number, "author")]


@pytest.mark.parametrize(
    ("files", "found"),
    [(["tests/test_a.py"], []), (["docs/a.md"], []), (["tests/test_a.py", "c.py"], ["lacking"])],
)
async def test_a_fix_without_a_source_must_bring_the_newer_release_code(repo, files, found):
    repo.branch(NEWER, "main")
    repo.commit(NEWER, edit(repo, NEWER, l2="fixed") | edit(repo, path="b.py", l2="2"), "Rework")
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed") | dict.fromkeys(files, "new\n"), TITLE)
    assert await kinds(repo, NEWER) == found


@pytest.mark.parametrize("is_pick", [False, True])
async def test_a_cleanup_on_the_trunk_is_no_reason_to_revert_on_the_release(repo, is_pick):
    repo.commit("main", {"old.py": "".join(f"dead {n}\n" for n in range(80))}, "Add the tooling")
    repo.tag("v0.9.1", "main")
    repo.branch(RELEASE, "main")
    source = fix(repo)
    if is_pick:
        repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), origin(source))
    else:
        repo.branch(RELEASE, "main")
    repo.commit("main", edit(repo, l2="line 2") | {"old.py": None}, "Remove the dead tooling")
    (finding,) = (await audit(repo))["findings"]
    assert bool(finding["command"]) == is_pick


async def test_the_notes_need_no_large_file_that_a_mirror_is_without(repo):
    source = land(repo, TITLE, edit(repo, l2="fixed") | {"model.bin": "weights\n"})
    repo.commit("main", {"model.bin": "other weights\n"}, "Train again")
    blob = repo.git("rev-parse", f"{source.merge_commit_sha}:model.bin")
    (repo.path / "objects" / blob[:2] / blob[2:]).unlink()
    assert await credited(repo, "v0.9.0..main") == [(source.number, "author")]


@pytest.mark.parametrize(("removed", "found"), [("stray", []), ("line 20", ["lacking"])])
async def test_taking_out_what_a_pick_brought_by_mistake_is_no_fix(repo, removed, found):
    land(repo, "Add a feature", edit(repo, l10="line 10\nstray"))
    source = fix(repo)
    repo.branch(NEWER, "main")
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed", l10="line 10\nstray"), origin(source))
    repo.commit(RELEASE, {"a.py": repo.read(RELEASE, "a.py").replace(f"{removed}\n", "")}, "Fix")
    assert await kinds(repo) == found


async def test_a_revert_quotes_the_newest_change_of_a_title_that_repeats(repo):
    repo.commit("main", edit(repo, l2="isort 6", l5="flake8 7"), "Update the tools")
    repo.branch(RELEASE, "main")
    repo.commit("main", edit(repo, l2="isort 5"), "Pin isort")
    repo.commit("main", edit(repo, l2="isort 6", l20="mypy 2"), "Update the tools")
    repo.commit("main", edit(repo, l2="isort 5", l20="line 20"), 'Revert "Update the tools"')
    assert await kinds(repo) == []


@pytest.mark.parametrize(("case", "findings"), [("if ziplist:", 1), ("if listpack:", 0)])
async def test_new_work_that_is_much_like_removed_code_reverts_nothing(repo, case, findings):
    before = repo.read("main", "a.py")
    repo.commit("main", edit(repo, l2="line 2\nif ziplist:\nfree()\ncount()"), "Add ziplists")
    repo.commit("main", {"old.py": "".join(f"old {n}\n" for n in range(60))}, "Add more")
    repo.tag("v0.9.1", "main")
    repo.commit("main", {"a.py": before}, "Remove dead code")
    repo.branch(RELEASE, "main")
    files = edit(repo, l2=f"line 2\n{case}\nfree()\ncount()") | {"old.py": None}
    repo.commit("main", files, "Add another encoding")
    found = (await audit(repo))["findings"]
    assert [each["subject"] for each in found].count("Remove dead code") == findings


@pytest.mark.parametrize(("tag", "found"), [("v1.1.0rc1", ["reverted"]), ("v1.1.0", [])])
@pytest.mark.parametrize("message", ["Tidy up", "Revert #1"])
async def test_a_branch_without_tags_has_shipped_once_a_newer_one_has(repo, tag, found, message):
    fix(repo)
    repo.branch(RELEASE, "main")
    undo(repo, message=message)
    repo.branch(NEWER, "main")
    repo.tag(tag, NEWER)
    assert await kinds(repo) == found


@pytest.mark.parametrize(("days", "found"), [(1, ["Named", "Unnamed"]), (40, ["Named"])])
async def test_the_notes_of_an_old_release_list_only_reverts_that_name_a_change(
    gh, repo, days, found
):
    land(repo, "Named", edit(repo, l10="named"))
    land(repo, "Unnamed", edit(repo, l2="unnamed"))
    repo.tag("v1.0.0", "main")
    gh.clock_skew += days * 24 * 60 * 60
    undo(repo)
    repo.commit("main", edit(repo, l10="line 10"), 'Revert "Named"')
    gh.clock_skew -= days * 24 * 60 * 60
    notes = await run_json(gh, "notes", repo.full_name, "v0.9.0..v1.0.0")
    assert sorted(each["title"] for each in notes["reverted_on_trunk"]) == found


async def test_a_backport_of_a_release_branchs_own_change_is_traced_once_merged_forward(repo):
    repo.branch(NEWER, "main")
    made = repo.commit(NEWER, edit(repo, NEWER, l2="fixed"), "[1.1] Fix (#7)")
    title = f"[PR #7/{made[:7]} backport][1.0] Fix it"
    pick = repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), title)
    merge_branch(repo, RELEASE, NEWER)
    pin = repo.commit(NEWER, {".pins": "1\n"}, "Pin")
    merge_branch(repo, NEWER, "main")
    repo.delete_branch(RELEASE)
    commits = (await audit(repo, NEWER))["commits"]
    sources = {each["commit"]: each["sources"] for each in commits}
    assert sources == {made: [], pin: [], pick: [made]}
