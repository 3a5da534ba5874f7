"""A pick's stored record: changing it, keeping it in step with its PR, and clearing up."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Concatenate, ParamSpec

from msgspec.structs import replace

from bot.commands import reconcile
from bot.commands.pick_line import pick_command, with_category
from bot.commands.replies import answer, answer_all, note
from bot.commands.words import branch_typed
from bot.concurrency import both
from bot.domain.pick_notes import Note
from bot.domain.pick_pulls import known_address, pull_address, recover, state_of
from bot.domain.picks import PICKS, Pick, pick_key
from bot.git.errors import PushRefused
from bot.git.repo import Repo
from bot.github.labels import remove_label
from bot.github.lag import LAG_SECONDS
from bot.github.models import Pull
from bot.github.pulls import disable_auto_merge
from bot.github.writes import LATE_WRITE_SECONDS, PendingWrite
from bot.jobs.model import RetryAfter
from bot.picks.planning import rules_or_defaults
from bot.runtime.context import Context
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

P = ParamSpec("P")

_LOOK_AGAIN_SECONDS = 5

# By target: the database knows its open picks.
_LISTED = Kind("picks-listed", bool)


@dataclass
class Record:
    """A pick as it was last read or written."""

    ctx: Context
    pick: Pick

    async def apply(
        self, transition: Callable[Concatenate[Pick, P], Pick | None], *args: P.args, **kw: P.kwargs
    ) -> None:
        """Make a transition from the stored pick, which a command may have changed meanwhile."""
        changed = await self.ctx.records.change(
            PICKS, self.pick.key, lambda stored: transition(stored or self.pick, *args, **kw)
        )
        self.pick = changed or self.pick


async def stored_pick(ctx: Context, source: int, target: str) -> Pick | None:
    """From the source's thread, if the database has lost it."""
    pick = await ctx.records.get(PICKS, pick_key(source, target))
    if pick is None or not pick.heard_at:
        await reconcile.restore(ctx, source)
    return await ctx.records.get(PICKS, pick_key(source, target))


async def restore_open(ctx: Context, target: str) -> None:
    """Once for each database. Only these PRs say which other sources they hold."""
    if await ctx.records.get(_LISTED, target):
        return
    for pull in await ctx.github.all("pulls{?state,base}", Pull, state="open", base=target):
        # A run cannot afford the thread of each. It is read when the pick has something to do.
        marked = recover(pull, ctx.me) if ctx.services.is_temporary else None
        if pick := marked or await pick_behind(ctx, pull):
            await ctx.records.change(PICKS, pick.key, partial(_with_branch_of, pick))
    await ctx.records.put(_LISTED, target, True)


def _with_branch_of(found: Pick, stored: Pick | None) -> Pick:
    """A new request finds its PR by the branch, which an earlier template may have named."""
    return replace(stored, branch=stored.branch or found.branch) if stored else found


async def pick_behind(ctx: Context, pull: Pull) -> Pick | None:
    """For one of our pick PRs. Its marker is the fallback, as people edit descriptions."""
    address = await known_address(ctx.records, pull) if ctx.me.is_me(pull.user) else None
    stored = await stored_pick(ctx, *address) if address else None
    return stored if stored and stored.pull == pull.number else recover(pull, ctx.me)


async def current_pull(
    record: Record, ended: int | None = None, *, quietly: bool = False
) -> Pull | None:
    """The pick's PR as it is now, with the record brought up to date.

    `ended` is the number of the PR that woke the job, if one did.
    """
    pick = record.pick
    if pick.pull:
        pull = await record.ctx.github.find("pulls/{n}", Pull, n=pick.pull)
    else:
        pull = await find_own_pull(record) if pick.opening else None
    if pull and not record.pick.opening:
        await _follow(record, pull, pull.number == ended, quietly)
    return pull


async def find_own_pull(record: Record) -> Pull | None:
    """Look for the PR of the branch that we set out to push, and take it into the record."""
    ctx, pick = record.ctx, record.pick
    head = f"{ctx.repo.owner}:{pick.branch}"
    for pull in await ctx.github.all("pulls{?head,state}", Pull, head=head, state="all"):
        is_this_try = pull.number > pick.earlier_pull and pull.head.sha in pick.pushed
        if pull.base.ref != pick.target or not (pull.is_open or is_this_try):
            continue
        await record.apply(Pick.found_pull, pull.number, recover(pull, ctx.me))
        return pull
    return None


async def discard_unopened(record: Record, repo: Repo) -> bool:
    """Delete a branch that we pushed and never opened a PR for. False if it is not ours."""
    pick = record.pick
    tip = await repo.tip(pick.branch)
    if tip not in pick.pushed:
        return tip is None
    if await delete_unopened(record, repo, tip or ""):
        return True
    if await find_own_pull(record):
        raise RetryAfter(0, "GitHub has only now listed the pick's PR")
    return False


