"""`approve` and `reject`: which change and branch they mean, and what follows from them."""

import dataclasses
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot.commands import reconcile, replies
from bot.commands.context import CommandContext
from bot.commands.grammar import Command, Option
from bot.commands.pick_line import MAX_SOURCES, pick_command, with_category
from bot.commands.words import Word, branch_typed, sentence
from bot.concurrency import each
from bot.domain.decisions import Decision, decide, decisions_about, decisions_on
from bot.domain.picks import PICKS, Pick, Request, pick_key
from bot.domain.releases import branch_guess, branch_named, newest_first
from bot.domain.tasks import Task, review_release, update_board
from bot.github.conversations import Conversation
from bot.github.limits import Priority
from bot.github.models import Pull, seconds
from bot.jobs.model import Lane
from bot.picks import options
from bot.picks.own_pull import (
    Record,
    close,
    current_pull,
    discard_unopened,
    pick_behind,
    stored_pick,
    take_off_label,
)
from bot.picks.planning import waiting_for
from bot.picks.targets import release_branches_of, tracked_branches, tracker_branches
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.refs import ReplyTarget
from bot.tracker.phase import phase_of

router = Router()

MAX_REASON_CHARACTERS = 300
_SAY = "picks/decisions:"
_ONTO = Option(options.ONTO.flags, "The release branch, if it is not clear.", "BRANCH")


@dataclass(frozen=True)
class _Subject:
    number: int
    branch: str
    title: str
    head: str = ""


async def _run(call: CommandContext, *, is_approved: bool) -> None:
    numbers, words = _split(call)
    if not (call.origin.on_pull or numbers) or len(numbers) > MAX_SOURCES:
        return call.explain(_SAY + "which_pulls", name=call.line.command.name, limit=MAX_SOURCES)
    reason = sentence(words)[:MAX_REASON_CHARACTERS]
    if not (is_approved or reason):
        example = [*call.line.operands, *map(Word, ["too", "risky", "for", "this", "release"])]
        line = dataclasses.replace(call.line, operands=example).written()
        return call.explain(_SAY + "no_reason", line=line)
    if is_approved and call.origin.on_pull and any(word.text.startswith("#") for word in words):
        return call.explain(_SAY + "numbers_on_a_pull")
    if (branch := await _branch_given(call)) is None:
        return None
    pulls = await each(
        call.ctx.github.find("pulls/{n}", Pull, n=number) for number in numbers or [call.number]
    )
    for number, pull in zip(numbers or [call.number], pulls, strict=True):
        if pull is None:
            call.explain("picks/refusals:not_pulls", numbers=[number])
        elif subject := await _subject(call, pull, branch):
            await _decide(call, subject, is_approved, reason)


def _split(call: CommandContext) -> tuple[list[int], list[Word]]:
    """The PRs, and the reason. On a PR, all of it is the reason."""
    words, numbers = list(call.line.operands), []
    while words and not call.origin.on_pull:
        number = options.pull_typed(words[0].text, call.ctx.repo.full_name)
        # After `#12`, a bare number starts the reason: `reject #12 3 tests fail`.
        is_mixed = words[0].text.isdigit() and not call.line.operands[0].text.isdigit()
        if (number is None or is_mixed) and not words[0].is_filler:
            break
        numbers += [number] if number else []
        words.pop(0)
    return list(dict.fromkeys(numbers)), words


async def _branch_given(call: CommandContext) -> str | None:
    """By `--onto`, or by the tracker. None once the caller has been told why there is none."""
    if typed := branch_typed(call.line.one(_ONTO)):
        branches = await release_branches_of(call)
        if found := branch_named(typed, branches):
            return found
        guess = branch_guess(typed, branches)
        _ask_for_branch(call, [guess] if guess else branches)
    elif call.origin.on_pull:
        return ""
    elif len(branches := await tracker_branches(call)) == 1:
        return branches[0]
    elif branches:
        _ask_for_branch(call, branches)
    return None


def _ask_for_branch(call: CommandContext, branches: list[str]) -> None:
    lines = [call.line.written({_ONTO: [branch]}) for branch in newest_first(branches)[:5]]
    call.explain(_SAY + "which_branch", lines=lines)


async def _subject(call: CommandContext, pull: Pull, branch: str) -> _Subject | None:
    ctx, base = call.ctx, pull.base.ref
    if branch in ("", base) and call.config.picks.is_release_branch(base):
        if own := await pick_behind(ctx, pull):
            return _Subject(own.source, own.target, own.title)
        return _Subject(pull.number, base, pull.title, pull.head.sha)
    branches = [branch] if branch else await _branches_in_question(call, pull.number)
    if len(branches) == 1:
        return _Subject(pull.number, branches[0], pull.title)
    _ask_for_branch(call, branches or await release_branches_of(call))
    return None


async def _branches_in_question(call: CommandContext, number: int) -> list[str]:
    picks = await call.ctx.records.all(PICKS, prefix=f"{number}:")
    asked = [pick.target for pick in picks if pick.requesters or pick.state == "closed"]
    decided = [each.branch for each in await decisions_about(call.ctx.records, number)]
    return list(dict.fromkeys(asked + decided)) or await tracked_branches(call)


