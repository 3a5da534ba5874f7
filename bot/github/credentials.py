"""Who the bot is: a GitHub App, with tokens scoped to one repository, or a plain token.

https://docs.github.com/apps/creating-github-apps/authenticating-with-a-github-app
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from weakref import WeakValueDictionary

from cachetools import TLRUCache
from msgspec import Struct

from bot.clock import Clock
from bot.github.client import Connection, Credentials, GitHub
from bot.github.errors import Refused, github_time
from bot.github.lag import LAG_SECONDS
from bot.github.limits import Limiter
from bot.github.models import User
from bot.github.recent import RecentChanges
from bot.settings import Access, AppKey
from bot.store.refs import RepoRef

JWT_SECONDS = 8 * 60
# A token is dropped this long before it expires, so that it outlives any job that got it.
TOKEN_MARGIN = 10 * 60
# How long GitHub's "that repository is not in this installation" is believed.
ABSENCE_SECONDS = 5 * 60


class Identity(Struct, frozen=True):
    # The App's. A token has none, and gives 0.
    id: int
    slug: str
    html_url: str = ""
    permissions: dict[str, str] = {}
    events: tuple[str, ...] = ()
    is_bot: bool = True

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]" if self.is_bot else self.slug

    @property
    def is_shared(self) -> bool:
        """Every workflow has this login, and some repeat what anyone writes, markers and all."""
        return self.login == "github-actions[bot]"

    def is_me(self, user: User | None) -> bool:
        return user is not None and user.login == self.login


class _Grant(Struct, frozen=True):
    token: str
    expires_at: datetime


@dataclass(frozen=True)
class Scope:
    """What a token may touch: one repository by id, one by name and read-only, or the list."""

    installation: int
    repo_id: int = 0
    read_only: str = ""

    def request(self) -> dict[str, object]:
        if self.read_only:
            return {"repositories": [self.read_only], "permissions": {"contents": "read"}}
        if self.repo_id:
            return {"repository_ids": [self.repo_id]}
        return {"permissions": {"metadata": "read"}}


class _AppCredentials:
    def __init__(self, key: AppKey, clock: Clock) -> None:
        self._key = key
        self._clock = clock
        self.drift = 0.0
        self._jwt = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if self._clock.now() >= self._renew_at:
            # The Action does not install it.
            import jwt

            now = int(self._clock.now() + self.drift)
            claims = {"iat": now - 60, "exp": now + JWT_SECONDS, "iss": self._key.app_id}
            self._jwt = jwt.encode(claims, self._key.private_key, algorithm="RS256")
            self._renew_at = self._clock.now() + JWT_SECONDS - 120
        return self._jwt

    def rejected(self, token: str, headers: Mapping[str, str]) -> None:
        """Our clock may be off, so take the time from GitHub's."""
        self.drift = github_time(headers) - self._clock.now()
        self._renew_at = 0


