"""From a plan to an open PR, in steps that a crash or a lost reply can interrupt anywhere."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from bot.config.picks import Picks
from bot.domain.picks import PendingRequest, Source, branch_name, recover
from bot.git.errors import PushRefused
from bot.git.remote import RemoteRepo
from bot.git.repo import Repo
from bot.github.errors import Refused
from bot.github.models import Pull
from bot.github.writes import PendingWrite, Post
from bot.history.results import ConflictPath, SourceCommit
from bot.jobs.model import Permanent
from bot.picks import description
from bot.picks.record import Record
from bot.picks.verified import create_verified_branch, verified_head

MAX_BRANCH_NAMES = 10


class PushBlocked(Permanent):
    """GitHub refused the push, for a reason that an admin can remove."""

    def __init__(self, refusal: PushRefused) -> None:
        super().__init__(f"GitHub refused the push: {refusal.detail}")
        self.kind = refusal.kind
        self.detail = refusal.detail


class Publication(Struct, frozen=True):
    """What is to be published: a clean pick, or a draft with its conflicts."""

    head: str
    onto: str
    sources: Sequence[SourceCommit]
    conflicts: Sequence[ConflictPath] = ()
    unmarked: dict[str, str | None] = {}


async def publish(
    record: Record,
    repo: RemoteRepo,
    rules: Picks,
    source: Pull,
    ask: PendingRequest,
    change: Publication,
    planned_at: float,
) -> Pull:
    ctx, pick = record.ctx, record.pick
    try:
        head = (
            await verified_head(ctx, repo, change.head, change.onto)
            if rules.verified
            else change.head
        )
        for attempt in range(1, MAX_BRANCH_NAMES + 1):
            await record.update(
                opening=True,
                request=ask.request,
                requested_at=ask.at,
                planned_at=planned_at,
                title=source.title,
                pull=None,
                earlier_pull=pick.pull or pick.earlier_pull,
                branch=branch_name(pick.source, pick.target, attempt),
                pushed=list(dict.fromkeys([*(pick.pushed if pick.opening else ()), head])),
                sources=[Source(s.commit.id, s.number, s.through) for s in change.sources],
                is_draft=bool(change.conflicts),
                unmarked=change.unmarked,
            )
            if await _push(record, repo, head, through_api=rules.verified):
                return await _open(record, source, change)
            if taken_by := await find_own_pull(record):
                return taken_by
    except PushRefused as refusal:
        raise PushBlocked(refusal) from None
    raise Permanent(f"{MAX_BRANCH_NAMES} branches such as {record.pick.branch} exist. Delete some.")


async def find_own_pull(record: Record) -> Pull | None:
    """Look for the PR of the branch that we set out to push, and take it into the record."""
    ctx, pick = record.ctx, record.pick
    head = f"{ctx.repo.owner}:{pick.branch}"
    for pull in await ctx.github.all("pulls{?head,state}", Pull, head=head, state="all"):
        is_this_try = pull.number > pick.earlier_pull and pull.head.sha in pick.pushed
        if pull.base.ref != pick.target or not (pull.is_open or is_this_try):
            continue
        older = recover(pull, ctx.me)
        if older and set(older.pushed) & set(pick.pushed):
            await record.update(pull=pull.number, state="open")
        else:
            # It is from before the database, or a person opened it: nothing is ours to announce.
            known = older or pick
            await record.update(
                pull=pull.number,
                state="open",
                opening=False,
                request=known.request,
                pushed=older.pushed if older else [],
                sources=known.sources,
                is_draft=known.is_draft,
                unmarked=known.unmarked,
            )
        return pull
    return None


async def discard_unopened(record: Record, repo: Repo) -> bool:
    """Delete a branch that we pushed and never opened a PR for. False if it is not ours."""
    pick = record.pick
    tip = await repo.tip(pick.branch)
    if tip not in pick.pushed:
        return tip is None
    (await _pending(record)).wait_out()
    with suppress(PushRefused):
        return await repo.delete_branch(pick.branch, tip or "")
    return False


async def _push(record: Record, repo: Repo, head: str, *, through_api: bool) -> bool:
    async def create() -> bool:
        if through_api:
            return await create_verified_branch(record.ctx, record.pick.branch, head)
        return await repo.create_branch(record.pick.branch, head)

    if await create():
        return True
    # An interrupted try may have pushed this pick on an older tip.
    return len(record.pick.pushed) > 1 and await discard_unopened(record, repo) and await create()


async def _open(record: Record, source: Pull, change: Publication) -> Pull:
    ctx, pick = record.ctx, record.pick
    commits = [each.commit for each in change.sources]
    content: dict[str, object] = {
        "title": description.title(pick.target, source.title, source.base.ref),
        "body": description.body(ctx, pick, source.author, commits, change.conflicts),
        "head": pick.branch,
        "base": pick.target,
        "draft": pick.is_draft,
    }
    try:
        pull = await _create(record, content)
    except Refused as refusal:
        # GitHub allows one open PR per branch, which is what makes a repeat safe.
        if "already exists" in refusal.message and (existing := await find_own_pull(record)):
            return existing
        if "Draft pull requests are not supported" not in refusal.message:
            raise
        # The fidelity check still fails until the conflicts are resolved.
        pull = await _create(record, content | {"draft": False})
    await record.update(pull=pull.number, state="open")
    return pull


async def _create(record: Record, content: dict[str, object]) -> Pull:
    pending = await _pending(record)
    async with pending.writing("pull"):
        pull = await record.ctx.github.write("POST", "pulls", content, Pull)
    await pending.save(Post())
    return pull


async def _pending(record: Record) -> PendingWrite:
    ctx = record.ctx
    return await PendingWrite.load(
        ctx.records, ctx.services.database.clock, f"pull:{record.pick.key}"
    )
