"""The three ways to ask for something: a comment to the server, the Action, the command line."""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.processes import ROOT, pickwick, run
from benchmarks.report import WrongAnswer
from benchmarks.server import NO_BUDGET, serving
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox

_ANSWER_SECONDS = 300


@dataclass(frozen=True)
class Scene:
    repo: Repo
    # True for the right answer. It gets what the bot has newly said on the thread, or has printed.
    is_right: Callable[[str], object]
    thread: Issue | None = None
    # A comment on the thread, or another act.
    act: str | Callable[[], object] = ""
    # For the command line, in a clone, with `&&` between them.
    commands: str = ""
    # No event tells of the act.
    needs_sweep: bool = False

    def begin(self) -> Callable[[], str]:
        """Act, and give a function for what has been said since."""
        old = {c.id: c.body for c in self.thread.bot_comments} if self.thread else {}
        if callable(self.act):
            self.act()
        elif self.thread:
            self.thread.comment(self.act)
        return lambda: "\n".join(
            comment.body
            for comment in (self.thread.bot_comments if self.thread else ())
            if comment.body != old.get(comment.id)
        )

    async def answered(self, said: Callable[[], str], seconds: float = _ANSWER_SECONDS) -> float:
        try:
            await self.repo.gh.until(lambda: self.is_right(said()), timeout=seconds)
        except TimeoutError:
            raise WrongAnswer(f"{self.act or self.commands} ended with: {said()[:1500]}") from None
        return time.monotonic()


# Gives the seconds until the right answer showed. It returns once all work has ended.
Ask = Callable[[Scene], Awaitable[float]]


async def _until_done(scene: Scene, said: Callable[[], str], work: Awaitable[object]) -> float:
    """When the right answer showed. Once the work has ended, it can no longer come."""
    watching = asyncio.ensure_future(scene.answered(said))
    try:
        await work
        return watching.result() if watching.done() else await scene.answered(said, 0)
    finally:
        watching.cancel()


@asynccontextmanager
async def server(gh: Sandbox, scenes: Sequence[Scene]) -> AsyncIterator[Ask]:
    """It runs throughout, so its cache is warm after the first scene. A sweep is its first."""

    def install(scene: Scene) -> Callable[[], str]:
        with gh.silent():
            scene.repo.install()
        return scene.begin()

    def sweep_start() -> float | None:
        return next((call.start for call in gh.calls if call.path == "/app/installations"), None)

    missed = [install(scene) for scene in scenes if scene.needs_sweep]
    async with serving(gh, ("benchmarks.unpaced", "serve")) as running:

        async def settle() -> None:
            await running.settle(within=1, seconds=_ANSWER_SECONDS)

        async def ask(scene: Scene) -> float:
            if scene.needs_sweep:
                end = await scene.answered(missed[0])
                await settle()
                return end - swept_at
            start, said = (
                time.monotonic(),
                scene.begin() if scene.repo.installation else install(scene),
            )
            return await _until_done(scene, said, settle()) - start

        swept_at = await gh.until(sweep_start, _ANSWER_SECONDS)
        if not missed:
            await settle()
        yield ask


@asynccontextmanager
async def action(gh: Sandbox, _: Sequence[Scene]) -> AsyncIterator[Ask]:
    """Each run is a new process, with no cache. Its install is not timed."""
    gh.actions.enabled = gh.actions.may_open_pulls = True

    async def work() -> None:
        while gh.actions.pending:
            # As with an App's token, it may push a branch whose workflow files are older.
            job = replace(gh.actions.pending.popleft(), job={"permissions": gh.permissions})
            # A real run starts too late to have to wait for the last one.
            for ref in [ref for ref in job.repo.store.refs if ref.endswith("-ended")]:
                job.repo.store.set_ref(ref, "0" * 40)
            with gh.actions.runner(job, gh.root / f"runner-{job.id}") as variables:
                gh.limits.primaries.clear()
                command = (sys.executable, "-m", "benchmarks.unpaced", "event")
                await run(*command, cwd=ROOT, **variables, **NO_BUDGET)

    async def ask(scene: Scene) -> float:
        said = scene.begin()
        if scene.needs_sweep:
            gh.actions.schedule(scene.repo)
        start = time.monotonic()
        return await _until_done(scene, said, work()) - start

    yield ask


@asynccontextmanager
async def command_line(gh: Sandbox, scenes: Sequence[Scene]) -> AsyncIterator[Ask]:
    """In a clone with a work tree, and with a token."""
    variables = {"GH_TOKEN": gh.user_token("maintainer"), "GH_API_URL": gh.api_url}
    clones = {scene.repo: Path(tempfile.mkdtemp(dir=gh.root)) for scene in scenes}
    for repo, clone in clones.items():
        identity = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
        await run("git", "clone", "-q", "--shared", *identity, repo.path, clone)
        await run("git", "remote", "set-url", "origin", repo.clone_url, cwd=clone)

    async def ask(scene: Scene) -> float:
        start, printed = time.monotonic(), ""
        for line in scene.commands.split("&&"):
            printed += await pickwick(ROOT, *line.split(), "-C", clones[scene.repo], **variables)
        return await scene.answered(lambda: printed, 0) - start

    yield ask
