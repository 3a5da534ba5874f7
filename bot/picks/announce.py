"""All that follows a new pick PR. None of it can undo the pick: the reply notes what failed."""

from collections.abc import Awaitable
from contextlib import suppress

from msgspec.structs import replace

from bot.commands.pick_line import pick_command, with_category
from bot.commands.replies import forwarded_from
from bot.concurrency import both, each
from bot.config.model import Config
from bot.config.picks import Picks
from bot.domain.picks import PICKS, Pick
from bot.domain.releases import branch_stem, neighbours
from bot.domain.requests import Request
from bot.engine.results import BuildsOn, Clean, Conflict
from bot.github.errors import Refused
from bot.github.models import Pull
from bot.github.pulls import enable_auto_merge
from bot.github.reviewers import copy_reviewers, request_reviews
from bot.github.writes import once
from bot.history.branch import PartlyPresent
from bot.history.references import issues_closed
from bot.jobs.model import Permanent
from bot.picks.approval import is_held
from bot.picks.check import check_pull, passes, wants_auto_merge
from bot.picks.follow_ups import follow_ups_text
from bot.picks.labelling import label_and_assign
from bot.picks.outcomes import Outcome
from bot.picks.planning import plan
from bot.runtime.context import Context
from bot.tracker.issues import Tracker, needs_tracking, post_entry

MAX_CHECKED = 4


def announcing_writes(rules: Picks, tracker: Tracker | None) -> int:
    return (
        1
        + bool(rules.reviewers)
        + rules.copy_reviewers
        + (rules.auto_merge != "off")
        + bool(tracker)
    )


async def announce(
    ctx: Context,
    config: Config,
    pick: Pick,
    source: Pull,
    pull: Pull,
    tracker: Tracker | None,
    partly: PartlyPresent | None,
) -> Outcome:
    """Finish the PR, enter it on the tracker, and give the reply."""
    await ctx.opened(pull)
    problems: dict[str, str] = {}
    awaits_approval = await is_held(ctx, config, pick, pull)

    async def attempt(what: str, step: Awaitable[object]) -> None:
        try:
            await step
        except Refused as refusal:
            problems[what] = str(refusal)

    steps: dict[str, Awaitable[object]] = {
        "label and assign it": label_and_assign(ctx, config, source, pull, pick.request),
        "ask for reviews": _ask_for_reviews(ctx, config, source, pull),
        "turn on auto-merge": _auto_merge_and_check(ctx, config, pick, pull, awaits_approval),
    }
    if tracker:
        steps["add it to the tracker"] = post_entry(ctx, tracker, pick, brand_new=pick.opening)
    _, (missing, follow_ups) = await both(
        each(attempt(what, step) for what, step in steps.items()),
        both(
            newer_branches_missing(ctx, config.picks, pick, source),
            follow_ups_text(ctx, config, pick),
        ),
    )
    request = pick.request
    # An exception is made for one release.
    elsewhere = replace(_plain(with_category(request, config.picks)), exception=False)
    # One line for many PRs cannot name the issue of each.
    is_one_of_many = pick.asked_in and forwarded_from(pick.asked_in)
    has_issue = request.fixes or is_one_of_many or issues_closed(source.body)
    issue = tracker.issue if tracker else None
    about = ctx.render("picks/replies:about_pull", pick=pick, partly=partly)
    advice = ctx.render(
        "picks/replies:advice",
        pick=pick,
        tracker=issue,
        can_track=not tracker and await needs_tracking(ctx, pick.target),
        wants_fixes=request.category in config.picks.recommend_fixes and not has_issue,
        awaits_approval=awaits_approval,
        ci_waits=ctx.me.is_shared,
        problems=sorted(problems.items()),
        missing=missing,
        missing_line=pick_command(elsewhere, *missing),
    )
    advice = f"{advice}\n\n{follow_ups}".strip()
    entered = None if "add it to the tracker" in problems else issue
    text = ctx.render(
        "picks/replies:opened", pick=pick, pull=pull, about=about, tracker=entered, advice=advice
    )
    is_urgent = pick.is_unfinished or bool(pick.inexact_paths)
    # Someone who asks on the tracker needs no link to it.
    return Outcome("open", text, urgent=is_urgent, is_plain=not (about or advice))


def _plain(request: Request) -> Request:
    """Without what was decided about one branch's conflict or revert."""
    return replace(request, draft=False, allow_reverted=False, adapt=False, reuse="", without=())


async def _ask_for_reviews(ctx: Context, config: Config, source: Pull, pull: Pull) -> None:
    names = [name.lstrip("@") for name in config.picks.reviewers]
    if pull.draft or not pull.is_open:
        return
    if config.picks.copy_reviewers:
        step = f"pulls/{pull.number}/copied_reviewers"
        await once(ctx.records, step, lambda: copy_reviewers(ctx.github, source, pull))
    if names:
        step = f"pulls/{pull.number}/requested_reviewers"
        await once(ctx.records, step, lambda: request_reviews(ctx.github, pull.number, names))


async def _auto_merge_and_check(
    ctx: Context, config: Config, pick: Pick, pull: Pull, awaits_approval: bool
) -> None:
    """In that order, so that a verdict which ends auto-merge always comes after it."""
    try:
        is_due = not awaits_approval and wants_auto_merge(config.picks, pick, pull)
        if is_due and await passes(ctx, config.picks, pick, pull):
            await enable_auto_merge(ctx.github, pull, config.picks.auto_merge)
    finally:
        check = check_pull.task(sha=pull.head.sha, number=pull.number, fresh=pick.key)
        await ctx.enqueue(check)


async def newer_branches_missing(ctx: Context, rules: Picks, pick: Pick, source: Pull) -> list[str]:
    """Leaves out those for which the pick has been asked."""
    siblings = await ctx.records.all(PICKS, prefix=f"{pick.source}:")
    asked = {other.target for other in siblings if other.pending or other.state != "closed"}
    request = replace(_plain(pick.request), prerequisites=())
    missing = []
    with suppress(Permanent):
        async with ctx.git() as repo:
            tips = await repo.branches(branch_stem(pick.target))
            _, newer = neighbours(pick.target, filter(rules.is_release_branch, tips))
            for name in [name for name in newer if name not in asked][:MAX_CHECKED]:
                if await repo.is_ancestor(pick.sources[-1].commit, tips[name]):
                    continue
                found = await plan(ctx, repo, rules, source, name, request, ctx.now(), solve=False)
                if isinstance(found, Clean | Conflict | BuildsOn):
                    missing.append(name)
    return missing
