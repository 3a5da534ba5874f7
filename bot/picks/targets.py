"""Which release branches a command means: as typed, or by the open trackers."""

from bot.commands.context import Caller, CommandContext
from bot.domain.releases import branch_named, newest_first
from bot.tracker.issues import branches_among, open_trackers, release_branches, this_tracker


async def release_branches_of(call: Caller) -> list[str]:
    async with call.ctx.git() as repo:
        return newest_first(await release_branches(repo, call.config))


async def look_up(
    call: Caller, typed: list[str], *, list_all: bool = False
) -> tuple[dict[str, str | None], list[str]]:
    """The release branch that each name means, and all release branches if they were read."""
    # The job finds out whether a branch exists, so a clean request needs no list of them.
    if not list_all and all(_is_plain_target(call, name) for name in typed):
        return {name: name for name in typed}, []
    branches = await release_branches_of(call)
    return {name: branch_named(name, branches) for name in typed}, branches


def _is_plain_target(call: Caller, name: str) -> bool:
    is_tame = name == name.lower() and name.isprintable() and len(name) < 200
    return is_tame and call.config.picks.is_release_branch(name)


async def tracked_branches(call: Caller) -> list[str]:
    """Those that have an open tracker, newest first."""
    trackers = await open_trackers(call.ctx)
    releases = await release_branches_of(call) if trackers else []
    return newest_first({b for each in trackers for b in branches_among(call.ctx, releases, each)})


async def tracker_branches(call: CommandContext) -> list[str]:
    """Those of the tracker that this is. Empty once the caller has been told why there is none."""
    if (tracker := await this_tracker(call)) is None:
        return []
    branches = branches_among(call.ctx, await release_branches_of(call), tracker)
    if not branches:
        call.explain("tracker/messages:no_branch", version=tracker.version)
    return branches
