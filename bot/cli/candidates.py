"""`pickwick candidates`: the trunk's bug fixes that a release branch could use, from any clone."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.common import failing_on

app = typer.Typer()


@app.command()
def candidates(
    branch: Annotated[str, typer.Argument(metavar="BRANCH", help="The release branch.")],
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
    trunk: Annotated[
        str | None,
        typer.Option(metavar="BRANCH", help="The trunk, in place of the config's."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the trunk's bug fixes and follow-ups that a branch could use."""
    import asyncio
    import json

    from bot.audit import candidates as report
    from bot.git.errors import GitError

    with failing_on(GitError):
        found = asyncio.run(report.candidates_in_clone(directory, branch, trunk))
    typer.echo(json.dumps(report.as_json(found), indent=2) if as_json else report.as_text(found))
