"""The part of an audit that needs only git, and its forms for a terminal and for programs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bot.audit.findings import Missing, Undone, bot_fix, find_missing, find_reverted, git_fix
from bot.audit.survey import BranchComparison, Survey
from bot.config.model import CONFIG_PATH, TrunkOnly
from bot.config.parse import ConfigError, parse_yaml
from bot.config.picks import Picks
from bot.domain.releases import neighbours
from bot.git.errors import UnknownObject
from bot.git.local import LocalRepo, open_local
from bot.git.process import Git, personal_environment
from bot.history.origin import Change
from bot.markdown import one_line, plural
from bot.spelling import nearest

_ORIGIN = "refs/remotes/origin/"
_USUAL_TRUNKS = ("main", "master", "trunk", "develop")


@dataclass(frozen=True)
class Audit:
    trunk: str
    survey: Survey
    reverted: list[Undone]
    lacking: list[Missing]

    @property
    def findings(self) -> list[Undone | Missing]:
        return [*self.reverted, *self.lacking]

    @property
    def to_fix(self) -> int:
        return sum(bool(finding.to_pick) for finding in self.findings)

    @property
    def commits(self) -> int:
        return len({change.commit.id for change in self.survey.own})

    @property
    def matched(self) -> int:
        return len({change.commit.id for change in self.survey.own if change.source})


async def audit_branch(surveyor: BranchComparison, branch: str) -> Audit:
    survey = await surveyor.survey(branch)
    reverted = await find_reverted(surveyor, survey)
    return Audit(surveyor.trunk, survey, reverted, await find_missing(surveyor, survey))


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


def _finding_json(finding: Undone | Missing) -> dict[str, object]:
    change, shell, comment = finding.change, git_fix(finding), bot_fix(finding, {}, Picks())
    particular: dict[str, object]
    if isinstance(finding, Undone):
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
    outcome = f"{plural(audit.to_fix, 'finding')} to mend" if audit.to_fix else "nothing to mend"
    rows = [
        f"{audit.survey.name}: {outcome}.",
        f"Of its {plural(audit.commits, 'commit')} since the cut, "
        f"{audit.matched:,} can be traced to {audit.trunk}.",
    ]
    for finding in audit.findings:
        rows += ["", *_finding_rows(finding, audit.trunk)]
        if shell := git_fix(finding):
            rows.append(f"  On {finding.branch}, run: {shell.line}")
        if comment := bot_fix(finding, {}, Picks()):
            rows.append(f"  Or comment on #{comment.pull}: @bot {comment.line}")
    # Subjects are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))


def _finding_rows(finding: Undone | Missing, trunk: str) -> list[str]:
    change = finding.change
    source = [f"  Picked from {_name(change.source)}"] if change.source else []
    if isinstance(finding, Missing):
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


async def audit_clone(directory: Path, branch: str, trunk: str | None) -> Audit:
    async with open_local(directory) as repo:
        tips = await repo.branches()
        branch = _existing(branch, tips)
        trunk = _existing(trunk or await _trunk(repo, directory, tips), tips)
        if branch == trunk:
            raise UnknownObject(f"{branch} is the trunk: name a release branch")
        surveyor = BranchComparison(repo, trunk, tips)
        older, newer = neighbours(branch, tips)
        for name in (trunk, branch, *older, *newer):
            tips[name] = await _freshest(repo, name, tips[name])
        return await audit_branch(surveyor, branch)


def _existing(typed: str, tips: dict[str, str]) -> str:
    bare = re.sub(r"^(?:refs/heads/|(?:refs/)?(?:remotes/)?origin/)", "", typed).rstrip("/")
    for name in (typed, bare):
        if name in tips:
            return name
    guesses = "".join(f" Did you mean {guess}?" for guess in nearest(bare, tips)[:1])
    raise UnknownObject(f"this clone has no branch {typed!r}, here or on origin.{guesses}")


async def _trunk(repo: LocalRepo, directory: Path, tips: dict[str, str]) -> str:
    default = await _default_branch(directory, tips)
    file = await repo.file(await _freshest(repo, default, tips[default]), CONFIG_PATH)
    try:
        trunk = parse_yaml(file or b"", TrunkOnly).trunk or default
    except ConfigError as error:
        raise UnknownObject(f"{CONFIG_PATH}: {error}. Name the trunk with --trunk") from None
    if trunk not in tips:
        raise UnknownObject(
            f"{CONFIG_PATH} names the trunk {trunk!r}, and this clone has no such branch."
            " Fetch it, or name another with --trunk"
        )
    return trunk


async def _default_branch(directory: Path, tips: dict[str, str]) -> str:
    clone = Git(directory, personal_environment())
    head = await clone.attempt("symbolic-ref", "-q", f"{_ORIGIN}HEAD")
    default = os.fsdecode(head.output).strip().removeprefix(_ORIGIN)
    for name in (default, *_USUAL_TRUNKS):
        if name in tips:
            return name
    raise UnknownObject("cannot tell which branch is the trunk: name it with --trunk")


async def _freshest(repo: LocalRepo, name: str, local: str) -> str:
    """`git fetch` leaves local branches behind, and a stale trunk would hide the newest reverts."""
    fetched = await repo.resolve(_ORIGIN + name)
    return fetched if fetched and await repo.is_ancestor(local, fetched) else local
