"""The config in force at a past time. A new rule makes no request of what was said before it."""

from contextlib import suppress
from functools import partial

from bot.config.model import Config
from bot.github.client import GitHub
from bot.github.errors import Refused
from bot.github.models import GitObject, Pull
from bot.runtime.configs import ConfigFile, InvalidConfig, fetch_config, read_file
from bot.runtime.context import Context
from bot.store.records import Kind

# By timestamp.
_THEN = Kind("config-then", ConfigFile, keep_days=30)
# Commits of the file that may have been written before a time, and merged after it.
_MAX_LATE = 20


async def config_at(ctx: Context, at: str) -> Config | None:
    """None if it was invalid."""
    if (file := await ctx.records.get(_THEN, at)) is None:
        read = partial(_file_at, at)
        file = await fetch_config(ctx.services.account, ctx.repo, ctx.github, read)
        await ctx.records.put(_THEN, at, file)
    try:
        return file.parse(ctx.repo)
    except InvalidConfig:
        return None


async def _file_at(at: str, github: GitHub, repository: str, path: str) -> bytes | None:
    root, commits = f"/repos/{repository}/commits", list[GitObject]()
    # An owner's repository may be missing or empty, and its token cannot read PRs.
    with suppress(Refused):
        listing = root + "{?path,until,per_page}"
        commits = await github.get(
            listing, list[GitObject], path=path, until=at, per_page=_MAX_LATE
        )
    for commit in commits:
        pulls: list[Pull] = []
        # A merge commit leaves it the date on which it was written.
        with suppress(Refused):
            pulls = await github.all(f"{root}/{commit.sha}/pulls", Pull)
        if min((pull.merged_at for pull in pulls if pull.merged_at), default=at) <= at:
            return await read_file(github, repository, path, commit.sha)
    return None
