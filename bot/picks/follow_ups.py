"""What a new pick's reply says of the trunk's later fixes to it."""

from contextlib import suppress

from bot.commands.pick_line import SuggestedFix, pick_command, with_category
from bot.config.model import Config
from bot.domain.picks import Pick
from bot.domain.requests import Request
from bot.domain.suggestions import Suggestion
from bot.domain.tasks import announce_reverts
from bot.history.branch import BranchHistory
from bot.history.fixes import LaterChanges
from bot.jobs.model import Permanent
from bot.runtime.context import Context
from bot.tracker.phase import phase_of
from bot.tracker.suggestions import described, mark_told, suggest, undecided


async def follow_ups_text(ctx: Context, config: Config, pick: Pick) -> str:
    """Empty if there are none. Its PR is open by now, so this does not hold that up."""
    found: list[Suggestion] = []
    with suppress(Permanent):
        found = await undecided(ctx, pick.target, await _find(ctx, config.trunk, pick))
    if not found:
        return ""
    await mark_told(ctx, pick.target, found)
    # That job gives them to the board.
    await ctx.enqueue(announce_reverts.task(branch=pick.target, reverts=[]))
    # What let the pick in, such as an approval or its description, does not hold for these.
    request = with_category(Request("", pick.request.category, pick.request.fixes), config.picks)
    line = pick_command((await phase_of(ctx, pick.target)).admitting(request), pick.target)
    lines = [SuggestedFix(line, each.change.number) for each in found if each.change.number]
    return ctx.render(
        "tracker/suggestions:after_pick", trunk=config.trunk, found=found, lines=lines
    )


async def _find(ctx: Context, trunk: str, pick: Pick) -> list[Suggestion]:
    async with ctx.git() as repo:
        tips = await repo.tips(trunk, pick.target)
        if len(tips) < 2 or pick.commits == [tips[trunk]]:
            return []
        sides = await repo.divergence(tips[trunk], tips[pick.target], pick.target)
        history = await BranchHistory.read(repo, sides, ctx.repo.full_name)
        later = LaterChanges(history, await described(ctx, pick.target, history))
        return await suggest(ctx, history, await later.follow_ups(later.coming(pick.commits)))
