"""Was it reverted? The content decides, and every feature gives the same answer."""

import pytest

from tests.cases.acts import (
    METHODS,
    NEWER,
    RELEASE,
    TITLE,
    allow_auto_merge,
    audit,
    backport,
    check,
    credited,
    edit,
    fidelity,
    fix,
    follow,
    land,
    line,
    merge_branch,
    notices,
    onto,
    pick,
    undo,
)
from tests.support import PICK, offered, open_tracker, picks_of
from tests.tracker.boards import board, ref, rows, states


@pytest.mark.parametrize(
    ("method", "message"),
    [("squash", "Roll back #1"), ("rebase", "Tidy up"), ("merge", "Tidy up")],
)
async def test_a_change_undone_in_a_busy_file_is_refused(bot, repo, method, message):
    source = fix(repo, method)
    revert = undo(repo, message=message)
    repo.commit("main", edit(repo, l15="later"), "Later work")
    for command in (f"{PICK} --dry-run", PICK):
        reply = await bot.ask(source, command)
        assert "was reverted" in reply
        assert revert[:10] in reply
    assert picks_of(repo) == []


@pytest.mark.parametrize("how", ["with other work", "in two steps", "then edited", "then renamed"])
async def test_a_revert_that_is_not_a_plain_inverse_is_seen(bot, repo, how):
    source = land(repo, TITLE, edit(repo, l2="fixed", l10="also fixed"))
    if how == "in two steps":
        repo.commit("main", edit(repo, l10="line 10"), "Tidy one half")
    extra = {"l20": "other work"} if how == "with other work" else {}
    revert = repo.commit("main", edit(repo, l2="line 2", l10="line 10", **extra), "Tidy up")
    if how == "then edited":
        repo.commit("main", edit(repo, l3="the next line"), "Edit beside it")
    if how == "then renamed":
        repo.commit("main", {"a.py": None, "c.py": repo.read("main", "a.py")}, "Rename")
    reply = await bot.ask(source, PICK)
    assert picks_of(repo) == []
    assert revert[:10] in reply


@pytest.mark.parametrize("how", ["improved", "half undone", "words only", "moved", "landed again"])
async def test_what_only_looks_like_a_revert_is_picked(bot, repo, how):
    source = land(repo, TITLE, edit(repo, l2="fixed") | {"new.py": "import os\nrun(os)\n"})
    if how == "improved":
        repo.commit("main", edit(repo, l2="fixed better"), "Improve it")
    elif how == "half undone":
        undo(repo)
    elif how == "words only":
        repo.commit("main", {"docs.md": "How to\n"}, f"Explain how to revert #{source.number}")
    elif how == "moved":
        repo.commit("main", {"new.py": None, "lib/new.py": "import os\nrun(os)\n"}, "Move it")
    else:
        files = {path: repo.read("main", path) for path in ("a.py", "new.py")}
        repo.commit("main", edit(repo, l2="line 2") | {"new.py": None}, "Tidy up")
        repo.commit("main", files, "Second try")
    assert fidelity(await pick(bot, source)).conclusion == "success"


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
async def test_an_unnamed_revert_stops_every_open_pick_at_once(bot, repo, method):
    allow_auto_merge(repo)
    repo.branch(NEWER, RELEASE)
    tracker, source = open_tracker(repo), fix(repo, method)
    pulls = [await pick(bot, source), await pick(bot, source, NEWER)]
    repo.branch("release/0.9", RELEASE)
    pulls.append(backport(source, "release/0.9"))
    bystander = await pick(bot, land(repo, "Another fix", edit(repo, l15="another")))
    assert [fidelity(pull).conclusion for pull in pulls] == ["success"] * 3
    assert all(pull.auto_merge for pull in pulls[:2])

    revert = land(repo, "Undo the speed-up", edit(repo, l2="line 2"), method=method)
    await bot.settle()
    for pull in pulls:
        repo.report_check(pull.head_sha, "build", conclusion="success")
        assert (fidelity(pull).conclusion, pull.auto_merge, pull.merged) == ("failure", None, False)
        assert revert.title in fidelity(pull).summary or ref(revert) in fidelity(pull).summary
    assert (fidelity(bystander).conclusion, bool(bystander.auto_merge)) == ("success", True)
    (row,) = [row for row in rows(tracker) if row.source == ref(source)]
    assert "its source was reverted" in row.title
    assert f"gh pr close {pulls[0].html_url}" in await bot.ask(tracker, "@bot audit")
    assert source.number not in dict(await credited(repo, "v0.9.0..main"))

    repo.commit("main", edit(repo, l2="fixed"), "Second try")
    await bot.settle()
    assert [fidelity(pull).conclusion for pull in pulls] == ["success"] * 3
    assert "reverted" not in board(tracker).body


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "by_hand"), [("squash", False), ("merge", False), ("rebase", True), ("merge", True)]
)
async def test_an_unnamed_revert_of_a_merged_pick_is_reported_until_it_is_fixed(
    bot, repo, method, by_hand
):
    tracker, source = open_tracker(repo), fix(repo, method)
    (backport(source) if by_hand else await pick(bot, source)).merge(method)
    await bot.settle()
    land(repo, "Undo the speed-up", edit(repo, l2="line 2"), method=method)
    await bot.settle()

    (notice,) = notices(tracker, source)
    assert ("@porter" if by_hand else "@maintainer") in notice
    assert states(tracker) == [("reverted", ref(source))]
    assert "**1 needs a person**" in board(tracker).body
    assert "1 finding to fix" in await bot.ask(tracker, "@bot audit")
    assert len((await audit(repo))["advice"]) == 1
    assert "reverted on the trunk" in await bot.ask(tracker, "@bot notes")

    await follow(bot, repo, notice)
    assert line(repo, RELEASE, 2) == "line 2"
    assert "a person" not in board(tracker).body
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")
    assert await credited(repo) == []
    assert len(notices(tracker, source)) == 1


