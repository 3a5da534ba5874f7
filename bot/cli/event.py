"""`pickwick event`: the GitHub Action's one step."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def event(
    deadline: Annotated[
        str, typer.Option(metavar="SECONDS", help="The time for work, after which the run fails.")
    ] = "600",
) -> None:
    """Handle the event of a GitHub Actions run. Exits 1 if it fails or cannot finish."""
    from bot.action.__main__ import main

    raise typer.Exit(main(deadline))
