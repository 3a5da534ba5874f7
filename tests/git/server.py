"""Git over HTTP on loopback, behind a token, with a log of requests."""

import asyncio
import base64
import os
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer

TOKEN = "ghs_1_a.secret.token"
BASIC = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()


@asynccontextmanager
async def serve(project):
    state = SimpleNamespace(requests=[], intercept=None, rewrite=lambda body: body)

    async def handle(request):
        body = await request.read()
        state.requests.append(body)
        body = state.rewrite(body)
        if state.intercept and (reply := await state.intercept(request, body)) is not None:
            return reply
        if request.headers.get("Authorization") != f"Basic {BASIC}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        backend = await asyncio.create_subprocess_exec(
            *("git", "http-backend"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={
                "PATH": os.environ["PATH"],
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
                "PATH_TRANSLATED": f"{project.path}{request.path}",
                "REQUEST_METHOD": request.method,
                "QUERY_STRING": request.query_string,
                "CONTENT_TYPE": request.content_type,
                "CONTENT_LENGTH": str(len(body)),
                "REMOTE_USER": "bot",
            },
        )
        head, _, output = (await backend.communicate(body))[0].partition(b"\r\n\r\n")
        headers = dict(row.split(": ", 1) for row in head.decode().split("\r\n"))
        return web.Response(body=output, headers=headers)

    async with RawTestServer(handle) as server:
        state.remote = replace(project.remote, url=str(server.make_url("/.git")), token=TOKEN)
        yield state
