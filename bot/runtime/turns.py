"""A job that is over a budget gets a turn, and makes no call until it has what it waited for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct

from bot.github import markers
from bot.github.errors import RateLimited
from bot.github.limits import OverBudget
from bot.jobs.model import Spec
from bot.store.records import Kind, Records
from bot.store.spending import Need, Spender


class Turn(Struct, frozen=True):
    at: float
    need: Need
    reason: str


# By the job's spec, so that its twins wait for the same turn.
_TURNS = Kind("turn", Turn, keep_days=30)


@asynccontextmanager
async def in_turn(spec: Spec, spender: Spender) -> AsyncIterator[None]:
    """Surround one run of a job."""
    records, clock = Records(spender.database, spec.repo, of_job=True), spender.database.clock
    key = markers.digest(msgspec.json.encode(spec, order="deterministic").decode())
    try:
        if turn := await records.get(_TURNS, key):
            if (wait := turn.at - clock.now()) > 0:
                raise RateLimited(wait, turn.reason)
            spender.has_turn = True
            # More important work may have come first.
            if wait := await spender.hold(turn.need):
                raise OverBudget(wait, turn.reason, turn.need)
            await records.put(_TURNS, key, None)
        yield
    except OverBudget as error:
        error.seconds = await spender.join_line(error.need)
        await records.put(_TURNS, key, Turn(clock.now() + error.seconds, error.need, str(error)))
        raise
    finally:
        await spender.release()
