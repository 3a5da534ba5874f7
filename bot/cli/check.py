"""`pickwick check`: try a pick on any clone, changing nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import failing_on
from bot.markdown import one_line

if TYPE_CHECKING:
    from bot.engine.results import Clean, Conflict, Remedy
    from bot.git.commit import Commit
    from bot.history.branch import Present

app = typer.Typer()

_LIMITS = {
    "seconds": "The search for prerequisites stopped at its limit of {} seconds.",
    "merges": "The search for prerequisites stopped at its limit of {} trial merges.",
    "length": "No chain of up to {} prerequisites was found.",
    "commits": "No prerequisites were found in the {} commits before it.",
    "shallow": "This clone is too shallow to search for prerequisites: git fetch --unshallow",
    "exhausted": "No earlier commits make it apply cleanly.",
}


@app.command()
def check(
    revision: Annotated[str, typer.Argument(metavar="REV", help="The commit to pick.")],
    onto: Annotated[str, typer.Option(metavar="REV", help="The branch or commit to pick it onto.")],
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say whether a commit picks cleanly, and what it needs first. Exits 1 on a conflict."""
    import asyncio
    import json

    from bot.engine.results import Conflict
    from bot.git.errors import GitError

    with failing_on(GitError, OSError):  # A traceback would exit 1, as a conflict does.
        plan = asyncio.run(_plan(directory, revision, onto))
    text = json.dumps(_as_json(plan), indent=2) if as_json else _as_text(plan, revision, onto)
    typer.echo(text)
    raise typer.Exit(isinstance(plan, Conflict))


async def _plan(directory: Path, revision: str, onto: str) -> "Clean | Conflict | Present":
    from bot.engine.apply import check_commit
    from bot.engine.results import NotInChange
    from bot.git.errors import UnknownObject
    from bot.git.local import open_local

    async with open_local(directory) as repo:
        ids = []
        for name in (revision, onto):
            if not (sha := await repo.resolve(name)):
                raise UnknownObject(f"{name!r} does not name one commit in this clone")
            ids.append(sha)
        plan = await check_commit(repo, ids[0], ids[1])
        assert not isinstance(plan, NotInChange)
        return plan


def _as_json(plan: "Clean | Conflict | Present") -> dict[str, object]:
    from bot.engine.results import Chain, Clean, Collision
    from bot.history.branch import Present

    empty: dict[str, object] = {"tree": None, "conflicts": [], "prerequisites": []}
    if isinstance(plan, Clean):
        return {"status": "clean", **empty, "tree": plan.tree}
    if isinstance(plan, Present):
        commit = plan.commit.id if plan.commit else None
        return {"status": "present", **empty, "reason": plan.reason, "commit": commit}
    answer = {"status": "conflict", **empty, "conflicts": [each.path for each in plan.paths]}
    if isinstance(plan.remedy, Chain):
        return answer | {"prerequisites": [each.commit.id for each in plan.remedy.prerequisites]}
    if isinstance(plan.remedy, Collision):
        return answer | {"collision": plan.remedy.commit.id}
    return answer | {"limit": plan.remedy.limit}


def _as_text(plan: "Clean | Conflict | Present", revision: str, onto: str) -> str:
    from bot.engine.results import Clean
    from bot.history.branch import Present

    if isinstance(plan, Clean):
        return f"Clean: {revision} applies to {onto}, giving tree {plan.tree}."
    if isinstance(plan, Present):
        where = f": {_name(plan.commit)}" if plan.commit else "."
        return f"Present: {onto} already has this change ({plan.reason}){where}"
    rows = [f"Conflict: {revision} does not apply to {onto}."]
    rows += [f"  {one_line(each.path)} ({each.kind})" for each in plan.paths]
    return "\n".join([*rows, "", *_advice(plan.remedy, plan.failed, onto)])


def _advice(remedy: "Remedy", source: "Commit", onto: str) -> list[str]:
    from bot.engine.results import Collision, NoChain

    if isinstance(remedy, NoChain):
        return [_LIMITS[remedy.limit].format(remedy.value)]
    if isinstance(remedy, Collision):
        return [f"It collides with a commit that only {onto} has:", f"  {_name(remedy.commit)}"]
    rows = [
        f"  {_name(each.commit)} (files: {each.files}, +{each.additions} -{each.deletions})"
        for each in remedy.prerequisites
    ]
    commits = [*(each.commit for each in remedy.prerequisites), source]
    mainline = " -m 1" if any(len(commit.parents) > 1 for commit in commits) else ""
    command = f"git cherry-pick -x{mainline} {' '.join(commit.id[:12] for commit in commits)}"
    return ["It applies cleanly after:", *rows, "", f"With {onto} checked out:", f"  {command}"]


def _name(commit: "Commit") -> str:
    return f"{commit.id[:12]} {one_line(commit.subject)}"
