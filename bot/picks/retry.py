"""Nobody asks twice: a request that was stopped runs again once the cause has passed."""

from msgspec import Struct
from msgspec.structs import replace

from bot.commands.pick_line import with_category
from bot.config.picks import Picks
from bot.domain.checks import CHECKED
from bot.domain.decisions import decisions_on
from bot.domain.pick_pulls import claim_of, is_own_pick
from bot.domain.picks import PICKS, Pick, pick_key
from bot.domain.tasks import Task, retry_pick, run_pick
from bot.engine.results import Clean, Conflict
from bot.git.repo import Repo
from bot.github.conversations import read_conversation
from bot.github.events import Event
from bot.github.models import Pull
from bot.history.branch import BranchHistory, Present, Removed
from bot.history.changes import Change
from bot.history.watch import Watch, paths_of
from bot.jobs.model import Lane
from bot.picks.admission import phase_refusal, rejection
from bot.picks.description import numbers_of
from bot.picks.own_pull import Record, is_untouched, stored_pick
from bot.picks.planning import PlanOrMissing, plan
from bot.picks.solutions import offer, reuse_of
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()


class _Conflicted(Struct, frozen=True):
    source: int
    target: str
    # The files that a push must edit in order to solve it, on the target or on another release.
    watch: Watch


# By the pick's key. Each try renews it.
_CONFLICTED = Kind("pick-conflicted", _Conflicted, keep_days=400)


async def watch_conflict(ctx: Context, repo: Repo, pick: Pick, conflict: Conflict) -> None:
    paths = await paths_of(repo, [source.commit.span for source in conflict.sources])
    watch = Watch(paths=paths and paths.union(each.path for each in conflict.paths))
    await ctx.records.put(_CONFLICTED, pick.key, _Conflicted(pick.source, pick.target, watch))
    # A push that came while it was planned found nothing to wake.
    target = pick.target
    task = retry.task(source=pick.source, target=target, pushed=target, since=conflict.onto)
    await ctx.enqueue(task)


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    branch, paths = event.pushed_branch, event.pushed_paths
    if not branch or event.deleted or not await ctx.may_be_release_branch(branch):
        return []
    known = await ctx.records.by_key(_CONFLICTED)
    woken: list[_Conflicted | Pick] = [c for c in known.values() if c.watch.may_change(paths, ())]
    # One from format 1, or from a board, has no files to go by yet.
    picks = await ctx.records.all(PICKS, bucket=branch)
    woken += [p for p in picks if p.state == "conflict" and p.key not in known]
    return [retry.task(source=each.source, target=each.target, pushed=branch) for each in woken]


@router.job(retry_pick, key="pick:{source}:{target}", lane=Lane.BACKGROUND, silent=True)
async def retry(
    ctx: Context, *, source: int, target: str, pushed: str = "", since: str = ""
) -> None:
    """It says nothing unless there is news.

    `pushed` is the branch that has moved, if that is known. With `since`, the target may not have.
    """
    pick = await stored_pick(ctx, source, target)
    if pick and pick.is_awaited:
        return None
    if pick is None or not pick.may_retry:
        return await ctx.records.put(_CONFLICTED, pick_key(source, target), None)
    if pushed not in ("", target) and pick.knows_reuse:
        return None
    if since:
        async with ctx.git() as repo:
            if await repo.tip(target) == since:
                return None
    record = Record(ctx, pick)
    if await rejection(ctx, source, (), target, []) or await _is_taken_over(record):
        return None
    pull = await ctx.pull(source)
    if not await _is_wanted(ctx, pick, pull):
        return None
    found = await _try(record, pull, pushed)
    is_admitted = found is not None and pick.state in ("refused", "rejected")
    # Where a person has brought the change, the request only has to end.
    is_done = isinstance(found, Present) and pick.state != "open"
    if is_admitted or is_done or (isinstance(found, Clean) and not found.mismatch):
        # It shares this job's key, so it starts after the record has changed.
        await ctx.enqueue(run_pick.task(source=source, target=target))
        await record.apply(Pick.retried, ctx.now(), quietly=is_done)


async def _is_taken_over(record: Record) -> bool:
    """Whether a person has pushed to its PR, or has accepted the solution in its draft."""
    ctx, pick = record.ctx, record.pick
    if pick.pull is None or pick.state != "open":
        return False
    pull = await ctx.pull(pick.pull)
    is_accepted = pick.chosen and not pull.draft and not pick.is_outdated
    return bool(is_accepted) or not pull.is_open or not is_untouched(record, pull)


