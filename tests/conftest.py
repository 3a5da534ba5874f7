"""The real server against the sandbox. Tests act as people do, and look at what GitHub holds."""

import gc
import logging
import os
from functools import cache

import pytest
import structlog
from cryptography.hazmat.primitives import serialization
from hypothesis import HealthCheck, settings

from bot.sandbox.server import Sandbox
from tests.action.runner import Runner, WithWorkflows
from tests.jobs import databases
from tests.postgres import BotOnPostgres
from tests.support import Bot, widgets

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Pytest shows what reaches `logging` beside a failure.
structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        structlog.processors.format_exc_info,
        structlog.processors.KeyValueRenderer(),
    ],
    logger_factory=lambda *_: logging.getLogger("pickwick"),
)

# As the server does.
gc.set_threshold(10_000)
# Every start of the bot reads the same key, and to validate it takes a tenth of a usual test.
serialization.load_pem_private_key = cache(serialization.load_pem_private_key)


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="run only the server's tests, on PostgreSQL"
    )


def pytest_configure(config):
    if config.getoption("postgres") and not databases.SERVER:
        raise pytest.UsageError(databases.NO_SERVER)


def pytest_generate_tests(metafunc):
    """PICKWICK_AS_ACTION=1 runs every test of the bot as the Action, to see which could."""
    if "way_in" in metafunc.fixturenames:
        if os.environ.get("PICKWICK_AS_ACTION"):
            metafunc.parametrize("way_in", ["action"])
        elif metafunc.definition.get_closest_marker("both_ways"):
            metafunc.parametrize("way_in", ["app", "action"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Where each case of a test needs a sandbox or a git project, all but the first are slow."""
    seen = set()
    for item in items:
        if {"gh", "project"} & set(item.fixturenames):
            if item.function in seen:
                item.add_marker("slow")
                item.add_marker("later_case")
            seen.add(item.function)
    if config.getoption("postgres"):
        config.hook.pytest_deselected(items=[i for i in items if "bot" not in i.fixturenames])
        items[:] = [item for item in items if "bot" in item.fixturenames]


@pytest.fixture
def way_in():
    return "app"


@pytest.fixture
async def gh(tmp_path, way_in):
    async with (Sandbox if way_in == "app" else WithWorkflows)(tmp_path / "github") as sandbox:
        yield sandbox


@pytest.fixture
def repo(gh):
    return widgets(gh)


@pytest.fixture
async def bot(gh, tmp_path, way_in, pytestconfig):
    """A test fails if a job has, unless it has looked at `bot.failed_jobs()`."""
    server = BotOnPostgres if pytestconfig.getoption("postgres") else Bot
    bot = (server if way_in == "app" else Runner)(gh, tmp_path / "data")
    try:
        await bot.start()
        yield bot
        if not bot.expects_failures:
            assert await bot.failed_jobs() == []
    finally:
        await bot.close()
