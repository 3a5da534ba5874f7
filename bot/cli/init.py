"""`pickwick init`: set a repository up, from its clone."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from bot.cli.common import fail, failing_on, say

app = typer.Typer()


@app.command()
def init(
    for_app: Annotated[
        bool, typer.Option("--app", help="Write only the config, for a server's App.")
    ] = False,
    forks: Annotated[
        Literal["relay", "sweep", "target"],
        typer.Option(
            help="How PRs from forks reach the Action: by a second workflow, by the hourly sweep,"
            " or by pull_request_target."
        ),
    ] = "relay",
    uses: Annotated[
        str, typer.Option(metavar="OWNER/REPO@REF", help="Where the workflow gets the Action.")
    ] = "",
    remote: Annotated[
        str, typer.Option(metavar="NAME", help="The project's remote: upstream, or else origin.")
    ] = "",
    no_fetch: Annotated[
        bool, typer.Option("--no-fetch", help="Ask nothing of the remote or of GitHub.")
    ] = False,
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
) -> None:
    """Write a config and the Action's workflow, with another bot's settings. Overwrites nothing.

    Reads the labels with a token from GH_TOKEN or GITHUB_TOKEN, if there is one.
    """
    if uses and not re.fullmatch(r"[\w-]+/[\w./-]+@[\w./-]+", uses):
        fail(f"--uses takes OWNER/REPO@REF, and {uses!r} is not of that form")

    import asyncio

    from bot.clone.checkout import Checkout, Stop
    from bot.clone.remotes import Site
    from bot.git.errors import GitError
    from bot.init import run
    from bot.jobs.model import Permanent, RetryAfter, Transient
    from bot.settings import SettingsError

    with failing_on(Stop, GitError, SettingsError, Permanent, Transient, RetryAfter, OSError):
        asyncio.run(
            run.init(
                Checkout(directory),
                Site.of(os.environ),
                say,
                remote_name=remote,
                may_fetch=not no_fetch,
                forks=None if for_app else forks,
                uses=uses,
            )
        )
