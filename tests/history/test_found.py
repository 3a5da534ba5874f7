"""Small cases of the wrong answers that generated histories have found."""

import re

import pytest

from tests.cases.acts import check
from tests.cases.acts import merge_branch as merge_into
from tests.history.referee import outcome, run_json
from tests.support import FIDELITY, PICK, merged, open_tracker, picks_of
from tests.tracker.boards import rows

pytestmark = pytest.mark.slow

BRANCH = "release/1.0"
LABELS = ["release notes: runtime"]


def text(**lines):
    return "".join(f"{lines.get(f'l{n}', f'line {n}')}\n" for n in range(1, 41))


def land(repo, title, on="main", message=None, path="core.py", **lines):
    commits = [(f"{title}\n\n{message or ''}", {path: text(**lines)})]
    return merged(repo, title, commits=commits, base=on, labels=LABELS)


def origin(pull):
    return f"(cherry picked from commit {pull.merge_commit_sha})"


def merge_branch(repo, source, target):
    pull = repo.open_pull(f"Merge {source}", head=source, base=target)
    return pull.merge("merge")


@pytest.fixture(autouse=True)
def start(gh, repo):
    with gh.silent():
        repo.commit("main", {"core.py": text()}, "Start")
        repo.tag("v0.9.0", "main")
        repo.branch(BRANCH, "main")
        repo.branch("release/1.1", "main")


async def notes(repo, until=BRANCH):
    return await run_json(repo.gh, "notes", repo.full_name, f"v0.9.0..{until}")


async def listed(repo, until=BRANCH):
    found = await notes(repo, until)
    return sorted(entry["title"] for each in found["sections"] for entry in each["entries"])


async def audit(repo, branch=BRANCH):
    return await run_json(repo.gh, "audit", branch, "-C", str(repo.path))


async def dry_run(bot, pull, onto=BRANCH):
    return outcome(await bot.ask(pull, f"@bot cherry-pick --onto {onto} --dry-run"))


async def test_the_notes_tell_of_a_trunk_revert_that_does_other_work_too(repo):
    fix = land(repo, "Fix", l5="fixed")
    land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    land(repo, "Add a feature", l30="feature")
    assert [each["title"] for each in (await notes(repo))["reverted_on_trunk"]] == ["Fix"]


async def test_a_named_revert_that_does_other_work_in_the_same_file_stays_listed(repo):
    fix = land(repo, "Fix", l5="fixed")
    land(repo, "Feature", message=f"This reverts commit {fix.merge_commit_sha}.", l30="feature")
    assert await listed(repo, "main") == ["Feature"]


async def test_the_notes_list_what_a_merge_of_the_trunk_brought_beside_a_revert(repo):
    land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    merged(repo, "Pin", {"pins": "1\n"}, base=BRANCH, labels=LABELS)
    land(repo, "Undo the fix")
    land(repo, "Feature", l15="feature")
    merge_branch(repo, "main", BRANCH)
    assert await listed(repo) == ["Feature", "Pin"]


async def test_a_second_pick_of_a_change_from_before_the_cut_has_its_source(bot, repo):
    fix = land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    land(repo, "Hold it back", BRANCH)
    again = land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    land(repo, "Undo the fix")
    report = await audit(repo)
    sources = {each["commit"]: each["sources"] for each in report["commits"]}
    assert (
        sources[again.merge_commit_sha],
        [each["kind"] for each in report["findings"] if each["command"]],
        await dry_run(bot, again, "release/1.1"),
    ) == ([fix.merge_commit_sha], ["reverted"], "reverted")


async def test_a_rename_is_undone_though_the_file_was_edited_between(bot, repo):
    rename = merged(repo, "Move it", {"core.py": None, "lib/core.py": text()})
    land(repo, "Edit it", path="lib/core.py", l5="edited")
    merged(repo, 'Revert "Move it"', {"core.py": text(l5="edited"), "lib/core.py": None})
    assert await dry_run(bot, rename) == "reverted"


async def test_a_retitled_pick_of_a_rename_is_traced_though_the_files_differ(repo):
    land(repo, "Edit it", l5="edited")
    rename = merged(repo, "Move it", {"core.py": None, "lib/core.py": text(l5="edited")})
    merged(repo, "Take a fix", {"core.py": None, "lib/core.py": text()}, base=BRANCH)
    assert [each["sources"] for each in (await audit(repo))["commits"]] == [
        [rename.merge_commit_sha]
    ]


