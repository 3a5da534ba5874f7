import asyncio

from bot.store.spending import HOUR, Allowance, pause, spend

MINUTE, HOURLY = Allowance("writes", 5, 60), Allowance("content", 7, HOUR)


async def granted(database, tries, installation=1):
    waits = await asyncio.gather(
        *(spend(database, installation, MINUTE, HOURLY) for _ in range(tries))
    )
    return waits.count(0)


async def test_a_burst_gets_exactly_its_allowance_and_a_refusal_costs_nothing(database):
    assert await granted(database, 12) == 5
    assert await granted(database, 1, installation=2) == 1
    database.clock.skip(await spend(database, 1, MINUTE) + 30)
    assert await granted(database, 5) == 2
    assert await spend(database, 1, MINUTE, HOURLY) > 60


async def test_a_pause_stops_one_installation_until_it_ends(database):
    await pause(database, 1, 600)
    assert (await granted(database, 1), await granted(database, 1, installation=2)) == (0, 1)
    database.clock.skip(600)
    assert await granted(database, 1) == 1
