"""Whether a release takes a change: by what people have decided, and by its phase."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bot.commands import reconcile
from bot.commands.pick_line import pick_command, with_category
from bot.domain.decisions import Decision, approval_of, approvals_in, decisions_on, rejected_on
from bot.domain.requests import Request
from bot.github.models import Pull
from bot.history.references import issues_closed
from bot.picks.outcomes import Outcome
from bot.runtime.context import Context
from bot.tracker.issues import Tracker, find_tracker
from bot.tracker.phase import PhaseInForce, phase_of


async def rejection(
    ctx: Context, source: int, carried: Iterable[int | None], target: str, users: list[str]
) -> Outcome | None:
    """`carried` are the PRs that its pick would bring: prerequisites, and a pick's original."""
    others = [number for number in dict.fromkeys(carried) if number and number != source]
    await reconcile.restore(ctx, *others)
    rejected = await rejected_on(ctx.records, target)
    for decision in (rejected[number] for number in (source, *others) if number in rejected):
        text = ctx.render("picks/decisions:repeat", decision=decision, source=source, users=users)
        return Outcome("rejected" if decision.number == source else "refused", text)
    return None


async def phase_refusal(
    ctx: Context,
    source: Pull,
    target: str,
    request: Request,
    users: list[str],
    trackers: Sequence[Tracker] | None = None,
    asked_at: float = math.inf,
) -> Outcome | None:
    """Like an approval, `--exception` counts only in the phase in which it was given."""
    phase, closes = await phase_of(ctx, target, trackers), issues_closed(source.body)
    if has_expired := request.exception and asked_at < phase.since:
        request = replace(request, exception=False)
    if phase.admits(request, source.body):
        return None
    decisions = await known_decisions(ctx, target, phase, source.number)
    if approval_of(source.number, request, approvals_in(decisions, phase.key)):
        return None
    rules, lacks_issue = phase.rules, not (closes or request.names_issue)
    is_other = bool(rules.categories) and request.category not in rules.categories
    plain = with_category(request, (await ctx.config()).picks)
    fitting = replace(plain, category=rules.categories[0]) if is_other else plain
    text = ctx.render(
        "picks/outcomes:phase",
        target=target,
        users=users,
        phase=phase,
        has_expired=has_expired,
        is_other=is_other,
        lacks_issue=rules.require_fixes and lacks_issue,
        fitting=pick_command(
            fitting if request.names_issue else replace(fitting, fixes=""), target
        ),
        line=pick_command(replace(plain, exception=True), target),
    )
    return Outcome("refused", text)


async def known_decisions(
    ctx: Context, branch: str, phase: PhaseInForce, *numbers: int
) -> dict[int, Decision]:
    """With those that are older than the database. They were made on a PR, or on the tracker."""
    tracker = await find_tracker(ctx, branch)
    trackers = filter(None, [phase.tracker, tracker.issue.number if tracker else 0])
    await reconcile.restore(ctx, *numbers, *trackers)
    return await decisions_on(ctx.records, branch)
