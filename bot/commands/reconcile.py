"""GitHub is the record: read a thread, restore what the database lacks, and find missed commands.

A marker proves nothing. It points to a person's comment, which is read again with their rights.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from bot.commands import replies
from bot.commands.context import CommandContext, CommandSource, CommentResult
from bot.commands.grammar import Command, parse
from bot.commands.replies import REPLIES, Reply
from bot.commands.scan import SLASH, Typed, commands_in, may_have_slash, names_of, off_the_loop
from bot.concurrency import both
from bot.domain.tasks import reconcile_thread
from bot.github import markers
from bot.github.comments import replaces
from bot.github.conversations import Conversation, Remark, body_at, read_conversation
from bot.github.models import Comment, seconds
from bot.github.reactions import liked_at, takes_reactions
from bot.github.roles import rights_of
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.installations import listening_since
from bot.runtime.past_configs import config_at
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

# Time for the commands that were found on a thread to run before what depends on them.
HEAD_START_SECONDS = 5

# Each event reads its whole thread again, and a long comment is slow to read.
_TYPED: LRUCache[object, dict[str, Typed]] = LRUCache(512)


class Ran(Struct, frozen=True):
    """The lines of a comment that have run, by digest. A marker does not hold their text."""

    lines: dict[str, Typed | None]
    # The comment's, when the last of them ran.
    updated_at: str = ""
    # Those that have run and must run again, because one of their answers is gone.
    to_repeat: tuple[str, ...] = ()


# By the id of the comment's reply.
RAN = Kind("ran", Ran, keep_days=400)
# By thread.
_RESTORED = Kind("restored", bool, keep_days=400)
# Threads with work that needs the config, while that is invalid. They are read again later.
HELD = Kind("held-for-config", bool, keep_days=400)


@dataclass(frozen=True)
class Missed:
    """A comment's lines that have not run, and those that an edit has taken out."""

    origin: CommandSource
    lines: list[Typed]
    gone: list[Typed]


async def read(ctx: Context, number: int, *, follow_up: bool = True) -> Conversation | None:
    """The thread, with its records restored. `follow_up` resumes the work that they call for."""
    conversation = await read_conversation(ctx.github, ctx.repo.full_name, number)
    if conversation is None:
        return None
    # An answer here can change a line of a list elsewhere, which must keep its other lines.
    firsts = filter(None, map(replies.first_of, _replies_on(ctx, conversation)))
    for other in {n for key, n in firsts if await ctx.records.get(REPLIES, key) is None}:
        # The caller follows up on its own thread at most.
        await _adopt_lost(ctx, await thread(ctx, other, conversation), follow_up=True)
    await _adopt_lost(ctx, conversation, follow_up=follow_up)
    try:
        await ctx.enqueue(*await ctx.services.router.on_restore.run(ctx, conversation))
        # A hook may have passed over its markers for lack of a config.
        has_markers = any(ctx.me.is_me(each.user) for each in conversation.remarks)
        if has_markers and not await ctx.services.configs.last_known(ctx.repo):
            await ctx.config()
    except InvalidConfig:
        await ctx.records.put(HELD, number, True)
    else:
        await ctx.records.put(_RESTORED, number, True)
    return conversation


async def restore(ctx: Context, *numbers: int) -> bool:
    """Read the threads that this database has never read. False if none has been restored."""
    unread = [n for n in dict.fromkeys(numbers) if not await ctx.records.get(_RESTORED, n)]
    return any([await read(ctx, n) and await ctx.records.get(_RESTORED, n) for n in unread])


async def repeat_if_deleted(ctx: Context, reply_to: ReplyTarget) -> None:
    """For a forwarded answer. The list that is left would make its command count as done."""
    first = replies.forwarded_from(reply_to)
    is_read = await ctx.records.get(_RESTORED, reply_to.number)
    if first and is_read and await ctx.records.get(REPLIES, reply_to.reply) is None:
        await restore(ctx, first.number)
        await ctx.records.change(RAN, first.reply, _to_run_again)
        await ctx.enqueue(reconcile_thread.task(number=first.number))


def _to_run_again(ran: Ran | None) -> Ran:
    return Ran({}, to_repeat=(*ran.to_repeat, *ran.lines) if ran else ())


async def thread(ctx: Context, number: int, at_hand: Conversation) -> Conversation:
    """One that a marker points to. No hook runs on it, so no markers lead in a circle."""
    if number == at_hand.number:
        return at_hand
    return await read_conversation(ctx.github, ctx.repo.full_name, number) or Conversation(number)


