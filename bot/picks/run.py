"""The jobs that answer a pick's requests, and the events that start them."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from bot.commands.pick_line import pick_command, with_category
from bot.commands.reconcile import HELD
from bot.commands.replies import answer, answer_all, answer_failure, awaited_by, note
from bot.concurrency import both
from bot.config.model import Config
from bot.domain.checks import kept_despite
from bot.domain.pick_notes import Note
from bot.domain.pick_pulls import known_address, recover, state_of
from bot.domain.picks import PICKS, Pick, pick_key
from bot.domain.requests import PendingRequest, Request, deciding
from bot.domain.tasks import Task, open_next_tracker, reconcile_thread, run_pick, update_board
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.logs import redact
from bot.picks import labelling, on_source, own_pull, retry
from bot.picks.admission import phase_refusal, rejection
from bot.picks.attempt import STACKED, Attempt
from bot.picks.outcomes import outcome_of
from bot.picks.own_pull import Record
from bot.picks.planning import pending_picks, plan, waiting_for
from bot.picks.publish import PushBlocked
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Records
from bot.store.refs import ReplyTarget
from bot.tracker.issues import trackers_for

router = Router(labelling.router, on_source.router, retry.router)


@router.job(run_pick, key="pick:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(
    ctx: Context, *, source: int, target: str, pull: int | None = None, then: Sequence[int] = ()
) -> None:
    """`pull` is the pick PR whose event woke the job, in case the database has lost it.

    `then` are the sources whose picks follow this one.
    """
    await _run(ctx, source, target, pull)
    await _start_next(ctx, target, then)


async def _start_next(ctx: Context, target: str, then: Sequence[int]) -> None:
    if then:
        await ctx.enqueue(run.task(source=then[0], target=target, then=then[1:]))


async def _run(ctx: Context, source: int, target: str, pull: int | None) -> None:
    pick = await own_pull.stored_pick(ctx, source, target)
    if pick is None and pull and (marked := recover(await ctx.pull(pull), ctx.me)):
        # As it was before the event, so that a close or a merge is still followed up.
        pick = marked.opened(pull)
    if pick is None:
        return None
    if not (pull or pick.pending or pick.cancels):
        return await _tell_others(ctx, pick)
    record = Record(ctx, pick)
    with awaited_by(lambda: _unanswered(record.pick)):
        own = await own_pull.current_pull(record, pull)
        if record.pick.cancels:
            await own_pull.cancel(record, own)
            own = await own_pull.current_pull(record) if record.pick.pending else None
        if record.pick.pending:
            try:
                await _answer_requests(record, own)
            except InvalidConfig as error:
                await _wait_for_config(record, error)
    await _tell_others(ctx, record.pick)


def _unanswered(pick: Pick) -> list[ReplyTarget]:
    return [*pick.cancels, *(each.reply_to for each in pick.pending if not each.failed)]


async def _tell_others(ctx: Context, pick: Pick) -> None:
    """The board, the source, and the requests that wait for this pick."""
    tasks = [update_board.task(branch=pick.target), *await on_source.after_change(ctx, pick.source)]
    if not pick.is_on_its_way:
        tasks += await waiting_for(ctx, pick.target, pick.source, pick.numbers)
    if pick.waits_for and pick.is_awaited:
        # One that ended while this job ran did not know that it was awaited.
        pending = {each.number for each in await pending_picks(ctx, pick.target)}
        if not pending.issuperset(pick.waits_for):
            tasks.append(run.task(source=pick.source, target=pick.target))
    if not pick.pending and (await ctx.records.get(STACKED, pick.key)) is not None:
        await ctx.records.put(STACKED, pick.key, None)
    await ctx.enqueue(*tasks)


async def _answer_requests(record: Record, own: Pull | None) -> None:
    ctx, pick, requests = record.ctx, record.pick, record.pick.pending
    config = await ctx.config()
    source, trackers = await both(ctx.pull(pick.source), trackers_for(ctx, pick.target))
    attempt = Attempt(record, config, source, trackers, requests)
    outcome = await attempt.outcome(own)
    tracker = await attempt.tracker()
    replies = [each.reply_to for each in requests]
    state, waits_for = outcome.state, outcome.waits_for
    after = state and record.pick.answered(requests, state, source.title, waits_for)
    await _note(ctx, after, requests)
    text = outcome.text
    if deciding(requests).is_again:
        why = ctx.render("picks/outcomes:tried_again", pick=pick, users=pick.requesters)
        text = f"{text}\n\n{why}"
    await answer_all(
        ctx, replies, text, needs_person=outcome.needs_person, is_plain=outcome.is_plain
    )
    if outcome.state is None:
        await record.apply(Pick.dropped, requests)
    else:
        await record.apply(Pick.answered, requests, outcome.state, source.title, outcome.waits_for)
    if outcome.state and not tracker:
        await ctx.enqueue(open_next_tracker.task(branch=pick.target))
    if own and not own.is_open and pick.opening:
        # It was closed or merged before we had finished announcing it.
        await own_pull.current_pull(record)


async def _wait_for_config(record: Record, error: InvalidConfig) -> None:
    ctx, pick = record.ctx, record.pick
    if not (requests := [each for each in pick.pending if not each.failed]):
        raise error
    await ctx.records.put(HELD, pick.source, True)
    await _note(ctx, pick, requests)
    text = ctx.render("commands/messages:waiting_for_config", error=error, target=pick.target)
    await answer_all(ctx, [each.reply_to for each in requests], text)


async def _note(ctx: Context, pick: Pick | None, requests: Sequence[PendingRequest]) -> None:
    """Each reply's marker gets what a lost database would need of the pick."""
    for asked in requests:
        found = pick and Note.of(pick, asked.at, asked)
        if pick and found and asked.request.allow_reverted:
            commits = [*pick.commits, *(source.commit for source in pick.sources)]
            found = replace(found, kept=await kept_despite(ctx.records, pick.target, commits))
        await note(ctx, asked.reply_to, found)


