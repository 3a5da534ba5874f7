"""A release branch's tracker issue, and a pick's entry on it."""

from dataclasses import dataclass

from msgspec import Struct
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


class _Ref(Struct):
    ref: str


async def open_trackers(ctx: Context) -> list[Tracker]:
    """Lowest version first. Not by search, whose index lags."""
    label = (await ctx.config()).releases.tracker_label
    issues = await ctx.github.all("issues{?labels,state}", Issue, labels=label, state="open")
    trackers = [
        Tracker(issue, version)
        for issue in issues
        if issue.pull_request is None and (version := title_version(issue.title))
    ]
    return sorted(trackers, key=lambda tracker: (tracker.version, tracker.issue.number))


async def find_tracker(ctx: Context, branch: str) -> Tracker | None:
    """Of the branch's open trackers, the lowest version that has no tag yet, else the highest."""
    series = branch_series(branch)
    if not series:
        return None
    matching = [found for found in await open_trackers(ctx) if belongs(found.version, series)]
    if len(matching) < 2:
        return next(iter(matching), None)
    for tracker in matching:
        if not await _is_tagged(ctx, tracker.version):
            return tracker
    return matching[-1]


async def _is_tagged(ctx: Context, version: Version) -> bool:
    # By prefix: a repository can have thousands of other tags.
    stem = ".".join(map(str, version.release[:2]))
    for prefix in ("v", "", "release"):
        start = prefix if prefix == "release" else prefix + stem
        refs = await ctx.github.get("git/matching-refs/tags/{start}", list[_Ref], start=start)
        if version in released(ref.ref.removeprefix("refs/tags/") for ref in refs):
            return True
    return False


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
