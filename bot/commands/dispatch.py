"""From a comment's event to the job that runs its commands."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from bot.commands import execute, replies
from bot.commands.call import Origin
from bot.commands.edits import Typed, difference
from bot.commands.grammar import Command, Line, parse
from bot.commands.help import with_help
from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.task import Task
from bot.github.events import Event
from bot.github.limits import Priority

# Longer comments are read off the event loop, where one could hold up other webhooks.
_SHORT_COMMENT = 2000


def command_feature(declared: Sequence[Command]) -> Feature:
    commands = with_help(declared)
    feature = Feature(execute.feature, replies.feature)

    @feature.on("issue_comment", "created", "edited")
    @feature.on("pull_request_review", "submitted", "edited")
    @feature.on("pull_request_review_comment", "created", "edited")
    async def on_comment(event: Event, intake: Intake) -> list[Task]:
        comment, origin = event.comment or event.review, _origin(event)
        if not comment or not origin or comment.author.is_bot or event.actor.is_bot:
            return []
        names = _names(intake.me.slug, intake.services.mentions) if intake.me else None
        if len(comment.body or "") > _SHORT_COMMENT or origin.is_edit:
            lines = await asyncio.to_thread(difference, event, names, commands)
        else:
            lines = difference(event, names, commands)
        if not lines.added:
            return []
        about = msgspec.to_builtins(origin)
        task = run.task(number=origin.number, origin=about, lines=lines.added, gone=lines.removed)
        return [task.answering(origin.first_slot)]

    @feature.job(
        "command.run",
        key="command:{number}:{origin[user]}",
        priority=Priority.COMMAND,
        ordered=True,
    )
    async def run(
        ctx: Context,
        *,
        number: int,
        origin: dict[str, Any],
        lines: Sequence[Typed],
        gone: Sequence[Typed] = (),
    ) -> None:
        names = _names(ctx.me.slug, ctx.services.mentions)

        def read(typed: Sequence[Typed]) -> list[Line]:
            found = (parse(text, commands) for name, text in typed if name in names)
            return [line for line in found if line]

        await execute.run_comment(ctx, msgspec.convert(origin, Origin), read(lines), read(gone))

    return feature


def _names(slug: str, mentions: Sequence[str]) -> set[str]:
    return {name.lower() for name in (slug, "bot", *mentions)}


def _origin(event: Event) -> Origin | None:
    thread, comment = event.issue or event.pull_request, event.comment or event.review
    if thread is None or comment is None:
        return None
    kind = "review" if event.review else "comment" if event.issue else "review-comment"
    return Origin(
        number=thread.number,
        id=f"{kind}:{comment.id}",
        user=event.actor.login,
        on_pull=event.issue is None or event.issue.pull_request is not None,
        thread_author=thread.author.login,
        is_edit=event.action == "edited",
        created_at=comment.created_at or comment.submitted_at or "",
    )
