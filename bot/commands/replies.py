"""The one reply to a command comment, put together from parts that jobs fill in."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bot.domain.tasks import Task, show_unposted
from bot.github import markers
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.markers import Marker
from bot.jobs.model import Lane, Permanent, RetryAfter
from bot.logs import reason_for
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

T = TypeVar("T")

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
    # The new reply that has the answer in its place, until that one is posted.
    moved_to: str = ""
    # In that new reply: the one to update afterwards.
    moved_from: str = ""
    # The line for the reply that it was forwarded from, held back until this part is on GitHub.
    summary: tuple[ReplyTarget, str] | None = None


class Reply(Struct, omit_defaults=True):
    number: int
    user: str
    parts: dict[str, Part] = {}
    # Names the event that made the parts, which tells a repeated job from an edited comment.
    version: str = ""
    # The digests of the command lines that it answers. Format 1 has none.
    lines: list[str] | None = None
    # By part: what its feature needs in order to go on if the database is lost.
    notes: dict[str, Any] = {}
    # An earlier database may have posted it.
    may_exist: bool = False
    # It was made before the thread was read, so it must not take the place of a reply there.
    is_blind: bool = False

    @property
    def is_pending(self) -> bool:
        return any(part.pending for part in self.parts.values())

    @property
    def text(self) -> str:
        text = ""
        for each in filter(None, dict.fromkeys(part.text.strip() for part in self.parts.values())):
            is_next_row = each.startswith("- ") and text.rpartition("\n")[2].startswith("- ")
            text += ("" if not text else "\n" if is_next_row else _RULE) + each
        return text


class _Marked(Struct, omit_defaults=True):
    """A reply's marker. It is a stored format."""

    user: str
    # Where each part starts and ends in the visible text.
    parts: dict[str, tuple[int, int]]
    pending: list[str] = []
    lines: list[str] | None = None
    notes: dict[str, Any] = {}


REPLIES = Kind("reply", Reply, bucket=lambda reply: str(reply.number), keep_days=400)
# The thread of each reply that has a long wait for a write.
UNPOSTED = Kind("reply-unposted", int, bucket=str, keep_days=30)
SUBJECT = "reply:"
_FORMAT_1_PENDING = re.compile(r"^\*\*(?:Waiting for|Picking onto)", re.MULTILINE)
_FORWARDED = re.compile(r"([^+]+)\+from:([0-9]+):[0-9]+")
# Every message starts with its outcome, in bold.
_OUTCOME = re.compile(r"\*\*(.+?)[:.]?\*\*(?: (https?://\S+)$)?", re.MULTILINE)
_RULE = "\n\n---\n\n"


async def begin(ctx: Context, reply_id: str, reply: Reply) -> None:
    """Store a comment's parts before the jobs that fill them in are queued."""

    def edit(stored: Reply | None) -> Reply:
        if stored is None:
            return reply
        reply.notes = stored.notes
        if stored.version == reply.version:
            return replace(reply, parts=reply.parts | stored.parts)
        # An edited comment: outcomes of what it ran before stay, complaints about it go.
        kept = {name: part for name, part in stored.parts.items() if not name.startswith("line:")}
        # After a notice of delay, nobody is watching for an edit.
        late = any(part.shown and part.pending for part in stored.parts.values())
        new = {name: replace(part, shown=late) for name, part in reply.parts.items()}
        return replace(reply, parts=kept | new)

    await ctx.records.change(REPLIES, reply_id, edit)


async def note(ctx: Context, reply_to: ReplyTarget, value: object) -> None:
    """Keep something in the reply's marker. It reaches GitHub with the answer that follows."""

    def edit(stored: Reply | None) -> Reply:
        reply = stored or Reply(reply_to.number, reply_to.user)
        return replace(reply, notes=reply.notes | {reply_to.part: value})

    await ctx.records.change(REPLIES, reply_to.reply, edit)


async def notes_on(ctx: Context, number: int, shape: type[T]) -> list[tuple[ReplyTarget, T]]:
    return notes_in(await ctx.records.by_key(REPLIES, bucket=str(number)), shape)


