"""The check that holds every PR to a release branch until it is approved, where a phase says so."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from bot.commands import reconcile
from bot.config.model import Config
from bot.domain.checks import APPROVAL_CHECK, CHECKED, CheckedPull
from bot.domain.decisions import Decision, approval_of, approvals_in, decisions_on
from bot.domain.picks import PICKS, Pick
from bot.domain.tasks import Task, check_approval, retry_pick, review_release
from bot.github.checks import CheckResult
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.github.pulls import disable_auto_merge, enable_auto_merge
from bot.jobs.model import Lane
from bot.picks.admission import known_decisions
from bot.picks.check import passes, wants_auto_merge
from bot.picks.own_pull import pick_behind
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.tracker.phase import phase_of

router = Router()


async def is_held(ctx: Context, config: Config, pick: Pick, pull: Pull) -> bool:
    """Whether one of our own PRs awaits approval."""
    if not config.releases.uses_approval:
        return False
    checked = CheckedPull(pull.number, pull.head.sha, base=pick.target)
    return (await _result(ctx, checked, pick)).conclusion != "success"


@router.job(review_release, key="review:{branch}", lane=Lane.BACKGROUND, silent=True)
async def review(ctx: Context, *, branch: str = "", number: int = 0) -> None:
    """After a change of phase or config, or a decision about one PR."""
    is_used = (await ctx.config()).releases.uses_approval
    await ctx.enqueue(
        *(
            check.task(sha=each.sha, number=each.number)
            for each in await ctx.records.all(CHECKED)
            if branch in ("", each.base) and number in (0, each.number, *each.numbers)
            if is_used or each.approval
        ),
        *(
            retry_pick.task(source=pick.source, target=pick.target)
            for pick in await ctx.records.all(PICKS, bucket=branch or None)
            # A conflict that was solved during a freeze has had to wait too.
            if pick.may_retry and (not number or pick.state == "refused" or pick.source == number)
        ),
    )


@router.on("check_run", "rerequested")
async def on_rerun(event: Event, _: RouteContext) -> list[Task]:
    run = event.check_run
    if run is None or run.name != APPROVAL_CHECK or not run.number:
        return []
    return [check.task(sha=run.head_sha, number=run.number, rerun=True)]


@router.job(check_approval, key="fidelity:{sha}", lane=Lane.GIT, priority=Priority.CHECK)
async def check(ctx: Context, *, sha: str, number: int, rerun: bool = False) -> None:
    """It follows the fidelity check, which finds the sources. `sha` can be a merge queue's."""
    config, checked = await ctx.config(), await ctx.records.get(CHECKED, number)
    if checked is None or not checked.base:
        return
    pull = await ctx.pull(number)
    own = await pick_behind(ctx, pull)
    result = await _result(ctx, checked, own)
    if sha == checked.sha == pull.head.sha and own and result != checked.approval:
        old = checked.approval or await ctx.checks.from_earlier_run(sha, APPROVAL_CHECK)
        await _follow_with_auto_merge(ctx, config, own, pull, old, result)
    # A check belongs to the commit, so of PRs that share one, each must be approved.
    sharers = [each for each in await ctx.records.all(CHECKED, bucket=sha) if each.number != number]
    held = (s.approval for s in sharers if s.approval and s.approval.conclusion != "success")
    await ctx.checks.report(sha, APPROVAL_CHECK, next(held, result), number=number, rerun=rerun)
    await ctx.records.change(
        CHECKED,
        number,
        lambda now: replace(now, approval=result) if now and now.sha == sha else now,
    )


async def _follow_with_auto_merge(
    ctx: Context, config: Config, own: Pick, pull: Pull, old: CheckResult | None, new: CheckResult
) -> None:
    """The check may not be a required one."""
    if new.conclusion != "success":
        if pull.auto_merge:
            await disable_auto_merge(ctx.github, pull)
        return
    was_held = old is not None and old.conclusion != "success"
    is_due = was_held and wants_auto_merge(config.picks, own, pull)
    if is_due and await passes(ctx, config.picks, own, pull):
        # GitHub refuses where nothing else holds the PR, and then a person merges it.
        with suppress(Refused):
            await enable_auto_merge(ctx.github, pull, config.picks.auto_merge)


async def _result(ctx: Context, checked: CheckedPull, own: Pick | None) -> CheckResult:
    def result(is_free: bool, title: str, message: str, **values: object) -> CheckResult:
        text = ctx.render(f"picks/decisions:{message}", **values)
        return CheckResult("success" if is_free else "failure", title, text)

    branch, phase = checked.base, await phase_of(ctx, checked.base)
    numbers = [checked.number, *([own.source, *own.numbers] if own else checked.numbers)]
    await reconcile.restore(ctx, *numbers)
    decisions = await decisions_on(ctx.records, branch)
    if phase.rules.require_approval and not _approver(
        checked, own, approvals_in(decisions, phase.key)
    ):
        decisions = await known_decisions(ctx, branch, phase)
    if rejected := [d for n in numbers if (d := decisions.get(n)) and not d.is_approved]:
        return result(False, "Rejected", "check_rejected", decision=rejected[0])
    if not phase.rules.require_approval:
        return result(True, "No approval is needed", "check_free", branch=branch, phase=phase)
    if user := _approver(checked, own, approvals_in(decisions, phase.key)):
        return result(True, "Approved", "check_approved", branch=branch, user=user)
    earlier = decisions.get(own.source if own else checked.number)
    values = {"branch": branch, "phase": phase, "earlier": earlier}
    return result(False, "Awaits approval", "check_waiting", **values)


def _approver(checked: CheckedPull, own: Pick | None, approvals: Mapping[int, Decision]) -> str:
    direct = approvals.get(own.source if own else checked.number)
    if direct and direct.head == checked.sha:
        return direct.user
    if own is None:
        is_covered = checked.numbers and approvals.keys() >= set(checked.numbers)
        return approvals[checked.numbers[-1]].user if is_covered else ""
    is_exact = checked.verdict is not None and checked.verdict.conclusion == "success"
    approval = approval_of(own.source, own.as_picked, approvals)
    return approval.user if approval and (is_exact or checked.sha in own.pushed) else ""
