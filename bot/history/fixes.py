"""Which later changes of the trunk fix what a branch has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, reduce
from operator import or_
from typing import Literal

from bot.concurrency import paced
from bot.git.commit import Commit, by_id
from bot.git.compare import telling
from bot.git.diff import Edit, file_patches, net_lines, opposite, patches, with_renames
from bot.git.trees import files
from bot.history import references
from bot.history.branch import BranchHistory
from bot.history.causes import Causes, causes, might_name, says_fix
from bot.history.changes import Change, is_test
from bot.history.following import Made, Story, follow, is_moved
from bot.history.footing import applies, footings, main_files
from bot.history.origin import FORWARD_PORT
from bot.history.references import Name

ReasonKind = Literal["names", "undoes", "title", "label"]

# A follow-up that edits more, and tells of no fault, is mostly new work.
_SMALL_LINES = 20
# Later than this, to take a part of a change back is the code's usual life.
_RETREAT_WITHIN = timedelta(days=90)
# How much of a change must be the undoing, if its title speaks of a fix and if it does not.
_WORDED_SHARE, _SILENT_SHARE = 0.1, 0.6


@dataclass(frozen=True)
class Reason:
    # It names its `cause`, undoes a part of that, or has this `text` in its title or as a label.
    kind: ReasonKind
    cause: Change | None = None
    is_picked: bool = False
    text: str = ""


@dataclass(frozen=True)
class Fix:
    """A change of the trunk that the branch lacks. For a merged pull request, its merge."""

    change: Change
    reason: Reason
    applies: bool


@dataclass
class LaterChanges:
    """The trunk's changes that a branch does not descend from."""

    history: BranchHistory
    # What the descriptions of pull requests blame, by the commit that each was merged as.
    described: dict[str, Causes] = field(default_factory=dict)
    # Earlier ones were for an older release to decide on.
    since: datetime | None = None

    @cached_property
    def landings(self) -> dict[Change, list[Change]]:
        """Each with its commits, in landing order."""
        history = self.history
        inherited = by_id(history.commits)
        parts: dict[Commit, list[Change]] = defaultdict(list)
        for change in history.ahead:
            is_copy = change in history.tracer.backports
            is_plain_merge = change.commit.is_merge and not Change(change.commit).number
            if change.id not in inherited and not (is_copy or is_plain_merge):
                parts[change.landing[-1]].append(change)
        return {
            each[-1]: each
            for commit, each in parts.items()
            if each[-1].commit is commit and (not self.since or commit.committed_at >= self.since)
        }

    def coming(self, commits: Iterable[str]) -> dict[Change, Change | None]:
        """The sources of picks that have not merged, as `picks` below has them."""
        return dict.fromkeys(self.history.tracer.with_ids(commits))

    async def follow_ups(
        self, picks: Mapping[Change, Change | None], inherited: Iterable[Change] = ()
    ) -> list[Fix]:
        """`picks` has sources, each with the branch's commit, or None while that is on its way."""
        return await self._still_wanted(await self.blaming(picks, inherited), picks)

    async def candidates(
        self,
        picks: Mapping[Change, Change | None],
        inherited: Iterable[Change],
        bug_fixes: Mapping[Change, Reason],
    ) -> list[Fix]:
        """The follow-ups, and the other bug fixes whose faulty lines the branch has."""
        following = await self.blaming(picks, inherited)
        return await self._still_wanted({**bug_fixes, **following}, picks)

    async def blaming(
        self, picks: Mapping[Change, Change | None], inherited: Iterable[Change]
    ) -> dict[Change, Reason]:
        """Those that name one of these as a cause, or undo a part of a pick."""
        history = self.history
        found = await self._undoing(list(picks)) | await self._naming(picks, inherited)
        # A change that either side has undone needs no repair. The audit tells of its revert.
        blamed = {c: picks.get(c) or c for why in found.values() if (c := why.cause)}
        there = await history.on_trunk(list(blamed))
        landed = [own for cause, own in blamed.items() if picks.get(cause, own)]
        gone = {own for own, each in (await history.statuses(landed)).items() if not each.in_effect}
        standing = {c for c, own in blamed.items() if there[c].in_effect and own not in gone}
        return {change: why for change, why in found.items() if why.cause in standing}

    async def _naming(
        self, picks: Mapping[Change, Change | None], inherited: Iterable[Change]
    ) -> dict[Change, Reason]:
        history, repository = self.history, self.history.repository
        had: dict[Name, Change] = {}
        async for source in paced([*inherited, *picks] if self.landings else ()):
            for each in filter(None, (source, picks.get(source))):
                names = each.names(repository).union(filter(None, [history.number(each)]))
                had |= dict.fromkeys(names, source)
        may_name = might_name(had)
        claims = {}
        async for change, parts in paced(self.landings.items()):
            messages = filter(may_name, (part.commit.message for part in parts))
            said = (causes(message, repository) for message in messages)
            claim = reduce(or_, said, self.described.get(change.id, Causes()))
            if claim and not references.says_revert(change.commit.message):
                claims[change] = claim
        place = {commit.id: index for index, commit in enumerate(history.trunk_commits)}
        found = {}
        for change, claim in claims.items():
            earlier = [had[name] for name in claim.blamed & had.keys()]
            followed = [had[name] for name in claim.followed & had.keys() if had[name] in picks]
            earlier += followed if followed and await self._is_small(change) else []
            earlier = [c for c in earlier if place.get(c.landing[-1].id, -1) < place[change.id]]
            if earlier:
                cause = max(earlier, key=lambda c: (c.commit.committed_at, c.id))
                found[change] = Reason("names", cause, cause in picks)
        return found

    async def _is_small(self, change: Change) -> bool:
        (patch,) = await patches(self.history.repo, [change.span], renames=True)
        sizes = [len(file) for path, file in main_files(patch).items() if not is_test(path)]
        return bool(sizes) and sum(sizes) <= _SMALL_LINES

    async def _undoing(self, sources: Sequence[Change]) -> dict[Change, Reason]:
        """Those that put back what a source found, in some of its places."""
        if not (sources and self.history.trunk_commits):
            return {}
        stretch = await self.history.trunk.stretch()
        landings = {change.id: change for change in self.landings}
        found = {}
        for story in await follow(stretch, await self._no_longer_whole(sources)):
            for commit in {place.undone_by for place in story.places if place.undone_by}:
                change = landings.get(commit.id)
                if change and await self._is_retreat(story, change):
                    found[change] = Reason("undoes", story.made.change, is_picked=True)
        return found

    async def _no_longer_whole(self, sources: Sequence[Change]) -> list[Made]:
        """The files in which the trunk's tip lacks an edit. That spares reading the rest."""
        repo, stretch = self.history.repo, await self.history.trunk.stretch()
        spans = [source.span for source in sources]
        changed, renames = await stretch.edits_of(spans), await stretch.renames_of(spans)
        made = [
            Made(source, main_files(with_renames(each, moves)), moves)
            for source, each, moves in zip(sources, changed, renames, strict=True)
        ]
        now = await files(repo, stretch.tip.id, {path for each in made for path in each.edits})
        made = [
            each._replace(edits={p: e for p, e in each.edits.items() if e.new != now[p]})
            for each in made
        ]
        pairs = ((e, Edit(e.new, now[p])) for each in made for p, e in each.edits.items())
        diffs = await file_patches(repo, (edit for pair in pairs for edit in pair))
        found = []
        async for each in paced(made):
            lacking = {}
            for file in each.files(diffs):
                path, edit = file.path, each.edits[file.path]
                drift = diffs[Edit(edit.new, now[path])]
                await file.follow(path, now[path], drift, stretch.tip, merged_in=False)
                if any(place.undone_by for place in file.places):
                    lacking[path] = edit
            found += [each._replace(edits=lacking)] if lacking else []
        return found

    async def _is_retreat(self, story: Story, change: Change) -> bool:
        """New work takes old lines away all the time. A retreat says so, or does little else."""
        repo, source, message = self.history.repo, story.made.change, change.commit.message
        age = change.commit.committed_at - source.commit.committed_at
        if age > _RETREAT_WITHIN or references.speaks_of_reverts(source.commit.message):
            return False
        (patch,) = await patches(repo, [change.span], renames=True)
        lines = telling(net_lines(main_files(patch)))
        share = (lines & opposite(story.lines)).total() / max(lines.total(), 1)
        is_worded = says_fix(message) or references.says_undo(message)
        is_enough = share >= (_WORDED_SHARE if is_worded else _SILENT_SHARE)
        return is_enough and not await is_moved(repo, story.patch, [change.commit])

    async def _still_wanted(
        self, found: Mapping[Change, Reason], picks: Iterable[Change]
    ) -> list[Fix]:
        """Not one that the branch has or has had, nor one that the trunk has undone."""
        if not found:
            return []
        history, repo = self.history, self.history.repo
        start = min(change.commit.committed_at for change in found) - FORWARD_PORT
        own = [c for c in history.own if c.commit.committed_at >= start and not c.commit.is_merge]
        await history.trace(own)
        sources = [*picks, *(source for change in own for source in history.sources(change))]
        picked = {source.landing[-1].id for source in sources}
        changes = [
            change for change in self.landings if change in found and change.id not in picked
        ]
        fits = await footings(repo, changes, history.tip, history.trunk_commits[-1].id)
        changes = [
            change
            for change, footing in fits.items()
            if not footing.is_there and (found[change].cause or footing.has_faulty_lines)
        ]
        statuses = await history.on_trunk(changes)
        return [
            Fix(change, found[change], await applies(repo, change, fits[change], history.tip))
            for change in changes
            if statuses[change].is_intact
        ]
