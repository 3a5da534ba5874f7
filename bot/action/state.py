"""The little that runs must tell each other, kept in the names of git refs.

To write a ref takes write access, and one call lists them all. The names are a stored format:

    run/END-ID             a run is at work, until END at the latest
    since/TIME-LOGIN       the first run's event. What is older was not meant for this login
    swept/TIME-LOGIN       all that changed before this has been seen to
    tags/DIGEST            the final tags that the last sweep saw
    STATE/SOURCE/TARGET    a request that an event on another thread can set going

The last kind only says which threads to read.
"""

import asyncio
import random
import re
import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Literal, NamedTuple

from bot.clock import Clock
from bot.github.client import READ_PAUSES, GitHub
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.models import GitRef

FOLDER = "pickwick/action/"
_LONGEST_PAUSE = 10

Hindrance = Literal["waiting", "conflict", "refused"]


class Stopped(NamedTuple):
    state: str
    source: int
    target: str

    @property
    def name(self) -> str:
        return f"{self.state}/{self.source}/{self.target}"


class Busy(Exception):
    """Another run has had the turn for too long."""


@dataclass
class State:
    github: GitHub
    clock: Clock
    default_branch: str
    slug: str
    names: set[str] = field(default_factory=set)
    # How long the turn outlasts the run, for GitHub to show all its writes to the next.
    linger_seconds: float = 0
    _commit: str = ""

    def time(self, kind: Literal["since", "swept"]) -> int:
        """0 if there is none. Another login's replies are not ours, so neither are its times."""
        own = (at for name, at in self._times(kind).items() if name == f"{kind}/{at}-{self.slug}")
        return max(own, default=0)

    async def set_time(self, kind: Literal["since", "swept"], at: float) -> None:
        await self.replace(self._times(kind), [f"{kind}/{int(at)}-{self.slug}"])

    def _times(self, kind: str) -> dict[str, int]:
        found = (re.fullmatch(rf"{kind}/([0-9]{{1,12}})-[\w-]+", name) for name in self.names)
        return {each[0]: int(each[1]) for each in found if each}

    def stopped(self, *states: Hindrance) -> list[Stopped]:
        found = (re.fullmatch(r"(\w+)/([0-9]{1,9})/(.+)", name) for name in sorted(self.names))
        return [Stopped(m[1], int(m[2]), m[3]) for m in found if m and m[1] in states]

    async def replace(self, old: Collection[str], new: Collection[str]) -> None:
        """The new ones first, so that nothing is lost between the two."""
        for name in sorted(set(new) - self.names):
            await self._create(name)
        for name in sorted(set(old) - set(new)):
            await self._write("DELETE", "git/refs/{+name}", None, name)
            self.names.discard(name)

    @asynccontextmanager
    async def turn(self, seconds: float) -> AsyncIterator[None]:
        """Be the repository's only run, for `seconds` at most. It waits as long for that.

        Each run makes its ref and then looks for others', so of two that start together at least
        one sees the other, and steps back.
        """
        give_up_at, pause, own = self.clock.now() + seconds, 0.5, ""
        try:
            while True:
                own = f"run/{int(self.clock.now() + seconds)}-{secrets.token_hex(4)}"
                await self._create(own)
                if not await self._others(own):
                    break
                await self.replace([own], [])
                while True:
                    await asyncio.sleep(pause * random.uniform(0.2, 1))
                    pause = min(pause * 1.5, _LONGEST_PAUSE)
                    if not (others := await self._others(own)):
                        break
                    if self.clock.now() > give_up_at:
                        raise Busy(f"refs/{FOLDER}{others[0]}")
            await self.replace(self._times("run").keys() - {own}, [])
            yield
        finally:
            # If this fails, the ref ends by its own time.
            with suppress(Refused, RateLimited, Unreachable, Unauthorized):
                late = f"run/{ceil(self.clock.now() + self.linger_seconds)}-ended"
                await self.replace(
                    [own] if self._commit else [], [late] * bool(self.linger_seconds)
                )

    async def _others(self, own: str) -> list[str]:
        refs = await self.github.get("git/matching-refs/{+name}", list[GitRef], name=FOLDER)
        self.names = {each.ref.removeprefix(f"refs/{FOLDER}") for each in refs}
        now = self.clock.now()
        return [name for name, end in self._times("run").items() if name != own and end > now]

    async def _create(self, name: str) -> None:
        # Only the name says anything. A workflow's token may not point a ref at other workflows.
        if not self._commit or not name.startswith("run/"):
            tip = await self.github.get("git/ref/heads/{name}", GitRef, name=self.default_branch)
            self._commit = tip.object.sha
        await self._write("POST", "git/refs", {"ref": f"refs/{FOLDER}{name}", "sha": self._commit})
        self.names.add(name)

    async def _write(self, method: str, path: str, content: object, name: str = "") -> None:
        for pause in (*READ_PAUSES, None):
            try:
                return await self.github.send(method, path, content, name=FOLDER + name)
            except Refused as refusal:
                if re.search("already exists|does not exist", refusal.message):
                    return None
                raise
            except Unreachable:
                if pause is None:
                    raise
                await asyncio.sleep(pause)
