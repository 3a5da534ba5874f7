"""Put back a thread's picks, and what people decided about them, from the bot's replies."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from bot.commands import reconcile, replies
from bot.commands.context import Caller, CommandSource, CommentResult
from bot.commands.pick_line import pick_command, with_category
from bot.concurrency import both, each
from bot.domain.checks import CHECKED, keep, kept_on
from bot.domain.decisions import Decision, decide, decisions_on
from bot.domain.pick_notes import Note
from bot.domain.pick_pulls import may_be_branch_of, pull_address, recover, state_of
from bot.domain.picks import PICKS, Pick, pick_key
from bot.domain.releases import branch_named
from bot.domain.requests import AGAIN, LABEL_REPLY, PendingRequest, Request
from bot.domain.tasks import Task, retry_pick, update_board
from bot.github.conversations import Conversation
from bot.github.models import Pull
from bot.github.roles import rights_of
from bot.picks.check import ACKNOWLEDGE, KEEP, KeepNote, check_pull, paths_meant
from bot.picks.commands import (
    CANCEL,
    CHERRY_PICK,
    MAX_EARLY_CANCELS,
    label_request,
    part_for_many,
    remember_cancel,
    request_in,
    targets_typed,
)
from bot.picks.decision_commands import APPROVE, REJECT, pulls_and_reason
from bot.picks.decisions import after_decision
from bot.picks.overtaken import EARLY_CANCELS
from bot.picks.own_pull import Record, pick_behind
from bot.picks.planning import rules_or_defaults
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.refs import ReplyTarget

router = Router()

Noted = tuple[ReplyTarget, Note]


@router.on_restore
async def restore_decisions(ctx: Context, conversation: Conversation) -> list[Task]:
    noted = await replies.notes_on(ctx, conversation.number, Decision)
    tasks = []
    for _, note in sorted(noted, key=lambda each: each[1].order, reverse=True):
        known = (await decisions_on(ctx.records, note.branch)).get(note.number)
        if known and known.order >= note.order:
            continue
        if not await _is_decided(ctx, conversation, note):
            continue
        await decide(ctx.records, note)
        tasks += after_decision(note)
    return tasks


async def _is_decided(ctx: Context, conversation: Conversation, note: Decision) -> bool:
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
    typed = (
        pulls_and_reason(call, has_reason=not note.is_approved)[0] or [call.number]
        for call in calls
    )
    meant = {number for numbers in typed for number in numbers}
    if note.number in meant:
        return True
    pulls = await each(ctx.github.find("pulls/{n}", Pull, n=number) for number in meant)
    addresses = filter(None, (pull_address(pull) for pull in pulls if pull))
    return any(source == note.number for source, _ in addresses)


@router.on_restore
async def restore_picks(ctx: Context, conversation: Conversation) -> list[Task]:
    by_pick: dict[str, list[Noted]] = defaultdict(list)
    for reply_to, note in await replies.notes_on(ctx, conversation.number, Note):
        # A pick PR's own thread can hold its cancellation.
        is_cancel_here = conversation.number == note.pull and not note.user
        if conversation.number == note.source or is_cancel_here:
            by_pick[pick_key(note.source, note.target)].append((reply_to, note))
    tasks = []
    for key, noted in by_pick.items():
        notes = await _believed(ctx, conversation, noted) if ctx.me.is_shared else noted
        if not notes:
            continue
        notes.sort(key=lambda each: each[1].at)
        stored, last = await ctx.records.get(PICKS, key), notes[-1][1]
        if stored is None or last.is_newer_than(stored):
            await _restore(ctx, conversation, notes)
            tasks.append(update_board.task(branch=last.target))
            if (pick := await ctx.records.get(PICKS, key)) and pick.may_retry:
                tasks.append(retry_pick.task(source=pick.source, target=pick.target))
            if last.pull and last.pull != conversation.number:
                await reconcile.restore(ctx, last.pull)
    return tasks


@router.on_restore
async def read_unknown_pulls(ctx: Context, conversation: Conversation) -> list[Task]:
    """A backup has a request as waiting, though it has had a PR since, and perhaps a cancel."""
    for _, note in replies.notes_in(reconcile.posted_replies(ctx, conversation), Note):
        # A pick's PR is newer than its source, so no markers can lead round in a circle.
        if note.pull and note.pull > note.source == conversation.number:
            pick = await ctx.records.get(PICKS, pick_key(note.source, note.target))
            if pick and pick.is_awaited and note.pull not in (pick.pull, pick.earlier_pull):
                await reconcile.restore(ctx, note.pull)
    return []


async def _believed(
    ctx: Context, conversation: Conversation, notes: Sequence[Noted]
) -> list[Noted]:
    """Where other workflows can post markers: the notes that something else bears out."""
    stored = await ctx.records.get(PICKS, pick_key(notes[0][1].source, notes[0][1].target))
    if stored and not any(note.is_newer_than(stored) for _, note in notes):
        return []
    believed: list[Noted] = []
    # The requests since it last came to an end.
    live: list[ReplyTarget] = []
    for reply_to, note in sorted(notes, key=lambda each: each[1].at):
        if note.user and await _confirmed(ctx, conversation, reply_to, note):
            live.append(replace(reply_to, user=note.user))
            wanted_by = tuple(dict.fromkeys(each.user for each in live))
            believed.append((reply_to, replace(note, wanted_by=wanted_by)))
        elif note.user and note.is_waiting:
            # Only so that its reply says that it is dropped. It is older than all the others.
            dropped = Note(note.source, note.target, "waiting", 1, user=note.user, is_waiting=True)
            believed.append((reply_to, dropped))
        elif not note.user and await _has_ended(ctx, conversation, reply_to, note, live):
            believed.append((reply_to, note))
            live = []
    return sorted(believed, key=lambda each: each[1].at)


async def _has_ended(
    ctx: Context,
    conversation: Conversation,
    reply_to: ReplyTarget,
    note: Note,
    requests: Sequence[ReplyTarget],
) -> bool:
    """By a label's removal, a rejection, its PR's close, or a `cancel` with the right."""
    if reply_to.reply.startswith(LABEL_REPLY):
        rules = await rules_or_defaults(ctx)
        events = [e for e in conversation.label_events if rules.asks_for(e.name, note.target)]
        is_by_label = all(each.reply.startswith(LABEL_REPLY) for each in requests)
        return bool(events) and not events[-1].is_added and is_by_label
    if note.state == "rejected":
        noted = await replies.notes_on(ctx, conversation.number, Decision)
        return any(
            [
                await _is_decided(ctx, conversation, decision)
                for each, decision in noted
                if each.reply == reply_to.reply and not decision.is_approved
                if decision.key == pick_key(note.source, note.target)
            ]
        )
    if reply_to.reply == f"closed:{note.pull}":
        pull = await _pull_of(ctx, note)
        return pull is not None and note.state == state_of(pull) == "closed"
    calls = await reconcile.confirmed(ctx, conversation, reply_to.reply, reply_to.user, CANCEL)
    if not calls or calls[0].rights.at_least("triage"):
        return bool(calls)
    users = {each.user for each in requests}
    if not users and (pull := await _pull_of(ctx, note)) and (marked := recover(pull, ctx.me)):
        users = {marked.request.user}
    return users == {reply_to.user}


async def _pull_of(ctx: Context, note: Note) -> Pull | None:
    """Never a PR from another branch, which the pick's job could close, or delete the branch of."""
    pull = await ctx.github.find("pulls/{n}", Pull, n=note.pull) if note.pull else None
    is_its_own = pull and may_be_branch_of(pull, note.source, note.target)
    return pull if is_its_own else None


