"""`pickwick notes`: a range's release notes, from GitHub with a personal token."""

import os
import re
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from bot.notes.draft import Drafted
    from bot.notes.model import Notes
    from bot.notes.terminal import Order

app = typer.Typer()

_REPOSITORY = re.compile(r"(?:https?://[^/]+/|git@[^:]+:)?([\w-]+/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?")
_RANGE = re.compile(r"(\S+?)\s*(?:\.{2,3}|…)\s*([^\s.]\S*)")
_NOT_WRITTEN = {
    "published": "{tag} is already published: {url}",
    "edited": "the draft of {tag} has a person's text in it: {url}",
    "too_long": "the notes are longer than GitHub allows a release to be",
}


@app.command()
def notes(
    repository: Annotated[str, typer.Argument(metavar="OWNER/REPO")],
    span: Annotated[str, typer.Argument(metavar="FROM..TO", help="Tags, branches or commits.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    draft: Annotated[
        bool, typer.Option("--draft-release", help="Write to a draft release instead.")
    ] = False,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="The draft's tag, if TO is not it.")
    ] = None,
) -> None:
    """Print release notes. Takes a token from GH_TOKEN or GITHUB_TOKEN."""
    import msgspec

    from bot.domain.releases import tag_version
    from bot.notes.model import as_markdown
    from bot.notes.terminal import Order

    name, ends = _REPOSITORY.fullmatch(repository.strip()), _RANGE.fullmatch(span.strip())
    if not name:
        _fail(f"{repository!r} is not of the form OWNER/REPO")
    if not ends:
        _fail(f"{span!r} is not of the form FROM..TO, such as v1.0.0..v1.1.0")
    if tag and not draft:
        _fail("--tag names a draft release, so it needs --draft-release")
    if draft and not tag and ("/" in ends[2] or not tag_version(ends[2])):
        _fail(f"{ends[2]!r} is no version tag: name the draft's with --tag")
    found, drafted = _fetch(Order(name[1], ends[1], ends[2], (tag or ends[2]) if draft else None))
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    elif drafted is None:
        typer.echo(as_markdown(found, mentions=True))
    if drafted is None:
        return
    if drafted.outcome != "written":
        cause = _NOT_WRITTEN[drafted.outcome].format(tag=drafted.tag, url=drafted.url)
        _fail(f"nothing was written, as {cause}", code=1)
    without = ", without the lists for triage, which do not fit" if drafted.is_shortened else ""
    typer.echo(f"The notes are in the draft {drafted.tag}{without}: {drafted.url}", err=as_json)


def _fetch(order: "Order") -> "tuple[Notes, Drafted | None]":
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from bot.git.errors import GitError
    from bot.jobs.model import Permanent, RetryAfter, Transient
    from bot.notes.terminal import fetch_notes
    from bot.settings import PUBLIC_API, parse_api_url

    tokens = (os.environ.get(name, "").strip() for name in ("GH_TOKEN", "GITHUB_TOKEN"))
    token = next(filter(None, tokens), "")
    if not re.fullmatch(r"[!-~]+", token):
        _fail(
            "set GH_TOKEN or GITHUB_TOKEN to a token, such as the one that `gh auth token` prints"
        )
    try:
        api_url = parse_api_url(os.environ.get("GH_API_URL", "").strip() or PUBLIC_API)
    except ValueError as error:
        _fail(f"GH_API_URL {error}")
    try:
        with Progress(console=Console(stderr=True)) as bar:
            task = bar.add_task("Reading history", total=None)

            def advance(done: int, total: int) -> None:
                bar.update(task, description="Reading pull requests", completed=done, total=total)

            found = asyncio.run(fetch_notes(order, api_url, token, advance))
            advance(1, 1)
            return found
    except RetryAfter as error:
        _fail(f"{error}. Try again in {error.seconds:.0f} seconds")
    except (GitError, Permanent, Transient) as error:
        _fail(str(error))


def _fail(cause: str, code: int = 2) -> NoReturn:
    typer.echo(f"Error: {cause}", err=True)
    raise typer.Exit(code)