@pytest.mark.slow
async def test_the_advice_undoes_only_the_change_when_its_revert_does_more(bot, repo):
    tracker, source = open_tracker(repo), fix(repo)
    (await pick(bot, source)).merge()
    await bot.settle()
    land(repo, "Rework", edit(repo, l2="line 2", l15="a new feature"))
    await follow(bot, repo, await bot.ask(tracker, "@bot audit"))
    assert repo.read(RELEASE, "a.py") == repo.read("v0.9.0", "a.py")
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")


@pytest.mark.parametrize(
    ("method", "by_hand"), [("squash", False), ("merge", False), ("rebase", True)]
)
async def test_the_source_of_a_pick_of_a_pick_is_the_original(bot, repo, method, by_hand):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    first = backport(source, NEWER) if by_hand else await pick(bot, source, NEWER)
    first.merge(method)
    revert = undo(repo)
    assert revert[:10] in await bot.ask(first, PICK)
    assert repo.open_pulls == []


@pytest.mark.slow
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_pick_and_its_original_make_one_pull(bot, repo, order, by_hand):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    middle = backport(source, NEWER) if by_hand else await pick(bot, source, NEWER)
    middle.merge()
    first, second = order([middle, source])
    opened = await pick(bot, first)
    assert opened.html_url in await bot.ask(second, PICK)
    assert repo.open_pulls == [opened]

    undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


@pytest.mark.parametrize(
    ("method", "how"), [("squash", "button"), ("merge", "button"), ("rebase", "unnamed")]
)
async def test_a_change_from_before_the_cut_comes_with_the_command_that_removes_it(
    bot, repo, method, how
):
    source = fix(repo, method)
    repo.branch(RELEASE, "main")
    source.revert().merge(method) if how == "button" else undo(repo)
    reply = await bot.ask(source, PICK)
    assert "still has it" in reply
    await follow(bot, repo, reply)
    assert line(repo, RELEASE, 2) == "line 2"
    reply = await bot.ask(source, PICK)
    assert "still has it" not in reply
    assert "Already there" not in reply
    assert (await audit(repo))["advice"] == []


async def test_a_change_reverted_before_the_cut_is_not_already_there(bot, repo):
    source = fix(repo)
    revert = undo(repo)
    repo.branch(RELEASE, "main")
    reply = await bot.ask(source, PICK)
    assert revert[:10] in reply
    assert "still has it" not in reply
    assert await check(repo, source.merge_commit_sha) != "present"


@pytest.mark.parametrize("how", ["cherry-pick -x", "title only", "the pick's revert button"])
async def test_a_hand_made_pick_of_a_revert_does_not_fail(bot, repo, how):
    source = fix(repo)
    picked = await pick(bot, source)
    picked.merge()
    revert = source.revert().merge()
    title = f'Revert "{TITLE} (#{source.number})"'
    message = repo.git("log", "-1", "--format=%B", revert)
    message = f"{message}\n(cherry picked from commit {revert})" if "-x" in how else title
    if "button" in how:
        pull = picked.revert()
    else:
        commits = [(message, edit(repo, RELEASE, l2="line 2"))]
        pull = repo.open_pull(title, commits=commits, base=RELEASE)
    await bot.settle()
    passing = ["success", "neutral"] if "button" in how else ["success"]
    assert fidelity(pull).conclusion in passing, fidelity(pull).summary
    pull.merge()
    assert (await audit(repo))["advice"] == []


