"""When the hour's comments are spent, a check shows a PR's replies. Checks are not content."""

from contextlib import suppress

from bot.commands.replies import REPLIES, UNPOSTED
from bot.domain.checks import REPLY_CHECK
from bot.domain.tasks import show_unposted
from bot.github.checks import CheckResult
from bot.github.errors import RateLimited, Refused
from bot.github.limits import MINUTE, OverBudget
from bot.github.models import Pull
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()

# By PR: the commit whose check shows replies.
_SHOWN = Kind("reply-check", str, keep_days=30)


async def reply_must_wait(ctx: Context, reply_id: str, wait: RateLimited) -> None:
    """In a pause that GitHub has ordered, a check could not be written either."""
    is_long = isinstance(wait, OverBudget) and wait.seconds > 2 * MINUTE
    # Anyone can comment on a PR, and must not be able to give it a check.
    if ctx.outsider or (not is_long and await ctx.records.get(UNPOSTED, reply_id) is None):
        return
    if reply := await ctx.records.get(REPLIES, reply_id):
        await ctx.records.put(UNPOSTED, reply_id, reply.number)
        await ctx.enqueue(show_unposted.task(number=reply.number))


@router.job(show_unposted, key="reply-check:{number}", silent=True)
async def show(ctx: Context, *, number: int) -> None:
    waiting = await ctx.records.by_key(UNPOSTED, bucket=str(number))
    replies = await ctx.records.by_key(REPLIES, bucket=str(number))
    moved = {p.moved_to for key in waiting.keys() & replies for p in replies[key].parts.values()}
    texts = [reply.text for key, reply in replies.items() if key in waiting or key in moved]
    sha = await ctx.records.get(_SHOWN, number)
    if texts and not sha:
        await ctx.limiter.reserve(1, is_check=True)
        if pull := await ctx.github.find("pulls/{n}", Pull, n=number):
            await ctx.records.put(_SHOWN, number, sha := pull.head.sha)
    if not sha:
        return
    title = "A reply has to wait: read it here" if texts else "Answered in a comment"
    summary = ctx.render("commands/messages:unposted", texts=texts)
    # A person's token may not write checks.
    with suppress(Refused):
        await ctx.checks.report(sha, REPLY_CHECK, CheckResult("neutral", title, summary))
    if not texts:
        await ctx.records.put(_SHOWN, number, None)
