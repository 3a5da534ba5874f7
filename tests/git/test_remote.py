import asyncio
import random
import re
import shutil
from dataclasses import replace

import pytest
from aiohttp import web

from bot.engine.plan import plan_pick
from bot.git import limits
from bot.git.cache import GitCache
from bot.git.compare import patch_id
from bot.git.diff import patches
from bot.git.errors import AuthFailed, GitError, PushRefused
from tests.git.project import RELEASE, request, text
from tests.git.server import BASIC, TOKEN, serve

FIX = {"a": text(l5="fixed")}
UNKNOWN = "1" * 40


@pytest.fixture(params=["nothing", "version 2"])
async def server(request, project):
    """Each test runs once on partial fetches, and once on plain `git fetch`."""
    async with serve(project, refuses=request.param) as server:
        yield server


async def test_a_pick_over_http_in_few_requests_leaves_no_token(project, cache, server, tmp_path):
    project.commit("Release", {"a": text(l20="release")}, on=RELEASE)
    for number, files in enumerate([FIX, {"a": text(l5="fixed", l9="nine")}]):
        landed = project.merged(number + 1, files)
        server.requests.clear()
        async with cache.open(server.remote) as repo:
            plan = await plan_pick(repo, request(landed))
            assert await repo.create_branch(f"pick{number}", plan.head)
            written = b"".join(f.read_bytes() for f in tmp_path.glob("cache/**/*") if f.is_file())
        assert project.id(f"pick{number}") == plan.head
        assert TOKEN.encode() not in written
        assert BASIC.encode() not in written
    assert len(server.requests) <= (10 if server.refuses == "nothing" else 16)
    assert bool(repo.refusal) == (server.refuses != "nothing")
    assert TOKEN not in repr(server.remote)


@pytest.mark.parametrize("ignored", [rb"....have \w+\n", rb"....(ref-prefix|filter) \S+\n"])
async def test_a_server_that_sends_more_than_was_asked(project, cache, server, ignored):
    server.rewrite = lambda body: re.sub(ignored, b"", body)
    project.commit("Release", {"a": text(l20="release")}, on=RELEASE)
    project.propose(12, FIX, {"b": "more\n"})
    landed = project.land(12, "rebase")
    async with cache.open(server.remote) as repo:
        plan = await plan_pick(repo, request(landed))
        assert await repo.merge_base(plan.onto, landed.merge_commit) == project.root
    assert plan.tree == project.release_with({"a": text(l5="fixed", l20="release"), "b": "more\n"})


async def test_a_renamed_repository_is_followed(project, cache, server):
    async def redirect(request, body):
        if request.path.startswith("/old"):
            return web.Response(status=301, headers={"Location": request.path_qs[len("/old") :]})
        return None

    server.intercept = redirect
    landed = project.merged(12, FIX)
    old = replace(server.remote, url=server.remote.url.replace("/.git", "/old/.git"))
    async with cache.open(old) as repo:
        plan = await plan_pick(repo, request(landed))
        assert await repo.create_branch("pick", plan.head)
    assert project.id("pick") == plan.head


@pytest.mark.parametrize("folder", ["cache", "cache/stores"])
async def test_a_cache_that_is_deleted_during_a_fetch(project, cache, server, tmp_path, folder):
    async def delete(request, body):
        if b"deepen" in body or (b"want " in body and server.refuses != "nothing"):
            server.intercept = None
            shutil.rmtree(tmp_path / folder, ignore_errors=True)

    server.intercept = delete
    landed = project.merged(12, FIX)
    async with cache.open(server.remote) as repo:
        plan = await plan_pick(repo, request(landed))
        assert await repo.create_branch("pick", plan.head)
    assert (server.intercept, plan.tree) == (None, project.id("main^{tree}"))


async def test_a_wrong_token(project, cache, server):
    async with cache.open(replace(server.remote, token="expired")) as repo:
        with pytest.raises(AuthFailed):
            await repo.tip("main")
        with pytest.raises(AuthFailed):
            await repo.delete_branch(RELEASE, project.root)


