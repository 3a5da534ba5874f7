"""GitHub never retries a failed delivery, so we ask it for those that we missed.

https://docs.github.com/webhooks/using-webhooks/handling-failed-webhook-deliveries
"""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa
import structlog
from msgspec import Struct

from bot.domain.tasks import catch_up
from bot.github.client import GitHub
from bot.github.credentials import App
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.jobs.model import Lane
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import DAY, Kind
from bot.store.tables import deliveries

log = structlog.get_logger()

REACH_SECONDS = 7 * DAY
# Each pass looks back past the last one's start: the log of deliveries can lag.
OVERLAP_SECONDS = 300
MAX_PER_PASS = 500
MAX_UNANSWERED = 20
# There are many of these, and none is a person's request.
_CI_EVENTS = ("check_run", "check_suite", "status")

_CAUGHT_UP_TO = Kind("caught-up", float)


class Delivery(Struct, frozen=True):
    id: int
    guid: str
    delivered_at: datetime
    status: str
    status_code: int
    event: str
    action: str | None = None


def redelivery_router(triggers: Collection[tuple[str, str]]) -> Router:
    router = Router()

    @router.job(catch_up, key="catch-up", lane=Lane.BACKGROUND)
    async def run(ctx: Context) -> None:
        try:
            if isinstance(ctx.services.account, App):
                await _redeliver_missed(ctx, ctx.services.account.api, triggers)
        except (Refused, RateLimited, Unauthorized, Unreachable) as error:
            # The next pass is the retry.
            log.warning("could not catch up", error=str(error))

    return router


async def _redeliver_missed(
    ctx: Context, api: GitHub, triggers: Collection[tuple[str, str]]
) -> None:
    started = ctx.now()
    since = await ctx.records.get(_CAUGHT_UP_TO, "") or started - REACH_SECONDS
    failed = await _failed_since(api, since - OVERLAP_SECONDS)
    wanted = [attempt for attempt in failed if (attempt.event, attempt.action or "") in triggers]
    wanted.sort(key=lambda attempt: (attempt.event in _CI_EVENTS, attempt.id))
    asked = unanswered = 0
    for attempt in wanted:
        if asked == MAX_PER_PASS or unanswered == MAX_UNANSWERED:
            return
        is_stored = sa.select(deliveries).where(deliveries.c.guid == attempt.guid)
        if await ctx.services.database.fetch(is_stored):
            continue
        try:
            asked += await _redeliver(api, attempt)
        except Unreachable:
            # One that always fails must not stand in the way of those behind it.
            unanswered += 1
    if not unanswered:
        await ctx.records.put(_CAUGHT_UP_TO, "", started)


async def _failed_since(api: GitHub, since: float) -> list[Delivery]:
    """The oldest attempt of each delivery that never arrived, and that we did not reject."""
    failed: dict[str, Delivery] = {}
    settled: set[str] = set()
    async for page in api.pages("/app/hook/deliveries", Delivery):
        recent = [attempt for attempt in page if attempt.delivered_at.timestamp() >= since]
        for attempt in recent:
            if attempt.status == "OK" or attempt.status_code in (400, 413):
                settled.add(attempt.guid)
            else:
                failed[attempt.guid] = attempt
        if len(recent) < len(page):
            break
    return [attempt for guid, attempt in failed.items() if guid not in settled]


async def _redeliver(api: GitHub, attempt: Delivery) -> bool:
    try:
        await api.send("POST", "/app/hook/deliveries/{id}/attempts", None, id=attempt.id)
    except Refused as refusal:
        log.warning("delivery is lost", missed=attempt.guid, reason=str(refusal))
        return False
    log.info("asked for a redelivery", missed=attempt.guid)
    return True
