"""`audit` on a tracker, and the notice when the trunk undoes a change that a release has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.audit.findings import BranchComparison, Missing, Undone, bot_fix, git_fix
from bot.audit.report import audit_branch
from bot.audit.unfinished import find_unfinished, milestone_pulls
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.pick_line import SuggestedFix
from bot.concurrency import both
from bot.config.picks import Picks
from bot.domain.checks import kept_on
from bot.domain.picks import PICKS, recover
from bot.domain.releases import newest_lines
from bot.domain.tasks import Task, announce_reverts
from bot.git.repo import Repo
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.github.pulls import PullLookup
from bot.history import references
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import DAY, Kind
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.issues import branches_among, find_tracker, open_trackers, release_branches
from bot.tracker.refresh import read_rows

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
    fix: SuggestedFix | None


async def with_fixes(
    ctx: Context, findings: Sequence[Undone | Missing], rules: Picks
) -> list[Shown]:
    changes = [c.id for f in findings for c in (f.change, f.source, *f.to_pick) if c]
    # A subject may name no pull request, or an issue.
    pulls = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(changes)
    numbers = {sha: pull.number for sha, pull in pulls.items()}
    shown = []
    for finding in findings:
        change, original = finding.change, finding.source or finding.change
        pull, source = (numbers.get(each.id, each.number) for each in (change, original))
        fix = bot_fix(finding, numbers, rules) or git_fix(finding)
        shown.append(Shown(finding, pull, source, fix))
    return shown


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
        rows, history = await read_rows(ctx, repo, sides, tracker, branch)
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


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    if not await ctx.may_be_trunk(event.pushed_branch):
        return []
    texts = (commit.message for commit in event.commits)
    if not (event.ids_only or any(map(references.speaks_of_reverts, texts))):
        return []
    return [find_branches.task(reverts=[commit.id for commit in event.commits])]


@router.job("audit.reverts", key="reverts", lane=Lane.GIT, silent=True)
async def find_branches(ctx: Context, *, reverts: list[str]) -> None:
    """One job for each branch, so that a locked tracker costs no other branch its notice."""
    async with ctx.git() as repo:
        in_use = await _in_use(ctx, repo)
    await ctx.enqueue(*(post_notice.task(branch=branch, reverts=reverts) for branch in in_use))


@router.job(announce_reverts, key="reverts:{branch}", lane=Lane.GIT, silent=True)
async def post_notice(ctx: Context, *, branch: str, reverts: list[str]) -> None:
    """`reverts` are the trunk's new commits that may have undone something."""
    trunk, kept = await both(ctx.trunk(), kept_on(ctx.records, branch))
    async with ctx.git() as repo:
        tips, tags = await both(repo.branches(), repo.tags())
        if branch not in tips or not reverts:
            return
        comparison = BranchComparison(repo, trunk, tips, tags, ctx.repo.full_name)
        found = await comparison.undone(branch, kept)
    news: dict[str, list[Undone]] = defaultdict(list)
    for each in found:
        revert = each.status.reverts[-1]
        # A merge may bring the commit that was named.
        if not each.status.is_restored and {revert.id, *revert.parents[1:]}.intersection(reverts):
            news[f"reverted:{branch}:{revert.id}"].append(each)
    for subject, findings in news.items():
        if not await ctx.records.get(_TOLD, subject):
            await _tell(ctx, subject, trunk, branch, findings)


async def _tell(ctx: Context, subject: str, trunk: str, branch: str, news: list[Undone]) -> None:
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
        if not shown.finding.source:
            continue
        if asked := [pick for pick in picks if shown.source in pick.numbers]:
            people.update(user for pick in asked for user in (pick.request.user, *pick.wanted_by))
        elif shown.pull and (pull := await ctx.github.find("pulls/{n}", Pull, n=shown.pull)):
            if pick := recover(pull, ctx.me):
                people.add(pick.request.user)
            elif not pull.author.is_bot:
                people.add(pull.author.login)
    return sorted(people)
