"""From comments to jobs, whether an event, a look at their thread or a sweep brings them."""

from collections.abc import Sequence
from typing import Any

import msgspec

from bot.commands import reconcile, replies, unposted
from bot.commands import run as running
from bot.commands.context import CommandSource
from bot.commands.grammar import Command, parse
from bot.commands.reconcile import HEAD_START_SECONDS, HELD, RAN, Missed
from bot.commands.run import run_comment, with_help
from bot.commands.scan import Typed, difference, may_have_slash, names_of, off_the_loop
from bot.domain.tasks import Task, reconcile_thread, resume_threads
from bot.github.conversations import Conversation
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Comment, Pull
from bot.github.pulls import PullLookup
from bot.github.writes import LATE_WRITE_SECONDS
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Kind

# Missed comments whose jobs are queued, so that the next look at their thread adds none.
_ENQUEUED = Kind("missed-enqueued", bool, keep_days=1)

# Longer comments are read off the event loop, where one could hold up other webhooks.
_SHORT_COMMENT = 500


def command_router(declared: Sequence[Command]) -> Router:
    commands = with_help(declared)
    commands_router = Router(running.router, replies.router, unposted.router)

    @commands_router.on("issue_comment", "created", "edited")
    @commands_router.on("pull_request_review", "submitted", "edited")
    @commands_router.on("pull_request_review_comment", "created", "edited")
    async def on_comment(event: Event, ctx: RouteContext) -> list[Task]:
        comment, origin = event.comment or event.review, _origin(event)
        if not comment or not origin or comment.author.is_bot or event.actor.is_bot:
            return []
        slash = may_have_slash(comment.body)
        if slash and (config := await ctx.config()):
            slash = config.picks.slash_commands
        names = names_of(ctx.me.slug, ctx.services.mentions, slash=slash) if ctx.me else None
        if len(comment.body or "") > _SHORT_COMMENT or origin.is_edit:
            lines = await off_the_loop(lambda: difference(event, names, commands))
        else:
            lines = difference(event, names, commands)
        if not lines.added:
            return []
        # The first comment has nothing before it, and no earlier database can have seen it.
        is_first = event.issue is not None and event.issue.comments <= 1 and not origin.is_edit
        look_back = not (is_first and ctx.services.was_running_at(origin.created_at))
        return [task_for(Missed(origin, lines.added, lines.removed), look_back=look_back)]

    def task_for(comment: Missed, *, look_back: bool) -> Task:
        return run.task(
            number=comment.origin.number,
            origin=msgspec.to_builtins(comment.origin),
            lines=comment.lines,
            gone=comment.gone,
            look_back=look_back,
        ).answering(comment.origin.first_reply)

    @commands_router.job(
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
        look_back: bool = False,
    ) -> None:
        """With `look_back`, the thread's earlier commands run first, if any were missed."""
        source = msgspec.convert(origin, CommandSource)
        conversation = await reconcile.read(ctx, number) if look_back else None
        remark = conversation.remark(source.id) if conversation else None
        ran = await reconcile.ran_before(ctx, source, remark, lines, commands)
        if ctx.services.is_temporary and remark and (remark.updated_at or "") > source.updated_at:
            # A re-run brings an old event, and no record of what an edit has taken out since.
            now = await reconcile.typed_in(ctx, remark.body, commands)
            lines = [each for each in lines if (p := parse(each[1], commands)) and p.digest in now]
        missed = (
            await reconcile.missed_commands(ctx, conversation, commands, source.id)
            if conversation
            else []
        )
        earlier = [each for each in missed if each.origin.came_before(source)]
        wait = await enqueue_missed(ctx, earlier)
        parsed = filter(None, (parse(text, commands) for _, text in lines))
        if not earlier or all(line.command.may_overtake for line in parsed):
            return await run_comment(ctx, source, lines, gone, ran, commands)
        if ran.lines:
            await ctx.records.add(RAN, source.id, ran)
        again = task_for(Missed(source, list(lines), list(gone)), look_back=False)
        await ctx.enqueue(again.after(wait + 1))

    async def enqueue_missed(ctx: Context, missed: Sequence[Missed]) -> float:
        """Gives the seconds until the last of them starts."""
        # A reply that the process before this one had on its way may yet show.
        doubt = max(ctx.services.started_at + LATE_WRITE_SECONDS - ctx.now(), 0)
        wait, user = 0.0, ""
        for each in missed:
            key = f"{each.origin.id}:{each.origin.updated_at}"
            if not await ctx.records.get(_ENQUEUED, key):
                is_sure = not doubt or ctx.services.was_running_at(each.origin.created_at)
                wait = wait if is_sure else max(wait, doubt)
                # Only one person's jobs share a key, and so keep their order by themselves.
                if user not in ("", each.origin.user):
                    wait += HEAD_START_SECONDS
                user = each.origin.user
                await ctx.enqueue(task_for(each, look_back=not is_sure).after(wait))
                await ctx.records.put(_ENQUEUED, key, True)
        return wait

    @commands_router.job(
        reconcile_thread, key="reconcile:{number}", priority=Priority.COMMAND, silent=True
    )
    async def catch_up_on(ctx: Context, *, number: int) -> None:
        """Do all that a thread on GitHub calls for, whatever events have come."""
        # One that is too new for the API can have requests that only the database knows.
        conversation = await reconcile.read(ctx, number, follow_up=False) or Conversation(number)
        missed = await reconcile.missed_commands(ctx, conversation, commands)
        wait = await enqueue_missed(ctx, missed) + (HEAD_START_SECONDS if missed else 0)
        tasks = await ctx.services.router.on_reconcile.run(ctx, conversation)
        await ctx.enqueue(*(task.after(wait + (task.delay or 0)) for task in tasks))

    @commands_router.job(resume_threads, key="resume", priority=Priority.COMMAND)
    async def resume(ctx: Context) -> None:
        """Go on with what has waited for a valid config."""
        if held := await ctx.records.by_key(HELD):
            await ctx.config()
        for number in held:
            # Delayed, so that a job that holds it again comes after this record's end.
            await ctx.enqueue(catch_up_on.task(number=int(number)).after(HEAD_START_SECONDS))
            await ctx.records.put(HELD, number, None)

    @commands_router.on_sweep
    async def find_held(ctx: Context, _since: float) -> list[Task]:
        """No event tells of a change in an owner's file outside the installation."""
        return [resume.task()] if await ctx.records.all(HELD) else []

    @commands_router.on_swept_comments
    async def find_threads(ctx: Context, comments: list[Comment]) -> list[Task]:
        numbers = [c.number for c in comments if await reconcile.needs_look(ctx, c, commands)]
        return [catch_up_on.task(number=number) for number in dict.fromkeys(numbers)]

    @commands_router.on_swept_pulls
    async def find_reviews(ctx: Context, pulls: list[Pull]) -> list[Task]:
        """No list has a repository's reviews."""
        lookup = PullLookup(ctx.github, ctx.repo.full_name)
        found = await lookup.by_number((pull.number for pull in pulls), reviews=True)
        return [
            catch_up_on.task(number=number)
            for number, pull in found.items()
            if (texts := pull.review_texts) is None
            or any([await reconcile.typed_in(ctx, text, commands) for text in texts])
        ]

    return commands_router


def _origin(event: Event) -> CommandSource | None:
    thread, comment = event.issue or event.pull_request, event.comment or event.review
    if thread is None or comment is None:
        return None
    kind = "review" if event.review else "comment" if event.issue else "review-comment"
    merge = event.issue.pull_request if event.issue else event.pull_request
    return CommandSource(
        number=thread.number,
        id=f"{kind}:{comment.id}",
        user=event.actor.login,
        on_pull=event.issue is None or event.issue.pull_request is not None,
        thread_author=thread.author.login,
        is_merged=bool(merge and merge.merged_at),
        is_edit=event.action == "edited",
        created_at=comment.created_at or comment.submitted_at or "",
        updated_at=comment.updated_at or "",
    )
