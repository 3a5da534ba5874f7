"""`pickwick jobs`: see what waits or has failed, and try it again."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from bot.cli.environment import EnvFile, environment, settings_errors

if TYPE_CHECKING:
    from collections.abc import Callable

    import sqlalchemy as sa

T = TypeVar("T")

app = typer.Typer()
jobs = typer.Typer(help="See the jobs that wait or have failed, and retry them.")
app.add_typer(jobs, name="jobs")

_LARGEST_ID = 2**63 - 1


class State(StrEnum):
    UNFINISHED = "unfinished"
    FAILED = "failed"
    DONE = "done"
    ALL = "all"


@jobs.callback(invoke_without_command=True)
def without_command(context: typer.Context, env_file: EnvFile = None) -> None:
    if context.invoked_subcommand is None:
        list_jobs(env_file=env_file)
    elif env_file:
        raise typer.BadParameter(f"put --env-file after `{context.invoked_subcommand}`")


@jobs.command("list")
def list_jobs(
    state: Annotated[State, typer.Option(help="Which jobs to list.")] = State.UNFINISHED,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many at most.")] = 50,
    env_file: EnvFile = None,
) -> None:
    """List jobs: failed ones first, then the newest."""
    from bot.jobs import report

    typer.echo(_ask(env_file, lambda connection: report.listing(connection, state, limit)))


@jobs.command()
def show(
    job: Annotated[int, typer.Argument(min=1, max=_LARGEST_ID)], env_file: EnvFile = None
) -> None:
    """Show all that is stored of one job."""
    from bot.jobs import report

    details = _ask(env_file, lambda connection: report.details(connection, job))
    typer.echo(details or _fail(f"there is no job {job}. Old jobs are pruned."))


@jobs.command()
def retry(
    ids: Annotated[list[int] | None, typer.Argument(min=1, max=_LARGEST_ID)] = None,
    every: Annotated[bool, typer.Option("--all", help="Retry every failed job.")] = False,
    env_file: EnvFile = None,
) -> None:
    """Queue failed jobs again. A running server takes them up within seconds."""
    from bot.jobs import ledger

    if bool(ids) == every:
        raise typer.BadParameter("give either job ids or --all")
    revived = _ask(env_file, lambda connection: ledger.revive(connection, ids or None))
    for job in revived:
        typer.echo(f"Job {job} will run again.")
    if others := sorted(set(ids or ()) - set(revived)):
        _fail(f"not a failed job: {', '.join(map(str, others))}. See: pickwick jobs list")
    if not revived:
        typer.echo("No job has failed.")


def _ask(env_file: Path | None, work: "Callable[[sa.Connection], T]") -> T:
    import asyncio

    import sqlalchemy as sa

    from bot.clock import Clock
    from bot.settings import SettingsError, load_storage
    from bot.store.database import Database, DatabaseUnavailable

    async def ask(url: str) -> T:
        database = await Database.open(url, Clock())
        try:
            return await database.run(work)
        finally:
            await database.close()

    with settings_errors():
        storage = load_storage(environment(env_file))
        file = sa.make_url(storage.database_url).database or ""
        # Opening would make an empty one, and "no jobs" would then be a wrong answer.
        if not storage.on_postgres and not Path(file).exists():
            raise SettingsError(f"{file} does not exist. Set the server's DATA_DIR or DATABASE_URL")
        try:
            return asyncio.run(ask(storage.database_url))
        except DatabaseUnavailable as error:
            reason = " ".join(str(error).split())
            raise SettingsError(f"the database is unavailable: {reason}") from None


def _fail(message: str) -> NoReturn:
    typer.echo(f"pickwick: {message}", err=True)
    raise typer.Exit(1)
