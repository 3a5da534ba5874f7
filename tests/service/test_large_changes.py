"""Past a limit, a change is compared by its ids, or is "too large to compare"."""

import asyncio

import pytest

from bot.git import limits
from bot.git.cache import GitCache
from bot.git.commit import Span
from bot.git.diff import edits, patches
from bot.git.errors import TooLarge
from bot.github.events import MAX_READ_BYTES
from tests.git.project import Project
from tests.support import FIDELITY, NONE, PICK, merged, open_tracker, picks_of

RELEASE = "release/1.0"
LONG_LINE = "x" * 999 + "\n"


def numbered(count, name=""):
    return "".join(f"{name}{n}\n" for n in range(count))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def cache(tmp_path):
    return GitCache(tmp_path / "cache", 10**9)


def change(project, files):
    return Span(project.id(), project.commit("Change", files))


@pytest.mark.slow
@pytest.mark.parametrize(
    "junk",
    [
        {"files": {"junk": "a\n" * 1_200_000}},
        {"files": {f"junk{n}": numbered(19_000, f"{n}.") for n in range(3)}},
        {"commits": [("Junk\n\n" + LONG_LINE * 600, {"junk": str(n)}) for n in range(2)]},
    ],
    ids=["one file", "many files", "messages"],
)
async def test_a_strangers_large_backport_is_too_large_to_compare(bot, gh, repo, junk):
    with gh.silent():
        source, tracker = merged(repo), open_tracker(repo)
    title = f"Backport #{source.number}"
    large = repo.open_pull(title, base=RELEASE, fork=True, by="stranger", **junk)
    small = repo.open_pull(title, base=RELEASE, files={"app.py": "x = 2\n"})
    await bot.settle()
    run = repo.check(large.head_sha, FIDELITY)
    assert (run.conclusion, run.title) == ("neutral", "Too large to compare")
    assert f"| #{source.number} | #{small.number} |" in tracker.bot_comments[-1].body


@pytest.mark.slow
async def test_a_large_file_does_not_keep_a_pick_from_being_exact(bot, gh, repo):
    with gh.silent():
        for branch, last in (("main", "trunk"), (RELEASE, "release")):
            repo.commit(branch, {"app.py": f"x = 1\n\n\n{last}\n"})
        files = {"app.py": "x = 2\n\n\ntrunk\n", "table": numbered(limits.PATCH_LINES + 1)}
        source = merged(repo, files=files)
    await bot.ask(source, PICK)
    (pick,) = picks_of(repo)
    pick.push({}, "Run the checks again", by="maintainer")
    await bot.settle()
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"


async def test_only_the_files_past_a_limit_are_compared_by_id(project, cache):
    endless = "a\n" * (limits.FILE_LINES + 1)
    project.commit("Before", {"endless": endless, "long": LONG_LINE * 3000})
    span = change(
        project,
        {
            "endless": endless + "b\n",
            "long": "first\n" + LONG_LINE * 3000,
            "many": numbered(limits.PATCH_LINES + 1),
            "wide": "x" * (limits.PATCH_BYTES - 9),
            "zero": "diff --git a/0000 b/0000\n",
        },
    )
    async with cache.open(project.remote) as repo:
        (patch,) = await patches(repo, [span])
    assert {path: file.lines for path, file in patch.items() if not file.is_too_large} == {
        "long": [b"+first"],
        "zero": [b"+mode 100644", b"+diff --git a/0000 b/0000"],
    }
    assert patch["many"].lines[-1] == f"+content {project.id('HEAD:many')}".encode()


@pytest.mark.slow
async def test_one_comparison_holds_only_so_much(project, cache):
    span = change(project, {f"{n}": f"{n}{'x' * 2_000_000}" for n in range(28)} | {"small": "1\n"})
    async with cache.open(project.remote) as repo:
        (patch,) = await patches(repo, [span])
    assert sum(file.size for file in patch.values()) < limits.COMPARISON_BYTES + limits.PATCH_BYTES
    assert (patch["small"].is_too_large, sum(f.is_too_large for f in patch.values())) == (False, 2)


@pytest.mark.slow
async def test_large_comparisons_take_turns_and_small_ones_do_not_wait(project, cache):
    small = change(project, {"small": "1\n"})
    large = change(project, {f"{n}": f"{n}{'x' * 2_000_000}" for n in range(7)})
    async with cache.open(project.remote) as second:
        async with cache.open(project.remote) as first, cache.open(project.remote) as third:
            expected = await patches(first, [large])
            waiting = asyncio.create_task(patches(second, [large]))
            while second.workspace.memory.size <= limits.SHARE_BYTES:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            assert (await patches(third, [small]))[0]["small"].hunks
            assert not waiting.done()
        assert await waiting == expected


async def test_a_change_with_too_many_files_is_refused(project, cache):
    span = change(project, dict.fromkeys("abc", "1\n"))
    async with cache.open(project.remote) as repo:
        # The second time, it has been read already.
        for _ in range(2):
            with pytest.raises(TooLarge, match="more than 2 files"):
                await edits(repo, [span], max_paths=2)
            assert len((await edits(repo, [span], max_paths=3))[0]) == 3


async def test_a_huge_message_keeps_its_subject_and_its_trailers(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    trailer = "Co-authored-by: One <one@example.com>"
    pull.merge("squash", message=f"Fix it\n\n{LONG_LINE * 200}\n{trailer}")
    await bot.ask(pull, PICK)
    message = repo.git("log", "-1", "--format=%B", picks_of(repo)[0].head_sha)
    assert message.startswith("Fix it\n\n")
    assert f"\n\n{trailer}\n(cherry picked" in message
    assert len(message) < limits.COMMIT_BYTES


async def test_a_revert_counts_in_a_push_that_is_too_large_to_read(bot, repo):
    await bot.ask(merged(repo), PICK)
    (pick,) = picks_of(repo)
    repo.commit("main", {"app.py": "x = 1\n"}, "Undo\n\n" + "x" * MAX_READ_BYTES)
    await bot.settle()
    assert repo.check(pick.head_sha, FIDELITY).title == "Its source was reverted"


@pytest.mark.slow
async def test_a_revert_is_found_in_a_file_that_has_grown_too_much_to_compare(bot, gh, repo):
    half = numbered(limits.PATCH_LINES * 2 // 3)
    with gh.silent():
        source = merged(repo)
        revert = repo.commit("main", {"app.py": "x = 1\n"}, "Tidy up")
        for times in (1, 2):
            repo.commit("main", {"app.py": "x = 1\n" + half * times}, "Grow")
    assert revert[:10] in await bot.ask(source, PICK)
    assert picks_of(repo) == []
