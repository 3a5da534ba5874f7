"""A finding as a comment shows it: with its pull requests, and the command that fixes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.audit.advice import asking
from bot.audit.findings import Finding, bot_fix, git_fix, names_of
from bot.commands.pick_line import SuggestedFix
from bot.config.picks import Picks
from bot.domain.findings import Name
from bot.github.pulls import PullLookup
from bot.runtime.context import Context


@dataclass(frozen=True)
class Shown:
    finding: Finding
    # The pull requests of the branch's commit and of its original.
    pull: int | None
    source: int | None
    fix: SuggestedFix | None

    @property
    def kind(self) -> str:
        return self.finding.kind

    @property
    def needs_fix(self) -> bool:
        return self.finding.needs_fix

    @property
    def names(self) -> set[Name]:
        return {*names_of(self.finding), *filter(None, (self.pull, self.source))}

    @property
    def title(self) -> str:
        return (self.finding.source or self.finding.change).title

    @property
    def ref(self) -> str:
        commit = (self.finding.source or self.finding.change).id
        return f"#{self.source}" if self.source else commit[:10]


async def with_fixes(ctx: Context, findings: Sequence[Finding], rules: Picks) -> list[Shown]:
    changes = [c.id for f in findings for c in (f.change, f.source, *f.to_pick) if c]
    # A subject may name no pull request, or an issue.
    pulls = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(changes, body=True)
    descriptions = {pull.number: pull.body for pull in pulls.values()}
    numbers = {sha: pull.number for sha, pull in pulls.items()}
    shown = []
    for finding in findings:
        change, original = finding.change, finding.source or finding.change
        pull, source = (numbers.get(each.id, each.number) for each in (change, original))
        fix = bot_fix(finding, numbers, rules) or git_fix(finding)
        if fix and fix.pull and fix.request:
            fix = await asking(
                ctx, fix.request, fix.target, fix.pull, descriptions.get(fix.pull, "")
            )
        shown.append(Shown(finding, pull, source, fix))
    return shown
