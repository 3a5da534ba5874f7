"""`pickwick event`: the GitHub Action's one step."""

import gc
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.common import failing_on

app = typer.Typer()


@app.command()
def event(
    deadline: Annotated[
        int, typer.Option(min=1, max=21_600, help="Seconds of work, after which the run fails.")
    ] = 600,
) -> None:
    """Handle the event of a GitHub Actions run. Exits 1 if it fails or cannot finish."""
    # Most of a run is its imports, which leave nothing to collect.
    gc.disable()
    import asyncio

    from bot.action.run import handle_event
    from bot.clock import Clock
    from bot.logs import configure_logs
    from bot.settings import SettingsError

    gc.freeze()
    gc.enable()
    configure_logs()
    # A cancelled run gets SIGINT and then SIGTERM. At either, it ends its turn.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with failing_on(SettingsError):
        report = asyncio.run(handle_event(os.environ, Clock(), deadline))
    summary = report.summary()
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(f"{summary}\n")
    else:
        typer.echo(summary)
    if not report.is_success:
        # The runner takes commands from the log, so no text from GitHub goes into this line.
        outcome = "could not finish" if report.hindrances else "failed"
        typer.echo(f"::error::Pickwick {outcome}. The job's summary says why, and what to do.")
        raise typer.Exit(1)
