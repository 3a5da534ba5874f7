"""The events that change a board, and the jobs that they start."""

from collections.abc import Sequence
from contextlib import suppress

import structlog
from packaging.version import Version

from bot.config.model import Config
from bot.domain.releases import belongs, branch_series
from bot.domain.tags import series_tags
from bot.domain.tasks import Task, find_boards, update_board
from bot.github import markers
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull, seconds
from bot.jobs.model import Lane, RetryAfter
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.spending import Allowance
from bot.tracker.issues import as_tracker, open_trackers, release_branches
from bot.tracker.ledger import LEDGERS, WATCHES, BoardWatch
from bot.tracker.refresh import Reread, refresh_board
from bot.tracker.saved import branch_of_subject
from bot.tracker.thread import has_headings

log = structlog.get_logger()
router = Router()

DEBOUNCE_SECONDS = 5


@router.job(
    update_board,
    key="board:{branch}",
    lane=Lane.BACKGROUND,
    debounce=DEBOUNCE_SECONDS,
    silent=True,
)
async def refresh(ctx: Context, *, branch: str, reread: Sequence[Reread] = ()) -> None:
    await _keep_pace(ctx, branch)
    try:
        await refresh_board(ctx, branch, reread)
    except (Refused, InvalidConfig) as error:
        # Such as a locked tracker. The next event tries again, and `refresh` gives the reason.
        log.warning("board not updated", branch=branch, reason=str(error))


async def _keep_pace(ctx: Context, branch: str) -> None:
    """Anyone can change a board, with a PR. Past a quota, its updates are spread over the hour."""
    quota = ctx.services.budgets.quota(f"board:{branch}")
    spread = Allowance(f"board-pace:{branch}", 1, quota.seconds / quota.limit)
    if await ctx.spender.spend(quota) and (wait := await ctx.spender.spend(spread)):
        raise RetryAfter(wait, "this board has been updated often")


@router.job(
    find_boards, key="board-find", lane=Lane.BACKGROUND, priority=Priority.COSMETIC, silent=True
)
async def find(ctx: Context, *, version: str, reread: Sequence[Reread] = ()) -> None:
    """Refresh the boards of the branches that make a version, of any product."""
    with suppress(InvalidConfig):
        config = await ctx.config()
        async with ctx.git() as repo:
            releases = await release_branches(repo, config)
        names = [name for name in releases if belongs(Version(version), branch_series(name))]
        await ctx.enqueue(*(_refresh(name, *reread) for name in names))


def _refresh(branch: str, *reread: Reread) -> Task:
    # Equal to the other features' tasks, so that one run serves them all.
    return refresh.task(branch=branch, reread=reread) if reread else refresh.task(branch=branch)


async def _may_have_board(ctx: RouteContext, branch: str, *, is_new: bool = False) -> bool:
    if not branch_series(branch) or not await ctx.may_be_release_branch(branch):
        return False
    watch = await ctx.records.get(WATCHES, branch)
    return is_new or watch is None or watch.tracker != 0


async def _boards(ctx: RouteContext) -> list[BoardWatch]:
    return [watch for watch in await ctx.records.all(WATCHES) if watch.tracker]


@router.on("pull_request", "opened", "closed", "reopened", "edited")
@router.on("pull_request", "ready_for_review", "converted_to_draft")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, moved = event.pull_request, event.changes and event.changes.base
    tasks = []
    if pull and await _may_have_board(ctx, pull.base.ref):
        tasks.append(_refresh(pull.base.ref))
    if moved and moved.ref.was and await _may_have_board(ctx, moved.ref.was):
        # No list of the old base's PRs tells of one that has left.
        tasks.append(_refresh(moved.ref.was, "pulls"))
    return tasks


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    branch = event.pushed_branch
    if not branch:
        tag = event.ref.removeprefix("refs/tags/")
        # A final tag that is deleted brings a frozen board back.
        watches = await (ctx.records.all(WATCHES) if event.deleted else _boards(ctx))
        return [_refresh(watch.branch) for watch in watches if series_tags(watch.branch, [tag])]
    is_new = not event.before.strip("0")
    is_wanted = not event.deleted and await _may_have_board(ctx, branch, is_new=is_new)
    return [_refresh(branch)] if is_wanted else []


@router.on("issues", "opened", "reopened", "closed", "deleted", "transferred", "unlocked")
@router.on("issues", "labeled", "unlabeled", "edited")
async def on_issue(event: Event, ctx: RouteContext) -> list[Task]:
    issue = event.issue
    if issue is None or (event.action == "edited" and not (event.changes and event.changes.title)):
        return []
    config = await ctx.config()
    label = _tracker_label(event, config)
    if config and event.label and event.label.name.casefold() != label.casefold():
        return []
    tasks = [_refresh(w.branch) for w in await _boards(ctx) if w.tracker == issue.number]
    tracker = as_tracker(issue, label)
    return [*tasks, find.task(version=str(tracker.version))] if tracker else tasks


@router.on("issue_comment", "created", "edited", "deleted")
async def on_comment(event: Event, ctx: RouteContext) -> list[Task]:
    issue, comment = event.issue, event.comment
    if issue is None or comment is None:
        return []
    tracker = as_tracker(issue, _tracker_label(event, await ctx.config()))
    if tracker is None:
        return []
    if ctx.is_me(comment.user):
        marker = markers.read(comment.body) if event.action == "deleted" else None
        branch = branch_of_subject(marker.subject) if marker else ""
        return [_refresh(branch, "comments")] if branch else []
    before = event.changes.body.was if event.changes and event.changes.body else None
    if not (has_headings(comment.body) or has_headings(before)):
        return []
    boards = [
        _refresh(w.branch, "comments") for w in await _boards(ctx) if w.tracker == issue.number
    ]
    return boards or [find.task(version=str(tracker.version), reread=["comments"])]


@router.on_swept_pulls
async def follow_pulls(ctx: Context, pulls: list[Pull]) -> list[Task]:
    tasks = []
    for branch, ledger in (await ctx.records.by_key(LEDGERS)).items():
        if any(pull.number in ledger.pulls and pull.base.ref != branch for pull in pulls):
            tasks.append(_refresh(branch, "pulls"))
        elif any(pull.base.ref == branch for pull in pulls):
            tasks.append(_refresh(branch))
    return tasks


@router.on_sweep
async def follow_trackers(ctx: Context, since: float) -> list[Task]:
    try:
        trackers = await open_trackers(ctx)
    except (Refused, InvalidConfig) as error:
        log.info("trackers not swept", reason=str(error))
        return []
    watches = await ctx.records.all(WATCHES)
    numbers = {tracker.issue.number for tracker in trackers}
    # A new database has to find the boards that nothing has happened on too.
    changed = [
        each.version
        for each in trackers
        if seconds(each.issue.updated_at) >= int(since)
        or not any(belongs(each.version, branch_series(watch.branch)) for watch in watches)
    ]
    return [
        *(_refresh(w.branch) for w in watches if w.tracker and w.tracker not in numbers),
        *(find.task(version=str(version), reread=["comments"]) for version in changed),
    ]


def _tracker_label(event: Event, config: Config | None) -> str:
    """While the config is unknown, any label of the issue's could be the one."""
    if config:
        return config.releases.tracker_label
    return next(iter(event.issue.label_names), "") if event.issue else ""
