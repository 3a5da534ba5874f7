"""A TCP relay on loopback, to stand for a load balancer or for a network that fails."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, choose):
        """`choose()` gives the host and port for a new connection, or None to refuse it."""
        self._choose = choose
        self._writers = set()
        self._flowing = asyncio.Event()
        self._refusing = False

    async def __aenter__(self):
        self.mend()
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        self._flowing.set()
        await self._server.wait_closed()

    def freeze(self):
        """Pass nothing on, and tell neither end."""
        self._flowing.clear()

    def cut(self):
        """Break every connection, and refuse new ones."""
        self._refusing = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    async def _serve(self, reader, writer):
        writers = {writer}
        try:
            with suppress(OSError):
                if not self._refusing and (address := self._choose()):
                    far_reader, far_writer = await asyncio.open_connection(*address)
                    writers.add(far_writer)
                    self._writers |= writers
                    await asyncio.gather(
                        self._pump(reader, far_writer), self._pump(far_reader, writer)
                    )
        finally:
            self._writers -= writers
            for each in writers:
                each.close()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._flowing.wait()
                writer.write(data)
        await self._flowing.wait()
        writer.close()
