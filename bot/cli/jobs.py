"""`pickwick jobs`: see what waits or has failed, and try it again."""

import asyncio
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bot.cli.common import EnvFile, environment, fail, failing_on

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

    typer.echo(_query(env_file, lambda connection: report.listing(connection, state, limit)))


@jobs.command()
def show(
    job: Annotated[int, typer.Argument(min=1, max=_LARGEST_ID)], env_file: EnvFile = None
) -> None:
    """Show all that is stored of one job."""
    from bot.jobs import report

    details = _query(env_file, lambda connection: report.details(connection, job))
    typer.echo(details or fail(f"there is no job {job}. Old jobs are pruned.", 1))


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
    revived = _query(env_file, lambda connection: ledger.revive(connection, ids or None))
    for job in revived:
        typer.echo(f"Job {job} will run again.")
    if others := sorted(set(ids or ()) - set(revived)):
        fail(f"not a failed job: {', '.join(map(str, others))}. See: pickwick jobs list", 1)
    if not revived:
        typer.echo("No job has failed.")


def _query(env_file: Path | None, work: "Callable[[sa.Connection], T]") -> T:
    from bot.clock import Clock
    from bot.settings import SettingsError, load_storage
    from bot.store.database import DatabaseUnavailable, open_database

    async def run() -> T:
        storage = load_storage(environment(env_file))
        # Opening would make an empty one, and "no jobs" would then be a wrong answer.
        if storage.sqlite_file and not storage.sqlite_file.exists():
            fail(f"{storage.sqlite_file} does not exist. Set the server's DATA_DIR or DATABASE_URL")
        database = await open_database(storage, Clock())
        try:
            return await database.run(work)
        finally:
            await database.close()

    with failing_on(SettingsError, DatabaseUnavailable):
        return asyncio.run(run())
