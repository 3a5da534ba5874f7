"""The whole server, as whoever runs it sees it."""

import asyncio
import resource
import signal
import sys

import aiohttp
import pytest

from bot.cli.stage import sandbox_environment
from tests.jobs.fixtures import eventually
from tests.jobs.processes import ServerProcess
from tests.support import PICK, Bot, merged, picks_of


@pytest.fixture
async def server(gh, tmp_path):
    environment = sandbox_environment(gh, tmp_path / "data") | {"CATCH_UP_SECONDS": "1"}
    async with ServerProcess(environment) as server:
        await server.start()
        gh.webhook_url = f"http://127.0.0.1:{server.port}/webhook"
        yield server


@pytest.fixture
def pull(gh, repo):
    with gh.silent():
        return merged(repo)


async def get(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as response:
        return response.status, await response.text()


async def test_sigterm_lets_a_pick_finish_and_the_logs_tell_its_story(gh, repo, pull, server):
    token = "ghs_" + "s3cret" * 6
    gh.fail("POST", "/reactions", 403, body={"message": f"Not for {token}"})
    hold = gh.hold("POST", "git-receive-pack")
    pull.comment(PICK)
    await hold.reached(30)
    await eventually(lambda: server.logged("no reaction"))

    _, metrics = await get(server.port, "/metrics")
    assert 'pickwick_jobs_total{kind="command.run",outcome="done"} 1.0' in metrics
    for name in ("queue_depth", "queue_age_seconds", "job_latency_seconds", "api_remaining"):
        assert f"\npickwick_{name}" in metrics
    assert not any(name in metrics for name in ("acme", "widgets", "maintainer"))

    ending = asyncio.create_task(server.end(signal.SIGTERM))
    await eventually(lambda: server.logged("stopping"))
    hold.release()
    assert await ending == 0
    assert len(picks_of(repo)) == 1

    guid = gh.webhooks.log[0].guid
    done = {line["kind"] for line in server.logged("job done") if line["delivery"] == guid}
    assert done >= {"command.run", "pick.run"}
    assert "Not for [redacted]" in server.logged("no reaction")[0]["reason"]
    assert not any(secret in "".join(server.output) for secret in (token, gh.secret, *gh.tokens))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process")
@pytest.mark.slow
async def test_a_full_disk_gives_503_and_the_request_is_fetched_later(gh, pull, server):
    room = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, room[1]))
    pull.comment("@bot help")
    await gh.delivered()
    assert gh.webhooks.log[0].status_code == 503
    assert (await get(server.port, "/healthz"))[0] == 503

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, room)
    await gh.until(lambda: pull.bot_comments)
    assert await get(server.port, "/healthz") == (200, "ok")


async def test_a_dead_database_gives_503_and_the_request_is_fetched_later(
    gh, pull, network, tmp_path
):
    bot = Bot(gh, tmp_path / "data")
    await bot.start({"DATABASE_URL": network.url, "CATCH_UP_SECONDS": "1"})
    try:
        network.cut()
        pull.comment("@bot help")
        await gh.delivered()
        assert gh.webhooks.log[0].status_code == 503
        assert (await get(bot.server.port, "/healthz"))[0] == 503

        network.mend()
        await gh.until(lambda: pull.bot_comments)
        assert await get(bot.server.port, "/healthz") == (200, "ok")
    finally:
        await bot.stop()


async def test_an_uninstall_deletes_the_clones_of_every_process(
    gh, repo, pull, postgres_url, tmp_path
):
    data = tmp_path / "data"
    cloner, other = Bot(gh, data), Bot(gh, tmp_path / "elsewhere")
    try:
        await cloner.start({"DATABASE_URL": postgres_url})
        pull.comment(PICK)
        await gh.until(lambda: pull.bot_comments)
        # It still serves, but leaves the job of forgetting to the other.
        await cloner.server.runner.stop(5)
        (data / "git-7/stores/_1/_2/of-a-process-that-is-gone").mkdir(parents=True)
        assert len(list(data.glob("git-*/stores/*/*/*"))) == 2

        await other.start({"DATABASE_URL": postgres_url})
        repo.uninstall()
        await eventually(lambda: not list(data.glob("git-*/stores/*/*/*")))
    finally:
        await cloner.stop()
        await other.stop()
