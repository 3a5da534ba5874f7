"""Injected failures and pauses, for REST, GraphQL and git alike."""

import asyncio
import random
import re
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from bot.sandbox.errors import Json
from bot.sandbox.traffic import Call

When = Literal["before", "after", "late"]
DROP = 0  # The status that closes the connection with no reply.


@dataclass(kw_only=True)
class Trigger:
    method: str = "*"
    path: str = ""
    when: When = "before"
    times: int | None = 1
    containing: str = ""
    hits: int = 0

    def matches(self, call: Call, body: bytes) -> bool:
        if self.hits == self.times or self.method not in ("*", call.method):
            return False
        return bool(re.search(self.path, call.path)) and self.containing.encode() in body

    def clear(self) -> None:
        self.times = self.hits


@dataclass(kw_only=True)
class Fault(Trigger):
    status: int = 500
    delay: float = 0
    headers: dict[str, str] = field(default_factory=dict)
    body: Json | list[Json] | str | None = None


@dataclass(kw_only=True)
class Hold(Trigger):
    _reached: asyncio.Event = field(default_factory=asyncio.Event)
    _released: asyncio.Event = field(default_factory=asyncio.Event)

    async def reached(self, timeout: float = 120) -> None:
        await asyncio.wait_for(self._reached.wait(), timeout)

    def release(self) -> None:
        self.clear()
        self._released.set()

    async def pause(self) -> None:
        self._reached.set()
        await self._released.wait()


T = TypeVar("T", bound=Trigger)


def take(triggers: list[T], call: Call, body: bytes) -> T | None:
    trigger = next((each for each in triggers if each.matches(call, body)), None)
    if trigger:
        trigger.hits += 1
    return trigger


@dataclass
class RandomFaults:
    rate: float
    source: random.Random
    max_delay: float

    def draw(self) -> Fault | None:
        if self.source.random() >= self.rate:
            return None
        moments: list[When] = ["before", "before", "after", "after", "late"]
        when = self.source.choice(moments)
        delay = self.source.uniform(0, self.max_delay) if when == "late" else 0
        return Fault(when=when, delay=delay, status=self.source.choice([500, 502, 503, 504, DROP]))
