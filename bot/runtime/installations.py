"""Where the App is installed, and since when comments and labels there have been meant for it."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from bot.domain.tasks import Task
from bot.github.credentials import App
from bot.github.events import repo_ref
from bot.github.models import Repository, seconds
from bot.runtime.context import Context
from bot.store.records import DAY, Kind, Records

# How far back a new database looks for what was missed.
REACH_SECONDS = 30 * DAY

_SINCE = Kind("listening-since", float)


class Installation(Struct, frozen=True):
    id: int
    created_at: str
    suspended_at: str | None = None


async def installed(ctx: Context) -> list[Repository]:
    return await ctx.github.all("/installation/repositories", Repository, within="repositories")


async def enqueue_in_repositories(
    ctx: Context, tasks: Sequence[Task], only: Collection[int] = ()
) -> None:
    """In each of the installation's that is not archived, or `only` in those with these ids."""
    await ctx.enqueue(
        *(
            task.within(repo_ref(ctx.repo.installation, repository))
            for repository in await installed(ctx)
            for task in tasks
            if not repository.archived and (not only or repository.id in only)
        )
    )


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
