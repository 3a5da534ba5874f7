"""The bot's check runs: one per name and commit, written only when the verdict changes."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from bot.clock import Clock
from bot.github import markers
from bot.github.client import GitHub
from bot.github.intents import Intent, Post
from bot.github.models import Created
from bot.store.records import Records

Conclusion = Literal["success", "neutral", "failure"]

MOST_SUMMARY_BYTES = 65_000


class Button(msgspec.Struct, frozen=True):
    label: str
    description: str
    identifier: str


@dataclass(frozen=True)
class Verdict:
    conclusion: Conclusion
    title: str
    summary: str
    buttons: tuple[Button, ...] = ()

    def digest(self) -> str:
        return markers.digest(msgspec.json.encode(self).decode())


@dataclass(frozen=True)
class Checks:
    """Jobs that report one name on one commit must share a key."""

    github: GitHub
    records: Records
    clock: Clock

    async def report(
        self, sha: str, name: str, verdict: Verdict, *, number: int = 0, rerun: bool = False
    ) -> None:
        """`number` comes back with a click on Re-run, which names no PR if that is a fork's."""
        wanted = verdict.digest()
        intent = await self._intent(sha, name)
        if intent.is_done(wanted) and not rerun:
            return
        intent.wait_out(unless=wanted)
        # A repeated write leaves the first one free to land later, over a newer verdict.
        earlier = intent.post.unsure_until if intent.post.unsure == wanted else 0
        summary = verdict.summary.encode()[:MOST_SUMMARY_BYTES].decode(errors="ignore")
        content = {
            "name": name,
            "head_sha": sha,
            "external_id": str(number),
            "status": "completed",
            "conclusion": verdict.conclusion,
            "output": {"title": verdict.title, "summary": summary},
            "actions": verdict.buttons,
        }
        async with intent.writing(wanted):
            # The newest run of a name is the one that counts, so there is none to look up.
            run = await self.github.write("POST", "check-runs", content, Created)
        still_unsure = wanted if earlier > self.clock.now() else ""
        await intent.save(Post(run.id, "", wanted, still_unsure, earlier))

    async def stands(self, sha: str, name: str, verdict: Verdict) -> bool:
        return (await self._intent(sha, name)).is_done(verdict.digest())

    async def _intent(self, sha: str, name: str) -> Intent:
        return await Intent.load(self.records, self.clock, f"check:{sha}:{name}")
