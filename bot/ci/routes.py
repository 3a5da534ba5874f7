"""From events to reads. Nothing here calls GitHub while the config is known."""

from weakref import WeakKeyDictionary

from cachetools import LRUCache

from bot.ci.jobs import ACTIONS
from bot.ci.summary import KEY, forget, known_config, refresh
from bot.ci.watch import (
    QUIET_SECONDS,
    WATCHERS,
    WATCHES,
    WatchedPull,
    listen,
    note_event,
    stop_listening,
    tag,
)
from bot.config.model import Config
from bot.domain.checks import is_own_check
from bot.domain.pick_pulls import is_own_pick
from bot.domain.tasks import Task
from bot.github.events import Event
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.database import Database
from bot.store.records import DAY

router = Router()

_FAILED = ("failure", "timed_out", "startup_failure", "error")
# Commits that CI has reported on, for a PR whose own event comes after its jobs' events.
# It is in memory because most are commits that nobody will watch.
_REPORTED: WeakKeyDictionary[Database, LRUCache[str, bool]] = WeakKeyDictionary()
_MAX_REPORTED = 10_000


def _reported(database: Database) -> LRUCache[str, bool]:
    if (reported := _REPORTED.get(database)) is None:
        reported = _REPORTED[database] = LRUCache(_MAX_REPORTED)
    return reported


@router.on("pull_request", "opened", "reopened", "synchronize", "edited")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    # No workflow hears of the jobs of other workflows.
    if pull is None or ctx.services.is_temporary:
        return []
    is_pick = is_own_pick(pull, ctx.me)
    watch = await ctx.records.get(WATCHES, pull.number)
    fresh = WatchedPull(pull.number, pull.head.sha, pull.base.ref, is_pick)
    if watch is None and config and not fresh.is_wanted(config):
        return []
    if event.action == "edited":
        changes, shows_body = event.changes, watch and config and config.ci.references
        if not (changes and (changes.base or (changes.body and shows_body))):
            return []
    task = follow.task(
        number=pull.number,
        sha=pull.head.sha,
        base=pull.base.ref,
        is_pick=is_pick,
        is_new=event.action == "opened",
        fork_author=pull.author.login if pull.head.repo != pull.base.repo else "",
    )
    # By then the gate has read the config, and one read serves both.
    return [task if config else task.after(QUIET_SECONDS)]


@router.on("check_run", "created", "completed")
@router.on("check_suite", "completed")
@router.on("status")
async def on_check(event: Event, ctx: RouteContext) -> list[Task]:
    check = event.check_run or event.check_suite
    if check and ctx.me and is_own_check(ctx.me, check.name, check.app.id if check.app else None):
        return []
    sha = check.head_sha if check else event.sha
    _reported(ctx.services.database)[sha] = True
    name = None if event.check_suite else check.name if check else event.context
    word = (check.conclusion or "pending") if check else event.state
    outcome = "failed" if word in _FAILED else "pending" if word == "pending" else "ended"
    numbers = await ctx.records.get(WATCHERS, sha) or ()
    in_workflow = bool(name and check and check.app and check.app.slug == ACTIONS)
    return [
        hear.task(number=number, sha=sha, name=name, outcome=outcome, in_workflow=in_workflow)
        for number in numbers
    ]


@router.on("issues", "opened", "closed", "reopened", "edited", "deleted", "labeled", "unlabeled")
async def on_issue(event: Event, ctx: RouteContext) -> list[Task]:
    ci = (await ctx.config() or Config()).ci
    labels = [event.label] if event.label else event.issue.labels if event.issue else []
    is_followed = ci.mode != "off" and not ctx.services.is_temporary
    is_incident = any(label.name.casefold() == ci.incident_label.casefold() for label in labels)
    return [spread_incidents.task()] if is_incident and is_followed else []


@router.job("ci.follow", key=KEY, lane=Lane.BACKGROUND, priority=Priority.CI_SUMMARY, silent=True)
async def follow(
    ctx: Context,
    *,
    number: int,
    sha: str,
    base: str,
    is_pick: bool,
    is_new: bool,
    fork_author: str = "",
) -> None:
    stored = await ctx.records.get(WATCHES, number)
    watch = stored or WatchedPull(number)
    watch.is_pick, watch.fork_author = is_pick, fork_author
    watch.move_to(sha, base)
    config = await known_config(ctx) or Config()
    if not watch.is_wanted(config):
        return await forget(ctx, watch) if stored else None
    await listen(ctx.records, sha, number)
    # A new pick's commit is new too, so its jobs' events are still to come.
    watch.has_news = bool(
        stored or not (is_pick and is_new) or sha in _reported(ctx.services.database)
    )
    await ctx.records.put(WATCHES, number, watch)
    if watch.has_news:
        await ctx.enqueue(refresh.task(number=number))


@router.job("ci.hear", key=KEY, lane=Lane.BACKGROUND, priority=Priority.CI_SUMMARY, silent=True)
async def hear(
    ctx: Context,
    *,
    number: int,
    sha: str,
    name: str | None,
    outcome: str,
    in_workflow: bool = False,
) -> None:
    watch, now = await ctx.records.get(WATCHES, number), ctx.now()
    if watch and sha == watch.sha:
        await note_event(ctx.records, watch, name, outcome, now, in_workflow=in_workflow)
    elif watch and sha == watch.merge_base and watch.undecided:
        if name is None or outcome == "pending" or tag(name) not in watch.undecided:
            return None
        watch.undecided.remove(tag(name))
        watch.has_news = True
    else:
        return await stop_listening(ctx.records, sha, number)
    # First, so that a crash between the two steps cannot lose the read.
    await ctx.enqueue(refresh.task(number=number).after(max(watch.wait(now), QUIET_SECONDS)))
    await ctx.records.put(WATCHES, number, watch)


@router.job(
    "ci.incidents",
    key="ci-incidents",
    lane=Lane.BACKGROUND,
    priority=Priority.CI_SUMMARY,
    debounce=QUIET_SECONDS,
)
async def spread_incidents(ctx: Context) -> None:
    """To the PRs that are being worked on, and those that show an incident now."""
    await ctx.enqueue(
        *(
            refresh.task(number=watch.number)
            for watch in await ctx.records.all(WATCHES)
            if watch.shown and (watch.has_incidents or watch.read_at > ctx.now() - DAY)
        )
    )
