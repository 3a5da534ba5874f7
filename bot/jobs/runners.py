"""Which runner goes with which database."""

from bot.jobs.local import LocalRunner
from bot.jobs.model import Runner
from bot.settings import Storage
from bot.store.database import Database


async def make_runner(database: Database, storage: Storage) -> Runner:
    if not storage.on_postgres:
        return LocalRunner(database)
    from bot.jobs.shared import SharedRunner

    return SharedRunner(database)
