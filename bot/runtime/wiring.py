"""The features in one router, and the services that run an event through it to its end."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import msgspec
import structlog

from bot.audit import candidates, notice
from bot.audit import command as audit
from bot.ci import notices as ci_notices
from bot.ci import routes as ci_routes
from bot.ci import summary
from bot.cla import check as cla
from bot.clock import Clock
from bot.commands.routes import command_router
from bot.git.cache import GitCache
from bot.git.process import UnfitGit, usable_version
from bot.github.credentials import Account, App, Identity, connect
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.events import Event, decode_event, repo_ref
from bot.github.limits import Budgets
from bot.jobs.local import LocalRunner
from bot.jobs.model import Runner
from bot.jobs.queue import Queue
from bot.labels import auto, gate, inherit
from bot.labels.commands import LABEL, UNLABEL
from bot.notes import command as notes
from bot.picks import approval, by_label, check, decisions, many, restore, run, status
from bot.picks import commands as picks
from bot.picks.decision_commands import APPROVE, REJECT
from bot.runtime import lifecycle, sweep
from bot.runtime.configs import Configs
from bot.runtime.context import RouteContext, Services
from bot.runtime.redelivery import redelivery_router
from bot.runtime.router import Router
from bot.runtime.storage import Uninstalls, claim_storage
from bot.runtime.worker import Worker
from bot.settings import RuntimeSettings, SettingsError
from bot.store import cleanup
from bot.store.database import Database, DatabaseUnavailable, open_database
from bot.tracker import commands as tracker
from bot.tracker import ending, phase, refresh
from bot.tracker import routes as tracker_routes

COMMANDS = [
    *(picks.CHERRY_PICK, picks.CANCEL, check.ACKNOWLEDGE, check.KEEP, status.STATUS),
    *(APPROVE, REJECT, LABEL, UNLABEL),
    *(tracker.TRACK, phase.PHASE, tracker.REFRESH, audit.AUDIT, audit.DISMISS),
    *(candidates.CANDIDATES, notes.NOTES, summary.CI_COMMAND, cla.SIGN),
]
_MODULES = (
    *(approval, decisions, many),
    *(lifecycle, sweep, by_label, restore, run, status, check, gate, auto, inherit),
    *(tracker_routes, refresh, tracker, phase, ending, audit, notice, notes, ci_routes, summary),
    candidates,
    ci_notices,
    cla,
)
_routed = Router(command_router(COMMANDS), *(module.router for module in _MODULES))
EVERYTHING = Router(_routed, redelivery_router(_routed.routes))

log = structlog.get_logger()

_IDENTITY_SECONDS = 3
# A workflow's run confirms many markers within moments, each by the config.
_FRESH_IN_A_RUN = 10
_EVENT_NAMES = {name for name, _ in EVERYTHING.routes}
_ANY_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


class BadEvent(Exception):
    """The payload is not what GitHub sends."""


@dataclass
class Runtime:
    services: Services
    runner: Runner

    async def dispatch(
        self, name: str, payload: bytes, delivery: str
    ) -> Literal["ignored", "stored", "duplicate"]:
        """Store the jobs that an event calls for, unless its `delivery` id came before."""
        try:
            event = (decode_event if name in _EVENT_NAMES else _ANY_OBJECT.decode)(payload)
        except (ValueError, RecursionError) as error:
            raise BadEvent(f"the body is no GitHub event: {error}") from None
        if not isinstance(event, Event) or (name, event.action) not in EVERYTHING.routes:
            return "ignored"
        if not (event.repository or name.startswith("installation")):
            raise BadEvent("the event names no repository")
        if event.installation is None and isinstance(self.services.account, App):
            raise BadEvent("the event names no installation")
        return await self.take(name, event, delivery)

    async def take(
        self, name: str, event: Event, delivery: str
    ) -> Literal["ignored", "stored", "duplicate"]:
        repo = repo_ref(event.installation.id if event.installation else 0, event.repository)
        # Before the routes look at the records: a job that they miss then knows of this change.
        recent = self.services.recent_changes(repo)
        await recent.note_event(event)
        tasks = await EVERYTHING.route(name, event, RouteContext(self.services, repo))
        if not tasks:
            return "ignored"
        await recent.note_comment(event)
        jobs = EVERYTHING.jobs_for(tasks, repo, False)
        is_new = await self.services.queue.add(jobs, delivery=delivery, from_webhook=True)
        return "stored" if is_new else "duplicate"

    async def finish(self, seconds: float) -> bool:
        """Run until no job is left, and say so. False if one cannot start within `seconds`.

        No event can come meanwhile, so a job's delay only keeps its place. A retry's is waited out.
        """
        assert isinstance(self.runner, LocalRunner)
        clock, queue = self.services.database.clock, self.services.queue
        deadline = clock.now() + seconds
        while True:
            await self.runner.idle()
            if (due := await queue.next_due()) is None:
                return True
            if clock.now() > deadline:
                return False
            if not await queue.hurry():
                if due > deadline:
                    return False
                await clock.sleep_until(due)


@asynccontextmanager
async def running(
    settings: RuntimeSettings, clock: Clock, drain_seconds: float = 0
) -> AsyncIterator[Runtime]:
    """Jobs run while this is open. At the end, those that have begun get `drain_seconds`."""
    async with AsyncExitStack() as stack:
        git_folder = claim_storage(settings.storage, stack.enter_context(ExitStack()))
        account = await stack.enter_async_context(connect(settings, clock))
        database = await open_database(settings.storage, clock)
        stack.push_async_callback(database.close)
        if settings.app_slug:
            account.known_identity = Identity(0, settings.app_slug)
        await _check_identity(account, is_workflow=settings.is_temporary)
        runner = _runner(database)
        services = Services(
            database=database,
            queue=Queue(database, runner),
            account=account,
            budgets=Budgets(settings.writes_per_minute, settings.writes_per_hour),
            configs=Configs(database, account, _FRESH_IN_A_RUN * settings.is_temporary),
            git=GitCache(git_folder, settings.git_cache_bytes),
            mentions=settings.mentions,
            router=EVERYTHING,
            started_at=clock.now(),
            is_temporary=settings.is_temporary,
        )
        stack.push_async_callback(services.queue.stop, drain_seconds)
        await services.queue.start(Worker(services))
        repeat(stack, 2, services.queue.adopt_revived)
        repeat(stack, 3600, lambda: cleanup.prune(database))
        if database.on_postgres:
            repeat(stack, 2, Uninstalls(services, settings.storage.data_dir).follow)
        yield Runtime(services, runner)


def repeat(stack: AsyncExitStack, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    async def loop() -> None:
        while True:
            try:
                await work()
            except DatabaseUnavailable as error:
                log.warning("database unavailable", error=str(error))
            except Exception:
                log.exception("periodic work failed, and will run again")
            await asyncio.sleep(seconds)

    stack.callback(asyncio.create_task(loop()).cancel)


async def require_git() -> None:
    try:
        await usable_version()
    except UnfitGit as error:
        raise SettingsError(str(error)) from None


async def _check_identity(account: Account, *, is_workflow: bool) -> None:
    """Wrong credentials stop the start. An outage does not: events can still be stored."""
    try:
        async with asyncio.timeout(_IDENTITY_SECONDS):
            await account.identity()
    except (Unauthorized, Refused) as error:
        if is_workflow:
            raise SettingsError(f"GITHUB_TOKEN is not valid at GITHUB_API_URL. {error}") from None
        problem = (
            "GH_APP_ID and GH_PRIVATE_KEY are not an App's"
            if isinstance(account, App)
            else "GH_TOKEN is not valid"
        )
        raise SettingsError(
            f"{problem} at GH_API_URL ({account.connection.api_url}; "
            f"Enterprise Server's ends in /api/v3). {error}"
        ) from None
    except (Unreachable, RateLimited, TimeoutError) as error:
        log.warning("GitHub is out of reach at GH_API_URL", error=repr(error))


def _runner(database: Database) -> Runner:
    if not database.on_postgres:
        return LocalRunner(database)
    # Procrastinate is slow to import, and SQLite does without it.
    from bot.jobs.shared import SharedRunner

    return SharedRunner(database)
