"""A release branch's tracker issue, and a pick's entry on it."""

from dataclasses import dataclass

from packaging.version import Version

from bot.core.context import Context
from bot.core.versions import belongs, branch_series, released, title_version
from bot.github.intents import Post
from bot.github.models import Issue
from bot.store.picks import Pick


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


async def open_trackers(ctx: Context) -> list[Tracker]:
    """Lowest version first. Not by search, whose index lags."""
    label = (await ctx.config()).releases.tracker_label
    issues = await ctx.github.all("issues{?labels,state}", Issue, labels=label, state="open")
    trackers = [tracker for issue in issues if (tracker := as_tracker(issue, label))]
    return sorted(trackers, key=lambda tracker: (tracker.version, tracker.issue.number))


async def find_tracker(ctx: Context, branch: str) -> Tracker | None:
    """Of the branch's open trackers, the lowest version that has no tag yet, else the highest."""
    series = branch_series(branch)
    if not series:
        return None
    matching = [found for found in await open_trackers(ctx) if belongs(found.version, series)]
    if len(matching) < 2:
        return next(iter(matching), None)
    async with ctx.git() as repo:
        tagged = released(await repo.tags())
    return next((found for found in matching if found.version not in tagged), matching[-1])


def entry_subject(pull: int | None) -> str:
    return f"entry:{pull}"


async def post_entry(ctx: Context, tracker: Tracker, pick: Pick, *, brand_new: bool) -> Post:
    """Written once, so that a manager's note on it stays. Call it under the pick's job key."""
    text = ctx.render(
        "core/trackers:entry",
        sources=[ctx.pull_url(number) for number in pick.numbers],
        pull=ctx.pull_url(pick.pull or 0),
        request=pick.request,
    )
    return await ctx.comments.put(
        tracker.issue.number, entry_subject(pick.pull), text, once=True, brand_new=brand_new
    )
