"""Run a comment's commands as the person who wrote them, and see that they are answered."""

from dataclasses import replace

import structlog

from bot.commands import replies
from bot.commands.call import Call, Origin, Outcome
from bot.commands.courtesy import deserves_answer, wait_for_turn
from bot.commands.edits import MOST_COMMANDS
from bot.commands.grammar import Line
from bot.commands.help import explain_command
from bot.commands.replies import Part, Reply
from bot.core.configs import InvalidConfig
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.together import both
from bot.github import markers
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.roles import rights_of
from bot.store.records import Kind

log = structlog.get_logger()

feature = Feature()

_REACTION_PATHS = {"comment": "issues/comments", "review-comment": "pulls/comments"}

# The meanings of the lines that edits took out of a comment, in case its first event comes last.
_TAKEN_BACK = Kind("taken-back", list[str], keep_days=8)


async def run_comment(ctx: Context, origin: Origin, lines: list[Line], gone: list[Line]) -> None:
    rights, (config, lines) = await both(
        rights_of(ctx.github, origin.user),
        both(ctx.config_or_error(fresh=True), _standing(ctx, origin, lines, gone)),
    )
    if not lines:
        return
    ctx = replace(ctx, outsider=not rights.at_least("triage"))
    if ctx.outsider and origin.by_author:
        await wait_for_turn(ctx, origin.user)
    outcome = Outcome()
    if isinstance(config, InvalidConfig):
        outcome.parts["line:0"] = Part(ctx.render("commands/messages:invalid_config", error=config))
    elif len(lines) > MOST_COMMANDS:
        outcome.parts["line:0"] = Part(ctx.render("commands/messages:too_many", most=MOST_COMMANDS))
    else:
        for line in lines:
            replaced = [earlier for earlier in gone if earlier.command is line.command]
            await _run_line(Call(ctx, config, origin, rights, line, replaced, outcome))
    if ctx.outsider and not outcome.accepted and not await deserves_answer(ctx, origin, outcome):
        log.info("not answered: a repeat, or too many from people without rights")
        return
    version = markers.digest(f"{ctx.delivery} {[line.meaning for line in lines]}")
    await replies.begin(ctx, origin.id, Reply(origin.number, origin.user, outcome.parts, version))
    for prepare in outcome.preparations:
        await prepare()
    post = replies.post.task(reply=origin.id, now=True)
    tasks = [*outcome.tasks, post.after(replies.PATIENCE_SECONDS if outcome.tasks else 0)]
    if outcome.accepted and origin.id.partition(":")[0] in _REACTION_PATHS:
        tasks.append(react.task(comment=origin.id, content="eyes" if outcome.tasks else "+1"))
    await ctx.enqueue(*tasks)


@feature.job("command.react", key="react:{comment}", priority=Priority.COMMAND, silent=True)
async def react(ctx: Context, *, comment: str, content: str) -> None:
    kind, _, comment_id = comment.partition(":")
    try:
        path = f"{_REACTION_PATHS[kind]}/{comment_id}/reactions"
        await ctx.github.send("POST", path, {"content": content})
    except Refused as refusal:
        log.info("no reaction", reason=str(refusal))


async def _standing(
    ctx: Context, origin: Origin, lines: list[Line], gone: list[Line]
) -> list[Line]:
    if origin.is_edit:
        meanings = [line.meaning for line in gone]
        await ctx.records.change(
            _TAKEN_BACK,
            origin.id,
            lambda known: [*(known or []), *meanings][:MOST_COMMANDS] or None,
        )
        return lines
    taken_back = await ctx.records.get(_TAKEN_BACK, origin.id) or []
    return [line for line in lines if line.meaning not in taken_back]


async def _run_line(call: Call) -> None:
    line, command = call.line, call.line.command
    if line.wants_help:
        explain_command(call, command)
    elif command.where != "anywhere" and call.origin.on_pull != (command.where == "pull"):
        call.explain("commands/messages:wrong_place", command=command)
    elif command.role and not call.rights.at_least(command.role):
        call.explain("commands/messages:not_allowed", call=call)
    elif line.problems:
        call.explain("commands/messages:problems", line=line)
    else:
        await command.run(call)
