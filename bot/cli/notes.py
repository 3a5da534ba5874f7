"""`pickwick notes`: a range's release notes, from GitHub with a token, or from a clone."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import fail, failing_on, read_history, repository_name

if TYPE_CHECKING:
    from bot.notes.draft import Drafted
    from bot.notes.model import Notes
    from bot.notes.terminal import Order

app = typer.Typer()

_RANGE = re.compile(r"(\S+?)\s*(?:\.{2,3}|…)\s*([^\s.]\S*)")
_NOT_WRITTEN = {
    "published": "{tag} is already published: {url}",
    "edited": "the draft of {tag} has a person's text in it: {url}",
    "too_long": "the notes are longer than GitHub allows a release to be",
}


@app.command()
def notes(
    operands: Annotated[
        list[str],
        typer.Argument(metavar="[OWNER/REPO] FROM..TO", help="Tags, branches or commits."),
    ],
    directory: Annotated[
        Path | None, typer.Option("-C", metavar="DIR", help="A clone, in place of OWNER/REPO.")
    ] = None,
    trunk: Annotated[
        str | None,
        typer.Option(metavar="BRANCH", help="A clone's trunk, in place of the config's."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    draft: Annotated[
        bool, typer.Option("--draft-release", help="Write to a draft release instead.")
    ] = False,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="The draft's tag. By default, TO.")
    ] = None,
) -> None:
    """Print release notes. OWNER/REPO needs a token in GH_TOKEN or GITHUB_TOKEN."""
    import msgspec

    from bot.domain.tags import tag_version
    from bot.markdown import one_line
    from bot.notes.model import as_markdown
    from bot.notes.terminal import Order

    *repository, span = operands
    if repository[1:]:
        fail("give OWNER/REPO and FROM..TO, or only FROM..TO for a clone")
    name, ends = "".join(map(repository_name, repository)), _RANGE.fullmatch(span.strip())
    if not ends:
        fail(f"{span!r} is not of the form FROM..TO, such as v1.0.0..v1.1.0")
    if name and (directory or trunk):
        fail("-C and --trunk are for a clone: leave them out, or leave out OWNER/REPO")
    if draft and not name:
        fail("--draft-release writes to GitHub, so it needs OWNER/REPO and a token, not a clone")
    if tag and not draft:
        fail("--tag names a draft release, so it needs --draft-release")
    if draft and not tag and ("/" in ends[2] or not tag_version(ends[2])):
        fail(f"{ends[2]!r} is not a version tag: name the draft's tag with --tag")
    order = Order(name, ends[1], ends[2], (tag or ends[2]) if draft else None)
    found, drafted = read_history(_fetch(order) if name else _read(order, directory, trunk))
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    elif drafted is None:
        typer.echo(as_markdown(found, mentions=bool(name)))
    if drafted is None:
        return
    if drafted.outcome != "written":
        cause = _NOT_WRITTEN[drafted.outcome].format(tag=drafted.tag, url=drafted.url)
        fail(f"nothing was written, because {cause}", code=1)
    without = ", without the lists for triage, which do not fit" if drafted.is_shortened else ""
    typer.echo(f"The notes are in the draft {drafted.tag}{without}: {drafted.url}", err=as_json)
    for each in found.reverted:
        which = f"#{each.number}" if each.number else each.commit[:10]
        warning = f"the release has {which}, which the trunk has reverted by {each.revert[:10]}"
        typer.echo(one_line(f"pickwick: warning: {warning}: {each.title}"), err=True)


async def _read(order: "Order", directory: Path | None, trunk: str | None) -> "tuple[Notes, None]":
    from bot.git.errors import GitError
    from bot.jobs.model import Permanent
    from bot.notes.clone import notes_in_clone

    with failing_on(GitError, Permanent):
        return await notes_in_clone(directory or Path(), order.since, order.until, trunk), None


async def _fetch(order: "Order") -> "tuple[Notes, Drafted | None]":
    from rich.console import Console
    from rich.progress import Progress

    from bot.git.errors import GitError
    from bot.github.credentials import connect
    from bot.jobs.model import Permanent, RetryAfter, Transient
    from bot.notes.terminal import fetch_notes
    from bot.settings import SettingsError, load_access

    bar = Progress(console=Console(stderr=True))
    task = bar.add_task("Reading history", total=None)

    def advance(done: int, total: int) -> None:
        bar.update(task, description="Reading pull requests", completed=done, total=total)

    try:
        async with connect(load_access(os.environ, as_app=False)) as account:
            with bar:
                found = await fetch_notes(order, account, advance)
                advance(1, 1)
                return found
    except RetryAfter as error:
        fail(f"{error}. Try again in {error.seconds:.0f} seconds")
    except (SettingsError, GitError, Permanent, Transient) as error:
        fail(error)
