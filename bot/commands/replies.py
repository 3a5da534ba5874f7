"""The one reply to a command comment, put together from parts that jobs fill in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from bot.github import markers
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.jobs.model import Permanent, RetryAfter
from bot.logs import reason_for
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

router = Router()

# How long a reply waits for its slowest part before it shows the others.
PATIENCE_SECONDS = 15
# A reply that shows is edited only for a wait that is this much longer than it gave to expect.
_LONGER_WAIT_SECONDS = 600
# The part for what has to be said before any command has run.
FIRST_PART = "line:0"


class Part(Struct, frozen=True, omit_defaults=True):
    text: str
    # The text is a stand-in until a job gives the outcome.
    pending: bool = False
    # A reaction says enough, unless there is a reply anyway.
    quiet: bool = False
    # People may have read it, so an edit would go unnoticed.
    shown: bool = False
    # The end of the wait that it tells of.
    until: float = 0


class Reply(Struct, omit_defaults=True):
    number: int
    user: str
    parts: dict[str, Part] = {}
    # Names the event that made the parts, which tells a repeated job from an edited comment.
    version: str = ""


REPLIES = Kind("reply", Reply, bucket=lambda reply: str(reply.number), keep_days=400)


async def begin(ctx: Context, reply_id: str, reply: Reply) -> None:
    """Store a comment's parts before the jobs that fill them in are queued."""

    def edit(stored: Reply | None) -> Reply:
        if stored is None:
            return reply
        if stored.version == reply.version:
            return replace(reply, parts=reply.parts | stored.parts)
        # An edited comment: outcomes of what it ran before stay, complaints about it go.
        kept = {name: part for name, part in stored.parts.items() if not name.startswith("line:")}
        # After a notice of delay, nobody is watching for an edit.
        late = any(part.pending and part.shown for part in stored.parts.values())
        new = {name: replace(part, shown=late) for name, part in reply.parts.items()}
        return replace(reply, parts=kept | new)

    await ctx.records.change(REPLIES, reply_id, edit)


async def answer(
    ctx: Context, reply_to: ReplyTarget, text: str, *, needs_person: bool = False
) -> None:
    await answer_all(ctx, [reply_to], text, needs_person=needs_person)


async def answer_all(
    ctx: Context, targets: Sequence[ReplyTarget], text: str, *, needs_person: bool = False
) -> None:
    """Fill in parts. Edits notify nobody, so late news that `needs_person` is one new comment."""
    superseded = ctx.render("commands/messages:superseded") if needs_person else ""

    def edit(reply_to: ReplyTarget, stored: Reply | None) -> Reply:
        reply = stored or Reply(reply_to.number, reply_to.user)
        part = reply.parts.get(reply_to.part, Part(""))
        is_late = needs_person and part.shown and part.text != text
        reply.parts[reply_to.part] = Part(superseded if is_late else text, shown=part.shown)
        return reply

    texts = []
    for target in targets:
        if reply := await ctx.records.change(REPLIES, target.reply, partial(edit, target)):
            texts.append(reply.parts[target.part].text)
    tasks = [post.task(reply=target.reply) for target in targets]
    if targets and text not in texts:
        last = targets[-1]
        late = f"{last.reply}+{markers.digest(last.part + text)}"
        await begin(ctx, late, Reply(last.number, last.user, {last.part: Part(text)}))
        tasks.append(post.task(reply=late))
    await ctx.enqueue(*tasks)


async def answer_failure(ctx: Context, reply_to: ReplyTarget, error: Exception, job: int) -> None:
    text = ctx.render(
        "commands/messages:failed", user=reply_to.user, reason=reason_for(error), job=job
    )
    await answer(ctx, reply_to, text, needs_person=bool(reply_to.user))


async def still_pending(ctx: Context, reply_to: ReplyTarget, note: str, until: float = 0) -> None:
    """Say why a part has no outcome yet, and show the reply now."""

    def edit(stored: Reply | None) -> Reply:
        reply = stored or Reply(reply_to.number, reply_to.user)
        part = reply.parts.get(reply_to.part, Part("", pending=True))
        if part.pending or until:
            first_paragraph = "" if is_first(reply_to) else part.text.partition("\n\n")[0]
            text = f"{first_paragraph}\n\n{note}"
            reply.parts[reply_to.part] = replace(part, text=text, until=until, pending=True)
        return reply

    await ctx.records.change(REPLIES, reply_to.reply, edit)
    await ctx.enqueue(post_notice.task(reply=reply_to.reply))


def is_first(reply_to: ReplyTarget) -> bool:
    return reply_to.part == FIRST_PART


@contextmanager
def awaited_by(targets: Callable[[], Sequence[ReplyTarget]]) -> Iterator[None]:
    """If the job must wait in here, tell these replies, also those that have had an answer."""
    try:
        yield
    except RetryAfter as wait:
        wait.waiting = targets()
        raise


async def is_news(
    ctx: Context, reply_to: ReplyTarget, until: float, *, even_if_answered: bool
) -> bool:
    """Whether a wait is worth a write."""
    reply = await ctx.records.get(REPLIES, reply_to.reply)
    part = reply.parts.get(reply_to.part) if reply else None
    if part is None:
        return True
    if not (part.pending or even_if_answered or is_first(reply_to)):
        return False
    was_told = part.until or part.shown
    return not was_told or until > max(part.until, ctx.now()) + _LONGER_WAIT_SECONDS


async def must_wait(ctx: Context, reply_to: ReplyTarget, reason: str, until: float) -> None:
    next_minute = datetime.fromtimestamp(until + 59, UTC)
    note = ctx.render("commands/messages:waiting", reason=reason, until=next_minute)
    await still_pending(ctx, reply_to, note, until)


async def end_wait(ctx: Context, reply_to: ReplyTarget) -> None:
    """Take back any notice of a wait, for a job whose answer is elsewhere."""
    reply = await ctx.records.get(REPLIES, reply_to.reply)
    if reply and reply_to.part in reply.parts:

        def edit(stored: Reply | None) -> Reply | None:
            if stored:
                stored.parts.pop(reply_to.part, None)
            return stored

        await ctx.records.change(REPLIES, reply_to.reply, edit)
        await ctx.enqueue(post.task(reply=reply_to.reply))


@router.job("reply.notice", key="reply:{reply}", priority=Priority.NOTICE)
async def post_notice(ctx: Context, *, reply: str) -> None:
    await post.handler(ctx, reply=reply, now=True)


@router.job("reply.post", key="reply:{reply}", priority=Priority.REPLY)
async def post(ctx: Context, *, reply: str, now: bool = False) -> None:
    def show(stored: Reply | None) -> Reply | None:
        if stored is None:
            return None
        parts = stored.parts.values()
        if now or any(part.shown for part in parts) or not any(part.pending for part in parts):
            stored.parts = {name: replace(part, shown=True) for name, part in stored.parts.items()}
        return stored

    stored = await ctx.records.change(REPLIES, reply, show)
    if stored is None or not any(part.shown for part in stored.parts.values()):
        return
    subject = f"reply:{reply}"
    if all(part.quiet for part in stored.parts.values()):
        if await ctx.comments.exists(stored.number, subject):
            await ctx.comments.remove(stored.number, subject)
        return
    texts = dict.fromkeys(part.text.strip() for part in stored.parts.values())
    try:
        await ctx.comments.put(stored.number, subject, "\n\n---\n\n".join(texts), brand_new=True)
    except Refused as refusal:
        raise Permanent(f"The reply on #{stored.number} could not be posted. {refusal}") from None
