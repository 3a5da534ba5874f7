"""Commands for someone to copy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bot.commands.words import quote
from bot.config.picks import Picks
from bot.domain.requests import Request
from bot.git.commit import Commit

# In one line on a tracker. Each has a row and a note in the one reply.
MAX_SOURCES = 50


class _Guess(str):
    """A category that nobody gave. It has the long flag, by which a message knows to say so."""


def with_category(request: Request, rules: Picks) -> Request:
    """For a line to copy: labels and dry runs give no category, but the command needs one."""
    is_missing = rules.require_category and not request.category
    return replace(request, category=_Guess(rules.categories[0])) if is_missing else request


def pick_command(request: Request, *targets: str, sources: Sequence[int] = ()) -> str:
    """The command that makes a request. With `sources` it is for a tracker, else for the source."""
    words = ["cherry-pick", *(f"#{number}" for number in sources)]
    words += ["--onto", *map(quote, targets)] if targets else []
    short = [re.sub(r"^#(?=[0-9]{1,6}$)", "", each) for each in request.prerequisites]
    for flag, values in (
        ("--category" if isinstance(request.category, _Guess) else "-c", [request.category]),
        ("--fixes", [request.fixes]),
        ("--with", short),
        ("--commit", [request.commit]),
        ("--reuse", [request.reuse]),
        ("--without", list(request.without)),
    ):
        if any(values):
            words += [flag, *map(quote, values)]
    switches = (
        ("--adapt", request.adapt),
        ("--draft", request.draft),
        ("--exception", request.exception),
        ("--allow-reverted", request.allow_reverted),
    )
    return " ".join([*words, *(flag for flag, is_on in switches if is_on)])


def many_command(numbers: Sequence[int], request: Request, *targets: str) -> str:
    """For a tracker, whose branch is the target if none is named. Empty without numbers."""
    return pick_command(request, *targets, sources=numbers[:MAX_SOURCES]) if numbers else ""


@dataclass(frozen=True)
class SuggestedFix:
    """A command. With a `pull`, it is for the bot, in a comment there. Else it is for a shell."""

    line: str
    pull: int | None = None
    # If it asks for a pick.
    request: Request | None = None
    target: str = ""


def git_command(verb: str, commits: Sequence[Commit]) -> SuggestedFix:
    mainline = " -m 1" if any(commit.is_merge for commit in commits) else ""
    return SuggestedFix(f"git {verb}{mainline} {' '.join(commit.id[:12] for commit in commits)}")


def pick_of(commits: Sequence[Commit], number: int, branch: str, category: str) -> SuggestedFix:
    """`number` is the PR of the last commit."""
    request = Request("", category, prerequisites=tuple(c.id[:12] for c in commits[:-1]))
    return SuggestedFix(pick_command(request, branch), number, request, branch)
