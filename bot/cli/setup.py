"""`pickwick setup`."""

import asyncio
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import failing_on

if TYPE_CHECKING:
    from bot.admin.manifest import AppPlan
    from bot.admin.registration import Registered

app = typer.Typer()

_NEXT_STEPS = r"""
Registered {app.slug}. Its credentials are in {file}, which only you can read.

1. Start the server with them, in one of these ways:
     pickwick serve --env-file {file}
     docker compose up --detach    (it reads pickwick.env)
     tr '\n' '\0' < {file} | xargs -0 heroku config:set > /dev/null && git push heroku HEAD:main
2. Install the App by this link, then run `pickwick doctor --env-file {file} OWNER/REPO`:
     {app.install_url}
3. Try it on a scratch repository:
     GH_TOKEN=$(gh auth token) pickwick selftest --env-file {file} OWNER/REPO"""


@app.command()
def setup(
    webhook_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where GitHub will reach the server.")
    ] = None,
    org: Annotated[
        str | None, typer.Option(metavar="NAME", help="The organisation to own the App.")
    ] = None,
    github: Annotated[
        str, typer.Option(metavar="URL", envvar="GH_API_URL", help="GitHub Enterprise's address.")
    ] = "https://github.com",
    env_file: Annotated[Path, typer.Option(help="The file to create.")] = Path("pickwick.env"),
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port; 0 for any.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Register the GitHub App, and save its credentials."""
    from bot.admin.manifest import SetupError, make_plan
    from bot.admin.registration import check_creatable

    with failing_on(SetupError):
        check_creatable(env_file)
        if webhook_url is None:
            webhook_url = typer.prompt("The server's public URL (it need not be running yet)")
            if org is None:
                question = "The organisation that owns the repositories (empty for your account)"
                org = typer.prompt(question, default="", show_default=False)
        plan = make_plan(github, webhook_url, org or "")
        registered = asyncio.run(_register(plan, env_file, port, browser))
    if not registered.github_has_secret:
        typer.echo(
            "GitHub made no webhook secret. Copy the file's GH_SECRET to the App's settings."
        )
    typer.echo(_NEXT_STEPS.format(app=registered, file=shlex.quote(str(env_file))))


async def _register(plan: "AppPlan", env_file: Path, port: int, browser: bool) -> "Registered":
    from bot.admin.registration import Registration

    registration = Registration(plan, env_file)
    async with registration.serving(port) as url:
        typer.echo(f"Open this page to register the App (Ctrl-C cancels):\n  {url}")
        if browser:
            typer.launch(url)
        return await registration.result
