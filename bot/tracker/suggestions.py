"""Follow-ups and candidates, with what GitHub and the records add to git's answer."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bot.commands import reconcile
from bot.config.picks import Picks
from bot.domain.checks import CHECKED
from bot.domain.decisions import rejected_on
from bot.domain.picks import PICKS
from bot.domain.requests import Request
from bot.domain.suggestions import FOLLOW_UPS, FOLLOW_UPS_TOLD, LANDED, Landed, Suggestion, ready
from bot.github.pulls import PullLookup
from bot.history.branch import BranchHistory
from bot.history.causes import Causes
from bot.history.fixes import Fix
from bot.runtime.context import Context
from bot.tracker.answers import line_on
from bot.tracker.dismissals import Dismissals
from bot.tracker.issues import Tracker
from bot.tracker.ledger import LEDGERS
from bot.tracker.phase import PhaseInForce, phase_of
from bot.tracker.rows import Row


async def described(ctx: Context, branch: str, history: BranchHistory) -> dict[str, Causes]:
    """What descriptions blame, by commit. The history learns the numbers that rebases hide."""
    landed, ledger = await ctx.records.by_key(LANDED), await ctx.records.get(LEDGERS, branch)
    picks = await ctx.records.all(PICKS, bucket=branch)
    sources = [each for pick in picks for source in pick.sources for each in source.on_trunk]
    known = {commit: each.number for commit, each in landed.items()}
    known |= {each.commit: each.number for each in sources if each.number}
    history.numbers |= ledger.numbers if ledger else {}
    history.numbers |= {commit: number for commit, number in known.items() if number}
    return {commit: each.causes for commit, each in landed.items()}


async def suggest(ctx: Context, history: BranchHistory, fixes: Sequence[Fix]) -> list[Suggestion]:
    """GitHub is asked once about a commit that names no pull request."""
    unnamed = [fix.change.id for fix in fixes if not history.number(fix.change)]
    unknown = [commit for commit in unnamed if not await ctx.records.get(LANDED, commit)]
    pulls = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(unknown)
    numbers = {commit: pull.number for commit, pull in pulls.items()}
    for commit in unknown:
        await ctx.records.add(LANDED, commit, Landed(numbers.get(commit)))
    history.numbers |= numbers
    return [Suggestion.of(fix, history) for fix in fixes]


async def undecided(ctx: Context, branch: str, found: Sequence[Suggestion]) -> list[Suggestion]:
    """One for each pull request."""
    if not found:
        return []
    picks = await ctx.records.all(PICKS, bucket=branch)
    by_hand = {sha for p in await ctx.records.all(CHECKED) if p.base == branch for sha in p.carries}
    rejected = await rejected_on(ctx.records, branch)
    return _one_for_each_pull(
        each
        for each in found
        if each.change.commit not in by_hand and each.change.number not in rejected
        if not each.is_decided(picks)
    )


async def not_dismissed(
    ctx: Context, tracker: Tracker, branch: str, found: Sequence[Suggestion]
) -> list[Suggestion]:
    if not any(each.cause for each in found):
        return list(found)
    # A dismissal may be older than the database.
    await reconcile.restore(ctx, tracker.issue.number)
    dismissals = await Dismissals.read(ctx, branch, tracker.version)
    return [
        each
        for each in found
        if not each.cause
        or not dismissals.of("follow-up", {each.change.commit, each.change.number or ""})
    ]


async def board_section(ctx: Context, tracker: Tracker, branch: str, rows: Sequence[Row]) -> str:
    """From the records. What an abandoned pick would have needed is left out."""
    found = await undecided(ctx, branch, await ctx.records.get(FOLLOW_UPS, branch) or [])
    had = {number for row in rows if row.delivers for number in row.sources}
    given_up = {number for row in rows for number in row.sources} - had
    found = [
        each
        for each in found
        if each.cause and each.cause.number not in given_up and each.change.number not in had
    ]
    found = await not_dismissed(ctx, tracker, branch, found)
    line = await line_for(ctx, tracker, branch, found) if found else ""
    return ctx.render("tracker/suggestions:on_board", found=found, line=line) if found else ""


def _one_for_each_pull(found: Iterable[Suggestion]) -> list[Suggestion]:
    """A rebase lands several commits. A follow-up among them speaks for all."""
    by_pull: dict[int | str, Suggestion] = {}
    for each in found:
        first = by_pull.setdefault(key := each.change.number or each.change.commit, each)
        best = first if first.cause or not each.cause else each
        by_pull[key] = replace(best, applies=first.applies and each.applies)
    return list(by_pull.values())


async def mark_told(ctx: Context, branch: str, told: Iterable[Suggestion]) -> None:
    for each in told:
        await ctx.records.put(FOLLOW_UPS_TOLD, f"{branch}:{each.change.commit}", True)


async def was_told(ctx: Context, branch: str, suggestion: Suggestion) -> bool:
    return bool(await ctx.records.get(FOLLOW_UPS_TOLD, f"{branch}:{suggestion.change.commit}"))


def admitted(rules: Picks, phase: PhaseInForce) -> Request:
    """A request for a bug fix that the phase lets in, if need be as an exception."""
    fitting = [c for c in phase.rules.categories if c in rules.categories] or rules.categories
    return phase.admitting(Request("", "critical" if "critical" in fitting else fitting[0]))


async def line_for(ctx: Context, tracker: Tracker, branch: str, found: Sequence[Suggestion]) -> str:
    """Empty if none of them applies and has a pull request."""
    request = admitted((await ctx.config()).picks, await phase_of(ctx, branch))
    return await line_on(ctx, tracker, branch, ready(found), request)
