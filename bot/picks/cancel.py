"""`cancel`: withdraw a request."""

from functools import partial

from bot.commands.call import Call
from bot.commands.grammar import Command, Option
from bot.commands.words import branch_typed
from bot.core.context import Context
from bot.core.pick_pulls import recover
from bot.github.models import Pull
from bot.picks.options import ONTO
from bot.picks.run import run
from bot.store.picks import PICKS, Pick
from bot.store.refs import Slot

_ONTO = Option(ONTO.flags, "Only the requests for these branches.", "BRANCH", "many")


async def _cancel(call: Call) -> None:
    live = await _live_picks(call)
    wanted = {branch_typed(name).casefold() for name in call.line.many(_ONTO)}
    chosen = [pick for pick in live if not wanted or pick.target.casefold() in wanted]
    if not chosen or len(chosen) < len(wanted):
        missing = sorted(wanted - {pick.target.casefold() for pick in chosen})
        call.explain("picks/refusals:nothing_to_cancel", missing=missing, live=live)
    for pick in chosen:
        if not _may_cancel(call, pick):
            call.explain("picks/refusals:may_not_cancel", call=call, pick=pick)
            continue
        slot = call.slot(f"cancel:{pick.target}")
        task = run.task(source=pick.source, target=pick.target)
        call.later(task, slot, "picks/replies:cancelling", target=pick.target)
        call.before_jobs(partial(_store, call.ctx, pick, slot))


async def _live_picks(call: Call) -> list[Pick]:
    """Those of this PR, or the one of which this is the pick PR."""
    ctx = call.ctx
    picks = await ctx.records.all(PICKS, prefix=f"{call.number}:")
    if call.origin.thread_author == ctx.me.login:
        pull = await ctx.github.get("pulls/{n}", Pull, n=call.number)
        if own := recover(pull, ctx.me):
            stored = await ctx.records.get(PICKS, own.key) or own
            picks += [stored] if stored.pull == call.number else []
    return [pick for pick in picks if pick.asks or pick.state in Pick.LIVE]


def _may_cancel(call: Call, pick: Pick) -> bool:
    """Without triage rights, only if nobody else wants it."""
    wanting = {ask.request.user for ask in pick.asks}
    if pick.state in Pick.LIVE:
        wanting.add(pick.request.user)
    return call.rights.at_least("triage") or wanting == {call.user}


async def _store(ctx: Context, known: Pick, slot: Slot) -> None:
    def edit(stored: Pick | None) -> Pick:
        pick = stored or known
        pick.cancels = list(dict.fromkeys([*pick.cancels, slot, *(ask.slot for ask in pick.asks)]))
        pick.asks = []
        return pick

    await ctx.records.change(PICKS, known.key, edit)


CANCEL = Command(
    "cancel",
    "Withdraw a cherry-pick request, and close its PR unless someone has pushed to it.",
    _cancel,
    who=lambda _: "The requester; triage access or more",
    where="pull",
    options=(_ONTO,),
)
