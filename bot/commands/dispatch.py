"""From a comment's event to its commands' handlers."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import structlog

from bot.commands import replies
from bot.commands.call import Call, Origin, Outcome
from bot.commands.courtesy import deserves_answer
from bot.commands.grammar import MOST_LINE_CHARACTERS, Command, Line, parse
from bot.commands.help import explain_command, with_help
from bot.commands.replies import Part, Reply
from bot.commands.scan import command_lines
from bot.config.model import Config
from bot.core.configs import InvalidConfig
from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.task import Task
from bot.core.together import both
from bot.github import markers
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.roles import Rights, rights_of

log = structlog.get_logger()

MOST_COMMANDS = 20
# Longer comments are read off the event loop, where one could hold up other webhooks.
_SHORT_COMMENT = 2000
_REACTION_PATHS = {"comment": "issues/comments", "review-comment": "pulls/comments"}

reactions = Feature()


def command_feature(declared: Sequence[Command]) -> Feature:
    commands = with_help(declared)
    feature = Feature(reactions, replies.feature)

    @feature.on("issue_comment", "created", "edited")
    @feature.on("pull_request_review", "submitted", "edited")
    @feature.on("pull_request_review_comment", "created", "edited")
    async def on_comment(event: Event, intake: Intake) -> list[Task]:
        comment, origin = event.comment or event.review, _origin(event)
        if not comment or not origin or comment.author.is_bot or event.actor.is_bot:
            return []
        names = _names(intake.me.slug, intake.services.mentions) if intake.me else None
        if len(comment.body or "") > _SHORT_COMMENT or event.action == "edited":
            lines = await asyncio.to_thread(_new_lines, event, names, commands)
        else:
            lines = _new_lines(event, names, commands)
        if not lines:
            return []
        task = run.task(number=origin.number, origin=msgspec.to_builtins(origin), lines=lines)
        return [task.answering(origin.first_slot)]

    @feature.job(
        "command.run",
        key="command:{number}:{origin[user]}",
        priority=Priority.COMMAND,
        ordered=True,
    )
    async def run(
        ctx: Context, *, number: int, origin: dict[str, Any], lines: list[tuple[str, str]]
    ) -> None:
        names = _names(ctx.me.slug, ctx.services.mentions)
        parsed = [line for name, text in lines if name in names and (line := parse(text, commands))]
        if parsed:
            await _run_comment(ctx, msgspec.convert(origin, Origin), parsed)

    return feature


@reactions.job("command.react", key="react:{comment}", priority=Priority.COMMAND, silent=True)
async def react(ctx: Context, *, comment: str, content: str) -> None:
    kind, _, comment_id = comment.partition(":")
    try:
        path = f"{_REACTION_PATHS[kind]}/{comment_id}/reactions"
        await ctx.github.send("POST", path, {"content": content})
    except Refused as refusal:
        log.info("no reaction", reason=str(refusal))


def _names(slug: str, mentions: Sequence[str]) -> set[str]:
    return {name.lower() for name in (slug, "bot", *mentions)}


def _origin(event: Event) -> Origin | None:
    thread, comment = event.issue or event.pull_request, event.comment or event.review
    if thread is None or comment is None:
        return None
    kind = "review" if event.review else "comment" if event.issue else "review-comment"
    on_pull = event.issue is None or event.issue.pull_request is not None
    return Origin(
        thread.number, f"{kind}:{comment.id}", event.actor.login, on_pull, thread.author.login
    )


def _new_lines(
    event: Event, names: Collection[str] | None, commands: Sequence[Command]
) -> list[tuple[str, str]]:
    """An edit runs only what it adds, so mending a typo never reruns or adopts a command."""

    def meanings(body: str | None) -> dict[str, tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for name, text in command_lines(body, names):
            if len(found) <= MOST_COMMANDS and (line := parse(text, commands)):
                meaning = f"{line.written()} {line.problems} {line.wants_help} {line.unbalanced}"
                found.setdefault(meaning, (name, text[: MOST_LINE_CHARACTERS + 1]))
        return found

    comment = event.comment or event.review
    lines = meanings(comment.body if comment else None)
    if event.action == "edited":
        before = event.changes.body if event.changes else None
        earlier = meanings(before.was) if before else lines
        # Nothing ran from a comment with too many commands.
        if len(earlier) <= MOST_COMMANDS or before is None:
            return [line for meaning, line in lines.items() if meaning not in earlier]
    return list(lines.values())


async def _run_comment(ctx: Context, origin: Origin, lines: list[Line]) -> None:
    rights, config = await both(rights_of(ctx.github, origin.user), _config(ctx))
    ctx = replace(ctx, outsider=not rights.at_least("triage"))
    outcome = Outcome()
    if isinstance(config, InvalidConfig):
        text = ctx.render("commands/messages:invalid_config", error=config)
        outcome.parts["line:0"] = Part(text)
    elif len(lines) > MOST_COMMANDS:
        outcome.parts["line:0"] = Part(ctx.render("commands/messages:too_many", most=MOST_COMMANDS))
    else:
        for line in lines:
            await _run_line(Call(ctx, config, origin, rights, line, outcome))
    if ctx.outsider and not outcome.accepted and not await deserves_answer(ctx, origin, outcome):
        log.info("not answered: a repeat, or too many from people without rights")
        return
    version = markers.digest(f"{ctx.delivery} {[line.written() for line in lines]}")
    await replies.begin(ctx, origin.id, Reply(origin.number, origin.user, outcome.parts, version))
    for prepare in outcome.preparations:
        await prepare()
    post = replies.post.task(reply=origin.id, now=True)
    tasks = [*outcome.tasks, post.after(replies.PATIENCE_SECONDS if outcome.tasks else 0)]
    if outcome.accepted and origin.id.partition(":")[0] in _REACTION_PATHS:
        tasks.append(react.task(comment=origin.id, content="eyes" if outcome.tasks else "+1"))
    await ctx.enqueue(*tasks)


async def _config(ctx: Context) -> Config | InvalidConfig:
    try:
        return await ctx.config(fresh=True)
    except InvalidConfig as error:
        return error


def _may_run(command: Command, rights: Rights) -> bool:
    return command.role is None or rights.at_least(command.role)


async def _run_line(call: Call) -> None:
    line, command = call.line, call.line.command
    if line.wants_help:
        explain_command(call, command)
    elif command.where != "anywhere" and call.origin.on_pull != (command.where == "pull"):
        call.explain("commands/messages:wrong_place", command=command)
    elif not _may_run(command, call.rights):
        call.explain("commands/messages:not_allowed", call=call)
    elif line.problems:
        call.explain("commands/messages:problems", line=line)
    else:
        await command.run(call)
