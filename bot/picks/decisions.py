"""Carry out an approval or a rejection: end the picks that it stops, and tell their people."""

from msgspec.structs import replace

from bot.commands import replies
from bot.commands.pick_line import pick_command, with_category
from bot.domain.checks import CHECKED
from bot.domain.decisions import Decision, decisions_on, rejected_on
from bot.domain.pick_notes import Note
from bot.domain.picks import PICKS, Pick, pick_key
from bot.domain.requests import Request
from bot.domain.tasks import Task, review_release, update_board
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.history.branch import Present
from bot.jobs.model import Lane
from bot.picks.on_source import after_change
from bot.picks.own_pull import (
    Record,
    current_pull,
    stored_pick,
    take_off_label,
    withdraw,
)
from bot.picks.planning import plan, waiting_for
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.refs import ReplyTarget

router = Router()

_SAY = "picks/decisions:"


@router.job("pick.decided", key="pick:{number}:{branch}", lane=Lane.GIT, priority=Priority.COMMAND)
async def follow_up(ctx: Context, *, number: int, branch: str, is_noted_there: bool) -> None:
    assert ctx.reply_to
    decision = (await decisions_on(ctx.records, branch))[number]
    pick = await stored_pick(ctx, number, branch)
    is_elsewhere = ctx.reply_to.number != number
    notice = _notice_on(number, decision)
    on_source = notice if is_elsewhere else ctx.reply_to
    if decision.is_approved:
        text = await _approved(ctx, decision, pick, is_elsewhere)
        told = ctx.render(_SAY + "headline", decision=decision)
    else:
        source = await ctx.pull(number)
        await take_off_label(ctx, source, branch)
        ended = await _end(Record(ctx, pick), decision, on_source) if pick else None
        carriers = await _carriers(ctx, decision)
        await ctx.enqueue(
            *(end_carrier.task(source=c.source, branch=branch, number=number) for c in carriers)
        )
        values = {
            "decision": decision,
            "closed": list(filter(None, (each.pull for each in filter(None, [ended, *carriers])))),
            "is_there": await _is_there(ctx, source, branch),
        }
        users = [user for user in (ended.wanted_by if ended else []) if user != decision.user]
        told = ctx.render(_SAY + "rejected", users=users, **values)
        text = ctx.render(_SAY + "rejected", users=[], **values) if is_elsewhere else told
    if is_elsewhere and is_noted_there:
        await replies.note(ctx, notice, decision)
        await replies.answer(ctx, notice, told)
    await replies.answer(ctx, ctx.reply_to, text)
    await ctx.enqueue(*after_decision(decision), *await after_change(ctx, number))


def _notice_on(source: int, decision: Decision) -> ReplyTarget:
    """Where a source PR hears of a decision that was made on another thread."""
    reply = f"{decision.comment}+about:{pick_key(source, decision.branch)}"
    return ReplyTarget(source, decision.user, reply, "about")


async def _carriers(ctx: Context, decision: Decision) -> list[Pick]:
    """Other PRs' picks that hold it, as a prerequisite or as their original."""
    picks = await ctx.records.all(PICKS, bucket=decision.branch)
    live = {each.number for each in await ctx.records.all(CHECKED)}
    return [
        pick
        for pick in picks
        if pick.source != decision.number and decision.number in pick.numbers
        if pick.state == "open" or pick.opening or (pick.state == "cancelled" and pick.pull in live)
    ]


@router.job(
    "pick.end_carrier", key="pick:{source}:{branch}", lane=Lane.GIT, priority=Priority.COMMAND
)
async def end_carrier(ctx: Context, *, source: int, branch: str, number: int) -> None:
    decision = (await rejected_on(ctx.records, branch)).get(number)
    pick = await ctx.records.get(PICKS, pick_key(source, branch))
    if not (decision and pick and number in pick.numbers):
        return
    notice = _notice_on(source, decision)
    if ended := await _end(Record(ctx, pick), decision, notice):
        values = {"decision": decision, "pull": ended.pull, "users": ended.wanted_by}
        await replies.answer(ctx, notice, ctx.render(_SAY + "carrier_closed", **values))
    await ctx.enqueue(*after_decision(decision), *await after_change(ctx, source))


async def _is_there(ctx: Context, source: Pull, branch: str) -> bool:
    if source.is_open:
        return False
    async with ctx.git() as repo:
        rules = (await ctx.config()).picks
        found = await plan(ctx, repo, rules, source, branch, Request(""), 0, solve=False)
    return isinstance(found, Present) and not found.never_had


def after_decision(decision: Decision) -> list[Task]:
    branch, number = decision.branch, decision.number
    return [update_board.task(branch=branch), review_release.task(branch=branch, number=number)]


async def _approved(ctx: Context, decision: Decision, pick: Pick | None, is_elsewhere: bool) -> str:
    request = with_category(pick.request if pick else Request(""), (await ctx.config()).picks)
    line = pick_command(request, decision.branch)
    is_answered = pick and (pick.is_on_its_way or pick.state in ("merged", "present", "conflict"))
    runs = pick and pick.may_retry and pick.state in ("refused", "rejected")
    return ctx.render(
        _SAY + "approved",
        decision=decision,
        runs=runs,
        line="" if is_answered else line,
        is_elsewhere=is_elsewhere,
    )


async def _end(record: Record, decision: Decision, on_source: ReplyTarget) -> Pick | None:
    """Close the bot's PR, whoever has pushed to it, and answer the requests that wait.

    None if there was nothing to end.
    """
    ctx, pull = record.ctx, await current_pull(record, quietly=True)
    pick = record.pick
    await withdraw(record, pull)
    if not (pick.requesters or pick.may_retry or pick.state == "closed"):
        return replace(pick, wanted_by=[]) if pull and pull.is_open else None
    at, waiting = ctx.now(), pick.pending
    ended = pick.rejected(decision.number, waiting, at)
    await replies.note(ctx, replace(on_source, part=f"ended:{pick.key}"), Note.of(ended, at))
    text = ctx.render(_SAY + "headline", decision=decision)
    await replies.answer_all(ctx, [each.reply_to for each in waiting], text)
    await record.apply(Pick.rejected, decision.number, waiting, at)
    await ctx.enqueue(*await waiting_for(ctx, pick.target, pick.source, pick.numbers))
    return record.pick
