"""`candidates`: the trunk's bug fixes that a release branch could use. On a tracker, or a clone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from bot.audit.comparison import BranchComparison
from bot.audit.findings import category_or_first
from bot.audit.undone import FromTrunk
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.pick_line import git_command, many_command
from bot.concurrency import both
from bot.config.candidates import Candidates
from bot.config.picks import Picks
from bot.domain.clones import open_clone
from bot.domain.requests import Request
from bot.domain.suggestions import LANDED, Landed, Suggestion, ready
from bot.github.limits import Priority
from bot.github.pulls import PullFacts, PullLookup
from bot.history.causes import causes
from bot.history.changes import Change
from bot.history.fixes import Fix, LaterChanges, Reason
from bot.jobs.model import Lane
from bot.markdown import one_line, plural
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker import suggestions
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.ledger import LEDGERS, Ledger, read_pulls
from bot.tracker.saved import restore, saved_picks
from bot.tracker.thread import read_thread

router = Router()

# Of the changes after the cut. The nearest to it are the likeliest to fit.
MAX_SEARCHED = 5000


async def find_candidates(
    has: FromTrunk, later: LaterChanges, rules: Candidates, labels: Mapping[Change, Sequence[str]]
) -> list[Fix]:
    def is_bug_fix(change: Change) -> Reason | None:
        if label := rules.label_among(labels.get(change, ())):
            return Reason("label", text=label)
        entry = rules.entry_for(change.title)
        return Reason("title", text=entry) if entry else None

    searched = list(later.landings)[:MAX_SEARCHED]
    bug_fixes = {change: why for change in searched if (why := is_bug_fix(change))}
    return await later.candidates(has.picks, has.descended_from, bug_fixes)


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
        tips, tags = await both(repo.branches(), repo.tags())
        comparison = BranchComparison(repo, config.trunk, tips, tags, ctx.repo.full_name)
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


class _Rules(Struct):
    """The keys that a clone's list depends on. A mistake in another is of no concern to it."""

    candidates: Candidates = Candidates()
    picks: Picks = Picks()


@dataclass(frozen=True)
class CandidateList:
    branch: str
    trunk: str
    # The trunk's changes that the branch does not descend from.
    changes: int
    found: list[Suggestion]
    # By commit, for a shell.
    commands: dict[str, str]
    # For the tracker.
    line: str


async def candidates_in_clone(directory: Path, branch: str, trunk: str | None) -> CandidateList:
    async with open_clone(directory) as clone:
        branch = clone.branch(branch)
        comparison = await BranchComparison.in_clone(clone, branch, trunk)
        rules = await clone.config(_Rules)
        has = await FromTrunk.read(comparison, branch)
        later = has.later()
        fixes = await find_candidates(has, later, rules.candidates, {})
    found = [Suggestion.of(fix, has.history) for fix in fixes]
    commands = {f.change.id: git_command("cherry-pick -x", [f.change.commit]).line for f in fixes}
    line = many_command(ready(found), Request("", category_or_first("critical", rules.picks)))
    return CandidateList(branch, comparison.trunk, len(later.landings), found, commands, line)


def as_json(listed: CandidateList) -> dict[str, object]:
    return {
        "branch": listed.branch,
        "trunk": listed.trunk,
        "changes": listed.changes,
        "candidates": [
            {
                "commit": each.change.commit,
                "number": each.change.number,
                "title": each.change.title,
                **each.facts,
                "matched": each.matched or None,
                "command": listed.commands[each.change.commit],
            }
            for each in listed.found
        ],
        "comment": f"@bot {listed.line}" if listed.line else None,
    }


def as_text(listed: CandidateList) -> str:
    outcome = plural(len(listed.found), "candidate") if listed.found else "no candidates"
    rows = [
        f"{listed.branch}: {outcome}, among {plural(listed.changes, 'later change')}"
        f" on {listed.trunk}.",
        "A clone has no labels, descriptions or rejections, so those were not read.",
    ]
    if listed.changes > MAX_SEARCHED:
        rows.append(f"After the first {MAX_SEARCHED:,}, only follow-ups were looked for.")
    for each in listed.found:
        number = f" (#{each.change.number})" if each.change.number else ""
        rows += ["", f"{each.change.commit[:10]} {each.change.title}{number}", f"  {each.in_words}"]
    if listed.line:
        rows += ["", "To pick those that apply, comment on the tracker:", f"@bot {listed.line}"]
    # Titles are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))
