"""Watch the trunk for follow-ups to what a release has, tell people once, and tell the board."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from bot.audit.findings import FollowUp
from bot.audit.report import Audit
from bot.audit.undone import FromTrunk
from bot.commands import reconcile
from bot.commands.pick_line import SuggestedFix, pick_command
from bot.domain.checks import REVERT_WATCHES
from bot.domain.picks import PICKS, Pick
from bot.domain.suggestions import FOLLOW_UPS, LANDED, Landed, Suggestion
from bot.domain.tasks import Task, announce_reverts, update_board
from bot.github import markers
from bot.github.events import Event
from bot.github.models import Pull
from bot.history.causes import causes
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Records
from bot.tracker import suggestions
from bot.tracker.issues import Tracker, find_tracker
from bot.tracker.phase import phase_of

router = Router()


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    """One that undoes a part of a pick edits a watched file, which wakes the same job."""
    is_trunk, name = await ctx.may_be_trunk(event.pushed_branch), ctx.repo.full_name
    if is_trunk and any(causes(commit.message, name) for commit in event.commits):
        return await _look_again(ctx.records)
    return []


@router.on("pull_request", "closed")
async def on_merge(event: Event, ctx: RouteContext) -> list[Task]:
    pull = event.pull_request
    is_for_trunk = pull and await ctx.may_be_trunk(pull.base.ref)
    return _describing(pull, ctx.repo.full_name) if pull and is_for_trunk else []


@router.on_swept_pulls
async def follow_merges(ctx: Context, pulls: list[Pull]) -> list[Task]:
    trunk = await ctx.trunk()
    return [t for p in pulls if p.base.ref == trunk for t in _describing(p, ctx.repo.full_name)]


def _describing(pull: Pull, repository: str) -> list[Task]:
    """A description often stays out of the commit, and the event has it for nothing."""
    commit = pull.merge_commit_sha if pull.merged_at else None
    if not commit or not (named := causes(f"{pull.title}\n\n{pull.body or ''}", repository)):
        return []
    return [describe.task(commit=commit, landed=msgspec.to_builtins(Landed(pull.number, named)))]


@router.job("follow_ups.describe", key="landed:{commit}", lane=Lane.BACKGROUND, silent=True)
async def describe(ctx: Context, *, commit: str, landed: dict[str, Any]) -> None:
    if (new := msgspec.convert(landed, Landed)) != await ctx.records.get(LANDED, commit):
        await ctx.records.put(LANDED, commit, new)
    await ctx.enqueue(*await _look_again(ctx.records))


async def _look_again(records: Records) -> list[Task]:
    branches = {each.branch for each in await records.all(REVERT_WATCHES)}
    branches |= {pick.target for pick in await records.all(PICKS) if pick.state == "open"}
    return [announce_reverts.task(branch=name, reverts=[]) for name in sorted(branches)]


async def find(ctx: Context, has: FromTrunk) -> list[Suggestion]:
    """Also those to open picks. The board is told if they have changed."""
    branch, history = has.name, has.history
    picks = await ctx.records.all(PICKS, bucket=branch)
    coming = [sha for p in picks if p.state == "open" for sha in p.commits]
    fixes = await has.follow_ups(await suggestions.described(ctx, branch, history), coming)
    found = await suggestions.suggest(ctx, history, fixes)
    if found != (await ctx.records.get(FOLLOW_UPS, branch) or []):
        await ctx.records.put(FOLLOW_UPS, branch, found or None)
        await ctx.enqueue(update_board.task(branch=branch))
    return found


async def without_decided(ctx: Context, audit: Audit) -> Audit:
    """One that someone has asked for is among the requests, and a rejected one is no finding."""
    fixes = {each.change.id: each.fix for each in audit.follow_ups}
    found = await suggestions.suggest(ctx, audit.history, list(fixes.values()))
    left = await suggestions.undecided(ctx, audit.branch, found)
    return replace(
        audit, follow_ups=[FollowUp(audit.branch, fixes[s.change.commit], s) for s in left]
    )


async def announce(ctx: Context, branch: str, recent: Sequence[Suggestion]) -> None:
    new = [each for each in recent if not await suggestions.was_told(ctx, branch, each)]
    if not (new := await suggestions.undecided(ctx, branch, new)):
        return
    # A request or a rejection may be older than the database.
    named = (change for each in new for change in (each.change, each.cause) if change)
    await reconcile.restore(ctx, *(change.number for change in named if change.number))
    picks = await ctx.records.all(PICKS, bucket=branch)
    new = [
        each
        for each in await suggestions.undecided(ctx, branch, new)
        if not any(_has_own_reply(ctx, pick, each) for pick in _fixed_by(each, picks))
    ]
    tracker = await find_tracker(ctx, branch) if new else None
    threads: dict[int, list[Suggestion]] = defaultdict(list)
    for each in new:
        # With no tracker, a change from before the cut has nobody who answers for it.
        sources = [each.cause.number] if each.cause and each.is_to_a_pick else []
        for number in [tracker.issue.number] if tracker else filter(None, sources):
            threads[number].append(each)
    for number, items in threads.items():
        await _tell(ctx, number, branch, items, picks, tracker)
    await suggestions.mark_told(ctx, branch, new)


def _fixed_by(follow_up: Suggestion, picks: Sequence[Pick]) -> list[Pick]:
    cause, made = follow_up.cause, (pick for pick in picks if pick.state in ("open", "merged"))
    return [p for p in made if cause and (cause.commit in p.commits or cause.number in p.numbers)]


def _has_own_reply(ctx: Context, pick: Pick, follow_up: Suggestion) -> bool:
    """It is being written, or it named the follow-up and the database may have forgotten that."""
    return pick.opening or follow_up.landed_at < int(pick.requested_at) < ctx.services.started_at


async def _tell(
    ctx: Context,
    number: int,
    branch: str,
    items: Sequence[Suggestion],
    picks: Sequence[Pick],
    tracker: Tracker | None,
) -> None:
    """A notice's marker lists its commits, so a new database does not tell of them again."""
    topic, config = f"follow-ups:{branch}:", await ctx.config()
    earlier = [m.data for m, _ in await ctx.comments.marked(number) if m.subject.startswith(topic)]
    told = {sha for data in earlier if isinstance(data, list) for sha in data}
    if not (items := [each for each in items if each.change.commit[:12] not in told]):
        return
    request = suggestions.admitted(config.picks, await phase_of(ctx, branch))
    pulls = [] if tracker else filter(None, (each.change.number for each in items))
    fixed = [pick for each in items for pick in _fixed_by(each, picks)]
    text = ctx.render(
        "tracker/suggestions:notice",
        trunk=config.trunk,
        branch=branch,
        found=items,
        people=sorted({user for pick in fixed for user in (pick.request.user, *pick.wanted_by)}),
        line=await suggestions.line_for(ctx, tracker, branch, items) if tracker else "",
        lines=[SuggestedFix(pick_command(request, branch), pull) for pull in pulls],
    )
    commits = [each.change.commit[:12] for each in items]
    subject = topic + markers.digest(" ".join(commits))
    await ctx.comments.put(number, subject, text, data=commits, once=True, brand_new=True)
