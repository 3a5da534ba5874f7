"""`audit` on a tracker."""

from bot.audit.comparison import BranchComparison
from bot.audit.report import audit_branch
from bot.audit.shown import with_fixes
from bot.audit.unfinished import find_unfinished, milestone_pulls
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.concurrency import both
from bot.domain.checks import kept_on
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.refresh import read_rows

router = Router()


async def _ask(call: CommandContext) -> None:
    call.later(run.task(number=call.number), call.reply_to("audit"), "audit/messages:working")


@router.job("audit.run", key="audit:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int) -> None:
    if not (tracker := await tracker_at(ctx, number)):
        return None
    config = await ctx.config()
    async with ctx.git() as repo:
        if not (branch := await branch_for(ctx, repo, tracker)):
            return await say(ctx, "tracker/messages:no_branch", version=tracker.version)
        tips, tags = await both(repo.branches(), repo.tags())
        sides = await repo.divergence(tips[config.trunk], tips[branch], branch)
        rows, history = await read_rows(ctx, repo, sides, tracker.version, branch)
        comparison = BranchComparison(
            repo, config.trunk, tips, tags, ctx.repo.full_name, {branch: history}
        )
        audit = await audit_branch(comparison, branch, await kept_on(ctx.records, branch))
        releases = list(filter(config.picks.is_release_branch, tips))
        milestone = await milestone_pulls(ctx, tracker.version, branch, releases)
        requests, planned = await find_unfinished(ctx, branch, rows, history, milestone)
    shown = await with_fixes(ctx, audit.findings, config.picks)
    count = audit.to_fix + len(requests) + len(planned)
    headline = ctx.render("audit/messages:headline", audit=audit, count=count)
    body = ctx.render(
        "audit/messages:findings",
        trunk=audit.trunk,
        undone=shown[: len(audit.undone)],
        missing=shown[len(audit.undone) :],
        requests=requests,
        planned=planned,
    )
    await say_at_length(ctx, number, "audit", headline, body)


AUDIT = Command(
    "audit",
    "On a tracker: find missed reverts, fixes that an upgrade loses, and unfinished requests.",
    _ask,
    who=lambda _: "Write access",
    role="write",
    where="issue",
)
