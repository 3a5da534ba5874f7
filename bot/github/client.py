"""GitHub's REST and GraphQL APIs, with typed replies, ETags, paging and limits.

This builds on gidgethub's sans-I/O layer, not its client: that one keeps parsed dicts in its
cache, follows a redirect by turning a POST into a GET, and sends GraphQL to github.com.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import aiohttp
import msgspec
from cachetools import LRUCache
from gidgethub import sansio
from yarl import URL

from bot import metrics
from bot.github.errors import (
    SECONDARY_LIMIT_WAIT,
    RateLimited,
    Refused,
    Unauthorized,
    Unreachable,
    error_for,
)
from bot.github.limits import Limiter
from bot.proxy import proxy_for

T = TypeVar("T")

API_VERSION = "2022-11-28"
# GitHub itself gives up on a request after 10 s.
TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)
ETAG_CACHE_BYTES = 12 * 2**20
# Reads are tried again at once, so that one blip does not restart a job with many of them.
READ_PAUSES = (0.0, 0.2, 0.6)
MAX_REDIRECTS = 3

Variable = str | int | None


class Credentials(Protocol):
    async def token(self) -> str: ...

    def rejected(self, headers: Mapping[str, str]) -> None:
        """GitHub answered 401 with these headers."""


class Response(NamedTuple):
    body: bytes
    next_url: str | None
    etag: str | None


class Connection:
    """The sockets and the ETag cache that all clients of a process share."""

    def __init__(self, api_url: str) -> None:
        self.api_url = api_url
        self.graphql_url = api_url.removesuffix("/v3") + "/graphql"
        self.etags: LRUCache[tuple[Credentials, str], Response] = LRUCache(
            ETAG_CACHE_BYTES, getsizeof=lambda reply: len(reply.body) + 500
        )
        self.session = aiohttp.ClientSession(
            timeout=TIMEOUT,
            proxy=proxy_for(api_url),
            cookie_jar=aiohttp.DummyCookieJar(),
            # GitHub allows 100 calls at once.
            connector=aiohttp.TCPConnector(limit=50),
        )


class _GraphQLError(msgspec.Struct):
    message: str = ""
    type: str = ""


class _GraphQLReply(msgspec.Struct):
    data: Any = None
    errors: list[_GraphQLError] = []


class GitHub:
    """A client for one set of credentials.

    Paths are URI templates, filled from the keyword arguments: `pulls/{number}`. One that has no
    leading slash is below the client's repository.
    """

    def __init__(
        self,
        connection: Connection,
        credentials: Credentials,
        *,
        repository: str = "",
        limiter: Limiter | None = None,
    ) -> None:
        self._connection = connection
        self._credentials = credentials
        self._repository = repository
        self._limiter = limiter
        self.calls = 0

    async def get(self, path: str, shape: type[T], /, **variables: Variable) -> T:
        return _decode((await self._read(self._url(path, variables))).body, shape)

    async def find(self, path: str, shape: type[T], /, **variables: Variable) -> T | None:
        """Like `get`, with None for what is not there."""
        try:
            return await self.get(path, shape, **variables)
        except Refused as error:
            if error.is_gone:
                return None
            raise

    async def pages(
        self, path: str, shape: type[T], /, *, within: str = "", **variables: Variable
    ) -> AsyncIterator[list[T]]:
        """Each page of a list. `within` names the list where the reply is an object."""
        first = self._url(path, variables)
        url: str | None = first + ("&" if "?" in first else "?") + "per_page=100"
        while url:
            reply = await self._read(url)
            page = _decode(reply.body, _page_shape(shape, within))  # type: ignore[arg-type]
            yield page.items if within else page
            url = reply.next_url

    async def all(
        self, path: str, shape: type[T], /, *, within: str = "", **variables: Variable
    ) -> list[T]:
        pages = self.pages(path, shape, within=within, **variables)
        return [item async for page in pages for item in page]

    async def send(self, method: str, path: str, data: object, /, **variables: Variable) -> None:
        """A write whose reply we do not need. Writes are never repeated here."""
        await self._exchange(method, self._url(path, variables), data, writes=True)

    async def write(
        self, method: str, path: str, data: object, shape: type[T], /, **variables: Variable
    ) -> T:
        reply = await self._exchange(method, self._url(path, variables), data, writes=True)
        return _decode(reply.body, shape)

    async def delete(self, path: str, /, **variables: Variable) -> None:
        """Make sure that something is gone."""
        try:
            await self.send("DELETE", path, None, **variables)
        except Refused as error:
            if not error.is_gone:
                raise

    async def graphql(self, query: str, shape: type[T], /, **variables: object) -> T:
        """The reply's `data`, with null for what was not found."""
        url, data = self._connection.graphql_url, {"query": query, "variables": variables}
        if query.lstrip().startswith("mutation"):
            reply = await self._exchange("POST", url, data, writes=True)
        else:
            reply = await self._read(url, data)
        result = _decode(reply.body, _GraphQLReply)
        for error in result.errors:
            if error.type in ("RATE_LIMITED", "RATE_LIMIT"):
                raise RateLimited(SECONDARY_LIMIT_WAIT, "GitHub's GraphQL rate limit is reached")
            if "went wrong" in error.message:
                raise Unreachable(error.message)
            if error.type != "NOT_FOUND":
                raise Refused(422, error.message)
        return msgspec.convert(result.data, shape)

    def _url(self, path: str, variables: Mapping[str, Variable]) -> str:
        if not path.startswith("/"):
            path = f"/repos/{self._repository}/{path}".removesuffix("/")
        given = {name: str(value) for name, value in variables.items() if value is not None}
        return sansio.format_url(path, given, base_url=self._connection.api_url)

    async def _read(self, url: str, query: object = None) -> Response:
        method = "GET" if query is None else "POST"
        for pause in READ_PAUSES:
            try:
                return await self._exchange(method, url, query, writes=False)
            except (Unreachable, Unauthorized):
                await asyncio.sleep(pause)
        return await self._exchange(method, url, query, writes=False)

    async def _exchange(self, method: str, url: str, data: object, *, writes: bool) -> Response:
        headers = sansio.create_headers("pickwick", accept="application/vnd.github+json")
        headers["authorization"] = f"Bearer {await self._credentials.token()}"
        headers["x-github-api-version"] = API_VERSION
        if self._limiter:
            await self._limiter.admit(method, url, writes=writes)
        key = (self._credentials, url)
        cached = self._connection.etags.get(key) if method == "GET" else None
        if cached and cached.etag:
            headers["if-none-match"] = cached.etag
        response, body = await self._follow(method, url, headers, data)
        if self._limiter:
            self._limiter.observe(response.headers)
        if response.status == 304 and cached:
            return cached
        if response.status >= 300:
            raise await self._failure(response, body)
        link = response.links.get("next")
        reply = Response(body, str(link["url"]) if link else None, response.headers.get("etag"))
        if method == "GET" and _may_cache(url, reply):
            self._connection.etags[key] = reply
        elif cached:
            self._connection.etags.pop(key, None)
        return reply

    async def _follow(
        self, method: str, url: str, headers: dict[str, str], data: object
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Send a request, keeping its method across the redirects of a renamed repository."""
        body = None if data is None else msgspec.json.encode(data)
        if body:
            headers["content-type"] = "application/json"
        target = URL(url, encoded=True)
        for _ in range(MAX_REDIRECTS):
            if target.origin() != URL(self._connection.api_url).origin():
                raise Refused(400, f"it pointed to {target.host}, which is not GH_API_URL")
            self.calls += 1
            try:
                async with self._connection.session.request(
                    method, target, headers=headers, data=body, allow_redirects=False
                ) as response:
                    content = await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                metrics.API_CALLS.labels(method, "none").inc()
                raise Unreachable(f"GitHub did not answer ({type(error).__name__})") from None
            metrics.API_CALLS.labels(method, response.status).inc()
            if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
                break
            target = target.join(URL(response.headers["location"], encoded=True))
        return response, content

    async def _failure(self, response: aiohttp.ClientResponse, body: bytes) -> Exception:
        error = error_for(response.status, response.headers, body)
        if isinstance(error, Unauthorized):
            self._credentials.rejected(response.headers)
        if isinstance(error, RateLimited) and self._limiter:
            await self._limiter.pause(error.seconds)
        return error


def _may_cache(url: str, reply: Response) -> bool:
    if not reply.etag or len(reply.body) > ETAG_CACHE_BYTES // 8:
        return False
    if reply.next_url or "per_page=" not in url or not reply.body.startswith(b"["):
        return True
    # A full last page keeps its ETag when a further page appears, and a 304 would hide that one.
    return len(_decode(reply.body, list[msgspec.Raw])) < 100


@cache
def _page_shape(item: Any, within: str) -> Any:
    if not within:
        return list[item]
    return msgspec.defstruct("Page", [("items", list[item])], rename={"items": within})


def _decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        raise Unreachable("GitHub's reply was cut short or is not JSON") from None
