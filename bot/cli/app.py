"""The command line's table of contents."""

import pkgutil
from importlib import import_module

import typer

import bot.cli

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


for module in pkgutil.iter_modules(bot.cli.__path__):
    if module.name != "app" and (
        commands := getattr(import_module(f"bot.cli.{module.name}"), "app", None)
    ):
        app.add_typer(commands)
