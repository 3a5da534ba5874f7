"""Reading the PRs to a release branch."""

from datetime import datetime

from bot.core.context import Context
from bot.core.pick_pulls import named_sources, recover
from bot.git import messages
from bot.github.models import Pull
from bot.releases.tracker.ledger import BranchPull, Ledger

_NEWEST_FIRST = "pulls?state=all&sort=updated&direction=desc{&base,per_page}"
# A PR is some 20 kB of JSON, and few change between two refreshes.
_FIRST_LOOK = 25


async def read_pulls(ctx: Context, branch: str, ledger: Ledger) -> None:
    """Bring the ledger up to date with the PRs that changed since it was last read."""
    since = ledger.read_until

    def take(page: list[Pull]) -> bool:
        for pull in page:
            ledger.pulls[pull.number] = _summary(ctx, pull)
            ledger.read_until = max(ledger.read_until, pull.updated_at)
        return not page or page[-1].updated_at <= since

    if since:
        newest = await ctx.github.get(_NEWEST_FIRST, list[Pull], base=branch, per_page=_FIRST_LOOK)
        if take(newest) or len(newest) < _FIRST_LOOK:
            return
    async for page in ctx.github.pages(_NEWEST_FIRST, Pull, base=branch):
        if take(page):
            return


def _summary(ctx: Context, pull: Pull) -> BranchPull:
    if pick := recover(pull, ctx.me):
        sources, origins = tuple(pick.numbers), tuple(source.commit for source in pick.sources)
    else:
        named = named_sources(pull, ctx.repo.full_name)
        # A revert's title quotes the number of what it takes away.
        undoes = messages.revert_claim(pull.title, ctx.repo.full_name)
        sources = tuple(n for n in named.numbers if not (undoes and n in undoes.numbers))
        origins = named.commits
    ended = None if pull.is_open else pull.merged_at or pull.closed_at
    return BranchPull(
        number=pull.number,
        title=pull.title.removeprefix(f"[{pull.base.ref}] "),
        author=pull.author.login,
        state="open" if pull.is_open else "merged" if pull.merged_at else "closed",
        sha=(pull.merged_at and pull.merge_commit_sha) or pull.head.sha,
        ended_at=datetime.fromisoformat(ended).timestamp() if ended else 0,
        draft=pull.draft,
        sources=sources,
        origins=origins,
        pick=pick,
    )
