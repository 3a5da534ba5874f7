"""The jobs that answer a pick's requests, and the events that start them."""

from typing import Any

import msgspec
from msgspec.structs import replace

from bot.commands.context import CommandSource
from bot.commands.pick_line import pick_command, with_category
from bot.commands.replies import answer, answer_all, answer_failure
from bot.commands.words import quote
from bot.concurrency import both
from bot.config.model import Config
from bot.domain.picks import PICKS, Pick, Request, branch_address, pick_key, recover
from bot.domain.tasks import Task, apply_request_label, run_commands, run_pick, update_board
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.logs import redact
from bot.picks import own_pull
from bot.picks.attempt import STACKED, Attempt
from bot.picks.outcomes import Outcome, outcome_of, phase_refusal
from bot.picks.planning import plan, rules_or_defaults, tracker_if_any
from bot.picks.publish import PushBlocked
from bot.picks.record import Record
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router

router = Router()

SECOND_LOOK_SECONDS = 30


@router.job(run_pick, key="pick:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND)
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
    tasks = [update_board.task(branch=pick.target)]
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
                again=pick_command(with_category(ask.request, rules), target),
            )
            await answer(ctx, ask.slot, text, needs_person=True)
        elif not ask.failed:
            await answer_failure(ctx, ask.slot, error, job)
    for slot in pick.cancels:
        await answer_failure(ctx, slot, error, job)
    if pick.asks:
        await Record(ctx, pick).fail()
        await ctx.enqueue(update_board.task(branch=target))


@router.job(
    "pick.dry_run", key="dry-run:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND
)
async def dry_run(ctx: Context, *, source: int, target: str, request: dict[str, Any]) -> None:
    config, pull = await both(ctx.config(), ctx.pull(source))
    wish = replace(msgspec.convert(request, Request), draft=False)
    async with ctx.git() as repo:
        found = await plan(ctx, repo, config.picks, pull, target, wish, ctx.now())
    wish = with_category(wish, config.picks)
    outcome = await outcome_of(ctx, found, pull, target, wish, [wish.user])
    texts = [outcome.text, ctx.render("picks/outcomes:dry_run_note", unmerged=pull.is_open)]
    if outcome.state in ("open", "conflict"):
        tracker = await tracker_if_any(ctx, target)
        refusal = await phase_refusal(ctx, config, tracker, target, wish, [wish.user])
        texts += [refusal.text] if refusal else []
    if ctx.slot:
        await answer(ctx, ctx.slot, "\n\n".join(texts))


@router.on("pull_request", "closed", "reopened")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull = event.pull_request
    if pull is None:
        return []
    picks = await ctx.records.all(PICKS, prefix=f"{pull.number}:")
    tasks = [run.task(source=pick.source, target=pick.target) for pick in picks if pick.is_awaited]
    # The API can be behind its own event, and no other event would follow.
    tasks += [task.after(SECOND_LOOK_SECONDS) for task in tasks]
    if pull.author.is_bot and (address := branch_address(pull.head.ref)):
        tasks.append(run.task(source=address[0], target=address[1], pull=pull.number))
    return tasks


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    if event.pushed_branch != ctx.repo.default_branch:
        return []
    waiting = await ctx.records.all(STACKED)
    return [run.task(source=each.source, target=each.target) for each in waiting]


@router.on("pull_request", "labeled", "unlabeled")
async def on_label(event: Event, ctx: RouteContext) -> list[Task]:
    pull, label, config = event.pull_request, event.label, await ctx.config()
    if pull is None or label is None or ctx.is_me(event.sender):
        return []
    if config and not config.picks.requested_branch(label.name):
        return []
    return [label_changed.task(number=pull.number, label=label.name, user=event.actor.login)]


@router.job(apply_request_label, key="pick-label:{number}", ordered=True)
async def label_changed(ctx: Context, *, number: int, label: str, user: str) -> None:
    """A request label is its labeller's command. Taking it off withdraws a request that waits."""
    branch = (await rules_or_defaults(ctx)).requested_branch(label)
    if not branch or user == ctx.me.login:
        return
    pull = await ctx.pull(number)
    verb = "cherry-pick"
    if label not in pull.label_names:
        verb = "cancel"
        picks = await ctx.records.all(PICKS, prefix=f"{number}:")
        asks = [a for pick in picks if pick.target.lower() == branch.lower() for a in pick.asks]
        if not asks or not all(ask.slot.reply.startswith(CommandSource.LABEL) for ask in asks):
            return
    origin = CommandSource(
        number, f"{CommandSource.LABEL}{ctx.delivery}:{branch}", user, True, pull.author.login
    )
    lines = [("bot", f"{verb} --onto {quote(branch)}")]
    task = run_commands.task(number=number, origin=msgspec.to_builtins(origin), lines=lines)
    await ctx.enqueue(task.answering(origin.first_slot))
