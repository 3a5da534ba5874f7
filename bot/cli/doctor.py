"""`pickwick doctor`."""

import re
from typing import Annotated

import typer

from bot.cli.environment import EnvFile, environment

app = typer.Typer()

# Also the address of the repository's page, or of its clone.
_REPOSITORY = r"(?:https?://[^/]+/|git@[^:]+:)?(\w[\w-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?"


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
    grades = asyncio.run(_report(environment(env_file), named[1] if named else None))
    typer.echo(f"\nFailures: {grades.count('FAIL')}. Warnings: {grades.count('warn')}.")
    raise typer.Exit(int("FAIL" in grades))


async def _report(environ: dict[str, str], repository: str | None) -> list[str]:
    from bot.admin.doctor import examine

    grades: list[str] = []
    async for finding in examine(environ, repository):
        typer.echo(finding)
        grades.append(finding.grade)
    return grades
