"""Start and stop the server."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass

import structlog
from aiohttp import web

from bot.clock import Clock
from bot.domain.tasks import catch_up
from bot.git.cache import GitCache
from bot.git.process import UnfitGit, usable_version
from bot.github.app import App
from bot.github.client import Connection
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.limits import Budgets
from bot.jobs.local import LocalRunner
from bot.jobs.model import Runner
from bot.jobs.queue import Queue
from bot.runtime import messages
from bot.runtime.configs import Configs
from bot.runtime.context import Services
from bot.runtime.wiring import EVERYTHING
from bot.runtime.worker import Worker
from bot.server.folders import Uninstalls, claim_storage
from bot.server.health import Health
from bot.server.webhook import MAX_BODY_BYTES, Webhooks
from bot.settings import Settings, SettingsError, Storage
from bot.store import cleanup
from bot.store.database import Database, DatabaseUnavailable
from bot.store.refs import RepoRef

log = structlog.get_logger()

# Heroku sends SIGKILL 30 s after SIGTERM. What is cut off resumes at the next start.
REQUEST_DRAIN_SECONDS = 2
JOB_DRAIN_SECONDS = 18
_IDENTITY_SECONDS = 3
_COLLECT_AFTER_OBJECTS = 10_000


@dataclass(frozen=True)
class Server:
    port: int
    services: Services
    runner: Runner

    async def catch_up(self) -> None:
        jobs = self.services.jobs_for([catch_up.task()], RepoRef(0), False)
        await self.services.queue.add(jobs)


async def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    await require_git()
    messages.compile_all()
    # What is loaded by now lives for ever. Walking it at each collection would stall webhooks.
    gc.collect()
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    async with running(settings, Clock()) as server:
        log.info("listening", host=settings.host, port=server.port)
        await stopping.wait()
        log.info("stopping")


@asynccontextmanager
async def running(
    settings: Settings, clock: Clock, *, drain_seconds: float = JOB_DRAIN_SECONDS
) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        git_folder = claim_storage(settings.storage, stack.enter_context(ExitStack()))
        connection = Connection(settings.api_url)
        stack.push_async_callback(connection.close)
        app = App(connection, settings.app_id, settings.private_key)
        database = await _open_database(settings, clock)
        stack.push_async_callback(database.close)
        await _check_identity(app, settings)

        runner = await make_runner(database, settings.storage)
        services = Services(
            database=database,
            queue=Queue(database, runner),
            app=app,
            budgets=Budgets(database, settings.writes_per_minute, settings.writes_per_hour),
            configs=Configs(database, app),
            git=GitCache(git_folder, settings.git_cache_bytes),
            mentions=settings.mentions,
            jobs_for=EVERYTHING.jobs_for,
        )
        stack.push_async_callback(services.queue.stop, drain_seconds)
        await services.queue.start(Worker(services, EVERYTHING))

        health = Health(database)
        server = Server(await _listen(settings, services, health, stack), services, runner)
        chores: list[tuple[float, Callable[[], Awaitable[None]]]] = [
            (2, services.queue.adopt_revived),
            (10, health.measure_queue),
            (3600, lambda: cleanup.prune(database)),
            (settings.catch_up_seconds, server.catch_up),
        ]
        if database.on_postgres:
            chores.append((2, Uninstalls(services, settings.storage.data_dir).follow))
        for seconds, chore in chores:
            if seconds:
                stack.callback(asyncio.create_task(_every(seconds, chore)).cancel)
        yield server


async def require_git() -> None:
    try:
        await usable_version()
    except UnfitGit as error:
        raise SettingsError(str(error)) from None


async def _open_database(settings: Settings, clock: Clock) -> Database:
    try:
        return await Database.open(settings.storage.database_url, clock)
    except DatabaseUnavailable as error:
        name = "DATABASE_URL" if settings.storage.on_postgres else "DATA_DIR's database"
        raise SettingsError(f"{name} cannot be opened: {' '.join(str(error).split())}") from None


async def _check_identity(app: App, settings: Settings) -> None:
    """Wrong credentials stop the start. An outage does not: webhooks can still be stored."""
    try:
        async with asyncio.timeout(_IDENTITY_SECONDS):
            await app.identity()
    except (Unauthorized, Refused) as error:
        raise SettingsError(
            f"GH_APP_ID and GH_PRIVATE_KEY are not an App's at GH_API_URL ({settings.api_url}; "
            f"Enterprise Server's ends in /api/v3). {error}"
        ) from None
    except (Unreachable, RateLimited, TimeoutError) as error:
        log.warning("GitHub is out of reach at GH_API_URL", error=repr(error))


async def _listen(
    settings: Settings, services: Services, health: Health, stack: AsyncExitStack
) -> int:
    application = web.Application(client_max_size=MAX_BODY_BYTES + 1)
    application.add_routes(
        [
            web.post("/webhook", Webhooks(services, EVERYTHING, settings.secret).receive),
            web.get("/healthz", health.healthz),
            web.get("/metrics", health.metrics),
        ]
    )
    http = web.AppRunner(
        application, access_log=None, auto_decompress=False, shutdown_timeout=REQUEST_DRAIN_SECONDS
    )
    await http.setup()
    stack.push_async_callback(http.cleanup)
    try:
        await web.TCPSite(http, settings.host, settings.port, backlog=1024).start()
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise SettingsError(f"HOST and PORT ({where}) cannot be used: {error.strerror}") from None
    return int(http.addresses[0][1])


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except DatabaseUnavailable as error:
            log.warning("database unavailable", error=str(error))
        except Exception:
            log.exception("a chore failed, and will run again")
        await asyncio.sleep(seconds)


async def make_runner(database: Database, storage: Storage) -> Runner:
    if not storage.on_postgres:
        return LocalRunner(database)
    from bot.jobs.shared import SharedRunner

    return SharedRunner(database)
