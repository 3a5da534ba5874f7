"""Newer release branches that lack a fix: an upgrade would bring the bug back."""

import re
from contextlib import suppress

from msgspec.structs import replace

from bot import git
from bot.config.picks import Picks
from bot.core.context import Context
from bot.core.versions import branch_series
from bot.github.models import Pull
from bot.jobs.model import Permanent
from bot.picks.planning import plan
from bot.store.picks import PICKS, Pick

MOST_CHECKED = 4


async def newer_branches_lacking(ctx: Context, rules: Picks, pick: Pick, source: Pull) -> list[str]:
    """Leaves out those for which the pick has been asked."""
    siblings = await ctx.records.all(PICKS, prefix=f"{pick.source}:")
    asked = {other.target for other in siblings if other.asks or other.state != "closed"}
    request = replace(pick.request, draft=False, prerequisites=())
    lacking = []
    with suppress(Permanent):
        async with ctx.git() as repo:
            tips = await repo.branches(re.split(r"[0-9]", pick.target)[0])
            newer = [n for n in tips if _follows(n, pick.target) and rules.is_release_branch(n)]
            for name in sorted(set(newer) - asked, key=branch_series)[:MOST_CHECKED]:
                if await repo.is_ancestor(pick.sources[-1].commit, tips[name]):
                    continue
                found = await plan(ctx, repo, rules, source, name, request, ctx.now())
                if isinstance(found, git.Clean | git.Conflict):
                    lacking.append(name)
    return lacking


def _follows(branch: str, target: str) -> bool:
    """Of the same family of names: `release/1.1-test` is someone's experiment."""
    same_shape = re.sub(r"[0-9]+", "0", branch) == re.sub(r"[0-9]+", "0", target)
    return same_shape and branch_series(branch) > branch_series(target)
