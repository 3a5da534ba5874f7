"""The host that has the logs of jobs. Like Azure's storage, it refuses GitHub's tokens."""

import re

from aiohttp import web

from bot.sandbox.errors import ApiError
from bot.sandbox.world import World

PATH = re.compile(r"/job-logs/(\d+)/(\d+)")


def answer(gh: World, request: web.BaseRequest, path: re.Match[str]) -> web.Response:
    if "Authorization" in request.headers:
        raise ApiError(403, "Server failed to authenticate the request.")
    run = gh.repos[int(path[1])].checks.runs[int(path[2])]
    lines = (run.log or "").splitlines()
    body = "".join(f"2020-01-01T00:00:00.0000000Z {line}\n" for line in lines).encode()
    if part := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
        return web.Response(status=206, body=body[int(part[1]) : int(part[2]) + 1])
    return web.Response(body=body)