async def delete_unopened(record: Record, repo: Repo, tip: str) -> bool:
    """Unless it has a PR after all. One that we may have opened gets time to be listed."""
    ctx, pending = record.ctx, await pending_pull(record)
    landed_by = pending.post.unsure_until
    if tip not in record.pick.pushed:
        # What was written before this database began is not on record.
        landed_by = max(landed_by, ctx.services.started_at + LATE_WRITE_SECONDS)
    is_listed = ctx.now() >= landed_by + LAG_SECONDS
    if await _is_in_use(ctx, record.pick.branch):
        return False
    if not is_listed:
        raise RetryAfter(_LOOK_AGAIN_SECONDS, "GitHub may not list the branch's PR yet")
    with suppress(PushRefused):
        return await repo.delete_branch(record.pick.branch, tip)
    return False


async def _is_in_use(ctx: Context, branch: str, *, besides: int = 0) -> bool:
    """Whether anyone's open PR is from it or to it. Deleting the branch would close that PR."""
    from_it, to_it = await both(
        ctx.github.all("pulls{?head,state}", Pull, head=f"{ctx.repo.owner}:{branch}", state="open"),
        ctx.github.all("pulls{?base,state}", Pull, base=branch, state="open"),
    )
    return any(pull.number != besides for pull in (*from_it, *to_it))


async def pending_pull(record: Record) -> PendingWrite:
    ctx = record.ctx
    return await PendingWrite.load(
        ctx.records, ctx.services.database.clock, f"pull:{record.pick.key}"
    )


def is_untouched(record: Record, pull: Pull) -> bool:
    return pull.head.sha in record.pick.pushed


async def close(record: Record, pull: Pull) -> None:
    await record.ctx.github.send("PATCH", "pulls/{n}", {"state": "closed"}, n=pull.number)
    if is_untouched(record, pull):
        await _delete_branch(record, pull)


async def withdraw(record: Record, pull: Pull | None) -> None:
    """Close its PR, or delete the branch that was pushed for one."""
    if pull and pull.is_open:
        await close(record, pull)
    elif pull is None and record.pick.opening:
        async with record.ctx.git() as repo:
            await discard_unopened(record, repo)


async def take_off_label(ctx: Context, source: Pull, branch: str) -> None:
    rules = await rules_or_defaults(ctx)
    for name in source.label_names:
        # One that asks for other branches too still stands for those.
        asked = [branch_typed(each).casefold() for each in rules.requested_branches(name)]
        if asked == [branch.casefold()]:
            await remove_label(ctx.github, ctx.records, source.number, name)


async def cancel(record: Record, pull: Pull | None) -> None:
    ctx, pick, replies = record.ctx, record.pick, list(record.pick.cancels)
    kept = pull is not None and pull.is_open and not is_untouched(record, pull)
    if not kept:
        await withdraw(record, pull)
    elif pull and pull.auto_merge:
        await disable_auto_merge(ctx.github, pull)
    merged = pick.state == "merged"
    text = ctx.render(
        "picks/replies:cancelled",
        pick=pick,
        pull=pull,
        kept=kept,
        merged=merged,
        by=replies[0].user,
    )
    at = ctx.now()
    await record.apply(Pick.heard, at)
    # Requests that are pending now came after the cancellation, and must outlive its note.
    at = min([at, *(math.nextafter(each.at, 0) for each in record.pick.pending)])
    for reply_to in replies:
        await note(ctx, reply_to, Note.of(pick.cancelled(replies), at))
    await answer_all(ctx, replies, text)
    await record.apply(Pick.cancelled, replies)


async def _follow(record: Record, pull: Pull, has_ended: bool, quietly: bool) -> None:
    ctx, pick, state = record.ctx, record.pick, state_of(pull)
    # A restored record knows of a merge that has not been followed up.
    if pick.pull_became(state).state == pick.state and not (has_ended and state == "merged"):
        return
    if state == "merged" or (state == "closed" and is_untouched(record, pull)):
        await _delete_branch(record, pull)
    if state == "closed" and pick.waits_for and all(each.is_again for each in pick.pending):
        # Nobody has asked for the PR that was to replace it.
        await record.apply(Pick.dropped, pick.pending)
        pick = record.pick
    if state == "closed" and not (pick.pending or pick.cancels or quietly):
        request = with_category(pick.request, await rules_or_defaults(ctx))
        again = pick_command(request, pick.target)
        text = ctx.render("picks/replies:closed_unmerged", pick=pick, again=again)
        reply_to = ReplyTarget(pick.source, pick.request.user, f"closed:{pull.number}", pick.target)
        at = ctx.now()
        await record.apply(Pick.heard, at)
        await note(ctx, reply_to, Note.of(pick.pull_became(state), at))
        await answer(ctx, reply_to, text, needs_person=True)
    await record.apply(Pick.pull_became, state)


async def _delete_branch(record: Record, pull: Pull) -> None:
    """Only at the commit that the PR showed, so a push that came since is safe."""
    # A template can give the name that a person or another bot has used for the same pick.
    is_ours = record.pick.pushed or pull_address(pull)
    if not is_ours or await _is_in_use(record.ctx, pull.head.ref, besides=pull.number):
        return
    async with record.ctx.git() as repo:
        with suppress(PushRefused):
            await repo.delete_branch(pull.head.ref, pull.head.sha)
