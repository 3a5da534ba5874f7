"""Saying, unasked and once, that the trunk has reverted a change that a release has."""

from collections import defaultdict
from collections.abc import Iterable

from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.pick_pulls import recover
from bot.core.task import Task
from bot.core.trackers import find_tracker, open_trackers
from bot.core.versions import branch_series
from bot.git import Repo, messages
from bot.github.events import Event
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.releases.audit.mends import Shown, with_mends
from bot.releases.audit.reverted import find_reverted
from bot.releases.audit.survey import Surveyor
from bot.releases.tracker.branches import branches_among, release_branches
from bot.store.picks import PICKS
from bot.store.records import DAY, Kind

feature = Feature()

# Beside the branches with an open tracker, these are taken to be still in use.
NEWEST_SERIES = 2
PICKED_WITHIN_SECONDS = 180 * DAY

# A tracker that opens between two deliveries of a push must not bring a second notice.
_TOLD = Kind("revert-notice", bool, keep_days=400)


@feature.on("push")
async def on_push(event: Event, intake: Intake) -> list[Task]:
    if event.pushed_branch != intake.repo.default_branch:
        return []
    reverts = [
        c.id for c in event.commits if messages.revert_claim(c.message, intake.repo.full_name)
    ]
    return [look.task(reverts=reverts)] if reverts else []


@feature.job("audit.reverts", key="reverts", lane=Lane.GIT, silent=True)
async def look(ctx: Context, *, reverts: list[str]) -> None:
    """One job for each branch, so that a locked tracker costs no other branch its notice."""
    async with ctx.git() as repo:
        in_use = await _in_use(ctx, repo)
    await ctx.enqueue(*(tell.task(branch=branch, reverts=reverts) for branch in in_use))


@feature.job("audit.notice", key="reverts:{branch}", lane=Lane.GIT, silent=True)
async def tell(ctx: Context, *, branch: str, reverts: list[str]) -> None:
    subject = f"reverted:{branch}:{reverts[0]}"
    if await ctx.records.get(_TOLD, subject):
        return
    trunk = ctx.repo.default_branch
    async with ctx.git() as repo:
        tips = await repo.branches()
        if branch not in tips:
            return
        surveyor = Surveyor(repo, trunk, tips, ctx.repo.full_name)
        found = await find_reverted(surveyor, await surveyor.survey(branch))
    news = [each for each in found if each.revert.commit.id in reverts and each.to_pick]
    if not news:
        return
    tracker = await find_tracker(ctx, branch)
    threads: dict[int, list[Shown]] = defaultdict(list)
    for shown in await with_mends(ctx, news, (await ctx.config()).picks):
        if number := tracker.issue.number if tracker else shown.source or shown.pull:
            threads[number].append(shown)
    for number, items in threads.items():
        people = await _requesters(ctx, branch, items)
        text = ctx.render(
            "releases/audit/messages:notice", trunk=trunk, branch=branch, items=items, people=people
        )
        await ctx.comments.put(number, subject, text, once=True)
    await ctx.records.put(_TOLD, subject, True)


async def _in_use(ctx: Context, repo: Repo) -> list[str]:
    releases = await release_branches(ctx, repo, await ctx.config())
    plainest = {branch_series(name): name for name in sorted(releases, key=len, reverse=True)}
    newest = [plainest[series] for series in sorted(plainest)[-NEWEST_SERIES:]]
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