class Account(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.known_identity: Identity | None = None
        self._bot_user: User | None = None

    @abstractmethod
    def credentials(self, repo: RepoRef, *, read_only: str = "") -> Credentials:
        """For a repository, or to read the one of its owner's that is named `read_only`."""

    @abstractmethod
    def discard_tokens(self, installation: int) -> None:
        """A token keeps the permissions and repositories that it was minted with."""

    @abstractmethod
    async def _identify(self) -> Identity: ...

    def client(
        self, repo: RepoRef, limiter: Limiter | None = None, recent: RecentChanges | None = None
    ) -> GitHub:
        credentials, name = self.credentials(repo), repo.full_name
        return GitHub(self.connection, credentials, repository=name, limiter=limiter, recent=recent)

    async def identity(self) -> Identity:
        self.known_identity = self.known_identity or await self._identify()
        return self.known_identity

    async def bot_user(self, github: GitHub) -> User:
        """The user that the bot acts as. Its id, not an App's, goes in commits."""
        if self._bot_user is None:
            login = (await self.identity()).login
            self._bot_user = await github.get("/users/{login}", User, login=login)
        return self._bot_user


class Token(Account):
    """A person's token, or a workflow's. It has no installation, and cannot call `/app`."""

    def __init__(self, connection: Connection, token: str) -> None:
        super().__init__(connection)
        self._token = token
        if token.startswith("ghs_"):
            # An installation's token, which a workflow may have made a moment ago.
            connection.new_tokens.add(token)

    def credentials(self, repo: RepoRef, *, read_only: str = "") -> Credentials:
        return self

    def discard_tokens(self, installation: int) -> None:
        """None were minted."""

    async def token(self) -> str:
        return self._token

    def rejected(self, token: str, headers: Mapping[str, str]) -> None:
        raise Refused(401, "the token is wrong or has expired")

    async def _identify(self) -> Identity:
        # `GET /user` refuses a workflow's token.
        reply = await GitHub(self.connection, self).graphql("{ viewer { login } }", dict[str, User])
        login = reply["viewer"].login
        return Identity(0, login.removesuffix("[bot]"), is_bot=login.endswith("[bot]"))


class App(Account):
    def __init__(self, connection: Connection, key: AppKey) -> None:
        super().__init__(connection)
        self._jwt = _AppCredentials(key, connection.clock)
        self.api = GitHub(connection, self._jwt)
        self._grants: TLRUCache[Scope, _Grant | Refused] = TLRUCache(
            4096, self._expiry, connection.clock.now
        )
        self._minting: WeakValueDictionary[Scope, asyncio.Lock] = WeakValueDictionary()

    async def _identify(self) -> Identity:
        return await self.api.get("/app", Identity)

    def credentials(self, repo: RepoRef, *, read_only: str = "") -> Credentials:
        scope = Scope(repo.installation, 0 if read_only else repo.id, read_only)
        return _InstallationToken(self, scope)

    async def token(self, scope: Scope) -> str:
        async with self._minting.setdefault(scope, asyncio.Lock()):
            grant = self._grants.get(scope) or await self._mint(scope)
        if isinstance(grant, Refused):
            raise Refused(grant.status, grant.message)
        return grant.token

    def discard_token(self, scope: Scope, token: str) -> None:
        """Another call may have replaced it already."""
        if isinstance(grant := self._grants.get(scope), _Grant) and grant.token == token:
            del self._grants[scope]

    def discard_tokens(self, installation: int) -> None:
        for scope in list(self._grants):
            if scope.installation == installation:
                self._grants.pop(scope, None)

    async def _mint(self, scope: Scope) -> _Grant | Refused:
        grant: _Grant | Refused
        path = "/app/installations/{id}/access_tokens"
        try:
            grant = await self.api.write(
                "POST", path, scope.request(), _Grant, id=scope.installation
            )
            self.connection.new_tokens.add(grant.token)
        except Refused as refusal:
            if not scope.read_only:
                raise
            grant = refusal
        self._grants[scope] = grant
        return grant

    def _expiry(self, _scope: Scope, grant: _Grant | Refused, now: float) -> float:
        if isinstance(grant, Refused):
            return now + ABSENCE_SECONDS
        lifetime = grant.expires_at.timestamp() - self._jwt.drift - now
        # Always long enough for all of GitHub to hear of it, or no token would ever work.
        return now + max(lifetime - TOKEN_MARGIN, LAG_SECONDS)


@dataclass(frozen=True)
class _InstallationToken:
    app: App
    scope: Scope

    async def token(self) -> str:
        return await self.app.token(self.scope)

    def rejected(self, token: str, headers: Mapping[str, str]) -> None:
        self.app.discard_token(self.scope, token)


@asynccontextmanager
async def connect(access: Access, clock: Clock | None = None) -> AsyncIterator[Account]:
    connection, given = Connection(access.api_url, clock or Clock()), access.credentials
    async with connection.session:
        yield App(connection, given) if isinstance(given, AppKey) else Token(connection, given)
