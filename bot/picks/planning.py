"""Ask the engine what a request comes to."""

from dataclasses import dataclass
from datetime import UTC, datetime

from bot.concurrency import both, each
from bot.config.model import Config
from bot.config.picks import Picks
from bot.domain.picks import Request
from bot.engine.plan import plan_pick
from bot.git.commit import Person
from bot.git.repo import Repo
from bot.github.errors import Refused
from bot.github.models import IssueEvent, Pull, User
from bot.history.results import PickRequest, Plan, PullRequestInfo
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.tracker.issues import Tracker, find_tracker


async def pull_request_info(ctx: Context, pull: Pull) -> PullRequestInfo:
    closing_commit = None
    if not pull.is_open and not pull.merged_at:
        events = await ctx.github.all("issues/{n}/events", IssueEvent, n=pull.number)
        closings = [event.commit_id for event in events if event.event == "closed"]
        closing_commit = next(filter(None, reversed(closings)), None)
    return PullRequestInfo(
        number=pull.number,
        repository=ctx.repo.full_name,
        title=pull.title,
        head=pull.head.sha,
        base_branch=pull.base.ref,
        base_sha=pull.base.sha,
        commit_count=pull.commits,
        merge_commit=pull.merge_commit_sha if pull.merged_at else None,
        closing_commit=closing_commit,
    )


@dataclass(frozen=True)
class NoSuchPull:
    number: int


PlanOrMissing = Plan | NoSuchPull


async def plan(
    ctx: Context,
    repo: Repo,
    rules: Picks,
    source: Pull,
    target: str,
    request: Request,
    at: float,
) -> PlanOrMissing:
    """`at` dates the commits, so that a retry on the same tip makes the very same ones."""
    user, (own, others) = await both(
        ctx.services.account.bot_user(ctx.github),
        both(pull_request_info(ctx, source), prerequisites(ctx, request)),
    )
    if isinstance(others, NoSuchPull):
        return others
    me = git_identity(user)
    return await plan_pick(
        repo,
        PickRequest(
            source=own,
            onto=target,
            trunk=await ctx.trunk(),
            is_release_branch=rules.is_release_branch,
            committer=me,
            commit=request.commit or None,
            with_=others,
            sign_off=me if rules.sign_off else None,
            draft=request.draft,
            unmerged=source.is_open and not request.commit,
            when=datetime.fromtimestamp(at, UTC),
        ),
    )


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
    """For work that grants nothing, and must go on while the config is invalid."""
    config = await ctx.config_or_error()
    if isinstance(config, InvalidConfig):
        config = Config().for_repository(ctx.repo.default_branch)
    return config.picks


async def tracker_if_any(ctx: Context, target: str) -> Tracker | None:
    try:
        return await find_tracker(ctx, target)
    except Refused as refusal:
        # Issues are turned off. Any other refusal could be hiding a closed phase.
        if refusal.is_gone:
            return None
        raise


def git_identity(user: User) -> Person:
    return Person(user.login, f"{user.id}+{user.login}@users.noreply.github.com")
