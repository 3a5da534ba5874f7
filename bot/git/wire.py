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
from bot.git.errors import GitError, network_error
from bot.git.process import Git

_FLUSH, _DELIMITER, _END = b"0000", b"0001", b"0002"
_RETRY_PAUSES = (0, 0.05)
# Answers that say no to the form of a request. A 401, 403 or 404 is about the token, and a 408,
# 429 or any other 5xx passes.
_NO_PROTOCOL = re.compile(r"returned error: (400|405|406|415|501|505)|(unknown|invalid) command")
_NO_FILTER = re.compile(
    r"filter '.*' not supported|filter allows max depth|unexpected line: '(filter|deepen|shallow)"
)
_FEATURES = (b"filter", b"shallow")


class WireRefused(GitError):
    """The remote works, but will not take these requests. Plain `git fetch` may do."""

    def __init__(self, detail: str, protocol: int) -> None:
        super().__init__(detail)
        # The version of git's protocol that is left to use.
        self.protocol = protocol


def _error(detail: str) -> GitError:
    if _NO_FILTER.search(detail):
        return WireRefused(detail, protocol=2)
    return WireRefused(detail, protocol=0) if _NO_PROTOCOL.search(detail) else network_error(detail)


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
        return _error(detail or "the remote's answer was cut short")

    async def read_section(self, receive: Callable[[bytes], object]) -> None:
        while (header := await self.read(4)) != _FLUSH:
            if header == _END:
                raise await self._failure()
            if not re.fullmatch(rb"[0-9a-f]{4}", header):
                raise GitError("the remote's answer is not in git's protocol")
            packet = await self.read(max(int(header, 16) - 4, 0))
            if packet.startswith((b"ERR ", b"\3")):
                raise _error(self._git.scrub(packet.removeprefix(b"\3")))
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
            raise WireRefused("the remote does not speak version 2 of git's protocol", protocol=0)
        capabilities: list[bytes] = []
        await connection.read_section(capabilities.append)
        fetch = next((each for each in capabilities if each.startswith(b"fetch=")), b"")
        if missing := [each for each in _FEATURES if each not in re.split(rb"[=\s]", fetch)]:
            raise WireRefused(f"the remote does not offer `{missing[0].decode()}`", protocol=2)
        return connection