@pytest.mark.parametrize("path", ["core.py", "other.py"])
async def test_a_blank_line_does_not_confirm_a_title_that_repeats(repo, path):
    land(repo, "Apply automatic fixes", on=BRANCH, l5="line 5\n", l9="fixed")
    for lines in ({"l20": "line 20\n"}, {"l20": "line 20\n", "l30": "line 30\n"}):
        land(repo, "Apply automatic fixes", path=path, **lines)
    assert [each["sources"] for each in (await audit(repo))["commits"]] == [[]]


async def test_a_change_from_before_the_cut_is_there_though_it_landed_again_beside_an_edit(
    bot, repo
):
    fix = land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    land(repo, "Undo the fix")
    land(repo, "Edit the next line", l6="edited")
    land(repo, 'Reapply "Fix"', l5="fixed", l6="edited")
    assert await dry_run(bot, fix) == "present"


async def test_a_picked_change_is_there_though_it_landed_again_beside_an_edit(bot, repo):
    fix = land(repo, "Fix", l5="fixed")
    land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    land(repo, "Undo the fix")
    land(repo, "Edit the next line", l6="edited")
    again = land(repo, 'Reapply "Fix"', l5="fixed", l6="edited")
    assert await dry_run(bot, again) == "present"


async def test_holding_back_one_of_the_changes_that_a_merge_brought_is_no_fix(repo):
    merged(repo, "Pin", {".pins": "1\n"}, base=BRANCH)
    land(repo, "Feature", l5="feature")
    land(repo, "Other", l5="feature", l30="other")
    repo.branch("release/1.1", "main")
    merge_branch(repo, "main", BRANCH)
    land(repo, "Fix the nightly build", BRANCH, l30="other")
    assert (await audit(repo))["findings"] == []


async def test_a_pick_that_outlives_a_merge_of_the_trunk_with_its_revert_is_reported(repo):
    fix = land(repo, "Fix", l5="fixed")
    land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    fix.revert().merge()
    land(repo, "Feature", l30="feature")
    merge_branch(repo, "main", BRANCH)
    assert repo.read(BRANCH, "core.py") == text(l5="fixed", l30="feature")
    findings = (await audit(repo))["findings"]
    assert (
        [each["kind"] for each in findings if each["command"] and each["branch"] == BRANCH],
        await listed(repo),
        [each["title"] for each in (await notes(repo))["reverted_on_trunk"]],
    ) == (["reverted"], ["Feature", "Fix"], ["Fix"])


@pytest.mark.parametrize("new", ["new\n\nold\n", "\nnew\nold\n"])
async def test_a_deletion_is_undone_by_a_commit_that_also_adds_a_line_beside_it(bot, repo, new):
    land(repo, "Prepare", l5="\nold\n")
    repo.branch(BRANCH, "main")
    deletion = land(repo, "Delete", l5="")
    land(repo, "Tidy up", l5=new)
    assert await dry_run(bot, deletion) == "reverted"


async def test_a_pick_that_its_own_branch_undid_is_no_source(bot, repo):
    fix = land(repo, "Fix", l5="fixed")
    pick = land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    pick.revert().merge()
    assert await dry_run(bot, pick, "release/1.1") == "reverted"
    assert await dry_run(bot, fix, "release/1.1") == "clean"


async def test_the_notes_leave_out_a_merged_revert_that_a_merge_of_the_trunk_brought(repo):
    merged(repo, "Pin", {"pins": "1\n"}, base=BRANCH, labels=LABELS)
    land(repo, "Fix", l5="fixed")
    merged(repo, 'Revert "Fix"', {"core.py": text()}, method="merge", labels=LABELS)
    land(repo, "Feature", l30="feature")
    merge_branch(repo, "main", BRANCH)
    assert await listed(repo) == ["Feature", "Pin"]


async def test_a_pick_that_the_trunk_merged_casts_no_doubt_on_a_pushed_landing(bot, repo):
    files = {"core.py": text(l5="fixed")}
    fix = repo.open_pull("Fix", files=files)
    message = f"Fix\n\nPull Request resolved: {fix.html_url}"
    fix.close(commit_id=repo.commit("main", files, message))
    repo.commit(BRANCH, files, f"[1.0] Fix (GH-{fix.number})")
    merge_branch(repo, BRANCH, "main")
    assert await dry_run(bot, fix, "release/1.1") == "clean"


