"""The audit's command takes all of an undone change away, and nothing that a release has."""

import pytest

from tests.cases.acts import NEWER, RELEASE, audit, edit, line, run_and_push, undo
from tests.support import open_tracker


def pick(repo, source, files):
    return repo.commit(RELEASE, files, f"Take a fix\n\n(cherry picked from commit {source})")


async def verdicts(repo, branch=RELEASE):
    findings = (await audit(repo, branch))["findings"]
    return [(each["shipped_in"], each["command"]) for each in findings]


@pytest.mark.parametrize("how", ["in a squash", "as its first landing"])
async def test_what_the_previous_release_has_without_a_traced_pick_is_left_alone(repo, how):
    repo.commit("main", edit(repo, l2="fixed"), "Fix")
    if how == "in a squash":
        repo.commit("main", edit(repo, l20="other"), "Other work")
        repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed", l20="other"), "Several changes")
    else:
        repo.branch(RELEASE, "main")
        undo(repo, message='Revert "Fix"')
        repo.commit("main", edit(repo, l2="fixed"), "Try again")
    repo.tag("v1.0.0", RELEASE)
    repo.branch(NEWER, "main")
    undo(repo)
    assert await verdicts(repo, NEWER) == [("v1.0.0", None)]


@pytest.mark.slow
async def test_a_change_of_which_a_release_has_a_part_is_left_alone(repo):
    source = repo.commit("main", edit(repo, l2="one", l20="two"), "Fix")
    pick(repo, source, edit(repo, RELEASE, l2="one"))
    repo.tag("v1.0.0", RELEASE)
    pick(repo, source, edit(repo, RELEASE, l20="two"))
    repo.commit("main", edit(repo, l2="line 2", l20="line 20"), 'Revert "Fix"')
    assert await verdicts(repo) == [("v1.0.0", None)]


@pytest.mark.slow
async def test_a_revert_that_takes_a_shipped_feature_with_its_later_edit_is_not_picked(repo):
    before = edit(repo)
    feature = edit(repo, l2="line 2\nfeature()")
    pick(repo, repo.commit("main", feature, "Add a feature"), feature)
    repo.tag("v1.0.0", RELEASE)
    tuned = edit(repo, l3="feature(1)")
    pick(repo, repo.commit("main", tuned, "Tune it"), tuned)
    repo.commit("main", before, 'Revert "Add a feature" and "Tune it"')
    (command,) = (await audit(repo))["advice"]
    run_and_push(repo, command)
    assert line(repo, RELEASE, 3) == "feature()"


@pytest.mark.parametrize("is_picked", [False, True])
async def test_the_command_takes_every_commit_of_a_reverted_pull_request(repo, is_picked):
    before = edit(repo) | edit(repo, path="b.py")
    commits = [("One", edit(repo, l2="one")), ("Two", edit(repo, path="b.py", l2="two"))]
    pull = repo.open_pull("Add a feature", commits=commits)
    pull.merge("merge")
    if is_picked:
        pick(repo, repo.git("rev-parse", "main^2^"), commits[0][1])
        pick(repo, repo.git("rev-parse", "main^2"), commits[1][1])
    else:
        repo.branch(RELEASE, "main")
    repo.commit("main", before, f"Revert #{pull.number}")
    (command,) = (await audit(repo))["advice"]
    run_and_push(repo, command)
    assert {path: repo.read(RELEASE, path) for path in before} == before


@pytest.mark.slow
@pytest.mark.parametrize("takes", ["the whole line", "a small change too"])
async def test_a_revert_that_takes_more_than_it_names_is_not_picked(repo, takes):
    before = edit(repo)
    repo.commit("main", edit(repo, l2="line 2\nfeature()"), "Add a feature")
    repo.tag("v0.9.0", "main")
    big = {"new.py": "".join(f"new code {n}\n" for n in range(40))}
    is_line = takes == "the whole line"
    named = repo.commit("main", edit(repo, l3="feature(1)") if is_line else big, "Go further")
    repo.branch(RELEASE, "main")
    repo.commit("main", before | ({} if is_line else {"new.py": None}), 'Revert "Go further"')
    assert (await audit(repo))["advice"] == [f"git revert {named[:12]}"]


@pytest.mark.slow
@pytest.mark.parametrize("other", ["a named pick", "unnamed work", "work in the same file"])
async def test_the_command_leaves_the_other_work_of_a_commit_alone(repo, other):
    path = "a.py" if other == "work in the same file" else "b.py"
    source = repo.commit("main", edit(repo, l2="fixed"), "Fix")
    files = edit(repo, RELEASE, l2="fixed") | edit(repo, path=path, l20="other")
    if other == "a named pick":
        source += f")\n(cherry picked from commit {repo.commit('main', files, 'Other')}"
    pick(repo, source, files)
    repo.commit("main", edit(repo, l2="line 2", l10="new work"), 'Revert "Fix"')
    (command,) = (await audit(repo))["advice"]
    run_and_push(repo, command)
    assert (line(repo, RELEASE, 2), line(repo, RELEASE, 20, path)) == ("line 2", "other")
    assert (await audit(repo))["advice"] == []


@pytest.mark.parametrize("how", ["adapted", "in two parts"])
async def test_the_command_takes_all_of_a_pick_that_is_not_exact(repo, how):
    source = repo.commit("main", edit(repo, l2="one", l20="two"), "Fix")
    if how == "in two parts":
        pick(repo, source, edit(repo, RELEASE, l2="one"))
    pick(repo, source, edit(repo, RELEASE, l2="adapted" if how == "adapted" else "one", l20="two"))
    repo.commit("main", edit(repo, l2="line 2", l20="line 20", l10="new work"), 'Revert "Fix"')
    (command,) = (await audit(repo))["advice"]
    run_and_push(repo, command)
    assert repo.git("diff", "v0.9.0", RELEASE) == ""


@pytest.mark.slow
async def test_a_revert_that_takes_a_small_kept_change_too_is_not_picked(repo):
    big = {"new.py": "".join(f"new code {n}\n" for n in range(40))}
    picked = pick(repo, repo.commit("main", big, "Go further"), big)
    small = edit(repo, l2="small", l20="stays")
    pick(repo, repo.commit("main", small, "Small"), small)
    repo.commit("main", edit(repo, l2="line 2") | {"new.py": None}, 'Revert "Go further"')
    assert (await audit(repo))["advice"] == [f"git revert {picked[:12]}"]


@pytest.mark.slow
async def test_no_command_takes_the_part_of_a_change_that_the_trunk_keeps(bot, repo):
    files = edit(repo, l2="goes", l20="stays")
    pick(repo, repo.commit("main", files, "Fix"), files)
    revert = repo.commit("main", edit(repo, l2="line 2", l10="new work"), 'Revert "Fix"')
    assert (await audit(repo))["advice"] == [f"git show {revert[:12]}"]
    assert "undo that part by hand" in await bot.ask(open_tracker(repo), "@bot audit")