async def test_a_server_error_is_worth_a_retry_and_hides_the_token(project, cache, server):
    async def fail(request, body):
        return web.Response(status=502, text=f"{TOKEN} {BASIC}")

    server.intercept = fail
    async with cache.open(server.remote) as repo:
        with pytest.raises(GitError, match="502") as caught:
            await repo.commit(project.root)
        assert type(caught.value) is GitError
        assert TOKEN not in str(caught.value)
        assert BASIC not in str(caught.value)
        server.intercept = None
        assert await repo.tip("main") == project.root


@pytest.mark.parametrize("answer", [b"", b"000dpackfile\n0009\1PACK", b"<html>", b"0000"])
async def test_a_broken_answer_is_never_taken_for_an_empty_one(project, cache, server, answer):
    async def cut(request, body):
        return web.Response(body=answer) if body else None

    server.intercept = cut
    async with cache.open(server.remote) as repo:
        with pytest.raises(GitError):
            await repo.is_ancestor(project.root, "1" * 40)


@pytest.mark.parametrize("ending", ["time-out", "cancel"])
@pytest.mark.parametrize("call", ["read", "push"])
async def test_a_stalled_call_is_killed(project, cache, server, monkeypatch, ending, call):
    asked, hung_up = asyncio.Event(), asyncio.Event()

    async def stall(request, body):
        asked.set()
        try:
            await asyncio.Future()
        finally:
            hung_up.set()

    server.intercept = stall
    if ending == "time-out":
        monkeypatch.setattr(limits, "NETWORK_SECONDS", 0.1)
    async with cache.open(server.remote) as repo:
        work = repo.tip("main") if call == "read" else repo.delete_branch(RELEASE, project.root)
        task = asyncio.create_task(work)
        if ending == "cancel":
            await asked.wait()
            task.cancel()
        with pytest.raises(GitError if ending == "time-out" else asyncio.CancelledError):
            await task
        if asked.is_set():
            await hung_up.wait()


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("refusing to allow a GitHub App to create or update workflow `ci.yml`", "workflows"),
        ("error: GH013: Repository rule violations found for refs/heads/pick.", "ruleset"),
        (
            "error: GH013: Repository rule violations found.\n- Push cannot contain secrets",
            "secret",
        ),
        ("error: GH006: Protected branch update failed for refs/heads/pick.", "protected"),
        ("no reason given", "other"),
        ("Unable to determine if workflow can be created or updated due to timeout", None),
    ],
)
async def test_a_refused_push_says_why(project, cache, server, said, kind):
    hook = project.path / ".git/hooks/pre-receive"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\necho '{said} {TOKEN}'\nexit 1\n")
    hook.chmod(0o755)
    async with cache.open(server.remote) as repo:
        with pytest.raises(GitError) as caught:
            await repo.create_branch("pick", project.root)
    assert getattr(caught.value, "kind", None) == kind
    assert f"{said.splitlines()[-1]} ***" in str(caught.value)


async def test_branches_are_created_and_deleted_only_as_expected(project, cache, server):
    newer = project.commit("Newer", FIX)
    async with cache.open(server.remote) as repo:
        assert await repo.create_branch("pick", project.root)
        assert await repo.create_branch("pick", project.root)
        assert not await repo.create_branch("pick", newer)
        assert not await repo.delete_branch("pick", newer)
        assert await repo.tip("pick") == project.root
        for name in ("pick/below", "a..b", "a:b"):
            with pytest.raises(PushRefused):
                await repo.create_branch(name, newer)
        assert await repo.delete_branch("pick", project.root)
        assert await repo.delete_branch("pick", project.root)
        assert await repo.branches() == {"main": newer, RELEASE: project.root}


async def test_the_target_moves_between_the_plan_and_the_push(project, cache, server):
    project.commit("Release", {"b": "one\n"}, on=RELEASE)
    project.commit("Release", {"b": "two\n"})
    landed = project.merged(12, FIX)
    async with cache.open(server.remote) as repo:
        plan = await plan_pick(repo, request(landed))
        project.commit("Meanwhile", {"c": "new\n"}, on=RELEASE)
        assert await repo.create_branch("pick", plan.head)
    assert project.id("pick^") == project.id(f"{RELEASE}^")


