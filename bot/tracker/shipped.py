"""Tell each source, and each issue that it fixes, which release has it."""

from collections import defaultdict

import structlog

from bot.commands import reconcile, replies
from bot.domain.picks import PICKS
from bot.domain.tags import tag_version
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker.refresh import read_rows
from bot.tracker.rows import Row

log = structlog.get_logger()
router = Router()

MAX_ISSUES_OF_A_PICK = 10


@router.job(
    "shipped.find",
    key="shipped:{branch}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def find_sources(ctx: Context, *, branch: str, tag: str) -> None:
    """Each write is a job of its own, so that a release of any size waits its turn."""
    config, version = await ctx.config_or_error(), tag_version(tag)
    if isinstance(config, InvalidConfig) or not config.releases.announce_shipped or not version:
        return
    async with ctx.git() as repo:
        tips = await repo.tips(config.trunk, branch)
        if len(tips) < 2:
            return
        sides = await repo.divergence(tips[config.trunk], tips[branch], branch)
        rows, _ = await read_rows(ctx, repo, sides, version, branch)
    picks = {pick.source: pick for pick in await ctx.records.all(PICKS, bucket=branch)}
    sources: dict[int, Row] = {}
    issues: dict[int, list[int]] = defaultdict(list)
    for row in rows:
        if not (row.tag and row.delivers):
            continue
        # A request can be made on another pick, and answered by a PR that is made by hand.
        asked = [*filter(None, [row.pick]), *(picks[n] for n in row.sources if n in picks)]
        sources |= dict.fromkeys([*row.sources, *(pick.source for pick in asked)], row)
        for pick in asked:
            for issue in pick.request.issues(ctx.repo.full_name)[:MAX_ISSUES_OF_A_PICK]:
                issues[issue].append(pick.source)
    await ctx.enqueue(
        *(
            tell_issue.task(number=number, tag=tag, sources=sorted(set(fixes)))
            for number, fixes in issues.items()
            if number not in sources
        ),
        *(
            tell_source.task(
                number=number, branch=branch, tag=tag, pull=row.pull or 0, is_ours=bool(row.pick)
            )
            for number, row in sources.items()
        ),
    )


@router.job(
    "shipped.source",
    key="shipped:{number}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def tell_source(
    ctx: Context, *, number: int, branch: str, tag: str, pull: int, is_ours: bool
) -> None:
    """By an edit where there is a reply. Nobody has asked the bot about a person's pick."""
    await reconcile.restore(ctx, number)
    said = await replies.texts_of(ctx, number, f"pick:{branch}")
    linking = [key for key, text in said.items() if ctx.pull_url(pull) in text.split()]
    text = ctx.render("tracker/messages:shipped", tag=tag, repo=ctx.repo)
    if key := next(reversed(linking or list(said)), None):
        await replies.add_afterword(ctx, key, f"shipped:{branch}", text)
    elif is_ours:
        await _comment(ctx, number, tag, text)


@router.job(
    "shipped.issue",
    key="shipped:{number}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def tell_issue(ctx: Context, *, number: int, tag: str, sources: list[int]) -> None:
    text = ctx.render("tracker/messages:fix_shipped", tag=tag, repo=ctx.repo, sources=sources)
    await _comment(ctx, number, tag, text)


async def _comment(ctx: Context, number: int, tag: str, text: str) -> None:
    try:
        await ctx.comments.put(number, f"shipped:{tag}", text, once=True)
    except Refused as refusal:
        # It is locked, or was mistyped.
        log.info("not told of a release", number=number, reason=str(refusal))
