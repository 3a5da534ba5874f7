"""What only PostgreSQL has: several processes, and a network between them and the database."""

import asyncio
from functools import partial

import pytest
import sqlalchemy as sa

from bot.jobs.shared import LEASE_BEATS
from bot.store.database import DatabaseUnavailable
from tests.jobs.databases import count_connections
from tests.jobs.fixtures import eventually
from tests.jobs.node import Script, job

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)

BEAT = 0.15


async def test_processes_that_start_together_share_the_work(start_node, database_url):
    script = Script()
    nodes = await asyncio.gather(*(start_node(script=script) for _ in range(3)))
    names = [f"k{n % 4}/{n}" for n in range(45)]
    await asyncio.gather(*(nodes[n % 3].add(job(name, name[:2])) for n, name in enumerate(names)))
    await nodes[0].drained()
    assert sorted(script.finished) == sorted(names)
    assert script.overlaps == []


async def test_a_busy_process_keeps_within_ten_connections(node, database_url):
    slow = partial(node.database.execute, sa.select(sa.func.pg_sleep(0.02)))
    await asyncio.gather(node.add(*(job(f"j{n}") for n in range(20))), *(slow() for _ in range(20)))
    await node.drained()
    assert 2 < count_connections(database_url) <= 10


async def test_a_job_and_its_ticket_are_stored_together_or_not_at_all(node):
    await node.database.execute(
        sa.text("ALTER TABLE procrastinate_jobs ADD CHECK (lock <> '10:a')")
    )
    with pytest.raises(DatabaseUnavailable):
        await node.add(job("a"), delivery="guid", from_webhook=True)
    assert await node.rows() == []
    assert await node.add(job("b"), delivery="guid", from_webhook=True)


async def test_a_dead_process_leaves_its_job_and_the_one_behind_it_to_another(network, start_node):
    doomed = await start_node(network.url, beat=BEAT)
    await doomed.add(job("held", "k"), job("behind", "k"))
    await eventually(lambda: doomed.script.started)
    survivor = await start_node(beat=BEAT)
    survivor.script.go.set()
    network.cut()
    await survivor.drained()
    assert set(survivor.script.finished) == {"held", "behind"}
    assert doomed.script.running == doomed.script.finished == []


async def test_a_silent_process_stops_its_jobs_and_keeps_its_keys_until_it_is_gone(
    network, start_node
):
    silent = await start_node(network.url, beat=BEAT)
    await silent.add(job("held", "k"))
    await eventually(lambda: silent.script.running)
    network.freeze()
    other = await start_node(beat=BEAT)
    await eventually(lambda: not silent.script.running)

    # To the database this is a paused process, whose jobs could go on at any moment.
    overdue = f"last_heartbeat < now() - interval '{(LEASE_BEATS + 3) * BEAT} s'"
    await eventually(
        lambda: other.database.fetch(
            sa.text(f"SELECT id FROM procrastinate_workers WHERE {overdue}")
        )
    )
    assert other.script.started == []
    other.script.go.set()
    network.cut()
    await other.drained()
    assert "held" in other.script.finished


async def test_work_goes_on_after_the_database_has_been_away(network, start_node):
    node = await start_node(network.url, beat=BEAT)
    await node.add(job("held"))
    await eventually(lambda: node.script.running)
    network.cut()
    await eventually(lambda: not node.script.running)
    with pytest.raises(DatabaseUnavailable):
        await node.add(job("refused"))
    network.mend()
    node.script.go.set()
    await node.add(job("after"))
    await node.drained()
    assert set(node.script.finished) == {"held", "after"}


async def test_the_row_of_an_idle_worker_that_was_killed_is_removed(node):
    killed = "INSERT INTO procrastinate_workers (id, last_heartbeat) OVERRIDING SYSTEM VALUE"
    await node.database.execute(sa.text(f"{killed} VALUES (999, now() - interval '1 hour')"))

    async def only_the_living():
        rows = await node.database.fetch(sa.text("SELECT id FROM procrastinate_workers"))
        return [row.id == 999 for row in rows] == [False]

    await eventually(only_the_living)
