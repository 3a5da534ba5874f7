"""`POST /webhook`: verify, keep or drop, store, and only then acknowledge."""

import asyncio
from contextlib import nullcontext
from urllib.parse import parse_qs

import msgspec
import structlog
from aiohttp import web
from gidgethub import ValidationFailure, sansio

from bot import metrics
from bot.github.events import Event, repo_ref
from bot.runtime.context import RouteContext, Services
from bot.runtime.router import Router
from bot.store.database import DatabaseUnavailable

log = structlog.get_logger()

MAX_BODY_BYTES = 25 * 2**20
# Larger bodies are read two at a time: until it is verified, a body may be anyone's.
_USUAL_BODY_BYTES = 2**20
_READ_SECONDS = 30
# GitHub waits 10 s for an answer.
_STORE_SECONDS = 8

_EVENT = msgspec.json.Decoder(Event)
_ANY_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


class _Rejected(Exception):
    def __init__(self, status: int, outcome: str, text: str) -> None:
        self.response = _respond(status, outcome, text)


class Webhooks:
    def __init__(self, services: Services, router: Router, secret: str) -> None:
        self._services = services
        self._routes = router.routes
        self._events = {event for event, _ in router.routes}
        self._secret = secret
        self._large_bodies = asyncio.Semaphore(2)

    async def receive(self, request: web.Request) -> web.Response:
        try:
            body = await self._verified_body(request)
            name = request.headers.get("x-github-event", "")
            delivery = request.headers.get("x-github-delivery", "")
            if not (name and delivery and delivery.isascii() and len(delivery) <= 200):
                raise _Rejected(400, "bad_body", "X-GitHub-Event or X-GitHub-Delivery is missing")
            event = self._decode(name, request.headers.get("content-type", ""), body)
        except _Rejected as rejected:
            return rejected.response
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                return await self._keep(name, delivery, event)
        except (DatabaseUnavailable, TimeoutError) as error:
            log.error("webhook not stored", delivery=delivery, error=repr(error))
            return _respond(503, "unavailable", "the job could not be stored")

    async def _verified_body(self, request: web.Request) -> bytes:
        size = request.content_length
        if size and size > MAX_BODY_BYTES:
            raise _Rejected(413, "too_large", "the body is larger than 25 MB")
        # Never the SHA-1 header, which gidgethub would fall back to.
        signature = request.headers.get("x-hub-signature-256", "")
        if not signature.startswith("sha256=") or not signature.isascii():
            raise _Rejected(401, "bad_signature", "X-Hub-Signature-256 is missing")
        try:
            body = await self._read(request)
            sansio.validate_event(body, signature=signature, secret=self._secret)
        except web.HTTPRequestEntityTooLarge:
            raise _Rejected(413, "too_large", "the body is larger than 25 MB") from None
        except (TimeoutError, ConnectionError):
            raise _Rejected(408, "bad_body", "the body did not arrive") from None
        except ValidationFailure:
            raise _Rejected(401, "bad_signature", "the signature does not fit GH_SECRET") from None
        return body

    async def _read(self, request: web.Request) -> bytes:
        if request.content.is_eof():
            return await request.read()
        size = request.content_length
        is_usual = size is not None and size <= _USUAL_BODY_BYTES
        async with (
            asyncio.timeout(_READ_SECONDS),
            nullcontext() if is_usual else self._large_bodies,
        ):
            return await request.read()

    def _decode(self, name: str, content_type: str, body: bytes) -> Event:
        try:
            if content_type.startswith("application/x-www-form-urlencoded"):
                body = parse_qs(body.decode()).get("payload", [""])[0].encode()
            if name in self._events:
                return _EVENT.decode(body)
            _ANY_OBJECT.decode(body)
        except (ValueError, RecursionError) as error:
            raise _Rejected(400, "bad_body", f"the body is no GitHub event: {error}") from None
        return Event()

    async def _keep(self, name: str, delivery: str, event: Event) -> web.Response:
        routes = self._routes.get((name, event.action))
        if not routes:
            return _respond(200, "ignored", "nothing to do")
        if event.installation is None or not (event.repository or name.startswith("installation")):
            return _respond(400, "bad_body", "the event names no installation or no repository")
        ctx = RouteContext(self._services, repo_ref(event.installation.id, event.repository))
        tasks = [task for route in routes for task in await route(event, ctx)]
        if not tasks:
            return _respond(200, "ignored", "nothing to do")
        jobs = self._services.jobs_for(tasks, ctx.repo, False)
        if await self._services.queue.add(jobs, delivery=delivery, from_webhook=True):
            return _respond(202, "stored", "stored")
        return _respond(200, "duplicate", "stored before")


def _respond(status: int, outcome: str, text: str) -> web.Response:
    metrics.WEBHOOKS.labels(outcome).inc()
    return web.Response(status=status, text=text)