@pytest.mark.parametrize("title", [f'Revert "{TITLE} (#1)"', "Hold it back"])
@pytest.mark.parametrize("before_the_cut", [False, True])
async def test_a_milestones_change_that_the_branch_undid_is_a_finding(
    bot, repo, title, before_the_cut
):
    source = fix(repo)
    source.set_milestone("1.0")
    repo.branch(RELEASE, "main") if before_the_cut else (await pick(bot, source)).merge()
    land(repo, title, edit(repo, RELEASE, l2="line 2"), base=RELEASE)
    reply = await bot.ask(open_tracker(repo), "@bot audit")
    assert "In the milestone, but not on the branch" in reply
    assert "was not picked" not in reply
    await follow(bot, repo, reply)
    assert line(repo, RELEASE, 2) == "fixed"


@pytest.mark.parametrize("how", ["git revert", "button", "unnamed"])
async def test_a_feature_held_back_from_one_release_may_ship_in_the_next(repo, how):
    source = fix(repo)
    repo.branch(RELEASE, "main")
    words = f'Revert "{TITLE} (#1)"\n\nThis reverts commit {source.merge_commit_sha}.'
    if how == "button":
        land(repo, f'Revert "{TITLE}"', edit(repo, l2="line 2"), base=RELEASE, body="Reverts #1")
    else:
        undo(repo, RELEASE, words if how == "git revert" else "Not yet")
    repo.commit("main", {"next.py": "1\n"}, "Start the next release")
    repo.branch(NEWER, "main")
    assert [(await audit(repo, each))["findings"] for each in (RELEASE, NEWER)] == [[], []]


@pytest.mark.parametrize("newer_had_it", ["as a pick", "before the cut", "by a merge"])
async def test_a_change_that_every_branch_has_undone_is_neither_missing_nor_present(
    repo, newer_had_it
):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    backport(source).merge()
    if newer_had_it == "as a pick":
        backport(source, NEWER).merge()
    elif newer_had_it == "before the cut":
        repo.branch(NEWER, "main")
    else:
        merge_branch(repo, RELEASE, NEWER)
    revert = land(repo, "Restore the old parser", edit(repo, l2="line 2"))
    for branch in (RELEASE, NEWER):
        title = f"[PR #{revert.number}/{revert.merge_commit_sha[:8]} backport] {revert.title}"
        land(repo, title, edit(repo, branch, l2="line 2"), base=branch)
    for branch in (RELEASE, NEWER):
        assert (await audit(repo, branch))["findings"] == []
        assert await check(repo, source.merge_commit_sha, branch) != "present"


@pytest.mark.slow
@pytest.mark.parametrize("before_the_cut", [False, True])
@pytest.mark.parametrize("tag", ["v1.0.0", "v1.0.0-rc1"])
async def test_no_fix_is_advised_for_what_a_release_has_shipped(bot, repo, before_the_cut, tag):
    source = fix(repo)
    repo.branch(RELEASE, "main") if before_the_cut else (await pick(bot, source)).merge()
    repo.commit(RELEASE, {"version": "1.0.0\n"}, "Set the version")
    repo.tag(tag, RELEASE, message="Release")
    is_shipped = tag == "v1.0.0"
    tracker = open_tracker(repo, f"[v1.0.{int(is_shipped)}] Release Tracker")
    await bot.settle()
    source.revert().merge()
    reply = await bot.ask(tracker, "@bot audit")
    assert bool((await audit(repo))["advice"]) != is_shipped
    assert any(map(offered, [reply, *notices(tracker, source)])) != is_shipped


async def test_a_prerequisite_that_was_undone_is_refused_too(bot, repo):
    first = fix(repo)
    second = land(repo, "Another fix", edit(repo, l15="another"))
    opened = await pick(bot, second, options=f"--with {first.number}")
    revert = undo(repo)
    repo.branch(NEWER, RELEASE)
    assert revert[:10] in await bot.ask(second, f"{onto(NEWER)} --with {first.number}")
    assert (repo.open_pulls, fidelity(opened).conclusion) == ([opened], "failure")


async def test_the_audit_and_notes_see_an_unnamed_revert_from_before_the_cut(bot, repo):
    fix(repo)
    repo.branch(RELEASE, "main")
    tracker = open_tracker(repo)
    await bot.settle()
    revert = undo(repo)
    assert revert[:10] in await bot.ask(tracker, "@bot audit")
    assert "reverted on the trunk" in await bot.ask(tracker, "@bot notes")
