"""The real server against the sandbox. Tests act as people do, and look at what GitHub holds."""

import logging
import os

import pytest
import structlog
from hypothesis import HealthCheck, settings

from bot.sandbox.server import Sandbox
from tests.action.runner import Runner, WithWorkflows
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


def pytest_generate_tests(metafunc):
    """PICKWICK_AS_ACTION=1 runs every test of the bot as the Action, to see which could."""
    if "way_in" in metafunc.fixturenames:
        if os.environ.get("PICKWICK_AS_ACTION"):
            metafunc.parametrize("way_in", ["action"])
        elif metafunc.definition.get_closest_marker("both_ways"):
            metafunc.parametrize("way_in", ["app", "action"])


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
async def bot(gh, tmp_path, way_in):
    """A test fails if a job has, unless it has looked at `bot.failed_jobs()`."""
    bot = (Bot if way_in == "app" else Runner)(gh, tmp_path / "data")
    await bot.start()
    try:
        yield bot
        if not bot.expects_failures:
            assert await bot.failed_jobs() == []
    finally:
        await bot.stop()
