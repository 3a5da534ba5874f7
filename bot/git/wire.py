"""Requests in git's protocol version 2, carried by git's own HTTP transport.

`git fetch` would start three processes and rediscover the server for each request, and its
shallow state cannot be shared. See gitprotocol-v2(5), and `stateless-connect` in
gitremote-helpers(7).
"""

import asyncio
import re
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from urllib.parse import unquote, urlsplit

from bot.git import limits
from bot.git.errors import AuthFailed, GitError, UnknownObject
from bot.git.process import Git

_FLUSH, _DELIMITER, _END = b"0000", b"0001", b"0002"
_RETRY_PAUSES = (0, 0.05)
_DENIED = re.compile(
    r"could not read Username|Authentication failed|returned error: 40[134]"
    r"|[Rr]epository (?:'.*' )?not found"
)


def network_error(detail: str) -> GitError:
    if "not our ref" in detail:
        return UnknownObject(detail)
    return AuthFailed(detail) if _DENIED.search(detail) else GitError(detail)


def _packets(rows: Iterable[str]) -> bytes:
    encoded = (f"{row}\n".encode() for row in rows)
    return b"".join(b"%04x%s" % (len(row) + 4, row) for row in encoded)


class _Connection:
    def __init__(self, git: Git, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._git = git
        self.input, self.output, self._errors = process.stdin, process.stdout, process.stderr

    async def read(self, size: int) -> bytes:
        try:
            return await self.output.readexactly(size)
        except asyncio.IncompleteReadError:
            raise await self._failure() from None

    async def _failure(self) -> GitError:
        self.input.close()
        detail = self._git.scrub(await self._errors.read())
        return network_error(detail or "the remote's answer was cut short")

    async def read_section(self, receive: Callable[[bytes], object]) -> None:
        while (header := await self.read(4)) != _FLUSH:
            if header == _END:
                raise await self._failure()
            if not re.fullmatch(rb"[0-9a-f]{4}", header):
                raise GitError("the remote does not speak version 2 of git's protocol")
            packet = await self.read(max(int(header, 16) - 4, 0))
            if packet.startswith((b"ERR ", b"\3")):
                raise network_error(self._git.scrub(packet.removeprefix(b"\3")))
            receive(packet)


class Wire:
    """A few connections to one remote, each kept open between requests."""

    def __init__(self, git: Git, url: str, connections: int) -> None:
        self._git = git.using(GIT_PROTOCOL="version=2")
        self._url = url
        self._slots = asyncio.Semaphore(connections)
        self._idle: list[tuple[_Connection, AsyncExitStack]] = []

    async def request(
        self, command: str, arguments: Iterable[str], receive: Callable[[bytes], object]
    ) -> None:
        body = _packets([f"command={command}"]) + _DELIMITER + _packets(arguments) + _FLUSH
        address = urlsplit(self._url)
        try:
            async with self._slots, asyncio.timeout(limits.NETWORK_SECONDS):
                if address.scheme == "file":
                    await self._ask_folder(unquote(address.path), body, receive)
                else:
                    await self._ask_patiently(body, receive)
        except TimeoutError:
            raise GitError(f"{command} took more than {limits.NETWORK_SECONDS} s") from None

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            while self._idle:
                stack.push_async_exit(self._idle.pop()[1])

    async def _ask_folder(self, path: str, body: bytes, receive: Callable[[bytes], object]) -> None:
        async with self._git.spawn("upload-pack", "--stateless-rpc", path) as process:
            connection = _Connection(self._git, process)
            connection.input.write(body)
            await connection.read_section(receive)
            await process.wait()

    async def _ask_patiently(self, body: bytes, receive: Callable[[bytes], object]) -> None:
        """A pick makes several requests, and one blip should not waste the others."""
        has_begun = False

        def note_and_receive(packet: bytes) -> None:
            nonlocal has_begun
            has_begun = True
            receive(packet)

        for pause in _RETRY_PAUSES:
            try:
                return await self._ask_server(body, note_and_receive)
            except GitError as error:
                if has_begun or type(error) is not GitError:
                    raise
            await asyncio.sleep(pause)
        await self._ask_server(body, receive)

    async def _ask_server(self, body: bytes, receive: Callable[[bytes], object]) -> None:
        # A request that fails or is cancelled takes its connection with it.
        async with AsyncExitStack() as stack:
            if self._idle:
                connection, owner = self._idle.pop()
                stack.push_async_exit(owner)
            else:
                connection = await self._connect(stack)
            connection.input.write(body)
            await connection.read_section(receive)
            await connection.read(len(_END))
            self._idle.append((connection, stack.pop_all()))

    async def _connect(self, stack: AsyncExitStack) -> _Connection:
        helper = self._git.spawn("remote-http", self._url, self._url)
        connection = _Connection(self._git, await stack.enter_async_context(helper))
        connection.input.write(b"stateless-connect git-upload-pack\n")
        if await connection.read(1) != b"\n":
            raise GitError("the remote does not speak version 2 of git's protocol")
        await connection.read_section(lambda capability: None)
        return connection
