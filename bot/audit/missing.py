"""Fixes that an older release has, and that an upgrade would lose."""

import os
import re
from collections.abc import Sequence
from itertools import compress

from bot.audit.comparison import BranchComparison
from bot.audit.findings import Missing
from bot.domain.releases import names_series, neighbours
from bot.git.commit import Span, by_id
from bot.git.compare import collide, telling
from bot.git.diff import Patch, edits, line_counts, net_lines, opposite, patches
from bot.git.merge import merge, try_merge
from bot.history import references
from bot.history.branch import BranchHistory
from bot.history.changes import Change, is_code, is_document, is_release_notes, is_test
from bot.history.parts import missing_from
from bot.history.reverts import Timeline


async def find_missing(comparison: BranchComparison, name: str) -> list[Missing]:
    """Both ways: what this branch is missing of the older ones, and the newer ones of this."""
    older, newer = neighbours(name, comparison.tips)
    pairs = [(old, name, old == older[0]) for old in await _may_matter(comparison, name, older)]
    pairs += [(name, new, new == newer[0]) for new in newer]
    # Once they are read, the ranges between any two need no git.
    tips = {comparison.tips[branch] for old, new, _ in pairs for branch in (old, new)}
    await comparison.repo.commits(tips, [comparison.tips[comparison.trunk]])
    findings: dict[tuple[str, str], Missing] = {}
    for old, new, is_next in pairs:
        for finding in await _missing(comparison, old, new, is_next):
            findings.setdefault((new, finding.to_pick[0].id), finding)
    return list(findings.values())


async def _may_matter(comparison: BranchComparison, name: str, older: Sequence[str]) -> list[str]:
    """A branch that has not moved since the cut has picked nothing that came after it."""
    since, tips = (await comparison.history(name)).trunk_commits[:1], comparison.tips
    last = await comparison.repo.find_commits(tips[old] for old in older[1:])
    return [
        old
        for old in older
        if old == older[0] or any(last[tips[old]].committed_at >= c.committed_at for c in since)
    ]


async def _missing(
    comparison: BranchComparison, older: str, name: str, is_next: bool
) -> list[Missing]:
    repo, tip = comparison.repo, comparison.tips[name]
    if not (only_old := by_id(await repo.commits([comparison.tips[older]], [tip]))):
        return []
    old = await comparison.history(older)
    own = [c for c in old.own if c.id in only_old and not c.commit.is_merge]
    await old.trace(own)
    # The trunk's commits that came after the newer branch's cut.
    after = by_id(await repo.commits((s.id for c in own for s in old.sources(c)), [tip]))
    fixes: list[tuple[Change, Change | None]] = []
    # The other commits of a pick's pull request fit it to that branch.
    pick_pulls = {change.merge for change in own if old.sources(change)} - {None}
    for change in own:
        fixes += [(change, source) for source in old.sources(change) if source.id in after]
        if is_next and not old.sources(change) and change.merge not in pick_pulls:
            fixes.append((change, None))
    changed = await edits(repo, [(source or change).span for change, source in fixes])
    fixes = list(compress(fixes, (any(map(_reaches_users, each)) for each in changed)))
    # One with no source that conflicts is most likely a version number or a pinned dependency.
    colliding = await collide(repo, [c.span for c, source in fixes if not source], tip, _must_apply)
    fixes = [(change, source) for change, source in fixes if source or change.span not in colliding]
    if not fixes:
        return []
    on_branch = await old.statuses([change for change, _ in fixes])
    on_trunk = await old.on_trunk([source for _, source in fixes if source])
    fixes = [
        (change, source)
        for change, source in fixes
        if on_branch[change].in_effect
        and (
            on_trunk[source].in_effect if source else await _is_fix(comparison, change, older, tip)
        )
    ]
    if not fixes:
        return []
    new = await comparison.history(name)
    only_new = by_id(await repo.commits([tip], [old.tip]))
    await new.trace(change for change in new.own if change.id in only_new)
    # One that it picked and then adapted or reverted is a decision, not an oversight.
    picked = {c.id for origin in new.origins.values() for s in origin.sources for c in s.landing}
    found = []
    for change, source in fixes:
        if source and not picked.isdisjoint(by_id(source.landing)):
            continue
        if await new.presence(source or change) is None and not await _has(new, source or change):
            found.append(Missing(name, change, source, older))
    # A revert holds something back from the older release. That is no fix.
    whole = Timeline(repo, await old.with_earlier() if found else [], comparison.repository)
    return [
        each
        for each in found
        if not any([await whole.is_revert(c) for c in (each.change, *old.sources(each.change))])
    ]


def _reaches_users(path: str) -> bool:
    """Each release has notes, tests and CI of its own. An upgrade loses nothing with those."""
    return is_code(path) or (is_document(path) and not is_release_notes(path))


def _must_apply(path: str) -> bool:
    """A fix often adds to the notes and the tests, just where the newer release has added too."""
    return not (is_release_notes(path) or is_test(path))


async def _has(history: BranchHistory, change: Change) -> bool:
    """Whether commits that name no source have brought its lines, where it would have put them."""
    repo = history.repo
    (wanted,) = await patches(repo, [change.span])
    (made,) = await patches(repo, [Span(history.cut, history.tip)], wanted)
    if any(map(_reaches_users, missing_from(wanted, [made]))):
        return False
    merged = await merge(repo, change.span, history.tip)
    (changed,) = await edits(repo, [Span(history.tip, merged.tree)])
    return not any(map(_reaches_users, changed.keys() - merged.conflicts.keys()))


async def _is_fix(comparison: BranchComparison, change: Change, branch: str, newer: str) -> bool:
    """For a change that never reached the trunk."""
    sentences = re.split(r"\.\s|\n\n", change.commit.message)
    if change.is_release_only or any(
        re.search(r"\bonly\b", each) and names_series(each, branch) for each in sentences
    ):
        return False
    # To pick a partial revert would take from the newer release what it has shipped.
    if references.speaks_of_reverts(change.commit.message):
        return False
    (patch,) = await patches(comparison.repo, [change.span])
    # Every release branch has links that point at itself.
    if any(line.startswith(b"+") and os.fsencode(branch) in line for line in line_counts(patch)):
        return False
    merged = await try_merge(comparison.repo, change.span, newer)
    if merged is None or any(map(_must_apply, merged.conflicts)):
        return False
    # Each branch has its own repairs to documents too.
    (changed,) = await edits(comparison.repo, [Span(newer, merged.tree)])
    if not any(map(is_code, changed)):
        return False
    return not await _repairs_a_pick(await comparison.history(branch), change, patch)


async def _repairs_a_pick(history: BranchHistory, change: Change, patch: Patch) -> bool:
    """Whether it takes out a line that a pick brought by mistake, and that its source has not."""
    earlier = history.own[: history.own.index(change)]
    picks = [each for each in earlier if history.sources(each)]
    sources = [source for each in picks for source in history.sources(each)]
    diffs = await patches(history.repo, [each.span for each in (*picks, *sources)], patch)
    extra = line_counts(*diffs[: len(picks)]) - line_counts(*diffs[len(picks) :])
    return any(line[:1] == b"+" for line in telling(opposite(net_lines(patch))) & extra)
