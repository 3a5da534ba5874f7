"""A person's clone, for the commands that only read it: its branches, its trunk and its config."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bot.concurrency import both
from bot.config.model import CONFIG_PATH, TrunkOnly
from bot.config.parse import ConfigError, parse_yaml
from bot.git.errors import UnknownObject
from bot.git.local import LocalRepo, open_local
from bot.git.process import Git, personal_environment
from bot.spelling import nearest

T = TypeVar("T")

_ORIGIN = "refs/remotes/origin/"
USUAL_TRUNKS = ("main", "master", "trunk", "develop")


@dataclass
class Clone:
    """What a person has to put right is raised as UnknownObject."""

    repo: LocalRepo
    tips: dict[str, str]
    # Empty if the clone does not show it.
    default_branch: str
    # The tips on origin that have not been compared with `tips`.
    fetched: dict[str, str]

    def branch(self, typed: str) -> str:
        bare = re.sub(r"^(?:refs/heads/|(?:refs/)?(?:remotes/)?origin/)", "", typed).rstrip("/")
        for name in (typed, bare):
            if name in self.tips:
                return name
        guesses = "".join(f" Did you mean {guess}?" for guess in nearest(bare, self.tips)[:1])
        raise UnknownObject(f"this clone has no branch {typed!r}, here or on origin.{guesses}")

    async def freshen(self, *names: str) -> None:
        """`git fetch` leaves local branches behind, and a stale trunk hides the newest changes."""
        for name in self.fetched.keys() & names:
            if await self.repo.is_ancestor(self.tips[name], fetched := self.fetched.pop(name)):
                self.tips[name] = fetched

    async def file(self, path: str) -> bytes | None:
        """On the default branch."""
        if not self.default_branch:
            return None
        await self.freshen(self.default_branch)
        return await self.repo.file(self.tips[self.default_branch], path)

    async def config(self, shape: type[T], advice: str = "") -> T:
        """A `shape` with only the keys that a command needs minds no mistake in another."""
        try:
            return parse_yaml(await self.file(CONFIG_PATH) or b"", shape)
        except ConfigError as error:
            raise UnknownObject(f"{CONFIG_PATH}: {error}{advice}") from None

    async def trunk(self, typed: str | None = None) -> str:
        """The one that is typed, else the config's, else the default branch."""
        if typed:
            trunk = self.branch(typed)
            self.default_branch = self.default_branch or trunk
        elif not self.default_branch:
            raise UnknownObject("cannot tell which branch is the trunk: name it with --trunk")
        else:
            named = (await self.config(TrunkOnly, ". Name the trunk with --trunk")).trunk
            if (trunk := named or self.default_branch) not in self.tips:
                raise UnknownObject(
                    f"{CONFIG_PATH} names the trunk {trunk!r}, and this clone has no such branch."
                    " Fetch it, or name another with --trunk"
                )
        await self.freshen(trunk)
        return trunk


@asynccontextmanager
async def open_clone(directory: Path) -> AsyncIterator[Clone]:
    async with open_local(directory) as repo:
        tips, fetched = await both(repo.branches(), repo.refs(_ORIGIN))
        git = Git(directory, personal_environment())
        head = await git.attempt("symbolic-ref", "-q", f"{_ORIGIN}HEAD")
        names = (os.fsdecode(head.output).strip().removeprefix(_ORIGIN), *USUAL_TRUNKS)
        yield Clone(repo, tips, next((name for name in names if name in tips), ""), fetched)
