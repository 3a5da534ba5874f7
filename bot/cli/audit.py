"""`pickwick audit`: look over a release branch in any clone, changing nothing."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def audit(
    branch: Annotated[str, typer.Argument(metavar="BRANCH", help="The release branch.")],
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
    trunk: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The trunk, if not origin's default.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Find missed reverts, and fixes that a newer release lacks. Exits 1 if there are any."""
    import asyncio
    import json

    from bot.audit import report
    from bot.audit.report import audit_clone
    from bot.git.errors import GitError

    try:
        found = asyncio.run(audit_clone(directory, branch, trunk))
    except GitError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo(json.dumps(report.as_json(found), indent=2) if as_json else report.as_text(found))
    raise typer.Exit(bool(found.to_fix))