async def _restore(ctx: Context, conversation: Conversation, notes: Sequence[Noted]) -> None:
    last = notes[-1][1]
    ended_at = max((note.at for _, note in notes if not note.user), default=0)
    request = Request(next(iter(last.wanted_by), last.user))
    decided = PendingRequest(request, ReplyTarget(last.source, request.user, "", ""), 0)
    is_confirmed = False
    pending: list[PendingRequest] = []
    unconfirmed: list[PendingRequest] = []
    for reply_to, note in notes:
        is_waiting = note.is_waiting and note.at > ended_at
        if not (note.user and (is_waiting or note.kept or note.at == last.requested_at)):
            continue
        asked = await _confirmed(ctx, conversation, reply_to, note)
        if asked and asked.allow_reverted:
            await keep(ctx.records, note.target, note.kept, note.user)
        reply_to = replace(reply_to, user=note.user)
        if note.at == last.requested_at:
            decided = PendingRequest(asked or Request(note.user), reply_to, note.at)
            is_confirmed = asked is not None
        if is_waiting:
            waiting = PendingRequest(asked or Request(note.user), reply_to, note.at).used()
            (pending if asked else unconfirmed).append(waiting)
    base = Pick(last.source, last.target, decided.request)
    if not (pull := await _pull_of(ctx, last)):
        last = replace(last, pull=None)
    else:
        # People edit descriptions, so its marker may be gone.
        noted = replace(base, state=state_of(pull), branch=pull.head.ref, unmarked=last.unmarked)
        base = recover(pull, ctx.me) or noted
        base = base.confirmed(decided.request) if is_confirmed else base
    title = conversation.title if conversation.number == last.source else base.title
    pick = last.restore(base, decided, pending, title)
    if not (is_confirmed or pull):
        pick = pick.unconfirmed()
    if pick.state == "waiting" and not pending:
        pick = pick.cancelled(())
    for lost in unconfirmed:
        line = pick_command(with_category(lost.request, await rules_or_defaults(ctx)), pick.target)
        values = {"target": pick.target, "user": lost.request.user, "line": line}
        await replies.note(ctx, lost.reply_to, Note.of(pick, lost.at, lost))
        text = ctx.render("picks/refusals:unconfirmed", **values)
        await replies.answer(ctx, lost.reply_to, text, needs_person=True)
    await ctx.records.change(
        PICKS,
        pick.key,
        lambda stored: stored if stored and not last.is_newer_than(stored) else pick,
    )


