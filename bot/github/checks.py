"""The bot's check runs: one per name and commit, written only when the result changes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, TypeVar, cast

import msgspec

from bot.clock import Clock
from bot.github import markers
from bot.github.client import GitHub
from bot.github.errors import Refused
from bot.github.events import CheckRef
from bot.github.models import Created
from bot.github.writes import PendingWrite, Post
from bot.store.records import Records

T = TypeVar("T")
Conclusion = Literal["success", "neutral", "failure"]

MAX_SUMMARY_BYTES = 65_000
_MAX_SHARERS = 20


class Button(msgspec.Struct, frozen=True):
    label: str
    description: str
    identifier: str


@dataclass(frozen=True)
class CheckResult:
    conclusion: Conclusion
    title: str
    summary: str
    buttons: tuple[Button, ...] = ()

    def digest(self) -> str:
        return markers.digest(msgspec.json.encode(self).decode())


class _Output(msgspec.Struct):
    title: str | None = None
    summary: str | None = None


class _Reported(msgspec.Struct):
    id: int
    conclusion: str | None = None
    output: _Output = msgspec.field(default_factory=_Output)


class _Reports(msgspec.Struct):
    check_runs: list[_Reported]


class _Runs(msgspec.Struct):
    check_runs: list[CheckRef]


@dataclass(frozen=True)
class Checks:
    """Jobs that report one name on one commit must share a key."""

    github: GitHub
    records: Records
    clock: Clock
    # The index is, so GitHub is asked what an earlier run has reported.
    is_temporary: bool = False

    async def report(
        self,
        sha: str,
        name: str,
        result: CheckResult,
        *,
        number: int = 0,
        sharers: Iterable[int] = (),
        rerun: bool = False,
    ) -> None:
        """`number` comes back with a click on Re-run, which names no PR if that is a fork's.

        `sharers` are the other PRs with this head, which `pulls_on` gives back too.
        """
        wanted = result.digest()
        pending = await self._pending(sha, name)
        if not rerun and await self.stands(sha, name, result):
            return
        pending.wait_out(unless=wanted)
        summary = result.summary.encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore")
        content = {
            "name": name,
            "head_sha": sha,
            "external_id": " ".join(map(str, [number, *islice(sharers, _MAX_SHARERS)])),
            "status": "completed",
            "conclusion": result.conclusion,
            "output": {"title": result.title, "summary": summary},
            "actions": result.buttons,
        }
        async with pending.writing(wanted):
            # The newest run of a name is the one that counts, so there is none to look up.
            run = await self.github.write("POST", "check-runs", content, Created)
        await pending.save(Post(run.id, "", wanted))

    async def stands(self, sha: str, name: str, result: CheckResult) -> bool:
        pending = await self._pending(sha, name)
        if not pending.is_known and (earlier := await self.from_earlier_run(sha, name)):
            is_same = earlier.digest() == replace(result, buttons=()).digest()
            await pending.save(Post(digest=(result if is_same else earlier).digest()))
        return pending.is_done(result.digest())

    async def from_earlier_run(self, sha: str, name: str) -> CheckResult | None:
        """What GitHub shows, if the index is temporary."""
        found = await self._runs(sha, name, "latest", _Reports) if self.is_temporary else None
        if not (found and found.check_runs):
            return None
        run = max(found.check_runs, key=lambda each: each.id)
        conclusion = cast(Conclusion, run.conclusion)
        return CheckResult(conclusion, run.output.title or "", run.output.summary or "")

    async def exists(self, sha: str, name: str) -> bool:
        """GitHub is asked once, if the index has no word of it."""
        pending = await self._pending(sha, name)
        if pending.is_known:
            return pending.post != Post()
        if not (found := await self.pulls_on(sha, name)):
            await pending.save(Post())
        return bool(found)

    async def pulls_on(self, sha: str, name: str) -> set[int]:
        """The PRs that our runs on a commit were made for. Another App can add false ones."""
        found = await self._runs(sha, name, "all", _Runs) or _Runs([])
        return {number for run in found.check_runs for number in run.numbers[: _MAX_SHARERS + 1]}

    async def _runs(self, sha: str, name: str, which: str, shape: type[T]) -> T | None:
        path = "commits/{sha}/check-runs?filter={which}&per_page=100{&check_name}"
        try:
            return await self.github.get(path, shape, sha=sha, which=which, check_name=name)
        except Refused as refusal:
            if refusal.status not in (404, 422):
                raise
            return None

    async def _pending(self, sha: str, name: str) -> PendingWrite:
        return await PendingWrite.load(self.records, self.clock, f"check:{sha}:{name}")
