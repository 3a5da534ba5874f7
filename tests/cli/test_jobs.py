import asyncio

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.jobs.model import Permanent
from tests.jobs.fixtures import database_url, eventually, postgres_url
from tests.jobs.node import Node, job
from tests.support import PICK, merged, picks_of

__all__ = ["database_url", "postgres_url"]


async def pickwick_jobs(*arguments, **environment):
    variables = {"DATABASE_URL": None, "DYNO": None, **environment}
    result = await asyncio.to_thread(CliRunner().invoke, app, ["jobs", *arguments], env=variables)
    return result.exit_code, result.output


@pytest.fixture
async def node(database_url):
    await (node := Node(database_url)).start()
    yield node
    await node.stop()


async def test_list_show_and_retry(node, database_url):
    async def run(*arguments):
        return await pickwick_jobs(*arguments, DATABASE_URL=database_url)

    assert await run() == (0, "No unfinished jobs.\n")
    node.script.errors["bad"] = [Permanent("It broke.\n\x1b[2JBadly.")]
    await node.add(job("bad"), job("later", delay=3600), job("good"), delivery="guid-1")
    await eventually(lambda: node.rows(state="failed"))
    await eventually(lambda: node.rows(state="done"))

    async def listed(*options):
        return [line.split()[:2] for line in (await run("list", *options))[1].splitlines()[1:]]

    assert await listed() == [["1", "failed"], ["2", "queued"]]
    assert await listed("--state", "done") == [["3", "done"]]
    assert await listed("--limit", "1") == [["1", "failed"], ["There", "are"]]

    _, shown = await run("show", "1")
    for text in ("acme/widgets", "guid-1", "It broke.\n [2JBadly.", "pickwick jobs retry 1"):
        assert text in shown
    assert await run("show", "9") == (1, "pickwick: there is no job 9. Old jobs are pruned.\n")

    assert (await run("retry"))[0] == 2
    code, output = await run("retry", "1", "3")
    assert (code, output.splitlines()[0]) == (1, "Job 1 will run again.")
    assert "not a failed job: 3." in output
    assert await run("retry", "--all") == (0, "No job has failed.\n")
    await node.queue.adopt_revived()
    await eventually(lambda: "bad" in node.script.finished)


@pytest.mark.slow
async def test_a_running_server_takes_up_a_retried_pick(gh, repo, bot):
    with gh.silent():
        pull = merged(repo)
    gh.fail("POST", "/pulls$", 422, body={"message": "Not today"})
    reply = await bot.ask(pull, PICK)
    (failed,) = await bot.jobs(state="failed")
    assert f"pickwick jobs retry {failed.id}" in reply
    assert "acme/widgets#1" in (await pickwick_jobs("list", DATA_DIR=str(bot.data_dir)))[1]

    assert (await pickwick_jobs("retry", "--all", DATA_DIR=str(bot.data_dir)))[0] == 0
    await gh.until(lambda: picks_of(repo))
    await bot.settle()
    assert picks_of(repo)[0].html_url in pull.bot_comments[-1].body


async def test_a_wrong_folder_is_named_and_not_taken_for_an_empty_queue(tmp_path):
    code, output = await pickwick_jobs("list", DATA_DIR=str(tmp_path))
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert f"{tmp_path}/pickwick.db does not exist" in output
