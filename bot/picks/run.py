"""The job that brings one pick, a source onto a target, to where its record says it should be."""

from bot.commands.pick_line import with_category, written
from bot.commands.replies import answer, answer_all, answer_failure
from bot.config.model import Config
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.pick_pulls import recover
from bot.core.task import Task
from bot.core.together import both
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.logs import redact
from bot.picks import own_pull
from bot.picks.attempt import STACKED, Attempt
from bot.picks.outcomes import Outcome
from bot.picks.planning import tracker_if_any
from bot.picks.publish import PushBlocked
from bot.picks.record import Record
from bot.store.picks import PICKS, Pick, pick_key

feature = Feature()


@feature.job("pick.run", key="pick:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, source: int, target: str, pull: int | None = None) -> None:
    """`pull` is the pick PR whose event woke the job, in case the database has lost it."""
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None and pull and (pick := recover(await ctx.pull(pull), ctx.me)):
        pick.state = "open"
    if pick is None:
        return None
    if not (pull or pick.asks or pick.cancels):
        return await _tell_others(ctx, pick, pick.numbers)
    record = Record(ctx, pick)
    own = await own_pull.current_pull(record)
    if record.pick.cancels:
        await own_pull.cancel(record, own)
        own = await own_pull.current_pull(record) if record.pick.asks else None
    if record.pick.asks:
        await _answer_asks(record, own)
    await _tell_others(ctx, record.pick, pick.numbers)


async def _tell_others(ctx: Context, pick: Pick, carried: list[int]) -> None:
    """The board, and the requests that were waiting on this pick's PR to carry them."""
    tasks = [Task("board.refresh", {"branch": pick.target})]
    if pick.state != "open":
        for number in carried:
            other = await ctx.records.get(PICKS, pick_key(number, pick.target))
            if number != pick.source and other and other.asks:
                tasks.append(run.task(source=number, target=pick.target))
    if not pick.asks and (await ctx.records.get(STACKED, pick.key)) is not None:
        await ctx.records.put(STACKED, pick.key, None)
    await ctx.enqueue(*tasks)


async def _answer_asks(record: Record, own: Pull | None) -> None:
    ctx, pick, asks = record.ctx, record.pick, list(record.pick.asks)
    config = await ctx.config()
    source, tracker = await both(ctx.pull(pick.source), tracker_if_any(ctx, pick.target))
    attempt = Attempt(record, config, source, tracker, asks)
    outcome = await attempt.outcome(own)
    slots = [ask.slot for ask in asks]
    await answer_all(ctx, slots, outcome.text, needs_person=outcome.needs_person)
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
    is_undone = outcome.state in ("conflict", "refused", "open")
    stands = pick.pull and (pick.state == "open" or (pick.state == "merged" and not is_undone))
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


@run.on_failure
async def report_failure(
    ctx: Context, error: Exception, job: int, *, source: int, target: str, pull: int | None = None
) -> None:
    """The asks stay on the record, so that `pickwick jobs retry` can still answer them."""
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None:
        return
    # As last read: GitHub may be what has failed.
    rules = (await ctx.services.configs.last_known(ctx.repo) or Config()).picks
    for ask in pick.asks:
        if isinstance(error, PushBlocked):
            text = ctx.render(
                "picks/outcomes:push_blocked",
                target=target,
                user=ask.request.user,
                kind=error.kind,
                detail=redact(error.detail),
                again=written(with_category(ask.request, rules), target),
            )
            await answer(ctx, ask.slot, text, needs_person=True)
        elif not ask.failed:
            await answer_failure(ctx, ask.slot, error, job)
    for slot in pick.cancels:
        await answer_failure(ctx, slot, error, job)
    if pick.asks:
        await Record(ctx, pick).fail()
        await ctx.enqueue(Task("board.refresh", {"branch": target}))
