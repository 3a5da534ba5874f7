from dataclasses import replace

import pytest

from bot.engine.results import Clean
from bot.git.local import open_local
from bot.history.landing import Ambiguous, NotLanded
from bot.history.sources import BadCommit, NoSuchBranch, Reverted, SourceFinder
from tests.git.project import RELEASE, URL, WIDGETS, text

THREE = ({"a": text(l1="one")}, {"new": "new\n"}, {"a": text(l1="one", l9="nine")})
ALL = {"a": text(l1="one", l9="nine"), "new": "new\n"}
FIX = {"a": text(l5="fixed")}


def sources(plan):
    assert isinstance(plan, Clean), plan
    return [step.commit.id for step in plan.sources]


@pytest.mark.parametrize("merges_main", [False, True])
@pytest.mark.parametrize(("method", "count"), [("squash", 1), ("rebase", 3), ("merge", 1)])
async def test_exactly_the_change_and_none_of_its_neighbours(
    project, plan, method, count, merges_main
):
    opened = project.propose(12, *THREE)
    project.merged(11, {"b": text(l1="neighbour"), "a": text(l25="neighbour")})
    if merges_main:
        project.switch("pr12")
        project.git("merge", "main")
    # The base that GitHub reports may be the one from when the pull request was opened.
    landed = replace(project.land(12, method), base_sha=opened.base_sha)
    project.merged(13, {"c": text(l1="neighbour")})

    found = await plan(landed)

    assert len(sources(found)) == count
    assert found.tree == project.release_with(ALL)


async def test_a_commit_that_the_rebase_dropped_is_not_made_up_for(project, plan):
    project.propose(12, *THREE)
    project.merged(11, {"new": "new\n"})
    found = await plan(project.land(12, "rebase"))
    assert [step.commit.subject for step in found.sources] == ["Part 1 of 12", "Part 3 of 12"]
    assert found.tree == project.release_with({"a": ALL["a"]})


@pytest.mark.parametrize("stale", [False, True])
async def test_a_stacked_rebase_leaves_out_the_pull_request_below(project, plan, stale):
    project.propose(11, {"b": text(l1="below")})
    project.propose(12, *THREE, base="pr11")
    project.land(11, "rebase")
    landed = project.land(12, "rebase")
    found = await plan(replace(landed, base_sha=project.root) if stale else landed)
    assert found.tree == project.release_with(ALL)


async def test_a_rebase_that_rewrote_messages_is_taken_whole(project, plan):
    opened = project.propose(12, *THREE)
    project.switch("main")
    for index, files in enumerate(THREE):
        last = project.commit(f"Queued {index} (#12)", files, author="queue")
    assert len(sources(await plan(replace(opened, merge_commit=last)))) == 3


@pytest.mark.parametrize("message", ["Change (#12)", "No number", "Part 3 of 12"])
async def test_a_squash_of_which_part_had_landed(project, plan, message):
    project.propose(12, *THREE)
    project.merged(11, {"new": "new\n"})
    landed = project.land(12, message=message)
    assert sources(await plan(landed)) == [landed.merge_commit]


async def test_a_fast_forward(project, plan):
    project.merged(11, {"b": text(l1="neighbour")})
    project.propose(12, *THREE)
    assert (await plan(project.land(12, "fast-forward"))).tree == project.release_with(ALL)


async def test_merged_by_way_of_other_work_is_not_guessed(project, plan):
    below = project.propose(11, FIX)
    project.propose(12, {"b": "more\n"}, base="pr11")
    cover = project.land(12, "merge").merge_commit
    found = await plan(replace(below, merge_commit=cover))
    assert (found.reason, [each.id for each in found.candidates]) == ("other work", [cover])


@pytest.mark.parametrize(
    "trailer",
    [
        f"Pull Request resolved: {URL}/12",
        f"Pull Request resolved:\n{URL}/12",
        f"Pull-Request: {URL}/12",
        "Pull-Request-resolved: #12",
        "Closes #12",
    ],
)
async def test_closed_by_a_pushed_commit(project, plan, trailer):
    closed = project.propose(12, *THREE)
    project.commit("Nearby", {"a": text(l11="near")}, on="main")
    landed = project.commit(
        f"Land\n\n{trailer}", ALL | {"a": text(l1="one", l9="nine", l11="near")}
    )
    project.commit(f"Other\n\nPull Request resolved: {URL}/120", {"b": "other\n"})
    assert sources(await plan(closed)) == [landed]


