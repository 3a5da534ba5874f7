"""Being a GitHub App: its JWT, its identity, and tokens scoped to one repository.

https://docs.github.com/apps/creating-github-apps/authenticating-with-a-github-app
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from weakref import WeakValueDictionary

import jwt
from cachetools import TLRUCache
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from msgspec import Struct

from bot.github.client import Connection, GitHub
from bot.github.errors import Refused
from bot.github.models import User
from bot.store.refs import RepoRef

JWT_SECONDS = 8 * 60
# A token is dropped this long before it expires, so that it outlives any job that got it.
TOKEN_MARGIN = 10 * 60
# How long GitHub's "that repository is not in this installation" is believed.
ABSENCE_SECONDS = 5 * 60


class Identity(Struct, frozen=True):
    id: int
    slug: str
    html_url: str = ""
    permissions: dict[str, str] = {}
    events: tuple[str, ...] = ()

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"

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
    def __init__(self, app_id: str, key: RSAPrivateKey) -> None:
        self._app_id = app_id
        self._key = key
        self._drift = 0.0
        self._jwt = ""
        self._renew_at = 0.0

    async def header(self) -> str:
        if time.monotonic() >= self._renew_at:
            now = int(time.time() + self._drift)
            claims = {"iat": now - 60, "exp": now + JWT_SECONDS, "iss": self._app_id}
            self._jwt = jwt.encode(claims, self._key, algorithm="RS256")
            self._renew_at = time.monotonic() + JWT_SECONDS - 120
        return f"Bearer {self._jwt}"

    def rejected(self, headers: Mapping[str, str]) -> None:
        """Our clock may be off, so take the time from GitHub's."""
        if "date" in headers:
            self._drift = parsedate_to_datetime(headers["date"]).timestamp() - time.time()
        self._renew_at = 0


class App:
    def __init__(self, connection: Connection, app_id: str, key: RSAPrivateKey) -> None:
        self.connection = connection
        self._credentials = _AppCredentials(app_id, key)
        self.api = GitHub(connection, self._credentials)
        self.known_identity: Identity | None = None
        self._bot_user: User | None = None
        self._grants: TLRUCache[Scope, _Grant | Refused] = TLRUCache(4096, self._expiry)
        self._minting: WeakValueDictionary[Scope, asyncio.Lock] = WeakValueDictionary()

    async def identity(self) -> Identity:
        if self.known_identity is None:
            self.known_identity = await self.api.get("/app", Identity)
        return self.known_identity

    async def bot_user(self, github: GitHub) -> User:
        """The account that the App acts as. Its id, not the App's, goes in commits."""
        if self._bot_user is None:
            login = (await self.identity()).login
            self._bot_user = await github.get("/users/{login}", User, login=login)
        return self._bot_user

    def credentials(self, repo: RepoRef, *, read_only: str = "") -> "InstallationToken":
        scope = Scope(repo.installation, 0 if read_only else repo.id, read_only)
        return InstallationToken(self, scope)

    async def token(self, scope: Scope) -> str:
        async with self._minting.setdefault(scope, asyncio.Lock()):
            grant = self._grants.get(scope) or await self._mint(scope)
        if isinstance(grant, Refused):
            raise Refused(grant.status, grant.message)
        return grant.token

    def discard_token(self, scope: Scope) -> None:
        self._grants.pop(scope, None)

    def discard_tokens(self, installation: int) -> None:
        """A token keeps the permissions and repositories that it was minted with."""
        for scope in list(self._grants):
            if scope.installation == installation:
                self.discard_token(scope)

    async def _mint(self, scope: Scope) -> _Grant | Refused:
        grant: _Grant | Refused
        path = "/app/installations/{id}/access_tokens"
        try:
            grant = await self.api.write(
                "POST", path, scope.request(), _Grant, id=scope.installation
            )
        except Refused as refusal:
            if not scope.read_only:
                raise
            grant = refusal
        self._grants[scope] = grant
        return grant

    def _expiry(self, _scope: Scope, grant: _Grant | Refused, now: float) -> float:
        if isinstance(grant, Refused):
            return now + ABSENCE_SECONDS
        return now + grant.expires_at.timestamp() - time.time() - TOKEN_MARGIN


@dataclass(frozen=True)
class InstallationToken:
    app: App
    scope: Scope

    async def token(self) -> str:
        return await self.app.token(self.scope)

    async def header(self) -> str:
        return f"Bearer {await self.token()}"

    def rejected(self, headers: Mapping[str, str]) -> None:
        self.app.discard_token(self.scope)
