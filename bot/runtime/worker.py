"""Run a stored job's handler, and tell people when it is held up or has failed."""

from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from bot.commands import replies
from bot.commands.unposted import reply_must_wait
from bot.git.errors import BranchRenamed
from bot.github.errors import RateLimited
from bot.github.events import repo_ref
from bot.github.limits import Priority
from bot.github.models import Repository
from bot.github.roles import rights_of
from bot.jobs.model import Job, Permanent, RetryAfter
from bot.logs import reason_for
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, Services
from bot.runtime.router import JobKind
from bot.runtime.turns import in_turn
from bot.store.refs import ReplyTarget
from bot.store.spending import Need, Spender

log = structlog.get_logger()

# By then about 15 s have gone by.
FAILURES_BEFORE_NOTICE = 4


@dataclass(frozen=True)
class Worker:
    services: Services

    async def run(self, job: Job) -> None:
        if job.spec.kind not in self.services.router.kinds:
            raise Permanent(f"This version of Pickwick has no job {job.spec.kind}.")
        kind = self.services.router.kinds[job.spec.kind]
        try:
            ctx = await self._context(job)
            async with in_turn(job.spec, ctx.spender):
                await _handle(ctx, kind, job)
        except InvalidConfig as error:
            # The gate's check reports the file. Only someone who waits needs to hear it again.
            if job.spec.reply_to or kind.failure_hook:
                raise
            log.info("skipped", reason=str(error))

    async def on_error(self, job: Job, error: Exception, delay: float | None) -> None:
        reply_to, reason = job.spec.reply_to, reason_for(error)
        if delay is None:
            return await self._report_failure(job, error)
        if isinstance(error, RetryAfter):
            if delay > replies.PATIENCE_SECONDS:
                await self._report_wait(job, error)
        elif reply_to and job.failures == FAILURES_BEFORE_NOTICE:
            ctx = await self._context(job)
            note = ctx.render("commands/messages:retrying", reason=reason)
            await replies.still_pending(ctx, reply_to, note)

    async def _report_wait(self, job: Job, wait: RetryAfter) -> None:
        is_reply = job.spec.kind in (replies.post.name, replies.post_notice.name)
        if is_reply and isinstance(wait, RateLimited):
            return await reply_must_wait(await self._context(job), job.spec.args["reply"], wait)
        for reply_to in wait.waiting or filter(None, [job.spec.reply_to]):
            ctx = replace(await self._context(job), priority=Priority.NOTICE)
            until = ctx.now() + wait.seconds
            if await replies.is_news(ctx, reply_to, until, even_if_answered=bool(wait.waiting)):
                with suppress(RateLimited):
                    if allowed := await _for_notice(ctx, reply_to):
                        await replies.must_wait(allowed, reply_to, reason_for(wait), until)

    async def _report_failure(self, job: Job, error: Exception) -> None:
        kind = self.services.router.kinds.get(job.spec.kind)
        if kind is None:
            return None
        ctx, reply_to = await self._context(job), job.spec.reply_to
        if kind.failure_hook:
            return await kind.failure_hook(ctx, error, job.id, **job.spec.args)
        number = job.spec.args.get("number")
        if reply_to is None and number and not kind.silent:
            reply_to = ReplyTarget(number, "", f"failure:{number}", kind.name)
        if reply_to:
            await replies.answer_failure(ctx, reply_to, error, job.id)

    async def _context(self, job: Job) -> Context:
        spec = job.spec
        priority = self.services.router.kinds[spec.kind].priority
        if spec.backlog:
            priority = min(priority, Priority.COSMETIC, key=lambda each: each.writes)
        me = await self.services.account.identity()
        spender = Spender(self.services.database, spec.repo.installation)
        return Context(
            self.services,
            spec.repo,
            me,
            priority,
            spender,
            job.delivery,
            spec.reply_to,
            spec.outsider,
        )


async def _for_notice(ctx: Context, reply_to: ReplyTarget) -> Context | None:
    """Someone whose command has not run has spent no quota, so notices have one of their own."""
    if not replies.is_first(reply_to):
        return ctx
    quota = ctx.services.budgets.quota(f"notices:{reply_to.user}")
    if await ctx.spender.wait_for(Need((quota,))):
        return None
    if not (await rights_of(ctx.github, reply_to.user)).is_outsider:
        return ctx
    return None if await ctx.spender.spend(quota) else replace(ctx, outsider=True)


async def _handle(ctx: Context, kind: JobKind[...], job: Job) -> None:
    try:
        await kind.handler(ctx, **job.spec.args)
    except BranchRenamed:
        repo = repo_ref(ctx.repo.installation, await ctx.github.get("", Repository))
        await kind.handler(replace(ctx, repo=repo, repo_may_be_old=False), **job.spec.args)
