"""What an audit finds in git: what the trunk has undone, and fixes that an upgrade loses."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from bot.commands.pick_line import SuggestedFix, git_command, pick_of
from bot.concurrency import paced
from bot.config.picks import Picks
from bot.domain.releases import (
    branch_series,
    is_tag_of,
    last_release_tags,
    neighbours,
    release_tags,
)
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, descendants
from bot.git.compare import collide, telling
from bot.git.diff import Patch, edits, line_counts, net_lines, opposite, patches
from bot.git.merge import merge, would_alter
from bot.git.repo import Repo
from bot.history import references
from bot.history.branch import BranchHistory, PartlyPresent, Present
from bot.history.changes import Change, changes_of, is_document, is_release_notes, is_test
from bot.history.reverts import RevertStatus, Timeline, is_kept
from bot.history.watch import Watch

# How far before the cut an unreleased change is looked for.
MAX_INHERITED = 5000


@dataclass(frozen=True)
class Undone:
    """The branch has a change that the trunk has undone."""

    branch: str
    change: Change
    # None if the change landed before the cut.
    source: Change | None
    status: RevertStatus
    # The release that has it. People may rely on it, so no fix is advised.
    shipped_in: str | None = None
    # If the branch has its pull request as several commits, all of them, newest first.
    parts: tuple[Commit, ...] = ()

    @property
    def is_cleanup(self) -> bool:
        """That excuses only a change from before the cut. A pick was chosen for the release."""
        return self.status.is_cleanup and self.source is None

    @property
    def needs_fix(self) -> bool:
        return not (self.status.is_restored or self.shipped_in or self.is_cleanup)

    @property
    def to_pick(self) -> list[Commit]:
        is_wanted = self.needs_fix and self.status.is_plain
        return [*self.status.reverts, *self.status.relands] if is_wanted else []


@dataclass(frozen=True)
class Missing:
    """An older release has a fix that the newer `branch` has not."""

    branch: str
    change: Change
    source: Change | None
    older: str
    needs_fix = True

    @property
    def to_pick(self) -> list[Commit]:
        return [(self.source or self.change).commit]


def git_fix(finding: Undone | Missing) -> SuggestedFix | None:
    if finding.to_pick:
        return git_command("cherry-pick -x", finding.to_pick)
    # The commit that undid it on the trunk does other things too.
    if isinstance(finding, Undone) and finding.needs_fix:
        return git_command("revert", finding.parts or [finding.change.commit])
    return None


def bot_fix(
    finding: Undone | Missing, numbers: Mapping[str, int], rules: Picks
) -> SuggestedFix | None:
    """None if there is no PR to ask on. `numbers` has those that GitHub gives for commits."""
    if not finding.to_pick:
        return None
    is_missing = isinstance(finding, Missing)
    last = (finding.source or finding.change) if is_missing else Change(finding.to_pick[-1])
    # To lose a fix by upgrading is a regression.
    category = category_or_first("regression" if is_missing else "critical", rules)
    number = numbers.get(last.id, last.number)
    return pick_of(finding.to_pick, number, finding.branch, category) if number else None


def category_or_first(wanted: str, rules: Picks) -> str:
    return wanted if wanted in rules.categories else rules.categories[0]


@dataclass(frozen=True)
class _FromTrunk:
    """The trunk's changes that a branch has, and that the trunk could yet undo."""

    inherited: list[Change]
    # By source.
    picks: dict[Change, Change]
    # The branch's newest commits, and the ids of those that no release has.
    latest: list[Commit]
    unreleased: Collection[str]


