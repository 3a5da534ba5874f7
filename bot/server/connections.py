"""A cap on what all connections hold between them. Until it is verified, a body may be anyone's."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from aiohttp import web

from bot import metrics

MAX_HELD_BYTES = 64 * 2**20
# What a connection counts as before it has sent anything, which also limits their number.
CONNECTION_BYTES = 128 * 2**10
# A dropped connection frees its bytes a turn of the loop later, so each turn may read only so much.
READ_BYTES = 32 * 2**10
# uvloop takes one connection from each listener in a turn. A flood makes turns long, so with one
# listener a delivery would wait behind the flood's connections until GitHub gives up.
LISTENERS = 32
_BACKLOG = 1024

_BUSY = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
    b"too many unfinished requests, and this one has held the most for the longest"
)


class Connections:
    """Past the cap, those that have held the most for the longest are dropped.

    Refusing newcomers instead would let a few slow senders shut GitHub out. Its deliveries are
    small and quick, so they are the last to go.
    """

    def __init__(self, http: Callable[[], asyncio.Protocol]) -> None:
        self._http = http
        self._held: dict[Connection, int] = {}
        self._total = 0
        self.buffer = memoryview(bytearray(READ_BYTES))

    async def listen(self, host: str, port: int, stack: AsyncExitStack) -> int:
        """Gives the port, which the system chooses if it is 0."""
        loop = asyncio.get_running_loop()
        first = await loop.create_server(self._accept, host, port, backlog=_BACKLOG)
        stack.callback(first.close)
        for bound in [*first.sockets] * (LISTENERS - 1):
            twin = socket.socket(fileno=socket.dup(bound.fileno()))
            listener = await loop.create_server(self._accept, sock=twin, backlog=_BACKLOG)
            stack.callback(listener.close)
        return int(first.sockets[0].getsockname()[1])

    def _accept(self) -> "Connection":
        return Connection(self, self._http())

    def hold(self, connection: "Connection", size: int) -> None:
        self._held[connection] = self._held.get(connection, 0) + size
        self._total += size
        while self._total > MAX_HELD_BYTES:
            worst = self._worst()
            self.release(worst)
            worst.drop()

    def release(self, connection: "Connection") -> None:
        self._total -= self._held.pop(connection, 0)

    def _worst(self) -> "Connection":
        now, held = time.monotonic(), self._held
        return max(held, key=lambda each: (not each.is_signed, held[each] * (now - each.since)))


class Connection(asyncio.BufferedProtocol):
    """Counts the bytes on their way to aiohttp: headers and queued requests take memory too."""

    _transport: asyncio.Transport

    def __init__(self, connections: Connections, http: asyncio.Protocol) -> None:
        self._connections, self._http = connections, http
        self._is_idle = True
        self.is_signed = False
        self.since = time.monotonic()

    def start_over(self) -> None:
        """A signed request has its answer, so nothing that was sent is held any more."""
        self._is_idle, self.is_signed, self.since = True, False, time.monotonic()
        self._connections.release(self)
        if not self._transport.is_closing():
            self._connections.hold(self, CONNECTION_BYTES)

    def drop(self) -> None:
        if not self._is_idle:
            metrics.WEBHOOKS.labels("busy").inc()
            self._transport.write(_BUSY)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self._http.connection_made(transport)
        self.start_over()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._connections.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._is_idle:
            # A proxy may have kept it open for hours.
            self._is_idle, self.since = False, time.monotonic()
        self._connections.hold(self, nbytes)
        if not self._transport.is_closing():
            self._http.data_received(bytes(self._connections.buffer[:nbytes]))

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.release(self)
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


def mark_signed(request: web.BaseRequest) -> None:
    if connection := _connection(request):
        connection.is_signed = True


def close_unless_signed(request: web.BaseRequest, response: web.Response) -> None:
    """Or a proxy's next delivery on that connection would be blamed for a stranger's bytes."""
    if (connection := _connection(request)) and connection.is_signed:
        connection.start_over()
    else:
        response.force_close()


def _connection(request: web.BaseRequest) -> Connection | None:
    """None once it has closed."""
    protocol = request.transport.get_protocol() if request.transport else None
    return protocol if isinstance(protocol, Connection) else None
