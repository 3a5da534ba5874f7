import pytest

from bot.engine.fidelity import FidelityRequest, check_fidelity
from bot.engine.results import Differs, NotOnTrunk, Same, Unresolved
from tests.git.project import RELEASE, WIDGETS, text

FIX = {"a": text(l5="fixed")}


@pytest.fixture
def check(project, cache):
    async def check(*sources, unmarked=None):
        async with cache.open(project.remote) as repo:
            request = FidelityRequest(
                head=project.id("pick"),
                base_branch=RELEASE,
                project=WIDGETS,
                sources=sources,
                unmarked=unmarked or {},
            )
            return (await check_fidelity(repo, request)).fidelity

    return check


def by_hand(project, files):
    project.switch("pick", RELEASE)
    return project.commit("By hand", files)


async def test_a_pick_stays_the_same_when_its_base_is_merged_in(project, plan, check):
    landed = project.merged(12, FIX)
    project.commit("Shift", {"a": "top\n" + text(l7="context")}, on=RELEASE)
    await plan(landed, push="pick")
    project.commit("Later", {"a": "top\n" + text(l7="context", l20="later"), "b": "later\n"})
    assert isinstance(await check(landed), Same)
    project.switch("pick")
    project.git("merge", RELEASE)
    assert isinstance(await check(landed.merge_commit[:10]), Same)


@pytest.mark.parametrize(
    ("files", "shown"),
    [
        ({"a": text(l5="line 5\nguard ")}, "+guard "),
        ({"a": text(l5="line 5\nguard\r")}, "+guard␍"),
        ({"a": text(l20="line 20\nguard")}, "-guard"),
        ({"a": ("755", text(l5="line 5\nguard"))}, "100755"),
        ({"a": text(l5="line 5\nguard"), "blob": b"\0"}, "blob"),
        ({}, "-guard"),
    ],
)
async def test_any_other_change_differs(project, check, files, shown):
    landed = project.merged(12, {"a": text(l5="line 5\nguard")})
    by_hand(project, files)
    found = await check(landed)
    assert isinstance(found, Differs)
    assert shown in found.difference


async def test_a_conflict_resolved_by_hand_is_judged_by_its_edits(project, check):
    first = project.merged(11, {"a": text(l5="first")})
    second = project.merged(12, FIX)
    project.commit("Pin", {"a": text(l6="pinned")}, on=RELEASE)
    by_hand(project, {"a": text(l5="first", l6="pinned")})
    assert isinstance(await check(first), Same)
    by_hand(project, {"a": text(l5="fixed", l6="pinned")})
    assert isinstance(await check(second, first), Same)
    by_hand(project, {"a": text(l5="first")})
    assert "-pinned" in (await check(first)).difference


async def test_a_draft_is_unresolved_until_every_path_is_dealt_with(project, plan, check):
    project.commit("Image", {"image": b"\0old"})
    project.git("branch", "-f", RELEASE)
    landed = project.merged(12, FIX | {"b": text(l1="edited"), "image": b"\0trunk"})
    project.commit("Pin", {"a": text(l5="pinned"), "b": None, "image": b"\0release"}, on=RELEASE)
    draft = await plan(landed, draft=True, push="pick")
    assert [each.kind for each in draft.paths] == ["content", "modify/delete", "binary"]

    assert await check(landed, unmarked=draft.unmarked) == Unresolved(("a", "b", "image"))
    project.commit("Resolve", FIX | {"b": None}, on="pick")
    assert await check(landed, unmarked=draft.unmarked) == Unresolved(("image",))
    assert isinstance(await check(landed), Differs)


async def test_a_path_that_is_not_utf8_is_spelt_out(project, plan, check):
    landed = project.merged(12, {"caf\udce9": b"\0trunk"})
    project.commit("Clash", {"caf\udce9": b"\0release"}, on=RELEASE)
    draft = await plan(landed, draft=True, push="pick")
    assert await check(landed, unmarked=draft.unmarked) == Unresolved(("caf\\xe9",))


async def test_markers_that_the_source_adds_are_content(project, plan, check):
    landed = project.merged(12, {"guide": "<<<<<<< ours\n=======\n>>>>>>> theirs\n"})
    await plan(landed, push="pick")
    assert isinstance(await check(landed), Same)


async def test_the_source_must_stand_on_the_trunk(project, check):
    landed = project.merged(12, FIX)
    own = by_hand(project, FIX)
    assert isinstance(await check(own), NotOnTrunk)
    assert isinstance(await check(project.propose(13, {"b": "open\n"})), NotOnTrunk)
    revert = project.revert(landed.merge_commit)
    assert (await check(landed)).revert.id == revert


@pytest.mark.parametrize(("line", "verdict"), [(5, Same), (20, Differs)])
async def test_a_conflict_must_be_resolved_in_its_place(project, check, line, verdict):
    landed = project.merged(12, {"a": text(l5="line 5\nguard")})
    project.commit("Pin", {"a": "top\n" * 3 + text(l6="pinned")}, on=RELEASE)
    guard = {f"l{line}": f"line {line}\nguard"}
    by_hand(project, {"a": "top\n" * 3 + text(l6="pinned", **guard)})
    assert isinstance(await check(landed), verdict)


async def test_an_altered_pick_is_never_the_same(project, plan, check):
    project.merged(11, {"a": text(l4="feature")})
    landed = project.merged(12, {"a": text(l4="feature", l5="fixed")})
    await plan(landed, adapt=True, push="pick")
    found = await check(landed)
    assert found == Differs(found.sources, "", ("adapted to this branch",))