async def _is_wanted(ctx: Context, pick: Pick, source: Pull) -> bool:
    """Whether its label is still there, and the phase takes it."""
    if pick.is_by_label_alone and await _is_label_withdrawn(ctx, source, pick.target):
        return False
    return source.is_open or not await phase_refusal(
        ctx, source, pick.target, pick.request, [], asked_at=pick.requested_at
    )


async def _is_label_withdrawn(ctx: Context, source: Pull, target: str) -> bool:
    """Not if we took it off, for a rejection that an approval has ended since."""
    rules = (await ctx.config()).picks
    if any(rules.asks_for(name, target) for name in source.label_names):
        return False
    thread = await read_conversation(ctx.github, ctx.repo.full_name, source.number)
    events = [e for e in (thread.label_events if thread else ()) if rules.asks_for(e.name, target)]
    is_decided = source.number in await decisions_on(ctx.records, target)
    return not (is_decided and events and ctx.me.is_me(events[-1].actor))


async def _try(record: Record, source: Pull, pushed: str) -> PlanOrMissing | None:
    """None where people have taken the change in hand, or it would bring one that is rejected."""
    ctx, pick = record.ctx, record.pick
    config = await ctx.config()
    asked = replace(pick.request, draft=False, allow_reverted=False)
    async with ctx.git() as repo:
        found = await plan(ctx, repo, config.picks, source, pick.target, asked, 0, solve=False)
        if isinstance(found, Conflict):
            await watch_conflict(ctx, repo, pick, found)
        if isinstance(found, Clean | Conflict) and (
            await _is_made_by_hand(ctx, pick, found)
            or await _was_removed(ctx, repo, pick, found)
            or await rejection(ctx, pick.source, numbers_of(found.sources), pick.target, [])
        ):
            return None
        may_reuse = pick.state in ("conflict", "open") and not pick.knows_reuse
        if isinstance(found, Conflict) and may_reuse and pushed != pick.target:
            await _offer_reuse(record, repo, config.picks, source, pushed)
    return found


async def _is_made_by_hand(ctx: Context, pick: Pick, found: Clean | Conflict) -> bool:
    last = found.sources[-1].commit.id
    if ctx.services.is_temporary:
        # This run may have checked no PR, and a claim is reason enough to hold back.
        pulls = await ctx.github.all("pulls{?state,base}", Pull, state="open", base=pick.target)
        others = (pull for pull in pulls if not is_own_pick(pull, ctx.me))
        claims = [claim_of(pull, ctx.me, ctx.repo.full_name) for pull in others]
        if any(pick.source in claim.numbers or last in claim.commits for claim in claims):
            return True
    return found.partly is not None or any(
        each.base == pick.target and each.number != pick.pull and last in each.carries
        for each in await ctx.records.all(CHECKED)
    )


async def _was_removed(ctx: Context, repo: Repo, pick: Pick, found: Clean | Conflict) -> bool:
    """The release has had it and taken it out. Only a person may ask for it again."""
    if isinstance(found, Conflict) and pick.state not in ("refused", "rejected"):
        return False
    trunk = await ctx.trunk()
    sides = await repo.divergence((await repo.tips(trunk))[trunk], found.onto, pick.target)
    history = await BranchHistory.read(repo, sides, ctx.repo.full_name)
    return isinstance(await history.presence(Change(found.sources[-1].commit)), Removed)


async def _offer_reuse(record: Record, repo: Repo, rules: Picks, source: Pull, pushed: str) -> None:
    ctx, pick = record.ctx, record.pick
    asked = replace(pick.request, draft=False, allow_reverted=False, adapt=False, reuse="")
    if pushed:
        # Far cheaper than the search for every solution.
        probe = replace(asked, reuse=pushed)
        found = await plan(ctx, repo, rules, source, pick.target, probe, 0, solve=False)
        if not isinstance(found, Clean):
            return
    found = await plan(ctx, repo, rules, source, pick.target, asked, 0)
    if not isinstance(found, Conflict) or (solution := reuse_of(found)) is None:
        return
    shown = await offer(ctx, solution, pick.target, with_category(asked, rules))
    text = ctx.render("picks/solutions:now_solved", pick=pick, offer=shown)
    await ctx.comments.put(pick.source, f"solved:{pick.target}", text, once=True)
    await record.apply(Pick.offered_reuse)