def notes_in(replies: Mapping[str, Reply], shape: type[T]) -> list[tuple[ReplyTarget, T]]:
    """Those of one shape. A marker can hold anything."""
    found = []
    for key, reply in replies.items():
        for part, value in reply.notes.items():
            with suppress(msgspec.ValidationError):
                reply_to = ReplyTarget(reply.number, reply.user, key, part)
                found.append((reply_to, msgspec.convert(value, shape)))
    return found


def from_marker(number: int, marker: Marker, body: str) -> Reply:
    """The record of a reply that the database has lost."""
    try:
        marked = msgspec.convert(marker.data, _Marked)
    except msgspec.ValidationError:
        # In format 1, only its words tell that it awaits an outcome.
        is_pending = bool(_FORMAT_1_PENDING.search(body))
        return Reply(number, "", {"line:0": Part("", pending=is_pending, shown=True)})
    text = "" if markers.was_edited(body) else body
    parts = {
        name: Part(text[start:end], name in marked.pending, shown=True)
        for name, (start, end) in sorted(marked.parts.items(), key=lambda each: each[1])
    }
    return Reply(number, marked.user, parts, lines=marked.lines, notes=marked.notes)


async def forward(ctx: Context, reply_to: ReplyTarget, number: int, part: str) -> ReplyTarget:
    """A place on another thread for an answer. The first reply gets a line with its outcome."""
    line = _summary(ctx, number, "Not done yet", None, has_more=False)

    def edit(stored: Reply | None) -> Reply:
        reply = stored or Reply(reply_to.number, reply_to.user)
        shown = any(each.shown for each in reply.parts.values())
        reply.parts[f"{part}:{number}"] = Part(line, pending=True, shown=shown)
        return reply

    await ctx.records.change(REPLIES, reply_to.reply, edit)
    return _forwarded(reply_to, number, part)


def _forwarded(reply_to: ReplyTarget, number: int, part: str) -> ReplyTarget:
    key = f"{reply_to.reply}+from:{reply_to.number}:{number}"
    return ReplyTarget(number, reply_to.user, key, part)


async def forwarded_note(
    ctx: Context, reply_to: ReplyTarget, number: int, part: str, shape: type[T]
) -> T | None:
    """The note of an answer that is whole: on that thread, and as a line of the first reply."""
    first = await ctx.records.get(REPLIES, reply_to.reply)
    line = first.parts.get(f"{part}:{number}") if first else None
    if line is None or line.pending:
        return None
    return dict(await notes_on(ctx, number, shape)).get(_forwarded(reply_to, number, part))


def origin_id(reply: str) -> str:
    """What a reply answers, such as `comment:12`. Each reply that follows from it adds a suffix."""
    return reply.partition("+")[0]


def first_of(reply: str) -> tuple[str, int] | None:
    """The reply that this one was forwarded from, and its thread."""
    found = _FORWARDED.fullmatch(reply)
    return (found[1], int(found[2])) if found else None


def forwarded_from(target: ReplyTarget) -> ReplyTarget | None:
    first = first_of(target.reply)
    return first and ReplyTarget(first[1], target.user, first[0], f"{target.part}:{target.number}")


def _summary(ctx: Context, number: int, outcome: str, address: str | None, has_more: bool) -> str:
    values = {"outcome": outcome, "address": address, "has_more": has_more}
    return ctx.render("commands/messages:forwarded", number=number, **values)


async def answer(
    ctx: Context, reply_to: ReplyTarget, text: str, *, needs_person: bool = False
) -> None:
    await answer_all(ctx, [reply_to], text, needs_person=needs_person)


