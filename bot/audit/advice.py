"""Commands for the bot that the release's phase admits as they stand."""

from collections.abc import Iterable

from msgspec.structs import replace

from bot.commands.pick_line import SuggestedFix, many_command, pick_command
from bot.domain.picks import Request
from bot.runtime.context import Context
from bot.tracker.phase import phase_of


async def asking(
    ctx: Context, request: Request, branch: str, pull: int, description: str = ""
) -> SuggestedFix:
    request = (await phase_of(ctx, branch)).admitting(request, description)
    return SuggestedFix(pick_command(request, branch), pull, request, branch)


def at_once(branch: str, fixes: Iterable[SuggestedFix]) -> str:
    """For the tracker, in place of plain picks onto its branch. Empty for fewer than two."""
    plain = {
        fix.pull: fix.request
        for fix in fixes
        if fix.pull and fix.request and fix.target == branch and _is_plain(fix.request)
    }
    if len(plain) < 2:
        return ""
    # Whatever the phase admits of each, it admits of all under the category of any.
    categories = [request.category for request in plain.values()]
    category = "critical" if "critical" in categories else categories[0]
    exception = any(request.exception for request in plain.values())
    return many_command(sorted(plain), Request("", category, exception=exception))


def _is_plain(request: Request) -> bool:
    return replace(request, user="", category="", trusted=True, exception=False) == Request("")
