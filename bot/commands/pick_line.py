"""A `cherry-pick` command for someone to copy."""

import re

from msgspec.structs import replace

from bot.commands.words import quote
from bot.config.picks import Picks
from bot.domain.picks import Request


def with_category(request: Request, rules: Picks) -> Request:
    """For a line to copy: labels and dry runs give no category, but the command needs one."""
    is_missing = rules.require_category and not request.category
    return replace(request, category="CATEGORY") if is_missing else request


def pick_command(request: Request, *targets: str) -> str:
    """The command that makes a request."""
    words = ["cherry-pick", "--onto", *map(quote, targets)]
    short = [re.sub(r"^#(?=[0-9]{1,6}$)", "", each) for each in request.prerequisites]
    for flag, values in (
        ("-c", [request.category]),
        ("--fixes", [request.fixes]),
        ("--with", short),
        ("--commit", [request.commit]),
    ):
        if any(values):
            words += [flag, *map(quote, values)]
    switches = (("--draft", request.draft), ("--exception", request.exception))
    return " ".join([*words, *(flag for flag, is_on in switches if is_on)])
