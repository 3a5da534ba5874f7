"""What all repositories share: the clock, ids, accounts and the App's settings."""

import asyncio
import itertools
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from bot.sandbox.clock import SkippingClock
from bot.sandbox.gitstore.objects import Signature
from bot.sandbox.model import accounts
from bot.sandbox.model.accounts import App, Installation, Token, User

T = TypeVar("T")


class Site(ABC):
    def __init__(self, root: Path, slug: str) -> None:
        self.root = root.absolute()
        self.api_url = self.web_url = self.storage_url = ""
        self.webhook_url: str | None = None
        self.secret = secrets.token_hex(20)
        self.private_key = accounts.app_key_pem()
        self.permissions = dict(accounts.DEFAULT_PERMISSIONS)
        self.events = set(accounts.EVENT_PERMISSIONS)
        self.clock = SkippingClock()
        self.clock_skew = 0.0
        self.lag = 0.0  # Seconds until the API knows of a change.
        self.caught_up_at = 0.0
        self.token_lifetime = 3600.0
        self.installations: dict[str, Installation] = {}
        self.tokens: dict[str, Token] = {}
        self.users: dict[str, User] = {}
        self.apps: dict[str, App] = {}
        self._ids = itertools.count(1_000_001)
        self._silent = False
        self._changed = asyncio.Event()
        self.app = self.app_named(slug)

    @property
    def app_id(self) -> int:
        return self.app.id

    @property
    def bot_login(self) -> str:
        return self.app.login

    def next_id(self) -> int:
        return next(self._ids)

    def now(self) -> float:
        return self.clock.now() + self.clock_skew

    def known_at(self) -> float:
        """When the API will know of a change that is made now. A silent one was long ago."""
        if self._silent or not self.lag:
            return 0
        self.caught_up_at = self.clock.now() + self.lag
        return self.caught_up_at

    def user(self, login: str, kind: str = "User") -> User:
        if login.lower() not in self.users:
            kind = "Bot" if login.endswith("[bot]") else kind
            self.users[login.lower()] = User(self.next_id(), login, kind)
        return self.users[login.lower()]

    def app_named(self, slug: str) -> App:
        if slug not in self.apps:
            self.apps[slug] = App(self.next_id(), slug)
            self.user(self.apps[slug].login)
        return self.apps[slug]

    def signature(self, who: str) -> Signature:
        """A git identity, now, for a login or for `Name <e-mail>`."""
        identity = who if "<" in who else f"{who} <{self.user(who).email}>"
        return Signature.parse(f"{identity} {int(self.now())} +0000")

    def user_token(self, login: str) -> str:
        token = f"ghp_{secrets.token_hex(18)}"
        self.tokens[token] = Token(self.user(login).login)
        return token

    def expire_tokens(self) -> None:
        for token in self.tokens.values():
            if token.installation:
                token.expires_at = 0

    def suspend(self, owner: str, suspended: bool = True, *, by: str = "maintainer") -> None:
        installation = self.installations[owner]
        installation.suspended_at = self.now() if suspended else None
        self.announce(installation, "suspend" if suspended else "unsuspend", [], by)

    @abstractmethod
    def announce(self, installed: Installation, action: str, repo_ids: list[int], by: str) -> None:
        """Send an installation's event."""

    @abstractmethod
    def emit(self, repo_id: int, event: str, by: str, fields: dict[str, object]) -> None:
        """Send a repository's event. A field may hold a record, which is sent as its JSON."""

    @contextmanager
    def silent(self) -> Iterator[None]:
        """Change state without webhooks."""
        before, self._silent = self._silent, True
        try:
            yield
        finally:
            self._silent = before

    def changed(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, predicate: Callable[[], T | None], timeout: float = 120) -> T:
        """Wait until `predicate` gives a true value, and return that value."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not predicate():
                    await self._changed.wait()
        if result := predicate():
            return result
        raise TimeoutError(f"{predicate} was not true within {timeout} s")
