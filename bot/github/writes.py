"""Writes that are safe to repeat: each is stored first, and a lost reply is waited out."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from msgspec import Struct
from msgspec.structs import replace

from bot.clock import Clock
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.jobs.model import RetryAfter
from bot.store.records import Kind, Records

# GitHub works on a request for up to 10 s, whether or not we are there to hear the reply.
LATE_WRITE_SECONDS = 11
LOOK_AGAIN_SECONDS = 2


class Post(Struct, omit_defaults=True):
    """What we know of one thing that we keep on GitHub, such as a comment or a check run."""

    id: int | None = None
    url: str = ""
    # Of the content that GitHub is known to have.
    digest: str = ""
    # Of the content of a write whose outcome we do not know, and until when that could land.
    unsure: str = ""
    unsure_until: float = 0
    # The last write was a repeat. Until then, one of its tries could land over a newer write.
    repeated_until: float = 0

    @property
    def lands_by(self) -> float:
        """After this, no write of it can still take effect."""
        return max(self.unsure_until if self.unsure else 0, self.repeated_until)


POSTS = Kind("post", Post, keep_days=400)
# The result of each finished step.
STEPS = Kind("step", str, keep_days=2)


async def once(records: Records, key: str, step: Callable[[], Awaitable[str | None]]) -> str:
    """For a write that is harmless to repeat, but costs. A job that runs again goes on after it."""
    if (result := await records.get(STEPS, key)) is None:
        result = await step() or ""
        await records.put(STEPS, key, result)
    return result


class PendingWrite:
    """One post's record. Jobs that write the same post must share a key."""

    def __init__(self, records: Records, clock: Clock, key: str, stored: Post | None) -> None:
        self._records = records
        self._clock = clock
        self._key = key
        self.is_known = stored is not None
        self.post = stored or Post()

    @classmethod
    async def load(cls, records: Records, clock: Clock, key: str) -> "PendingWrite":
        return cls(records, clock, key, await records.get(POSTS, key))

    def is_done(self, digest: str) -> bool:
        return self.post.digest == digest and not self.post.unsure

    def wait_out(self, *, unless: str | None = None) -> None:
        """Hold back while an earlier write could still land, unless that one says the same."""
        left = self.post.lands_by - self._clock.now()
        if left > 0 and (self.post.unsure or self.post.digest) != unless:
            raise RetryAfter(
                min(left, LOOK_AGAIN_SECONDS), "GitHub may still apply an earlier write"
            )

    async def saw(self, post: Post) -> None:
        """GitHub shows this. A write of something else may still be on its way."""
        if self.post.unsure != post.digest and self.post.lands_by > self._clock.now():
            post = replace(post, unsure=self.post.unsure, unsure_until=self.post.unsure_until)
        await self.save(post)

    async def save(self, post: Post) -> None:
        until = max(post.repeated_until, self.post.repeated_until)
        self.post = replace(post, repeated_until=until if until > self._clock.now() else 0)
        await self._records.put(POSTS, self._key, self.post)

    @asynccontextmanager
    async def writing(self, digest: str) -> AsyncIterator[None]:
        """Surround the write. The caller then saves what came of it."""
        before = self.post
        is_repeat = before.lands_by > self._clock.now()
        await self.doubt(digest, is_repeat=is_repeat)
        try:
            yield
        except Unreachable:
            await self.doubt(digest, is_repeat=is_repeat)
            raise
        except (Refused, RateLimited, Unauthorized):
            await self.save(before)
            raise

    async def doubt(self, digest: str, *, is_repeat: bool = False) -> None:
        until = self._clock.now() + LATE_WRITE_SECONDS
        doubted = replace(self.post, unsure=digest, unsure_until=until)
        await self.save(replace(doubted, repeated_until=until) if is_repeat else doubted)
