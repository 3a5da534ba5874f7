"""Changes that come back, move or arrive by another way, and what then counts as undone."""

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    RUNTIME,
    TITLE,
    allow_auto_merge,
    audit,
    backport,
    edit,
    fidelity,
    fix,
    land,
    line,
    merge_branch,
    pick,
    said,
    undo,
)
from tests.support import PICK, open_tracker, picks_of
from tests.tracker.boards import states

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("where", ["another file", "the next line"])
async def test_a_reland_with_a_repair_is_another_change(bot, repo, where):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    (await pick(bot, source, NEWER)).merge()
    revert = source.revert()
    revert.merge()
    files = edit(repo, l2="fixed") | edit(repo, path="b.py", l5="guard()")
    files = files if where == "another file" else edit(repo, l2="fixed\nguard()")
    reland = land(repo, f'Reland "{TITLE}"', files)
    assert "landed again as a different change" in await bot.ask(source, PICK)
    (advice,) = (await audit(repo, NEWER))["advice"]
    assert all(each.merge_commit_sha[:10] in advice for each in (revert, reland))


@pytest.mark.parametrize("back", [["l2"], ["l2", "l10"]])
async def test_a_part_that_comes_back_does_not_bring_the_rest(bot, repo, back):
    lines = {"l2": "safe()", "l10": "also safe()", "l20": "corrupts()"}
    source = land(repo, TITLE, edit(repo, **lines))
    repo.commit("main", {"a.py": repo.read(RELEASE, "a.py")}, "Go back to the slow path")
    land(repo, "Only the safe part", edit(repo, **{name: lines[name] for name in back}))
    assert "landed again as a different change" in await bot.ask(source, PICK)
    assert picks_of(repo) == []


@pytest.mark.parametrize("renamed", ["before the pick", "after it"])
async def test_a_revert_in_a_renamed_file_fails_the_open_pick(bot, repo, renamed):
    source = fix(repo)
    opened = await pick(bot, source) if renamed == "after it" else None
    repo.commit("main", {"a.py": None, "c.py": repo.read("main", "a.py")}, "Rename")
    opened = opened or await pick(bot, source)
    await bot.settle()
    assert fidelity(opened).conclusion == "success"
    repo.commit("main", edit(repo, path="c.py", l2="line 2"), "Go back to the slow path")
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


async def test_a_revert_that_names_a_rebased_pull_by_its_title_fails_its_pick(bot, repo):
    second = edit(repo, path="b.py", l2="x", l9="y", l20="z")
    commits = [("One", edit(repo, l2="fixed")), ("Two", second)]
    opened = await pick(bot, land(repo, TITLE, None, method="rebase", commits=commits))
    repo.commit("main", edit(repo, path="b.py", l2="line 2"), f'Revert "{TITLE}"')
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


async def test_a_revert_fails_a_hand_made_pick_that_names_no_source(bot, repo):
    source = fix(repo)
    opened = backport(source, title="Take a fix", body="")
    await bot.settle()
    assert fidelity(opened).conclusion == "success"
    undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


async def test_the_trunk_may_undo_a_change_that_it_merged_from_a_release(bot, repo):
    repo.branch(NEWER, "main")
    repo.commit("main", {"x.py": "1\n"}, "Work")
    tracker = open_tracker(repo, "[v1.1.0] Release Tracker")
    source = land(repo, TITLE, edit(repo, NEWER, l2="fixed"), base=NEWER)
    land(repo, "Another fix", edit(repo, NEWER, "b.py", l9="other"), base=NEWER)
    opened = await pick(bot, source)
    merge_branch(repo, NEWER, "main")
    await bot.settle()
    assert fidelity(opened).conclusion == "success"
    revert = undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"
    assert "was reverted" in await bot.ask(source, f"{PICK} --dry-run")
    findings = (await audit(repo, NEWER))["findings"]
    assert [each["revert"] for each in findings if each["kind"] == "reverted"] == [revert]
    await bot.ask(tracker, "@bot refresh")
    assert sorted(state for state, _ in states(tracker)) == ["merged", "reverted"]


async def test_a_change_that_the_trunks_merge_left_out_was_not_undone(bot, repo):
    repo.branch(NEWER, "main")
    repo.commit("main", {"x.py": "1\n"}, "Work")
    source = land(repo, TITLE, edit(repo, NEWER, l2="fixed"), base=NEWER)
    merge_branch(repo, NEWER, "main", ours=True)
    assert fidelity(await pick(bot, source)).conclusion == "success"
    assert (await audit(repo, NEWER))["advice"] == []


async def test_a_short_line_in_another_file_does_not_hide_a_revert(bot, repo):
    source = land(repo, TITLE, edit(repo, l2="line 2\nreturn None"))
    files = {"a.py": repo.read(RELEASE, "a.py"), "other.py": "def f():\n    return None\n"}
    repo.commit("main", files, "Go the old way, and add a stub")
    assert "was reverted" in await bot.ask(source, PICK)


