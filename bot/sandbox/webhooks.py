"""Signed deliveries. As on GitHub, one that fails is logged and never retried."""

import asyncio
import hmac
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import aiohttp
import msgspec

from bot.sandbox.errors import Json
from bot.sandbox.model.site import Site
from bot.sandbox.traffic import Recorder

TIMEOUT = aiohttp.ClientTimeout(total=10)


@dataclass(eq=False)
class Delivery:
    """One attempt. A redelivery is another attempt with the same `guid`."""

    id: int
    guid: str
    event: str
    payload: Json = field(repr=False)
    redelivery: bool = False
    status_code: int | None = None  # 0 if nothing answered.
    status: str = "pending"
    delivered_at: float = 0
    duration: float = 0

    @property
    def action(self) -> str | None:
        return self.payload.get("action")

    @property
    def name(self) -> str:
        return f"{self.event}.{self.action}" if self.action else self.event


class Webhooks:
    def __init__(self, gh: Site, recorder: Recorder) -> None:
        self.gh, self._recorder = gh, recorder
        self.log: list[Delivery] = []  # Finished attempts, oldest first.
        self.held: list[Delivery] = []
        self.concurrency = 1  # One at a time keeps their order.
        self.copies: Callable[[Delivery], int] = lambda _: 1
        self._holding = False
        self._queue: deque[Delivery] = deque()
        self._senders: set[asyncio.Task[None]] = set()
        self._session: aiohttp.ClientSession | None = None

    @property
    def pending(self) -> int:
        return len(self._queue) + len(self._senders)

    def queue(self, event: str, payload: Json) -> None:
        delivery = Delivery(self.gh.next_id(), str(uuid.uuid4()), event, payload)
        self._recorder.write(kind="webhook", event=event, payload=payload)
        if self._holding:
            self.held.append(delivery)
        else:
            self._dispatch(delivery)

    def hold(self) -> None:
        """Keep new deliveries in `held` until `release`."""
        self._holding = True

    def release(self, order: Callable[[list[Delivery]], Iterable[Delivery]] = list) -> None:
        """Send what is held in the given order, such as `reversed`, and stop holding."""
        held, self.held, self._holding = self.held, [], False
        for delivery in order(held):
            self._dispatch(delivery)

    def drop(self, delivery: Delivery) -> None:
        """Fail a held delivery without sending it."""
        self.held.remove(delivery)
        self._finish(delivery, 0, "failed to connect to host")

    def duplicate(self, delivery: Delivery, times: int = 1) -> None:
        for _ in range(times):
            self._send_soon(
                Delivery(self.gh.next_id(), delivery.guid, delivery.event, delivery.payload)
            )

    def redeliver(self, delivery: Delivery) -> None:
        again = Delivery(self.gh.next_id(), delivery.guid, delivery.event, delivery.payload, True)
        self._dispatch(again)

    def headers(self, delivery: Delivery, body: bytes) -> dict[str, str]:
        secret = self.gh.secret.encode()
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-ID": str(self.gh.app.id),
            "X-GitHub-Hook-Installation-Target-ID": str(self.gh.app.id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": f"sha1={hmac.digest(secret, body, 'sha1').hex()}",
            "X-Hub-Signature-256": f"sha256={hmac.digest(secret, body, 'sha256').hex()}",
        }

    def _dispatch(self, delivery: Delivery) -> None:
        if copies := self.copies(delivery):
            self._send_soon(delivery)
            self.duplicate(delivery, copies - 1)
        else:
            self._finish(delivery, 0, "failed to connect to host")

    def _send_soon(self, delivery: Delivery) -> None:
        self._queue.append(delivery)
        if len(self._senders) < self.concurrency:
            self._senders.add(asyncio.create_task(self._drain()))

    async def _drain(self) -> None:
        try:
            while self._queue:
                delivery, start = self._queue.popleft(), time.monotonic()
                outcome = await self._send(delivery)
                delivery.duration = time.monotonic() - start
                self._finish(delivery, *outcome)
        finally:
            self._senders -= {asyncio.current_task()}
            self.gh.changed()

    async def _send(self, delivery: Delivery) -> tuple[int, str]:
        # A connection each time, as GitHub does: a kept one would fail after a restart.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True), timeout=TIMEOUT
        )
        body = msgspec.json.encode(delivery.payload)
        url, headers = self.gh.webhook_url or "", self.headers(delivery, body)
        try:
            async with self._session.post(
                url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                good = reply.status < 300
                return reply.status, "OK" if good else f"Invalid HTTP Response: {reply.status}"
        except TimeoutError:
            return 0, "timed out"
        except aiohttp.ClientError:
            return 0, "failed to connect to host"

    def _finish(self, delivery: Delivery, code: int, status: str) -> None:
        delivery.status_code, delivery.status, delivery.delivered_at = code, status, self.gh.now()
        self.log.append(delivery)
        self.gh.changed()

    async def close(self) -> None:
        self._queue.clear()
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        if self._session:
            await self._session.close()
