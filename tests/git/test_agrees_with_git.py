"""Over generated histories, the engine and `git cherry-pick` give the same answer."""

import asyncio
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from bot.engine.apply import check_commit
from bot.engine.results import Clean, Conflict
from bot.git import messages
from bot.git.cache import GitCache
from bot.history.branch import Present
from tests.git.project import RELEASE, Project

FILES = ["a", "dir/b", "dir/c é", "NEWS", "x.lock"]
START = {name: "".join(f"{name} {n}\n" for n in range(8)) for name in FILES} | {
    ".gitattributes": "NEWS merge=union\n*.lock -merge\n",
    "module": ("submodule", "1" * 40),
}
KINDS = ["edit"] * 5 + ["insert", "add", "delete", "rename", "move", "mode", "binary", "link"]
operations = st.tuples(
    st.sampled_from([*KINDS, "submodule", "attributes"]), st.integers(0, 4), st.integers(0, 7)
)
commits = st.lists(operations, min_size=1, max_size=3)
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)


def change(project, label, steps):
    files = {}
    for kind, which, line in steps:
        names = sorted(
            str(path.relative_to(project.path))
            for path in project.path.glob("[!.]*")
            for path in (path, *path.glob("*"))
            if path.is_file() and not path.is_symlink()
        )
        name = names[which % len(names)] if names else "a"
        content = (project.path / name).read_bytes() if names else b""
        rows = content.splitlines(keepends=True)
        new = f"{label} {line}\n".encode()
        if kind == "move":
            for old in (each for each in names if each.startswith("dir/")):
                files |= {old: None, f"{label}-{old}": (project.path / old).read_bytes()}
            continue
        files |= {
            "edit": {name: b"".join([*rows[:line], new, *rows[line + 1 :]])},
            "insert": {name: b"".join([*rows[:line], new, *rows[line:]])},
            "add": {f"dir/new{line % 2}": new},
            "delete": {name: None},
            "rename": {name: None, f"renamed{line % 2}": content + new * (line > 3)},
            "mode": {name: ("755", content)},
            "binary": {name: b"\0" + new},
            "link": {name: ("link", f"nowhere{line}")},
            "submodule": {"module": ("submodule", str(line + 2) * 40)},
            "attributes": {".gitattributes": "a merge=union\n" if line % 2 else "dir/* binary\n"},
        }[kind]
    return project.commit(label, files)


async def ask(project, folder, source, onto):
    async with GitCache(folder, 10**9).open(project.remote) as repo:
        plan = await check_commit(repo, source, onto)
        if isinstance(plan, Clean):
            assert await repo.create_branch("pick", plan.head)
        return plan


@pytest.mark.slow
@settings(seeded, max_examples=30)
@given(st.lists(commits, min_size=1, max_size=3), st.lists(commits, max_size=2))
@example([[("add", 0, 0)]], [[("move", 0, 0)]])
@example([[("move", 0, 0)], [("edit", 3, 1)]], [[("edit", 2, 6)]])
@example([[("submodule", 0, 1)]], [[("submodule", 0, 2)]])
@example([[("rename", 1, 0)]], [[("rename", 1, 1)]])
@example([[("link", 1, 0)]], [[("edit", 1, 1)]])
def test_the_same_tree_or_the_same_conflicts(trunk, release):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"), START)
        source = [change(project, f"trunk{n}", steps) for n, steps in enumerate(trunk)][-1]
        project.switch(RELEASE)
        for n, steps in enumerate(release):
            change(project, f"release{n}", steps)
        onto = project.id()

        plan = asyncio.run(ask(project, Path(folder, "cache"), source, onto))

        keep = ("cherry-pick", "-x", "--keep-redundant-commits")
        if project.run(*keep, source).returncode == 0:
            tree = project.id("HEAD^{tree}")
            if tree == project.id(f"{onto}^{{tree}}"):
                assert isinstance(plan, Present)
            else:
                assert plan.tree == tree
            return
        if isinstance(plan, Present):
            # Git does not notice that the branch made the same change and then built on it.
            assert plan.reason == "picked"
            patches = project.git("show", "-U0", source, plan.commit.id)
            assert (
                len({row[:40] for row in project.git("patch-id", stdin=patches).split("\n")}) == 1
            )
            return
        assert isinstance(plan, Conflict)
        unmerged = project.git("diff", "--name-only", "--diff-filter=U", "-z").split("\0")[:-1]
        # A file that is moved aside is named after its side, and the two name their sides apart.
        assert {p.path.split("~")[0] for p in plan.paths} == {p.split("~")[0] for p in unmerged}
        if plan.prerequisites:
            project.git("reset", "--hard")
            project.git(*keep, *(each.commit.id for each in plan.prerequisites), source)


def test_the_origin_line_goes_where_git_puts_it(project):
    rows = ["", "Prose here.", "Key: value", "Signed-off-by: a <a@b>", " folded", "Two words: no"]

    @settings(seeded, max_examples=40)
    @given(st.lists(st.sampled_from(rows), max_size=6))
    @example(["", "Key: value", "Key: value"])
    @example(["", "Signed-off-by: a <a@b>", *["Prose here."] * 3])
    @example(["", "Signed-off-by: a <a@b>", *["Prose here."] * 4])
    def agrees(body):
        message = "\n".join(["Subject", *body]).rstrip() + "\n"
        sha = project.git("commit-tree", "-p", "HEAD", "HEAD^{tree}", stdin=message)
        project.git("cherry-pick", "-x", "--allow-empty", "--cleanup=verbatim", sha)
        assert (
            messages.with_trailers(message, [f"(cherry picked from commit {sha})"])
            == project.git("log", "-1", "--format=%B") + "\n"
        )

    agrees()