async def test_the_closing_commit_needs_no_trailer(project, plan):
    closed = project.propose(12, FIX)
    landed = project.commit("Land", FIX, on="main")
    assert await plan(closed) == NotLanded(12)
    assert sources(await plan(replace(closed, closing_commit=landed))) == [landed]


@pytest.mark.parametrize("marked", [(0, 1, 2), (2,)])
async def test_several_pushed_commits_are_taken_together(project, plan, marked):
    closed = project.propose(12, *THREE)
    project.commit("Nearby", {"b": "other\n"}, on="main")
    for index in range(3):
        project.git("cherry-pick", f"pr12~{2 - index}")
        if index in marked:
            project.git("commit", "--amend", "--trailer", f"Pull-Request: {URL}/12")
    assert (await plan(closed)).tree == project.release_with(ALL)


@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_a_stacked_pull_request_that_landed_through_another(project, plan, method):
    project.switch("gh/author/3/base", "main")
    project.commit("Below", {"b": text(l1="below")})
    stacked = project.merged(12, FIX, base="gh/author/3/base", method=method)
    landed = project.commit(f"Fix (#15)\n\nghstack PR number: {URL}/12 by\n@author", FIX, on="main")
    (step,) = (await plan(stacked)).sources
    assert (step.commit.id, step.number, step.through) == (landed, 12, 15)


@pytest.mark.parametrize(
    "rival", [{"a": text(l5="other")}, {"a": text(l5="fixed ")}, FIX | {"b": "smuggled\n"}, {}]
)
async def test_a_claim_with_another_change_is_shown_and_can_be_chosen(project, plan, rival):
    closed = project.propose(12, FIX)
    sha = project.commit("Rival (#13)\n\nCloses #12", rival, on="main")
    found = await plan(replace(closed, closing_commit=sha))
    assert (found.reason, [each.id for each in found.candidates]) == ("different change", [sha])
    if rival:
        assert sources(await plan(closed, commit=sha[:8].upper())) == [sha]


async def test_the_same_line_in_another_place_is_another_change(project, plan):
    closed = project.propose(12, {"a": text(l5="line 5\nguard")})
    project.commit("Rival\n\nCloses #12", {"a": text(l20="line 20\nguard")}, on="main")
    assert isinstance(await plan(closed), Ambiguous)


async def test_only_the_trunk_and_release_branches_are_trusted(project, plan):
    project.git("branch", "feature")
    elsewhere = project.merged(12, FIX, base="feature", message=f"Fix\n\nPull-Request: {URL}/12")
    assert await plan(elsewhere) == NotLanded(12)
    assert await plan(replace(elsewhere, merge_commit="1" * 40)) == NotLanded(12)
    for sha in (elsewhere.merge_commit, elsewhere.merge_commit[:9], "1" * 40):
        assert await plan(elsewhere, commit=sha) == BadCommit(sha, "unreachable")
        assert await plan(project.proposal(12), unmerged=True, with_=[sha]) == BadCommit(
            sha, "unreachable"
        )
    project.git("tag", "-a", "-m", "Tag", "v1", "main")
    for sha in map(project.id, ("v1", "main^{tree}", "main:a", "feature^{tree}")):
        assert await plan(elsewhere, commit=sha) == BadCommit(sha, "unreachable")
    assert await plan(elsewhere, commit="--all") == BadCommit("--all", "malformed")


async def test_a_source_on_another_release_branch(project, plan):
    project.git("branch", "release/1.1")
    landed = project.merged(12, FIX, base="release/1.1")
    assert sources(await plan(landed)) == [landed.merge_commit]
    short = landed.merge_commit[:7]
    assert sources(await plan(project.propose(13, FIX), commit=short)) == [landed.merge_commit]
    assert (await plan(landed, onto="release/1.1")).commit.id == landed.merge_commit


async def test_a_missing_branch_lists_the_release_branches(project, plan):
    landed = project.merged(12, FIX)
    for name in ("release/1", "-x\ny"):
        assert await plan(landed, onto=name) == NoSuchBranch(name, (RELEASE,))


