"""`/healthz` tells of a table that is missing or corrupt."""

import sqlite3
from contextlib import closing

import aiohttp
import pytest
import sqlalchemy as sa

from bot.store.database import Database, DatabaseUnavailable
from bot.store.tables import metadata, records
from tests.jobs.fixtures import database_url, eventually, postgres_url
from tests.support import Bot

__all__ = ["database_url", "postgres_url"]


async def health(bot):
    async with aiohttp.request("GET", f"http://127.0.0.1:{bot.server.port}/healthz") as response:
        return response.status


async def test_any_missing_table_is_503_until_it_is_back(gh, database_url, tmp_path):
    bot = Bot(gh, tmp_path / "data")
    await bot.start({"DATABASE_URL": database_url})
    try:
        database = bot.server.services.database
        for name in [*metadata.tables, *["procrastinate_events"] * database.on_postgres]:
            await database.execute(sa.text(f"ALTER TABLE {name} RENAME TO away"))
            missing = await health(bot)
            await database.execute(sa.text(f"ALTER TABLE away RENAME TO {name}"))
            assert (name, missing, await health(bot)) == (name, 503, 200)
    finally:
        await bot.stop()


@pytest.fixture
async def file(bot):
    """A database whose `records` table has many pages, and no server on it."""
    row = {"repo_id": 1, "kind": "any", "installation": 1, "bucket": ""}
    rows = [row | {"key": str(n), "value": f"row {n} ".ljust(1000)} for n in range(100)]
    await bot.server.services.database.execute(records.insert().values(rows))
    await bot.stop()
    bot.expects_failures = True
    (path,) = bot.data_dir.glob("*.db")
    return path


def spoil(path, offset):
    with path.open("r+b") as file:
        file.seek(offset // 4096 * 4096)
        file.write(b"\xff" * 4096)


async def test_a_corrupt_table_is_503(bot, file):
    with closing(sqlite3.connect(file)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'records'"
        (root,) = connection.execute(query).fetchone()
    spoil(file, (root - 1) * 4096)
    await bot.start()
    assert await health(bot) == 503


async def test_the_scan_finds_a_corrupt_page_that_no_query_has_met(bot, file):
    spoil(file, file.read_bytes().index(b"row 50 "))
    await bot.start()
    await eventually(lambda: bot.server.services.database.damage)
    assert await health(bot) == 503


async def test_a_corrupt_page_counts_as_soon_as_a_query_meets_it(bot, file):
    offset = file.read_bytes().index(b"row 50 ")
    spoil(file, offset)
    database = await Database.open(f"sqlite:///{file}", bot.clock)
    try:
        assert not database.damage
        with pytest.raises(DatabaseUnavailable):
            await database.fetch(sa.select(records))
        assert "malformed" in database.damage
    finally:
        await database.close()
