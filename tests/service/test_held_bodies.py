"""Senders who are slow, or have no secret, hold only so much, and never keep GitHub out."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest
import uvloop

from bot.server.connections import CONNECTION_BYTES, MAX_HELD_BYTES, Connections
from tests.support import merged

MB = 2**20


def head(size):
    return (
        f"POST /webhook HTTP/1.1\r\nHost: pickwick\r\nContent-Length: {size}\r\n"
        f"X-Hub-Signature-256: sha256={'0' * 64}\r\n\r\n"
    ).encode()


@pytest.fixture
async def send(bot):
    """Sends on a new connection, and gives a task for all that comes back until it closes."""
    opened = []

    async def read(reader):
        with suppress(ConnectionError):
            return await reader.read()

    async def send(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", bot.server.port)
        answer = asyncio.create_task(read(reader))
        opened.append((writer, answer))
        writer.write(data)
        await writer.drain()
        return answer

    yield send
    for writer, answer in opened:
        answer.cancel()
        writer.transport.abort()


@pytest.mark.slow
@pytest.mark.parametrize(
    "unfinished",
    [
        pytest.param(head(20 * MB) + b" " * 12 * MB, id="bodies"),
        pytest.param(head(9)[:-2] + (b"X-Long: " + b"x" * 8000 + b"\r\n") * 120, id="headers"),
    ],
)
async def test_the_oldest_unfinished_requests_make_room(bot, repo, send, unfinished):
    pull = merged(repo)
    await bot.settle()
    room = MAX_HELD_BYTES // (len(unfinished) + CONNECTION_BYTES)
    answers = [await send(unfinished) for _ in range(room + 3)]
    assert (await answers[0]).startswith(b"HTTP/1.1 503")
    assert "cherry-pick" in await bot.ask(pull, "@bot help")
    assert not answers[-1].done()
    assert sum(not answer.done() for answer in answers) <= room


def test_a_delivery_behind_a_flood_waits_few_turns_of_the_servers_loop():
    """Each turn reads from every connection, so in a flood it takes long."""
    accepted = []

    class Sink(asyncio.Protocol):
        def connection_made(self, transport):
            accepted.append(transport)

    async def turns_until_accepted(count):
        async with AsyncExitStack() as stack:
            port = await Connections(Sink).listen("127.0.0.1", 0, stack)
            for _ in range(count):
                stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            turns = 0
            while len(accepted) < count:
                turns += 1
                await asyncio.sleep(0)
            for transport in accepted:
                transport.abort()
            return turns

    assert uvloop.run(turns_until_accepted(120)) < 10


async def test_each_path_takes_only_its_methods_and_a_stranger_is_not_kept(bot, send):
    for request, status in [
        (b"GET /", b"404"),
        (b"GET /webhook", b"405"),
        (b"POST /healthz", b"405"),
        (b"HEAD /healthz", b"200"),
        (b"GET /metrics?x=1", b"200"),
    ]:
        answer = await send(request + b" HTTP/1.1\r\nHost: pickwick\r\n\r\n")
        assert (await answer).split()[1] == status

    reader, writer = await asyncio.open_connection("127.0.0.1", bot.server.port)
    writer.write(head(2)[:-2] + b"Expect: 100-continue\r\n\r\n")
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    writer.write(b"{}")
    assert (await reader.read()).startswith(b"HTTP/1.1 401")
    writer.close()


async def test_a_false_signature_ends_its_connection(send):
    answer = await send(head(MB) + b" " * MB)
    assert (await answer).startswith(b"HTTP/1.1 401")


async def test_a_body_of_no_stated_length_stops_at_the_limit(send):
    chunked = head(0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    answer = await send(chunked + (b"100000\r\n" + b" " * MB + b"\r\n") * 26 + b"0\r\n\r\n")
    assert (await answer).startswith(b"HTTP/1.1 413")
