"""The real server against the sandbox, in one process: the demo's stage, and the tests'."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from bot.jobs.local import LocalRunner
from bot.sandbox.server import Sandbox
from bot.server.app import Server, running
from bot.settings import load_settings

LAG_SECONDS = 1


def sandbox_environment(github: Sandbox, data_dir: Path) -> dict[str, str]:
    """What points a server at a sandbox, and keeps it on loopback."""
    return {
        "GH_APP_ID": str(github.app_id),
        "GH_PRIVATE_KEY": github.private_key,
        "GH_SECRET": github.secret,
        "GH_API_URL": github.api_url,
        "HOST": "127.0.0.1",
        "PORT": "0",
        "DATA_DIR": str(data_dir),
    }


class Stage:
    server: Server

    def __init__(self, github: Sandbox, data_dir: Path) -> None:
        self.github = github
        self.data_dir = data_dir
        self.clock = github.clock
        github.lag = LAG_SECONDS
        self._stack = AsyncExitStack()

    async def start(self, environment: Mapping[str, str] | None = None) -> None:
        # A real start takes longer than the lag.
        self._let_github_catch_up()
        variables = sandbox_environment(self.github, self.data_dir)
        # Their timers run on the real clock. The stage starts them by hand.
        variables |= {"CATCH_UP_SECONDS": "0", "SWEEP_SECONDS": "0"}
        settings = load_settings({**variables, **(environment or {})})
        self.server = await self._stack.enter_async_context(
            running(settings, self.clock, drain_seconds=0)
        )
        self.github.webhook_url = f"http://127.0.0.1:{self.server.port}/webhook"

    async def stop(self) -> None:
        """Running jobs are cut off where they are, as in a crash."""
        await self._stack.aclose()

    def _let_github_catch_up(self) -> None:
        self.clock.skip(self.github.caught_up_at - self.clock.now())

    async def _idle(self) -> float | None:
        """Wait until no job is due. Returns the seconds until one is, if any waits."""
        if not isinstance(self.server.runner, LocalRunner):
            raise TypeError("only SQLite's runner can tell when it is idle")
        return await self.server.runner.idle()

    async def settle(self, seconds: float = 60) -> None:
        """Return once nothing is left to do for `seconds`, skipping the clock over each wait.

        By then the API has caught up with every change.
        """
        while True:
            seen = len(self.github.webhooks.log), len(self.github.calls)
            await self.github.delivered()
            wait = await self._idle()
            await self.github.delivered()
            if seen != (len(self.github.webhooks.log), len(self.github.calls)):
                continue
            if wait is None or wait > seconds:
                self._let_github_catch_up()
                return
            if wait > 0:
                # A write that is to land late must do so before its time is skipped.
                await self.github.landed()
                self.clock.skip(wait)
                seconds -= wait
