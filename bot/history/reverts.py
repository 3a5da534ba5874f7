"""Has a change been undone on a branch, and has it landed again?

A commit undoes a change if it puts back what the change found, in every place that the change
edited. If it says that it reverts the change, any part is enough.
"""

import asyncio
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bot.git.commit import Commit, Span, by_id, descendants, walk
from bot.git.compare import telling, text_lines
from bot.git.diff import (
    Edit,
    Edits,
    FilePatch,
    Patch,
    edits,
    file_patches,
    files,
    find_renames,
    net_lines,
    opposite,
    patches,
    with_renames,
)
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, is_document, runs_of
from bot.history.places import FollowedFile, Place
from bot.history.references import Name

# For so few changes, comparing each with the tip costs less than reading the commits between.
_FEW = 250
# How much of a revert may differ from the inverse of what it reverts.
_CONFLICT_SHARE = 0.1
# How many of a file's earlier edits are tried as the one that a commit undoes.
_LOOK_BACK = 20
# Such a line may be in another file by chance.
_STOCK_LINE = re.compile(rb"\+(?:return|import|raise|break|continue|pass|else|try|end)\b.{0,8}")
# A commit that takes text from so many other documents is clearing up, as after a release.
_CLEARING_UP = 3


@dataclass(frozen=True)
class RevertStatus:
    # The commits that last undid it, and those that then brought it back.
    reverts: tuple[Commit, ...] = ()
    relands: tuple[Commit, ...] = ()
    # It came back as it was.
    is_restored: bool = False
    # The reverts do nothing else, so a branch can pick them.
    is_plain: bool = False
    # They call themselves reverts.
    says_revert: bool = False
    # Nothing of it was left by the reverts.
    is_whole: bool = False
    # The merge that brought its commit left its lines out, as `git merge -s ours` does.
    is_left_out: bool = False
    # Those that undid it before it last came back, and those that brought it back before that.
    earlier_reverts: tuple[Commit, ...] = ()
    earlier_relands: tuple[Commit, ...] = ()
    # Files in which a part of it is gone, though it is in effect. Only a thorough look gives them.
    lost: tuple[str, ...] = ()

    @property
    def in_effect(self) -> bool:
        return not self.reverts or bool(self.relands)

    @property
    def is_intact(self) -> bool:
        """In effect as it first landed."""
        return not self.reverts or self.is_restored


class _Step(NamedTuple):
    commit: Commit
    # From the commit before it on the way, which for a merge may be its second parent.
    span: Span


@dataclass
class _Story:
    """What has happened to one change so far."""

    change: Change
    files: list[FollowedFile]
    names: set[Name]
    reverts: list[Commit] = field(default_factory=list)
    relands: list[Commit] = field(default_factory=list)
    earlier_reverts: list[Commit] = field(default_factory=list)
    earlier_relands: list[Commit] = field(default_factory=list)
    # The places that the reverts took.
    taken: list[Place] = field(default_factory=list)
    says_revert: bool = False
    says_reland: bool = False
    is_whole: bool = False
    is_left_out: bool = False

    @cached_property
    def places(self) -> list[Place]:
        return [place for file in self.files for place in file.places]

    @cached_property
    def patch(self) -> Patch:
        return {file.first_path: file.patch for file in self.files}

    @cached_property
    def lines(self) -> Counter[bytes]:
        return telling(net_lines(self.patch))

    @property
    def is_restored(self) -> bool:
        return bool(self.taken) and all(place.is_applied for place in self.taken)