async def test_questions_of_history(project, cache, server):
    first = project.commit("First", FIX)
    project.git("tag", "-a", "-m", "Release", "v1", first)
    spaced = project.commit("Spaced", {"b": text(l5="fixed ")})
    project.commit("Shift", {"a": "top\n" + text()}, on=RELEASE)
    copy = project.commit("Copy", {"a": "top\n" + FIX["a"]})
    unspaced = project.commit("Unspaced", {"b": FIX["a"]})
    async with cache.open(server.remote) as repo:
        assert await repo.tags() == {"v1": first}
        assert [c.id for c in await repo.commits([spaced], [copy])] == [first, spaced]
        assert await repo.merge_base(spaced, copy) == project.root
        assert await repo.is_ancestor(first, spaced)
        assert not await repo.is_ancestor(first, copy)
        assert not await repo.is_ancestor(UNKNOWN, spaced)
        assert [c.id for c in await repo.commits([first], [UNKNOWN, project.root])] == [first]
        assert list(await repo.find_commits([UNKNOWN, first, project.id("main:a")])) == [first]
        commits = await repo.commits([spaced, unspaced])
        diffs = await patches(repo, [commit.span for commit in commits])
    ids = {commit.id: patch_id(diff) for commit, diff in zip(commits, diffs, strict=True)}
    assert ids[first] == ids[copy]
    assert ids[spaced] != ids[unspaced]


async def test_remembered_history_follows_merges_and_rewrites(project, cache, server):
    moves = [
        ("main", "commit --allow-empty -m one"),
        ("main", "commit --allow-empty -m two"),
        (RELEASE, "merge --ff-only main~1"),
        (RELEASE, "commit --allow-empty -m three"),
        (RELEASE, "merge main"),
        ("main", "commit --allow-empty -m four"),
        (RELEASE, f"reset --hard {project.root}"),
        ("main", "commit --allow-empty --amend -m five"),
    ]
    for branch, command in moves:
        project.switch(branch)
        project.git(*command.split())
        async with cache.open(server.remote) as repo:
            found = await repo.divergence(project.id("main"), project.id(RELEASE), RELEASE)
        for side, span in ((found.trunk_only, "{}..main"), (found.branch_only, "main..{}")):
            assert {c.id for c in side} == set(
                project.git("rev-list", span.format(RELEASE)).split()
            )


async def test_a_history_is_fetched_once_also_after_a_restart(project, cache, server, tmp_path):
    for number in range(3):
        project.commit(f"Work {number}\n\nIt has\nlines, and ünïcode.", {"a": f"{number}\n"})
    project.commit("Release", {"b": "1\n"}, on=RELEASE)

    async def read(cache):
        server.requests.clear()
        async with cache.open(server.remote) as repo:
            found = await repo.divergence(project.id("main"), project.id(RELEASE), RELEASE)
        return replace(found), len(server.requests)

    first, requests = await read(cache)
    assert requests
    assert await read(GitCache(tmp_path / "cache", 10**9)) == (first, 0)
    (file,) = tmp_path.glob("cache/stores/**/history-*")
    file.write_bytes(file.read_bytes().replace(b"Work 1", b"Work 7"))
    again, requests = await read(GitCache(tmp_path / "cache", 10**9))
    assert again == first
    assert requests


@pytest.mark.parametrize("server", ["nothing"], indirect=True)
async def test_a_clean_pick_fetches_no_older_commit_and_no_file_of_its_own(project, cache, server):
    noise = random.Random(0).randbytes(60_000).hex()
    project.commit(f"Long ago\n\n{noise[:60_000]}", {"old": "1\n"})
    project.commit("Before", {"old": "2\n"})
    landed = project.merged(1, {"new": noise})
    project.commit("After", {"old": "3\n"})
    async with cache.open(server.remote) as repo:
        plan = await plan_pick(repo, request(landed))
        assert await repo.create_branch("pick", plan.head)
    assert project.id("pick^{tree}") == project.release_with({"new": noise})
    assert server.sent + sum(map(len, server.requests)) < 15_000


async def test_an_ancestor_is_found_without_the_history_behind_it(project, cache, server):
    for index in range(4):
        project.commit("Early", {"early": f"{index}\n"})
    project.propose(12, FIX, {"b": "more\n"})
    project.land(12, "merge")
    tip = project.commit("Later", {"c": "later\n"})
    async with cache.open(server.remote) as repo:
        found = await repo.ancestor(tip, 3)
        assert found == (None if repo.refusal else project.id("main~3"))
        assert not await repo.workspace.look_up([project.root])
        assert await repo.ancestor(tip, 50) is None
