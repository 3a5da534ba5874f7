"""`pickwick selftest`."""

import asyncio
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import EnvFile, environment, fail, failing_on, repository_name

if TYPE_CHECKING:
    from bot.admin.report import Report
    from bot.admin.selftest.plan import Plan
    from bot.settings import Access

app = typer.Typer()

_INTERRUPTED = 130
_ANNOUNCEMENT = """\
As {plan.user}, this will make in {plan.repo.html_url}:
  - the branches {plan.branches.source}, {plan.branches.target} and {plan.name}-*
  - three PRs with comments, a tracker issue, and the label `{plan.label}`
The bot will add a PR. This starts any workflows that the repository has, and notifies its watchers.
{plan.config.trunk} is not changed. At the end all is removed, except what GitHub cannot delete."""


@app.command()
def selftest(
    repository: Annotated[str, typer.Argument(metavar="OWNER/REPO", help="A scratch repository.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for each answer.")
    ] = 120,
    env_file: EnvFile = None,
) -> None:
    """Play the main story through the running deployment. Takes your token from GH_TOKEN."""
    name, variables = repository_name(repository), environment(env_file)

    from bot.admin.report import Report
    from bot.admin.selftest.plan import Unfit
    from bot.jobs.model import Permanent, RetryAfter, Transient
    from bot.settings import SettingsError, load_access

    with failing_on(SettingsError, Unfit, Permanent, RetryAfter, Transient):
        access = load_access(variables, as_app=False)
        plan = asyncio.run(_plan(access, name))
    typer.echo(_ANNOUNCEMENT.format(plan=plan))
    if not yes:
        typer.confirm("Go on?", abort=True)
    typer.echo()
    report = Report(typer.echo)
    try:
        was_stopped = asyncio.run(_play(report, access, plan, timeout))
    except KeyboardInterrupt:
        fail("the clean-up was stopped. Remove what is listed above by hand", _INTERRUPTED)
    if was_stopped:
        fail("stopped before the end", _INTERRUPTED)
    typer.echo(f"\nPassed: {report.grades['pass']}. Failed: {report.grades['FAIL']}.")
    raise typer.Exit(bool(report.grades["FAIL"]))


async def _plan(access: "Access", name: str) -> "Plan":
    from bot.admin.selftest.plan import make_plan
    from bot.github.credentials import connect

    async with connect(access) as account:
        return await make_plan(account, name)


async def _play(report: "Report", access: "Access", plan: "Plan", seconds: int) -> bool:
    """True if a signal stopped it."""
    from bot.admin.selftest import run
    from bot.admin.selftest.waiting import Waiter
    from bot.clock import Clock
    from bot.github.credentials import connect

    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        stop.set()
        # A second Ctrl-C ends the clean-up too.
        loop.remove_signal_handler(signal.SIGINT)
        typer.echo("\nStopping, and removing what was made. This can take a minute.", err=True)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, on_signal)
    async with connect(access) as account:
        await run(report, account.client(plan.repo), plan, Waiter(Clock(), seconds), stop)
    return stop.is_set()
