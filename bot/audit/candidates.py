"""`candidates`: the trunk's bug fixes that a release branch could use."""

from bot.audit.candidate_list import MAX_SEARCHED, find_candidates
from bot.audit.comparison import BranchComparison
from bot.audit.undone import FromTrunk
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.domain.suggestions import LANDED, Landed, Suggestion
from bot.github.limits import Priority
from bot.github.pulls import PullFacts, PullLookup
from bot.history.causes import causes
from bot.history.changes import Change
from bot.history.fixes import LaterChanges
from bot.jobs.model import Lane
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker import suggestions
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.ledger import LEDGERS, Ledger, read_pulls
from bot.tracker.saved import restore, saved_picks
from bot.tracker.thread import read_thread

router = Router()


async def _ask(call: CommandContext) -> None:
    task = run.task(number=call.number)
    call.later(task, call.reply_to("candidates"), "tracker/suggestions:working")


@router.job("candidates.run", key="candidates:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int) -> None:
    if not (tracker := await tracker_at(ctx, number)):
        return None
    config = await ctx.config()
    async with ctx.git() as repo:
        if not (branch := await branch_for(ctx, repo, tracker)):
            return await say(ctx, "tracker/messages:no_branch", version=tracker.version)
        comparison = await BranchComparison.on_remote(repo, config, branch, ctx.repo.full_name)
        has = await FromTrunk.read(comparison, branch)
        later = has.later(await suggestions.described(ctx, branch, has.history))
        pulls = await _pulls_of(ctx, later)
        labels = {change: pull.label_names for change, pull in pulls.items()}
        fixes = await find_candidates(has, later, config.candidates, labels)
    # Before the board has been read again, only GitHub knows what was asked for or rejected.
    if await ctx.records.get(LEDGERS, branch) is None:
        await read_pulls(ctx, branch, ledger := Ledger())
        saved = saved_picks(branch, (await read_thread(ctx, number)).board(branch))
        await restore(ctx, saved, ledger.pulls.values())
    found = [Suggestion.of(fix, has.history) for fix in fixes]
    found = await suggestions.undecided(ctx, branch, found)
    found = await suggestions.not_dismissed(ctx, tracker, branch, found)
    headline = ctx.render(
        "tracker/suggestions:headline",
        branch=branch,
        trunk=config.trunk,
        found=found,
        count=len(later.landings),
        most=MAX_SEARCHED,
    )
    line = await suggestions.line_for(ctx, tracker, branch, found)
    body = ctx.render("tracker/suggestions:candidates", found=found, line=line)
    await say_at_length(ctx, number, "candidates", headline, body)


async def _pulls_of(ctx: Context, later: LaterChanges) -> dict[Change, PullFacts]:
    """Their numbers and descriptions go to `later`, and are kept for the board."""
    lookup, history = PullLookup(ctx.github, ctx.repo.full_name), later.history
    changes = list(later.landings)[:MAX_SEARCHED]
    claimed = {c.id: [number] if (number := history.number(c)) else [] for c in changes}
    pulls = await lookup.of_landings(claimed, body=True)
    found = {change: pulls[change.id][0] for change in changes if pulls[change.id]}
    for change, pull in found.items():
        history.numbers[change.id] = pull.number
        named = causes(f"{pull.title}\n\n{pull.body}", lookup.repository)
        if named and named != later.described.get(change.id):
            later.described[change.id] = named
            await ctx.records.put(LANDED, change.id, Landed(pull.number, named))
    return found


CANDIDATES = Command(
    "candidates",
    "On a tracker: list the bug fixes on the trunk that the release may need.",
    _ask,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
)
