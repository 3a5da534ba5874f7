"""Register the App: take a browser to GitHub's form, and save the credentials that come back."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import aiohttp
import jinja2
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin.manifest import EVENTS, PERMISSIONS, AppPlan, SetupError
from bot.github.client import API_VERSION, TIMEOUT
from bot.github.errors import error_for
from bot.proxy import proxy_for

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'",
}


class _Conversion(msgspec.Struct):
    id: int
    slug: str
    html_url: str
    pem: str
    webhook_secret: str | None = None


@dataclass(frozen=True)
class Registered:
    slug: str
    install_url: str
    github_has_secret: bool


def check_creatable(path: Path) -> None:
    _create(path).close()
    path.unlink()


async def redeem(api_url: str, code: str, path: Path) -> Registered:
    # GitHub gives the key once, so the file is made before the code is spent.
    with _create(path) as file:
        try:
            app = await _convert(api_url, code)
        except BaseException:
            path.unlink()
            raise
        variables = {
            "GH_APP_ID": app.id,
            "GH_PRIVATE_KEY": r"\n".join(app.pem.strip().splitlines()),
            "GH_SECRET": app.webhook_secret or secrets.token_hex(20),
            "GH_API_URL": api_url,
        }
        # One line each, with no quotes and no comments: dotenv, Compose, `docker --env-file` and
        # `xargs heroku config:set` agree on nothing more.
        file.writelines(f"{name}={value}\n" for name, value in variables.items())
    return Registered(app.slug, f"{app.html_url}/installations/new", bool(app.webhook_secret))


def _create(path: Path) -> TextIO:
    try:
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w")
    except FileExistsError:
        raise SetupError(
            f"{path} exists, and may hold an App's only key. Move it, or give another --env-file"
        ) from None
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}") from None


async def _convert(api_url: str, code: str) -> _Conversion:
    url = f"{api_url}/app-manifests/{code}/conversions"
    headers = {"accept": "application/vnd.github+json", "x-github-api-version": API_VERSION}
    try:
        async with aiohttp.request(
            "POST",
            url,
            headers=headers,
            timeout=TIMEOUT,
            allow_redirects=False,
            proxy=proxy_for(url),
        ) as response:
            body = await response.read()
        if response.status != 201:
            raise SetupError(str(error_for(response.status, response.headers, body)))
        return msgspec.json.decode(body, type=_Conversion)
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise SetupError(f"{api_url} gave no usable answer ({type(error).__name__})") from None


class Registration:
    def __init__(self, plan: AppPlan, env_file: Path) -> None:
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
