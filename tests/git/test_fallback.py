"""When plain `git fetch` takes over, and when it must not."""

import asyncio
import random
from dataclasses import replace

import pytest
from aiohttp import web

from bot.engine.plan import plan_pick
from bot.git import limits
from bot.git.cache import GitCache
from bot.git.errors import AuthFailed, GitError, TooLarge
from tests.git.project import RELEASE, request, text
from tests.git.server import REFUSALS, serve

FIX = {"a": text(l5="fixed")}
LARGE = {"large": random.Random(0).randbytes(200_000)}


@pytest.fixture
async def server(project):
    async with serve(project, refuses="version 2") as server:
        yield server


async def pick(cache, server, landed):
    async with cache.open(server.remote) as repo:
        plan = await plan_pick(repo, request(landed))
        assert await repo.create_branch(f"pick{landed.number}", plan.head)
    return plan, repo.refusal


@pytest.mark.parametrize("refused", REFUSALS)
async def test_a_pick_is_the_same_whatever_is_refused(project, cache, server, refused):
    server.refuses = refused
    project.commit("Release", {"a": text(l20="release")}, on=RELEASE)
    project.propose(12, FIX, {"b": "more\n"})
    landed = project.land(12, "rebase")
    # So that the PR's commits are the tip of no ref.
    project.commit("Later", {"c": "later\n"})
    project.git("branch", "-D", "rebased")
    plan, refusal = await pick(cache, server, landed)
    assert bool(refusal) == (refused != "nothing")
    assert project.id("pick12") == plan.head
    assert plan.tree == project.release_with({"a": text(l5="fixed", l20="release"), "b": "more\n"})
    async with cache.open(server.remote) as repo:
        assert list(await repo.find_commits(["1" * 40, project.root])) == [project.root]


@pytest.mark.parametrize("status", [401, 403, 404, 408, 429, 500, 503, "a page", "a cut"])
async def test_a_passing_fault_is_no_refusal(project, cache, server, status):
    async def fail(request, body):
        if status == "a cut":
            request.transport.abort()
        if isinstance(status, str):
            return web.Response(text="<html>Back soon</html>", content_type="text/html")
        return web.Response(status=status)

    server.refuses, server.intercept = "nothing", fail
    async with cache.open(server.remote) as repo:
        with pytest.raises(GitError) as caught:
            await repo.tip("main")
        assert type(caught.value) is (AuthFailed if status in (401, 403, 404) else GitError)
        server.intercept = None
        assert await repo.tip("main") == project.root
        assert repo.refusal is None


async def test_a_repository_that_has_moved_is_followed(project, cache, server):
    async def moved(request, body):
        if request.path.startswith("/old"):
            return web.Response(status=301, headers={"Location": request.path_qs[len("/old") :]})

    server.refuses, server.intercept = "nothing", moved
    server.remote = replace(server.remote, url=server.remote.url.replace("/.git", "/old/.git"))
    plan, refusal = await pick(cache, server, project.merged(1, FIX))
    assert (project.id("pick1"), refusal) == (plan.head, None)


async def test_one_outage_page_starts_no_clone(project, cache, server):
    async def once(request, body):
        server.intercept = None
        return web.Response(text="<html>Back soon</html>", content_type="text/html")

    server.refuses, server.intercept = "nothing", once
    async with cache.open(server.remote) as repo:
        assert await repo.tip("main") == project.root
        assert repo.refusal is None


async def test_an_empty_page_is_not_a_repository_without_branches(cache, server):
    async def empty(request, body):
        return web.Response()

    server.intercept = empty
    async with cache.open(server.remote) as repo:
        with pytest.raises(GitError):
            await repo.tip("main")


async def test_the_two_ways_share_a_cache(project, cache, server):
    for number, refused in enumerate(["nothing", "version 2", "nothing", "filters"], 1):
        server.refuses = refused
        plan, refusal = await pick(cache, server, project.merged(number, {f"new{number}": "x\n"}))
        assert bool(refusal) == (refused != "nothing")
        assert plan.tree == project.release_with({f"new{number}": "x\n"})


async def test_files_come_for_trees_that_came_with_a_filter(project, cache, server):
    server.refuses = "nothing"
    async with cache.open(server.remote) as repo:
        await repo.trees([project.root])
        server.refuses = "version 2, with an error"
        blob = project.id("main:a")
        assert await repo.blobs([blob]) == {blob: len(text())}
        assert repo.refusal


async def test_only_the_first_fetch_is_large_also_after_a_restart(project, cache, server, tmp_path):
    project.commit("Add a large file", LARGE)
    first = project.merged(1, FIX)
    await asyncio.gather(
        pick(cache, server, first), pick(cache, server, project.merged(2, {"b": ""}))
    )
    assert 200_000 < server.sent < 300_000
    server.sent = 0
    await pick(GitCache(tmp_path / "cache", 10**9), server, project.merged(3, {"c": ""}))
    assert server.sent < 50_000


@pytest.mark.parametrize("damage", [b"", b"PACK" + bytes(100), None])
async def test_a_damaged_cache_is_fetched_again(project, cache, server, tmp_path, damage):
    await pick(cache, server, project.merged(1, FIX))
    for pack in tmp_path.glob("cache/stores/**/*.pack"):
        pack.unlink()
        if damage is not None:
            pack.write_bytes(damage)
    plan, _ = await pick(cache, server, project.merged(2, {"b": "two\n"}))
    assert plan.tree == project.release_with({"b": "two\n"})


async def test_the_limits_hold(project, cache, server, tmp_path, monkeypatch):
    small = project.commit("Small", FIX)
    large = project.commit("Add a large file", LARGE)
    monkeypatch.setattr(limits, "FETCH_BYTES", 100_000)
    monkeypatch.setattr(limits, "COMMITS_PER_RANGE", 1)
    async with cache.open(server.remote) as repo:
        with pytest.raises(TooLarge, match="bytes"):
            await repo.commit(large)
        assert not list(tmp_path.glob("cache/**/*.pack"))
        with pytest.raises(TooLarge, match="commits"):
            await repo.commits([small])
