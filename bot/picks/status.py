"""`status`: which release has this PR, or the fix for this issue?"""

from dataclasses import dataclass

from bot.commands import reconcile
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.concurrency import both
from bot.domain.checks import CHECKED
from bot.domain.pick_pulls import recover
from bot.domain.picks import PICKS, Pick
from bot.domain.releases import newest_first, newest_lines
from bot.git.commit import by_id
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.github.pulls import pulls_closing
from bot.history.landing import Ambiguous, NotLanded
from bot.history.sources import Landing, SourceFinder
from bot.jobs.model import Lane
from bot.picks.planning import closing_commit, project_of, pull_request_info
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker.answers import say
from bot.tracker.status import OnBranch, Status, recent_branches, status_of

router = Router()

MAX_FIXES = 3


@dataclass(frozen=True)
class _Answer:
    """For one PR, or one commit that closed the issue."""

    number: int | None
    # None if it has not landed, or if its landing is in doubt.
    status: Status | None
    is_in_doubt: bool
    branches: list[OnBranch]
    # By branch: what was asked of the bot, and a person's open PR that has the change.
    picks: dict[str, Pick]
    by_hand: dict[str, int]


async def _ask(call: CommandContext) -> None:
    task = run.task(number=call.number, on_pull=call.origin.on_pull)
    call.later(task, call.reply_to("status"), "picks/status:looking")


@router.job("status.run", key="status:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int, on_pull: bool) -> None:
    config = await ctx.config()
    sources = [await _source_of(ctx, number)] if on_pull else await _fixes_of(ctx, number)
    if not sources:
        return await say(ctx, "picks/status:no_fix")
    await reconcile.restore(ctx, *(each.number for each in sources if isinstance(each, Pull)))
    project = await project_of(ctx, config.picks, config.trunk)
    async with ctx.git() as repo:
        tips, tags = await both(repo.branches(*config.branch_prefixes), repo.tags())
        finder = SourceFinder(repo, project, tips)
        answers = [await _answer(ctx, finder, source, tags) for source in sources]
    # A fix that was given up, and that nobody has asked for, says nothing.
    given_up = {each.number for each in sources if isinstance(each, Pull) and not each.is_open}
    telling = [a for a in answers if a.status or a.is_in_doubt or a.number not in given_up]
    releases = list(filter(config.picks.is_release_branch, tips))
    await say(
        ctx,
        "picks/status:status",
        answers=telling or answers,
        asked_on=number,
        trunk=config.trunk,
        has_older=len(recent_branches(releases)) < len(newest_lines(releases, len(releases)))
        or any(each.status and each.status.left_out for each in answers),
    )


async def _source_of(ctx: Context, number: int) -> Pull:
    pull = await ctx.pull(number)
    if pick := recover(pull, ctx.me):
        return await ctx.pull(pick.source)
    # A person's pick that has merged leads to its original by itself.
    checked = await ctx.records.get(CHECKED, number)
    return await ctx.pull(checked.numbers[-1]) if checked and checked.numbers else pull


async def _fixes_of(ctx: Context, issue: int) -> list[Pull | str]:
    """The newest PRs that close it or were picked for it, or else the commit that closed it."""
    repository, picks = ctx.repo.full_name, await ctx.records.all(PICKS)
    numbers = {pick.source for pick in picks if issue in pick.request.issues(repository)}
    linked = await pulls_closing(ctx.github, repository, issue)
    # Anyone can open a PR that says so, and must not crowd out the one that has merged.
    numbers = {*numbers, *linked}
    ranked = sorted(numbers, key=lambda n: (linked.get(n, True), n))[-MAX_FIXES:]
    found: list[Pull | str] = [await ctx.pull(number) for number in sorted(ranked)]
    return found or list(filter(None, [await closing_commit(ctx.github, issue)]))


async def _answer(
    ctx: Context, finder: SourceFinder, source: Pull | str, tags: dict[str, str]
) -> _Answer:
    if isinstance(source, str):
        found = await finder.landing(source)
    elif source.is_open:
        found = NotLanded(source.number)
    else:
        found = await finder.landing(await pull_request_info(ctx, source))
    number = source.number if isinstance(source, Pull) else None
    everyone = await ctx.records.all(PICKS)
    # Its own request says more than another's that carries it, unless that one is open.
    related = sorted(
        (pick for pick in everyone if number in (pick.source, *pick.numbers)),
        key=lambda pick: (pick.state == "open", pick.source == number),
    )
    picks = {pick.target: pick for pick in related}
    releases = list(filter(finder.project.is_release_branch, finder.tips))
    if not isinstance(found, Landing):
        asked = [OnBranch(name, "missing") for name in newest_first(picks)]
        return _Answer(number, None, isinstance(found, Ambiguous), asked, picks, {})
    status = await status_of(finder, found, recent_branches(releases, picks), tags)
    commits = by_id(status.landing.parts)
    by_hand = {
        each.base: each.number
        for each in await ctx.records.all(CHECKED)
        if commits.keys() & set(each.carries)
    }
    return _Answer(status.landing.number or number, status, False, status.branches, picks, by_hand)


STATUS = Command(
    "status",
    "Say which release branches and tags have this PR, or the fix for this issue.",
    _ask,
)
