"""A sweep does its work once, and keeps out of the way of new requests."""

import pytest

from bot.domain.tasks import FULL_CHECKS
from tests.support import FIDELITY, NONE, PICK, merged, picks_of


@pytest.mark.slow
async def test_a_sweep_goes_on_from_its_last_page_of_pulls(bot, gh, repo):
    with gh.silent():
        asked = merged(repo, labels=[NONE, "cherry-pick: release/1.0"])
        gh.clock.skip(2)
        repo.branch("topic")
        repo.commit("topic", {"topic.py": "1\n"})
        for _ in range(101):
            repo.open_pull("Closed", head="topic").close()
    gh.clock.skip(60)
    held = gh.hold("POST", "graphql")
    await bot.server.sweep()
    await held.reached()
    limit = {"headers": {"Retry-After": "30"}, "body": {"message": "secondary rate limit"}}
    fault = gh.fail("GET", "/pulls$", 403, **limit)
    held.release()
    await bot.settle()
    lists = [c for c in gh.api_calls if c.query.get("sort") == "updated" and "/pulls" in c.path]
    pages = [c.query.get("page", "1") for c in lists if c.query["per_page"] == "100"]
    assert (fault.hits, pages) == (1, ["1", "2", "2"])
    assert "**Picked onto" in asked.bot_comments[0].body


async def test_an_event_and_a_first_sweep_start_the_full_checks_once(bot, gh, repo):
    gh.suspend("acme")
    gh.suspend("acme", False)
    await bot.sweep()
    assert [len(await bot.jobs(kind=task.kind)) for task in FULL_CHECKS] == [1] * len(FULL_CHECKS)


@pytest.mark.slow
async def test_after_a_wipe_the_rechecks_of_old_picks_are_backlog(bot, gh, repo):
    for n in range(3):
        await bot.ask(merged(repo, files={f"{n}.py": "1\n"}), PICK)
    new = merged(repo)
    await bot.settle()
    bot.clock.skip(120)
    await bot.restart(wipe=True)
    await bot.sweep()
    rechecks = [job for job in await bot.jobs() if job.kind.startswith(("pick.run", "fidelity.c"))]
    assert len(rechecks) >= 6
    assert [job.spec for job in rechecks if '"backlog":true' not in job.spec] == []
    assert "**Picked onto" in await bot.ask(new, PICK)
    assert [repo.check(p.head_sha, FIDELITY).conclusion for p in picks_of(repo)] == ["success"] * 4
