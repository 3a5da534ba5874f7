"""Open issues that announce trouble with CI itself."""

from msgspec import Struct

from bot.github.models import Issue
from bot.runtime.context import Context
from bot.store.records import Kind

MAX_INCIDENTS = 20


class Incident(Struct, frozen=True):
    title: str
    url: str


class _Listing(Struct, frozen=True):
    label: str
    read_at: float
    incidents: list[Incident]


_LISTING = Kind("ci-incidents", _Listing, keep_days=1)


async def active_incidents(ctx: Context, label: str, max_age: float) -> list[Incident]:
    if not label:
        return []
    listing, now = await ctx.records.get(_LISTING, ""), ctx.now()
    if listing is None or listing.label != label or now - listing.read_at > max_age:
        issues = await ctx.github.find(
            "issues{?labels,per_page}", list[Issue], labels=label, per_page=MAX_INCIDENTS
        )
        found = [Incident(i.title, i.html_url) for i in issues or [] if not i.pull_request]
        listing = _Listing(label, now, found)
        await ctx.records.put(_LISTING, "", listing)
    return listing.incidents


async def forget_incidents(ctx: Context) -> None:
    await ctx.records.put(_LISTING, "", None)
