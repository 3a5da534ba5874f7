"""The ceiling for the webhook rate: aiohttp, which verifies and decodes a body and does no more."""

import asyncio
import json
import os

import msgspec
import uvloop
from aiohttp import web
from gidgethub import sansio

from bot.github.events import Event

_SECRET = os.environ["GH_SECRET"]
_EVENT = msgspec.json.Decoder(Event)


async def receive(request: web.Request) -> web.Response:
    body = await request.read()
    sansio.validate_event(body, signature=request.headers["x-hub-signature-256"], secret=_SECRET)
    _EVENT.decode(body)
    return web.Response(status=202)


async def serve() -> None:
    application = web.Application()
    application.router.add_post("/webhook", receive)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(json.dumps({"port": runner.addresses[0][1]}), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve())
