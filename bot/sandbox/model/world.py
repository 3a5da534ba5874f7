"""Everything that the stand-in knows, apart from how it is served."""

import asyncio
import itertools
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from bot.sandbox.errors import Json
from bot.sandbox.gitstore.objects import Signature
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model import accounts
from bot.sandbox.model.accounts import App, Installation, Token, User
from bot.sandbox.model.repo import Repo
from bot.sandbox.shapes import accounts as shapes
from bot.sandbox.traffic import Recorder
from bot.sandbox.webhooks import Webhooks

T = TypeVar("T")


class World:
    def __init__(self, root: Path, slug: str) -> None:
        self.root = root.absolute()
        self.api_url = self.web_url = ""
        self.webhook_url: str | None = None
        self.secret = secrets.token_hex(20)
        self.private_key = accounts.app_key_pem()
        self.permissions = dict(accounts.DEFAULT_PERMISSIONS)
        self.events = set(accounts.EVENT_PERMISSIONS)
        self.clock_skew = 0.0
        self.token_lifetime = 3600.0
        self.repos: dict[int, Repo] = {}
        self.repo_names: dict[str, Repo] = {}  # Lower case, former names included.
        self.installations: dict[str, Installation] = {}
        self.tokens: dict[str, Token] = {}
        self.users: dict[str, User] = {}
        self.apps: dict[str, App] = {}
        self.recorder = Recorder()
        self.webhooks = Webhooks(self)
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
        return time.time() + self.clock_skew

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

    def create_repo(
        self,
        full_name: str,
        files: Files | None = None,
        *,
        private: bool = False,
        installed: bool = True,
        source: Path | None = None,
    ) -> Repo:
        owner, name = full_name.split("/")
        repo = Repo(self, self.user(owner, "Organization").login, name, private)
        self.repos[repo.id] = self.repo_names[full_name.lower()] = repo
        if source:
            repo.default_branch = repo.store.borrow(source)
            repo.store.set_head(repo.default_branch)
            repo.history.preload()
        if files or not source:
            with self.silent():
                repo.commit(repo.default_branch, files or {"README.md": name}, "Initial commit")
        if installed:
            repo.install()
        return repo

    def install(self, repo: Repo, by: str) -> None:
        new = repo.owner not in self.installations
        if new:
            self.installations[repo.owner] = Installation(self.next_id(), repo.owner, self.now())
        self.installations[repo.owner].repo_ids.add(repo.id)
        self._announce(self.installations[repo.owner], "created" if new else "added", [repo], by)

    def uninstall(self, repo: Repo, by: str) -> None:
        installation = self.installations[repo.owner]
        installation.repo_ids.remove(repo.id)
        if not installation.repo_ids:
            del self.installations[repo.owner]
            self.tokens = {k: t for k, t in self.tokens.items() if t.installation != installation}
        self._announce(installation, "removed" if installation.repo_ids else "deleted", [repo], by)

    def suspend(self, owner: str, suspended: bool = True, *, by: str = "maintainer") -> None:
        installation = self.installations[owner]
        installation.suspended_at = self.now() if suspended else None
        self._announce(installation, "suspend" if suspended else "unsuspend", [], by)

    def _announce(self, installed: Installation, action: str, repos: list[Repo], by: str) -> None:
        listed = [shapes.repository_name(repo) for repo in repos]
        event = "installation"
        fields: Json = {"repositories": listed}
        if action in ("added", "removed"):
            event = "installation_repositories"
            fields = {"repositories_added": [], "repositories_removed": [], "requester": None}
            fields |= {f"repositories_{action}": listed, "repository_selection": "selected"}
        fields |= {"installation": shapes.installation(self, installed)}
        self.send(event, {"action": action, **fields, "sender": shapes.user(self, by)})

    def ping(self) -> None:
        self.send("ping", shapes.ping(self))

    def emit(self, repo: Repo, event: str, by: str, fields: Callable[[], Json]) -> None:
        """Send a repository's event if the App gets it; only then is the payload built."""
        self.changed()
        installed = repo.installation
        if self._silent or not self.webhook_url or not installed or installed.suspended_at:
            return
        automatic = event.startswith("check_") and self.permissions.get("checks") == "write"
        allowed = accounts.EVENT_PERMISSIONS[event] in {"metadata", *self.permissions}
        if automatic or (allowed and event in self.events):
            self.send(event, shapes.envelope(repo, installed, by, fields()))

    def send(self, event: str, payload: Json) -> None:
        self.changed()
        if self.webhook_url and not self._silent:
            self.webhooks.queue(event, payload)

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

    async def until(self, predicate: Callable[[], T | None], timeout: float = 10) -> T:
        """Wait until `predicate` gives a true value, and return that value."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not predicate():
                    await self._changed.wait()
        if result := predicate():
            return result
        raise TimeoutError(f"{predicate} was not true within {timeout} s")

    async def delivered(self, timeout: float = 30) -> None:
        await self.until(lambda: not self.webhooks.pending, timeout)
