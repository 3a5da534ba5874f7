"""The job that brings one pick, a source onto a target, to where its record says it should be."""

from bot.commands.replies import answer, answer_failure
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.pick_pulls import recover
from bot.core.task import Task
from bot.core.together import both
from bot.core.trackers import Tracker, find_tracker
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.logs import redact
from bot.picks import options, own_pull
from bot.picks.attempt import STACKED, Attempt
from bot.picks.outcomes import Outcome
from bot.picks.publish import PushBlocked
from bot.picks.record import Record
from bot.store.picks import PICKS, pick_key

feature = Feature()


@feature.job("pick.run", key="pick:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, source: int, target: str, pull: int | None = None) -> None:
    """`pull` is the pick PR whose event woke the job, in case the database has lost it."""
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None and pull and (pick := recover(await ctx.pull(pull), ctx.me)):
        pick.state = "open"
    if pick is None:
        return
    record = Record(ctx, pick)
    own = await own_pull.current_pull(record)
    if record.pick.cancels:
        await own_pull.cancel(record, own)
        own = await own_pull.current_pull(record) if record.pick.asks else None
    if record.pick.asks:
        await _answer_asks(record, own)
    await ctx.enqueue(Task("board.refresh", {"branch": target}))


async def _answer_asks(record: Record, own: Pull | None) -> None:
    ctx, pick, asks = record.ctx, record.pick, list(record.pick.asks)
    config = await ctx.config()
    source, tracker = await both(ctx.pull(pick.source), _tracker(ctx, pick.target))
    attempt = Attempt(record, config, source, tracker, asks)
    outcome = await attempt.outcome(own)
    for ask in asks:
        await answer(ctx, ask.slot, outcome.text, needs_person=outcome.needs_person)
    if outcome.state != "waiting" and source.base.ref != ctx.repo.default_branch:
        await ctx.records.put(STACKED, pick.key, None)
    await _store(attempt, outcome)
    if own and not own.is_open and pick.opening:
        # It was closed or merged before we had finished announcing it.
        await own_pull.current_pull(record)


async def _store(attempt: Attempt, outcome: Outcome) -> None:
    record, ask = attempt.record, attempt.ask
    pick = record.pick
    if outcome.state is None:
        return await record.drop(attempt.asks)
    answered = [] if outcome.state == "waiting" else attempt.asks
    # A repeat that came to nothing leaves the earlier PR, and its requester, on the record.
    stands = pick.state == "open" or (pick.state, outcome.state) == ("merged", "present")
    if stands or outcome.state == "open":
        return await record.update(
            answered=answered, opening=False, state=pick.state if stands else "open"
        )
    await record.update(
        answered=answered,
        opening=False,
        state=outcome.state,
        request=ask.request,
        requested_at=ask.at,
        title=attempt.source.title,
        pull=None,
        earlier_pull=pick.pull or pick.earlier_pull,
        sources=[],
    )


async def _tracker(ctx: Context, target: str) -> Tracker | None:
    try:
        return await find_tracker(ctx, target)
    except Refused as refusal:
        # Issues are turned off. Any other refusal could be hiding a closed phase.
        if refusal.is_gone:
            return None
        raise


@run.on_failure
async def report_failure(
    ctx: Context, error: Exception, job: int, *, source: int, target: str, pull: int | None = None
) -> None:
    """The asks stay on the record, so that `pickwick jobs retry` can still answer them."""
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None:
        return
    for ask in pick.asks:
        if isinstance(error, PushBlocked):
            text = ctx.render(
                "picks/outcomes:push_blocked",
                target=target,
                user=ask.request.user,
                kind=error.kind,
                detail=redact(error.detail),
                again=options.written(ask.request, target),
            )
            await answer(ctx, ask.slot, text, needs_person=True)
        else:
            await answer_failure(ctx, ask.slot, error, job)
    for slot in pick.cancels:
        await answer_failure(ctx, slot, error, job)
    if pick.asks and pick.state != "open":
        await Record(ctx, pick).update(state="failed")
        await ctx.enqueue(Task("board.refresh", {"branch": target}))
