"""A release's tracker issue: finding it, its branches, and a pick's entry on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from bot.commands.context import CommandContext
from bot.config.model import Config
from bot.domain.picks import Pick
from bot.domain.releases import (
    belongs,
    branch_product,
    branch_series,
    branches_making,
    may_name_a_product,
    title_version,
)
from bot.domain.tags import ending_tag
from bot.git.repo import Repo
from bot.github import markers
from bot.github.credentials import Identity
from bot.github.errors import Refused
from bot.github.models import Issue
from bot.runtime.context import Context
from bot.tracker.ledger import FROZEN, WATCHES

# The marker on a tracker that the bot opened. Its data is the branch.
TRACKER_SUBJECT = "tracker"


@dataclass(frozen=True)
class Tracker:
    issue: Issue
    version: Version


def as_tracker(issue: Issue, label: str, *, closed_too: bool = False) -> Tracker | None:
    """An open issue, not a PR, with the label and with a version in its title."""
    is_labelled = label.casefold() in map(str.casefold, issue.label_names)
    version = title_version(issue.title)
    if version and is_labelled and (issue.is_open or closed_too) and issue.pull_request is None:
        return Tracker(issue, version)
    return None


async def this_tracker(call: CommandContext) -> Tracker | None:
    """None once the caller has been told that this issue is not one."""
    issue = await call.ctx.github.get("issues/{n}", Issue, n=call.number)
    label = call.config.releases.tracker_label
    tracker = as_tracker(issue, label)
    if tracker is None:
        await explain_no_tracker(call, issue)
    return tracker


async def explain_no_tracker(call: CommandContext, issue: Issue) -> None:
    label, trackers = call.config.releases.tracker_label, await open_trackers(call.ctx)
    call.explain("tracker/messages:not_a_tracker", label=label, issue=issue, trackers=trackers)


async def open_trackers(ctx: Context, *, closed_too: bool = False) -> list[Tracker]:
    """Lowest version first. Not by search, whose index lags."""
    label, state = (await ctx.config()).releases.tracker_label, "all" if closed_too else "open"
    try:
        issues = await ctx.github.all("issues{?labels,state}", Issue, labels=label, state=state)
    except Refused as refusal:
        # Issues are turned off. Any other refusal could be hiding a closed phase.
        if refusal.is_gone:
            return []
        raise
    trackers = filter(None, (as_tracker(issue, label, closed_too=closed_too) for issue in issues))
    return sorted(trackers, key=lambda tracker: (tracker.version, tracker.issue.number))


async def trackers_for(ctx: Context, branch: str, *, closed_too: bool = False) -> list[Tracker]:
    """Of any of the branch's releases, lowest version first."""
    if not (series := branch_series(branch)):
        return []
    trackers = await open_trackers(ctx, closed_too=closed_too)
    matching = [found for found in trackers if belongs(found.version, series)]
    if all(_is_plainly_for(ctx, found, branch) for found in matching):
        return matching
    async with ctx.git() as repo:
        releases = await release_branches(repo, await ctx.config())
    own, shared = trackers_of(ctx, branch, releases, matching)
    return own or shared


async def find_tracker(ctx: Context, branch: str) -> Tracker | None:
    """The open tracker of the branch's next release."""
    return await next_of(ctx, branch, await trackers_for(ctx, branch))


async def next_of(ctx: Context, branch: str, trackers: Sequence[Tracker]) -> Tracker | None:
    watch = await ctx.records.get(WATCHES, branch)
    # The board follows the tags, which spares most picks a list of them.
    if not trackers or (watch and [watch.tracker] == [each.issue.number for each in trackers]):
        return next(iter(trackers), None)
    async with ctx.git() as repo:
        return first_to_come(trackers, branch, await repo.tags())


def first_to_come(
    trackers: Sequence[Tracker], branch: str, tags: Collection[str]
) -> Tracker | None:
    return next((each for each in trackers if not ending_tag(branch, each.version, tags)), None)


async def needs_tracking(ctx: Context, branch: str) -> bool:
    """Whether a person has to open its tracker. After a tracked release, a request does."""
    return bool(branch_series(branch)) and not await ctx.records.all(FROZEN, bucket=branch)


def _is_plainly_for(ctx: Context, tracker: Tracker, branch: str) -> bool:
    """Whatever other branches there are, which spares most picks a list of them."""
    if first := opened_for(tracker.issue, ctx.me):
        return branch_product(first) == branch_product(branch)
    return not branch_product(branch) and not may_name_a_product(tracker.issue.title)


def trackers_of(
    ctx: Context, branch: str, releases: Sequence[str], trackers: Sequence[Tracker]
) -> tuple[list[Tracker], list[Tracker]]:
    """Those that are for the branch's product alone, and those that it shares with others."""
    own: list[Tracker] = []
    shared: list[Tracker] = []
    for tracker in trackers:
        names = branches_among(ctx, [*releases, branch], tracker)
        if branch in names:
            (shared if len(set(map(branch_product, names))) > 1 else own).append(tracker)
    return own, shared


def entry_subject(pull: int | None) -> str:
    return f"entry:{pull}"


async def post_entry(ctx: Context, tracker: Tracker, pick: Pick, *, brand_new: bool) -> None:
    """Written once, so that a manager's note on it stays. Call it under the pick's job key."""
    if not (await ctx.config()).releases.entries:
        return
    text = ctx.render(
        "tracker/messages:entry",
        sources=[ctx.pull_url(number) for number in pick.numbers],
        pull=ctx.pull_url(pick.pull or 0),
        request=pick.request,
    )
    await ctx.comments.put(
        tracker.issue.number, entry_subject(pick.pull), text, once=True, brand_new=brand_new
    )


async def release_branches(repo: Repo, config: Config) -> list[str]:
    return list(
        filter(config.picks.is_release_branch, await repo.branches(*config.branch_prefixes))
    )


async def branches_of(ctx: Context, repo: Repo, config: Config, tracker: Tracker) -> list[str]:
    return branches_among(ctx, await release_branches(repo, config), tracker)


def branches_among(ctx: Context, releases: Sequence[str], tracker: Tracker) -> list[str]:
    """Those that make its release, the one that it was opened for first."""
    issue = tracker.issue
    return branches_making(tracker.version, releases, issue.title, opened_for(issue, ctx.me))


def opened_for(issue: Issue, me: Identity) -> str:
    """The branch that `track` was given, if that is how the issue was opened."""
    marker = markers.read(issue.body) if me.is_me(issue.user) else None
    return str(marker.data) if marker and marker.subject == TRACKER_SUBJECT else ""
