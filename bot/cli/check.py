"""`pickwick check`: try a pick on any clone, changing nothing."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import failing_on, read_history
from bot.markdown import one_line

if TYPE_CHECKING:
    from bot.engine.results import Clean, Conflict, Prerequisite, Solution
    from bot.git.commit import Commit
    from bot.git.local import LocalRepo
    from bot.history.branch import Present

app = typer.Typer()

_LIMITS = {
    "seconds": "The search for prerequisites stopped at its limit of {} seconds.",
    "merges": "The search for prerequisites gave up after {} trial merges.",
    "length": "No chain of up to {} prerequisites was found.",
    "files": "It needs a commit that edits over {} files which differ on the branch.",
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
    """Say whether a commit picks cleanly, and what solves a conflict. Exits 1 on a conflict."""
    import json

    from bot.engine.results import Conflict
    from bot.git.errors import GitError

    with failing_on(GitError, OSError):  # A traceback would exit 1, as a conflict does.
        plan, patches = read_history(_plan(directory, revision, onto, as_json))
    answer = _as_json(plan, patches)
    typer.echo(json.dumps(answer, indent=2) if as_json else _as_text(plan, revision, onto))
    raise typer.Exit(isinstance(plan, Conflict))


async def _plan(
    directory: Path, revision: str, onto: str, with_patches: bool
) -> "tuple[Clean | Conflict | Present, dict[str, str]]":
    """With each solution's patch, by its kind."""
    from bot.engine.apply import check_commit
    from bot.engine.results import Conflict, NotInChange
    from bot.git.commit import Span
    from bot.git.diff import as_patch
    from bot.git.errors import UnknownObject
    from bot.git.local import open_local

    async with open_local(directory) as repo:
        ids = []
        for name in (revision, onto):
            if not (sha := await repo.resolve(name)):
                raise UnknownObject(f"{name!r} does not name one commit in this clone")
            ids.append(sha)
        is_release_branch = await _release_branches(repo, ids[0], onto)
        plan = await check_commit(repo, ids[0], ids[1], is_release_branch=is_release_branch)
        assert not isinstance(plan, NotInChange)
        solutions = plan.solutions if isinstance(plan, Conflict) and with_patches else ()
        return plan, {s.kind: await as_patch(repo, Span(ids[1], s.tree)) for s in solutions}


async def _release_branches(repo: "LocalRepo", source: str, onto: str) -> Callable[[str], bool]:
    """Those of the source's config, and those that are named like the target."""
    from bot.config.model import CONFIG_PATH, Config
    from bot.git.errors import UnknownObject

    config = Config()
    with suppress(UnknownObject):
        if content := await repo.file(source, CONFIG_PATH):
            from bot.config.parse import ConfigError, parse_yaml

            with suppress(ConfigError):  # That is for `pickwick config` to report.
                config = parse_yaml(content, Config)

    def shape(name: str) -> str:
        return "/" + re.sub("[0-9]+", "0", name)

    return lambda name: config.picks.is_release_branch(name) or shape(onto).endswith(shape(name))


def _as_json(plan: "Clean | Conflict | Present", patches: dict[str, str]) -> dict[str, object]:
    from bot.engine.results import Clean
    from bot.history.branch import Present

    empty: dict[str, object] = {"tree": None, "conflicts": [], "prerequisites": [], "solutions": []}
    if isinstance(plan, Clean):
        return {"status": "clean", **empty, "tree": plan.tree}
    if isinstance(plan, Present):
        commit = plan.commit.id if plan.commit else None
        return {"status": "present", **empty, "reason": plan.reason, "commit": commit}
    answer = {
        "status": "conflict",
        **empty,
        "conflicts": [each.path for each in plan.paths],
        "prerequisites": [each.commit.id for each in plan.prerequisites],
        "solutions": [_solution(s) | {"patch": patches.get(s.kind)} for s in plan.solutions],
        "on_trunk": [commit.id for commit in plan.on_trunk],
        "on_target": [commit.id for commit in plan.on_target],
    }
    if plan.limit:
        return answer | {"limit": plan.limit.limit}
    return answer | {"collision": plan.collision.id} if plan.collision else answer


def _solution(solution: "Solution") -> dict[str, object]:
    names = ("kind", "tree", "files", "additions", "deletions")
    found = {name: getattr(solution, name) for name in names}
    if altered := solution.altered:
        found |= {"left_out": altered.left_out, "difference": altered.difference}
        if reused := altered.reused:
            found |= {"branch": reused.branch, "commits": [each.id for each in reused.commits]}
    if solution.prerequisites:
        commits = [each.commit.id for each in solution.prerequisites]
        found |= {"commits": commits, "much_larger": solution.is_much_larger}
    return found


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
    for solution in plan.solutions:
        rows += ["", *_offer(solution, plan.failed, onto)]
    return "\n".join(rows if plan.solutions else [*rows, "", *_causes(plan, onto)])


def _offer(solution: "Solution", source: "Commit", onto: str) -> list[str]:
    if altered := solution.altered:
        heading, option = "Its own lines fit, and only their neighbours differ", ["--adapt"]
        if reused := altered.reused:
            people = ", ".join(person.name for person in reused.people)
            heading = f"The pick on {reused.branch}{people and f', by {people},'} applies"
            option = ["--reuse", reused.branch]
        branch = re.sub(r"^(refs/heads/|(refs/remotes/)?(origin|upstream)/)", "", onto)
        return [
            f"{one_line(heading)} {_size(solution)}.",
            *(f"  Left out: {one_line(path)}" for path in altered.left_out),
            *(f"    {_printable(row)}" for row in altered.difference.split("\n") if row),
            f"  {shlex.join(['pickwick', 'pick', source.id[:12], '--onto', branch, *option])}",
        ]
    rows = [f"  {_name(each.commit)} {_size(each)}" for each in solution.prerequisites]
    rows += ["That is much larger than the change itself."] * solution.is_much_larger
    commits = [*(each.commit for each in solution.prerequisites), source]
    mainline = " -m 1" if any(commit.is_merge for commit in commits) else ""
    command = f"git cherry-pick -x{mainline} {' '.join(commit.id[:12] for commit in commits)}"
    return ["It applies cleanly after:", *rows, "", f"With {onto} checked out:", f"  {command}"]


def _causes(plan: "Conflict", onto: str) -> list[str]:
    rows = [_LIMITS[plan.limit.limit].format(plan.limit.value)] if plan.limit else []
    if plan.collision:
        rows += [f"It conflicts with a commit that only {onto} has:", f"  {_name(plan.collision)}"]
    others = [commit for commit in plan.on_target if commit != plan.collision]
    for side, commits in (("Before it", plan.on_trunk), (f"On {onto}", others)):
        if commits:
            rows += ["", f"{side}, the same lines were edited by:"]
            rows += [f"  {_name(commit)}" for commit in commits]
    return rows


def _size(of: "Solution | Prerequisite") -> str:
    return f"(files: {of.files}, +{of.additions} -{of.deletions})"


def _printable(row: str) -> str:
    """With its indentation, and without what could steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in row.expandtabs())


def _name(commit: "Commit") -> str:
    return f"{commit.id[:12]} {one_line(commit.subject)}"
