"""Start and stop the server, and answer `GET /healthz` and `GET /metrics`."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from bot.clock import Clock
from bot.domain.tasks import catch_up, sweep_all
from bot.runtime import messages, wiring
from bot.runtime.wiring import Runtime, repeat, require_git
from bot.server import heap
from bot.server.connections import READ_BYTES, Connections, close_unless_signed
from bot.server.webhook import Webhooks
from bot.settings import Settings, SettingsError
from bot.store import health
from bot.store.database import DatabaseUnavailable
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef

log = structlog.get_logger()

# Heroku sends SIGKILL 30 s after SIGTERM. What is cut off resumes at the next start.
REQUEST_DRAIN_SECONDS = 2
JOB_DRAIN_SECONDS = 18
TRIM_SECONDS = 10
_PROBE_SECONDS = 4
_SCAN_SECONDS = 300
_COLLECT_AFTER_OBJECTS = 10_000
_LAST_SWEEP = Kind("last-sweep", float)


@dataclass
class Server(Runtime):
    port: int = 0

    async def catch_up(self) -> None:
        await self.services.enqueue([catch_up.task()], RepoRef(0))

    async def sweep(self, unless_within: float = 0) -> None:
        """Several processes share one database, and need only one sweep between them."""
        now, everywhere = self.services.database.clock.now(), RepoRef(0)
        started_at = await Records(self.services.database, everywhere).change(
            _LAST_SWEEP, "", lambda last: last if last and now - last < unless_within else now
        )
        if started_at == now:
            await self.services.enqueue([sweep_all.task()], everywhere)

    async def healthz(self, _request: web.BaseRequest) -> web.Response:
        """Healthy means that a webhook would be stored and run, whether GitHub is up or not."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await health.probe(self.services.database)
        except (DatabaseUnavailable, TimeoutError) as error:
            log.warning("unhealthy", error=repr(error))
            return web.Response(status=503, text="the database is unavailable")
        return web.Response(text="ok")


async def serve(settings: Settings, clock: Clock) -> None:
    """Run until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    heap.share_between_threads()
    await require_git()
    # The others can wait until they are needed: no pick waits for them.
    for name in ("replies", "description", "solutions"):
        messages.prepare(f"picks/{name}")
    # What is loaded by now lives for ever. Walking it at each collection would stall webhooks.
    gc.collect()
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    async with running(settings, clock) as server:
        log.info("listening", host=settings.host, port=server.port)
        await stopping.wait()
        log.info("stopping")


@asynccontextmanager
async def running(
    settings: Settings, clock: Clock, *, drain_seconds: float = JOB_DRAIN_SECONDS
) -> AsyncIterator[Server]:
    async with wiring.running(settings, clock, drain_seconds) as runtime, AsyncExitStack() as stack:
        server = Server(runtime.services, runtime.runner)
        server.port = await _listen(settings, server, stack)
        # On a timer, not per request: the endpoint is public.
        repeat(stack, 10, server.services.queue.measure)
        repeat(stack, TRIM_SECONDS, heap.trim)
        repeat(stack, _SCAN_SECONDS, server.services.database.look_for_damage)
        if settings.catch_up_seconds:
            repeat(stack, settings.catch_up_seconds, server.catch_up)
        if period := settings.sweep_seconds:
            repeat(stack, min(period, 60), lambda: server.sweep(unless_within=period))
        yield server


async def _listen(settings: Settings, server: Server, stack: AsyncExitStack) -> int:
    webhooks = Webhooks(server, settings.secret, settings.storage.data_dir)
    routes = {
        "/webhook": (["POST"], webhooks.receive),
        "/healthz": (["GET", "HEAD"], server.healthz),
        "/metrics": (["GET", "HEAD"], _metrics),
    }

    # aiohttp's own router would add a tenth to the cost of a webhook.
    async def handle(request: web.BaseRequest) -> web.Response:
        if (route := routes.get(request.path)) is None:
            response = web.Response(status=404, text="404: Not Found")
        elif request.method not in route[0]:
            allowed = {"allow": ",".join(route[0])}
            response = web.Response(status=405, text="405: Method Not Allowed", headers=allowed)
        else:
            response = await route[1](request)
        close_unless_signed(request, response)
        return response

    protocol = web.Server(handle, access_log=None, auto_decompress=False, read_bufsize=READ_BYTES)
    http = web.ServerRunner(protocol, shutdown_timeout=REQUEST_DRAIN_SECONDS)
    await http.setup()
    stack.push_async_callback(http.cleanup)
    try:
        return await Connections(protocol).listen(settings.host, settings.port, stack)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise SettingsError(f"HOST and PORT ({where}) cannot be used: {error.strerror}") from None


async def _metrics(_request: web.BaseRequest) -> web.Response:
    return web.Response(body=generate_latest(), headers={"content-type": CONTENT_TYPE_LATEST})
