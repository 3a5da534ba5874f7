"""Ways past a conflict. Each that is offered is asked for, and must give what was offered."""

from bot.engine.results import Clean, NotInChange
from bot.git.messages import is_altered
from bot.history.branch import Present
from tests.git.project import RELEASE, text

NEWER = "release/1.1"


def kinds(found):
    return [solution.kind for solution in found.solutions]


async def test_a_fix_whose_neighbour_differs_is_adapted(project, plan):
    project.merged(11, {"a": text(l4="feature"), "new": "feature\n"})
    landed = project.merged(12, {"a": text(l4="feature", l5="fixed"), "new": "fixed\n"})

    found = await plan(landed)
    adapted = await plan(landed, adapt=True, push="pick")

    assert sorted(kinds(found)) == ["adapt", "prerequisites"]
    offered = next(each for each in found.solutions if each.kind == "adapt")
    assert offered.tree == adapted.tree == project.release_with({"a": text(l5="fixed")})
    assert (offered.files, offered.additions, offered.deletions) == (1, 1, 1)
    assert offered.altered == adapted.altered
    assert (adapted.altered.left_out, adapted.mismatch) == (("new",), None)
    assert "\n line 3\n-feature\n+line 4\n" in adapted.altered.difference
    message = project.git("log", "-1", "--format=%B", "pick")
    assert message.endswith(
        f"(cherry picked from commit {landed.merge_commit})\n"
        "Altered-pick: adapted to this branch; leaves out new"
    )
    assert is_altered(message)
    project.git("fsck", "--strict")


async def test_a_resolution_on_another_branch_is_reused(project, plan):
    project.git("branch", NEWER)
    project.merged(11, {"a": text(l5="new(x)")})
    landed = project.merged(12, {"a": text(l5="if x:\nnew(x)\ncheck(x)", l6="done")})
    resolved = {"a": text(l5="if x:\nline 5\ncheck(x)", l6="done")}
    origin = f"(cherry picked from commit {landed.merge_commit})"
    pick = project.commit(f"Change 12 (#20)\n\n{origin}", resolved, on=NEWER, author="ann")

    offered = (await plan(landed)).solutions[0]
    reused = await plan(landed, reuse=NEWER)

    assert offered.kind == "reuse"
    assert offered.tree == reused.tree == project.release_with(resolved)
    earlier = reused.altered.reused
    assert (earlier.branch, earlier.commits[0].id, earlier.number) == (NEWER, pick, 20)
    assert reused.commits[0].author.name == "author"
    assert f"{origin}\n" in reused.commits[0].message
    assert "Co-authored-by: ann <ann@example.com>" in reused.commits[0].message
    assert (await plan(landed, reuse="release/9")).declined == "no such branch"


async def test_other_picks_do_not_come_along_with_a_reused_one(project, plan):
    project.git("branch", NEWER)
    project.merged(11, {"a": text(l5="new(x)")})
    landed = project.merged(12, {"a": text(l5="new(x)\ncheck(x)", l6="done")})
    other = project.merged(13, {"b": "other\n"})
    ours, theirs = (f"(cherry picked from commit {e.merge_commit})" for e in (landed, other))
    resolved = {"a": text(l5="line 5\ncheck(x)", l6="done")}
    project.switch("batch", NEWER)
    project.commit(f"Change 13\n\n{theirs}", {"b": "other\n"})
    project.commit(f"Change 12\n\n{ours}", resolved)
    project.switch(NEWER)
    project.git("merge", "--no-ff", "batch", "-m", "Merge pull request #20 from acme/batch")
    project.switch("release/1.2", project.root)
    project.commit(f"Picks (#21)\n\n{ours}\n{theirs}", resolved | {"b": "other\n"})

    assert (await plan(landed, reuse=NEWER)).tree == project.release_with(resolved)
    assert (await plan(landed, reuse="release/1.2")).declined == "no pick there"


async def test_files_are_left_out_as_people_name_them(project, plan):
    project.commit("Pin", {"b": text(l5="pinned")}, on=RELEASE)
    files = {"a": text(l5="fixed"), "b": text(l5="fixed"), "docs/deep/x.md": "x\n"}
    landed = project.merged(12, files)

    found = await plan(landed, without=["./b", "docs/"])

    assert isinstance(found, Clean)
    assert found.tree == project.release_with({"a": text(l5="fixed")})
    assert (found.altered.left_out, found.mismatch) == (("b", "docs/deep/x.md"), None)
    assert await plan(landed, without=["b", "doc"]) == NotInChange(("doc",), tuple(files))
    assert await plan(landed, without=["a", "b", "*.md"]) == Present(None, "all left out")


async def test_tests_without_their_fix_are_no_solution(project, plan):
    project.merged(11, {"feature.py": "wrong\n"})
    landed = project.merged(12, {"feature.py": "right\n", "tests/test_feature.py": "check\n"})
    assert kinds(await plan(landed)) == ["prerequisites"]
    assert (await plan(landed, adapt=True)).declined == "does not fit"


async def test_large_prerequisites_are_called_so(project, plan):
    project.merged(11, {"a": text(l5="new"), "big": text() * 4})
    (solution,) = (await plan(project.merged(12, {"a": text(l5="fixed")}))).solutions
    assert (solution.is_much_larger, solution.files, solution.additions) == (True, 2, 121)
