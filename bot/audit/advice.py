"""Commands for the bot that the release's phase admits as they stand."""

from collections.abc import Iterable

from msgspec.structs import replace

from bot.commands.pick_line import SuggestedFix, pick_command
from bot.domain.requests import Request
from bot.runtime.context import Context
from bot.tracker.answers import line_on
from bot.tracker.issues import Tracker
from bot.tracker.phase import phase_of


async def asking(
    ctx: Context, request: Request, branch: str, pull: int, description: str = ""
) -> SuggestedFix:
    request = (await phase_of(ctx, branch)).admitting(request, description)
    return SuggestedFix(pick_command(request, branch), pull, request, branch)


async def at_once(
    ctx: Context, tracker: Tracker, branch: str, fixes: Iterable[SuggestedFix]
) -> str:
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
    request = Request("", category, exception=exception)
    return await line_on(ctx, tracker, branch, sorted(plain), request)


def _is_plain(request: Request) -> bool:
    return replace(request, user="", category="", trusted=True, exception=False) == Request("")
