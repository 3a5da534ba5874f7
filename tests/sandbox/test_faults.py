import asyncio
import re
from collections import Counter

import aiohttp
import pytest

from bot.sandbox.server import Sandbox


def post(api, title="x"):
    return api("POST", "issues", {"title": title})


@pytest.mark.parametrize(
    ("when", "at_once", "in_the_end"), [("before", 0, 0), ("after", 1, 1), ("late", 0, 1)]
)
async def test_when_a_failed_write_takes_effect(gh, repo, api, when, at_once, in_the_end):
    gh.fail("POST", "/issues$", 502, when=when, delay=600 if when == "late" else 0)
    assert ((await post(api)).status, len(repo.issues)) == (502, at_once)
    await gh.landed()
    assert len(repo.issues) == in_the_end
    assert (await post(api)).status == 201
    assert [(call.status, call.injected) for call in gh.calls[-2:]] == [(502, True), (201, False)]


async def test_a_fault_can_drop_the_connection_or_pick_its_request(gh, repo, api):
    gh.fail("*", "issues", 0, when="after")
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await post(api)
    assert (len(repo.issues), gh.calls[-1].status) == (1, 0)
    fault = gh.fail("POST", "", 429, times=None, containing="slow", headers={"Retry-After": "3"})
    assert [(await post(api, title)).status for title in ("slow", "x")] == [429, 201]
    assert (await post(api, "slow")).headers["Retry-After"] == "3"
    fault.clear()
    assert ((await post(api, "slow")).status, fault.hits) == (201, 2)


@pytest.mark.parametrize(("when", "while_held"), [("before", 0), ("after", 1)])
async def test_a_held_write_lands_though_its_client_has_gone(gh, repo, api, when, while_held):
    hold = gh.hold("POST", "/issues$", when=when)
    request = asyncio.create_task(post(api))
    await hold.reached()
    assert len(repo.issues) == while_held
    request.cancel()
    await api.get("issues")
    hold.release()
    await gh.landed()
    assert len(repo.issues) == 1


async def test_random_faults_repeat_with_their_seed(gh, api):
    async def outcomes():
        gh.fail_randomly(0.3, seed=4, max_delay=0)
        start = len(gh.calls)
        for _ in range(40):
            await asyncio.gather(post(api), return_exceptions=True)
        return [call.status for call in gh.calls[start:]]

    first = await outcomes()
    assert first == await outcomes()
    assert 20 < first.count(201) < 36


async def test_latency_lets_requests_overlap(gh, api):
    gh.latency = 0.1
    await asyncio.gather(api.get("issues"), api.get("pulls"))
    assert gh.calls[-1].start < gh.calls[-2].end


async def test_rate_limits(gh, api):
    gh.limits.enforced, gh.limits.primary, gh.limits.writes = True, 4, {60: 2}
    writes = [await post(api) for _ in range(3)]
    assert [each.status for each in writes] == [201, 201, 403]
    assert "secondary rate limit" in writes[2]["message"]
    assert "Retry-After" in writes[2].headers
    reads = [await api.get("issues") for _ in range(2)]
    assert [(r.status, r.headers["X-RateLimit-Remaining"]) for r in reads] == [
        (200, "0"),
        (403, "0"),
    ]
    assert (await api.get("/rate_limit"))["resources"]["graphql"]["remaining"] == 4
    gh.limits.primary, gh.clock_skew = 10, 61
    assert (await post(api)).status == 201


async def test_deliveries_can_be_reordered_dropped_and_repeated(gh, repo, inbox):
    gh.webhooks.hold()
    issue = repo.open_issue("One")
    issue.close()
    issue.reopen()
    assert await inbox.take() == []
    gh.webhooks.drop(gh.webhooks.held[1])
    gh.webhooks.release(reversed)
    assert await inbox.take() == ["issues.reopened", "issues.opened"]
    gh.webhooks.copies = lambda delivery: {"issues.locked": 3}.get(delivery.name, 0)
    issue.lock()
    issue.unlock()
    assert await inbox.take() == ["issues.locked"] * 3
    assert list(Counter(inbox.guids).values()) == [3]


async def test_failed_deliveries_wait_for_a_redelivery(gh, repo, api, inbox):
    api.token, inbox.status = api.jwt(), 503
    for title in "abc":
        repo.open_issue(title)
    await inbox.take()
    assert (await api.get("/app/hook/config"))["url"] == gh.webhook_url
    first = await api.get("/app/hook/deliveries?per_page=2")
    [oldest] = (await api.get(re.match("<(.+)>", first.headers["Link"])[1])).body
    assert [*first.each("guid"), oldest["guid"]] == inbox.guids[::-1]
    path, inbox.status = f"/app/hook/deliveries/{oldest['id']}", 202
    assert (await api.get(path))["request"]["payload"]["issue"]["title"] == "a"
    assert (await api("POST", f"{path}/attempts")).status == 202
    await inbox.take()
    [again] = (await api.get("/app/hook/deliveries?status=success")).body
    assert (again["guid"], again["status"], again["redelivery"]) == (oldest["guid"], "OK", True)


async def test_events_need_the_subscription_and_the_permission(gh, repo, inbox):
    gh.events.remove("issues")
    issue = repo.open_issue("Unheard")
    issue.comment("Heard")
    del gh.permissions["issues"]
    issue.comment("Unheard")
    assert await inbox.take() == ["issue_comment.created"]


async def test_until(gh, repo):
    asyncio.get_running_loop().call_soon(repo.open_issue, "One")
    assert (await gh.until(lambda: repo.issues))[0].title == "One"
    with pytest.raises(TimeoutError):
        await gh.until(lambda: repo.pulls, timeout=0)


async def test_a_crash_in_the_sandbox_is_not_taken_for_githubs(tmp_path):
    async def read_a_damaged_repository():
        async with Sandbox(tmp_path) as gh, aiohttp.ClientSession() as session:
            repo = gh.create_repo("acme/widgets")
            (repo.path / "HEAD").write_text("damaged")
            await session.get(f"{repo.url}/commits")

    with pytest.raises(RuntimeError, match="rev-list"):
        await read_a_damaged_repository()
