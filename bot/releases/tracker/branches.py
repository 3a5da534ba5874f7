"""From a tracker to its release branches."""

from bot import git
from bot.config.model import Config
from bot.core.context import Context
from bot.core.trackers import Tracker
from bot.core.versions import branches_making
from bot.github import markers

# The marker on a tracker that the bot opened. Its data is the branch.
TRACKER_SUBJECT = "tracker"


async def release_branches(ctx: Context, repo: git.Repo, config: Config) -> list[str]:
    names = filter(config.picks.is_release_branch, await repo.branches())
    return [name for name in names if name != ctx.repo.default_branch]


async def branches_of(ctx: Context, repo: git.Repo, config: Config, tracker: Tracker) -> list[str]:
    return branches_among(ctx, await release_branches(ctx, repo, config), tracker)


def branches_among(ctx: Context, releases: list[str], tracker: Tracker) -> list[str]:
    """Those that make its version, the one that it was opened for first."""
    names = branches_making(tracker.version, releases)
    marker = markers.read(tracker.issue.body) if ctx.me.is_me(tracker.issue.user) else None
    named = marker.data if marker and marker.subject == TRACKER_SUBJECT else None
    return sorted(names, key=lambda name: name != named)
