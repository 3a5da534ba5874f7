"""`cancel`: withdraw a request."""

from functools import partial

from bot.commands.call import Call
from bot.commands.grammar import Command, Option
from bot.commands.words import branch_typed
from bot.picks.asks import EarlyCancel, store_cancel, store_early_cancel
from bot.picks.options import ONTO
from bot.picks.record import pick_behind
from bot.picks.run import run
from bot.store.picks import PICKS, Pick
from bot.store.refs import Slot

_ONTO = Option(ONTO.flags, "Only the requests for these branches.", "BRANCH", "many")


async def _cancel(call: Call) -> None:
    live, is_triager = await _live_picks(call), call.rights.at_least("triage")
    wanted = {branch_typed(name).casefold() for name in call.line.many(_ONTO)}
    chosen = [pick for pick in live if not wanted or pick.target.casefold() in wanted]
    if not chosen or len(chosen) < len(wanted):
        missing = sorted(wanted - {pick.target.casefold() for pick in chosen})
        call.explain("picks/refusals:nothing_to_cancel", missing=missing, live=live)
        if is_triager or call.origin.by_author:
            await store_early_cancel(call.ctx, EarlyCancel(call.origin, tuple(missing), is_triager))
    for pick in chosen:
        if is_triager or pick.requesters == [call.user]:
            withdraw(call, pick, call.slot(f"cancel:{pick.target}"))
        else:
            call.explain("picks/refusals:may_not_cancel", call=call, pick=pick)


def withdraw(call: Call, pick: Pick, slot: Slot) -> None:
    task = run.task(source=pick.source, target=pick.target)
    call.later(task, slot, "picks/replies:cancelling", target=pick.target)
    call.before_jobs(partial(store_cancel, call.ctx, pick, slot))


async def _live_picks(call: Call) -> list[Pick]:
    """Those of this PR, or the one of which this is the pick PR."""
    ctx = call.ctx
    picks = await ctx.records.all(PICKS, prefix=f"{call.number}:")
    if call.origin.thread_author == ctx.me.login:
        pull = await ctx.pull(call.number)
        # An older PR of the same pick must not cancel the present one.
        if pull.is_open and (own := await pick_behind(ctx, pull)):
            picks.append(own)
    return [pick for pick in picks if pick.requesters]


CANCEL = Command(
    "cancel",
    "Withdraw a cherry-pick request, and close its PR unless someone has pushed to it.",
    _cancel,
    who=lambda _: "The requester; triage access or more",
    where="pull",
    options=(_ONTO,),
)
