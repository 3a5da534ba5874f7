"""Ask the engine what a request comes to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bot.commands import reconcile
from bot.concurrency import both, each
from bot.config.picks import Picks
from bot.domain.checks import CHECKED, keep, kept_on
from bot.domain.decisions import rejected_on
from bot.domain.pick_pulls import claim_of
from bot.domain.picks import PICKS
from bot.domain.requests import Request
from bot.domain.tasks import Task, run_pick
from bot.engine.plan import plan_pick
from bot.engine.results import BuildsOn, Conflict, PendingPick, PickRequest, Plan
from bot.git.commit import Person
from bot.git.repo import Repo
from bot.github.client import GitHub
from bot.github.credentials import Identity
from bot.github.models import IssueEvent, Pull, User
from bot.github.pulls import PullLookup
from bot.history.landing import PullRequestInfo
from bot.history.sources import Project, Reverted
from bot.runtime.context import Context


async def closing_commit(github: GitHub, number: int) -> str | None:
    events = await github.all("issues/{n}/events", IssueEvent, n=number)
    closings = [event.commit_id for event in events if event.event == "closed"]
    return next(filter(None, reversed(closings)), None)


async def pull_request_info(ctx: Context, pull: Pull) -> PullRequestInfo:
    return await info_of(ctx.github, ctx.repo.full_name, ctx.me, pull)


async def info_of(github: GitHub, repository: str, me: Identity, pull: Pull) -> PullRequestInfo:
    is_only_closed = not pull.is_open and not pull.merged_at
    return PullRequestInfo(
        number=pull.number,
        repository=repository,
        title=pull.title,
        head=pull.head.sha,
        base_branch=pull.base.ref,
        base_sha=pull.base.sha,
        commit_count=pull.commits,
        merge_commit=pull.merge_commit_sha if pull.merged_at else None,
        closing_commit=await closing_commit(github, pull.number) if is_only_closed else None,
        claim=claim_of(pull, me, repository),
    )


@dataclass(frozen=True)
class NoSuchPull:
    number: int


PlanOrMissing = Plan | NoSuchPull


async def project_of(ctx: Context, rules: Picks, target: str) -> Project:
    async def was_merged(commit: str, branch: str) -> bool:
        lookup = PullLookup(ctx.github, ctx.repo.full_name)
        return bool(await lookup.by_commit([commit], base=branch))

    trunk, kept = await both(ctx.trunk(), kept_on(ctx.records, target))
    name, prefixes = ctx.repo.full_name, rules.branch_prefixes
    return Project(name, trunk, rules.is_release_branch, was_merged, kept, prefixes)


async def plan(
    ctx: Context,
    repo: Repo,
    rules: Picks,
    source: Pull,
    target: str,
    request: Request,
    at: float,
    *,
    dry_run: bool = False,
    solve: bool = True,
) -> PlanOrMissing:
    """`at` dates the commits, so that a retry on the same tip makes the very same ones."""
    user, (own, others) = await both(
        ctx.services.account.bot_user(ctx.github),
        both(pull_request_info(ctx, source), prerequisites(ctx, request)),
    )
    if isinstance(others, NoSuchPull):
        return others
    me = git_identity(user)
    project, pending = await both(project_of(ctx, rules, target), pending_picks(ctx, target))
    asked = PickRequest(
        source=own,
        onto=target,
        project=project,
        committer=me,
        commit=request.commit or None,
        with_=others,
        sign_off=me if rules.sign_off else None,
        draft=request.draft,
        adapt=request.adapt,
        reuse=request.reuse,
        without=request.without,
        solve=solve and not request.draft,
        pending=[each for each in pending if each.number != source.number],
        unmerged=source.is_open and not request.commit,
        when=datetime.fromtimestamp(at, UTC),
    )
    while True:
        found = await plan_pick(repo, asked)
        if isinstance(found, Reverted) and request.allow_reverted:
            if not dry_run:
                await keep(ctx.records, target, found.to_keep, request.user)
            project = replace(project, kept={*project.kept, *found.to_keep})
            asked = replace(asked, project=project)
        elif isinstance(found, BuildsOn) and (ended := await _ended(ctx, found.pending)):
            asked = replace(asked, pending=[each for each in asked.pending if each not in ended])
        else:
            return (
                await _less_rejected(ctx, found, target) if isinstance(found, Conflict) else found
            )


async def _less_rejected(ctx: Context, conflict: Conflict, target: str) -> Conflict:
    """A solution that needs a rejected change is none."""
    if ctx.services.is_temporary:
        needed = (p.number for each in conflict.solutions for p in each.prerequisites)
        await reconcile.restore(ctx, *filter(None, needed))
    rejected = (await rejected_on(ctx.records, target)).keys()
    solutions = (
        s for s in conflict.solutions if rejected.isdisjoint(p.number for p in s.prerequisites)
    )
    return replace(conflict, solutions=tuple(solutions))


async def pending_picks(ctx: Context, target: str) -> list[PendingPick]:
    """Ours that are open or requested, and open PRs that people made."""
    picks, checked = await both(ctx.records.all(PICKS, bucket=target), ctx.records.all(CHECKED))
    ours = {pick.pull for pick in picks}
    return [
        *(
            PendingPick(p.source, tuple(p.commits), p.pull if p.state == "open" else None)
            for p in picks
            if p.is_on_its_way
        ),
        *(
            PendingPick(each.number, each.carries, each.number)
            for each in checked
            if each.base == target and each.carries and each.number not in ours
        ),
    ]


async def waiting_for(
    ctx: Context, target: str, number: int, carried: Collection[int] = ()
) -> list[Task]:
    """Jobs for the requests that waited for a pick, or for the PR that `carried` their change."""
    return [
        run_pick.task(source=other.source, target=target)
        for other in await ctx.records.all(PICKS, bucket=target)
        if other.source != number and other.is_awaited
        if number in other.waits_for or other.source in carried
    ]


async def _ended(ctx: Context, pending: Sequence[PendingPick]) -> list[PendingPick]:
    """An event can be lost, and nothing may wait for a PR that has ended."""
    return [each for each in pending if each.pull and not (await ctx.pull(each.pull)).is_open]


async def prerequisites(ctx: Context, request: Request) -> list[PullRequestInfo | str] | NoSuchPull:
    found = await each(source_named(ctx, name) for name in request.prerequisites)
    missing = next((one for one in found if isinstance(one, NoSuchPull)), None)
    return missing or [one for one in found if not isinstance(one, NoSuchPull)]


async def source_named(ctx: Context, name: str) -> PullRequestInfo | str | NoSuchPull:
    """`#12`, or a commit id."""
    if not name.startswith("#"):
        return name
    pull = await ctx.github.find("pulls/{n}", Pull, n=name[1:])
    return await pull_request_info(ctx, pull) if pull else NoSuchPull(int(name[1:]))


async def rules_or_defaults(ctx: Context) -> Picks:
    return (await ctx.config_or_defaults()).picks


def git_identity(user: User) -> Person:
    return Person(user.login, f"{user.id}+{user.login}@users.noreply.github.com")
