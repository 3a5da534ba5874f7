"""The command line's table of contents."""

from typing import Annotated

import typer

from bot.cli import audit, check, config, demo, doctor, jobs, notes, serve, setup

app = typer.Typer(
    help="Release-notes labels, exact cherry-picks and a live tracker for release branches.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's tracebacks can print local variables, and those hold keys and tokens.
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"pickwick {version('pickwick')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


for module in (serve, demo, setup, doctor, jobs, check, audit, notes, config):
    app.add_typer(module.app)
