"""A request label is its labeller's command. Taking it off withdraws a request that waits."""

from bot.commands import reconcile
from bot.commands.context import Caller, CommandSource
from bot.commands.reconcile import HEAD_START_SECONDS, RAN, Ran
from bot.commands.run import respond
from bot.commands.words import branch_typed
from bot.config.picks import Picks
from bot.domain.picks import PICKS, Pick
from bot.domain.requests import LABEL_REPLY
from bot.domain.tasks import Task, apply_request_label, reconcile_thread, run_pick
from bot.github import markers
from bot.github.conversations import Conversation, LabelEvent
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull, seconds
from bot.picks.commands import cancel_targets, request_by_label
from bot.picks.planning import rules_or_defaults
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import listening_since
from bot.runtime.past_configs import config_at
from bot.runtime.router import Router

router = Router()

# A label's reply answers one line, in the way of a comment's.
_RAN = Ran({"label": None})


@router.on("pull_request", "labeled", "unlabeled")
async def on_label(event: Event, ctx: RouteContext) -> list[Task]:
    pull, label, config = event.pull_request, event.label, await ctx.config()
    if pull is None or label is None or ctx.is_me(event.sender):
        return []
    if config and not config.picks.requested_branches(label.name):
        return []
    return [label_changed.task(number=pull.number, label=label.name, user=event.actor.login)]


@router.job(apply_request_label, key="pick-label:{number}", priority=Priority.COMMAND, ordered=True)
async def label_changed(ctx: Context, *, number: int, label: str, user: str) -> None:
    """With no `user`, no event has told of it: it was missed, or is there at the merge."""
    branches = (await rules_or_defaults(ctx)).requested_branches(label)
    if not branches or user == ctx.me.login:
        return
    pull = await ctx.pull(number)
    conversation = await reconcile.read(ctx, number)
    for branch in branches:
        await _follow_label(ctx, pull, conversation, label, branch, user)


async def _follow_label(
    ctx: Context, pull: Pull, conversation: Conversation | None, label: str, branch: str, user: str
) -> None:
    rules, number = await rules_or_defaults(ctx), pull.number
    is_set, pick = label in pull.label_names, await _pick_of(ctx, number, branch)
    is_still_asked = any(rules.asks_for(name, branch) for name in pull.label_names)
    if not is_set and (is_still_asked or not _waits_by_label_alone(pick)):
        return
    event = _last_event(conversation, label) if conversation else None
    event = event if event and event.is_added == is_set else None
    reply = _reply_id(event.id if event else f"{number} {ctx.delivery}", branch)
    is_missed = not user
    if event and not ctx.me.is_me(event.actor):
        user = event.actor.login
    if is_missed and is_set and pick and pull.merged_at and _was_dropped(pick, pull):
        user, reply = user or pick.request.user, _reply_id(f"merged {number}", branch)
    elif is_missed and not (
        conversation and event and await _is_due(ctx, conversation, event, pull, branch)
    ):
        return
    if not user or await _is_answered(ctx, reply):
        return

    async def act(call: Caller) -> None:
        if is_set:
            await request_by_label(call, branch_typed(branch))
        else:
            await cancel_targets(call, {branch_typed(branch).casefold()})

    created_at = event.created_at if event else ""
    origin = CommandSource(number, reply, user, True, pull.author.login, created_at=created_at)
    await respond(ctx, origin, act, str(is_set), _RAN)


@router.on_reconcile
async def resume(ctx: Context, conversation: Conversation) -> list[Task]:
    """The labels that have no answer, and then the picks that have something to do."""
    rules, number, tasks = await rules_or_defaults(ctx), conversation.number, []
    for label in dict.fromkeys(event.name for event in conversation.label_events):
        event = _last_event(conversation, label)
        branches = rules.requested_branches(label)
        if event and any([await _is_unanswered(ctx, number, event, each) for each in branches]):
            tasks.append(label_changed.task(number=number, label=label, user=""))
    wait = HEAD_START_SECONDS if tasks else 0
    return tasks + [
        run_pick.task(source=number, target=pick.target, pull=pick.pull)
        .after(wait)
        .as_backlog(not pick.is_awaited)
        for pick in await ctx.records.all(PICKS, prefix=f"{number}:")
        if pick.is_on_its_way
    ]


@router.on_swept_pulls
async def find_labelled(ctx: Context, pulls: list[Pull]) -> list[Task]:
    rules, tasks = await rules_or_defaults(ctx), []
    for pull in pulls:
        picks = await ctx.records.all(PICKS, prefix=f"{pull.number}:")
        if any(map(rules.requested_branches, pull.label_names)) or any(
            map(_waits_by_label_alone, picks)
        ):
            tasks.append(reconcile_thread.task(number=pull.number))
    return tasks


def _reply_id(event: str, branch: str) -> str:
    """The same whether an event or a sweep brings the label."""
    return f"{LABEL_REPLY}{markers.digest(event)}:{branch}"


async def _is_answered(ctx: Context, reply: str) -> bool:
    ran = await ctx.records.get(RAN, reply)
    return bool(ran and ran.lines)


async def _is_unanswered(ctx: Context, number: int, event: LabelEvent, branch: str) -> bool:
    pick = await _pick_of(ctx, number, branch)
    if not event.is_added:
        return _waits_by_label_alone(pick)
    was_dropped = bool(pick and pick.state == "closed" and not pick.pull)
    return was_dropped or not await _is_answered(ctx, _reply_id(event.id, branch))


async def _is_due(
    ctx: Context, conversation: Conversation, event: LabelEvent, pull: Pull, branch: str
) -> bool:
    """A label from before the installation, or before its rule, counts only at the merge."""
    if not event.is_added:
        return True
    # A reply is named after its delivery in format 1, and where the event did not show in time.
    named = {_reply_id(each.id, branch) for each in conversation.label_events}
    for remark in conversation.remarks:
        key = reconcile.reply_id_of(ctx, remark)
        is_later = (remark.created_at or "") >= event.created_at
        is_for_label = key.startswith(LABEL_REPLY) and key.endswith(f":{branch}")
        if is_later and is_for_label and key not in named:
            ran = await ctx.records.get(RAN, key)
            if ran is None or ran.lines:
                return False
    at = max(event.created_at, pull.merged_at or "")
    if seconds(at) < await listening_since(ctx):
        return False
    # No other bot answers the usual label.
    if not pull.merged_at or Picks().asks_for(event.name, branch):
        return True
    then = await config_at(ctx, at)
    return then is None or then.picks.asks_for(event.name, branch)


def _was_dropped(pick: Pick, pull: Pull) -> bool:
    """Because its PR was closed, before it was reopened and merged."""
    is_dropped = pick.state == "closed" and not pick.pull and not pick.pending
    return is_dropped and int(pick.heard_at) <= seconds(pull.merged_at)


def _waits_by_label_alone(pick: Pick | None) -> bool:
    return pick is not None and pick.is_by_label_alone


def _last_event(conversation: Conversation, label: str) -> LabelEvent | None:
    events = reversed(conversation.label_events)
    return next((event for event in events if event.name.casefold() == label.casefold()), None)


async def _pick_of(ctx: Context, number: int, branch: str) -> Pick | None:
    picks = await ctx.records.all(PICKS, prefix=f"{number}:")
    return next((pick for pick in picks if pick.target.lower() == branch.lower()), None)
