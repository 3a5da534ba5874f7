"""Keep the fidelity check true on every PR to a release branch, and in its merge queue."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bot.commands import reconcile
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.replies import answer, note
from bot.commands.words import quote, sentence
from bot.concurrency import both
from bot.config.picks import Picks
from bot.domain.checks import CHECKED, FIDELITY_CHECK, RELEASED, CheckedPull, keep, kept_despite
from bot.domain.pick_pulls import is_own_pick, recover
from bot.domain.picks import PICKS, Pick
from bot.domain.tasks import (
    Task,
    check_approval,
    check_releases,
    inherit_labels,
    review_release,
    run_pick,
    sweep_fidelity,
    update_board,
)
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.github.pulls import disable_auto_merge
from bot.history.sources import Reverted
from bot.history.watch import Watch
from bot.jobs.model import Lane
from bot.picks.fidelity import (
    as_planned,
    checked_pull,
    examine,
    has_moved,
    not_a_pick,
)
from bot.picks.own_pull import Record, pick_behind
from bot.picks.planning import rules_or_defaults, waiting_for
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router

router = Router()

CHECK_NAME = FIDELITY_CHECK
_WORST_FIRST = ("failure", "neutral", "success")


@router.on("pull_request", "opened", "reopened", "synchronize", "edited", "closed")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull = event.pull_request
    # Our own new PR is checked at the word of the job that opened it.
    if pull is None or (event.action == "opened" and is_own_pick(pull, ctx.me)):
        return []
    if event.action == "closed":
        checked = await ctx.records.get(CHECKED, pull.number)
        return [forget_pull.task(sha=checked.sha, number=pull.number)] if checked else []
    if not pull.is_open or not await ctx.may_be_release_branch(pull.base.ref):
        return []
    return [check_pull.task(sha=pull.head.sha, number=pull.number)]


@router.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, ctx: RouteContext) -> list[Task]:
    group = event.merge_group
    if group is None or group.base_ref == f"refs/heads/{await ctx.trunk()}":
        return []
    return [check_queued.task(sha=group.head_sha, number=group.number)]


@router.on("check_run", "rerequested")
async def on_rerun(event: Event, ctx: RouteContext) -> list[Task]:
    run = event.check_run
    if run is None or run.name != CHECK_NAME or not run.number:
        return []
    return [check_pull.task(sha=run.head_sha, number=run.number, rerun=True)]


@router.on("check_suite", "rerequested")
async def on_rerun_all(event: Event, ctx: RouteContext) -> list[Task]:
    sha = event.check_suite.head_sha if event.check_suite else ""
    known = await ctx.records.all(CHECKED, bucket=sha)
    return [check_pull.task(sha=sha, number=each.number, rerun=True) for each in known]


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    """Only a push that edits the same files as a pick, or speaks of a revert, starts a job."""
    branch, paths = event.pushed_branch, event.pushed_paths
    is_trunk = await ctx.may_be_trunk(branch)
    if not branch or not (is_trunk or await ctx.may_be_release_branch(branch)):
        return []
    texts = [commit.message for commit in event.commits]

    def may_change(watch: Watch) -> bool:
        is_watched = is_trunk or any(each.branch == branch for each in watch.changes)
        return is_watched and watch.may_change(paths, texts)

    tasks, pulls = [], []
    for checked in await ctx.records.all(CHECKED):
        # One that is being checked may have missed this push, and format 1 stored no base.
        is_unsure = checked.is_checking or not checked.base
        is_below = checked.base == branch and checked.watch and checked.watch.may_change(paths, ())
        if is_unsure or is_below:
            tasks.append(check_pull.task(sha=checked.sha, number=checked.number))
        elif checked.watch and may_change(checked.watch):
            pulls.append(checked.number)
    released = [each.key for each in await ctx.records.all(RELEASED) if may_change(each.watch)]
    tasks += [check_again.task(pulls=pulls)] if pulls else []
    return tasks + ([check_released.task(keys=released)] if released else [])


@router.on_swept_pulls
async def check_changed(ctx: Context, pulls: list[Pull]) -> list[Task]:
    rules, tasks = await rules_or_defaults(ctx), []
    for pull in pulls:
        known = await ctx.records.get(CHECKED, pull.number)
        if known and not (pull.is_open and rules.is_release_branch(pull.base.ref)):
            tasks.append(check_pull.task(sha=known.sha, number=pull.number))
        elif pull.is_open and rules.is_release_branch(pull.base.ref):
            # What a person's PR claims is in its text, which may have been edited.
            is_current = known and known.sha == pull.head.sha and known.base == pull.base.ref
            if not (is_current and ctx.me.is_me(pull.user)):
                tasks.append(check_quietly.task(sha=pull.head.sha, number=pull.number))
    return tasks


@router.job("fidelity.judge", key="fidelity:{sha}", lane=Lane.GIT, priority=Priority.CHECK)
async def check_pull(
    ctx: Context, *, sha: str, number: int, fresh: str = "", rerun: bool = False
) -> None:
    """`fresh` is the key of a pick that was planned a moment ago."""
    before = await ctx.records.get(CHECKED, number)
    # Before anything is read from git, so that a push from now on brings another check.
    await ctx.records.change(
        CHECKED, number, lambda known: replace(known or CheckedPull(number, sha), is_checking=True)
    )
    planned = as_planned(ctx, await ctx.records.get(PICKS, fresh), number, sha) if fresh else None
    if planned and not await has_moved(ctx, planned):
        return await _report(ctx, planned, rerun=False)
    rules, pull = await both(rules_or_defaults(ctx), ctx.pull(number))
    if not pull.is_open or not (
        rules.is_release_branch(pull.base.ref) or is_own_pick(pull, ctx.me)
    ):
        return await _forget(ctx, pull, planned or before)
    if pull.head.sha != sha:
        return await ctx.enqueue(check_pull.task(sha=pull.head.sha, number=number))
    now = await checked_pull(ctx, rules, pull)
    if now.verdict and now.verdict.conclusion == "failure":
        # A `keep` or an `acknowledge` may be older than the database.
        own = await pick_behind(ctx, pull)
        if await reconcile.restore(ctx, number, *([own.source] if own else [])):
            now = await checked_pull(ctx, rules, pull)
    is_doubtful = now.verdict and now.verdict.conclusion != "success"
    is_news = fresh or not before or (before.sha, before.verdict) != (now.sha, now.verdict)
    # First, because a neutral result passes a required check. One that was turned on for this
    # very result is a person's decision.
    if pull.auto_merge and is_doubtful and now.is_pick and is_news:
        earlier = None if fresh or before else await ctx.checks.from_earlier_run(sha, CHECK_NAME)
        if earlier != now.verdict:
            await disable_auto_merge(ctx.github, pull)
    if now.is_base_rewritten or now.has_conflict:
        await _pick_afresh(ctx, pull, has_conflict=now.has_conflict)
    await _report(ctx, now, rerun=rerun)
    if now.carries and not is_own_pick(pull, ctx.me):
        is_labelled = (await ctx.config_or_defaults()).labels.passing(pull.label_names)
        await ctx.enqueue(*([] if is_labelled else [inherit_labels.task(number=number)]))
    if before and before.carries and (before.base, before.carries) != (now.base, now.carries):
        await ctx.enqueue(*await waiting_for(ctx, before.base, number))
    if before and before.verdict and (is_news or before.has_conflict != now.has_conflict):
        await ctx.enqueue(update_board.task(branch=pull.base.ref))


@router.job("fidelity.judge_queued", key="fidelity:{sha}", lane=Lane.GIT, priority=Priority.CHECK)
async def check_queued(ctx: Context, *, sha: str, number: int | None) -> None:
    rules = await rules_or_defaults(ctx)
    pull = await ctx.pull(number) if number else None
    if pull is None:
        verdict = not_a_pick(ctx)
    elif rules.is_release_branch(pull.base.ref):
        verdict = (await checked_pull(ctx, rules, pull)).verdict or not_a_pick(ctx)
    else:
        return
    await ctx.checks.report(sha, CHECK_NAME, verdict, number=number or 0)
    if number:
        await _check_approval(ctx, sha, number)


@router.job("fidelity.rejudge_all", key="fidelity-all", lane=Lane.GIT)
async def check_again(ctx: Context, *, pulls: Sequence[int] | None = None) -> None:
    """Ask git whether a push has changed the sources of these PRs, or of any."""
    for checked in await ctx.records.all(CHECKED):
        if (pulls is None or checked.number in pulls) and await has_moved(ctx, checked):
            await ctx.enqueue(check_pull.task(sha=checked.sha, number=checked.number))


@router.job(check_releases, key="released", lane=Lane.GIT, silent=True)
async def check_released(ctx: Context, *, keys: Sequence[str]) -> None:
    """Ask git whether a push has undone a source on a board, or brought it back."""
    async with ctx.git() as repo:
        for key in keys:
            if (known := await ctx.records.get(RELEASED, key)) is None:
                continue
            now = await known.watch.again(repo, ctx.repo.full_name)
            if now.changes != known.watch.changes:
                await ctx.enqueue(update_board.task(branch=known.branch))
            if now.differs_from(known.watch):
                await ctx.records.put(RELEASED, key, replace(known, watch=now))


@router.job(sweep_fidelity, key="fidelity-all", lane=Lane.BACKGROUND)
async def sweep_pulls(ctx: Context) -> None:
    """Check the PRs that were open before the App came, or before their base was a release."""
    rules = await rules_or_defaults(ctx)
    checked = {(each.number, each.sha) for each in await ctx.records.all(CHECKED) if each.verdict}
    await ctx.enqueue(
        *(
            check_quietly.task(sha=pull.head.sha, number=pull.number)
            for pull in await ctx.github.all("pulls{?state}", Pull, state="open")
            if rules.is_release_branch(pull.base.ref)
            and (pull.number, pull.head.sha) not in checked
        )
    )


@router.job(
    "fidelity.check_quietly", key="fidelity:{sha}", lane=Lane.GIT, priority=Priority.COSMETIC
)
async def check_quietly(ctx: Context, *, sha: str, number: int) -> None:
    """For a PR on which nothing has happened, so it waits for those on which something has."""
    await ctx.limiter.reserve(1, is_check=True)
    await check_pull.handler(ctx, sha=sha, number=number)


@router.job("fidelity.forget", key="fidelity:{sha}", silent=True)
async def forget_pull(ctx: Context, *, sha: str, number: int) -> None:
    sharers = await ctx.records.all(CHECKED, bucket=sha)
    # Events come in any order, so it may be open again.
    if not (pull := await ctx.pull(number)).is_open:
        await _forget(ctx, pull, await ctx.records.get(CHECKED, number))
        await ctx.enqueue(
            *(check_pull.task(sha=sha, number=s.number) for s in sharers if s.number != number)
        )


def wants_auto_merge(rules: Picks, pick: Pick, pull: Pull) -> bool:
    """Whether to turn it on, if the pick `passes` and needs no approval."""
    is_wanted = rules.auto_merge != "off" and pick.request.trusted
    return is_wanted and pull.is_open and not pull.auto_merge


async def passes(ctx: Context, rules: Picks, pick: Pick, pull: Pull) -> bool:
    if pick.state != "open" or pick.is_unfinished or pick.inexact_paths or pick.alteration:
        return False
    checked = as_planned(ctx, pick, pull.number, pull.head.sha)
    if checked is None or await has_moved(ctx, checked):
        checked = await checked_pull(ctx, rules, pull)
    return checked.verdict is not None and checked.verdict.conclusion == "success"


async def _forget(ctx: Context, pull: Pull, checked: CheckedPull | None) -> None:
    branch, tasks = pull.base.ref, []
    if checked and checked.base not in ("", branch):
        tasks += await waiting_for(ctx, checked.base, pull.number)
    if checked and checked.carries and not (pull.merged_at or is_own_pick(pull, ctx.me)):
        # A request may have been left to this PR.
        tasks.append(review_release.task(branch=checked.base))
    await ctx.records.put(CHECKED, pull.number, None)
    await ctx.enqueue(*tasks, *await waiting_for(ctx, branch, pull.number))


async def _pick_afresh(ctx: Context, pull: Pull, *, has_conflict: bool) -> None:
    """One of ours, if nobody has pushed to it."""
    if (own := await pick_behind(ctx, pull)) is None or own.state != "open":
        return
    if pull.head.sha in own.pushed:
        await Record(ctx, own).apply(Pick.outdated, pull.number, ctx.now())
        await ctx.enqueue(run_pick.task(source=own.source, target=own.target))
    elif has_conflict:
        text = ctx.render("picks/replies:came_to_conflict", pick=own)
        await ctx.comments.put(pull.number, "conflict", text, once=True)


async def _report(ctx: Context, checked: CheckedPull, *, rerun: bool) -> None:
    """A check belongs to the commit, so of PRs that share one, the worst result shows."""
    sharers = await ctx.records.all(CHECKED, bucket=checked.sha)
    verdicts = [s.verdict for s in sharers if s.number != checked.number] + [checked.verdict]
    worst = min(filter(None, verdicts), key=lambda verdict: _WORST_FIRST.index(verdict.conclusion))
    await ctx.checks.report(checked.sha, CHECK_NAME, worst, number=checked.number, rerun=rerun)
    old = next((each.approval for each in sharers if each.number == checked.number), None)
    await ctx.records.put(CHECKED, checked.number, replace(checked, approval=old))
    await _check_approval(ctx, checked.sha, checked.number, rerun=rerun)


async def _check_approval(ctx: Context, sha: str, number: int, *, rerun: bool = False) -> None:
    if (await ctx.config_or_defaults()).releases.uses_approval:
        await ctx.enqueue(check_approval.task(sha=sha, number=number, rerun=rerun))


class KeepNote(Struct, frozen=True):
    """In the marker of the reply to `keep`. It is a stored format."""

    branch: str
    user: str
    # Each commit with its revert.
    kept: tuple[tuple[str, str], ...]


async def _keep(call: CommandContext) -> None:
    call.later(keep_change.task(number=call.number), call.reply_to("keep"), "picks/replies:keeping")


@router.job("fidelity.keep", key="keep:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def keep_change(ctx: Context, *, number: int) -> None:
    assert ctx.reply_to
    rules, pull = await both(rules_or_defaults(ctx), ctx.pull(number))
    branch, user, reverts = pull.base.ref, ctx.reply_to.user, []
    while rules.is_release_branch(branch) and (found := await examine(ctx, rules, pull)):
        if not isinstance(found.fidelity, Reverted):
            reverts = list(found.passed_over)
            break
        await keep(ctx.records, branch, found.fidelity.to_keep, user)
    if not reverts:
        return await answer(ctx, ctx.reply_to, ctx.render("picks/replies:nothing_to_keep"))
    await ctx.enqueue(
        check_pull.task(sha=pull.head.sha, number=number), update_board.task(branch=branch)
    )
    kept = await kept_despite(ctx.records, branch, [revert.id for revert in reverts])
    await note(ctx, ctx.reply_to, KeepNote(branch, user, kept))
    text = ctx.render("picks/replies:kept", branch=branch, revert=reverts[-1], user=user)
    await answer(ctx, ctx.reply_to, text)


async def _acknowledge(call: CommandContext) -> None:
    ctx = call.ctx
    pull = await ctx.pull(call.number)
    own, marked = await pick_behind(ctx, pull), recover(pull, ctx.me)
    # The marker still has those that were acknowledged before, which makes a repeat harmless.
    conflicted = [path for pick in (marked, own) if pick for path in pick.unmarked]
    paths = paths_meant(call, conflicted)
    if not own or not paths or not set(conflicted) >= set(paths):
        lines = [f"acknowledge {quote(path)}" for path in dict.fromkeys(conflicted)]
        unknown = [path for path in paths if path not in conflicted]
        return call.explain("picks/refusals:nothing_to_acknowledge", unknown=unknown, lines=lines)
    await Record(ctx, own).apply(Pick.acknowledged, pull.number, paths)
    await ctx.enqueue(check_pull.task(sha=pull.head.sha, number=pull.number))
    call.done("picks/replies:acknowledged", quiet=True, paths=paths)


def paths_meant(call: CommandContext, conflicted: Collection[str]) -> list[str]:
    whole = sentence(call.line.operands)
    return [whole] if whole in conflicted else [word.text for word in call.line.operands]


ACKNOWLEDGE = Command(
    "acknowledge",
    "On a draft pick: accept a file with a binary or modify/delete conflict as it is.",
    _acknowledge,
    who=lambda _: "Write access or more",
    role="write",
    where="pull",
    aliases=("ack",),
    operands="PATH…",
)
KEEP = Command(
    "keep",
    "On a PR to a release branch: keep its change, although the trunk has reverted it.",
    _keep,
    who=lambda _: "Write access or more",
    role="write",
    where="pull",
)
