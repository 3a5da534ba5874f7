import asyncio

from bot.store.spending import HOUR, Allowance, Need, Spender

MINUTE, HOURLY = Allowance("writes", 5, 60), Allowance("content", 7, HOUR)


async def granted(database, tries, installation=1):
    waits = await asyncio.gather(
        *(Spender(database, installation).spend(MINUTE, HOURLY) for _ in range(tries))
    )
    return waits.count(0)


async def test_a_burst_gets_exactly_its_allowance_and_a_refusal_costs_nothing(database):
    assert await granted(database, 12) == 5
    assert await granted(database, 1, installation=2) == 1
    database.clock.skip(await Spender(database, 1).spend(MINUTE) + 30)
    assert await granted(database, 5) == 2
    assert await Spender(database, 1).spend(MINUTE, HOURLY) > 60


async def test_a_pause_stops_one_installation_until_it_ends(database):
    await Spender(database, 1).pause(600)
    assert (await granted(database, 1), await granted(database, 1, installation=2)) == (0, 1)
    database.clock.skip(600)
    assert await granted(database, 1) == 1


async def test_what_is_set_aside_is_kept_for_one_job_and_the_rest_comes_back(database):
    job = Spender(database, 1)
    assert await job.hold(Need((MINUTE, HOURLY), 3)) == 0
    assert await granted(database, 5) == 2
    assert await job.spend(MINUTE, HOURLY) == 0
    await job.release()
    assert await granted(database, 5) == 2


async def test_a_write_counts_from_when_it_is_made(database):
    job = Spender(database, 1)
    await job.hold(Need((MINUTE,), 5))
    database.clock.skip(50)
    await job.spend(MINUTE)
    database.clock.skip(20)
    assert await granted(database, 5) == 4
    assert await job.spend(MINUTE) > 0


async def test_each_job_in_a_line_has_its_own_turn_and_a_line_can_go_before_another(database):
    low = Allowance("writes", 4, 60, ("low", "high"))
    high = Allowance("writes", 5, 60, ("high",))
    await granted(database, 5)
    waits = [await Spender(database, 1).join_line(Need((low,), 2)) for _ in range(6)]
    assert [round(wait / 60) for wait in waits] == [1, 1, 2, 2, 3, 3]
    assert round(await Spender(database, 1).join_line(Need((high,))) / 60) == 1
    database.clock.skip(90)
    assert await Spender(database, 1).spend(low) > 0
    assert await Spender(database, 1, has_turn=True).spend(low) == 0
