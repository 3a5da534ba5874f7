"""The loopback server: every request is logged, may meet a fault, and goes to REST or git."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import formatdate
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
from aiohttp import web

from bot.sandbox import faults, lag, manifest, smart_http, storage
from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.faults import DROP, Fault, Hold, RandomFaults, When
from bot.sandbox.graph import endpoint  # noqa: F401  Importing it adds its route.
from bot.sandbox.rest import dispatch
from bot.sandbox.traffic import Call, CallKind
from bot.sandbox.world import World

Work = Callable[[], Awaitable[web.Response]]


class Sandbox(World):
    def __init__(self, root: Path, *, slug: str = "pickwick", enterprise: bool = False) -> None:
        super().__init__(root, slug)
        self.enterprise = enterprise
        self.calls: list[Call] = []
        self.latency = 0.0
        self._faults: list[Fault] = []
        self._holds: list[Hold] = []
        self._random_faults: RandomFaults | None = None
        self._tasks: set[asyncio.Future[object]] = set()
        self._crashes: list[Exception] = []

    async def __aenter__(self) -> Self:
        server = web.Server(self._serve, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.web_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.storage_url = f"http://127.0.0.1:{self._runner.addresses[1][1]}"
        self.api_url = self.web_url + ("/api/v3" if self.enterprise else "")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.webhook_url = None
        for task in self._tasks:
            task.cancel()
        await self.webhooks.close()
        await self._runner.cleanup()
        for repo in self.repos.values():
            repo.store.close()
        self.recorder.close()
        if self._crashes:
            # A client would take the 500 for GitHub's, retry, and so hide the sandbox's own bug.
            raise self._crashes[0]

    @property
    def graphql_url(self) -> str:
        return self.web_url + ("/api/graphql" if self.enterprise else "/graphql")

    @property
    def api_calls(self) -> list[Call]:
        return [call for call in self.calls if call.is_api]

    def fail(
        self,
        method: str,
        path: str,
        status: int = 500,
        *,
        when: When = "before",
        times: int | None = 1,
        delay: float = 0,
        headers: dict[str, str] | None = None,
        body: Json | list[Json] | str | None = None,
        containing: str = "",
    ) -> Fault:
        fault = Fault(method=method, path=path, when=when, times=times, containing=containing)
        fault.status, fault.delay, fault.headers, fault.body = status, delay, headers or {}, body
        return self.add_fault(fault)

    def add_fault(self, fault: Fault) -> Fault:
        self._faults.append(fault)
        return fault

    def hold(
        self,
        method: str,
        path: str,
        *,
        when: When = "before",
        times: int | None = 1,
        containing: str = "",
    ) -> Hold:
        self._holds.append(
            Hold(method=method, path=path, when=when, times=times, containing=containing)
        )
        return self._holds[-1]

    def fail_randomly(self, rate: float, *, seed: int = 0, max_delay: float = 1) -> None:
        self._random_faults = RandomFaults(rate, random.Random(seed), max_delay)

    async def landed(self, timeout: float = 120) -> None:
        """Wait until no request is in flight or held. Late writes take effect now."""
        await self.clock.land_late_writes()
        await self.until(lambda: not self._tasks, timeout)

    def _classify(self, path: str) -> tuple[CallKind, str]:
        if smart_http.PATH.fullmatch(path):
            return "git", path
        if self.web_url + path == self.graphql_url:
            return "graphql", "/graphql"
        prefix = self.api_url.removeprefix(self.web_url)
        if (
            manifest.PATH.fullmatch(path)
            or storage.PATH.fullmatch(path)
            or not path.startswith(f"{prefix}/")
        ):
            return "web", path
        return "rest", path.removeprefix(prefix)

    def _track(self, work: Awaitable[object]) -> asyncio.Future[object]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self.changed())
        return task

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        kind, path = self._classify(request.rel_url.raw_path)
        call = Call(kind, request.method, path, dict(request.query), time.monotonic())
        self.calls.append(call)
        response = web.Response()

        async def exchange() -> None:
            nonlocal response
            response = await self._with_faults(request, call, await request.content.read())
            response.headers["Date"] = formatdate(self.now(), usegmt=True)
            if call.status != DROP:
                call.status = response.status
                await response.prepare(request)
                await response.write_eof()
            elif request.transport:
                request.transport.abort()

        try:
            # The client may be killed at any moment.
            with suppress(ConnectionError):
                await self._track(exchange())
        finally:
            call.end, call.size = time.monotonic(), response.body_length
            call.status = call.status or DROP
            self.changed()
        return response

    async def _with_faults(self, request: web.BaseRequest, call: Call, body: bytes) -> web.Response:
        if call.is_api:
            with suppress(msgspec.DecodeError):
                call.body = msgspec.json.decode(body)
        # First, so that a fault or a hold meets the try that would have worked.
        if refusal := lag.refusal(self, call, request.headers.get("Authorization", "")):
            return self._too_early(call, refusal)
        work = partial(self._answer, request, call, body)
        hold, fault = faults.take(self._holds, call, body), faults.take(self._faults, call, body)
        if not fault and self._random_faults:
            fault = self._random_faults.draw()
        if self.latency:
            await asyncio.sleep(self.latency)
        if hold and hold.when == "before":
            await hold.pause()
        response = await (self._inject(fault, call, work) if fault else work())
        if hold and hold.when != "before":
            await hold.pause()
        return response

    def _too_early(self, call: Call, error: ApiError) -> web.Response:
        call.too_early = True
        if not call.is_api:
            return web.Response(status=error.status, text=error.message, headers=error.headers)
        dispatch.record(self, call, status=error.status, injected=True)
        body = {"data": None, "errors": error.errors} if error.status == 200 else error.body
        return web.json_response(body, status=error.status)

    async def _inject(self, fault: Fault, call: Call, work: Work) -> web.Response:
        call.injected = True
        if call.is_api:
            dispatch.record(self, call, status=fault.status, injected=True)
        if fault.when == "late":
            late = self._track(_later(fault.delay, self.clock.is_hurrying, work))
            self.clock.late_writes.add(late)
            late.add_done_callback(self.clock.late_writes.discard)
        else:
            if fault.when == "after":
                await work()
            await asyncio.sleep(fault.delay)
        call.status = fault.status
        status = fault.status or 500
        if isinstance(fault.body, str):
            return web.Response(status=status, text=fault.body, headers=fault.headers)
        return web.json_response(
            fault.body or {"message": "Server Error"}, status=status, headers=fault.headers
        )

    async def _answer(self, request: web.BaseRequest, call: Call, body: bytes) -> web.Response:
        try:
            if call.kind == "git":
                return await smart_http.answer(self, request, call, body)
            if call.is_api:
                return dispatch.answer(self, request, call, body)
            if log := storage.PATH.fullmatch(call.path):
                return storage.answer(self, request, log)
            if not manifest.PATH.fullmatch(call.path):
                raise not_found()
            return manifest.answer(self, call, body)
        except ApiError as error:
            return web.Response(status=error.status, text=error.message, headers=error.headers)
        except Exception as crash:
            self._crashes.append(crash)
            return web.Response(status=500, body=msgspec.json.encode({"message": repr(crash)}))
        finally:
            self.changed()


async def _later(delay: float, hurry: asyncio.Event, work: Work) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(hurry.wait(), delay)
    await work()
