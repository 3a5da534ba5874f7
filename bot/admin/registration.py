"""The loopback pages that take a browser to GitHub's form, and receive its answer."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin.credentials import Registered, redeem
from bot.admin.manifest import Plan, SetupError
from bot.admin.needs import EVENTS, PERMISSIONS

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'",
}


class Registration:
    def __init__(self, plan: Plan, env_file: Path) -> None:
        self._plan = plan
        self._env_file = env_file
        self._state = secrets.token_urlsafe(24)
        self._origin = ""
        self._redeeming = asyncio.Lock()
        self.result: asyncio.Future[Registered] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[str]:
        """Gives the address to open."""
        application = web.Application(middlewares=[self._check_state])
        application.add_routes([web.get("/", self._start), web.get("/created", self._created)])
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                raise SetupError(f"--port {port} cannot be used: {error.strerror}") from None
            self._origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield f"{self._origin}/?state={self._state}"
        finally:
            await runner.cleanup()

    @web.middleware
    async def _check_state(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """On the first page too, or other users of this computer could read the state from it."""
        if not secrets.compare_digest(ascii(request.query.get("state")), ascii(self._state)):
            return _page("stranger", 403)
        return await handler(request)

    async def _start(self, _request: web.Request) -> web.Response:
        return _page(
            "start",
            plan=self._plan,
            state=self._state,
            manifest=json.dumps(self._plan.manifest(f"{self._origin}/created")),
            permissions=PERMISSIONS,
            events=EVENTS,
        )

    async def _created(self, request: web.Request) -> web.Response:
        code = request.query.get("code", "")
        if not re.fullmatch(r"[\w-]+", code, re.ASCII):
            return _page("failed", 400, cause="This address has no code from GitHub")
        async with self._redeeming:
            try:
                if not self.result.done():
                    self.result.set_result(await redeem(self._plan.api_url, code, self._env_file))
            except SetupError as error:
                return _page("failed", 502, cause=str(error))
        return _page("created", app=self.result.result(), env_file=self._env_file)


def _page(macro: str, status: int = 200, **values: object) -> web.Response:
    html = getattr(_PAGES.get_template("pages.html.j2").module, macro)(**values)
    return web.Response(status=status, text=str(html), content_type="text/html", headers=_HEADERS)