def reply_id_of(ctx: Context, comment: Comment) -> str:
    """Empty unless it is one of the bot's own replies."""
    marker = markers.read(comment.body) if ctx.me.is_me(comment.user) else None
    subject = marker.subject if marker else ""
    return subject.removeprefix(replies.SUBJECT) if subject.startswith(replies.SUBJECT) else ""


def _replies_on(ctx: Context, conversation: Conversation) -> dict[str, Remark]:
    found: dict[str, Remark] = {}
    for remark in conversation.remarks:
        key = reply_id_of(ctx, remark)
        if key and replaces(ctx.me, found.get(key)):
            found[key] = remark
    return found


def posted_replies(ctx: Context, conversation: Conversation) -> dict[str, Reply]:
    """As GitHub shows them, which can be ahead of a database that is from a backup."""
    return {
        key: replies.from_marker(conversation.number, marker, remark.body or "")
        for key, remark in _replies_on(ctx, conversation).items()
        if (marker := markers.read(remark.body))
    }


async def needs_look(ctx: Context, comment: Comment, commands: Sequence[Command]) -> bool:
    """Whether it is a reply that the database has lost, or has a command that may not have run."""
    if key := reply_id_of(ctx, comment):
        return await ctx.records.get(REPLIES, key) is None
    if comment.author.is_bot or not (typed := await typed_in(ctx, comment.body, commands)):
        return False
    ran = await ctx.records.get(RAN, f"comment:{comment.id}")
    return ran is None or not typed.keys() <= ran.lines.keys()


async def _adopt_lost(ctx: Context, conversation: Conversation, *, follow_up: bool) -> None:
    number = conversation.number
    known = await ctx.records.by_key(REPLIES, bucket=str(number))
    lost = {
        key: remark
        for key, remark in _replies_on(ctx, conversation).items()
        if key not in known or await _is_blind(ctx, key, known[key])
    }
    if lost and follow_up:
        await ctx.enqueue(reconcile_thread.task(number=number).after(HEAD_START_SECONDS))
    for key, remark in lost.items():
        await _adopt(ctx, number, key, remark)


async def _is_blind(ctx: Context, key: str, reply: Reply) -> bool:
    """If it is, and has not been posted, then the one on the thread is another."""
    return reply.is_blind and not await ctx.comments.exists(reply.number, replies.SUBJECT + key)


async def _adopt(ctx: Context, number: int, key: str, comment: Comment) -> None:
    marker = markers.read(comment.body)
    assert marker
    reply = replies.from_marker(number, marker, comment.body or "")
    await replies.drop_if_blind(ctx, key)
    if await ctx.comments.exists(number, marker.subject) is None:
        await ctx.comments.adopt(number, marker, comment)
    # The jobs of a reply that awaits an outcome are gone, so its comment has to run again.
    if reply.is_pending or reply.lines is not None:
        ran = Ran(dict.fromkeys(() if reply.is_pending else reply.lines or ()))
        if ctx.services.is_temporary and not reply.is_pending:
            # The event of an edit comes again with each re-run.
            ran = replace(ran, updated_at=comment.updated_at or "")
        await ctx.records.add(RAN, key, ran)
    await ctx.records.add(REPLIES, key, reply)


async def names_in_force(ctx: Context, *, slash: bool) -> set[str]:
    """Under an invalid config a line with a `slash` counts, so that it is told so."""
    if slash and not isinstance(config := await ctx.config_or_error(), InvalidConfig):
        slash = config.picks.slash_commands
    return names_of(ctx.me.slug, ctx.services.mentions, slash=slash)


async def typed_in(ctx: Context, body: str | None, commands: Sequence[Command]) -> dict[str, Typed]:
    names = await names_in_force(ctx, slash=may_have_slash(body))
    key = (
        hashlib.sha256(ascii(body).encode()).digest(),
        frozenset(names),
        *(c.name for c in commands),
    )
    if (typed := _TYPED.get(key)) is None:
        typed = _TYPED[key] = await off_the_loop(lambda: commands_in(body, names, commands))
    return dict(typed)


