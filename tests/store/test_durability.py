import sqlalchemy as sa

from bot.clock import Clock
from bot.jobs.local import LocalRunner
from bot.jobs.model import Lane, NewJob, Spec
from bot.jobs.queue import Queue
from bot.store.database import Database
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef
from bot.store.spending import Allowance, Spender

FULL = 2


async def test_sqlite_syncs_before_an_answer_and_before_a_write_to_github(tmp_path):
    database = await Database.open(f"sqlite:///{tmp_path}/pickwick.db", Clock())
    repo, kind, commits = RepoRef(1, 2), Kind("note", str), []
    queue, job = Queue(database, LocalRunner(database)), NewJob(Spec("a", repo), "", Lane.QUICK)

    def note(connection):
        commits.append(connection.exec_driver_sql("PRAGMA synchronous").scalar())

    async def is_synced(step):
        await step
        return commits.pop() == FULL

    await database.run(lambda connection: sa.event.listen(connection, "commit", note))
    assert await is_synced(queue.add([job], delivery="d", from_webhook=True))
    assert not await is_synced(queue.add([job], delivery="d"))
    assert await is_synced(Records(database, repo).put(kind, 1, "from a route"))
    assert not await is_synced(Records(database, repo, of_job=True).put(kind, 1, "from a job"))
    assert await is_synced(Spender(database, 1).spend(Allowance("writes", 5, 60)))
    await database.close()
