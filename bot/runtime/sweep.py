"""Find what no event announced: read what has changed in a repository, and show the features."""

from collections.abc import Sequence

import structlog
from msgspec import Struct
from msgspec.structs import replace

from bot.concurrency import both
from bot.domain.tags import may_be_release
from bot.domain.tasks import FULL_CHECKS, Task, sweep_all, sweep_repository
from bot.git.commit import Span
from bot.git.diff import edits, readable
from bot.git.repo import HEADS, TAGS, Repo
from bot.github.changes import changed_comments, changed_pulls
from bot.github.credentials import App
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.events import Event, MergeGroup, PushedCommit
from bot.github.limits import Priority
from bot.github.models import Installation, seconds, timestamp
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import SCANNED, listening_since, repositories_in_use
from bot.runtime.router import Router
from bot.store.records import Kind
from bot.store.refs import RepoRef

log = structlog.get_logger()
router = Router()

# Each sweep looks back past the last one's start: lists lag, and clocks differ.
OVERLAP_SECONDS = 120
FIRST_LOOK = 5
# Past this, a branch's move counts as one that may have edited any file.
MAX_LISTED_COMMITS = 200

_QUEUE = f"{HEADS}gh-readonly-queue/"
_NO_COMMIT = "0" * 40


class Swept(Struct, frozen=True):
    """All that changed before these times has been seen."""

    comments: float
    pulls: float
    rest: float
    # A reading of the PRs that was interrupted: the pages that it has done, and its own time.
    pull_pages: int = 0
    pulls_next: float = 0


_SWEPT = Kind("swept", Swept)
# The trunk, the release branches, their tags and the merge queues, as last seen.
_REFS = Kind("swept-refs", dict[str, str])


@router.job(sweep_all, key="sweep", lane=Lane.BACKGROUND)
async def sweep_installations(ctx: Context) -> None:
    if not isinstance(account := ctx.services.account, App):
        return
    try:
        found = await account.api.all("/app/installations", Installation)
    except (Refused, RateLimited, Unauthorized, Unreachable) as error:
        # The next sweep is the retry.
        log.warning("could not sweep", error=str(error))
        return
    task = sweep_installation.task()
    await ctx.enqueue(*(task.within(RepoRef(each.id)) for each in found if not each.suspended_at))


@router.job("sweep.installation", key="sweep", lane=Lane.BACKGROUND, priority=Priority.COSMETIC)
async def sweep_installation(ctx: Context) -> None:
    await ctx.enqueue(*map(sweep_repository.task().within, await repositories_in_use(ctx)))


@router.job(sweep_repository, key="sweep", lane=Lane.BACKGROUND, priority=Priority.COSMETIC)
async def sweep(ctx: Context) -> None:
    """After a rate limit it goes on from its last page of comments or PRs."""
    features, until = ctx.services.router, ctx.now() - OVERLAP_SECONDS
    start = await listening_since(ctx)
    swept = await ctx.records.get(_SWEPT, "") or Swept(start, start, start)
    # Most of what a new database finds was done long ago, and new requests go ahead of that.
    is_first = await ctx.records.get(_REFS, "") is None

    async def advance(tasks: Sequence[Task], pull_pages: int | None = None, **times: float) -> None:
        nonlocal swept
        await ctx.enqueue(*(task.as_backlog(is_first) for task in tasks))
        swept = replace(swept, **{name: max(at, start) for name, at in times.items()})
        swept = swept if pull_pages is None else replace(swept, pull_pages=pull_pages)
        await ctx.records.put(_SWEPT, "", swept)

    # With nothing new the time stays, so that the next request is the same and costs no quota.
    seen_until = swept.comments
    async for comments in changed_comments(ctx.github, timestamp(swept.comments)):
        last, seen_until = min(seconds(comments[-1].updated_at), until), until
        await advance(await features.on_swept_comments.run(ctx, comments), comments=last)
    await advance([], comments=seen_until)
    since, done = timestamp(swept.pulls), swept.pull_pages
    pulls_next = swept.pulls_next if done else until
    async for pulls in changed_pulls(ctx.github, since, first_look=FIRST_LOOK, skip_pages=done):
        tasks = await features.on_swept_pulls.run(ctx, pulls) if pulls else []
        # After any shorter page the reading is over.
        await advance(tasks, swept.pull_pages + (len(pulls) == 100), pulls_next=pulls_next)
    await advance([], pull_pages=0, pulls=pulls_next)
    await advance(await features.on_sweep.run(ctx, swept.rest), rest=until)
    await _sweep_refs(ctx)


async def _sweep_refs(ctx: Context) -> None:
    """Route each move as the push that it was. The routes drop those that change nothing."""
    config = await ctx.config_or_defaults()
    known = await ctx.records.get(_REFS, "")
    lasting = (config.trunk, ctx.repo.default_branch)
    async with ctx.git() as repo:
        prefixes = (*lasting, *config.picks.branch_prefixes, _QUEUE.removeprefix(HEADS))
        branches, tags = await both(repo.branches(*prefixes), repo.tags())
        # CI can make thousands of other tags.
        refs = {TAGS + name: sha for name, sha in tags.items() if may_be_release(name)} | {
            HEADS + name: sha
            for name, sha in branches.items()
            if name in lasting
            or config.picks.is_release_branch(name)
            or (HEADS + name).startswith(_QUEUE)
        }
        before = {r: sha for r, sha in refs.items() if not r.startswith(_QUEUE)}
        before = before if known is None else known
        events = [
            await event_for_move(repo, ref, before.get(ref), refs.get(ref))
            for ref in sorted({*before, *refs})
            if before.get(ref) != refs.get(ref)
        ]
    route = RouteContext(ctx.services, ctx.repo)
    tasks = [*FULL_CHECKS] if known is None and not await ctx.records.get(SCANNED, "") else []
    for name, event in events:
        tasks += await ctx.services.router.route(name, event, route)
    await ctx.enqueue(*tasks)
    if refs != known:
        await ctx.records.put(_REFS, "", refs)


async def event_for_move(
    repo: Repo, ref: str, old: str | None, new: str | None
) -> tuple[str, Event]:
    if new and ref.startswith(_QUEUE):
        base = HEADS + ref.removeprefix(_QUEUE).rpartition("/")[0]
        return "merge_group", Event("checks_requested", merge_group=MergeGroup(new, ref, base))
    event = Event(ref=ref, before=old or _NO_COMMIT, after=new or _NO_COMMIT, deleted=not new)
    if not (old and new) or ref.startswith(TAGS):
        return "push", event
    if not (await repo.find_commits([old]) and await repo.is_ancestor(old, new)):
        return "push", replace(event, forced=True)
    commits = [commit for commit in await repo.commits([new], [old]) if commit.parents]
    is_listed = len(commits) <= MAX_LISTED_COMMITS
    spans = [Span(commit.parents[0], commit.id) for commit in commits if is_listed]
    paths = {span.new: found for span, found in zip(spans, await edits(repo, spans), strict=True)}
    pushed = (
        PushedCommit(c.id, c.message, modified=tuple(map(readable, paths.get(c.id, ()))))
        for c in commits
    )
    return "push", replace(event, commits=tuple(pushed), ids_only=not is_listed)
