"""Finding the config in force: the repository's own, else its owner's, else the defaults."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache, TTLCache, cached
from msgspec import Struct
from msgspec.structs import replace

from bot.concurrency import both
from bot.config.model import CONFIG_PATH, Config, no_such_trunk
from bot.config.parse import MAX_BYTES, ConfigError, parse_yaml
from bot.github.client import GitHub
from bot.github.credentials import Account
from bot.github.errors import Refused
from bot.jobs.model import Permanent
from bot.store.cleanup import forget_kind
from bot.store.database import Database
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef

OWNER_REPOSITORY = ".github"
# A push refreshes the config at once. This is for an owner's repository that sends us no events.
TRUST_SECONDS = 600
# How long one process may miss another's refresh, when it only decides what events to keep.
ROUTE_SECONDS = 2

Read = Callable[[GitHub, str, str], Awaitable[bytes | None]]


class InvalidConfig(Permanent):
    def __init__(self, origin: str, cause: str) -> None:
        super().__init__(f"{CONFIG_PATH} in {origin} is invalid: {cause}")
        self.origin = origin
        self.cause = cause


class ConfigFile(Struct, frozen=True):
    # The repository that holds it, or nothing where there is no file.
    origin: str = ""
    content: bytes = b""
    read_at: float = 0

    def parse(self, repo: RepoRef) -> Config:
        parsed = _parse(self.content)
        if isinstance(parsed, str):
            raise InvalidConfig(self.origin, parsed)
        return parsed.for_repository(repo.default_branch)


class _Contents(Struct):
    size: int = 0
    content: str = ""


_FILES = Kind("config", ConfigFile)


@cached(LRUCache(256))
def _parse(content: bytes) -> Config | str:
    try:
        return parse_yaml(content, Config)
    except ConfigError as error:
        return str(error)


async def read_file(
    github: GitHub, repository: str, path: str, ref: str | None = None
) -> bytes | None:
    """A file of the default branch, or of `ref`, for `parse_yaml`."""
    shape: Any = _Contents | list[Any]
    found = await github.find(f"/repos/{repository}/contents/{path}{{?ref}}", shape, ref=ref)
    if not isinstance(found, _Contents):
        return None
    # GitHub sends no content past 1 MB, which must not pass for an empty file.
    return b" " * (MAX_BYTES + 1) if found.size > MAX_BYTES else base64.b64decode(found.content)


async def fetch_config(
    account: Account,
    repo: RepoRef,
    github: GitHub,
    read: Read = read_file,
    *,
    had_none: bool = False,
) -> ConfigFile:
    """The file in force, from the default branch. `had_none` asks for the owner's at once."""
    own, owners = asyncio.ensure_future(read(github, repo.full_name, CONFIG_PATH)), None
    if had_none:
        # The repository may have a file of its own by now, and then it does not need the owner's.
        with suppress(Refused):
            _, owners = await both(own, _owners_config(account, repo, github, read))
    if (content := await own) is not None:
        return ConfigFile(repo.full_name, content)
    return owners or await _owners_config(account, repo, github, read)


async def _owners_config(account: Account, repo: RepoRef, github: GitHub, read: Read) -> ConfigFile:
    shared = f"{repo.owner}/{OWNER_REPOSITORY}"
    if shared == repo.full_name:
        return ConfigFile()
    credentials = account.credentials(repo, read_only=OWNER_REPOSITORY)
    try:
        await credentials.token()
        github = GitHub(account.connection, credentials, repository=shared)
    except Refused as refusal:
        # It is not in the installation, but any token can read it if it is public.
        if refusal.status != 422:
            raise
    content = await read(github, shared, CONFIG_PATH)
    return ConfigFile() if content is None else ConfigFile(shared, content)


@dataclass
class Configs:
    database: Database
    account: Account
    # How long a reading counts as fresh.
    fresh_seconds: float = 0

    def __post_init__(self) -> None:
        self._recent: TTLCache[int, tuple[str, Config | None]] = TTLCache(4096, ROUTE_SECONDS)
        self._loading: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def load(self, repo: RepoRef, github: GitHub, *, fresh: bool) -> Config:
        if fresh:
            return await self._load(repo, github, fresh=True)
        # One event starts several jobs, and the first can read the file for all.
        async with self._loading.setdefault(repo.id, asyncio.Lock()):
            return await self._load(repo, github, fresh=False)

    async def _load(self, repo: RepoRef, github: GitHub, *, fresh: bool) -> Config:
        records = Records(self.database, repo)
        now = self.database.clock.now()
        stored = await records.get(_FILES, "")
        age = now - stored.read_at if stored else TRUST_SECONDS
        if stored and (0 <= age < self.fresh_seconds if fresh else age < TRUST_SECONDS):
            return stored.parse(repo)
        had_none = stored is not None and stored.origin != repo.full_name
        file = await fetch_config(self.account, repo, github, had_none=had_none)
        file = replace(file, read_at=now)
        if not stored or stored.content != file.content or age > TRUST_SECONDS / 2:
            await records.change(
                _FILES, "", lambda last: last if last and last.read_at > now else file
            )
            self._recent.pop(repo.id, None)
        return file.parse(repo)

    async def last_known(self, repo: RepoRef) -> Config | None:
        default_branch, config = self._recent.get(repo.id, (None, None))
        if default_branch != repo.default_branch:
            stored = await Records(self.database, repo).get(_FILES, "")
            parsed = _parse(stored.content) if stored else None
            config = (
                parsed.for_repository(repo.default_branch) if isinstance(parsed, Config) else None
            )
            self._recent[repo.id] = repo.default_branch, config
        return config

    async def missing_trunk(self, repo: RepoRef, trunk: str) -> InvalidConfig:
        stored = await Records(self.database, repo).get(_FILES, "")
        return InvalidConfig(stored.origin if stored else repo.full_name, no_such_trunk(trunk))

    async def forget(self, installation: int) -> None:
        """The owner's file has changed, and any of its repositories may be using it."""
        await forget_kind(self.database, installation, _FILES.name)
        self._recent.clear()
