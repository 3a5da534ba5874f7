"""What an audit finds in git, and the commands that fix it."""

import os
from dataclasses import dataclass
from typing import Literal

from bot.audit.survey import BranchComparison, Survey
from bot.commands.pick_line import pick_command
from bot.config.picks import Picks
from bot.domain.picks import Request
from bot.domain.releases import neighbours
from bot.git import messages
from bot.git.commit import FULL_ID, Span, by_id, walk
from bot.git.compare import same_change
from bot.git.diff import Patch, patches
from bot.git.repo import Repo
from bot.history.origin import Change, Timeline, changes_of


@dataclass(frozen=True)
class Undone:
    """The branch has a change that the trunk has undone."""

    branch: str
    change: Change
    revert: Change
    reland: Change | None
    # It came back as it was, so the branch and the trunk agree again.
    is_settled: bool

    @property
    def to_pick(self) -> list[Change]:
        return [] if self.is_settled else list(filter(None, [self.revert, self.reland]))


@dataclass(frozen=True)
class Missing:
    """An older release has a fix that the newer `branch` has not."""

    branch: str
    change: Change
    older: str

    @property
    def to_pick(self) -> list[Change]:
        return [self.change.original]


@dataclass(frozen=True)
class SuggestedFix:
    """A command. With a `pull`, it is for the bot, in a comment there. Else it is for a shell."""

    line: str
    pull: int | None = None


@dataclass(frozen=True)
class Unfinished:
    """A pull request that was meant for the branch and is not on it."""

    number: int
    title: str
    state: Literal[
        "waiting", "conflict", "failed", "refused", "open", "closed", "undone", "missed", "unmerged"
    ]
    mend: SuggestedFix
    pick_pull: int | None = None


def git_fix(finding: Undone | Missing) -> SuggestedFix | None:
    if not finding.to_pick:
        return None
    mainline = " -m 1" if any(change.is_merge for change in finding.to_pick) else ""
    ids = " ".join(change.commit.id[:12] for change in finding.to_pick)
    return SuggestedFix(f"git cherry-pick -x{mainline} {ids}")


def bot_fix(
    finding: Undone | Missing, numbers: dict[str, int], rules: Picks
) -> SuggestedFix | None:
    """None if there is no PR to ask on. `numbers` has those that GitHub gives for commits."""
    if not finding.to_pick:
        return None
    *first, last = (change.commit.id for change in finding.to_pick)
    number = numbers.get(last, finding.to_pick[-1].number)
    # To lose a fix by upgrading is a regression.
    category = category_or_first(
        "regression" if isinstance(finding, Missing) else "critical", rules
    )
    request = Request("", category, prerequisites=tuple(sha[:12] for sha in first))
    return SuggestedFix(pick_command(request, finding.branch), number) if number else None


def category_or_first(wanted: str, rules: Picks) -> str:
    return wanted if wanted in rules.categories else rules.categories[0]


async def find_reverted(surveyor: BranchComparison, survey: Survey) -> list[Undone]:
    inherited = await _inherited(surveyor, survey)
    trunk = Timeline([*inherited, *survey.ahead], survey.repository)
    branch = Timeline([*inherited, *survey.own], survey.repository)
    ahead = set(survey.ahead)
    findings: dict[tuple[Change, int | None], Undone] = {}
    for change in [*inherited, *survey.own]:
        revert, reland = trunk.fate(change.original)
        # Where the branch has undone it and brought it back, the later commit speaks for it.
        if revert is None or revert not in ahead or change.is_revert or branch.fate(change)[0]:
            continue
        # A pull request of several commits is one finding.
        if (key := (revert, change.original.number)) in findings:
            continue
        if any(step and step.is_among(survey.picked) for step in (revert, reland)):
            continue
        if await surveyor.would_change(revert.commit.span, survey.tip) is False:
            continue
        is_settled = bool(reland and await _restores(surveyor.repo, reland, change, revert))
        findings[key] = Undone(survey.name, change, revert, reland, is_settled)
    return list(findings.values())


async def _restores(repo: Repo, reland: Change, change: Change, revert: Change) -> bool:
    """One revert can undo several commits, and one reland bring them all back."""
    again, undone = reland.commit.span, revert.commit.span
    return await same_change(repo, change.original.commit.span, again) or await same_change(
        repo, Span(undone.new, undone.old), again
    )


async def _inherited(surveyor: BranchComparison, survey: Survey) -> list[Change]:
    """What the trunk gave the branch since the last release's cut, and what a revert names."""
    repo = surveyor.repo
    claims = [messages.revert_claim(change.commit.message) for change in survey.ahead]
    if not any(claims):
        return []
    older, _ = neighbours(survey.name, surveyor.tips)
    own = {change.commit.id for change in survey.own}
    since = await repo.commits([survey.tip], [surveyor.tips[name] for name in older[:1]])
    recent = [change for change in changes_of(since) if change.commit.id not in own]
    known = own | {change.commit.id for change in [*recent, *survey.ahead]}
    named = {sha for claim in claims if claim for sha in claim.commits if FULL_ID.fullmatch(sha)}
    earlier = [
        Change(await repo.commit(sha))
        for sha in (sorted(named - known) if older else [])
        if await repo.is_ancestor(sha, survey.tip)
    ]
    return [*earlier, *recent]


async def find_missing(surveyor: BranchComparison, survey: Survey) -> list[Missing]:
    """Both ways: what this branch lacks of the older ones, and the newer ones of this."""
    older, newer = neighbours(survey.name, surveyor.tips)
    findings: dict[tuple[str, str], Missing] = {}
    pairs = []
    for name in older:
        if name == older[0] or await _moved_since_cut(surveyor, name, survey):
            pairs.append((await surveyor.survey(name), survey.name, name == older[0]))
    pairs += [(survey, name, name == newer[0]) for name in newer]
    for old, name, is_next in pairs:
        for change in await _lacked(surveyor, old, name, is_next):
            key = (name, change.original.commit.id)
            findings.setdefault(key, Missing(name, change, old.name))
    return list(findings.values())


async def _moved_since_cut(surveyor: BranchComparison, older: str, survey: Survey) -> bool:
    """A branch that has not cannot have picked anything that came after the cut."""
    if not survey.ahead:
        return False
    own = await surveyor.repo.commits([surveyor.tips[older]], [surveyor.tips[surveyor.trunk]])
    return bool(own) and own[-1].committed_at >= min(c.commit.committed_at for c in survey.ahead)


async def _lacked(
    surveyor: BranchComparison, old: Survey, name: str, is_next: bool
) -> list[Change]:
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
