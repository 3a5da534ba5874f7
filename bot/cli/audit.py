"""`pickwick audit`: look over a release branch in any clone, changing nothing."""

from pathlib import Path

import typer

from bot.cli.common import AsJson, CloneFolder, ReleaseBranch, Trunk, failing_on, read_history

app = typer.Typer()


@app.command()
def audit(
    branch: ReleaseBranch,
    directory: CloneFolder = Path(),
    trunk: Trunk = None,
    as_json: AsJson = False,
) -> None:
    """Find missed reverts, and fixes that an upgrade loses. Exits 1 if there are any."""
    import json

    from bot.audit import report
    from bot.audit.report import audit_clone
    from bot.git.errors import GitError

    with failing_on(GitError):
        found = read_history(audit_clone(directory, branch, trunk))
    typer.echo(json.dumps(report.as_json(found), indent=2) if as_json else report.as_text(found))
    raise typer.Exit(bool(found.to_fix))
