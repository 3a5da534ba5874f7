"""An audit of someone's own clone."""

import os
import re
from pathlib import Path

from bot.git import LocalRepo, UnknownObject, open_local
from bot.git.process import Git, personal_environment
from bot.releases.audit.report import Audit, audit_branch
from bot.releases.audit.survey import Surveyor
from bot.spelling import nearest

_ORIGIN = "refs/remotes/origin/"
_USUAL_TRUNKS = ("main", "master", "trunk", "develop")


async def audit_clone(directory: Path, branch: str, trunk: str | None) -> Audit:
    async with open_local(directory) as repo:
        tips = await repo.branches()
        branch = _existing(branch, tips)
        trunk = _existing(trunk or await _trunk(directory, tips), tips)
        if branch == trunk:
            raise UnknownObject(f"{branch} is the trunk: name a release branch")
        surveyor = Surveyor(repo, trunk, tips)
        older, newer = surveyor.neighbours(branch)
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


async def _trunk(directory: Path, tips: dict[str, str]) -> str:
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
