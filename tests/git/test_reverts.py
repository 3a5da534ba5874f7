"""Reverts that the messages miss, and those that they make up."""

import pytest

from bot.engine.results import Clean
from bot.history.landing import Ambiguous
from bot.history.sources import Reverted
from tests.git.project import text

FIX = {"a": text(l5="fixed"), "new": "new\n"}
UNDO = {"a": text(), "new": None}


@pytest.mark.parametrize(
    ("message", "also"), [("Fix the build", {}), ("Roll back this week's work", {"b": "more\n"})]
)
async def test_undone_without_being_named(project, plan, message, also):
    landed = project.merged(12, FIX | {"c": text(l5="fixed")})
    undo = project.commit(message, UNDO | {"c": text()} | also)
    project.commit("Later", {"c": text(l5="later")})
    found = await plan(landed)
    assert isinstance(found, Reverted)
    assert (found.source.id, found.revert.id) == (landed.merge_commit, undo)
    project.commit('Reland "Change 12" (#14)', {"new": "better\n"})
    assert isinstance(await plan(landed), Ambiguous)


async def test_code_that_was_moved_is_not_undone(project, plan):
    landed = project.merged(12, FIX)
    project.commit("Move", UNDO | {"b": text(l5="fixed"), "newer": "new\n"})
    assert (await plan(landed)).tree == project.release_with(FIX)


async def test_a_revert_that_left_the_change_in_place_is_of_something_else(project, plan):
    namesake = project.commit("Change 12", {"b": "earlier\n"})
    landed = project.merged(12, FIX)
    project.revert(namesake)
    project.commit(f"Try and retry\n\nThis reverts commit {landed.merge_commit}.", {"c": "c\n"})
    assert (await plan(landed)).tree == project.release_with(FIX)


async def test_reverting_the_merge_that_brought_it_stops_the_pick(project, plan):
    project.switch("pr20", "main")
    project.commit("Feature", {"b": "feature\n"})
    landed = project.merged(12, FIX, base="pr20")
    project.land(20, "merge")
    project.commit("Shift", {"a": "top\n" + FIX["a"]})
    project.git("revert", "-m", "1", "main~1")
    revert = project.id()
    found = await plan(landed)
    assert isinstance(found, Reverted)
    assert found.revert.id == revert
    project.revert(revert)
    assert isinstance(await plan(landed), Clean)
