"""What the tests of jobs and of the store share. Most of them run on both databases."""

import asyncio
import inspect

import pytest
import sqlalchemy as sa

from bot.clock import Clock
from bot.store.database import Database
from tests.jobs import databases
from tests.jobs.relay import Relay


@pytest.fixture
def postgres_url():
    if not databases.SERVER:
        pytest.skip(databases.NO_SERVER)
    with databases.postgres_url() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/pickwick.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
async def database(database_url):
    database = await Database.open(database_url, Clock())
    yield database
    await database.close()


@pytest.fixture
async def network(postgres_url):
    """A way to PostgreSQL, at `network.url`, that a test can break."""
    url = sa.make_url(postgres_url)
    async with Relay(lambda: (url.host, url.port or 5432)) as relay:
        relay.url = url.set(host="127.0.0.1", port=relay.port).render_as_string(hide_password=False)
        yield relay


async def skip(database, seconds):
    """Move our clock forward, and make up for PostgreSQL's, which Procrastinate goes by."""
    database.clock.skip(seconds)
    if database.on_postgres:
        earlier = f"scheduled_at = scheduled_at - interval '{seconds} s'"
        await database.execute(
            sa.text(f"UPDATE procrastinate_jobs SET {earlier} WHERE queue_name = 'delayed'")
        )


async def eventually(look, seconds=120):
    """For what nothing announces, such as a row that another process writes."""
    async with asyncio.timeout(seconds):
        while True:
            found = look()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(0.03)
