"""Ask the engine what a request comes to."""

from dataclasses import dataclass
from datetime import UTC, datetime

from bot import git
from bot.config.picks import Picks
from bot.core.configs import InvalidConfig
from bot.core.context import Context
from bot.core.proposals import proposal
from bot.core.together import both, each
from bot.core.trackers import Tracker, find_tracker
from bot.github.errors import Refused
from bot.github.models import Pull, User
from bot.store.picks import Request


@dataclass(frozen=True)
class NoSuchPull:
    number: int


Plan = git.Plan | NoSuchPull


async def plan(
    ctx: Context,
    repo: git.Repo,
    rules: Picks,
    source: Pull,
    target: str,
    request: Request,
    at: float,
) -> Plan:
    """`at` dates the commits, so that a retry on the same tip makes the very same ones."""
    user, (own, others) = await both(
        ctx.services.app.bot_user(ctx.github),
        both(proposal(ctx, source), prerequisites(ctx, request)),
    )
    if isinstance(others, NoSuchPull):
        return others
    me = git_identity(user)
    return await git.plan_pick(
        repo,
        git.PickRequest(
            source=own,
            onto=target,
            trunk=ctx.repo.default_branch,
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


async def prerequisites(ctx: Context, request: Request) -> list[git.Proposal | str] | NoSuchPull:
    found = await each(source_named(ctx, name) for name in request.prerequisites)
    missing = next((one for one in found if isinstance(one, NoSuchPull)), None)
    return missing or [one for one in found if not isinstance(one, NoSuchPull)]


async def source_named(ctx: Context, name: str) -> git.Proposal | str | NoSuchPull:
    """`#12`, or a commit id."""
    if not name.startswith("#"):
        return name
    pull = await ctx.github.find("pulls/{n}", Pull, n=name[1:])
    return await proposal(ctx, pull) if pull else NoSuchPull(int(name[1:]))


async def rules_or_defaults(ctx: Context) -> Picks:
    """For work that grants nothing, and must go on while the config is invalid."""
    config = await ctx.config_or_error()
    return Picks() if isinstance(config, InvalidConfig) else config.picks


async def tracker_if_any(ctx: Context, target: str) -> Tracker | None:
    try:
        return await find_tracker(ctx, target)
    except Refused as refusal:
        # Issues are turned off. Any other refusal could be hiding a closed phase.
        if refusal.is_gone:
            return None
        raise


def git_identity(user: User) -> git.Identity:
    return git.Identity(user.login, f"{user.id}+{user.login}@users.noreply.github.com")
