import asyncio
import shutil
from dataclasses import replace

import pytest

from bot.engine.plan import plan_pick
from bot.git.cache import GitCache
from tests.git.project import RELEASE, request, text

FIX = {"a": text(l5="fixed")}


def packs(tmp_path):
    return sorted(tmp_path.glob("cache/**/*.pack"))


async def test_eight_picks_at_once(project, plan):
    landed = [project.merged(n, {f"file{n}": f"{n}\n"}) for n in range(1, 9)]
    await asyncio.gather(*(plan(each, push=f"pick{each.number}") for each in landed))
    for n in range(1, 9):
        assert project.git("diff", "--name-only", RELEASE, f"pick{n}") == f"file{n}"


@pytest.mark.parametrize("damage", ["deleted", "truncated", "scrambled", "one pack lost"])
async def test_damage_is_repaired(project, plan, tmp_path, damage):
    project.commit("Release", {"a": text(l20="release")}, on=RELEASE)
    landed = project.merged(12, FIX)
    expected = await plan(landed)
    if damage == "deleted":
        shutil.rmtree(tmp_path / "cache")
    for pack in packs(tmp_path)[: 1 if damage == "one pack lost" else None]:
        content = pack.read_bytes()
        pack.unlink()
        if damage == "truncated":
            pack.write_bytes(content[:40])
        if damage == "scrambled":
            pack.write_bytes(content[:12] + content[12:-20][::-1] + content[-20:])
    assert await plan(landed, push="pick") == expected


async def test_a_restart_keeps_the_packs_and_clears_what_a_kill_left(project, plan, tmp_path):
    landed = project.merged(12, FIX)
    expected, kept = await plan(landed), packs(tmp_path)
    leftovers = [kept[0].with_name("tmp_pack_x"), tmp_path / "cache/scratch/x.lock"]
    for file in leftovers:
        file.touch()
    async with GitCache(tmp_path / "cache", 10**9).open(project.remote) as repo:
        assert await plan_pick(repo, request(landed)) == expected
    assert packs(tmp_path) == kept
    assert not any(file.exists() for file in leftovers)


async def test_eviction_spares_what_is_in_use(project, tmp_path):
    cache = GitCache(tmp_path / "cache", 1)
    async with cache.open(project.remote) as repo:
        await repo.commit(project.root)
        held = packs(tmp_path)
        for remote in (project.remote, replace(project.remote, name=3)):
            async with cache.open(remote) as other:
                await other.commit(project.root)
        assert packs(tmp_path) == held != []
    assert packs(tmp_path) == []


async def test_forgetting_a_repository_or_a_group(project, cache, tmp_path):
    for group, name in [(1, 2), (1, 3), (11, 2)]:
        async with cache.open(replace(project.remote, group=group, name=name)) as repo:
            await repo.commit(project.root)
    await cache.forget(1, 3)
    assert len(packs(tmp_path)) == 2
    async with cache.open(project.remote):
        await cache.forget(1)
        assert len(packs(tmp_path)) == 2
    assert len(packs(tmp_path)) == 1


async def test_the_users_git_settings_change_nothing(project, plan, tmp_path, monkeypatch):
    landed = project.merged(12, FIX)
    project.commit("Pin", {"a": text(l5="pinned")}, on=RELEASE)
    (tmp_path / "git").mkdir()
    (tmp_path / "git/attributes").write_text("* merge=union\n")
    (tmp_path / ".gitconfig").write_text("[merge]\ndefault = union\n")
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'merge.default=union'")
    assert [each.path for each in (await plan(landed)).paths] == ["a"]
