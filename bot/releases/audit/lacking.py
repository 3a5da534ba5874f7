"""Fixes that someone would lose by upgrading from one release branch to a newer one."""

import os

from bot.git.commit import by_id, walk
from bot.git.diffs import Patch, patches
from bot.releases.audit.findings import Lacking
from bot.releases.audit.survey import Survey, Surveyor
from bot.releases.changes import Change, changes_of
from bot.releases.timeline import Timeline


async def find_lacking(surveyor: Surveyor, survey: Survey) -> list[Lacking]:
    """Both ways: what this branch lacks of the older ones, and the newer ones of this."""
    older, newer = surveyor.neighbours(survey.name)
    findings: dict[tuple[str, str], Lacking] = {}
    pairs = []
    for name in older:
        if name == older[0] or await _moved_since_cut(surveyor, name, survey):
            pairs.append((await surveyor.survey(name), survey.name, name == older[0]))
    pairs += [(survey, name, name == newer[0]) for name in newer]
    for old, name, is_next in pairs:
        for change in await _lacked(surveyor, old, name, is_next):
            key = (name, change.original.commit.id)
            findings.setdefault(key, Lacking(name, change, old.name))
    return list(findings.values())


async def _moved_since_cut(surveyor: Surveyor, older: str, survey: Survey) -> bool:
    """A branch that has not cannot have picked anything that came after the cut."""
    if not survey.ahead:
        return False
    own = await surveyor.repo.commits([surveyor.tips[older]], [surveyor.tips[surveyor.trunk]])
    return bool(own) and own[-1].committed_at >= min(c.commit.committed_at for c in survey.ahead)


async def _lacked(surveyor: Surveyor, old: Survey, name: str, is_next: bool) -> list[Change]:
    tip = surveyor.tips[name]
    own = await surveyor.repo.commits([tip], [surveyor.tips[surveyor.trunk]])
    known = by_id([*(change.commit for change in old.ahead), *own])
    has = set(by_id(walk(known, [tip])))
    fixes = [
        change
        for change in _fixes(old)
        if change.original.commit.id not in has and (change.source or is_next)
    ]
    if not fixes:
        return []
    unseen = [change for change in old.ahead if change.commit.id not in has]
    unseen += [change for change in fixes if not change.source]
    theirs = await surveyor.matcher.match(changes_of(own), unseen)
    # One that it picked and then reverted is a decision, not an oversight.
    picked = {change.original.commit.id for change in theirs}
    fixes = [change for change in fixes if not change.is_among(picked)]
    diffs = await patches(surveyor.repo, [change.commit.span for change in fixes])
    lacked = []
    for change, diff in zip(fixes, diffs, strict=True):
        if not change.source and _is_upkeep(diff, old.name):
            continue
        effect = await surveyor.would_change(change.original.commit.span, tip)
        # What never reached the trunk and conflicts is mostly a version or a pin.
        if effect or (effect is None and change.source):
            lacked.append(change)
    return lacked


def _is_upkeep(diff: Patch, branch: str) -> bool:
    """Every release branch has its own repairs to `.github`, and links that point at itself."""
    added = (line for file in diff.values() for line in file.lines if line.startswith(b"+"))
    name = os.fsencode(branch)
    return all(path.startswith(".") for path in diff) or any(name in line for line in added)


def _fixes(old: Survey) -> list[Change]:
    line = Timeline(old.own, old.repository)
    tidying = {revert for change in old.own for revert in line.reverts_of(change)}
    return [
        change
        for change in old.standing
        if not change.is_merge
        and (
            old.trunk_line.in_effect(change.source) if change.source else not change.is_release_only
        )
        and (change.source or change not in tidying)
    ]
