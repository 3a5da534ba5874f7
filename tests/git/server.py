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


# What may be refused: the server's config, and what a proxy does to protocol version 2.
REFUSALS = {
    "nothing": ({}, "passed"),
    "filters": ({"uploadpack.allowFilter": "false"}, "passed"),
    "one filter": ({"uploadpackfilter.tree.allow": "false"}, "passed"),
    "version 2": ({"uploadpack.allowReachableSHA1InWant": "true"}, "dropped"),
    "version 2, with an error": ({"uploadpack.allowReachableSHA1InWant": "true"}, "rejected"),
    "version 2 and requests by id": ({}, "dropped"),
}


@asynccontextmanager
async def serve(project, refuses="nothing"):
    state = SimpleNamespace(requests=[], intercept=None, rewrite=lambda body: body, sent=0)
    state.refuses = refuses

    async def handle(request):
        body = await request.read()
        state.requests.append(body)
        body = state.rewrite(body)
        if state.intercept and (reply := await state.intercept(request, body)) is not None:
            return reply
        if request.headers.get("Authorization") != f"Basic {BASIC}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        config, version_2 = REFUSALS[state.refuses]
        protocol = "" if version_2 == "dropped" else request.headers.get("Git-Protocol", "")
        if protocol and version_2 == "rejected":
            return web.Response(status=400)
        options = [word for item in config.items() for word in ("-c", "=".join(item))]
        backend = await asyncio.create_subprocess_exec(
            *("git", *options, "http-backend"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={
                "PATH": os.environ["PATH"],
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": protocol,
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
        state.sent += len(output)
        return web.Response(body=output, headers=headers)

    async with RawTestServer(handle) as server:
        state.remote = replace(project.remote, url=str(server.make_url("/.git")), token=TOKEN)
        yield state
