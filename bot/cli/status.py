"""`pickwick status`: which release branches and tags have a change, in any clone."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import failing_on, read_history
from bot.markdown import one_line

if TYPE_CHECKING:
    from bot.domain.clones import Clone
    from bot.tracker.status import Status

app = typer.Typer()

_WHICH = "The key picks.branches in .github/pickwick.yml says which branches those are."


@app.command()
def status(
    change: Annotated[str, typer.Argument(metavar="REV|PR", help="A commit, or a PR's number.")],
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
    trunk: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="The trunk, in place of the config's.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List older branches too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say which release branches have a change, and the first tag of each that has it."""
    import json

    from bot.git.errors import GitError

    with failing_on(GitError, OSError):
        found, older = read_history(_read(directory, change, trunk, everything))
    typer.echo(json.dumps(_as_json(found), indent=2) if as_json else _as_text(found, older))


async def _read(
    directory: Path, typed: str, typed_trunk: str | None, everything: bool
) -> tuple["Status", int]:
    """With the count of the branches that are left out."""
    from bot.config.model import Config
    from bot.domain.clones import open_clone
    from bot.domain.releases import newest_first
    from bot.git.errors import UnknownObject
    from bot.history.sources import Landing, Project, SourceFinder
    from bot.tracker.status import recent_branches, status_of

    async def was_merged(_commit: str, _branch: str) -> bool:
        """Nothing is picked, so it needs no review."""
        return True

    async with open_clone(directory) as clone:
        trunk = await clone.trunk(typed_trunk)
        rules = (await clone.config(Config)).for_repository(clone.default_branch).picks
        releases = newest_first(n for n in clone.tips if rules.is_release_branch(n) and n != trunk)
        await clone.freshen(*releases)
        project = Project("", trunk, releases.__contains__, was_merged)
        finder = SourceFinder(clone.repo, project, clone.tips)
        landing = await finder.landing(await _commit(clone, typed, [trunk, *releases]))
        if not isinstance(landing, Landing):
            raise UnknownObject(f"neither {trunk} nor a release branch has {typed!r}. {_WHICH}")
        names = releases if everything else recent_branches(releases)
        tags = await clone.repo.tags()
        found = await status_of(finder, landing, names, tags, every_series=everything)
        return found, len(releases) - len(names) + found.left_out


async def _commit(clone: "Clone", typed: str, branches: list[str]) -> str:
    from bot.git.errors import UnknownObject
    from bot.history.landing import claims_in_clone
    from bot.history.references import number_typed

    number = number_typed(typed)
    # A revision can have a number in it, as `:/#12` has.
    if not (number and typed.isdigit()) and (sha := await clone.repo.resolve(typed)):
        return sha
    if not number:
        raise UnknownObject(f"{typed!r} does not name one commit in this clone")
    _, claims = await claims_in_clone(clone.repo, {n: clone.tips[n] for n in branches}, number)
    if claims:
        return claims[0]
    raise UnknownObject(
        f"no commit says that it landed as #{number}. Run git fetch, or give the commit:"
        " a rebased PR leaves no number"
    )


def _as_json(found: "Status") -> dict[str, object]:
    commit = found.landing.commits[-1]
    return {
        "commit": commit.id,
        "subject": commit.subject,
        "landed_on": found.landing.branch,
        "revert": found.revert and found.revert.id,
        "reland": found.reland and found.reland.id,
        **{
            key: [vars(each) | {"commit": each.commit and each.commit.id} for each in listed]
            for key, listed in (("branches", found.branches), ("without_branch", found.others))
        },
    }


def _as_text(found: "Status", older: int) -> str:
    commit = found.landing.commits[-1]
    rows = [f"{commit.id[:10]} {commit.subject}", f"It landed on {found.landing.branch}."]
    if found.revert:
        rows[-1] += f" It was reverted by {found.revert.id[:10]}."
    if found.reland:
        rows[-1] += f" It was reverted, and landed again with changes as {found.reland.id[:10]}."
    rows.append("" if found.branches else f"This clone has no release branch. {_WHICH}")
    named = {each.branch: each for each in found.branches}
    named |= {f"{each.branch} (no branch)": each for each in found.others}
    width = max(map(len, named), default=0)
    for name, each in named.items():
        tags = ", ".join(dict.fromkeys(filter(None, [each.tag, each.release])))
        sha = each.commit.id[:10] if each.commit else ""
        since = tags or ("no tag yet" if each.has_it or sha else "")
        since += f" (it had shipped in {each.shipped_in})" if each.shipped_in else ""
        rows.append(f"{name:{width}}  {each.state:9}  {sha:10}  {since}".rstrip())
    if older:
        rows += ["", f"Left out: {older} more. Add --all to list them."]
    # Subjects are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))
