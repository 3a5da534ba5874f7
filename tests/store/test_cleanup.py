import sqlalchemy as sa

from bot.jobs import ledger
from bot.jobs.model import Lane, NewJob, Spec
from bot.store import cleanup, tables
from bot.store.records import DAY, Kind, Records
from bot.store.refs import RepoRef
from bot.store.spending import Allowance, Spender

KEPT, BRIEF = Kind("kept", int), Kind("brief", int, keep_days=5)


async def fill(database, repo):
    new = [NewJob(Spec("test", repo), "key", Lane.QUICK)] * 3

    def work(connection):
        _, tickets = ledger.add(database, [ledger.Batch(new, str(repo.id), True)], connection)
        ledger.settle(connection, [tickets[0].id], state="done")
        ledger.settle(connection, [tickets[1].id], state="failed")

    await database.run(work)
    for kind in (KEPT, BRIEF):
        await Records(database, repo).put(kind, "", 1)
    await Spender(database, repo.installation).spend(Allowance("writes", 9, 60))


async def values(database, column):
    return sorted(row[0] for row in await database.fetch(sa.select(column).distinct()))


async def test_pruning_takes_each_thing_in_its_time_and_never_a_waiting_job(database):
    await fill(database, RepoRef(1, 10))
    columns = (
        tables.jobs.c.state,
        tables.records.c.kind,
        tables.deliveries.c.guid,
        tables.spending.c.account,
    )
    for days, left in [
        (0, "done failed queued brief kept 10 writes"),
        (4, "failed queued brief kept 10"),
        (5, "failed queued kept"),
        (400, "queued kept"),
    ]:
        database.clock.skip(days * DAY)
        await cleanup.prune(database)
        assert [v for column in columns for v in await values(database, column)] == left.split()


async def test_forgetting_spares_the_neighbours(database):
    for repo in (RepoRef(1, 10), RepoRef(1, 100), RepoRef(2, 20)):
        await fill(database, repo)
    await cleanup.forget(database, 1, 10)
    assert await values(database, tables.jobs.c.key) == ["100:key", "20:key"]
    assert await values(database, tables.records.c.repo_id) == [20, 100]
    await cleanup.forget(database, 1)
    for table in (tables.jobs, tables.records, tables.spending):
        assert await values(database, table.c.installation) == [2]