@pytest.mark.parametrize("title", ["Fix", "Take a fix for the release"])
async def test_a_second_pick_from_before_the_cut_is_traced_without_an_origin_line(repo, title):
    fix = land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    repo.commit(BRANCH, {"core.py": text(), "other.py": "1\n"}, "Hold it back, and do more")
    again = land(repo, title, BRANCH, l5="fixed")
    sources = {each["commit"]: each["sources"] for each in (await audit(repo))["commits"]}
    assert sources[again.merge_commit_sha] == [fix.merge_commit_sha]


async def test_a_second_pick_of_two_commits_from_before_the_cut_is_exact(bot, repo):
    both = {"core.py": text(l5="one", l15="two")}
    merged(repo, "Fix", commits=[{"core.py": text(l5="one")}, both], method="rebase")
    ids = repo.git("rev-list", "--reverse", "-2", "main").split()
    repo.branch(BRANCH, "main")
    land(repo, "Hold it back", BRANCH)
    message = "Fix\n\n" + "\n".join(f"(cherry picked from commit {sha})" for sha in ids)
    pick = repo.open_pull("Fix", commits=[(message, both)], base=BRANCH)
    await bot.settle()
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"


async def test_keep_covers_a_change_that_the_branch_has_from_its_second_landing(bot, repo):
    tracker, fix = open_tracker(repo), land(repo, "Fix", l5="fixed")
    await bot.ask(fix, PICK)
    land(repo, "Undo the fix")
    land(repo, "Try again", l5="fixed")
    repo.commit(BRANCH, {"pins": "1\n"}, "Pin")
    merge_branch(repo, "main", BRANCH)
    land(repo, "Tidy up")
    await bot.ask(picks_of(repo)[0], "@bot keep")
    assert "Reverted on" not in await bot.ask(tracker, "@bot audit")


async def test_a_merge_of_the_trunk_brings_a_revert_and_an_edit_beside_it(bot, repo):
    fix = land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    repo.commit(BRANCH, {"pins": "1\n"}, "Pin")
    land(repo, "Go the old way")
    land(repo, "Do it differently", l5="different")
    tree = repo.git("merge-tree", "--write-tree", BRANCH, "main")
    repo.branch(BRANCH, repo.git("commit-tree", tree, "-p", BRANCH, "-p", "main", "-m", "Merge"))
    assert await dry_run(bot, fix) == "reverted"


def merge_trunk(repo):
    tree = repo.git("merge-tree", "--write-tree", BRANCH, "main")
    repo.branch(BRANCH, repo.git("commit-tree", tree, "-p", BRANCH, "-p", "main", "-m", "Merge"))


async def test_a_line_that_other_merged_work_adds_is_no_move_of_an_undone_one(bot, repo):
    fix = land(repo, "Fix", l5="return None")
    repo.branch(BRANCH, "main")
    repo.commit(BRANCH, {"pins": "1\n"}, "Pin")
    land(repo, "Go the old way")
    land(repo, "Feature", l30="return None")
    merge_trunk(repo)
    assert await dry_run(bot, fix) == "reverted"
    assert await listed(repo) == ["Feature"]


async def test_a_change_is_undone_though_others_have_put_lines_among_its_own(bot, repo):
    fix = land(repo, "Fix", l5="line 5\none\ntwo")
    land(repo, "Feature", l5="line 5\none\nfeature\ntwo")
    land(repo, "Tidy up", l5="line 5\nfeature")
    assert await dry_run(bot, fix) == "reverted"


async def test_to_revert_what_a_merge_brought_does_not_reland_what_that_merge_undid(repo):
    land(repo, "Old", l20="old")
    repo.branch(BRANCH, "main")
    fix = land(repo, "Fix", l5="fixed", l20="old")
    land(repo, "Fix", BRANCH, origin(fix), l5="fixed", l20="old")
    land(repo, "Tidy up", l5="fixed")
    merge_trunk(repo)
    land(repo, f"Roll back #{fix.number}", BRANCH)
    assert await listed(repo) == []


@pytest.mark.parametrize("title", ['Reapply "Fix"', "Try again"])
async def test_a_change_that_lands_twice_around_other_work_is_one_change(bot, repo, title):
    land(repo, "Fix", l5="fixed")
    repo.branch(BRANCH, "main")
    land(repo, "Feature", l30="feature")
    land(repo, "Edit the next line", l6="edited", l30="feature")
    again = land(repo, title, l5="fixed", l6="edited", l30="feature")
    assert await listed(repo, "main") == ["Edit the next line", "Feature", "Fix"]
    assert await dry_run(bot, again) == "present"


