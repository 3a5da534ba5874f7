"""The command line, and the commands that only start something else."""

import asyncio
import logging
from pathlib import Path
from typing import Annotated

import typer

from bot import __version__
from bot.cli import (
    audit,
    candidates,
    check,
    event,
    init,
    jobs,
    notes,
    pick,
    selftest,
    setup,
    status,
)
from bot.cli.common import EnvFile, environment, fail, failing_on, repository_name
from bot.cli.serve import run_server

app = typer.Typer(
    help="Release-notes labels, exact cherry-picks and a live tracker for release branches.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's tracebacks can print local variables, and those hold keys and tokens.
    pretty_exceptions_enable=False,
)
_JSON_SCHEMA = "https://json-schema.org/draft/2020-12/schema"


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"pickwick {__version__}")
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
    run_server(env_file)


@app.command()
def doctor(
    repository: Annotated[
        str | None, typer.Argument(metavar="[OWNER/REPO]", help="Check this repository too.")
    ] = None,
    env_file: EnvFile = None,
) -> None:
    """Check the deployment, changing nothing, and say how to fix it. Exits 1 on a failure."""
    variables = environment(env_file)

    from bot.admin.doctor import examine
    from bot.admin.report import Report

    report, name = Report(typer.echo), repository and repository_name(repository)
    asyncio.run(examine(report, variables, name))
    typer.echo(f"\nFailures: {report.grades['FAIL']}. Warnings: {report.grades['warn']}.")
    raise typer.Exit(bool(report.grades["FAIL"]))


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

    result: object = {"$schema": _JSON_SCHEMA} | msgspec.json.schema(Config)
    if not schema:
        try:
            with file.open("rb") as source:
                result = parse_yaml(source.read(MAX_BYTES + 1), Config)
        except FileNotFoundError:
            fail(f"{file}: there is no such file; the defaults apply", 1)
        except (OSError, ConfigError) as error:
            fail(f"{file}: {error.strerror if isinstance(error, OSError) else error}", 1)
    typer.echo(msgspec.json.format(msgspec.json.encode(result)))


@app.command()
def demo() -> None:
    """Watch the real server work against a stand-in GitHub. It needs no account."""

    from rich.console import Console

    from bot.cli.demo import play
    from bot.logs import configure_logs
    from bot.settings import SettingsError

    configure_logs(logging.WARNING)
    console = Console(highlight=False)
    console.width = min(console.width, 110)
    with failing_on(SettingsError):
        asyncio.run(play(console=console))


for module in (init, event, setup, selftest, jobs, check, pick, status, audit, candidates, notes):
    app.add_typer(module.app)
