"""Run a comment's commands as the person who wrote them, and see that they are answered."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.commands import replies
from bot.commands.context import Caller, CommandContext, CommandSource, CommentResult
from bot.commands.grammar import Command, CommandLine, parse
from bot.commands.reconcile import RAN, Ran, names_in_force
from bot.commands.replies import Part, Reply
from bot.commands.scan import MAX_COMMANDS, SLASH, Typed, off_the_loop
from bot.commands.words import sentence
from bot.concurrency import both
from bot.config.model import Config
from bot.github import markers
from bot.github.errors import RateLimited, Refused
from bot.github.limits import OverBudget, Priority
from bot.github.reactions import add_reaction, takes_reactions
from bot.github.roles import rights_of
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind

log = structlog.get_logger()

router = Router()

# The meanings of the lines that edits took out of a comment, in case its first event comes last.
_REMOVED = Kind("taken-back", list[str], keep_days=8)


def with_help(commands: Sequence[Command]) -> list[Command]:
    async def run(caller: CommandContext) -> None:
        asked = parse(sentence(caller.line.operands), commands)
        if asked:
            explain_command(caller, asked.command)
        else:
            caller.explain("commands/messages:help", commands=everything, config=caller.config)

    about = "List the commands, or explain one."
    everything = [*commands, Command("help", about, run, aliases=("h",), operands="[COMMAND]")]
    return everything


def explain_command(caller: CommandContext, command: Command) -> None:
    caller.explain("commands/messages:help_for", command=command, config=caller.config)


async def run_comment(
    ctx: Context,
    origin: CommandSource,
    typed: Sequence[Typed],
    gone: Sequence[Typed],
    ran: Ran,
    commands: Sequence[Command],
) -> None:
    """Run the lines that have not run yet. An event and a sweep can both bring the same ones."""
    names = await names_in_force(ctx, slash=any(name == SLASH for name, _ in (*typed, *gone)))
    is_new_edit = origin.is_edit and origin.updated_at > ran.updated_at

    def read(texts: Sequence[Typed]) -> list[tuple[CommandLine, Typed]]:
        found = ((parse(text, commands), (name, text)) for name, text in texts if name in names)
        return [(line, text) for line, text in found if line]

    async def act(caller: Caller) -> None:
        if len(lines) > MAX_COMMANDS:
            return caller.explain("commands/messages:too_many", limit=MAX_COMMANDS)
        if origin.edited_by:
            return caller.explain("commands/messages:edited_by_another", origin=origin, lines=lines)
        for line in lines:
            replaced = [earlier for earlier in removed if earlier.command is line.command]
            is_repeat = not is_new_edit and line.digest in ran.to_repeat
            call = CommandContext(**vars(caller), line=line, replaced=replaced, is_repeat=is_repeat)
            await _run_line(call)

    added, taken_out = await off_the_loop(lambda: (read(typed), read(gone)))
    removed = [line for line, _ in taken_out]
    lines = await _not_removed(ctx, origin, [line for line, _ in added], removed)
    if not is_new_edit:
        lines = [line for line in lines if line.digest not in ran.lines]
    if not lines:
        return
    dropped = {line.digest for line in removed}
    done = {digest: text for digest, text in ran.lines.items() if digest not in dropped}
    if len(lines) <= MAX_COMMANDS and not origin.edited_by:
        done |= {line.digest: text for line, text in added}
    to_repeat = tuple(each for each in ran.to_repeat if each not in done and each not in dropped)
    after = Ran(done, max(ran.updated_at, origin.updated_at), to_repeat)
    await respond(ctx, origin, act, str([line.meaning for line in lines]), after)


async def respond(
    ctx: Context,
    origin: CommandSource,
    act: Callable[[Caller], Awaitable[None]],
    meaning: str,
    ran: Ran,
) -> None:
    """Act with a person's rights, and reply. `meaning` tells a repeated job from a new request."""
    version = markers.digest(f"{ctx.delivery} {meaning}")
    may_exist = not ctx.services.was_running_at(origin.created_at)
    reply = Reply(origin.number, origin.user, {}, version, list(ran.lines), may_exist=may_exist)
    await _act_and_reply(ctx, origin, act, reply)
    await ctx.records.put(RAN, origin.id, ran)


