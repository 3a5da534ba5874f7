"""The real server against the sandbox. Tests act as people do, and look at what GitHub holds."""

import logging

import pytest
import structlog
from hypothesis import HealthCheck, settings

from bot.sandbox.server import Sandbox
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


@pytest.fixture
async def gh(tmp_path):
    async with Sandbox(tmp_path / "github") as sandbox:
        yield sandbox


@pytest.fixture
def repo(gh):
    return widgets(gh)


@pytest.fixture
async def bot(gh, tmp_path):
    """A test fails if a job has, unless it has looked at `bot.failed_jobs()`."""
    bot = Bot(gh, tmp_path / "data")
    await bot.start()
    try:
        yield bot
        if not bot.expects_failures:
            assert await bot.failed_jobs() == []
    finally:
        await bot.stop()