class Timeline:
    """A stretch of one branch's history, up to its tip."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], repository: str | None) -> None:
        self._repo, self.repository = repo, repository
        self._commits = walk(by_id(commits), [commits[-1].id]) if commits else []
        self._runs = list(runs_of(self._commits))
        self._position = {
            each.id: index
            for index, (commit, brought) in enumerate(self._runs)
            for each in (commit, *brought)
        }
        # By path: the positions of the commits that edit it, and their edits.
        self._edits: dict[str, dict[int, Edit]] = {}
        self._edited_at: dict[str, list[int]] = {}
        # Held here, because a long history has more than the repository keeps at hand.
        self._changed: dict[Span, Edits] = {}
        self._renames: dict[Change, dict[str, str]] = {}
        self._read_from = len(self._runs)

    async def status(self, change: Change, *, thorough: bool = False) -> RevertStatus:
        return (await self.statuses([change], thorough=thorough))[change]

    async def statuses(
        self, changes: Sequence[Change], *, thorough: bool = False
    ) -> dict[Change, RevertStatus]:
        """The changes are the branch's, of this stretch or older.

        Unless `thorough`, a revert without words is passed over once the change is back.
        """
        found = dict.fromkeys(changes, RevertStatus())
        changes = [c for c in changes if self._runs and c.id != self._runs[-1][0].id]
        changed = await edits(self._repo, [change.span for change in changes])
        self._renames |= zip(changes, await find_renames(self._repo, changed), strict=True)
        made = {
            change: with_renames(paths, self._renames[change])
            for change, paths in zip(changes, changed, strict=True)
            if paths
        }
        named = {change for change in made if thorough or self.is_named(change)}
        unnamed = await self._not_plainly_there({c: made[c] for c in made if c not in named})
        if named or unnamed:
            await self._read_edits(min(self._position.get(c.id, 0) for c in (*named, *unnamed)))
        suspects = [*named, *await self._perhaps_undone({c: made[c] for c in unnamed})]
        for change, story in (await self._follow({c: made[c] for c in suspects})).items():
            found[change] = await self._conclude(story, thorough=thorough)
        return found

    async def new_paths(self, changes: Sequence[Change]) -> set[str]:
        """The names to which the files of these changes have been moved since."""
        if not self._runs:
            return set()
        changed = await edits(self._repo, [change.span for change in changes])
        now = await files(self._repo, self._runs[-1][0].id, {p for each in changed for p in each})
        gone = {
            change: missing
            for change, each in zip(changes, changed, strict=True)
            if (missing := {p: e for p, e in each.items() if e.new.exists and not now[p].exists})
        }
        if gone:
            await self._read_edits(min(self._position.get(change.id, 0) for change in gone))
        return {file.path for story in (await self._follow(gone)).values() for file in story.files}

    async def is_revert(self, change: Change) -> bool:
        """Whether it takes an earlier change away, in words or none. To land one again is not."""
        if change.says_revert or change.id not in self._position:
            return change.says_revert
        await self._read_edits(0)
        position = self._position[change.id]
        (changed,) = await edits(self._repo, [change.span])
        near = {
            index
            for path in changed
            for index in [i for i in self._edited_at.get(path, []) if i < position][-_LOOK_BACK:]
        }
        commit = self._runs[position][0]
        until = Timeline(self._repo, walk(by_id(self._commits), [commit.id]), self.repository)
        earlier = [
            Change(each)
            for on_line, brought in (self._runs[index] for index in sorted(near, reverse=True))
            for each in (on_line, *brought[-_FEW:])
        ]
        paths = await edits(self._repo, [each.span for each in earlier])
        within = [
            c for c, each in zip(earlier, paths, strict=True) if each.keys() <= changed.keys()
        ]
        for other, status in (await until.statuses(within)).items():
            if commit in status.reverts and (status.is_plain or status.says_revert):
                return not await self.is_revert(other)
        return False

    @cached_property
    def _claims(self) -> dict[Name, list[int]]:
        """By name, the positions of the commits that say they revert it or land it again."""
        claims = defaultdict(list)
        for commit in self._commits:
            reland = references.relanded_name(commit.message)
            for name in {reland, *references.reverted_names(commit.message, self.repository)}:
                if name:
                    claims[name].append(self._position[commit.id])
        return claims

    def _naming(self, names: Iterable[Name]) -> set[int]:
        return {position for name in names for position in self._claims.get(name, ())}

    def is_named(self, change: Change) -> bool:
        """Whether a later commit says that it reverts the change, or lands it again."""
        later = self._naming(change.names(self.repository)) if self._claims else ()
        return max(later, default=-1) > self._position.get(change.id, -1)

    async def _not_plainly_there(self, made: Mapping[Change, Edits]) -> list[Change]:
        """Leave out what the tip plainly has. That is most changes, and it reads no history."""
        if not made:
            return []
        tip = self._runs[-1][0]
        now = await files(self._repo, tip.id, {path for each in made.values() for path in each})
        drift = {
            change: edited
            for change, each in made.items()
            if (edited := {p: Edit(e.new, now[p]) for p, e in each.items() if e.new != now[p]})
        }
        if len(drift) > _FEW:
            return list(drift)
        wanted = (edit for c in drift for edit in (*made[c].values(), *drift[c].values()))
        diffs = await file_patches(self._repo, wanted)
        gone = []
        for change, edited in drift.items():
            kept, is_any_undone = 0, False
            for path, edit in made[change].items():
                file = FollowedFile(path, edit, diffs[edit], self._renames[change].get(path))
                if path in edited:
                    name = path if now[path].exists else ""
                    file.follow(name, now[path], diffs[edited[path]], tip, merged_in=False)
                for place in file.places:
                    size = len(place.hunk.added) + len(place.hunk.removed)
                    # Lines that were removed, put back and then edited leave no trace at the tip.
                    is_sure = bool(place.hunk.added) or path not in edited
                    kept += size * is_sure if place.is_applied else -size
                    is_any_undone |= bool(place.undone_by) and path in edited and now[path].exists
            if kept <= 0 or is_any_undone:
                gone.append(change)
        return gone

    async def _perhaps_undone(self, made: Mapping[Change, Edits]) -> list[Change]:
        """Without words, all of its files must be undone. So try the one that is edited least."""
        worded, quietest = await self._perhaps_rolled_back(made), {}
        for change, changed in made.items():
            later = {path: self._later(path, self._position.get(change.id, -1)) for path in changed}
            path = min(later, key=lambda each: len(later[each]))
            # Its own pull request may have taken it back before the merge.
            if change not in worded and (later[path] or self._is_brought(change)):
                quietest[change] = {path: changed[path]}
        stories = await self._follow(quietest)
        return [*worded, *(change for change, story in stories.items() if story.reverts)]

    async def _perhaps_rolled_back(self, made: Mapping[Change, Edits]) -> list[Change]:
        """Those of which a later commit that speaks of undoing takes back most lines."""
        undoers: dict[tuple[Change, int], Edits] = defaultdict(dict)
        for change, changed in made.items():
            for path in changed:
                later = self._later(path, self._position.get(change.id, -1))
                for index in self._undoing.intersection(later):
                    undoers[change, index][path] = self._edits[path][index]
        wanted = (
            e for (c, _), each in undoers.items() for e in (*each.values(), *made[c].values())
        )
        diffs = await file_patches(self._repo, wanted)
        own = {c: telling(_lines_of(made[c], diffs)) for c in {c for c, _ in undoers}}
        found = {
            change
            for (change, _), changed in undoers.items()
            if (own[change] & opposite(_lines_of(changed, diffs))).total() * 2 > own[change].total()
        }
        return [change for change in made if change in found]

    def _is_brought(self, change: Change) -> bool:
        position = self._position.get(change.id)
        return (
            position is not None
            and change.id not in self._runs[position][0].parents[1:]
            and self._runs[position][0].id != change.id
        )

    @cached_property
    def _undoing(self) -> set[int]:
        """The positions of the commits whose titles speak of undoing something."""
        return {
            position
            for position, (commit, brought) in enumerate(self._runs)
            if references.says_undo(commit.message)
            or (brought and all(references.says_undo(each.message) for each in brought))
        }

    def _is_branch_merge(self, commit: Commit) -> bool:
        """Whether it merges many changes of another branch, and not one pull request."""
        on_line, brought = self._runs[self._position[commit.id]]
        return on_line is commit and len(brought) > 1 and not Change(commit).number

    async def _read_edits(self, start: int) -> None:
        positions = range(start, self._read_from)
        changed = await self._edits_of([self._runs[index][0].span for index in positions])
        for index, paths in zip(positions, changed, strict=True):
            for path, edit in paths.items():
                self._edits.setdefault(path, {})[index] = edit
        self._edited_at = {path: sorted(each) for path, each in self._edits.items()}
        self._read_from = min(start, self._read_from)

    async def _edits_of(self, spans: Sequence[Span]) -> list[Edits]:
        if new := [span for span in spans if span not in self._changed]:
            self._changed |= zip(new, await edits(self._repo, new), strict=True)
        return [self._changed[span] for span in spans]

    def _later(self, path: str, position: int) -> list[int]:
        positions = self._edited_at.get(path, [])
        return positions[bisect_right(positions, position) :]

    async def _follow(self, made: Mapping[Change, Edits]) -> dict[Change, _Story]:
        stories, changes = {}, list(made)
        for start in range(0, len(changes), _FEW):
            ways = {change: self._way_in(change) for change in changes[start : start + _FEW]}
            # All that the batch needs, in one fetch of trees and one of blobs.
            await self._edits_of([step.span for steps, _ in ways.values() for step in steps])
            wanted = {edit for change in ways for edit in made[change].values()}
            for change, (steps, position) in ways.items():
                for changed in await self._edits_of([step.span for step in steps]):
                    wanted |= {changed[path] for path in made[change] if path in changed}
                for path in made[change]:
                    wanted |= {self._edits[path][index] for index in self._later(path, position)}
            diffs = await file_patches(self._repo, wanted)
            for change, (steps, position) in ways.items():
                old = self._renames.get(change, {})
                followed = [
                    FollowedFile(p, e, diffs[e], old.get(p)) for p, e in made[change].items()
                ]
                story = stories[change] = _Story(change, followed, change.names(self.repository))
                for step in steps:
                    await self._take(story, step, diffs)
                if position < 0 and story.reverts:
                    # It was gone before this stretch began.
                    del stories[change]
                    continue
                for step in self._steps_after(position, story):
                    await self._take(story, step, diffs)
                await asyncio.sleep(0)  # Diffs that are known never wait, and others need a turn.
        return stories

    def _way_in(self, change: Change) -> tuple[list[_Step], int]:
        """The steps from a commit to the first-parent line, and the position that they reach."""
        position = self._position.get(change.id)
        if position is not None and self._runs[position][0].id == change.id:
            return [], position
        if position is None:
            built = descendants(change.commit, self._commits)
            if not built:
                first = self._runs[0][0]
                return [_Step(first, Span(change.id, first.span.old))], -1
            position = min(self._position[commit.id] for commit in built)
        commit, brought = self._runs[position]
        known = by_id([change.commit, *descendants(change.commit, brought)])
        steps: list[_Step] = []
        while commit.id != change.id:
            parent = next(known[sha] for sha in commit.parents if sha in known)
            steps.append(_Step(commit, Span(parent.id, commit.id)))
            commit = parent
        return steps[::-1], position

    def _steps_after(self, position: int, story: _Story) -> Iterator[_Step]:
        """The commits that edit its files or name it. Both can change on the way."""
        while later := [
            *(index for file in story.files for index in self._later(file.path, position)[:1]),
            *(index for index in self._naming(story.names) if index > position),
        ]:
            position = min(later)
            commit = self._runs[position][0]
            yield _Step(commit, commit.span)

    async def _take(self, story: _Story, step: _Step, diffs: dict[Edit, FilePatch]) -> None:
        commit, merged_in = step.commit, step.span != step.commit.span
        applied = [place for place in story.places if place.is_applied]
        undone = sum(bool(place.undone_by) for place in story.places)
        (changed,) = await self._edits_of([step.span])
        edited = [file for file in story.files if file.path in changed]
        for file in edited:
            path = await self._new_path(file.path, changed)
            edit = Edit(file.entry, changed[path].new)
            if edit not in diffs:
                # Under its new name, the rest of its history is needed too.
                later = self._later(path, self._position[commit.id])
                wanted = [edit, *(self._edits[path][index] for index in later)]
                diffs |= await file_patches(self._repo, (e for e in wanted if e not in diffs))
            file.follow(path, edit.new, diffs[edit], commit, merged_in=merged_in)
        # In the sum of many changes, a revert and an edit beside it look like one rewrite.
        rewritten = [place for place in applied if not (place.is_applied or place.undone_by)]
        if rewritten and not merged_in and self._is_branch_merge(commit):
            other_side = Timeline(
                self._repo, self._runs[self._position[commit.id]][1], self.repository
            )
            if not (await other_side.status(story.change)).in_effect:
                for place in rewritten:
                    place.undone_by = commit

        undoers = [place.undone_by for place in story.places if place.undone_by]
        says_revert = not merged_in and await self._says_revert(story, commit)
        is_all = undone < len(undoers) == len(story.places)
        if says_revert or (is_all and not await self._moved(story.patch, undoers)):
            if story.relands:
                story.earlier_reverts += story.reverts
                story.earlier_relands += story.relands
                story.reverts, story.relands, story.taken = [], [], []
                story.says_revert = story.says_reland = False
            steps = dict.fromkeys([*story.reverts, *undoers * is_all, commit])
            story.reverts = sorted(steps, key=lambda c: (self._position[c.id], c is commit))
            story.taken += [p for p in story.places if p.undone_by and is_all]
            story.taken += [place for place in applied if not place.is_applied]
            story.says_revert |= says_revert
            story.is_left_out = merged_in
            story.is_whole = not any(place.is_applied for place in story.places)
        elif story.reverts and not (story.is_restored and set(story.taken) <= set(applied)):
            says_reland = bool(edited) and self._says_reland(story, commit)
            if says_reland or any(p.is_applied and p not in applied for p in story.taken):
                story.relands.append(commit)
                story.names |= self._names_at(commit)
                story.says_reland |= says_reland

    async def _new_path(self, path: str, changed: Edits) -> str:
        (moves,) = [{}] if changed[path].new.exists else await find_renames(self._repo, [changed])
        return next((new for new, old in moves.items() if old == path), path)

    async def _says_revert(self, story: _Story, commit: Commit) -> bool:
        """And it does: a part of the change if it names that, or else most of it."""
        position = self._position[commit.id]
        is_on_line = self._runs[position][0] is commit
        names_it = is_on_line and position in self._naming(story.names)
        if not names_it and not (is_on_line and position in self._undoing):
            return False
        paths = {path for file in story.files for path in (file.first_path, file.path)}
        (changed,) = await self._edits_of([commit.span])
        near = {path: changed[path] for path in paths & changed.keys()}
        diffs = await file_patches(self._repo, near.values())
        taken = (story.lines & opposite(_lines_of(near, diffs))).total()
        return taken > (0 if names_it else story.lines.total() / 2)

    def _says_reland(self, story: _Story, commit: Commit) -> bool:
        reverts = {name for revert in story.reverts for name in self._names_at(revert)}
        is_named = self._position[commit.id] in self._naming(story.names | reverts)
        return is_named or not story.names.isdisjoint(self._names_at(commit))

    def _names_at(self, commit: Commit) -> set[Name]:
        on_line, brought = self._runs[self._position[commit.id]]
        commits = [commit, *brought] if on_line is commit else [commit]
        return {name for each in commits for name in Change(each).names(self.repository)}

    async def _moved(self, patch: Patch, commits: Collection[Commit]) -> bool:
        """Whether the commits that took its new lines away put most of them somewhere else."""
        counts = text_lines(patch)
        new = {line for line in counts - opposite(counts) if line.startswith(b"+")}
        diffs = await patches(self._repo, [commit.span for commit in set(commits)])
        kept = {line for diff in diffs for line in text_lines(diff)}
        nearby = {
            line for diff in diffs for line in text_lines({p: diff[p] for p in patch if p in diff})
        }
        moved = new & kept
        is_telling = moved <= nearby or not all(map(_STOCK_LINE.fullmatch, moved))
        return is_telling and len(moved) * 2 > len(new)

    async def _conclude(self, story: _Story, *, thorough: bool) -> RevertStatus:
        lost = [file.first_path for file in story.files if thorough and await self._is_lost(file)]
        is_worded = story.says_revert or story.says_reland
        if not story.reverts or (story.is_restored and not is_worded and not thorough):
            return RevertStatus(lost=tuple(lost))
        relands = story.relands if story.is_restored or story.says_reland or not is_worded else []
        undoing, redoing = [
            net_lines(*await patches(self._repo, [commit.span for commit in commits], renames=True))
            for commits in (story.reverts, relands)
        ]
        lines = net_lines(*await patches(self._repo, [story.change.span], renames=True))
        is_restored = story.is_restored or (bool(relands) and redoing in (lines, opposite(undoing)))
        # A second landing often has the first one's lines, and the repair that they needed.
        if story.says_reland and not any(map(self._is_branch_merge, relands)):
            is_restored &= not any(line[1:].strip() for line in redoing - lines - opposite(undoing))
        is_plain = only_undoes(undoing, lines, says_revert=story.says_revert)
        if not (thorough or is_plain or is_worded) and await self._is_by_the_way(story):
            return RevertStatus()
        status = RevertStatus(
            tuple(story.reverts),
            tuple(relands),
            is_restored,
            is_plain,
            story.says_revert,
            story.is_whole,
            story.is_left_out,
            tuple(story.earlier_reverts),
            tuple(story.earlier_relands),
        )
        if relands and not is_restored:
            # What came back is another change, which may have been undone in its turn.
            again = await self.status(Change(relands[-1], aliases=frozenset(story.names)))
            status = status if again.in_effect else replace(again, is_plain=False)
        return replace(status, lost=tuple(lost))

    async def _is_by_the_way(self, story: _Story) -> bool:
        """Whether other work has only swept it away: blank lines, or one notice among many."""
        hunks = [place.hunk for place in story.places]
        if not any(line.strip() for hunk in hunks for line in (*hunk.added, *hunk.removed)):
            return True
        if not all(map(is_document, story.patch)):
            return False
        (patch,) = await patches(self._repo, [story.reverts[-1].span])
        others = (patch[path] for path in patch.keys() - story.patch.keys() if is_document(path))
        return sum(any(hunk.removed for hunk in file.hunks) for file in others) >= _CLEARING_UP

    async def _is_lost(self, file: FollowedFile) -> bool:
        if any(place.is_dropped for place in file.places):
            return True
        undoers = [place.undone_by for place in file.places if place.undone_by]
        return bool(undoers) and not await self._moved({file.path: file.patch}, undoers)


def _lines_of(changed: Edits, diffs: Mapping[Edit, FilePatch]) -> Counter[bytes]:
    return net_lines({path: diffs[edit] for path, edit in changed.items()})


def only_undoes(lines: Counter[bytes], undone: Counter[bytes], *, says_revert: bool) -> bool:
    """By net lines. A commit that calls itself a revert may have had to resolve a conflict."""
    other_work = telling(lines) - opposite(undone)
    return other_work.total() <= telling(lines).total() * _CONFLICT_SHARE * says_revert


def is_kept(change: Change, status: RevertStatus, kept: Collection[tuple[str, str]]) -> bool:
    """Whether a person has chosen to keep it in spite of this very revert."""
    return any((commit.id, status.reverts[-1].id) in kept for commit in change.landing)
