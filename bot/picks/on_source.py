"""What a source PR shows of its picks: status labels, and the check that a decision was made."""

from collections.abc import Sequence
from contextlib import suppress

from bot.commands import reconcile
from bot.config.model import Config
from bot.config.picks import StatusLabels
from bot.domain.checks import DECISION_CHECK
from bot.domain.picks import PICKS, Pick
from bot.domain.tasks import Task, sweep_decisions
from bot.github.checks import CheckResult
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.labels import add_labels, remove_label
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()

_SAY = "picks/on_source:"
# By PR: the head whose check fails. It must not go on failing once the rule is turned off.
_UNDECIDED = Kind("undecided", str, keep_days=400)


async def after_change(ctx: Context, source: int) -> list[Task]:
    """For a job that has changed one of this PR's picks."""
    config = await ctx.services.configs.last_known(ctx.repo)
    is_unused = config and not (config.picks.require_decision or config.picks.status_labels.forms)
    return [] if is_unused else [show.task(number=source)]


@router.job("pick.show", key="pick-show:{number}", silent=True)
async def show(ctx: Context, *, number: int) -> None:
    rules = (await ctx.config_or_defaults()).picks
    if not (rules.require_decision or rules.status_labels.forms):
        return
    pull, picks = await ctx.pull(number), await _picks_of(ctx, number)
    if rules.require_decision and pull.is_open:
        await ctx.enqueue(check.task(sha=pull.head.sha, number=number))
    wanted = _status_labels(rules.status_labels, picks)
    present = {name.casefold() for name in pull.label_names}
    await add_labels(ctx.github, number, [wanted[key] for key in wanted if key not in present])
    for name in pull.label_names:
        if rules.is_status_label(name) and name.casefold() not in wanted:
            await remove_label(ctx.github, ctx.records, number, name)


async def _picks_of(ctx: Context, number: int) -> list[Pick]:
    await reconcile.restore(ctx, number)
    return await ctx.records.all(PICKS, prefix=f"{number}:")


def _status_labels(labels: StatusLabels, picks: Sequence[Pick]) -> dict[str, str]:
    """By their names in lower case. One for all branches says "merged" only of all."""
    is_settled = not any(pick.requesters or _needs_person(pick) for pick in picks)
    names = []
    for pick in picks:
        if _needs_person(pick):
            form = labels.needs_person
        elif pick.state in ("merged", "present"):
            form = labels.merged if is_settled or "{branch}" in labels.merged else ""
        else:
            form = labels.open if pick.state == "open" else ""
        names.append(labels.name(form, pick.target))
    return {name.casefold(): name for name in names if name}


def _needs_person(pick: Pick) -> bool:
    if pick.state == "open":
        return pick.is_unfinished or pick.is_outdated
    return pick.state in ("conflict", "failed", "refused")


@router.on("pull_request", "opened", "reopened", "synchronize", "edited", "labeled", "unlabeled")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config, label = event.pull_request, await ctx.config(), event.label
    if pull is None or not pull.is_open or (config and not config.picks.require_decision):
        return []
    if event.action == "edited" and not (event.changes and event.changes.base):
        return []
    if config and label and not _is_decision(config, label.name):
        return []
    return [check.task(sha=pull.head.sha, number=pull.number)]


@router.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, ctx: RouteContext) -> list[Task]:
    group, config = event.merge_group, await ctx.config()
    if group is None or (config and not config.picks.require_decision):
        return []
    return [check_queued.task(sha=group.head_sha)]


@router.on("check_suite", "rerequested")
async def on_rerun_all(event: Event, ctx: RouteContext) -> list[Task]:
    config = await ctx.config()
    if event.check_suite is None or (config and not config.picks.require_decision):
        return []
    return [check_again.task(sha=event.check_suite.head_sha)]


@router.job("decision.check_again", key="decision:{sha}", priority=Priority.CHECK, silent=True)
async def check_again(ctx: Context, *, sha: str) -> None:
    """A suite's event names no PR of a fork."""
    if (await ctx.config_or_defaults()).picks.require_decision:
        numbers = await ctx.checks.pulls_on(sha, DECISION_CHECK) - {0}
        await ctx.enqueue(*(check.task(sha=sha, number=n, rerun=True) for n in numbers))


@router.on("check_run", "rerequested")
async def on_rerun(event: Event, _: RouteContext) -> list[Task]:
    run = event.check_run
    if run is None or run.name != DECISION_CHECK:
        return []
    if not run.number:
        return [check_queued.task(sha=run.head_sha, rerun=True)]
    return [check.task(sha=run.head_sha, number=run.number, rerun=True)]