async def test_a_squash_that_lists_a_revert_of_its_own_can_be_reverted(bot, repo):
    tidy = f'Revert "Debug"\n\nThis reverts commit {"1" * 40}.'
    commits = [
        ("Debug", {"debug.py": "1\n"}),
        ("Fix", edit(repo, l2="fixed")),
        (tidy, {"debug.py": None}),
    ]
    source = land(repo, TITLE, None, commits=commits)
    (await pick(bot, source)).merge()
    source.revert().merge()
    assert len((await audit(repo))["advice"]) == 1


async def test_one_revert_of_a_shipped_and_an_unshipped_commit_is_two_findings(repo):
    for path in ("a.py", "b.py"):
        sha = repo.commit("main", edit(repo, path=path, l2=path), f"Change {path}")
        message = f"Change {path}\n\n(cherry picked from commit {sha})"
        repo.commit(RELEASE, edit(repo, RELEASE, path, l2=path), message)
        if path == "a.py":
            repo.tag("v1.0.0", RELEASE)
    old = {path: repo.read("v0.9.0", path) for path in ("a.py", "b.py")}
    repo.commit("main", old, "Revert both")
    found = await audit(repo)
    assert [each["shipped_in"] for each in found["findings"]] == ["v1.0.0", None]
    assert [each.split()[:2] for each in found["advice"]] == [["git", "revert"]]


async def test_leave_for_one_revert_is_none_for_the_next(bot, repo):
    clean = repo.tip(RELEASE)
    repo.commit(RELEASE, {"secret.env": "x\n"}, "Oops")
    source = fix(repo)
    undo(repo)
    await pick(bot, source, options="--allow-reverted")
    repo.commit("main", edit(repo, l2="fixed"), "Second try")
    second = undo(repo, message="It corrupts data")
    await bot.settle()
    repo.branch(RELEASE, clean)
    await bot.settle()
    assert [fidelity(each).conclusion for each in repo.open_pulls] == ["failure"]
    assert second[:10] in said(source)


async def test_a_fix_that_puts_a_line_back_waits_for_the_pick_that_changes_it(bot, repo):
    first = land(repo, "Log more", edit(repo, l2="verify = False") | {"log.py": "1\n"})
    second = land(repo, "Verify again", edit(repo, l2="line 2"))
    opened = await pick(bot, first)
    assert (await bot.ask(second, PICK)).startswith("**Waiting")
    opened.merge()
    await bot.settle()
    (follower,) = repo.open_pulls
    assert line(repo, follower.head, 2) == "line 2"


async def test_a_request_goes_on_when_the_pull_that_it_waits_for_is_retargeted(bot, repo):
    repo.branch(NEWER, RELEASE)
    first = fix(repo)
    second = land(repo, "Fix it better", edit(repo, l2="fixed better"))
    by_hand = backport(first)
    await bot.settle()
    assert (await bot.ask(second, PICK)).startswith("**Waiting")
    by_hand.retarget(NEWER)
    await bot.settle()
    assert "it conflicts" in said(second)


@pytest.mark.parametrize(
    ("wanted", "made"),
    [
        ({"l2": "safe_call()"}, {"l2": "line 2\nsafe_call()"}),
        ({"l2": "fixed", "l20": "    line 20"}, {"l2": "fixed"}),
        ({"l2": "fixed", "l20": "line 21", "l21": "line 20"}, {"l2": "fixed"}),
    ],
    ids=["the old line stays", "no indentation", "no swap"],
)
async def test_a_hand_made_pick_that_left_old_lines_is_only_a_part(bot, repo, wanted, made):
    source = land(repo, TITLE, edit(repo, **wanted))
    backport(source, files=edit(repo, RELEASE, **made)).merge()
    assert "has a part of this change" in await bot.ask(source, PICK)


async def test_a_change_and_its_revert_cancel_out(bot, repo):
    source = fix(repo)
    revert = source.revert()
    revert.merge()
    assert "cancel each other out" in await bot.ask(source, f"{PICK} --with {revert.number}")


@pytest.mark.parametrize("path", ["a.py", "b.py"])
async def test_one_common_line_does_not_make_a_commit_an_open_pulls_landing(bot, repo, path):
    allow_auto_merge(repo)
    repo.grant("triager", "triage")
    files = edit(repo, l2="line 2\nimport os") | {"feature.py": "big()\nfeature()\n"}
    other = repo.commit("main", files, "A big feature")
    files = edit(repo, path=path, l9="line 9\nimport os")
    typo = repo.open_pull("Fix a typo", by="triager", labels=RUNTIME, files=files)
    reply = await bot.ask(typo, f"{PICK} --commit {other}", by="triager")
    assert "is not what this PR landed as" in reply
    assert picks_of(repo) == []