async def answer_all(
    ctx: Context,
    targets: Sequence[ReplyTarget],
    text: str,
    *,
    needs_person: bool = False,
    is_plain: bool = False,
) -> None:
    """Fill in parts. Edits notify nobody, so late news that `needs_person` is one new comment.

    If it `is_plain`, its first line says all, so a forwarded answer needs no comment of its own.
    """
    superseded = ctx.render("commands/messages:superseded") if needs_person else ""
    is_said = False

    def in_full(reply_to: ReplyTarget) -> Part:
        if (first := forwarded_from(reply_to)) and (found := _OUTCOME.match(text)):
            outcome = f"**{found[1]}**" if needs_person else found[1]
            line = _summary(ctx, reply_to.number, outcome, found[2], not is_plain)
            return Part(text, summary=(first, line))
        return Part(text)

    def edit(reply_to: ReplyTarget, stored: Reply | None) -> Reply:
        reply = stored or _unbegun(reply_to)
        part = reply.parts.get(reply_to.part, Part(""))
        was_read = part.shown and not part.quiet
        quiet = is_plain and not was_read and forwarded_from(reply_to) is not None
        new = replace(in_full(reply_to), quiet=quiet, shown=part.shown)
        if needs_person and was_read and part.text != text:
            new = replace(new, text=superseded)
            if reply_to is targets[-1] and not is_said:
                late = f"{reply_to.reply}+{markers.digest(reply_to.part + text)}"
                new = replace(new, moved_to=late, summary=None)
        reply.parts[reply_to.part] = new
        return reply

    for target in targets:
        reply = await ctx.records.change(REPLIES, target.reply, partial(edit, target))
        assert reply
        part = reply.parts[target.part]
        is_said = is_said or part.text == text
        if part.moved_to:
            moved = replace(in_full(target), moved_from=target.reply)
            late = Reply(target.number, target.user, {target.part: moved})
            await ctx.records.change(REPLIES, part.moved_to, partial(_said_again, late))
    await ctx.enqueue(*(post.task(reply=target.reply) for target in targets))


def _said_again(late: Reply, stored: Reply | None) -> Reply:
    return replace(stored, parts=stored.parts | late.parts) if stored else late


async def answer_failure(ctx: Context, reply_to: ReplyTarget, error: Exception, job: int) -> None:
    text = ctx.render(
        "commands/messages:failed",
        user=reply_to.user,
        reason=reason_for(error),
        job=0 if ctx.services.is_temporary else job,
        is_workflow=ctx.me.is_shared,
    )
    await answer(ctx, reply_to, text, needs_person=bool(reply_to.user))


async def still_pending(ctx: Context, reply_to: ReplyTarget, note: str, until: float = 0) -> None:
    """Say why a part has no outcome yet, and show the reply now."""

    def edit(stored: Reply | None) -> Reply:
        reply = stored or _unbegun(reply_to)
        part = reply.parts.get(reply_to.part, Part("", pending=True))
        if part.pending or until:
            first_paragraph = "" if is_first(reply_to) else part.text.partition("\n\n")[0]
            text = f"{first_paragraph}\n\n{note}"
            reply.parts[reply_to.part] = replace(part, text=text, until=until, pending=True)
        return reply

    await ctx.records.change(REPLIES, reply_to.reply, edit)
    await ctx.enqueue(post_notice.task(reply=reply_to.reply))


def _unbegun(reply_to: ReplyTarget) -> Reply:
    return Reply(reply_to.number, reply_to.user, is_blind=is_first(reply_to))


async def drop_if_blind(ctx: Context, reply_id: str) -> None:
    """For when the thread shows that an earlier database has answered."""
    await ctx.records.change(REPLIES, reply_id, lambda now: None if now and now.is_blind else now)


def is_first(reply_to: ReplyTarget) -> bool:
    return reply_to.part == FIRST_PART


@contextmanager
def awaited_by(targets: Callable[[], Sequence[ReplyTarget]]) -> Iterator[None]:
    """If the job must wait in here, tell these replies, also those that have had an answer."""
    try:
        yield
    except RetryAfter as wait:
        wait.waiting = [forwarded_from(each) or each for each in targets()]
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


async def texts_of(ctx: Context, number: int, part: str) -> dict[str, str]:
    """By reply, what a thread's finished, visible parts of this name say."""
    known = await ctx.records.by_key(REPLIES, bucket=str(number))
    found = {key: reply.parts[part] for key, reply in known.items() if part in reply.parts}
    nothing = ("", ctx.render("commands/messages:superseded"))
    shown = {key: p.text for key, p in found.items() if not (p.pending or p.quiet)}
    return {key: text for key, text in shown.items() if text not in nothing}


async def add_afterword(ctx: Context, reply: str, part: str, text: str) -> None:
    """A last part that nobody waits for."""

    def edit(stored: Reply | None) -> Reply | None:
        return stored and replace(stored, parts=stored.parts | {part: Part(text, shown=True)})

    await ctx.records.change(REPLIES, reply, edit)
    await ctx.enqueue(post_afterword.task(reply=reply))