async def _decide(call: CommandContext, subject: _Subject, is_approved: bool, reason: str) -> None:
    ctx, number, branch = call.ctx, subject.number, subject.branch
    await reconcile.restore(ctx, number)
    pick = await ctx.records.get(PICKS, pick_key(number, branch))
    if pick and pick.state == "merged" and not is_approved:
        return call.explain(_SAY + "too_late", pick=pick)
    decision = Decision(
        number=number,
        branch=branch,
        is_approved=is_approved,
        user=call.user,
        at=seconds(call.origin.said_at) or ctx.now(),
        thread=call.number,
        comment=call.origin.id,
        title=subject.title[:100],
        reason=reason,
        phase=(await phase_of(ctx, branch)).name if is_approved else "",
        head=subject.head,
        covers=tuple(each.commit for each in pick.sources) if pick and is_approved else (),
    )
    before = (await decisions_on(ctx.records, branch)).get(number)
    if not await decide(ctx.records, decision):
        return call.explain(_SAY + "overtaken", decision=before)
    reply_to = call.reply_to(f"decision:{decision.key}")
    # Its own thread is the one that a later request reads.
    is_noted_there = not is_approved or bool(before and not before.is_approved)
    task = follow_up.task(number=number, branch=branch, is_noted_there=is_noted_there)
    call.later(task, reply_to, _SAY + "headline", decision=decision)
    call.before_jobs(partial(replies.note, ctx, reply_to, decision))


@router.job("pick.decided", key="pick:{number}:{branch}", lane=Lane.GIT, priority=Priority.COMMAND)
async def follow_up(ctx: Context, *, number: int, branch: str, is_noted_there: bool) -> None:
    assert ctx.reply_to
    decision = (await decisions_on(ctx.records, branch))[number]
    pick = await stored_pick(ctx, number, branch)
    is_elsewhere = ctx.reply_to.number != number
    notice = ReplyTarget(number, decision.user, f"{decision.comment}+about:{decision.key}", "about")
    on_source = notice if is_elsewhere else ctx.reply_to
    if decision.is_approved:
        text = await _approved(ctx, decision, pick, is_elsewhere)
        told = ctx.render(_SAY + "headline", decision=decision)
    else:
        await take_off_label(ctx, await ctx.pull(number), branch)
        pick = pick and await _end(Record(ctx, pick), decision, on_source)
        if pick and pick.state == "merged":
            text = told = ctx.render(_SAY + "too_late", pick=pick)
        else:
            is_ended = pick is not None and pick.state == "rejected"
            users = [u for u in pick.wanted_by if u != decision.user] if pick and is_ended else []
            values = {"decision": decision, "closed": pick and is_ended and pick.pull}
            told = ctx.render(_SAY + "rejected", users=users, **values)
            text = ctx.render(_SAY + "rejected", users=[], **values) if is_elsewhere else told
    if is_elsewhere and is_noted_there:
        await replies.note(ctx, notice, decision)
        await replies.answer(ctx, notice, told)
    await replies.answer(ctx, ctx.reply_to, text)
    await ctx.enqueue(*_after(decision), *await waiting_for(ctx, branch, number, _carried(pick)))


def _after(decision: Decision) -> list[Task]:
    branch, number = decision.branch, decision.number
    return [update_board.task(branch=branch), review_release.task(branch=branch, number=number)]


def _carried(pick: Pick | None) -> list[int]:
    return pick.numbers if pick and pick.state == "rejected" else []


async def _approved(ctx: Context, decision: Decision, pick: Pick | None, is_elsewhere: bool) -> str:
    request = with_category(pick.request if pick else Request(""), (await ctx.config()).picks)
    line = pick_command(request, decision.branch, sources=[decision.number] if is_elsewhere else [])
    is_answered = pick and (pick.is_on_its_way or pick.state in ("merged", "present", "conflict"))
    runs = pick and pick.may_retry and pick.state in ("refused", "rejected")
    return ctx.render(
        _SAY + "approved", decision=decision, runs=runs, line="" if is_answered else line
    )


async def _end(record: Record, decision: Decision, on_source: ReplyTarget) -> Pick:
    """Close the bot's PR, whoever has pushed to it, and answer the requests that wait."""
    ctx, pull = record.ctx, await current_pull(record, quietly=True)
    pick = record.pick
    if pick.state == "merged" or not (pick.requesters or pick.state in ("closed", "rejected")):
        return pick
    if pull and pull.is_open:
        await close(record, pull)
    elif pull is None and pick.opening:
        async with ctx.git() as repo:
            await discard_unopened(record, repo)
    at, waiting = ctx.now(), pick.pending
    ended = replace(on_source, part=f"ended:{pick.key}")
    await replies.note(ctx, ended, pick.rejected(waiting, at).note(at))
    text = ctx.render(_SAY + "headline", decision=decision)
    await replies.answer_all(ctx, [each.reply_to for each in waiting], text)
    await record.apply(Pick.rejected, waiting, at)
    return record.pick


@router.on_restore
async def restore_decisions(ctx: Context, conversation: Conversation) -> list[Task]:
    """An approval needs its comment. A rejection does not: its author may only have left."""
    noted = [note for _, note in await replies.notes_on(ctx, conversation.number, Decision)]
    tasks = []
    for note in sorted(noted, key=lambda note: note.order, reverse=True):
        known = (await decisions_on(ctx.records, note.branch)).get(note.number)
        if known and known.order >= note.order:
            continue
        thread = note.is_approved and await reconcile.thread(ctx, note.thread, conversation)
        if thread and not await reconcile.confirmed(ctx, thread, note.comment, note.user, APPROVE):
            continue
        await decide(ctx.records, note)
        tasks += _after(note)
    return tasks


APPROVE = Command(
    "approve",
    "Let a change into a release, and run its refused request. On a tracker, name the PRs.",
    partial(_run, is_approved=True),
    who=lambda _: "Write access or more",
    role="write",
    operands="[PR…]",
    has_free_text=True,
    options=(_ONTO,),
)
REJECT = Command(
    "reject",
    "Keep a change out of a release until it is approved. On a tracker, name the PRs.",
    partial(_run, is_approved=False),
    who=lambda _: "Write access or more",
    role="write",
    operands="[PR…] REASON",
    has_free_text=True,
    options=(_ONTO,),
)
