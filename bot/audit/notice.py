"""Watch the trunk for what it undoes of a release, tell people once, and tell the board."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from bot.audit import follow_ups
from bot.audit.comparison import BranchComparison
from bot.audit.findings import Undone
from bot.audit.shown import Shown, with_fixes
from bot.audit.undone import FromTrunk
from bot.commands import reconcile
from bot.domain.checks import REVERT_WATCHES, InheritedRevert, RevertWatch, kept_on
from bot.domain.pick_pulls import recover
from bot.domain.picks import PICKS
from bot.domain.releases import branch_series, newest_lines
from bot.domain.tags import is_tag_of
from bot.domain.tasks import Task, announce_reverts, sweep_reverts, update_board
from bot.git.repo import Repo
from bot.github.events import Event
from bot.github.models import Pull
from bot.history import references
from bot.history.changes import Change
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import DAY, Kind
from bot.tracker.issues import branches_among, find_tracker, open_trackers, release_branches

router = Router(follow_ups.router)

# Beside the branches with an open tracker, these are taken to be still in use.
NEWEST_SERIES = 2
PICKED_WITHIN_SECONDS = 180 * DAY
# An older revert is no news, unless a push has just brought it.
NEWS_SECONDS = 30 * DAY
# Of a branch's reverts from before this process, only the newest. The audit has them all.
MAX_OLD_NEWS = 3
DEBOUNCE_SECONDS = 5

# A tracker that opens between two deliveries of a push must not bring a second notice.
_TOLD = Kind("revert-notice", bool, keep_days=400)


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    branch, is_trunk = event.pushed_branch, await ctx.may_be_trunk(event.pushed_branch)
    texts = (commit.message for commit in event.commits)
    if is_trunk and (event.ids_only or any(map(references.speaks_of_reverts, texts))):
        return [find_branches.task(reverts=[commit.id for commit in event.commits])]
    names = {branch} if branch_series(branch) and await ctx.may_be_release_branch(branch) else set()
    if is_trunk or not branch:
        tag, paths = event.ref.removeprefix("refs/tags/"), event.pushed_paths
        names |= {
            each.branch
            for each in await ctx.records.all(REVERT_WATCHES)
            if (each.watch.may_change(paths, ()) if branch else is_tag_of(each.branch, tag))
        }
    return [post_notice.task(branch=name, reverts=[]) for name in sorted(names)]


@router.job(sweep_reverts, key="reverts", lane=Lane.BACKGROUND, silent=True)
async def find_branches(ctx: Context, *, reverts: list[str]) -> None:
    """One job for each branch, so that a locked tracker costs no other branch its notice."""
    with suppress(InvalidConfig):
        async with ctx.git() as repo:
            in_use = await _in_use(ctx, repo)
        await ctx.enqueue(*(post_notice.task(branch=branch, reverts=reverts) for branch in in_use))


@router.job(
    announce_reverts,
    key="reverts:{branch}",
    lane=Lane.BACKGROUND,
    debounce=DEBOUNCE_SECONDS,
    silent=True,
)
async def post_notice(ctx: Context, *, branch: str, reverts: list[str]) -> None:
    """`reverts` are the trunk's new commits, if they speak of one. Only news costs an API call."""
    config = await ctx.services.configs.last_known(ctx.repo) or await ctx.config_or_error()
    if isinstance(config, InvalidConfig):
        return None
    if branch == config.trunk or not config.picks.is_release_branch(branch):
        return await ctx.records.put(REVERT_WATCHES, branch, None)
    async with ctx.git() as repo:
        comparison = await BranchComparison.on_remote(repo, config, branch, ctx.repo.full_name)
        if branch not in comparison.tips:
            return await ctx.records.put(REVERT_WATCHES, branch, None)
        has = await FromTrunk.read(comparison, branch)
        found = await has.undone(await kept_on(ctx.records, branch))
        later = await follow_ups.find(ctx, has)
        await _keep_watch(ctx, has, found)
    news: dict[tuple[str, ...], list[Undone]] = defaultdict(list)
    old: set[str] = set()
    for each in sorted(found, key=lambda each: each.status.reverts[-1].committed_at, reverse=True):
        revert = each.status.reverts[-1]
        # A merge may bring the commit that a push, or a notice of format 1, has named.
        ids = (revert.id, *revert.parents[1:])
        is_pushed = not set(ids).isdisjoint(reverts)
        is_recent = revert.committed_at.timestamp() > ctx.now() - NEWS_SECONDS
        if (is_pushed or is_recent) and not (each.status.is_restored or each.is_cleanup):
            if not is_pushed and revert.committed_at.timestamp() < int(ctx.services.started_at):
                if revert.id not in old and len(old) == MAX_OLD_NEWS:
                    continue
                old.add(revert.id)
            news[tuple(f"reverted:{branch}:{sha}" for sha in ids)].append(each)
    for subjects, findings in reversed(news.items()):
        if not any([await ctx.records.get(_TOLD, subject) for subject in subjects]):
            # A decision to keep one may be older than the database.
            picked = (
                c.number for each in findings if each.source for c in (each.change, each.source)
            )
            if await reconcile.restore(ctx, *filter(None, picked)):
                return await ctx.enqueue(post_notice.task(branch=branch, reverts=reverts))
            await _tell(ctx, subjects[0], config.trunk, branch, findings)
    recent = [each for each in later if each.landed_at > ctx.now() - NEWS_SECONDS]
    await follow_ups.announce(ctx, branch, recent)


async def _keep_watch(ctx: Context, has: FromTrunk, found: Sequence[Undone]) -> None:
    comparison, branch = has.comparison, has.name
    inherited = tuple(_for_board(each) for each in found if each.needs_fix and not each.source)
    now = RevertWatch(branch, await has.watch(), inherited)
    known = await ctx.records.get(REVERT_WATCHES, branch)
    if now == known:
        return
    tasks = (
        [update_board.task(branch=branch)]
        if inherited != (known.inherited if known else ())
        else []
    )
    await ctx.records.put(REVERT_WATCHES, branch, now)
    # A push that came during the reading found nothing to wake.
    if await comparison.repo.tip(comparison.trunk) != comparison.tips[comparison.trunk]:
        tasks.append(post_notice.task(branch=branch, reverts=[]))
    await ctx.enqueue(*tasks)


def _for_board(finding: Undone) -> InheritedRevert:
    change, revert = finding.change, finding.status.reverts[-1]
    return InheritedRevert(
        commits=tuple(commit.id for commit in change.landing),
        number=change.number,
        title=Change(change.landing[-1]).title,
        author=change.commit.author.name,
        revert=revert.id,
        reverted_at=revert.committed_at.timestamp(),
    )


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
    watched = [each.branch for each in await ctx.records.all(REVERT_WATCHES)]
    return sorted(set(releases) & {*newest, *tracked, *picked, *watched})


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
