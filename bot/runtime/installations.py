"""Where the App is installed, and since when comments and labels there have been meant for it."""

from bot.github.credentials import App
from bot.github.events import repo_ref
from bot.github.models import Installation, Repository, seconds
from bot.runtime.context import Context
from bot.store.records import DAY, Kind, Records
from bot.store.refs import RepoRef

# How far back a new database looks for what was missed.
REACH_SECONDS = 30 * DAY

_SINCE = Kind("listening-since", float)
# An event has started the full checks of this repository, so its first sweep need not.
SCANNED = Kind("scanned", bool, keep_days=1)


async def installed(ctx: Context) -> list[Repository]:
    return await ctx.github.all("/installation/repositories", Repository, within="repositories")


async def repositories_in_use(ctx: Context) -> list[RepoRef]:
    found = await installed(ctx)
    return [repo_ref(ctx.repo.installation, each) for each in found if not each.archived]


async def listening_since(ctx: Context) -> float:
    if (since := await ctx.records.get(_SINCE, "")) is not None:
        return since
    since = ctx.now() - REACH_SECONDS
    if isinstance(account := ctx.services.account, App):
        path, number = "/app/installations/{id}", ctx.repo.installation
        since = max(
            since, seconds((await account.api.get(path, Installation, id=number)).created_at)
        )
    return await listen_from(ctx.records, since)


async def listen_from(records: Records, at: float) -> float:
    """Store the time, unless one is stored already."""
    return await records.change(_SINCE, "", lambda known: known or float(int(at))) or at
