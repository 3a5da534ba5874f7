"""Several requests in one line on a tracker: one pick each, in the order that they landed."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from bot.commands import reconcile, replies
from bot.commands.context import CommandSource
from bot.concurrency import both
from bot.domain.pick_notes import Note
from bot.domain.picks import Pick
from bot.domain.requests import PendingRequest, Request
from bot.github.limits import Priority
from bot.github.models import seconds
from bot.github.pulls import PullFacts, PullLookup
from bot.history import references
from bot.jobs.model import Lane
from bot.picks.overtaken import overtaken
from bot.picks.own_pull import Record
from bot.picks.run import dry_run, run
from bot.runtime.context import Context
from bot.runtime.router import Router

router = Router()


@router.job("pick.many", key="many:{target}", lane=Lane.GIT, priority=Priority.COMMAND)
async def request_many(
    ctx: Context,
    *,
    target: str,
    numbers: Sequence[int],
    origin: dict[str, Any],
    request: dict[str, Any],
    at: float,
    is_dry_run: bool,
    is_repeat: bool = False,
) -> None:
    assert ctx.reply_to
    asked, said = msgspec.convert(request, Request), msgspec.convert(origin, CommandSource)
    pulls, _ = await both(
        PullLookup(ctx.github, ctx.repo.full_name).by_number(numbers),
        # They may have requests and decisions that are older than the database.
        reconcile.restore(ctx, *numbers),
    )
    part = f"{'dry-run' if is_dry_run else 'pick'}:{target}"
    ordered = []
    for number in await _in_landing_order(ctx, pulls.values(), target):
        noted = await replies.forwarded_note(ctx, ctx.reply_to, number, part, Note)
        if not (noted and _has_answered(ctx, noted, said, at, is_repeat=is_repeat)):
            ordered.append(number)
    targets = [await replies.forward(ctx, ctx.reply_to, number, part) for number in ordered]
    for reply_to in targets:
        source = reply_to.number
        if is_dry_run:
            task = dry_run.task(source=source, target=target, request=request)
            await ctx.enqueue(task.answering(reply_to))
        elif text := await overtaken(ctx, said, source, asked, target):
            await replies.answer(ctx, reply_to, text)
        else:
            record = Record(ctx, Pick(source, target, asked, requested_at=at))
            await record.apply(Pick.requested, PendingRequest(asked, reply_to, at))
    if ordered and not is_dry_run:
        await ctx.enqueue(run.task(source=ordered[0], target=target, then=ordered[1:]))
    unknown = [number for number in numbers if number not in pulls]
    text = ctx.render("picks/refusals:not_pulls", numbers=unknown) if unknown else ""
    await replies.answer(ctx, ctx.reply_to, text)


def _has_answered(
    ctx: Context, noted: Note, said: CommandSource, at: float, *, is_repeat: bool
) -> bool:
    """Whether the note is from an earlier run of this line. Its request may have ended since."""
    if is_repeat:
        return True
    # A half-done command runs again too. Its marker does not say which of its lines were done.
    written_at = seconds(said.updated_at or said.said_at)
    return not said.is_edit and written_at <= noted.at < ctx.services.started_at <= at


async def _in_landing_order(ctx: Context, pulls: Collection[PullFacts], target: str) -> list[int]:
    """Those that have not landed since the cut come last. It decides nothing but the order."""
    trunk = await ctx.trunk()
    async with ctx.git() as repo:
        tips = await repo.tips(trunk, target)
        sides = await repo.divergence(tips[trunk], tips[target], target) if target in tips else None
    place: dict[int | str, int] = {}
    for index, commit in enumerate(sides.trunk_only if sides else ()):
        numbers = references.landed_numbers(commit.message, ctx.repo.full_name)
        place |= dict.fromkeys((commit.id, *numbers), index)

    def position(pull: PullFacts) -> tuple[float, int]:
        names = (pull.merge_commit.oid if pull.merge_commit else "", pull.number)
        return next((place[name] for name in names if name in place), float("inf")), pull.number

    return [pull.number for pull in sorted(pulls, key=position)]
