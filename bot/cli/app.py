"""The command line, and the commands that only start something else."""

import re
from pathlib import Path
from typing import Annotated

import typer

from bot.cli import audit, check, jobs, notes, setup
from bot.cli.environment import EnvFile, environment, settings_errors

app = typer.Typer(
    help="Release-notes labels, exact cherry-picks and a live tracker for release branches.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's tracebacks can print local variables, and those hold keys and tokens.
    pretty_exceptions_enable=False,
)


# Also the address of the repository's page, or of its clone.
_REPOSITORY = r"(?:https?://[^/]+/|git@[^:]+:)?(\w[\w-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?"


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


@app.command()
def serve(env_file: EnvFile = None) -> None:
    """Run the GitHub App's server."""
    from bot.settings import load_settings

    with settings_errors():
        settings = load_settings(environment(env_file))

        import uvloop

        from bot.logs import configure_logs
        from bot.server import app as server

        configure_logs()
        uvloop.run(server.serve(settings))


@app.command()
def doctor(
    repository: Annotated[
        str | None, typer.Argument(metavar="[OWNER/REPO]", help="Check this repository too.")
    ] = None,
    env_file: EnvFile = None,
) -> None:
    """Check the deployment, changing nothing, and say how to fix it. Exits 1 on a failure."""
    import asyncio

    named = re.fullmatch(_REPOSITORY, (repository or "").strip(), re.ASCII)
    if repository and not named:
        raise typer.BadParameter("give the repository as OWNER/REPO, such as pytorch/executorch")
    grades = asyncio.run(_run_doctor(environment(env_file), named[1] if named else None))
    typer.echo(f"\nFailures: {grades.count('FAIL')}. Warnings: {grades.count('warn')}.")
    raise typer.Exit(int("FAIL" in grades))


async def _run_doctor(environ: dict[str, str], repository: str | None) -> list[str]:
    from bot.admin.doctor import examine

    grades: list[str] = []
    async for finding in examine(environ, repository):
        typer.echo(finding)
        grades.append(finding.grade)
    return grades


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


@app.command()
def demo() -> None:
    """Watch the real server work against a stand-in GitHub. It needs no account."""
    import asyncio
    import logging

    from bot.cli.demo import play
    from bot.logs import configure_logs

    configure_logs(logging.WARNING)
    with settings_errors():
        asyncio.run(play())


for module in (setup, jobs, check, audit, notes):
    app.add_typer(module.app)
