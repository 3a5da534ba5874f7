"""`POST /webhook`: verify, keep or drop, store, and only then acknowledge."""

import asyncio
from contextlib import nullcontext
from urllib.parse import parse_qs

import structlog
from aiohttp import web
from gidgethub import ValidationFailure, sansio

from bot import metrics
from bot.runtime.wiring import BadEvent, Runtime
from bot.store.database import DatabaseUnavailable

log = structlog.get_logger()

MAX_BODY_BYTES = 25 * 2**20
# Larger bodies are read two at a time: until it is verified, a body may be anyone's.
_USUAL_BODY_BYTES = 2**20
_READ_SECONDS = 30
# GitHub waits 10 s for an answer.
_STORE_SECONDS = 8


class Webhooks:
    def __init__(self, runtime: Runtime, secret: str) -> None:
        self._runtime = runtime
        self._secret = secret
        self._large_bodies = asyncio.Semaphore(2)

    async def receive(self, request: web.Request) -> web.Response:
        try:
            body = await self._verified_body(request)
        except web.HTTPRequestEntityTooLarge:
            return _respond(413, "too_large", "the body is larger than 25 MB")
        except (TimeoutError, ConnectionError):
            return _respond(408, "bad_body", "the body did not arrive")
        except ValidationFailure:
            return _respond(401, "bad_signature", "X-Hub-Signature-256 does not fit GH_SECRET")
        name = request.headers.get("x-github-event", "")
        delivery = request.headers.get("x-github-delivery", "")
        if not (name and delivery and delivery.isascii() and len(delivery) <= 200):
            return _respond(400, "bad_body", "X-GitHub-Event or X-GitHub-Delivery is missing")
        if request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                outcome = await self._runtime.dispatch(name, body, delivery)
        except BadEvent as error:
            return _respond(400, "bad_body", str(error))
        except (DatabaseUnavailable, TimeoutError) as error:
            log.error("webhook not stored", delivery=delivery, error=repr(error))
            return _respond(503, "unavailable", "the job could not be stored")
        return _respond(202 if outcome == "stored" else 200, outcome, outcome)

    async def _verified_body(self, request: web.Request) -> bytes:
        size = request.content_length
        if size and size > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, size)
        # Never the SHA-1 header, which gidgethub's `Event.from_http` would fall back to.
        signature = request.headers.get("x-hub-signature-256", "")
        if not signature.startswith("sha256=") or not signature.isascii():
            raise ValidationFailure
        is_usual = request.content.is_eof() or (size is not None and size <= _USUAL_BODY_BYTES)
        async with (
            nullcontext() if request.content.is_eof() else asyncio.timeout(_READ_SECONDS),
            nullcontext() if is_usual else self._large_bodies,
        ):
            body = await request.read()
        sansio.validate_event(body, signature=signature, secret=self._secret)
        return body


def _respond(status: int, outcome: str, text: str) -> web.Response:
    metrics.WEBHOOKS.labels(outcome).inc()
    return web.Response(status=status, text=text)