async def _confirmed(
    ctx: Context, conversation: Conversation, reply_to: ReplyTarget, note: Note
) -> Request | None:
    """The request that a note points to, if its comment or label still says so.

    One that waits follows an edit by its author that is still to run.
    """
    if reply_to.reply.startswith(LABEL_REPLY):
        return await _confirmed_label(ctx, conversation, note)
    first = replace(reply_to, reply=reply_to.reply.partition(AGAIN)[0])
    first = replies.forwarded_from(first) or first
    thread = await reconcile.thread(ctx, first.number, conversation)
    reply, corrected = await ctx.records.get(replies.REPLIES, first.reply), None
    answered = reply.lines if reply and not reply.is_pending else None
    for call in await reconcile.confirmed(ctx, thread, first.reply, note.user, CHERRY_PICK):
        request, origin = request_in(call, note.source, note.target), call.origin
        is_edited = note.is_waiting and origin.updated_at > origin.created_at
        is_new = is_edited and call.line.digest not in (answered or ())
        # An old line meant the trackers of its day. On a tracker, the reply says which those were.
        was_meant = origin.on_pull or (reply and part_for_many(call, note.target) in reply.parts)
        may_differ = is_new or (is_edited and not was_meant)
        meant = await targets_typed(call) if request and may_differ else None
        if not request or (meant and not any(branch_named(n, [note.target]) for n in meant)):
            continue
        if request.digest == note.request:
            return request
        if is_new and meant and not origin.edited_by:
            corrected = request
    return corrected


async def _confirmed_label(ctx: Context, conversation: Conversation, note: Note) -> Request | None:
    rights, config = await both(rights_of(ctx.github, note.user), ctx.config(fresh=True))
    labellers = {
        event.actor.login
        for event in conversation.label_events
        if event.is_added
        if config.picks.asks_for(event.name, note.target)
    }
    if ctx.me.login in labellers:
        # At someone's `label` command.
        labellers |= {remark.author.login for remark in conversation.remarks}
    if note.user not in labellers:
        return None
    origin = CommandSource(conversation.number, "", note.user, True, conversation.author.login)
    return label_request(Caller(ctx, config, origin, rights, CommentResult()))


@router.on_restore
async def restore_cancels(ctx: Context, conversation: Conversation) -> list[Task]:
    """One that found nothing to cancel has left no note, yet holds for all that came before it."""
    number = conversation.number
    if not conversation.is_pull or await ctx.records.get(EARLY_CANCELS, number) is not None:
        return []
    cancels = [
        remark
        for remark in conversation.remarks
        if not remark.author.is_bot and not remark.edited_by
        if (typed := await reconcile.typed_in(ctx, remark.body, [CANCEL]))
        if (ran := await ctx.records.get(reconcile.RAN, remark.key))
        if typed.keys() & ran.lines.keys()
    ]
    for remark in cancels[-MAX_EARLY_CANCELS:]:
        user = remark.author.login
        for call in await reconcile.confirmed(ctx, conversation, remark.key, user, CANCEL):
            await remember_cancel(call)
    if cancels:
        # So that those without the right are not asked about at every look.
        await ctx.records.change(EARLY_CANCELS, number, lambda known: known or [])
    return []


@router.on_restore
async def restore_kept(ctx: Context, conversation: Conversation) -> list[Task]:
    for reply_to, note in await replies.notes_on(ctx, conversation.number, KeepNote):
        is_lost = not set(note.kept) <= await kept_on(ctx.records, note.branch)
        if is_lost and await reconcile.confirmed(
            ctx, conversation, reply_to.reply, note.user, KEEP
        ):
            await keep(ctx.records, note.branch, note.kept, note.user)
    return []


@router.on_restore
async def restore_acknowledged(ctx: Context, conversation: Conversation) -> list[Task]:
    """The comment says it all, so it needs no marker. An edit could be someone else's words."""
    if not conversation.is_pull or not ctx.me.is_me(conversation.author):
        return []
    for remark in conversation.remarks:
        # A review gets a reply, and any other comment only the reaction.
        ran = await ctx.records.get(reconcile.RAN, remark.key)
        has_run = (
            bool(ran and ran.lines) if remark.kind == "review" else remark.is_liked and not ran
        )
        if not has_run or remark.edited_by:
            continue
        user = remark.author.login
        for call in await reconcile.confirmed(ctx, conversation, remark.key, user, ACKNOWLEDGE):
            own = await pick_behind(ctx, await ctx.pull(conversation.number))
            if own and own.unmarked:
                paths = paths_meant(call, own.unmarked)
                await Record(ctx, own).apply(Pick.acknowledged, conversation.number, paths)
    return []


@router.on_reconcile
async def check_if_failing(ctx: Context, conversation: Conversation) -> list[Task]:
    """It may have been checked while its `keep` or `acknowledge` could not be confirmed."""
    checked = await ctx.records.get(CHECKED, conversation.number)
    if not (checked and checked.verdict and checked.verdict.conclusion == "failure"):
        return []
    return [check_pull.task(sha=checked.sha, number=checked.number).as_backlog()]
