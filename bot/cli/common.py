"""What the commands share. They import the rest as they run, so that each starts quickly."""

import asyncio
import gc
import os
import re
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn, TypeVar

import typer

T = TypeVar("T")

EnvFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Variables to add, as `setup` writes them."),
]
ReleaseBranch = Annotated[str, typer.Argument(metavar="BRANCH", help="The release branch.")]
CloneFolder = Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")]
Trunk = Annotated[
    str | None, typer.Option(metavar="BRANCH", help="The trunk, in place of the config's.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
# Also the address of the repository's page, or of its clone.
_REPOSITORY = r"(?:https?://[^/]+/|git@[^:]+:)?(\w[\w-]*/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?"
_NETWORK = re.compile(r"(?i:(https|no)_proxy)|SSL_CERT_FILE")


def environment(env_file: Path | None) -> dict[str, str]:
    """The process's own variables win over the file's.

    Call it before aiohttp is imported, which is when that reads SSL_CERT_FILE.
    """
    from dotenv import dotenv_values

    try:
        saved = dotenv_values(env_file, interpolate=False, encoding="utf-8-sig") if env_file else {}
    except UnicodeDecodeError:
        fail(f"{env_file} is not UTF-8 text")
    variables = {name: value for name, value in saved.items() if value} | dict(os.environ)
    # Git and the libraries look for these in the process.
    os.environ.update({name: variables[name] for name in filter(_NETWORK.fullmatch, variables)})
    return variables


def repository_name(text: str) -> str:
    if named := re.fullmatch(_REPOSITORY, text.strip(), re.ASCII):
        return named[1]
    fail(f"{text!r} is not of the form OWNER/REPO, such as pytorch/executorch")


def say(text: str) -> None:
    """People's text must not drive the terminal."""
    from bot.markdown import one_line

    typer.echo("\n".join(map(one_line, text.split("\n"))))


def fail(cause: object, code: int = 2) -> NoReturn:
    from bot.logs import redact

    for line in redact(str(cause)).splitlines():
        typer.echo(f"pickwick: {line}", err=True)
    raise typer.Exit(code) from None


@contextmanager
def failing_on(*expected: type[Exception]) -> Iterator[None]:
    try:
        yield
    except expected as error:
        fail(error)


def read_history(work: Awaitable[T]) -> T:
    """`asyncio.run`, for work that reads thousands of commits."""
    results: list[T] = []

    async def run() -> None:
        # At its end, Python 3.11 makes the `repr` of a task's result, which can take seconds.
        results.append(await work)

    # It keeps nearly all that it makes, so there is nothing to collect, now or at the exit.
    gc.disable()
    try:
        asyncio.run(run())
    finally:
        gc.freeze()
        gc.enable()
    return results[0]
