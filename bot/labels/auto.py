"""Labels that change unasked: those of the config's rules, and `none` beside a topic."""

import asyncio
from collections.abc import Sequence

from bot.concurrency import both
from bot.config.globs import matches, title_fits
from bot.config.labels import AutoLabel, Labels
from bot.domain.pick_pulls import is_own_pick
from bot.domain.tasks import Task
from bot.github.events import Event
from bot.github.labels import add_labels, list_labels, remove_label
from bot.github.models import ChangedFile, IssueEvent, Pull
from bot.github.writes import LATE_WRITE_SECONDS
from bot.labels.gate import REMINDER_KEY, check
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()

# By PR: the head and the title that the rules were last applied to.
_SEEN = Kind("auto-labelled", tuple[str, str], keep_days=400)


@router.on("pull_request", "opened", "reopened", "synchronize", "edited")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    if pull is None or is_own_pick(pull, ctx.me) or (config and not config.labels.auto):
        return []
    if event.action == "edited" and not (event.changes and event.changes.title):
        return []
    return [auto_label.task(number=pull.number)]


@router.on_swept_pulls
async def label_changed(ctx: Context, pulls: list[Pull]) -> list[Task]:
    config = await ctx.config_or_error()
    if isinstance(config, InvalidConfig) or not config.labels.auto:
        return []
    return [
        auto_label.task(number=pull.number)
        for pull in pulls
        if pull.is_open and not is_own_pick(pull, ctx.me)
        if await ctx.records.get(_SEEN, pull.number) != (pull.head.sha, pull.title)
    ]


@router.job("labels.auto", key=REMINDER_KEY)
async def auto_label(ctx: Context, *, number: int) -> None:
    """It shares the comment's key, so that it is done before the gate asks for a label."""
    labels = (await ctx.config()).labels
    if not labels.auto:
        return
    pull = await ctx.pull(number)
    wanted = await _wanted(ctx, pull, labels.auto) if pull.is_open else set()
    if wanted:
        await add_unless_removed(ctx, pull, labels, wanted)
    await ctx.records.put(_SEEN, number, (pull.head.sha, pull.title))


@router.on("pull_request", "labeled")
async def on_labelled(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    if pull is None or event.label is None or len(pull.labels) < 2:
        return []
    if config and not config.labels.outweighed([event.label.name, *pull.label_names]):
        return []
    return [drop_none.task(number=pull.number, added=event.label.name)]


@router.job("labels.drop_none", key=REMINDER_KEY, silent=True)
async def drop_none(ctx: Context, *, number: int, added: str) -> None:
    """Not when `none` itself was added: that person may be about to remove the other."""
    rules = (await ctx.config()).labels
    if rules.topics([added]):
        for name in rules.outweighed((await ctx.pull(number)).label_names):
            await remove_label(ctx.github, ctx.records, number, name)


async def add_unless_removed(ctx: Context, pull: Pull, labels: Labels, wanted: set[str]) -> None:
    """`wanted` is in lower case."""
    number = pull.number
    existing, events = await both(
        list_labels(ctx.github), ctx.github.all("issues/{n}/events", IssueEvent, n=number)
    )
    # Whoever removed one meant it, also through our own `unlabel`.
    wanted -= {e.label.name.casefold() for e in events if e.event == "unlabeled" and e.label}
    names = [label.name for label in existing if label.name.casefold() in wanted]
    recheck = [check.task(sha=pull.head.sha, number=number, relabelled=True)]
    recheck = recheck if labels.passing(names) else []
    # If the write's reply is lost, a retry finds nothing to add, and so nothing to check.
    await ctx.enqueue(*(task.after(LATE_WRITE_SECONDS) for task in recheck))
    await add_labels(ctx.github, number, names)
    await ctx.enqueue(*recheck)


async def _wanted(ctx: Context, pull: Pull, rules: Sequence[AutoLabel]) -> set[str]:
    present = {name.casefold() for name in pull.label_names}
    open_rules = [rule for rule in rules if rule.label.casefold() not in present]
    paths: list[str] = []
    if any(rule.paths for rule in open_rules):
        files = await ctx.github.all("pulls/{n}/files", ChangedFile, n=pull.number)
        paths = [file.filename for file in files]
    fitting = (rule.label.casefold() for rule in open_rules if _fits(rule, pull.title, paths))
    # Hundreds of rules on 3,000 paths take long enough to keep webhooks waiting.
    return await asyncio.to_thread(set, fitting)


def _fits(rule: AutoLabel, title: str, paths: Sequence[str]) -> bool:
    return any(title_fits(title, pattern) for pattern in rule.titles) or any(
        matches(path, rule.paths) for path in paths
    )
