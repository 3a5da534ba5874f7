import pytest

from bot.engine.plan import plan_pick
from bot.git.cache import GitCache
from tests.git.project import Project, request


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "the project")


@pytest.fixture
def cache(tmp_path):
    return GitCache(tmp_path / "cache", 10**9)


@pytest.fixture
def plan(project, cache):
    async def plan(source, push=None, **options):
        async with cache.open(project.remote) as repo:
            found = await plan_pick(repo, request(source, **options))
            if push:
                assert await repo.create_branch(push, getattr(found, "head", 0) or found.draft_head)
            return found

    return plan
