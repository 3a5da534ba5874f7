"""`POST /webhook`: verify, keep or drop, store, and only then acknowledge."""

import asyncio
import binascii
import hmac
from functools import cache
from pathlib import Path
from tempfile import SpooledTemporaryFile

import structlog
from aiohttp import web

from bot import metrics
from bot.runtime.wiring import BadEvent, Runtime
from bot.server.connections import CONNECTION_BYTES, mark_signed
from bot.store.database import DatabaseUnavailable

log = structlog.get_logger()

MAX_BODY_BYTES = 25 * 2**20
_READ_SECONDS = 30
# GitHub waits 10 s for an answer.
_STORE_SECONDS = 8
_AS_QUOTED_PRINTABLE = bytes.maketrans(b"%+", b"= ")
_counter = cache(metrics.WEBHOOKS.labels)


class _BadSignature(Exception):
    pass


class Webhooks:
    def __init__(self, runtime: Runtime, secret: str, folder: Path) -> None:
        self._folder = str(folder)
        self._runtime = runtime
        self._unused_digest = hmac.new(secret.encode(), digestmod="sha256")

    async def receive(self, request: web.BaseRequest) -> web.Response:
        try:
            body = await self._verified_body(request)
        except web.HTTPRequestEntityTooLarge:
            return _respond(413, "too_large", "the body is larger than 25 MB")
        except (TimeoutError, ConnectionError):
            return _respond(408, "bad_body", "the body did not arrive")
        except OSError as error:
            log.error("webhook not stored", error=repr(error))
            return _respond(503, "unavailable", "the body could not be stored")
        except _BadSignature:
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

    async def _verified_body(self, request: web.BaseRequest) -> bytes:
        size = request.content_length
        if size and size > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, size)
        # Never the older SHA-1 header.
        signature = request.headers.get("x-hub-signature-256", "")
        if not signature.startswith("sha256=") or not signature.isascii():
            raise _BadSignature
        digest, content = self._unused_digest.copy(), request.content
        if content.is_eof():
            digest.update(whole := content.read_nowait())
            _verify(request, signature, digest)
            return whole
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        # A large one waits on disk, so that a flood leaves the memory to the jobs.
        with SpooledTemporaryFile(CONNECTION_BYTES, dir=self._folder) as body:
            async with asyncio.timeout(_READ_SECONDS):
                async for piece in content.iter_any():
                    if content.total_bytes > MAX_BODY_BYTES:
                        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, content.total_bytes)
                    digest.update(piece)
                    body.write(piece)
            _verify(request, signature, digest)
            body.seek(0)
            return body.read()


def _verify(request: web.BaseRequest, signature: str, digest: hmac.HMAC) -> None:
    if not hmac.compare_digest(signature, f"sha256={digest.hexdigest()}"):
        raise _BadSignature
    mark_signed(request)


def _form_payload(body: bytes) -> bytes:
    """GitHub's form has one field. For 25 MB of it, `parse_qs` takes seconds and 600 MB."""
    return binascii.a2b_qp(body.translate(_AS_QUOTED_PRINTABLE).removeprefix(b"payload="))


def _respond(status: int, outcome: str, text: str) -> web.Response:
    _counter(outcome).inc()
    return web.Response(status=status, text=text)
