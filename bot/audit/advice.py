"""Commands for the bot that the release's phase admits as they stand."""

from collections.abc import Iterable

from msgspec.structs import replace

from bot.audit.findings import category_or_first
from bot.commands.pick_line import SuggestedFix, many_command, pick_command
from bot.domain.picks import Request
from bot.runtime.context import Context
from bot.tracker.phase import phase_of

# As many as one command takes.
MAX_AT_ONCE = 20


async def asking(ctx: Context, request: Request, branch: str, pull: int) -> SuggestedFix:
    request = await _admitted(ctx, request, branch)
    return SuggestedFix(pick_command(request, branch), pull, request, branch)


async def at_once(ctx: Context, branch: str, fixes: Iterable[SuggestedFix]) -> str:
    """For the tracker, in place of plain picks onto its branch. Empty for fewer than two."""
    plain = {
        fix.pull: fix.request.category
        for fix in fixes
        if fix.pull and fix.request and fix.target == branch and _is_plain(fix.request)
    }
    if len(plain) < 2:
        return ""
    category, *others = set(plain.values())
    if others:
        category = category_or_first("critical", (await ctx.config()).picks)
    request = await _admitted(ctx, Request("", category), branch)
    return many_command(sorted(plain)[:MAX_AT_ONCE], request)


def _is_plain(request: Request) -> bool:
    return replace(request, user="", category="", trusted=True, exception=False) == Request("")


async def _admitted(ctx: Context, request: Request, branch: str) -> Request:
    return (await phase_of(ctx, branch)).admitting(request)
