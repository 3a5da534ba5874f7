"""The candidates that git alone can find, and their forms for a terminal and for programs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from bot.audit.comparison import BranchComparison
from bot.audit.findings import category_or_first
from bot.audit.undone import FromTrunk
from bot.commands.pick_line import git_command, many_command
from bot.config.candidates import Candidates
from bot.config.picks import Picks
from bot.domain.clones import open_clone
from bot.domain.requests import Request
from bot.domain.suggestions import Suggestion, ready
from bot.history.changes import Change
from bot.history.fixes import Fix, LaterChanges, Reason
from bot.markdown import one_line, plural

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
