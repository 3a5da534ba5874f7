"""The command line's table of contents."""

from importlib import import_module
from importlib.util import find_spec

import typer

app = typer.Typer(
    help="Release-notes labels, exact cherry-picks and a live tracker for release branches.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's tracebacks can print local variables, and those hold keys and tokens.
    pretty_exceptions_enable=False,
)


@app.callback()
def main() -> None:
    pass


for name in ("serve", "demo", "setup", "doctor", "jobs", "check", "audit", "notes", "config"):
    if find_spec(f"bot.cli.{name}"):
        app.add_typer(import_module(f"bot.cli.{name}").app)
