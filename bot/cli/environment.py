"""What the commands that read the environment share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

EnvFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Variables to add, as `setup` writes them."),
]


def environment(env_file: Path | None) -> dict[str, str]:
    """The process's own variables win over the file's."""
    from dotenv import dotenv_values

    try:
        saved = dotenv_values(env_file, interpolate=False, encoding="utf-8-sig") if env_file else {}
    except UnicodeDecodeError:
        typer.echo(f"pickwick: {env_file} is not UTF-8 text", err=True)
        raise typer.Exit(2) from None
    return {name: value for name, value in saved.items() if value} | dict(os.environ)


@contextmanager
def settings_errors() -> Iterator[None]:
    """End with one line for each variable that is missing or bad."""
    from bot.logs import redact
    from bot.settings import SettingsError

    try:
        yield
    except SettingsError as error:
        for line in redact(str(error)).splitlines():
            typer.echo(f"pickwick: {line}", err=True)
        raise typer.Exit(2) from None
