"""Requests in version 2 of git's protocol, each as one HTTP request.

`git fetch` would start three processes and ask what the server offers before each request, and its
shallow state cannot be shared. Here, the server is asked that only after a request has failed.
See gitprotocol-v2(5) and gitprotocol-http(5).
"""

import asyncio
import io
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import unquote, urlsplit

from bot.git import limits
from bot.git.errors import AuthFailed, CommandFailed, GitError, network_error
from bot.git.process import Git
from bot.proxy import proxy_for

if TYPE_CHECKING:
    import aiohttp

FLUSH = b"0000"

_DELIMITER = b"0001"
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_RETRY_PAUSES = (0, 0.05, None)
_CONNECT_SECONDS = 10
_PAGE_BYTES = 4096
# Some servers speak the protocol only to a client whose name starts so.
_HEADERS = {"User-Agent": "git/pickwick", "Git-Protocol": "version=2"}
_DENIED = (401, 403, 404)
# These say no to the form of a request. A 408, 429 or any other 5xx passes.
_NO_PROTOCOL = (400, 405, 406, 415, 501, 505)
_NO_COMMAND = re.compile(r"(unknown|invalid) command")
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


class _TooSlow(GitError):
    """It is not tried again at once."""


class _NoAnswer(GitError):
    """A server that does not understand a request just hangs up."""


def _error(detail: str) -> GitError:
    if _NO_FILTER.search(detail):
        return WireRefused(detail, protocol=2)
    return WireRefused(detail, protocol=0) if _NO_COMMAND.search(detail) else network_error(detail)


def packets(rows: Iterable[str]) -> bytes:
    encoded = (f"{row}\n".encode() for row in rows)
    return b"".join(b"%04x%s" % (len(row) + 4, row) for row in encoded)


class Wire:
    """The connections to one remote, which stay open between requests."""

    def __init__(self, git: Git, url: str, headers: Mapping[str, str]) -> None:
        self._git = git.using(GIT_PROTOCOL="version=2")
        self._url = url
        self.is_http = urlsplit(url).scheme != "file"
        self._headers = {**_HEADERS, **headers}
        self._session: aiohttp.ClientSession | None = None

    async def request(self, command: str, arguments: Iterable[str]) -> AsyncGenerator[list[bytes]]:
        """The answer's packets, as they arrive. Use it with `aclosing`."""
        body = packets([f"command={command}"]) + _DELIMITER + packets(arguments) + FLUSH
        has_begun = False
        # A pick makes several requests, and one blip should not waste the others.
        for pause in _RETRY_PAUSES:
            try:
                async with aclosing(self._answer(body)) as answer:
                    async for received in answer:
                        has_begun = True
                        yield received
                return
            except GitError as error:
                if has_begun or pause is None or type(error) is not GitError:
                    raise
            await asyncio.sleep(pause)

    async def push(self, body: bytes) -> bytes:
        """The remote's report."""
        async with self._post("git-receive-pack", body) as reply:
            return await reply.read()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _answer(self, body: bytes) -> AsyncGenerator[list[bytes]]:
        rest, is_complete, has_begun = b"", False, False
        try:
            async with aclosing(self._bytes(body)) as pieces:
                async for piece in pieces:
                    received, rest = self._split(rest + piece)
                    is_complete = rest.startswith(FLUSH)
                    if received:
                        has_begun = True
                        yield received
            if not is_complete:
                raise _NoAnswer("the remote's answer was cut short")
        except _NoAnswer as error:
            if not has_begun and self.is_http:
                await self._discover()
            raise GitError(str(error)) from None

    def _split(self, data: bytes) -> tuple[list[bytes], bytes]:
        """The whole packets before a flush, and the rest."""
        found, start = [], 0
        while len(header := data[start : start + 4]) == 4 and header != FLUSH:
            if not _LENGTH.fullmatch(header):
                raise _NoAnswer("the remote's answer is not in git's protocol")
            if (end := start + max(int(header, 16), 4)) > len(data):
                break
            packet, start = data[start + 4 : end], end
            if packet.startswith((b"ERR ", b"\3")):
                raise _error(self._git.scrub(packet.removeprefix(b"\3")))
            found.append(packet)
        return found, data[start:]

    async def _bytes(self, body: bytes) -> AsyncGenerator[bytes]:
        if self.is_http:
            async with self._post("git-upload-pack", body) as reply:
                async for piece in reply.content.iter_any():
                    yield piece
            return
        command = ("upload-pack", "--stateless-rpc", unquote(urlsplit(self._url).path))
        try:
            async with aclosing(self._git.stream(*command, stdin=body)) as pieces:
                async for piece in pieces:
                    yield piece
        except CommandFailed as error:
            raise _error(str(error)) from None

    async def _discover(self) -> None:
        """Raise if the server does not offer what is needed. Follow it if it has moved."""
        async with self._http("GET", "info/refs?service=git-upload-pack") as reply:
            offer = await reply.content.read(_PAGE_BYTES)
            while len(offer) < _PAGE_BYTES and (more := await reply.content.read(_PAGE_BYTES)):
                offer += more
            if reply.history and reply.url.origin() != reply.history[0].url.origin():
                raise WireRefused(f"the remote has moved to {reply.url.origin()}", protocol=2)
            self._url = str(reply.url).rpartition("/info/refs")[0] or self._url
        if b"version 2" not in offer:
            raise WireRefused("the remote does not speak version 2 of git's protocol", protocol=0)
        offered = b"".join(re.findall(rb"fetch=(.*)", offer)).split()
        if missing := [each for each in _FEATURES if each not in offered]:
            raise WireRefused(f"the remote does not offer `{missing[0].decode()}`", protocol=2)

    @asynccontextmanager
    async def _post(self, service: str, body: bytes) -> AsyncIterator["aiohttp.ClientResponse"]:
        kind = f"application/x-{service}"
        headers = {"Content-Type": f"{kind}-request", "Accept": f"{kind}-result"}
        async with self._http(
            "POST", service, data=io.BytesIO(body), headers=headers, allow_redirects=False
        ) as reply:
            yield reply

    @asynccontextmanager
    async def _http(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        # The commands that work on a local clone should not wait for this import.
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers,
            proxy=proxy_for(self._url),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(
                total=limits.NETWORK_SECONDS,
                sock_connect=_CONNECT_SECONDS,
                sock_read=limits.SILENT_SECONDS,
            ),
        )
        try:
            async with self._session.request(method, f"{self._url}/{path}", **options) as reply:
                if reply.status != 200:
                    await self._refuse(reply)
                yield reply
        except TimeoutError:
            raise _TooSlow("the remote took too long to answer") from None
        except aiohttp.ClientResponseError as error:
            # Its text would show the proxy's address, and so its password.
            raise GitError(f"the request failed with {error.status}: {error.message}") from None
        except aiohttp.ClientError as error:
            raise GitError(self._git.scrub(f"the request failed: {error}".encode())) from None

    async def _refuse(self, reply: "aiohttp.ClientResponse") -> NoReturn:
        is_text = reply.content_type == "text/plain"
        said = self._git.scrub(await reply.content.read(_PAGE_BYTES) if is_text else b"")
        detail = f"the remote answered {reply.status} {said}".strip()
        if reply.status in _DENIED:
            raise AuthFailed(detail)
        if reply.status in _NO_PROTOCOL:
            raise WireRefused(detail, protocol=0)
        raise _NoAnswer(detail) if reply.status < 400 else GitError(detail)
