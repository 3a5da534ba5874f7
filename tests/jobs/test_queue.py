import asyncio

import pytest

from bot.jobs import ledger
from bot.jobs.model import (
    LANE_WORKERS,
    MAX_CUT_OFF,
    SPARE_WORKERS,
    UNEXPECTED_TRIES,
    Lane,
    Permanent,
    RetryAfter,
    Transient,
)
from tests.jobs.fixtures import eventually
from tests.jobs.node import job


async def test_a_delivery_is_stored_once_however_often_it_comes(node):
    copies = [node.add(job("a"), delivery="guid", from_webhook=True) for _ in range(5)]
    assert sorted(await asyncio.gather(*copies)) == [False] * 4 + [True]
    await node.drained()
    assert not await node.add(job("a"), delivery="guid", from_webhook=True)
    assert [(row.state, row.delivery) for row in await node.rows()] == [("done", "guid")]
    assert node.script.finished == ["a"]


async def test_a_key_runs_in_order_and_one_run_serves_twins(node):
    await node.add(job("held/1", "k"))
    await eventually(lambda: node.script.started)
    await node.add(job("held/2", "k"), job("held/3", "k"), job("held/2", "k"))
    await node.skip()
    assert node.script.started == ["held/1", "nudge"]
    node.script.go.set()
    await node.drained()
    assert node.script.finished == ["nudge", "held/1", "held/2", "held/3"]
    assert node.script.overlaps == []


async def test_a_delayed_job_does_not_hold_its_key(node):
    await node.add(job("later", "k", delay=3600), job("now", "k"))
    await eventually(lambda: node.script.finished)
    assert node.script.started == ["now"]
    await node.skip(3600)
    await node.drained()
    assert "later" in node.script.finished


async def test_a_debounced_job_serves_twins_that_are_not_due(node):
    await node.add(job("a", delay=0.01, debounced=True), job("a", delay=3600, debounced=True))
    await node.drained()
    assert node.script.finished == ["a"]


async def test_an_ordered_job_waits_for_the_retry_of_an_older_one(node):
    node.script.errors["first"] = [RetryAfter(600, "limited")]
    await node.add(job("first", "k", ordered=True), job("second", "k", ordered=True))

    async def both_wait():
        return all(row.run_at > node.clock.now() + 60 for row in await node.rows())

    await eventually(both_wait)
    assert [(row.failures, row.error) for row in await node.rows()] == [(0, "limited"), (0, None)]
    await node.skip(601)
    await node.drained()
    assert [name for name in node.script.finished if name != "nudge"] == ["first", "second"]


async def test_neither_a_full_lane_nor_a_busy_installation_holds_up_others(node):
    size, running = LANE_WORKERS[Lane.GIT], node.script.running
    await node.add(*(job(f"held-a{n}", lane=Lane.GIT) for n in range(30)))
    await eventually(lambda: len(running) == size - SPARE_WORKERS)
    await node.add(job("other", lane=Lane.GIT, installation=2))
    await eventually(lambda: "other" in node.script.finished)
    await node.add(*(job(f"held-b{n}", lane=Lane.GIT, installation=2) for n in range(5)))
    await eventually(lambda: len(running) == size)
    await node.skip()
    assert sorted(name[:6] for name in running) == ["held-a"] * 8 + ["held-b"] * 2


@pytest.mark.parametrize(
    ("errors", "state", "failures"),
    [
        ([Transient("502")] * 5, "done", 5),
        ([Permanent("no")], "failed", 1),
        ([KeyError("bug")] * 9, "failed", UNEXPECTED_TRIES),
    ],
)
async def test_how_often_a_job_is_tried(node, errors, state, failures):
    node.script.errors["a"] = list(errors)
    await node.add(job("a"))
    while await node.rows(state="queued"):
        await node.skip(60)
    assert [(row.state, row.failures) for row in await node.rows()] == [(state, failures)]
    delays = [delay for _, _, delay in node.script.setbacks]
    assert (len(delays), delays[-1] is None) == (failures, state == "failed")


async def test_a_failed_job_keeps_its_cause_without_secrets_and_can_be_revived(node):
    node.script.errors["a"] = [Permanent("git said ghs_0123456789abcdef\0")]
    await node.add(job("a"))
    (row,) = await eventually(lambda: node.rows(state="failed"))
    assert row.error == "git said [redacted]"
    await node.database.run(lambda connection: ledger.revive(connection, [row.id]))
    await node.queue.adopt_revived()
    await node.drained()
    assert node.script.finished == ["a"]


async def test_a_stop_lets_running_jobs_end_and_starts_no_more(node, start_node):
    await node.add(job("held/1", "k"), job("next", "k"))
    await eventually(lambda: node.script.started)
    asyncio.get_running_loop().call_later(0.01, node.script.go.set)
    await node.queue.stop(30)
    assert node.script.started == node.script.finished == ["held/1"]
    successor = await start_node()
    await successor.drained()
    assert successor.script.finished == ["next"]


async def test_a_job_that_is_cut_off_runs_again_but_not_for_ever(node):
    await node.add(job("held"))
    for times in range(1, MAX_CUT_OFF + 1):
        while not node.script.running:
            await node.skip(600)
        assert node.script.started.count("held") == times
        await node.crash()
    await eventually(lambda: node.rows(state="failed"))
    reason = f"Pickwick stopped {MAX_CUT_OFF} times in a row while it ran this job."
    assert node.script.setbacks == [("held", reason, None)]


async def test_a_key_can_hold_whatever_people_type(node):
    unpackable = "".join(map(chr, range(0x4E00, 0x6E00)))
    await node.add(job("a", "nul\0"), job("b", unpackable), job("c", "100%'\"\\"))
    await node.drained()
    assert sorted(node.script.finished) == ["a", "b", "c"]


async def test_a_backlog_gives_way_in_its_lane_and_on_its_key(node):
    workers = LANE_WORKERS[Lane.GIT] - SPARE_WORKERS
    await node.add(*(job(f"held-{n}", lane=Lane.GIT, backlog=True) for n in range(40)))
    await eventually(lambda: len(node.script.running) == workers)
    await node.add(job("new", lane=Lane.GIT), job("held-39/new", "held-39", lane=Lane.GIT))
    node.script.go.set()
    await node.drained()
    place = node.script.started.index
    assert (max(place("new"), place("held-39/new")) < place("held-30"), node.script.overlaps) == (
        True,
        [],
    )