@dataclass
class BranchComparison:
    repo: Repo
    trunk: str
    tips: Mapping[str, str]
    tags: Mapping[str, str]
    repository: str | None = None
    # By branch, as far as they have been read.
    histories: dict[str, BranchHistory] = field(default_factory=dict)
    _read: dict[str, _FromTrunk] = field(default_factory=dict)

    async def history(self, name: str) -> BranchHistory:
        if name not in self.histories:
            sides = await self.repo.divergence(self.tips[self.trunk], self.tips[name], name)
            self.histories[name] = await BranchHistory.read(self.repo, sides, self.repository)
        return self.histories[name]

    async def own_commits(self, name: str) -> list[Change]:
        """A branch may be cut from the one before it, whose commits are then that one's."""
        history = await self.history(name)
        new = by_id(await self.repo.commits([history.tip], self._previous(name)))
        return [c for c in history.own if c.id in new and not c.commit.is_merge]

    async def undone(self, name: str, kept: Collection[tuple[str, str]] = ()) -> list[Undone]:
        history, has = await self.history(name), await self._from_trunk(name)
        statuses = await history.on_trunk([*has.inherited, *has.picks], has.latest)
        groups: dict[tuple[Commit, object], list[Undone]] = defaultdict(list)
        # To pick a revert that undoes a shipped change too would take that away.
        risky: set[Commit] = set()
        sources: dict[Commit, list[Change]] = defaultdict(list)
        for source, status in statuses.items():
            change = has.picks.get(source, source)
            if not status.reverts or is_kept(source, status, kept):
                continue
            # A pull request of several commits is one finding, and so is all that came back.
            key = (status.reverts[-1], None if status.is_restored else source.number or source.id)
            if status.is_restored and key in groups:
                continue
            if not await history.still_has(change, source, status):
                continue
            # The trunk held something back for this release, and has it again for the next.
            if references.says_undo(source.commit.message) and _names_series(source.title, name):
                continue
            if tag := await self._shipped_in(change, source, name):
                risky.update(status.reverts)
            # A release loses much of what it has shipped, sooner or later, to other work.
            if status.is_plain or status.says_revert or not tag:
                original = has.picks.get(source) and source
                groups[key].append(Undone(name, change, original, status, tag))
            if status.is_plain and not tag and not status.relands and not status.reverts[1:]:
                sources[status.reverts[0]].append(source)
        for revert, undone in sources.items():
            if await self._takes_shipped_lines(revert, undone, name):
                risky.add(revert)
        return [
            each
            if each.shipped_in or risky.isdisjoint(each.status.reverts)
            else replace(each, status=replace(each.status, is_plain=False))
            for each in (_as_one(group, has.latest) for group in groups.values())
        ]

    async def watch(self, name: str) -> Watch:
        """What a push to the trunk must edit to undo something of the branch's without words."""
        history, has = await self.history(name), await self._from_trunk(name)
        return await Watch.of_files(self.repo, history.trunk, [*has.inherited, *has.picks])

    async def missing(self, name: str) -> list[Missing]:
        """Both ways: what this branch is missing of the older ones, and the newer ones of this."""
        older, newer = neighbours(name, self.tips)
        pairs = [
            (old, name, old == older[0])
            for old in older
            if await self._may_matter(old, name, older)
        ]
        pairs += [(name, new, new == newer[0]) for new in newer]
        findings: dict[tuple[str, str], Missing] = {}
        for old, new, is_next in pairs:
            for finding in await self._missing(old, new, is_next):
                findings.setdefault((new, finding.to_pick[0].id), finding)
        return list(findings.values())

    async def _from_trunk(self, name: str) -> _FromTrunk:
        if name in self._read:
            return self._read[name]
        history, shipped = await self.history(name), last_release_tags(name, self.tags)
        # With no tag to go by, what the previous release branch has is taken as released.
        released = [self.tags[tag] for tag in shipped]
        previous = [self.tags[t] for t in shipped if not is_tag_of(name, t)] or self._previous(name)
        # So is all from before the cut, once a newer branch has had its release.
        newer = neighbours(name, self.tips)[1]
        if any(
            is_tag_of(each, tag) for each in newer for tag in last_release_tags(each, self.tags)
        ):
            released.append(history.cut)
        recent = await self.repo.commits([history.tip], previous)
        unreleased = by_id(
            await self.repo.commits([history.tip], {*previous, *released} - {EMPTY_TREE})
        )
        ids = by_id(recent)
        own = [change for change in history.own if change.id in ids]
        await history.trace(own)
        latest = recent[-MAX_INHERITED - len(history.commits) :]
        inherited = await self._inherited(history, recent, unreleased.keys() & by_id(latest))
        picks = {source: change for change in own for source in history.as_on_trunk(change)}
        picked = {source.id for source in picks}
        inherited = [change for change in inherited if change.id not in picked]
        return self._read.setdefault(name, _FromTrunk(inherited, picks, latest, unreleased))

    async def _inherited(
        self, history: BranchHistory, recent: Sequence[Commit], unreleased: Collection[str]
    ) -> list[Change]:
        """Those that no release has yet, and those that a revert names."""
        own, on_branch = {change.id for change in history.own}, by_id(history.commits)
        changes = await asyncio.to_thread(changes_of, recent)
        changes = [c for c in changes if c.id not in own and len(c.commit.parents) == 1]
        ids = {
            sha
            async for commit in paced(history.trunk_commits)
            if commit.id not in on_branch and references.says_revert(commit.message)
            for sha in references.commit_ids(commit.message)
        }
        known = {*by_id(recent), *by_id(history.trunk_commits), *on_branch}
        found = await self.repo.find_commits(ids - known)
        foreign = by_id(await self.repo.commits(found, [history.tip]))
        older = [Change(found[sha]) for sha in sorted(found) if sha not in foreign]
        named = await history.trunk.named([*older, *changes])
        return list(dict.fromkeys([*named, *(c for c in changes if c.id in unreleased)]))

    def _previous(self, name: str) -> list[str]:
        return [self.tips[other] for other in neighbours(name, self.tips)[0][:1]]

    async def _shipped_in(self, change: Change, source: Change, name: str) -> str | None:
        """The release, of this branch or the previous one, that has the change or a part of it."""
        history, has = await self.history(name), await self._from_trunk(name)
        picks = [c for c in history.own if c is not change and source in history.sources(c)]
        statuses = await history.statuses(picks, thorough=True)
        for each in (*(pick for pick in picks if not statuses[pick].reverts), change):
            is_new = each.id in has.unreleased
            if not is_new and (tag := await self._first_release(each.commit, name)):
                return tag
        return await self._shipped_as_pick(source, name) or await self._shipped_lines(source, name)

    async def _takes_shipped_lines(self, revert: Commit, undone: list[Change], name: str) -> bool:
        """Whether it does more than undo these changes, in lines that a release may have."""
        tags = [self.tags[tag] for tag in last_release_tags(name, self.tags)]
        spans = [revert.span, *(each.span for each in undone)] if tags else []
        return bool(telling(net_lines(*await patches(self.repo, spans)))) and any(
            [await would_alter(self.repo, revert.span, tag) is not False for tag in tags]
        )

    async def _first_release(self, commit: Commit, name: str) -> str | None:
        own = [
            tag for _, tag in sorted(release_tags(name, self.tags).items()) if is_tag_of(name, tag)
        ]
        older = [tag for tag in last_release_tags(name, self.tags) if tag not in own]
        tagged = [self.tags[tag] for tag in (*older, *own)]
        later = await self.repo.commits(tagged, commit.parents)
        having = by_id([commit, *descendants(commit, later)])
        return next((tag for tag in (*older, *own) if self.tags[tag] in having), None)

    async def _shipped_as_pick(self, source: Change, name: str) -> str | None:
        """The release of the previous branch that has the change."""
        for older in neighbours(name, self.tips)[0][:1]:
            found = await (await self.history(older)).presence(source)
            if isinstance(found, Present | PartlyPresent) and found.commit:
                return await self._first_release(found.commit, older)
        return None

    async def _shipped_lines(self, source: Change, name: str) -> str | None:
        """A last release that has the change by any way, such as a squash of several picks."""
        (patch,) = await patches(self.repo, [source.span])
        # One that only removes lines also changes nothing in a release that never had them.
        if any(line.startswith(b"+") for line in net_lines(patch)):
            for tag in last_release_tags(name, self.tags):
                if await would_alter(self.repo, source.span, self.tags[tag]) is False:
                    return tag
        return None

    async def _may_matter(self, old: str, name: str, older: Sequence[str]) -> bool:
        """A branch that has not moved since the cut has picked nothing that came after it."""
        if old == older[0]:
            return True
        history, tip = await self.history(name), await self.repo.commit(self.tips[old])
        return any(tip.committed_at >= commit.committed_at for commit in history.trunk_commits[:1])

    async def _missing(self, older: str, name: str, is_next: bool) -> list[Missing]:
        repo, tip = self.repo, self.tips[name]
        if not (only_old := by_id(await repo.commits([self.tips[older]], [tip]))):
            return []
        old = await self.history(older)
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
        # Each release has notes of its own.
        changed = await edits(repo, [(source or change).span for change, source in fixes])
        fixes = list(compress(fixes, (not all(map(is_release_notes, each)) for each in changed)))
        # One with no source that conflicts is most likely a version number or a pinned dependency.
        colliding = await collide(repo, [c.span for c, source in fixes if not source], tip)
        fixes = [
            (change, source) for change, source in fixes if source or change.span not in colliding
        ]
        if not fixes:
            return []
        new = await self.history(name)
        only_new = by_id(await repo.commits([tip], [old.tip]))
        await new.trace(change for change in new.own if change.id in only_new)
        # One that it picked and then adapted or reverted is a decision, not an oversight.
        picked = {
            c.id for origin in new.origins.values() for s in origin.sources for c in s.landing
        }
        fixes = [(c, s) for c, s in fixes if not s or picked.isdisjoint(by_id(s.landing))]
        on_branch = await old.statuses([change for change, _ in fixes])
        on_trunk = await old.on_trunk([source for _, source in fixes if source])
        found = []
        for change, source in fixes:
            if not on_branch[change].in_effect or (source and not on_trunk[source].in_effect):
                continue
            if source is None and not await self._is_fix(change, older, tip):
                continue
            if await new.presence(source or change) is None:
                found.append(Missing(name, change, source, older))
        # A revert holds something back from the older release. That is no fix.
        whole = Timeline(repo, await old.with_earlier() if found else [], self.repository)
        return [
            each
            for each in found
            if not any([await whole.is_revert(c) for c in (each.change, *old.sources(each.change))])
        ]

    async def _is_fix(self, change: Change, branch: str, newer: str) -> bool:
        """For a change that never reached the trunk."""
        sentences = re.split(r"\.\s|\n\n", change.commit.message)
        if change.is_release_only or any(
            re.search(r"\bonly\b", each) and _names_series(each, branch) for each in sentences
        ):
            return False
        # To pick a partial revert would take from the newer release what it has shipped.
        if references.speaks_of_reverts(change.commit.message):
            return False
        (changed,) = await edits(self.repo, [change.span])
        if all(map(_is_upkeep, changed)):
            return False
        (patch,) = await patches(self.repo, [change.span])
        # Every release branch has links that point at itself.
        if any(
            line.startswith(b"+") and os.fsencode(branch) in line for line in line_counts(patch)
        ):
            return False
        if not await would_alter(self.repo, change.span, newer):
            return False
        if await _repairs_a_pick(await self.history(branch), change, patch):
            return False
        merged = await merge(self.repo, change.span, newer)
        (changed,) = await edits(self.repo, [Span(newer, merged.tree)])
        return not all(map(_is_upkeep, changed))


