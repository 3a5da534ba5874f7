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
from bot.domain.checks import CHECKED
from bot.domain.decisions import Decision, decide, decisions_about, decisions_on, rejected_on
from bot.domain.pick_pulls import pull_address
from bot.domain.picks import PICKS, Pick, Request, pick_key
from bot.domain.releases import branch_guess, branch_named, branch_series, newest_first
from bot.domain.tasks import Task, review_release, update_board
from bot.github.conversations import Conversation
from bot.github.limits import Priority
from bot.github.models import Pull, seconds
from bot.history.branch import Present
from bot.jobs.model import Lane
from bot.picks import options
from bot.picks.on_source import after_change
from bot.picks.own_pull import (
    Record,
    close,
    current_pull,
    discard_unopened,
    pick_behind,
    restore_open,
    stored_pick,
    take_off_label,
)
from bot.picks.planning import plan, waiting_for
from bot.picks.targets import release_branches_of, tracked_branches, tracker_branches
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.refs import ReplyTarget
from bot.tracker.phase import phase_of

router = Router()

MAX_REASON_CHARACTERS = 300
# A comment counts as an update of its PR, at about its own time.
_SAME_SECONDS = 5
_SAY = "picks/decisions:"
_ONTO = Option(options.ONTO.flags, "The release branch, if it is not clear.", "BRANCH")


@dataclass(frozen=True)
class _Subject:
    number: int
    branch: str
    title: str
    # The PR to the branch that was named, or commented on.
    pull: Pull | None = None


async def _run(call: CommandContext, *, is_approved: bool) -> None:
    numbers, words = _split(call, has_reason=not is_approved)
    # In `reject 12 3 tests fail`, nothing shows where the reason starts.
    is_unclear = not is_approved and numbers[1:] and call.line.operands[0].text.isdigit()
    if not (call.origin.on_pull or numbers) or len(numbers) > MAX_SOURCES or is_unclear:
        return call.explain(_SAY + "which_pulls", name=call.line.command.name, limit=MAX_SOURCES)
    # A rejection's reason may mention other PRs, but must not start with one.
    unplaced = [w.text for w in (words if is_approved else words[:1]) if _is_other_pull(call, w)]
    if unplaced:
        return call.explain(_SAY + "other_pull", typed=unplaced[0], on_pull=call.origin.on_pull)
    reason = sentence(words)[:MAX_REASON_CHARACTERS]
    if not (is_approved or reason):
        example = [*call.line.operands, *map(Word, ["too", "risky", "for", "this", "release"])]
        line = dataclasses.replace(call.line, operands=example).written()
        return call.explain(_SAY + "no_reason", line=line)
    if (branch := await _branch_given(call)) is None:
        return None
    numbers = numbers or [call.number]
    pulls = await each(call.ctx.github.find("pulls/{n}", Pull, n=number) for number in numbers)
    for number, pull in zip(numbers, pulls, strict=True):
        if pull is None:
            call.explain("picks/refusals:not_pulls", numbers=[number])
        elif subject := await _subject(call, pull, branch):
            if others := await _other_branches(call, words, subject.branch):
                return _ask_for_branch(call, [subject.branch, *others])
            await _decide(call, subject, is_approved, reason)


def _is_other_pull(call: CommandContext, word: Word) -> bool:
    return not word.text.isdigit() and options.pull_typed(word.text) not in (None, call.number)


async def _other_branches(call: CommandContext, words: list[Word], branch: str) -> list[str]:
    """Those that the words name, as `too risky for 1.1` does."""
    named = {branch_series(word.text.strip(".:;!?()")) for word in words if "." in word.text[:-1]}
    if call.line.has(_ONTO) or not call.origin.on_pull or named <= {(), branch_series(branch)}:
        return []
    others = (name for name in await release_branches_of(call) if name != branch)
    return [name for name in others if branch_series(name) in named - {()}]


def _split(call: CommandContext, *, has_reason: bool) -> tuple[list[int], list[Word]]:
    """The PRs, and the reason. On a PR, all of it is the reason."""
    words, numbers = list(call.line.operands), []
    while words and not call.origin.on_pull:
        number = options.pull_typed(words[0].text, call.ctx.repo.full_name)
        # After `#12`, a bare number starts the reason: `reject #12 3 tests fail`.
        is_mixed = (
            has_reason and words[0].text.isdigit() and not call.line.operands[0].text.isdigit()
        )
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
            return _Subject(own.source, own.target, own.title, pull)
        return _Subject(pull.number, base, pull.title, pull)
    # Our pick stands for its source, unless it has itself been requested for that branch.
    own = await pick_behind(ctx, pull) if branch else None
    if own and not await stored_pick(ctx, pull.number, branch):
        return _Subject(own.source, branch, own.title)
    branches = [branch] if branch else await _branches_in_question(call, pull.number)
    if len(branches) == 1:
        return _Subject(pull.number, branches[0], pull.title)
    _ask_for_branch(call, branches or await release_branches_of(call))
    return None


async def _branches_in_question(call: CommandContext, number: int) -> list[str]:
    picks = await call.ctx.records.all(PICKS, prefix=f"{number}:")
    asked = [pick.target for pick in picks if pick.requesters or pick.state == "closed"]
    decided = [each.branch for each in await decisions_about(call.ctx.records, number)]
    ended = [pick.target for pick in picks]
    return list(dict.fromkeys(asked + decided)) or ended or await tracked_branches(call)


