"""The part of an audit that needs only git, and its forms for a terminal and for programs."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bot.audit.comparison import BranchComparison
from bot.audit.findings import Missing, Undone, bot_fix, git_fix
from bot.audit.missing import find_missing
from bot.audit.undone import FromTrunk
from bot.config.model import CONFIG_PATH, TrunkOnly
from bot.config.parse import ConfigError, parse_yaml
from bot.config.picks import Picks
from bot.domain.releases import neighbours
from bot.git.commit import Commit
from bot.git.errors import UnknownObject
from bot.git.local import LocalRepo, open_local
from bot.git.process import Git, personal_environment
from bot.history.branch import BranchHistory
from bot.history.changes import Change
from bot.markdown import one_line, plural
from bot.spelling import nearest

_ORIGIN = "refs/remotes/origin/"
_USUAL_TRUNKS = ("main", "master", "trunk", "develop")


@dataclass(frozen=True)
class Audit:
    branch: str
    trunk: str
    history: BranchHistory
    commits: list[Change]
    undone: list[Undone]
    missing: list[Missing]

    @property
    def findings(self) -> list[Undone | Missing]:
        return [*self.undone, *self.missing]

    @property
    def to_fix(self) -> int:
        return sum(finding.needs_fix for finding in self.findings)

    @property
    def matched(self) -> int:
        return sum(change in self.history.origins for change in self.commits)


async def audit_branch(
    comparison: BranchComparison, branch: str, kept: Collection[tuple[str, str]] = ()
) -> Audit:
    history = await comparison.history(branch)
    commits = await comparison.own_commits(branch)
    await history.trace(commits)
    undone = await (await FromTrunk.read(comparison, branch)).undone(kept)
    return Audit(
        branch, comparison.trunk, history, commits, undone, await find_missing(comparison, branch)
    )


def as_json(audit: Audit) -> dict[str, object]:
    origins = audit.history.origins
    return {
        "branch": audit.branch,
        "trunk": audit.trunk,
        "findings": [_finding_json(finding) for finding in audit.findings],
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


def _finding_json(finding: Undone | Missing) -> dict[str, object]:
    change, shell, comment = finding.change, git_fix(finding), bot_fix(finding, {}, Picks())
    particular: dict[str, object]
    if isinstance(finding, Undone):
        particular = {
            "kind": "reverted",
            "revert": finding.status.reverts[-1].id,
            "reland": next((commit.id for commit in reversed(finding.status.relands)), None),
            "shipped_in": finding.shipped_in,
        }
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
        if shell := git_fix(finding):
            rows.append(f"  On {finding.branch}, run: {shell.line}")
        if comment := bot_fix(finding, {}, Picks()):
            rows.append(f"  Or comment on #{comment.pull}: @bot {comment.line}")
    # Subjects are other people's text, and could otherwise drive the terminal.
    return "\n".join(map(one_line, rows))


def _finding_rows(finding: Undone | Missing, trunk: str) -> list[str]:
    name = _name(finding.change.commit)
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
            "  That takes back only a part of it, among other work. Undo that part by hand."
        )
    return rows


def _name(commit: Commit) -> str:
    return f"{commit.id[:10]} {commit.subject}"


async def audit_clone(directory: Path, branch: str, trunk: str | None) -> Audit:
    async with open_local(directory) as repo:
        tips = await repo.branches()
        branch = _existing(branch, tips)
        trunk = _existing(trunk or await _trunk(repo, directory, tips), tips)
        if branch == trunk:
            raise UnknownObject(f"{branch} is the trunk: name a release branch")
        older, newer = neighbours(branch, tips)
        for name in (trunk, branch, *older, *newer):
            tips[name] = await _freshest(repo, name, tips[name])
        return await audit_branch(BranchComparison(repo, trunk, tips, await repo.tags()), branch)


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