@run.on_failure
async def report_failure(
    ctx: Context,
    error: Exception,
    job: int,
    *,
    source: int,
    target: str,
    pull: int | None = None,
    then: Sequence[int] = (),
) -> None:
    """The requests stay on the record, so that `pickwick jobs retry` can still answer them."""
    await _start_next(ctx, target, then)
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None:
        return
    # As last read: GitHub may be what has failed.
    rules = (await ctx.services.configs.last_known(ctx.repo) or Config()).picks
    await _note(ctx, pick.failed(pick.pending), pick.pending)
    for asked in pick.pending:
        if isinstance(error, PushBlocked):
            text = ctx.render(
                "picks/outcomes:push_blocked",
                target=target,
                user=asked.request.user,
                branches=rules.branch_name.partition("{")[0] + "**",
                kind=error.kind,
                is_workflow=ctx.me.is_shared,
                detail=redact(error.detail),
                again=pick_command(with_category(asked.request, rules), target),
            )
            await answer(ctx, asked.reply_to, text, needs_person=True)
        elif not asked.failed:
            await answer_failure(ctx, asked.reply_to, error, job)
    for reply_to in pick.cancels:
        await answer_failure(ctx, reply_to, error, job)
    if pick.pending:
        record = Record(ctx, pick)
        await record.apply(Pick.failed, pick.pending)
        await _tell_others(ctx, record.pick)


@router.job(
    "pick.dry_run", key="dry-run:{source}:{target}", lane=Lane.GIT, priority=Priority.COMMAND
)
async def dry_run(ctx: Context, *, source: int, target: str, request: dict[str, Any]) -> None:
    config, pull = await both(ctx.config(), ctx.pull(source))
    asked = replace(msgspec.convert(request, Request), draft=False)
    async with ctx.git() as repo:
        found = await plan(ctx, repo, config.picks, pull, target, asked, ctx.now(), dry_run=True)
    users = [asked.user]
    outcome = await outcome_of(ctx, found, pull, target, with_category(asked, config.picks), users)
    texts = [outcome.text, ctx.render("picks/outcomes:dry_run_note", unmerged=pull.is_open)]
    if outcome.state in ("open", "conflict"):
        refusal = await rejection(ctx, source, (), target, users)
        refusal = refusal or await phase_refusal(ctx, pull, target, asked, users)
        texts += [refusal.text] if refusal else []
    if ctx.reply_to:
        await answer(ctx, ctx.reply_to, "\n\n".join(texts))


@router.on("pull_request", "closed", "reopened")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull = event.pull_request
    if pull is None:
        return []
    may_be_ours = pull.author.is_bot or ctx.is_me(pull.user)
    if address := may_be_ours and await known_address(ctx.records, pull):
        tasks = [run.task(source=address[0], target=address[1], pull=pull.number)]
    else:
        tasks = []
    # A request that waits has a reply or a label, unless its job is still at work.
    picks, config = await ctx.records.all(PICKS, prefix=f"{pull.number}:"), await ctx.config()
    labels = [
        name for name in pull.label_names if not config or config.picks.requested_branches(name)
    ]
    if pull.comments != 0 or labels or any(pick.is_awaited for pick in picks):
        tasks.append(reconcile_thread.task(number=pull.number))
    return tasks + await _for_stacks(ctx.records)


@router.on("pull_request", "synchronize")
async def on_source_pushed(event: Event, ctx: RouteContext) -> list[Task]:
    """The replies that say whether it would apply are about the old head."""
    pull, config = event.pull_request, await ctx.config()
    if pull is None or not (config and config.picks.require_decision):
        return []
    picks = await ctx.records.all(PICKS, prefix=f"{pull.number}:")
    return [run.task(source=p.source, target=p.target).as_backlog() for p in picks if p.is_awaited]


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    is_news = event.deleted or await ctx.may_be_trunk(event.pushed_branch)
    return await _for_stacks(ctx.records) if is_news else []


@router.on_swept_pulls
async def follow_pulls(ctx: Context, pulls: list[Pull]) -> list[Task]:
    """Our own PRs that have ended or come back, and sources whose requests wait for their end."""
    tasks = []
    for pull in pulls:
        if address := ctx.me.is_me(pull.user) and await known_address(ctx.records, pull):
            pick = await ctx.records.get(PICKS, pick_key(*address))
            is_current = pick and pick.pull == pull.number
            if not pick or (is_current and pick.pull_became(state_of(pull)) != pick):
                tasks.append(run.task(source=address[0], target=address[1], pull=pull.number))
        picks = await ctx.records.all(PICKS, prefix=f"{pull.number}:")
        if not pull.is_open and any(pick.is_awaited or not pick.heard_at for pick in picks):
            tasks.append(reconcile_thread.task(number=pull.number))
    return tasks


@router.on_sweep
async def follow_stacks(ctx: Context, _since: float) -> list[Task]:
    return await _for_stacks(ctx.records)


async def _for_stacks(records: Records) -> list[Task]:
    return [run.task(source=each.source, target=each.target) for each in await records.all(STACKED)]
