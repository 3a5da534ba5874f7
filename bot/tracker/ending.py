"""The final tag: it freezes the board, and the next request opens the next release's tracker."""

from collections.abc import Iterable
from contextlib import suppress

import structlog

from bot.concurrency import both
from bot.domain.tags import ending_tag, is_final, series_tags
from bot.domain.tasks import (
    Task,
    freeze_board,
    open_next_tracker,
    review_release,
    sweep_releases,
    update_board,
)
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import listening_since
from bot.runtime.router import Router
from bot.store.records import DAY, Kind
from bot.tracker import shipped
from bot.tracker.commands import open_tracker
from bot.tracker.issues import release_branches, trackers_for
from bot.tracker.ledger import FROZEN, Frozen
from bot.tracker.refresh import write_last_board

log = structlog.get_logger()
router = Router(shipped.router)

# A tag that no event announced is news for this long. An upgrade finds older ones.
NEWS_SECONDS = 30 * DAY

# By branch: the release after which a request has looked for a tracker to follow.
_FOLLOWED = Kind("tracker-followed", str)


@router.on("push")
async def on_tag(event: Event, _: RouteContext) -> list[Task]:
    if event.pushed_branch or event.deleted:
        return []
    tag = event.ref.removeprefix("refs/tags/")
    return [finish.task(tag=tag)] if is_final(tag) else []


@router.job(sweep_releases, key="release-sweep", lane=Lane.BACKGROUND, priority=Priority.COSMETIC)
async def find_missed_tags(ctx: Context) -> None:
    """Each branch's last release, if it is recent. Only its commit's date can tell that."""
    config = await ctx.config()
    async with ctx.git() as repo:
        branches, tags = await both(release_branches(repo, config), repo.tags())
        last = {tag for branch in branches if (tag := _last_release(branch, tags))}
        commits = await repo.find_commits(tags[tag] for tag in last)
    since = max(await listening_since(ctx), ctx.now() - NEWS_SECONDS)
    recent = {sha for sha, commit in commits.items() if commit.committed_at.timestamp() >= since}
    await ctx.enqueue(*(finish.task(tag=tag) for tag in sorted(last) if tags[tag] in recent))


def _last_release(branch: str, tags: Iterable[str]) -> str:
    finals = [tag for each, tag in series_tags(branch, tags).items() if not each.is_prerelease]
    return finals[-1] if finals else ""


@router.job("release.finish", key="release:{tag}", lane=Lane.BACKGROUND, silent=True)
async def finish(ctx: Context, *, tag: str) -> None:
    """People often close the tracker before they tag."""
    with suppress(InvalidConfig):
        async with ctx.git() as repo:
            branches, tags = await both(release_branches(repo, await ctx.config()), repo.tags())
        for branch in branches:
            if tag not in series_tags(branch, tags).values():
                continue
            trackers = await trackers_for(ctx, branch, closed_too=True)
            ended = [t.issue.number for t in trackers if ending_tag(branch, t.version, tags) == tag]
            # The freeze comes first, so that the requests which the tag lets in are the next's.
            await ctx.enqueue(
                *(freeze_board.task(branch=branch, number=n, is_news=True) for n in ended)
            )
            if not ended:
                await _after_release(ctx, branch, tag)


async def _after_release(ctx: Context, branch: str, tag: str) -> None:
    """All that a release starts, with a tracker or without. It can run twice for one tag."""
    await ctx.enqueue(
        shipped.find_sources.task(branch=branch, tag=tag), review_release.task(branch=branch)
    )


@router.job(freeze_board, key="board:{branch}", lane=Lane.BACKGROUND, silent=True)
async def freeze(ctx: Context, *, branch: str, number: int, is_news: bool = False) -> None:
    with suppress(InvalidConfig):
        trackers = [
            t for t in await trackers_for(ctx, branch, closed_too=True) if t.issue.number == number
        ]
        async with ctx.git() as repo:
            tags = await repo.tags()
            if not trackers or not (tag := ending_tag(branch, trackers[0].version, tags)):
                return
            tagged = await repo.commit(tags[tag])
        try:
            was_live = await write_last_board(ctx, trackers[0], branch, tagged.id)
        except Refused as refusal:
            # Such as a locked tracker. `refresh` tries again.
            log.warning("board not frozen", branch=branch, reason=str(refusal))
            was_live = False
        await ctx.records.put(FROZEN, f"{branch}:{number}", Frozen(branch, tagged.id))
        if is_news or (was_live and tagged.committed_at.timestamp() > ctx.now() - NEWS_SECONDS):
            await _after_release(ctx, branch, tag)
        await ctx.enqueue(update_board.task(branch=branch))


@router.job(open_next_tracker, key="track", lane=Lane.BACKGROUND, silent=True)
async def follow(ctx: Context, *, branch: str) -> None:
    """Only where the last release had a tracker, and nobody has opened or closed the next."""
    async with ctx.git() as repo:
        tags = await repo.tags()
    released = _last_release(branch, tags)
    if not released or await ctx.records.get(_FOLLOWED, branch) == released:
        return
    with suppress(InvalidConfig):
        ends = {
            ending_tag(branch, each.version, tags)
            for each in await trackers_for(ctx, branch, closed_too=True)
        }
        if released in ends and "" not in ends:
            await open_tracker(ctx, branch, "")
        await ctx.records.put(_FOLLOWED, branch, released)
