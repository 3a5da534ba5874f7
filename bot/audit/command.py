"""`audit` on a tracker, and the notice when the trunk undoes a change that a release has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.audit.findings import Missing, SuggestedFix, Undone, bot_fix, find_reverted, git_fix
from bot.audit.report import audit_branch
from bot.audit.survey import BranchComparison
from bot.audit.unfinished import find_unfinished
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.config.picks import Picks
from bot.domain.picks import PICKS, recover
from bot.domain.releases import newest_lines
from bot.domain.tasks import Task
from bot.git import messages
from bot.git.repo import Repo
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.github.pulls import PullLookup
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import DAY, Kind
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.issues import branches_among, find_tracker, open_trackers, release_branches

router = Router()

# Beside the branches with an open tracker, these are taken to be still in use.
NEWEST_SERIES = 2
PICKED_WITHIN_SECONDS = 180 * DAY

# A tracker that opens between two deliveries of a push must not bring a second notice.
_TOLD = Kind("revert-notice", bool, keep_days=400)


@dataclass(frozen=True)
class Shown:
    finding: Undone | Missing
    # The pull requests of the branch's commit and of its original.
    pull: int | None
    source: int | None
    mend: SuggestedFix | None


async def with_fixes(
    ctx: Context, findings: Sequence[Undone | Missing], rules: Picks
) -> list[Shown]:
    changes = [c for f in findings for c in (f.change, f.change.original, *f.to_pick)]
    # A subject may name no pull request, or an issue.
    pulls = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(c.commit.id for c in changes)
    numbers = {sha: pull.number for sha, pull in pulls.items()}
    return [
        Shown(
            finding,
            numbers.get(finding.change.commit.id, finding.change.number),
            numbers.get(finding.change.original.commit.id, finding.change.original.number),
            bot_fix(finding, numbers, rules) or git_fix(finding),
        )
        for finding in findings
    ]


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
        surveyor = BranchComparison(repo, config.trunk, await repo.branches(), ctx.repo.full_name)
        audit = await audit_branch(surveyor, branch)
    requests, planned = await find_unfinished(ctx, audit.survey, tracker.version, config.picks)
    shown = await with_fixes(ctx, audit.findings, config.picks)
    count = audit.to_fix + len(requests) + len(planned)
    headline = ctx.render("audit/messages:headline", audit=audit, count=count)
    body = ctx.render(
        "audit/messages:findings",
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


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    if not await ctx.may_be_trunk(event.pushed_branch):
        return []
    reverts = [c.id for c in event.commits if messages.revert_claim(c.message, ctx.repo.full_name)]
    return [find_branches.task(reverts=reverts)] if reverts else []


@router.job("audit.reverts", key="reverts", lane=Lane.GIT, silent=True)
async def find_branches(ctx: Context, *, reverts: list[str]) -> None:
    """One job for each branch, so that a locked tracker costs no other branch its notice."""
    async with ctx.git() as repo:
        in_use = await _in_use(ctx, repo)
    await ctx.enqueue(*(post_notice.task(branch=branch, reverts=reverts) for branch in in_use))


@router.job("audit.notice", key="reverts:{branch}", lane=Lane.GIT, silent=True)
async def post_notice(ctx: Context, *, branch: str, reverts: list[str]) -> None:
    subject = f"reverted:{branch}:{reverts[0]}"
    if await ctx.records.get(_TOLD, subject):
        return
    trunk = await ctx.trunk()
    async with ctx.git() as repo:
        tips = await repo.branches()
        if branch not in tips:
            return
        surveyor = BranchComparison(repo, trunk, tips, ctx.repo.full_name)
        found = await find_reverted(surveyor, await surveyor.survey(branch))
    news = [each for each in found if each.revert.commit.id in reverts and each.to_pick]
    if not news:
        return
    tracker = await find_tracker(ctx, branch)
    threads: dict[int, list[Shown]] = defaultdict(list)
    for shown in await with_fixes(ctx, news, (await ctx.config()).picks):
        if number := tracker.issue.number if tracker else shown.source or shown.pull:
            threads[number].append(shown)
    for number, items in threads.items():
        people = await _requesters(ctx, branch, items)
        text = ctx.render(
            "audit/messages:notice", trunk=trunk, branch=branch, items=items, people=people
        )
        await ctx.comments.put(number, subject, text, once=True)
    await ctx.records.put(_TOLD, subject, True)


async def _in_use(ctx: Context, repo: Repo) -> list[str]:
    releases = await release_branches(repo, await ctx.config())
    newest = newest_lines(releases, NEWEST_SERIES)
    trackers = await open_trackers(ctx)
    tracked = [name for each in trackers for name in branches_among(ctx, releases, each)[:1]]
    since = ctx.now() - PICKED_WITHIN_SECONDS
    picked = [pick.target for pick in await ctx.records.all(PICKS) if pick.requested_at > since]
    return sorted(set(releases) & {*newest, *tracked, *picked})


async def _requesters(ctx: Context, branch: str, items: Iterable[Shown]) -> list[str]:
    """Who asked the bot for each pick, or opened it by hand. Nobody asks for what is inherited."""
    picks = [pick for pick in await ctx.records.all(PICKS, bucket=branch) if pick.state == "merged"]
    people: set[str] = set()
    for shown in items:
        if not shown.finding.change.source:
            continue
        if asked := [pick for pick in picks if shown.source in pick.numbers]:
            people.update(user for pick in asked for user in (pick.request.user, *pick.wanted_by))
        elif shown.pull and (pull := await ctx.github.find("pulls/{n}", Pull, n=shown.pull)):
            if pick := recover(pull, ctx.me):
                people.add(pick.request.user)
            elif not pull.author.is_bot:
                people.add(pull.author.login)
    return sorted(people)
