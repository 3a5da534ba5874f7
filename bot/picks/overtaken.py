"""Commands that run late, or again because their reply is gone, must undo nothing newer."""

from collections.abc import AsyncIterator
from itertools import count

from msgspec import Struct

from bot.commands import reconcile, replies
from bot.commands.context import Caller, CommandSource
from bot.commands.pick_line import pick_command, with_category
from bot.config.picks import USUAL_BRANCH_NAME
from bot.domain.pick_notes import Note
from bot.domain.pick_pulls import branch_name, recover
from bot.domain.picks import Pick
from bot.domain.requests import LABEL_REPLY, Request
from bot.github.conversations import read_conversation
from bot.github.models import Pull
from bot.runtime.context import Context
from bot.store.records import Kind


class EarlyCancel(Struct, frozen=True):
    """A `cancel`, kept for an earlier request whose event is late or was missed."""

    origin: CommandSource
    # In lower case. Empty means all.
    targets: tuple[str, ...]
    # With triage rights, it cancels other people's requests too.
    for_anyone: bool

    def withdraws(self, request: CommandSource, target: str) -> bool:
        return (
            request.came_before(self.origin)
            and (self.for_anyone or self.origin.user == request.user)
            and (not self.targets or target.casefold() in self.targets)
        )


EARLY_CANCELS = Kind("early-cancels", list[EarlyCancel], keep_days=8)


async def overtaken(
    ctx: Context, origin: CommandSource, number: int, request: Request, target: str
) -> str:
    """The answer to a request that must not run. Empty if it may."""
    cancels = await ctx.records.get(EARLY_CANCELS, number) or []
    if any(cancel.withdraws(origin, target) for cancel in cancels):
        return ctx.render("picks/replies:cancelled_first", target=target)
    if _is_old(ctx, origin) and (ended := await _ended_pull(ctx, origin, number, request, target)):
        again = pick_command(with_category(request, (await ctx.config()).picks), target)
        return ctx.render("picks/replies:has_ended", target=target, pull=ended, again=again)
    return ""


async def _ended_pull(
    ctx: Context, origin: CommandSource, number: int, request: Request, target: str
) -> Pull | None:
    """The pick PR that has answered this request, if it was merged or closed afterwards."""
    templates = dict.fromkeys([(await ctx.config()).picks.branch_name, USUAL_BRANCH_NAME])
    pulls = [pull for t in templates async for pull in _own_pulls(ctx, number, target, t)]
    if not pulls or any(pull.is_open for pull in pulls):
        return None
    last = max(pulls, key=lambda pull: pull.number)
    marked = (found := recover(last, ctx.me)) and found.confirmed(request)
    is_its_own = (
        marked
        and replies.origin_id(marked.opened_for) == origin.id
        and marked.request.digest == request.digest
        # An edit is a new request, though the comment is the same.
        and not origin.is_edit
    )
    has_ended_since = (last.closed_at or "") > max(origin.said_at, origin.updated_at)
    return last if is_its_own or has_ended_since else None


async def was_asked_again(call: Caller, pick: Pick) -> bool:
    """Whether a request that came after this `cancel` has been answered."""
    ctx, origin = call.ctx, call.origin
    if not _is_old(ctx, origin) or call.number != pick.source:
        return False
    if not (thread := await read_conversation(ctx.github, ctx.repo.full_name, call.number)):
        return False
    later = {
        remark.key
        for remark in thread.remarks
        if origin.came_before(reconcile.origin_of(thread, remark))
    }
    is_labelled_later = any(
        event.is_added and event.created_at > origin.said_at
        for event in thread.label_events
        if call.config.picks.asks_for(event.name, pick.target)
    )
    return any(
        reply_to.reply in later or (is_labelled_later and reply_to.reply.startswith(LABEL_REPLY))
        for reply_to, note in await replies.notes_on(ctx, call.number, Note)
        if note.user and note.target == pick.target
    )


def _is_old(ctx: Context, origin: CommandSource) -> bool:
    return bool(origin.said_at) and not ctx.services.was_running_at(origin.said_at)


async def _own_pulls(ctx: Context, source: int, target: str, template: str) -> AsyncIterator[Pull]:
    for attempt in count(1):
        head = f"{ctx.repo.owner}:{branch_name(source, target, attempt, template)}"
        if not (pulls := await ctx.github.all("pulls{?head,state}", Pull, head=head, state="all")):
            return
        for pull in pulls:
            if ctx.me.is_me(pull.user):
                yield pull