async def _decide(call: CommandContext, subject: _Subject, is_approved: bool, reason: str) -> None:
    ctx, number, branch = call.ctx, subject.number, subject.branch
    await reconcile.restore(ctx, number)
    await restore_open(ctx, branch)
    pick, pull = await ctx.records.get(PICKS, pick_key(number, branch)), subject.pull
    at = seconds(call.origin.said_at) or ctx.now()
    is_ours = pull is not None and pull.number != number
    is_trusted = pull is None or (is_ours and pick is not None and pull.head.sha in pick.pushed)
    if is_approved and pull and not is_trusted and seconds(pull.updated_at) > at + _SAME_SECONDS:
        return call.explain(_SAY + "changed_since", pull=pull.number, line=call.line.written())
    asked = [pick.as_picked, *(each.request for each in pick.pending)] if pick else []
    decision = Decision(
        number=number,
        branch=branch,
        is_approved=is_approved,
        user=call.user,
        at=at,
        thread=call.number,
        comment=call.origin.id,
        title=subject.title[:100],
        reason=reason,
        phase=(await phase_of(ctx, branch)).key if is_approved else "",
        is_by_hand=pull is not None and not is_ours,
        head=pull.head.sha if pull and is_approved else "",
        covers=tuple(n for each in asked for n in each.prerequisites) if is_approved else (),
    )
    before = (await decisions_on(ctx.records, branch)).get(number)
    if not await decide(ctx.records, decision):
        return call.explain(_SAY + "overtaken", decision=before)
    reply_to = call.reply_to(f"decision:{decision.key}")
    # Its own thread is the one that a later request reads.
    is_noted_there = not is_approved or before is not None
    task = follow_up.task(number=number, branch=branch, is_noted_there=is_noted_there)
    call.later(task, reply_to, _SAY + "headline", decision=decision)
    call.before_jobs(partial(replies.note, ctx, reply_to, decision))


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
    await ctx.enqueue(*_after(decision), *await after_change(ctx, number))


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
    await ctx.enqueue(*_after(decision), *await after_change(ctx, source))


async def _is_there(ctx: Context, source: Pull, branch: str) -> bool:
    if source.is_open:
        return False
    async with ctx.git() as repo:
        rules = (await ctx.config()).picks
        found = await plan(ctx, repo, rules, source, branch, Request(""), 0, solve=False)
    return isinstance(found, Present) and not found.never_had


def _after(decision: Decision) -> list[Task]:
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
    if pull and pull.is_open:
        await close(record, pull)
    elif pull is None and pick.opening:
        async with ctx.git() as repo:
            await discard_unopened(record, repo)
    if not (pick.requesters or pick.may_retry or pick.state == "closed"):
        return replace(pick, wanted_by=[]) if pull and pull.is_open else None
    at, waiting = ctx.now(), pick.pending
    ended = pick.rejected(decision.number, waiting, at)
    await replies.note(ctx, replace(on_source, part=f"ended:{pick.key}"), ended.note(at))
    text = ctx.render(_SAY + "headline", decision=decision)
    await replies.answer_all(ctx, [each.reply_to for each in waiting], text)
    await record.apply(Pick.rejected, decision.number, waiting, at)
    await ctx.enqueue(*await waiting_for(ctx, pick.target, pick.source, pick.numbers))
    return record.pick


@router.on_restore
async def restore_decisions(ctx: Context, conversation: Conversation) -> list[Task]:
    noted = await replies.notes_on(ctx, conversation.number, Decision)
    tasks = []
    for _, note in sorted(noted, key=lambda each: each[1].order, reverse=True):
        known = (await decisions_on(ctx.records, note.branch)).get(note.number)
        if known and known.order >= note.order:
            continue
        if not await is_confirmed(ctx, conversation, note):
            continue
        await decide(ctx.records, note)
        tasks += _after(note)
    return tasks


async def is_confirmed(ctx: Context, conversation: Conversation, note: Decision) -> bool:
    """An approval needs its comment. A rejection's author may only have left, so it needs one
    only where other workflows can post markers."""
    if not (note.is_approved or ctx.me.is_shared):
        return True
    thread = await reconcile.thread(ctx, note.thread, conversation)
    command = APPROVE if note.is_approved else REJECT
    calls = await reconcile.confirmed(ctx, thread, note.comment, note.user, command)
    if not (calls and ctx.me.is_shared):
        return bool(calls)
    # The reply to that very comment must say the same, about a PR that the comment can mean.
    answers = replies.notes_in(reconcile.posted_replies(ctx, thread), Decision)
    if not any(to.reply == note.comment and same == note for to, same in answers):
        return False
    typed = (_split(call, has_reason=not note.is_approved)[0] or [call.number] for call in calls)
    meant = {number for numbers in typed for number in numbers}
    if note.number in meant:
        return True
    pulls = await each(ctx.github.find("pulls/{n}", Pull, n=number) for number in meant)
    addresses = filter(None, (pull_address(pull) for pull in pulls if pull))
    return any(source == note.number for source, _ in addresses)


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
