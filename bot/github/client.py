"""GitHub's REST and GraphQL APIs, with typed replies, ETags, paging and limits.

This builds on gidgethub's sans-I/O layer, not its client: that one keeps parsed dicts in its
cache, follows a redirect by turning a POST into a GET, and sends GraphQL to github.com.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import aiohttp
import msgspec
from cachetools import LRUCache
from gidgethub import sansio
from yarl import URL

from bot import metrics
from bot.clock import Clock
from bot.github import lag
from bot.github.errors import (
    Elsewhere,
    RateLimited,
    Refused,
    Unauthorized,
    Unreachable,
    decode,
    error_for,
    github_time,
    graphql_error,
)
from bot.github.limits import Limiter
from bot.github.recent import RecentChanges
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

    def rejected(self, token: str, headers: Mapping[str, str]) -> None:
        """GitHub answered 401 to the token, with these headers."""


class Response(NamedTuple):
    body: bytes
    next_url: str | None
    etag: str | None


class Connection:
    """The sockets, the ETag cache and the ages of tokens, which all clients of a process share."""

    def __init__(self, api_url: str, clock: Clock) -> None:
        self.clock = clock
        self.new_tokens = lag.NewTokens(clock)
        self.api_url = api_url
        self.api_path = URL(api_url).path
        # Told the address and the reply of each write.
        self.on_write: Callable[[str, bytes], None] = lambda _url, _reply: None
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


class _GraphQLReply(msgspec.Struct):
    data: Any = None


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
        recent: RecentChanges | None = None,
    ) -> None:
        self._connection = connection
        self._credentials = credentials
        self._repository = repository
        self._limiter = limiter
        self._recent = recent
        self.calls = 0

    async def get(self, path: str, shape: type[T], /, **variables: Variable) -> T:
        return decode((await self._read(self._url(path, variables))).body, shape)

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
            page = decode(reply.body, _page_shape(shape, within))  # type: ignore[arg-type]
            yield page.items if within else page
            url = reply.next_url

    async def all(
        self, path: str, shape: type[T], /, *, within: str = "", **variables: Variable
    ) -> list[T]:
        pages = self.pages(path, shape, within=within, **variables)
        return [item async for page in pages for item in page]

    async def send(self, method: str, path: str, data: object, /, **variables: Variable) -> None:
        """A write whose reply we do not need. Only one that was refused is ever repeated."""
        await self._write(method, self._url(path, variables), data)

    async def write(
        self, method: str, path: str, data: object, shape: type[T], /, **variables: Variable
    ) -> T:
        reply = await self._write(method, self._url(path, variables), data)
        return decode(reply.body, shape)

    async def delete(self, path: str, /, **variables: Variable) -> None:
        """Make sure that something is gone."""
        try:
            await self.send("DELETE", path, None, **variables)
        except Refused as error:
            if not error.is_gone:
                raise

    async def graphql(
        self, query: str, shape: type[T], /, *, once: bool = False, **variables: object
    ) -> T:
        """The reply's `data`. With `once`, a query that gets no answer is not sent again."""
        url, data = self._connection.graphql_url, {"query": query, "variables": variables}
        is_mutation = query.lstrip().startswith("mutation")
        if is_mutation or once:
            reply = await self._call("POST", url, data, writes=is_mutation)
        else:
            reply = await self._read(url, data)
        return msgspec.convert(decode(reply.body, _GraphQLReply).data, shape)

    def _url(self, path: str, variables: Mapping[str, Variable]) -> str:
        if not path.startswith("/"):
            path = f"/repos/{self._repository}/{path}".removesuffix("/")
        given = {name: str(value) for name, value in variables.items() if value is not None}
        return sansio.format_url(path, given, base_url=self._connection.api_url)

    async def _read(self, url: str, query: object = None) -> Response:
        method = "GET" if query is None else "POST"
        for pause in READ_PAUSES:
            try:
                return await self._call(method, url, query, writes=False)
            except (Unreachable, Unauthorized):
                await asyncio.sleep(pause)
        return await self._call(method, url, query, writes=False)

    async def _write(self, method: str, url: str, data: object) -> Response:
        target = URL(url, encoded=True)
        async with self._recent.writing(method, target, data) if self._recent else nullcontext():
            return await self._call(method, url, data, writes=True)

    async def _call(self, method: str, url: str, data: object, *, writes: bool) -> Response:
        """Try again for a while, if GitHub refuses or answers only because it is behind."""
        clock, pauses = self._connection.clock, iter(lag.PAUSES)
        token = await self._credentials.token()
        if self._limiter:
            await self._limiter.admit(method, url, writes=writes)
        awaited: set[int] | None = None
        while True:
            sent_at, pause = clock.now(), next(pauses, None)
            try:
                reply = await self._exchange(method, url, data, token, writes=writes)
            except (Refused, Unauthorized) as error:
                if pause is None or not await self._may_pass(error, url, token, sent_at):
                    if isinstance(error, Unauthorized):
                        self._credentials.rejected(token, error.headers)
                    raise
                if _is_missing_file(error, url) and await self._works_now(token):
                    continue
            else:
                missing = await self._changes_missing(url, reply) if method == "GET" else set()
                # Not those that came meanwhile: in a busy repository there is always another.
                awaited = missing if awaited is None else awaited & missing
                if pause is None or not awaited:
                    return reply
            await clock.sleep_until(sent_at + pause)

    async def _may_pass(
        self, error: Refused | Unauthorized, url: str, token: str, sent_at: float
    ) -> bool:
        tokens = self._connection.new_tokens
        # Most repositories lack the files that we look for, and must not wait for that answer.
        if _is_missing_file(error, url) and tokens.had_worked(token, sent_at):
            return False
        new_thread = self._recent is not None and await self._recent.is_about(
            URL(url, encoded=True)
        )
        return lag.may_pass(error, new_token=tokens.is_new(token, sent_at), new_thread=new_thread)

    async def _works_now(self, token: str) -> bool:
        """Whether GitHub shows the token its repository."""
        tokens, clock = self._connection.new_tokens, self._connection.clock
        if not tokens.had_worked(token, clock.now()):
            with suppress(Refused, Unauthorized):
                await self._exchange("GET", self._url("", {}), None, token, writes=False)
        return tokens.had_worked(token, clock.now())

    async def _changes_missing(self, url: str, reply: Response) -> set[int]:
        if self._recent is None:
            return set()
        target = URL(url, encoded=True)
        return await self._recent.missing_from(target, reply.body, is_last_page=not reply.next_url)

    async def _exchange(
        self, method: str, url: str, data: object, token: str, *, writes: bool
    ) -> Response:
        headers = sansio.create_headers("pickwick", accept="application/vnd.github+json")
        headers["authorization"] = f"Bearer {token}"
        headers["x-github-api-version"] = API_VERSION
        key = (self._credentials, url)
        cached = self._connection.etags.get(key) if method == "GET" else None
        if cached and cached.etag:
            headers["if-none-match"] = cached.etag
        response, body = await self._follow(method, url, headers, data)
        if self._limiter:
            self._limiter.observe(response.headers)
        if response.status >= 300 and not (response.status == 304 and cached):
            raise await self._failure(response, body)
        if url == self._connection.graphql_url:
            if error := graphql_error(body, is_mutation=writes):
                raise error
        elif url.startswith(self._url("", {})):
            self._connection.new_tokens.worked(token)
        if response.status == 304 and cached:
            return cached
        if writes:
            self._connection.on_write(url, body)
        if writes and self._recent:
            await self._recent.note_write(
                method, response.url, data, body, github_time(response.headers)
            )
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
                raise Elsewhere(target)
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
            # Enterprise Server has its downloads on the API's own host.
            if response.status == 302 and not target.path.startswith(self._connection.api_path):
                raise Elsewhere(target)
        return response, content

    async def _failure(self, response: aiohttp.ClientResponse, body: bytes) -> Exception:
        error = error_for(response.status, response.headers, body)
        if isinstance(error, RateLimited) and self._limiter:
            await self._limiter.pause(error.seconds)
        return error


def _is_missing_file(error: Exception, url: str) -> bool:
    return isinstance(error, Refused) and error.status == 404 and "/contents/" in url


def _may_cache(url: str, reply: Response) -> bool:
    if not reply.etag or len(reply.body) > ETAG_CACHE_BYTES // 8:
        return False
    if reply.next_url or "per_page=" not in url or not reply.body.startswith(b"["):
        return True
    # A full last page keeps its ETag when a further page appears, and a 304 would hide that one.
    return len(decode(reply.body, list[msgspec.Raw])) < 100


@cache
def _page_shape(item: Any, within: str) -> Any:
    if not within:
        return list[item]
    return msgspec.defstruct("Page", [("items", list[item])], rename={"items": within})