def _as_one(group: Sequence[Undone], commits: Sequence[Commit]) -> Undone:
    """From the findings of one pull request. `commits` are the branch's, in landing order."""
    first, ids = group[0], {each.change.id for each in group if each.needs_fix}
    parts = [commit for commit in reversed(commits) if commit.id in ids and not commit.is_merge]
    return replace(first, parts=tuple(parts)) if first.change.commit in parts else first


async def _repairs_a_pick(history: BranchHistory, change: Change, patch: Patch) -> bool:
    """Whether it takes out a line that a pick brought by mistake, and that its source has not."""
    earlier = history.own[: history.own.index(change)]
    picks = [each for each in earlier if history.sources(each)]
    sources = [source for each in picks for source in history.sources(each)]
    diffs = await patches(history.repo, [each.span for each in (*picks, *sources)], patch)
    extra = line_counts(*diffs[: len(picks)]) - line_counts(*diffs[len(picks) :])
    return any(line[:1] == b"+" for line in telling(opposite(net_lines(patch))) & extra)


def _is_upkeep(path: str) -> bool:
    """Each branch has its own repairs to tests, documents and `.github`."""
    return path.startswith(".") or is_document(path) or is_test(path)


def _names_series(text: str, branch: str) -> bool:
    series = re.escape(".".join(map(str, branch_series(branch))))
    return bool(series and re.search(rf"(?<![\d.]){series}(?!\d)", text))
