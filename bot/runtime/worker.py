"""Run a stored job's handler, and tell people when it is held up or has failed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import structlog

from bot.commands import replies
from bot.github.errors import RateLimited
from bot.github.limits import Priority
from bot.github.roles import rights_of
from bot.jobs.model import Job, Permanent, RetryAfter
from bot.logs import reason_for
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, Services
from bot.store.refs import ReplyTarget

log = structlog.get_logger()

LONG_WAIT_SECONDS = 20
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
            await kind.handler(await self._context(job), **job.spec.args)
        except InvalidConfig as error:
            # The gate's check reports the file. Only someone who waits needs to hear it again.
            if job.spec.reply_to or kind.failure_hook:
                raise
            log.info("skipped", reason=str(error))

    async def on_error(self, job: Job, error: Exception, delay: float | None) -> None:
        reply_to, reason = job.spec.reply_to, reason_for(error)
        if delay is None:
            return await self._report_failure(job, error)
        if reply_to is None:
            return None
        if isinstance(error, RateLimited) and delay > LONG_WAIT_SECONDS:
            with suppress(RateLimited):
                await self._report_wait(job, reply_to, reason, delay)
        elif not isinstance(error, RetryAfter) and job.failures == FAILURES_BEFORE_NOTICE:
            ctx = await self._context(job)
            note = ctx.render("commands/messages:retrying", reason=reason)
            await replies.still_pending(ctx, reply_to, note)

    async def _report_wait(
        self, job: Job, reply_to: ReplyTarget, reason: str, delay: float
    ) -> None:
        """The notice comes out of the reserve that such a wait leaves, so it takes quota."""
        ctx = replace(await self._context(job), priority=Priority.REPLY, outsider=False)
        if not await ctx.spend_quota(reply_to.user):
            rights = await rights_of(ctx.github, reply_to.user)
            until = datetime.now(UTC) + timedelta(seconds=delay + 59)
            note = ctx.render("commands/messages:waiting", reason=reason, until=until)
            await replies.still_pending(replace(ctx, outsider=rights.is_outsider), reply_to, note)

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
        me = await self.services.account.identity()
        return Context(
            self.services, spec.repo, me, priority, job.delivery, spec.reply_to, spec.outsider
        )
