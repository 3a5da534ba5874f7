import pytest

from bot.engine.results import Clean, Conflict
from bot.history.branch import Present
from tests.git.project import RELEASE, text

FIX = {"a": text(l5="fixed")}


def summary(found):
    assert isinstance(found, Present), found
    return found.reason, found.commit and found.commit.id


@pytest.mark.parametrize("built_on", [False, True])
async def test_landed_before_the_cut(project, plan, built_on):
    landed = project.merged(12, FIX)
    project.commit("Later", {"a": text(l5="fixed again")} if built_on else {})
    project.git("branch", "-f", RELEASE)
    project.commit("After the cut", {"b": "new\n"})
    assert summary(await plan(landed)) == ("before the cut", landed.merge_commit)


@pytest.mark.parametrize("built_on", [False, True])
async def test_picked_by_hand_with_no_trace_in_the_message(project, plan, built_on):
    landed = project.merged(12, FIX)
    copy = project.commit("Backport", FIX, on=RELEASE)
    project.commit("Later", {"a": text(l5="fixed again")} if built_on else {})
    assert summary(await plan(landed)) == ("picked", copy)


async def test_a_pick_with_other_lines_is_named_but_is_not_the_change(project, plan):
    landed = project.merged(12, FIX)
    message = f"Fix\n\n(cherry picked from commit\n{landed.merge_commit})"
    copy = project.commit(message, {"a": text(l5="adapted")}, on=RELEASE)
    partly = (await plan(landed)).partly
    assert (partly.commit.id, partly.missing) == (copy, ("a",))


async def test_a_title_alone_proves_nothing(project, plan):
    landed = project.merged(12, FIX)
    project.commit("Change 12 (#12)", {"a": text(l5="something else")}, on=RELEASE)
    assert isinstance(await plan(landed), Conflict)


async def test_lines_that_a_pick_put_elsewhere_are_not_added_twice(project, plan):
    landed = project.merged(12, {"a": text(l5="line 5\nguard")})
    message = f"Fix\n\n(cherry picked from commit {landed.merge_commit})"
    copy = project.commit(message, {"a": text(l20="line 20\nguard")}, on=RELEASE)
    assert summary(await plan(landed)) == ("picked", copy)


async def test_a_pick_that_left_something_out_is_completed(project, plan):
    landed = project.merged(12, FIX | {"b": "more\n"})
    project.commit(f"Fix\n\n(cherry picked from commit {landed.merge_commit})", FIX, on=RELEASE)
    assert (await plan(landed)).tree == project.release_with({"b": "more\n"})


async def test_inside_a_larger_commit(project, plan):
    landed = project.merged(12, FIX)
    project.commit("Many fixes", FIX | {"b": "more\n"}, on=RELEASE)
    assert summary(await plan(landed)) == ("no change", None)


@pytest.mark.parametrize("wording", [None, "Tidy up"])
@pytest.mark.parametrize("inherited", [False, True])
async def test_undone_on_the_branch_is_picked_again(project, plan, wording, inherited):
    landed = project.merged(12, FIX)
    project.switch(RELEASE)
    project.git("cherry-pick", "--ff" if inherited else "-x", landed.merge_commit)
    project.revert("HEAD", wording, on=RELEASE)
    assert (await plan(landed)).tree == project.release_with(FIX)


async def test_a_rebase_that_was_picked_in_part_or_squashed(project, plan):
    project.propose(12, {"a": text(l5="first")}, FIX)
    landed = project.land(12, "rebase")
    project.commit("Half", {"a": text(l5="first")}, on=RELEASE)
    found = await plan(landed)
    assert isinstance(found, Clean)
    assert [step.commit.id for step in found.sources] == [landed.merge_commit]
    project.switch(RELEASE, project.root)
    copy = project.commit("Squashed", FIX)
    assert summary(await plan(landed)) == ("picked", copy)


async def test_the_same_line_elsewhere_does_not_hide_a_conflict(project, plan):
    project.commit("Pin", {"a": text(l5="pinned")}, on=RELEASE)
    project.commit("Another guard", {"a": text(l5="pinned", l20="line 20\nguard")})
    assert isinstance(await plan(project.merged(12, {"a": text(l5="line 5\nguard")})), Conflict)


@pytest.mark.parametrize("inherited", [False, True])
async def test_undone_without_a_word_and_then_edited(project, plan, inherited):
    landed = project.merged(12, FIX)
    project.switch(RELEASE)
    project.git("cherry-pick", "--ff" if inherited else "-x", landed.merge_commit)
    project.commit("Tidy up", {"a": text()})
    project.commit("Pin", {"a": text(l5="pinned")})
    assert isinstance(await plan(landed), Conflict)


@pytest.mark.parametrize(("side", "outcome"), [("ours", Conflict), ("theirs", Present)])
async def test_a_merge_of_the_trunk_may_have_left_it_out(project, plan, side, outcome):
    landed = project.merged(12, FIX)
    project.commit("Later", {"a": text(l5="fixed again", l20="later")})
    project.commit("Pin", {"a": text(l5="pinned")}, on=RELEASE)
    project.git("merge", "-X", side, "main")
    assert isinstance(await plan(landed), outcome)


async def test_what_an_earlier_source_takes_away_is_put_back(project, plan):
    project.merged(10, FIX)
    project.commit("Backport", FIX, on=RELEASE)
    rework = project.merged(11, {"a": text(), "b": "reworked\n"})
    found = await plan(project.merged(12, FIX), with_=[rework])
    assert found.tree == project.release_with({"b": "reworked\n"})
