"""`pickwick candidates`: the trunk's bug fixes that a release branch could use, from any clone."""

from pathlib import Path

import typer

from bot.cli.common import AsJson, CloneFolder, ReleaseBranch, Trunk, failing_on, read_history

app = typer.Typer()


@app.command()
def candidates(
    branch: ReleaseBranch,
    directory: CloneFolder = Path(),
    trunk: Trunk = None,
    as_json: AsJson = False,
) -> None:
    """List the trunk's bug fixes and follow-ups that a branch could use."""
    import json

    from bot.audit import candidate_list as report
    from bot.git.errors import GitError

    with failing_on(GitError):
        found = read_history(report.candidates_in_clone(directory, branch, trunk))
    typer.echo(json.dumps(report.as_json(found), indent=2) if as_json else report.as_text(found))