async def _stale_checks(ctx: Context, pulls: list[Pull]) -> list[Task]:
    config = await ctx.config_or_defaults()
    tasks = []
    for pull in pulls if config.picks.require_decision else ():
        if pull.is_open and pull.base.ref == config.trunk:
            picks = await ctx.records.all(PICKS, prefix=f"{pull.number}:")
            result = _result(ctx, config, [] if _is_decided(config, pull, picks) else [pull.number])
            if not await ctx.checks.stands(pull.head.sha, DECISION_CHECK, result):
                tasks.append(check.task(sha=pull.head.sha, number=pull.number).as_backlog())
    return tasks


router.on_swept_pulls(_stale_checks)


@router.job(sweep_decisions, key="decision-sweep", lane=Lane.BACKGROUND, silent=True)
async def sweep(ctx: Context) -> None:
    """After an installation or a change of the rules."""
    if (await ctx.config_or_defaults()).picks.require_decision:
        pulls = await ctx.github.all("pulls{?state}", Pull, state="open")
        return await ctx.enqueue(*await _stale_checks(ctx, pulls))
    failing = await ctx.records.by_key(_UNDECIDED)
    await ctx.enqueue(*(check.task(sha=s, number=int(n)).as_backlog() for n, s in failing.items()))


@router.job("decision.check", key="decision:{sha}", priority=Priority.CHECK, silent=True)
async def check(ctx: Context, *, sha: str, number: int, rerun: bool = False) -> None:
    config = await ctx.config_or_error()
    if isinstance(config, InvalidConfig):
        # The sweep that follows its repair brings the check.
        return None
    has_failed = await ctx.records.get(_UNDECIDED, number)
    if not (config.picks.require_decision or has_failed):
        return None
    pull = await ctx.pull(number)
    if not pull.is_open:
        return await ctx.records.put(_UNDECIDED, number, None)
    if pull.head.sha != sha:
        return await ctx.enqueue(check.task(sha=pull.head.sha, number=number))
    if pull.base.ref != config.trunk and not has_failed:
        return None
    undecided = [
        each.number
        for each in (await _with_head(ctx, pull) if config.picks.require_decision else ())
        if each.base.ref == config.trunk
        if not _is_decided(config, each, [])
        if not _is_decided(config, each, await _picks_of(ctx, each.number))
    ]
    result = _result(ctx, config, undecided)
    await ctx.checks.report(sha, DECISION_CHECK, result, number=number, rerun=rerun)
    await ctx.records.put(_UNDECIDED, number, sha if undecided else None)


@router.job("decision.check_queued", key="decision:{sha}", priority=Priority.CHECK, silent=True)
async def check_queued(ctx: Context, *, sha: str, rerun: bool = False) -> None:
    """It passes: each PR had to, before it entered the queue."""
    config = await ctx.config_or_defaults()
    if config.picks.require_decision:
        await ctx.checks.report(sha, DECISION_CHECK, _result(ctx, config, []), rerun=rerun)


async def _with_head(ctx: Context, pull: Pull) -> list[Pull]:
    """A check belongs to the commit, so it passes only if every PR with that head does."""
    others: list[Pull] = []
    # GitHub may not know a fork's commit here.
    with suppress(Refused):
        others = await ctx.github.all("commits/{sha}/pulls", Pull, sha=pull.head.sha)
    sharers = (each for each in others if each.is_open and each.head.sha == pull.head.sha)
    return [pull, *(each for each in sharers if each.number != pull.number)]


def _is_decision(config: Config, label: str) -> bool:
    rules = config.picks
    is_request = any(map(rules.is_release_branch, rules.requested_branches(label)))
    return is_request or label.casefold() == rules.no_backport_label.casefold()


def _is_decided(config: Config, pull: Pull, picks: Sequence[Pick]) -> bool:
    has_request = any(pick.requesters or pick.state == "rejected" for pick in picks)
    return has_request or any(_is_decision(config, name) for name in pull.label_names)


def _result(ctx: Context, config: Config, undecided: list[int]) -> CheckResult:
    if not undecided:
        return CheckResult("success", "No decision is missing", ctx.render(_SAY + "decided"))
    summary = ctx.render(_SAY + "undecided", rules=config.picks, numbers=sorted(undecided))
    return CheckResult("failure", "Does a release need this?", summary)