async def missed_commands(
    ctx: Context, conversation: Conversation, commands: Sequence[Command], besides: str = ""
) -> list[Missed]:
    """Oldest first. Those whose own jobs are still to run are among them."""
    missed = []
    for remark in conversation.remarks:
        if remark.author.is_bot or reply_id_of(ctx, remark) or remark.key == besides:
            continue
        if not (typed := await typed_in(ctx, remark.body, commands)):
            continue
        ran, reply = await both(
            ctx.records.get(RAN, remark.key), ctx.records.get(REPLIES, remark.key)
        )
        if ran is None and not reply and remark.is_liked:
            ran = Ran(dict(await _liked_lines(ctx, remark, commands)))
            if not typed.keys() <= ran.lines.keys():
                await ctx.records.add(RAN, remark.key, ran)
        if ran is None and (reply or await _is_too_old(ctx, remark)):
            continue
        # It was accepted once, and must not be refused for a config that has broken since.
        if reply and ran and not ran.lines and await _is_held(ctx, conversation.number):
            continue
        done = ran.lines if ran else {}
        lines = [line for digest, line in typed.items() if digest not in done]
        if lines := await _meant_for_us(ctx, remark, lines):
            gone = [line for digest, line in done.items() if line and digest not in typed]
            # If nothing of it has run, its lines may be as old as the comment.
            origin = replace(origin_of(conversation, remark), is_edit=bool(done and remark.editor))
            missed.append(Missed(origin, lines, gone))
    return sorted(missed, key=lambda each: each.origin.said_at)


async def _meant_for_us(ctx: Context, remark: Remark, lines: list[Typed]) -> list[Typed]:
    """A `/backport` from before `slash_commands` was turned on was for another bot."""
    named = [line for line in lines if line[0] != SLASH]
    if named == lines:
        return lines
    then = await config_at(ctx, remark.created_at or "")
    return lines if then is None or then.picks.slash_commands else named


async def _is_held(ctx: Context, number: int) -> bool:
    is_listed = await ctx.records.get(HELD, number)
    return bool(is_listed) and isinstance(await ctx.config_or_error(), InvalidConfig)


async def _liked_lines(
    ctx: Context, remark: Remark, commands: Sequence[Command]
) -> dict[str, Typed]:
    """Those that stood there when the bot gave its thumbs-up. In doubt, the present ones."""
    body = None
    if remark.editor and takes_reactions(remark.key):
        at = await liked_at(ctx.github, ctx.me, remark.key)
        if at and at < (remark.updated_at or ""):
            body = await body_at(ctx.github, remark, at)
    return await typed_in(ctx, body or remark.body, commands)


async def _is_too_old(ctx: Context, remark: Remark) -> bool:
    """One from before the installation was meant for another bot."""
    return seconds(remark.created_at) < await listening_since(ctx)


async def ran_before(
    ctx: Context,
    origin: CommandSource,
    remark: Remark | None,
    added: Sequence[Typed],
    commands: Sequence[Command],
) -> Ran:
    """A reaction, a reply of format 1 or its age says only that all which stood there is done."""
    ran, reply = await both(ctx.records.get(RAN, origin.id), ctx.records.get(REPLIES, origin.id))
    if ran or remark is None:
        return ran or Ran({})
    is_format_1 = reply is not None and reply.lines is None
    if not (
        remark.is_liked or (origin.is_edit and (is_format_1 or await _is_too_old(ctx, remark)))
    ):
        return Ran({})
    if remark.is_liked:
        typed = await _liked_lines(ctx, remark, commands)
    else:
        typed = await typed_in(ctx, remark.body, commands)
    new = set(map(tuple, added if origin.is_edit else ()))
    return Ran({digest: line for digest, line in typed.items() if line not in new})


def origin_of(conversation: Conversation, remark: Remark) -> CommandSource:
    return CommandSource(
        number=conversation.number,
        id=remark.key,
        user=remark.author.login,
        on_pull=conversation.is_pull,
        thread_author=conversation.author.login,
        created_at=remark.created_at or "",
        updated_at=remark.updated_at or "",
        is_merged=conversation.is_merged,
        edited_by=remark.edited_by,
    )


async def confirmed(
    ctx: Context, conversation: Conversation, key: str, user: str, command: Command
) -> list[CommandContext]:
    """A comment's lines of one command, if this person wrote them and has the command's role.

    Raises InvalidConfig, since nothing can be confirmed or refuted without the config.
    """
    remark = conversation.remark(key)
    if remark is None or user not in (remark.author.login, remark.editor and remark.editor.login):
        return []
    typed = await typed_in(ctx, remark.body, [command])
    lines = [line for _, text in typed.values() if (line := parse(text, [command]))]
    if not (lines := [line for line in lines if not line.problems and not line.wants_help]):
        return []
    rights, config = await both(rights_of(ctx.github, user), ctx.config(fresh=True))
    if command.role and not rights.at_least(command.role):
        return []
    origin = replace(origin_of(conversation, remark), user=user)
    return [
        CommandContext(ctx, config, origin, rights, CommentResult(), line, []) for line in lines
    ]
