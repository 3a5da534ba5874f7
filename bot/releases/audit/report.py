"""The part of an audit that needs only git, and its forms for a terminal and for programs."""

from dataclasses import dataclass

from bot.config.picks import Picks
from bot.core.markdown import one_line, plural
from bot.releases.audit.findings import Lacking, Reverted, bot_mend, git_mend
from bot.releases.audit.lacking import find_lacking
from bot.releases.audit.reverted import find_reverted
from bot.releases.audit.survey import Survey, Surveyor
from bot.releases.changes import Change


@dataclass(frozen=True)
class Audit:
    trunk: str
    survey: Survey
    reverted: list[Reverted]
    lacking: list[Lacking]

    @property
    def findings(self) -> list[Reverted | Lacking]:
        return [*self.reverted, *self.lacking]

    @property
    def to_mend(self) -> int:
        return sum(bool(finding.to_pick) for finding in self.findings)

    @property
    def commits(self) -> int:
        return len({change.commit.id for change in self.survey.own})

    @property
    def matched(self) -> int:
        return len({change.commit.id for change in self.survey.own if change.source})


async def audit_branch(surveyor: Surveyor, branch: str) -> Audit:
    survey = await surveyor.survey(branch)
    reverted = await find_reverted(surveyor, survey)
    return Audit(surveyor.trunk, survey, reverted, await find_lacking(surveyor, survey))


def as_json(audit: Audit) -> dict[str, object]:
    sources: dict[str, list[str]] = {}
    for change in audit.survey.own:
        if change.source:
            sources.setdefault(change.commit.id, []).append(change.source.commit.id)
    commits = {
        change.commit.id: {
            "commit": change.commit.id,
            "subject": change.commit.subject,
            "author": change.commit.author.name,
            "sources": sources.get(change.commit.id, []),
            "matched_by": change.evidence,
        }
        for change in audit.survey.own
    }
    return {
        "branch": audit.survey.name,
        "trunk": audit.trunk,
        "findings": [_finding_json(finding) for finding in audit.findings],
        "commits": list(commits.values()),
    }


def _finding_json(finding: Reverted | Lacking) -> dict[str, object]:
    change, shell, comment = finding.change, git_mend(finding), bot_mend(finding, {}, Picks())
    particular: dict[str, object]
    if isinstance(finding, Reverted):
        reland = finding.reland and finding.reland.commit.id
        particular = {"kind": "reverted", "revert": finding.revert.commit.id, "reland": reland}
    else:
        particular = {"kind": "lacking", "older": finding.older}
    return particular | {
        "branch": finding.branch,
        "commit": change.commit.id,
        "subject": change.commit.subject,
        "source": change.source and change.source.commit.id,
        "command": shell and shell.line,
        "comment": comment and {"pull": comment.pull, "body": f"@bot {comment.line}"},
    }


def as_text(audit: Audit) -> str:
    outcome = f"{plural(audit.to_mend, 'finding')} to mend" if audit.to_mend else "nothing to mend"
    rows = [
        f"{audit.survey.name}: {outcome}.",
        f"Of its {plural(audit.commits, 'commit')} since the cut, "
        f"{audit.matched:,} can be traced to {audit.trunk}.",
    ]
    for finding in audit.findings:
        rows += ["", *_finding_rows(finding, audit.trunk)]
        if shell := git_mend(finding):
            rows.append(f"  On {finding.branch}, run: {shell.line}")
        if comment := bot_mend(finding, {}, Picks()):
            rows.append(f"  Or comment on #{comment.pull}: @bot {comment.line}")
    # Subjects are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))


def _finding_rows(finding: Reverted | Lacking, trunk: str) -> list[str]:
    change = finding.change
    source = [f"  Picked from {_name(change.source)}"] if change.source else []
    if isinstance(finding, Lacking):
        heading = f"In {finding.older} but not in {finding.branch}: {_name(change)}"
        return [heading, *(source or [f"  It has no source on {trunk}, which may need it too."])]
    again = "It has not landed again."
    if finding.reland:
        how = "unchanged, so there is nothing to mend" if finding.is_settled else "with changes"
        again = f"It landed again {how}: {_name(finding.reland)}"
    return [
        f"Reverted on {trunk}: {_name(change)}",
        *(source or ["  It landed before the cut."]),
        f"  Reverted by {_name(finding.revert)}",
        f"  {again}",
    ]


def _name(change: Change) -> str:
    return f"{change.commit.id[:10]} {change.commit.subject}"