async def test_an_open_pull_request_can_be_tried(project, plan):
    opened = project.propose(12, *THREE)
    project.merged(11, {"b": "neighbour\n"})
    project.switch("pr12")
    project.git("merge", "main")
    opened = replace(opened, head=project.id())
    assert (await plan(opened, unmerged=True)).tree == project.release_with(ALL)


@pytest.mark.parametrize(
    "wording", [None, "Undo (#13)\n\nReverts acme/widgets#12", 'Revert "Change 12 (#12)" (#13)']
)
async def test_reverted_then_restored_then_reverted(project, plan, wording):
    landed = project.merged(12, FIX)
    revert = project.revert(landed.merge_commit, wording)
    for found in (await plan(landed), await plan(landed, commit=landed.merge_commit)):
        assert isinstance(found, Reverted)
        assert (found.source.id, found.revert.id) == (landed.merge_commit, revert)
    restored = project.revert(revert)
    assert sources(await plan(landed)) == [restored]
    again = project.revert(restored)
    assert (await plan(landed)).revert.id == again


@pytest.mark.parametrize("method", ["squash", "rebase", "merge"])
async def test_a_squashed_revert_that_kept_only_the_title(project, plan, method):
    project.propose(12, FIX, {"new": "new\n"})
    landed = project.land(12, method)
    revert = project.commit('Revert "Change 12" (#13)', {"a": text(), "new": None})
    assert (await plan(landed)).revert.id == revert
    if method == "merge":
        assert (await plan(landed, commit=landed.merge_commit)).revert.id == revert


async def test_the_newest_landing_of_a_trailer_is_picked(project, plan):
    closed = project.propose(12, FIX)
    message = f"Fix\n\nPull Request resolved: {URL}/12"
    project.revert(project.commit(message, FIX, on="main"))
    assert isinstance(await plan(closed), Reverted)
    again = project.commit(message, FIX)
    assert sources(await plan(closed)) == [again]


async def test_a_second_landing_after_a_revert_without_words_is_picked(project, plan):
    closed = project.propose(12, FIX)
    project.commit("Fix\n\nCloses #12", FIX, on="main")
    project.commit("Tidy", {"a": text()})
    second = project.commit("Fix\n\nCloses #12", FIX)
    assert sources(await plan(closed)) == [second]


async def test_two_landings_with_no_revert_between_are_listed(project, plan):
    closed = project.propose(12, FIX)
    first = project.commit("Fix\n\nCloses #12", FIX, on="main")
    project.commit("Move it", {"a": text(), "b": FIX["a"]})
    second = project.commit("Fix\n\nCloses #12", FIX)
    assert [each.id for each in (await plan(closed)).candidates] == [first, second]


async def test_a_reland_with_another_change_needs_a_person(project, plan):
    landed = project.merged(12, FIX)
    project.revert(landed.merge_commit)
    better = project.commit('Reland "Change 12" (#14)', {"a": text(l5="fixed properly")})
    found = await plan(landed)
    assert (found.reason, found.candidates[0].id) == ("relanded differently", better)
    assert sources(await plan(landed, commit=better)) == [better]


@pytest.mark.parametrize(("method", "part"), [("rebase", "main~1"), ("merge", "pr12~1")])
async def test_reverting_one_of_its_commits_stops_the_pick(project, plan, method, part):
    project.propose(12, *THREE)
    landed = project.land(12, method)
    revert = project.revert(part)
    assert (await plan(landed)).revert.id == revert
    project.revert(revert)
    assert (await plan(landed)).tree == project.release_with(ALL)


async def test_a_landing_is_found_in_a_local_clone(project):
    landed = project.merged(12, FIX)
    async with open_local(project.path) as repo:
        found = await SourceFinder(repo, WIDGETS, await repo.tips("main")).landing(landed)
    assert ([each.id for each in found.commits], found.branch) == ([landed.merge_commit], "main")


async def test_a_detour_within_a_rebase_takes_nothing_from_the_target(project, plan):
    project.commit("Pin", {"b": text(l1="pinned")}, on=RELEASE)
    project.propose(12, {"b": text(l1="pinned")}, FIX, {"b": text()})
    found = await plan(project.land(12, "rebase"))
    assert found.tree == project.release_with(FIX)