@router.job(
    "reply.afterword",
    key="reply:{reply}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def post_afterword(ctx: Context, *, reply: str) -> None:
    with suppress(Permanent):
        await post.handler(ctx, reply=reply)


@router.job("reply.notice", key="reply:{reply}", priority=Priority.NOTICE)
async def post_notice(ctx: Context, *, reply: str) -> None:
    await post.handler(ctx, reply=reply, now=True)


@router.job("reply.post", key="reply:{reply}", priority=Priority.REPLY)
async def post(ctx: Context, *, reply: str, now: bool = False) -> None:
    def show(stored: Reply | None) -> Reply | None:
        if stored is None:
            return None
        parts = stored.parts.values()
        if now or any(part.shown for part in parts) or not stored.is_pending:
            stored.parts = {name: replace(part, shown=True) for name, part in stored.parts.items()}
        return stored

    blind = await ctx.records.get(REPLIES, reply)
    if blind and blind.is_blind and await ctx.comments.is_unindexed(blind.number, SUBJECT + reply):
        await drop_if_blind(ctx, reply)
    stored = await ctx.records.change(REPLIES, reply, show)
    if stored is None or not any(part.shown for part in stored.parts.values()):
        return
    # Its old marker keeps the request alive until the new reply is posted.
    if _late_posts(stored) and await ctx.comments.can_edit(stored.number, SUBJECT + reply):
        await ctx.enqueue(*_late_posts(stored))
        return
    try:
        await _write(ctx, SUBJECT + reply, stored)
    except Permanent:
        # This thread takes no new comment, but an older one or a list can still tell the outcome.
        await _pass_on(ctx, reply, stored, is_posted=False)
        raise
    await _pass_on(ctx, reply, stored, is_posted=True)
    if await ctx.records.get(UNPOSTED, reply):
        # Delayed, so that it finds the record gone.
        await ctx.enqueue(show_unposted.task(number=stored.number).after(PATIENCE_SECONDS))
        await ctx.records.put(UNPOSTED, reply, None)


def _late_posts(reply: Reply) -> list[Task]:
    return [post.task(reply=part.moved_to) for part in reply.parts.values() if part.moved_to]


async def _pass_on(ctx: Context, reply: str, written: Reply, *, is_posted: bool) -> None:
    """Start what had to wait for this write. In this order, a lost database loses no answer."""

    def handed_on(name: str, stored: Reply | None) -> Reply | None:
        if stored and (part := stored.parts.get(name)) == written.parts[name]:
            stored.parts[name] = replace(part, summary=None)
        return stored

    def has_moved(name: str, first: Reply | None) -> Reply | None:
        if first and (part := first.parts.get(name)) and part.moved_to == reply:
            text = (part if is_posted else written.parts[name]).text
            first.parts[name] = replace(part, text=text, moved_to="")
        return first

    await ctx.enqueue(*_late_posts(written))
    for name, part in written.parts.items():
        if part.moved_from:
            await ctx.records.change(REPLIES, part.moved_from, partial(has_moved, name))
            await ctx.enqueue(post.task(reply=part.moved_from))
        if part.summary:
            await answer(ctx, *part.summary)
            await ctx.records.change(REPLIES, reply, partial(handed_on, name))


async def _write(ctx: Context, subject: str, stored: Reply) -> None:
    if all(part.quiet for part in stored.parts.values()):
        if await ctx.comments.exists(stored.number, subject):
            await ctx.comments.remove(stored.number, subject)
        return
    texts = {name: part.text.strip() for name, part in stored.parts.items()}
    text = stored.text
    marked = _Marked(
        stored.user,
        {name: (start := text.index(part), start + len(part)) for name, part in texts.items()},
        [name for name, part in stored.parts.items() if part.pending or part.moved_to],
        stored.lines,
        stored.notes,
    )
    try:
        await ctx.comments.put(
            stored.number, subject, text, data=marked, brand_new=not stored.may_exist
        )
    except Refused as refusal:
        raise Permanent(f"The reply on #{stored.number} could not be posted. {refusal}") from None