@pytest.mark.parametrize("renamed", ["before", "between"])
async def test_a_move_of_an_open_picks_lines_waits_though_the_file_was_renamed(bot, repo, renamed):
    def rename(**lines):
        merged(repo, "Rename", {"core.py": None, "lib/core.py": text(**lines)})

    if renamed == "before":
        rename()
    path = "lib/core.py" if renamed == "before" else "core.py"
    await bot.ask(land(repo, "Add", path=path, l5="line 5\nnew"), PICK)
    if renamed == "between":
        rename(l5="line 5\nnew")
    move = land(repo, "Move", path="lib/core.py", l30="line 30\nnew")
    assert outcome(await bot.ask(move, PICK)) == "waits"


async def test_a_squashed_pick_has_sources_from_both_sides_of_the_cut(repo):
    old = land(repo, "Old", l5="old")
    repo.branch(BRANCH, "main")
    land(repo, "Hold it back", BRANCH)
    new = land(repo, "New", l5="old", l30="new")
    both = land(repo, "Take two", BRANCH, f"{origin(old)}\n{origin(new)}", l5="old", l30="new")
    sources = {each["commit"]: each["sources"] for each in (await audit(repo))["commits"]}
    assert sources[both.merge_commit_sha] == [old.merge_commit_sha, new.merge_commit_sha]


async def test_a_pick_outlives_a_merged_revert_though_the_next_line_was_edited(repo):
    fix = land(repo, "Fix", l5="fixed")
    land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    land(repo, "Tidy up")
    land(repo, "Edit the next line", l6="edited")
    resolved = {"core.py": text(l5="fixed", l6="edited")}
    tree = repo.make_commit(repo.tip("main"), resolved, "Resolve", "author")
    merge = repo.git("commit-tree", f"{tree}^{{tree}}", "-p", BRANCH, "-p", "main", "-m", "Merge")
    repo.branch(BRANCH, merge)
    findings = (await audit(repo))["findings"]
    assert [each["source"] for each in findings if each["kind"] == "reverted"] == [
        fix.merge_commit_sha
    ]


async def test_the_board_gives_a_pick_of_a_pick_its_original_though_that_has_no_pull(bot, repo):
    tracker, fix = open_tracker(repo), repo.commit("main", {"core.py": text(l5="fixed")}, "Fix")
    first = land(repo, "Fix", "release/1.1", f"(cherry picked from commit {fix})", l5="fixed")
    await bot.ask(first, PICK)
    picks_of(repo)[0].merge("squash")
    await bot.settle()
    assert [re.sub(r"\(http.*?\)", "", row.source) for row in rows(tracker)] == [f"[{fix[:7]}]"]


async def test_a_squash_of_a_rename_and_an_edit_has_both_sources(repo):
    rename = merged(repo, "Move it", {"core.py": None, "lib/core.py": text()})
    fix = land(repo, "Fix", path="lib/core.py", l5="fixed")
    files = {"core.py": None, "lib/core.py": text(l5="fixed")}
    repo.commit(BRANCH, files, f"Take two\n\n{origin(rename)}\n{origin(fix)}")
    (pick,) = (await audit(repo))["commits"]
    assert pick["sources"] == [rename.merge_commit_sha, fix.merge_commit_sha]


async def test_the_revert_of_a_rename_does_not_undo_a_change_once_more(repo):
    for base in ("main", BRANCH):
        merged(repo, "Delete", {"core.py": text().replace("line 5\n", "")}, base=base)
    revert = land(repo, "Tidy up")
    move = merged(repo, "Move it", {"core.py": None, "lib/core.py": text()})
    move.revert().merge()
    found = [each["revert"] for each in (await audit(repo))["findings"] if each["source"]]
    assert found == [revert.merge_commit_sha]


@pytest.mark.parametrize("way", ["picked", "before the cut"])
@pytest.mark.parametrize(
    ("later", "answer"),
    [
        ({"core.py": None}, "conflict"),
        ({"core.py": text().replace("line 4\nline 5\nline 6\n", "")}, "conflict"),
        ({"core.py": text(l5="fixed better")}, "present"),
        ({"core.py": None, "top.py": "line 4\nfixed\nline 6\n", "end.py": "line 40\n"}, "present"),
    ],
    ids=["the file goes", "the code around it goes", "it is edited", "the file is split"],
)
async def test_a_change_is_not_there_once_the_branch_has_deleted_it(repo, way, later, answer):
    fix = land(repo, "Fix", l5="fixed")
    if way == "picked":
        land(repo, "Fix", BRANCH, origin(fix), l5="fixed")
    else:
        repo.branch(BRANCH, "main")
    repo.commit(BRANCH, later, "Rework")
    assert await check(repo, fix.merge_commit_sha) == answer
    repo.commit(BRANCH, {"core.py": text(l5="fixed", l30="other")}, "Start again")
    repo.commit(BRANCH, {"core.py": text(l5="fixed better", l30="other")}, "Edit it")
    assert await check(repo, fix.merge_commit_sha) == "present"


