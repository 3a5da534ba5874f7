import pytest

from bot.engine.results import NoChain
from bot.git import limits
from bot.git.commit import Person
from bot.git.errors import TooLarge
from tests.git.project import RELEASE, text

FIX = {"a": text(l5="fixed")}


def chain(found):
    assert found.prerequisites, found.limit
    return [each.number for each in found.prerequisites]


async def test_the_commit_keeps_its_author_date_and_trailers(project, plan):
    trailers = "Co-authored-by: Ünï <one@example.com>\nCo-authored-by: two <two@example.com>"
    landed = project.merged(12, FIX, message=f"Fix (#12)\n\nWhy.\n\n{trailers}")
    signer = Person("main<tainer>\n", "m@example.com")
    found = await plan(landed, push="pick", sign_off=signer)

    def show(layout, revision="pick"):
        return project.git("log", "-1", f"--format={layout}", revision)

    assert show("%an %ae %aI %s") == show("%an %ae %aI %s", "main")
    assert show("%(trailers:only)") == f"{trailers}\nSigned-off-by: maintainer <m@example.com>"
    assert f"\n(cherry picked from commit {landed.merge_commit})\n" in show("%B")
    assert show("%H %P %cn") == f"{found.head} {project.id(RELEASE)} pickwick[bot]"
    assert (await plan(landed, sign_off=signer)).head == found.head
    project.git("fsck", "--strict")


@pytest.mark.parametrize("folder", ["", "deep/er/"])
async def test_attributes_decide_as_in_git(project, plan, folder):
    locked, notes = f"{folder}x.lock", f"{folder}NEWS"
    attributes = {f"{folder}.gitattributes": "*.lock -merge\nNEWS merge=union\n"}
    project.commit("Attributes", attributes | {locked: text(), notes: "old\n"})
    project.git("branch", "-f", RELEASE)
    first = project.merged(11, {locked: text(l1="trunk")})
    second = project.merged(12, {notes: "old\ntrunk\n"})
    project.commit("Release", {locked: text(l30="release"), notes: "old\nrelease\n"}, on=RELEASE)

    assert [(p.path, p.has_markers) for p in (await plan(first)).paths] == [(locked, False)]
    assert (await plan(second)).tree == project.release_with({notes: "old\nrelease\ntrunk\n"})


async def test_a_file_renamed_and_edited_since_the_cut(project, plan):
    project.commit("Move", {"a": None, "src/z": text(l30="moved"), "b": None, "c": None})
    project.commit("Differ", {"b": "b\n", "c": "c\n"}, on=RELEASE)
    landed = project.merged(12, {"src/z": text(l5="fixed", l30="moved")})
    assert (await plan(landed, push="pick")).tree == project.release_with(FIX)


async def test_a_pinned_line_names_the_commit_that_collides(project, plan):
    project.merged(11, {"a": text(l20="unrelated")})
    landed = project.merged(12, {"a": text(l5="fixed", l20="unrelated")})
    pin = project.commit("Pin", {"a": text(l5="pinned")}, on=RELEASE)
    project.commit("Elsewhere", {"a": "top\n" * 9 + text(l5="pinned")})
    found = await plan(landed)
    assert [(p.path, p.kind, p.has_markers) for p in found.paths] == [("a", "content", True)]
    assert (found.collision.id, found.draft_head) == (pin, None)
    assert (found.on_trunk, found.on_target) == ((), (found.collision,))


async def test_the_chain_is_minimal_and_solves_the_conflict(project, plan):
    first = project.merged(9, {"b": text(l1="one")})
    second = project.merged(10, {"a": text(l5="one\nmore"), "b": text(l1="two")})
    project.merged(11, {"a": text(l5="one\nmore", l20="unrelated")})
    landed = project.merged(12, {"a": text(l5="two\nmore", l20="unrelated")})

    found = await plan(landed)
    assert chain(found) == [9, 10]
    size = found.prerequisites[1]
    assert (size.files, size.additions, size.deletions) == (2, 3, 2)
    assert chain(await plan(landed, with_=[second])) == [9]

    solved = await plan(landed, with_=[second, first.merge_commit[:10], first], push="pick")
    assert [step.number for step in solved.sources] == [9, 10, 12]
    assert solved.tree == project.release_with({"a": text(l5="two\nmore"), "b": text(l1="two")})

    project.commit("Backport", {"b": text(l1="one")}, on=RELEASE)
    assert chain(await plan(landed)) == [10]
    assert [step.number for step in (await plan(landed, with_=[first, second])).sources] == [10, 12]


async def test_a_prerequisite_that_came_by_merge_commit_and_adds_the_file(project, plan):
    project.merged(11, {"new": "one\n"}, method="merge")
    found = await plan(project.merged(12, {"new": "two\n"}))
    assert (found.paths[0].kind, chain(found)) == ("modify/delete", [11])


async def test_a_prerequisite_that_adds_the_file_which_the_pick_moves(project, plan):
    project.merged(11, {"old": text(l1="added")})
    found = await plan(project.merged(12, {"old": None, "new": text(l1="added")}))
    assert (found.paths[0].kind, chain(found)) == ("rename/delete", [11])


async def test_a_reverted_commit_is_never_advised(project, plan):
    bad = project.merged(11, {"a": text(l5="bad")})
    landed = project.merged(12, {"a": text(l5="bad", l6="fixed")})
    project.commit(f"Undo\n\nThis reverts commit {bad.merge_commit}.", {"a": text(l6="fixed")})
    assert (await plan(landed)).limit == NoChain("exhausted")


@pytest.mark.parametrize(
    ("limit", "value", "name"),
    [
        ("CHAIN_LENGTH", 2, "length"),
        ("SEARCH_MERGES", 2, "merges"),
        ("SEARCH_COMMITS", 2, "commits"),
        ("SEARCH_FILES", 0, "files"),
        ("SEARCH_SECONDS", 0, "seconds"),
    ],
)
async def test_the_search_says_which_limit_it_reached(
    project, plan, monkeypatch, limit, value, name
):
    for step in range(3):
        project.commit(f"Step {step}", {"a": text(l5=f"step {step}")})
    monkeypatch.setattr(limits, limit, value)
    found = await plan(project.merged(12, FIX))
    assert found.limit == NoChain(name, value)
    assert [commit.subject for commit in found.on_trunk] == ["Step 2"] * (name != "seconds")


@pytest.mark.parametrize("limit", ["COMMITS_PER_PICK", "MERGED_BLOB_BYTES", "FETCH_BYTES"])
async def test_too_much_is_refused(project, plan, monkeypatch, limit):
    project.propose(12, FIX, {"b": "new\n"}, {"c": "new\n"})
    landed = project.land(12, "rebase")
    project.commit("Release", {"a": text(l20="release")}, on=RELEASE)
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(TooLarge):
        await plan(landed)
