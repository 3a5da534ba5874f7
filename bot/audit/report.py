"""The part of an audit that needs only git, and its forms for a terminal and for programs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.audit.comparison import BranchComparison
from bot.audit.findings import (
    Finding,
    FollowUp,
    Missing,
    Undone,
    bot_fix,
    git_fix,
    names_of,
)
from bot.audit.missing import find_missing
from bot.audit.undone import FromTrunk
from bot.config.audit import AuditOnly
from bot.config.picks import Picks
from bot.domain.clones import open_clone
from bot.domain.findings import is_called
from bot.domain.suggestions import Suggestion
from bot.git.commit import Commit
from bot.history.branch import BranchHistory
from bot.history.causes import Causes
from bot.history.changes import Change
from bot.markdown import one_line, plural


@dataclass(frozen=True)
class Audit:
    branch: str
    trunk: str
    history: BranchHistory
    commits: list[Change]
    undone: list[Undone]
    missing: list[Missing]
    follow_ups: list[FollowUp]
    # From the config, the reason for each name.
    dismissals: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def findings(self) -> list[Finding]:
        return [*self.undone, *self.missing, *self.follow_ups]

    @property
    def to_fix(self) -> int:
        return sum(each.needs_fix and not self.dismissal(each) for each in self.findings)

    def dismissal(self, finding: Finding) -> str | None:
        names = names_of(finding)
        return next((why for name, why in self.dismissals.items() if is_called(name, names)), None)

    @property
    def matched(self) -> int:
        return sum(change in self.history.origins for change in self.commits)


async def audit_branch(
    comparison: BranchComparison,
    branch: str,
    kept: Collection[tuple[str, str]] = (),
    described: Mapping[str, Causes] | None = None,
) -> Audit:
    history = await comparison.history(branch)
    commits = await comparison.own_commits(branch)
    await history.trace(commits)
    has = await FromTrunk.read(comparison, branch)
    undone, missing = await has.undone(kept), await find_missing(comparison, branch)
    advised = {c for each in undone + missing if each.branch == branch for c in each.to_pick}
    follow_ups = [
        FollowUp(branch, fix, Suggestion.of(fix, history))
        for fix in await has.follow_ups(described)
        if fix.change.commit not in advised
    ]
    return Audit(branch, comparison.trunk, history, commits, undone, missing, follow_ups)


def as_json(audit: Audit) -> dict[str, object]:
    origins = audit.history.origins
    return {
        "branch": audit.branch,
        "trunk": audit.trunk,
        "findings": [
            _finding_json(each) | {"dismissed": audit.dismissal(each)} for each in audit.findings
        ],
        "commits": [
            {
                "commit": change.id,
                "subject": change.commit.subject,
                "author": change.commit.author.name,
                "sources": [source.id for source in audit.history.sources(change)],
                "matched_by": origins[change].evidence if change in origins else None,
            }
            for change in audit.commits
        ],
    }


def _finding_json(finding: Finding) -> dict[str, object]:
    change, shell, comment = finding.change, git_fix(finding), bot_fix(finding, {}, Picks())
    particular: dict[str, object]
    if isinstance(finding, Undone):
        particular = {
            "kind": "reverted",
            "revert": finding.status.reverts[-1].id,
            "reland": next((commit.id for commit in reversed(finding.status.relands)), None),
            "shipped_in": finding.shipped_in,
        }
    elif isinstance(finding, FollowUp):
        particular = {"kind": "follow-up", **finding.suggestion.facts}
    else:
        particular = {"kind": "lacking", "older": finding.older}
    return particular | {
        "branch": finding.branch,
        "commit": change.id,
        "subject": change.commit.subject,
        "source": finding.source and finding.source.id,
        "command": shell and shell.line,
        "comment": comment and {"pull": comment.pull, "body": f"@bot {comment.line}"},
    }


def as_text(audit: Audit) -> str:
    outcome = f"{plural(audit.to_fix, 'finding')} to fix" if audit.to_fix else "nothing to fix"
    rows = [
        f"{audit.branch}: {outcome}.",
        f"Of its {plural(len(audit.commits), 'commit')} since the cut, "
        f"{audit.matched:,} can be traced to {audit.trunk}.",
    ]
    for finding in audit.findings:
        rows += ["", *_finding_rows(finding, audit.trunk)]
        if reason := audit.dismissal(finding):
            rows.append(f"  Dismissed: {reason}")
            continue
        if shell := git_fix(finding):
            rows.append(f"  On {finding.branch}, run: {shell.line}")
        if comment := bot_fix(finding, {}, Picks()):
            rows.append(f"  Or comment on #{comment.pull}: @bot {comment.line}")
    # Subjects are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))


def _finding_rows(finding: Finding, trunk: str) -> list[str]:
    name = _name(finding.change.commit)
    if isinstance(finding, FollowUp):
        return [f"A follow-up on {trunk}: {name}", f"  {finding.suggestion.in_words}"]
    source = [f"  Picked from {_name(finding.source.commit)}"] if finding.source else []
    source = ["  It was made on the branch."] if finding.source is finding.change else source
    if isinstance(finding, Missing):
        heading = f"In {finding.older} but not in {finding.branch}: {name}"
        return [heading, *(source or [f"  It has no source on {trunk}, which may need it too."])]
    status, again = finding.status, "It has not landed again."
    if status.relands:
        how = "unchanged, so there is nothing to fix" if status.is_restored else "with changes"
        again = f"It landed again {how}: {_name(status.relands[-1])}"
    rows = [
        f"Reverted on {trunk}: {name}",
        *(source or ["  It landed before the cut."]),
        *(f"  Reverted by {_name(revert)}" for revert in status.reverts),
        f"  {again}",
    ]
    if finding.shipped_in and not status.is_restored:
        rows.append(f"  {finding.shipped_in} has it, so people may rely on it. No fix is advised.")
    elif finding.is_cleanup and not status.is_restored:
        rows.append("  That commit removes much else, and may be a cleanup. No fix is advised.")
    elif finding.needs_fix and not (finding.to_pick or finding.to_revert):
        rows.append(
            "  That commit reverts only a part of it, among other work. Undo that part by hand."
        )
    return rows


def _name(commit: Commit) -> str:
    return f"{commit.id[:10]} {commit.subject}"


async def audit_clone(directory: Path, branch: str, trunk: str | None) -> Audit:
    async with open_clone(directory) as clone:
        branch = clone.branch(branch)
        audit = await audit_branch(await BranchComparison.in_clone(clone, branch, trunk), branch)
        # With --trunk, a broken config stops only an audit that has something to dismiss.
        rules = await clone.config(AuditOnly) if audit.to_fix else AuditOnly()
        return replace(audit, dismissals=rules.audit.dismissed.get(branch, {}))
