"""Keeping a pick's record in step with its PR, and clearing up after it."""

from contextlib import suppress

from bot.commands.pick_line import pick_command, with_category
from bot.commands.replies import answer, answer_all
from bot.domain.picks import state_of
from bot.git.errors import PushRefused
from bot.github.models import Pull
from bot.github.pulls import disable_auto_merge
from bot.picks.planning import rules_or_defaults
from bot.picks.publish import discard_unopened, find_own_pull
from bot.picks.record import Record
from bot.store.refs import ReplyTarget


async def current_pull(record: Record) -> Pull | None:
    """The pick's PR as it is now, with the record brought up to date."""
    pick = record.pick
    if pick.pull:
        pull = await record.ctx.github.find("pulls/{n}", Pull, n=pick.pull)
    else:
        pull = await find_own_pull(record) if pick.opening else None
    if pull and not record.pick.opening:
        await _follow(record, pull)
    return pull


def is_untouched(record: Record, pull: Pull) -> bool:
    return pull.head.sha in record.pick.pushed


async def close(record: Record, pull: Pull) -> None:
    await record.ctx.github.send("PATCH", "pulls/{n}", {"state": "closed"}, n=pull.number)
    await _delete_branch(record, pull)


async def cancel(record: Record, pull: Pull | None) -> None:
    ctx, pick, slots = record.ctx, record.pick, list(record.pick.cancels)
    is_open = pull is not None and pull.is_open
    kept = pull is not None and is_open and not is_untouched(record, pull)
    if pull and is_open and not kept:
        await close(record, pull)
    elif pull and kept and pull.auto_merge:
        await disable_auto_merge(ctx.github, pull)
    elif pull is None and pick.opening:
        async with ctx.git() as repo:
            await discard_unopened(record, repo)
    merged = pick.state == "merged"
    text = ctx.render(
        "picks/replies:cancelled", pick=pick, pull=pull, kept=kept, merged=merged, by=slots[0].user
    )
    await answer_all(ctx, slots, text)
    await record.update(state="merged" if merged else "cancelled", opening=False, cancelled=slots)


async def _follow(record: Record, pull: Pull) -> None:
    ctx, pick, state = record.ctx, record.pick, state_of(pull)
    if state == "open":
        if pick.state == "closed":
            await record.update(state="open")
        return
    if pick.state != "open" and (state == "closed" or pick.state == "merged"):
        return
    if state == "merged" or is_untouched(record, pull):
        await _delete_branch(record, pull)
    if state == "closed" and not pick.asks and not pick.cancels:
        request = with_category(pick.request, await rules_or_defaults(ctx))
        again = pick_command(request, pick.target)
        text = ctx.render("picks/replies:closed_unmerged", pick=pick, again=again)
        slot = ReplyTarget(pick.source, pick.request.user, f"closed:{pull.number}", pick.target)
        await answer(ctx, slot, text, needs_person=True)
    await record.update(state=state)


async def _delete_branch(record: Record, pull: Pull) -> None:
    """Only at the commit that the PR showed, so a push that came since is safe."""
    async with record.ctx.git() as repo:
        with suppress(PushRefused):
            await repo.delete_branch(pull.head.ref, pull.head.sha)