async def _act_and_reply(
    ctx: Context, origin: CommandSource, act: Callable[[Caller], Awaitable[None]], reply: Reply
) -> None:
    rights, config = await both(rights_of(ctx.github, origin.user), _config_for_anyone(ctx))
    # Someone whose PR was merged is no stranger. On it they have a quota, and the full budget.
    ctx = replace(ctx, outsider=rights.is_outsider and not (origin.by_author and origin.is_merged))
    config = config or await ctx.config_or_error(fresh=True)
    # An author's commands write as they run, so those wait for the quota first.
    if rights.is_outsider and origin.by_author:
        with replies.awaited_by(lambda: [origin.first_reply]):
            await ctx.spend_quota(origin.user)
    outcome = CommentResult()
    if isinstance(config, InvalidConfig):
        outcome.parts["line:0"] = Part(ctx.render("commands/messages:invalid_config", error=config))
    else:
        await act(Caller(ctx, config, origin, rights, outcome))
    if rights.is_outsider and not outcome.accepted and await _was_said(ctx, origin, outcome):
        log.info("not answered: a repeat")
        return
    if ctx.outsider and not origin.by_author:
        try:
            with replies.awaited_by(lambda: [origin.first_reply]):
                await ctx.spend_quota(origin.user)
        except OverBudget:
            # One that was told to wait must get its answer.
            told = await ctx.records.get(replies.REPLIES, origin.id)
            if outcome.accepted or (told and any(part.until for part in told.parts.values())):
                raise
            log.info("not answered: this person's quota is spent")
            return
    reply.parts = outcome.parts
    await replies.begin(ctx, origin.id, reply)
    for prepare in outcome.preparations:
        await prepare()
    post = replies.post.task(reply=origin.id, now=True)
    tasks = [*outcome.tasks, post.after(replies.PATIENCE_SECONDS if outcome.tasks else 0)]
    if outcome.accepted and takes_reactions(origin.id):
        is_only_answer = all(part.quiet for part in outcome.parts.values())
        content = "eyes" if outcome.tasks else "+1"
        if is_only_answer:
            tasks.append(react.task(comment=origin.id, content=content, after=origin.updated_at))
        else:
            tasks.append(react_if_spare.task(comment=origin.id, content=content))
    await ctx.enqueue(*tasks)


async def _config_for_anyone(ctx: Context) -> Config | InvalidConfig | None:
    """It is read before we know who asks, so only while a stranger's share of the calls lasts."""
    with suppress(RateLimited):
        return await replace(ctx, outsider=True).config_or_error(fresh=True)
    return None


@router.job("command.react", key="react:{comment}", priority=Priority.COMMAND, silent=True)
async def react(ctx: Context, *, comment: str, content: str, after: str = "") -> None:
    """`after` is the time of the text that it answers."""
    try:
        await add_reaction(ctx.github, comment, content, after)
    except Refused as refusal:
        log.info("no reaction", reason=str(refusal))


@router.job(
    "command.react_if_spare", key="react:{comment}", priority=Priority.REACTION, silent=True
)
async def react_if_spare(ctx: Context, *, comment: str, content: str) -> None:
    with suppress(RateLimited):
        await react.handler(ctx, comment=comment, content=content)


async def _was_said(ctx: Context, origin: CommandSource, outcome: CommentResult) -> bool:
    if await ctx.records.get(replies.REPLIES, origin.id):
        return False
    texts = [part.text for part in outcome.parts.values()]
    return any(
        reply.user == origin.user and [part.text for part in reply.parts.values()] == texts
        for reply in await ctx.records.all(replies.REPLIES, bucket=str(origin.number))
    )


async def _not_removed(
    ctx: Context, origin: CommandSource, lines: list[CommandLine], gone: list[CommandLine]
) -> list[CommandLine]:
    if origin.is_edit:
        meanings = [line.meaning for line in gone]
        await ctx.records.change(
            _REMOVED,
            origin.id,
            lambda known: [*(known or []), *meanings][:MAX_COMMANDS] or None,
        )
        return lines
    removed = await ctx.records.get(_REMOVED, origin.id) or []
    return [line for line in lines if line.meaning not in removed]


async def _run_line(caller: CommandContext) -> None:
    line, command = caller.line, caller.line.command
    if line.wants_help:
        explain_command(caller, command)
    elif command.where != "anywhere" and caller.origin.on_pull != (command.where == "pull"):
        caller.explain("commands/messages:wrong_place", command=command)
    elif command.role and not caller.rights.at_least(command.role):
        caller.explain("commands/messages:not_allowed", line=line, user=caller.user)
    elif line.problems:
        changes = await command.correct(caller) if command.correct else None
        caller.explain("commands/messages:problems", line=line, changes=changes)
    else:
        await command.run(caller)
