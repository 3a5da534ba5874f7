"""How much people without triage rights can have the bot do.

Anyone can comment on a public repository, and each answer spends the installation's writes.
"""

from bot.commands.context import CommandSource, CommentResult
from bot.commands.replies import REPLIES
from bot.github.errors import RateLimited
from bot.runtime.context import Context
from bot.store.spending import HOUR, Allowance, spend

ANSWERS_PER_PERSON = 10
SHARE_OF_WRITES = 0.1
# An author's comment costs about two writes, so one person gets a sixth of them.
COMMENTS_PER_WRITE = 0.08


async def wait_for_turn(ctx: Context, user: str) -> None:
    """An author's commands do work, so those past the ration are put off, not dropped."""
    limit = max(int(ctx.services.budgets.per_hour * COMMENTS_PER_WRITE), 1)
    allowance = Allowance(f"author:{user}", limit, HOUR)
    if wait := await spend(ctx.services.database, ctx.repo.installation, allowance):
        raise RateLimited(wait, f"without triage access, one person gets {limit} commands an hour")


async def deserves_answer(ctx: Context, origin: CommandSource, outcome: CommentResult) -> bool:
    """For a reply that only refuses or explains."""
    texts = [part.text for part in outcome.parts.values()]
    if await ctx.records.get(REPLIES, origin.id) is None:
        earlier = await ctx.records.all(REPLIES, bucket=str(origin.number))
        for reply in earlier:
            if reply.user == origin.user and [p.text for p in reply.parts.values()] == texts:
                return False
    return await within_quota(ctx, "courtesy", origin.user)


async def within_quota(ctx: Context, account: str, user: str) -> bool:
    services = ctx.services
    wait = await spend(
        services.database,
        ctx.repo.installation,
        Allowance(f"{account}:{user}", ANSWERS_PER_PERSON, HOUR),
        Allowance(account, int(services.budgets.per_hour * SHARE_OF_WRITES), HOUR),
    )
    return not wait
