"""`pickwick pick`: make a pick in your own clone, and finish its conflict there."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bot.cli.common import fail, failing_on, say

app = typer.Typer()

_LISTS = ("--with", "--without")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """As in a comment, `--with 1 2` has two values."""
        words: list[str] = []
        flag = ""
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in _LISTS and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


@app.command(cls=_Command)
def pick(
    source: Annotated[
        str, typer.Argument(metavar="[REV|PR]", help="A commit, or a PR's number or address.")
    ] = "",
    onto: Annotated[str, typer.Option(metavar="BRANCH", help="The release branch.")] = "",
    category: Annotated[
        str,
        typer.Option(
            "-c", "--category", "--classification", metavar="NAME", help="Why the release needs it."
        ),
    ] = "",
    fixes: Annotated[
        str, typer.Option(metavar="ISSUE", help="The issue that it fixes, or a few words.")
    ] = "",
    adapt: Annotated[
        bool, typer.Option("--adapt", help="On a conflict, fit its lines in among the branch's.")
    ] = False,
    reuse: Annotated[
        str, typer.Option(metavar="BRANCH", help="On a conflict, use this branch's pick.")
    ] = "",
    with_: Annotated[
        list[str] | None, typer.Option("--with", metavar="REV|PR…", help="Pick these first.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="PATH…", help="Leave out these files or folders.")
    ] = None,
    commit: Annotated[
        str, typer.Option(metavar="SHA", help="What the PR landed as, where that is in doubt.")
    ] = "",
    allow_reverted: Annotated[
        bool, typer.Option("--allow-reverted", help="Pick it even if the trunk has undone it.")
    ] = False,
    remote: Annotated[
        str, typer.Option(metavar="NAME", help="The project's remote: upstream, or else origin.")
    ] = "",
    trunk: Annotated[
        str, typer.Option(metavar="BRANCH", help="The trunk, in place of the config's.")
    ] = "",
    no_fetch: Annotated[
        bool, typer.Option("--no-fetch", help="Use the branches as they were last fetched.")
    ] = False,
    resumes: Annotated[
        bool, typer.Option("--continue", help="Commit, and with a token push and open the PR.")
    ] = False,
    aborts: Annotated[bool, typer.Option("--abort", help="Drop the pick and its branch.")] = False,
    directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The clone.")] = Path(),
) -> None:
    """Pick a change onto a new branch in your clone. Exits 1 while a conflict is left.

    Takes a token from GH_TOKEN or GITHUB_TOKEN, if there is one.
    """
    starts = any(
        [source, onto, adapt, reuse, with_, without, commit, allow_reverted, remote, trunk]
    )
    if starts + resumes + aborts > 1:
        fail("--abort takes no other arguments, and --continue takes only -c and --fixes")
    if not (resumes or aborts or (source and onto)):
        fail("name the change and the branch, as in: pickwick pick 12 --onto release/1.0")

    import asyncio

    from bot.clone.checkout import Checkout, Stop
    from bot.clone.finish import abort, resume
    from bot.clone.remotes import Site
    from bot.clone.start import Order, start
    from bot.git.errors import GitError
    from bot.jobs.model import Permanent, RetryAfter, Transient
    from bot.settings import SettingsError

    with failing_on(Stop, GitError, SettingsError, Permanent, OSError):
        checkout = Checkout(directory)
        if aborts:
            return abort(checkout, say)
        site = Site.of(os.environ)
        order = Order(
            source=source,
            onto=onto,
            category=category,
            fixes=fixes,
            with_=[each for typed in with_ or () for each in typed.split(",") if each.strip()],
            without=without or (),
            adapt=adapt,
            reuse=reuse,
            commit=commit,
            allow_reverted=allow_reverted,
            remote=remote,
            trunk=trunk,
            may_fetch=not no_fetch,
        )
        try:
            is_done = asyncio.run(
                resume(checkout, site, category, fixes, say)
                if resumes
                else start(checkout, site, order, say)
            )
        except RetryAfter as error:
            fail(f"{error}. Run the same command again in {error.seconds:.0f} seconds")
        except Transient as error:
            fail(f"{error}. Run the same command again")
    raise typer.Exit(not is_done)
