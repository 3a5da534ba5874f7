"""`--dry-run`: the same answer, with nothing pushed and nothing stored."""

from typing import Any

import msgspec
from msgspec.structs import replace

from bot.commands.pick_line import with_category
from bot.commands.replies import answer
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.together import both
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.picks.outcomes import outcome_of, phase_refusal
from bot.picks.planning import plan, tracker_if_any
from bot.store.picks import Request

feature = Feature()


@feature.job(
    "pick.dry_run", key="dry-run:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND
)
async def dry_run(ctx: Context, *, source: int, target: str, request: dict[str, Any]) -> None:
    config, pull = await both(ctx.config(), ctx.pull(source))
    wish = replace(msgspec.convert(request, Request), draft=False)
    async with ctx.git() as repo:
        found = await plan(ctx, repo, config.picks, pull, target, wish, ctx.now())
    wish = with_category(wish, config.picks)
    outcome = await outcome_of(ctx, found, pull, target, wish, [wish.user])
    texts = [outcome.text, ctx.render("picks/outcomes:dry_run_note", unmerged=pull.is_open)]
    if outcome.state in ("open", "conflict"):
        tracker = await tracker_if_any(ctx, target)
        refusal = await phase_refusal(ctx, config, tracker, target, wish, [wish.user])
        texts += [refusal.text] if refusal else []
    if ctx.slot:
        await answer(ctx, ctx.slot, "\n\n".join(texts))
