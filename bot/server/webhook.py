"""`POST /webhook`: verify, keep or drop, store, and only then acknowledge."""

import asyncio
import binascii
import io

import structlog
from aiohttp import web
from gidgethub import ValidationFailure, sansio

from bot import metrics
from bot.runtime.wiring import BadEvent, Runtime
from bot.server.connections import mark_signed
from bot.store.database import DatabaseUnavailable

log = structlog.get_logger()

MAX_BODY_BYTES = 25 * 2**20
_READ_SECONDS = 30
# GitHub waits 10 s for an answer.
_STORE_SECONDS = 8
_AS_QUOTED_PRINTABLE = bytes.maketrans(b"%+", b"= ")


class Webhooks:
    def __init__(self, runtime: Runtime, secret: str) -> None:
        self._runtime = runtime
        self._secret = secret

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
            body = _form_payload(body)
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
        body = await _read(request)
        sansio.validate_event(body, signature=signature, secret=self._secret)
        mark_signed(request)
        return body


async def _read(request: web.Request) -> bytes:
    """Not `request.read()`, which copies the body and keeps it until the connection closes."""
    if request.content.is_eof():
        return request.content.read_nowait()
    with io.BytesIO() as body:
        async with asyncio.timeout(_READ_SECONDS):
            async for chunk in request.content.iter_any():
                body.write(chunk)
                if body.tell() > MAX_BODY_BYTES:
                    raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, body.tell())
        return body.getvalue()


def _form_payload(body: bytes) -> bytes:
    """GitHub's form has one field. For 25 MB of it, `parse_qs` takes seconds and 600 MB."""
    return binascii.a2b_qp(body.translate(_AS_QUOTED_PRINTABLE).removeprefix(b"payload="))


def _respond(status: int, outcome: str, text: str) -> web.Response:
    metrics.WEBHOOKS.labels(outcome).inc()
    return web.Response(status=status, text=text)
