"""Findings as the bot shows them: with pull requests for commits, and its own commands."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.config.picks import Picks
from bot.core.context import Context
from bot.releases.audit.findings import Lacking, Mend, Reverted, bot_mend, git_mend
from bot.releases.pull_facts import PullLookup


@dataclass(frozen=True)
class Shown:
    finding: Reverted | Lacking
    # The pull requests of the branch's commit and of its original.
    pull: int | None
    source: int | None
    mend: Mend | None


async def with_mends(
    ctx: Context, findings: Sequence[Reverted | Lacking], rules: Picks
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
            bot_mend(finding, numbers, rules) or git_mend(finding),
        )
        for finding in findings
    ]