async def test_a_part_is_there_if_the_branch_has_deleted_one_of_its_files(bot, repo):
    repo.branch(BRANCH, repo.commit("main", {"logo.png": "\0old"}, "Add a logo"))
    files = {"core.py": text(l5="fixed"), "logo.png": "\0new"}
    fix = merged(repo, "Fix", files)
    repo.commit(BRANCH, files, f"Fix\n\n{origin(fix)}")
    repo.commit(BRANCH, {"logo.png": None}, "Drop the logo")
    assert "missing or different in `logo.png`" in await bot.ask(fix, PICK)


@pytest.mark.parametrize(
    ("old", "new", "beside", "back"),
    [
        ("old", "new", "new\none\ntwo", "one\ntwo\nold"),
        ("old", "new", "one\ntwo\nnew", "old\none\ntwo"),
        ("line 5\nold", "line 5", "line 5\none\ntwo", "line 5\nold\none\ntwo"),
    ],
)
async def test_old_lines_come_back_on_the_far_side_of_others(bot, repo, old, new, beside, back):
    land(repo, "Prepare", l5=old)
    repo.branch(BRANCH, "main")
    fix = land(repo, "Fix", l5=new)
    land(repo, "Feature", l5=beside)
    assert await dry_run(bot, fix) == "clean"
    land(repo, "Tidy up", l5=back)
    assert await dry_run(bot, fix) == "reverted"


@pytest.mark.parametrize(
    ("title", "later", "answer"),
    [
        ("Feature", {"l20": "check(x)", "l30": "line 30\nfeature()\ncheck(x)"}, "reverted"),
        ("Check later", {"l20": "check(x)", "l30": "line 30\ncheck(x)"}, "clean"),
        ("Roll back the other check", {"l5": "line 5\ncheck(x)", "l20": ""}, "clean"),
    ],
)
async def test_a_line_that_its_file_repeats_is_told_by_its_place(bot, repo, title, later, answer):
    land(repo, "Prepare", l20="check(x)")
    repo.branch(BRANCH, "main")
    fix = land(repo, "Fix", l5="line 5\ncheck(x)", l20="check(x)")
    land(repo, title, **later)
    assert await dry_run(bot, fix) == answer


async def test_among_many_changes_one_is_found_undone_though_a_part_came_back(repo):
    with repo.gh.silent():
        names = [f"{n}.py" for n in range(251)]
        for name in names:
            repo.commit("main", {name: "first\n"}, f"Add {name}")
        fix = repo.commit("main", {"core.py": text(l5="fixed"), "a.py": "fixed\n"}, "Fix")
        repo.branch(BRANCH, "main")
        repo.commit("main", {"core.py": text(), "a.py": None}, "Tidy up")
        repo.commit("main", {"a.py": "fixed\n"}, "Bring a part back")
        repo.commit("main", {"core.py": text(l30="other")}, "Other work")
        repo.commit("main", dict.fromkeys(names, "first\nsecond\n"), "Edit them all")
    assert [each["commit"] for each in (await audit(repo))["findings"]] == [fix]


async def test_a_retitled_squash_of_a_rebased_pull_is_traced(repo):
    both = {"core.py": text(l5="one", l15="two")}
    merged(repo, "Fix", commits=[{"core.py": text(l5="one")}, both], method="rebase", labels=LABELS)
    ids = repo.git("rev-list", "--reverse", "-2", "main").split()
    land(repo, "Take a fix", BRANCH, l5="one", l15="two")
    assert [each["sources"] for each in (await audit(repo))["commits"]] == [ids]
    assert await listed(repo) == ["Fix"]


async def test_a_change_that_both_sides_of_a_merge_undid_has_not_landed_again(bot, repo):
    land(repo, "Other", l15="other")
    fix = land(repo, "Fix", l5="fixed", l15="other")
    repo.branch(BRANCH, "main")
    land(repo, "Feature", l15="other", l30="feature")
    land(repo, f"Roll back #{fix.number}", BRANCH, l15="other")
    land(repo, "Pin instead", BRANCH, l20="pinned")
    merge_into(repo, BRANCH, "main")
    assert await dry_run(bot, fix) == "reverted"
    assert await listed(repo, "main") == ["Feature", "Pin instead"]
