"""`audit`: look over the release of a tracker."""

from bot.commands.call import Call
from bot.commands.grammar import Command
from bot.core.context import Context
from bot.core.feature import Feature
from bot.github.limits import Priority
from bot.jobs.model import Lane
from bot.releases.audit.mends import with_mends
from bot.releases.audit.report import audit_branch
from bot.releases.audit.survey import Surveyor
from bot.releases.audit.unfinished import find_unfinished
from bot.releases.tracked import branch_for, say, say_at_length, tracker_at

feature = Feature()


async def _ask(call: Call) -> None:
    call.later(run.task(number=call.number), call.slot("audit"), "releases/audit/messages:working")


@feature.job("audit.run", key="audit:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int) -> None:
    if not (tracker := await tracker_at(ctx, number)):
        return None
    config = await ctx.config()
    async with ctx.git() as repo:
        if not (branch := await branch_for(ctx, repo, tracker)):
            return await say(ctx, "releases/tracked:no_branch", version=tracker.version)
        surveyor = Surveyor(
            repo, ctx.repo.default_branch, await repo.branches(), ctx.repo.full_name
        )
        audit = await audit_branch(surveyor, branch)
    requests, planned = await find_unfinished(ctx, audit.survey, tracker.version, config.picks)
    shown = await with_mends(ctx, audit.findings, config.picks)
    count = audit.to_mend + len(requests) + len(planned)
    headline = ctx.render("releases/audit/messages:headline", audit=audit, count=count)
    body = ctx.render(
        "releases/audit/messages:findings",
        trunk=audit.trunk,
        reverted=shown[: len(audit.reverted)],
        lacking=shown[len(audit.reverted) :],
        requests=requests,
        planned=planned,
    )
    await say_at_length(ctx, number, "audit", headline, body)


AUDIT = Command(
    "audit",
    "On a tracker: find missed reverts, fixes that a newer release lacks, and unfinished requests.",
    _ask,
    who=lambda _: "Write access",
    role="write",
    where="issue",
)
