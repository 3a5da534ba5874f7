"""`pickwick config`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def config(
    file: Annotated[Path, typer.Argument(help="The file to check.")] = Path(".github/pickwick.yml"),
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema instead.")
    ] = False,
) -> None:
    """Check a config file, and print what it comes to."""
    import msgspec

    from bot.config.model import Config
    from bot.config.parse import MAX_BYTES, ConfigError, parse_yaml

    result: object
    if schema:
        result = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(
            Config
        )
    else:
        try:
            with file.open("rb") as source:
                result = parse_yaml(source.read(MAX_BYTES + 1), Config)
        except (OSError, ConfigError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            if isinstance(error, FileNotFoundError):
                cause = "there is no such file; the defaults apply"
            typer.echo(f"pickwick: {file}: {cause}", err=True)
            raise typer.Exit(1) from None
    typer.echo(msgspec.json.format(msgspec.json.encode(result)))
