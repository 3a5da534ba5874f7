"""Follow a change through the later commits of a stretch, and note those that undo or redo it.

A commit undoes a change if it puts back what the change found, in every place that the change
edited. If it says that it reverts the change, any part is enough.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bot.concurrency import paced
from bot.git.commit import Commit
from bot.git.compare import telling, text_lines
from bot.git.diff import (
    Edit,
    Edits,
    FilePatch,
    Patch,
    edits,
    file_patches,
    lines_of,
    net_lines,
    opposite,
)
from bot.git.repo import Repo
from bot.git.trees import NO_FILE
from bot.history.changes import Change
from bot.history.places import FollowedFile, Place
from bot.history.references import Name
from bot.history.stretch import Step, Stretch

# The changes whose files are held in memory together.
_AT_ONCE = 250
# Such a line may be in another file by chance.
_STOCK_LINE = re.compile(rb"\+(?:return|import|raise|break|continue|pass|else|try|end)\b.{0,8}")


class Made(NamedTuple):
    """A change's edits, or some of them. A file that it renames is under its new name."""

    change: Change
    edits: Edits
    old_names: Mapping[str, str]

    def files(self, diffs: Mapping[Edit, FilePatch]) -> list[FollowedFile]:
        return [FollowedFile(p, e, diffs[e], self.old_names.get(p)) for p, e in self.edits.items()]


@dataclass
class Story:
    """What has happened to one change so far."""

    stretch: Stretch
    made: Made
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

    def __post_init__(self) -> None:
        self.named_at = self.stretch.naming(self.names)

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

    def steps_after(self, position: int) -> Iterator[Step]:
        """The commits that edit its files or name it. Both can change on the way."""
        stretch = self.stretch
        while True:
            later = [stretch.next_edit(file.path, position) for file in self.files]
            later += [index for index in self.named_at if index > position]
            if (position := min(later, default=stretch.end + 1)) > stretch.end:
                return
            yield stretch.steps[position]

    def passes(self, step: Step, diffs: Mapping[Edit, FilePatch]) -> bool:
        """Take a step of the first-parent line if it only shifts the lines, as nearly all do."""
        stretch, position = self.stretch, self.stretch.positions[step.commit.id]
        if position in self.named_at or position in stretch.undoing:
            return False
        if self.reverts and self._says_reland(step.commit):
            return False
        changed = stretch.edits_at(position)
        edited = [(file, changed[file.path]) for file in self.files if file.path in changed]
        shifts = [file.shifts(edit, diffs.get(edit)) for file, edit in edited]
        if None in shifts:
            return False
        for (file, edit), each in zip(edited, shifts, strict=True):
            file.shift(edit.new, each or ())
        return True

    async def take(self, step: Step, diffs: dict[Edit, FilePatch]) -> None:
        commit, merged_in = step.commit, step.merged_in
        applied = [place for place in self.places if place.is_applied]
        undone = sum(bool(place.undone_by) for place in self.places)
        paths = {file.path for file in self.files}
        is_edited = await self._move_on(step, diffs)
        # In the sum of many changes, an edit beside a revert looks like a rewrite, and a line that
        # another change adds looks like a move. So the branch that they were made on is asked.
        gone = [place for place in applied if not place.is_applied]
        is_sure = bool(gone) and not merged_in and await self._merges_a_revert(commit)
        for place in gone if is_sure else ():
            place.undone_by = commit

        undoers = [place.undone_by for place in self.places if place.undone_by]
        says_revert = not merged_in and await self._says_revert(commit, paths)
        is_all = undone < len(undoers) == len(self.places)
        if says_revert or (
            is_all and (is_sure or not await is_moved(self.stretch.repo, self.patch, undoers))
        ):
            if self.relands:
                self.earlier_reverts += self.reverts
                self.earlier_relands += self.relands
                self.reverts, self.relands, self.taken = [], [], []
                self.says_revert = self.says_reland = False
            steps = dict.fromkeys([*self.reverts, *undoers * is_all, commit])
            self.reverts = sorted(steps, key=lambda c: (self.stretch.positions[c.id], c is commit))
            self.taken += self.places if is_all else gone
            self.says_revert |= says_revert
            self.is_left_out = merged_in
            self.is_whole = not any(place.is_applied for place in self.places)
        elif self.reverts and not (self.is_restored and set(self.taken) <= set(applied)):
            says_reland = is_edited and self._says_reland(commit)
            if says_reland or any(p.is_applied and p not in applied for p in self.taken):
                self.relands.append(commit)
                self.names |= self._names_of(commit)
                self.named_at = self.stretch.naming(self.names)
                self.says_reland |= says_reland

    async def _move_on(self, step: Step, diffs: dict[Edit, FilePatch]) -> bool:
        """Bring the files to the step's end. Whether it edits any."""
        changed = await self.stretch.edits_in(step.span)
        edited = [file for file in self.files if file.path in changed]
        for file in edited:
            path = file.path
            if not changed[path].new.exists:
                (moves,) = await self.stretch.renames_of([step.span])
                path = next((new for new, old in moves.items() if old == path), path)
            # One that found no room beside the others may fit alone.
            if (edit := Edit(file.entry, changed[path].new)) not in diffs or diffs[
                edit
            ].is_too_large:
                diffs |= await file_patches(self.stretch.repo, [edit])
            await file.follow(path, edit.new, diffs[edit], step.commit, merged_in=step.merged_in)
        return bool(edited)

    async def _merges_a_revert(self, commit: Commit) -> bool:
        if not self.stretch.is_branch_merge(commit):
            return False
        stories = await follow(await self.stretch.merged_by(commit), [self.made])
        return any(story.reverts and not story.relands for story in stories)

    async def _says_revert(self, commit: Commit, old_paths: set[str]) -> bool:
        """And it does: a part of the change if it names that, or else most of it."""
        stretch, position = self.stretch, self.stretch.positions[commit.id]
        names_it = position in self.named_at
        if stretch.is_brought(commit) or not (names_it or position in stretch.undoing):
            return False
        # Its own lines may all stand, while equal ones went from another place.
        if not names_it and all(place.is_applied and place.hunk.added for place in self.places):
            return False
        paths = old_paths.union(*((file.first_path, file.path) for file in self.files))
        (changed,) = await stretch.edits_of([commit.span])
        near = {path: changed[path] for path in paths & changed.keys()}
        diffs = await file_patches(stretch.repo, near.values())
        taken = (self.lines & opposite(lines_of(near, diffs))).total()
        return taken > (0 if names_it else self.lines.total() / 2)

    def _says_reland(self, commit: Commit) -> bool:
        stretch, position = self.stretch, self.stretch.positions[commit.id]
        is_named = position in stretch.naming_any and (
            any(position in stretch.naming(self._names_of(each)) for each in self.reverts)
            or stretch.lands_again(position, self.names)
        )
        return is_named or not self.names.isdisjoint(stretch.names_at(commit))

    def _names_of(self, commit: Commit) -> set[Name]:
        """Of a revert or a reland. A branch's merge has those of much other work too."""
        return set() if self.stretch.is_branch_merge(commit) else self.stretch.names_at(commit)


async def follow(stretch: Stretch, changes: Sequence[Made]) -> list[Story]:
    """A change that was gone before the stretch began has no story in it."""
    if changes:
        await stretch.read_edits(min(stretch.position(made.change) for made in changes))
    stories = []
    for start in range(0, len(changes), _AT_ONCE):
        batch = changes[start : start + _AT_ONCE]
        ways = [(made, *stretch.way_in(made.change)) async for made in paced(batch)]
        diffs = await _diffs_on(stretch, ways)
        async for made, steps, position in paced(ways):
            story = Story(stretch, made, made.files(diffs), made.change.names(stretch.repository))
            for step in steps:
                await story.take(step, diffs)
            if position >= 0 or not story.reverts:
                async for step in paced(story.steps_after(position)):
                    if not story.passes(step, diffs):
                        await story.take(step, diffs)
                stories.append(story)
    return stories


async def _diffs_on(
    stretch: Stretch, ways: Sequence[tuple[Made, list[Step], int]]
) -> dict[Edit, FilePatch]:
    """All that the changes will meet, in one fetch of trees and one of blobs."""
    await stretch.edits_of([step.span for _, steps, _ in ways for step in steps])
    wanted = {edit for made, _, _ in ways for edit in made.edits.values()}
    async for made, steps, _ in paced(ways):
        for changed in await stretch.edits_of([step.span for step in steps]):
            wanted |= {changed[path] for path in made.edits if path in changed}
    later = await stretch.versions([(path, at) for made, _, at in ways for path in made.edits])
    return await file_patches(stretch.repo, wanted.union(*later.values()))


async def is_moved(repo: Repo, patch: Patch, commits: Collection[Commit]) -> bool:
    """Whether the commits that took its new lines away put most of them somewhere else."""
    counts = text_lines(patch)
    if not (new := {line for line in counts - opposite(counts) if line.startswith(b"+")}):
        return False
    changed = await edits(repo, [commit.span for commit in set(commits)])
    kept = [(path, edit) for each in changed for path, edit in each.items() if edit.new.exists]
    diffs = await file_patches(repo, (edit for _, edit in kept))
    blocks = [
        (path, block)
        async for path, edit in paced(kept)
        for part in [FilePatch((hunk,)) for hunk in diffs[edit].hunks] or [diffs[edit]]
        if new & (block := {line for line in text_lines({path: part}) if line[:1] == b"+"})
    ]
    if len(moved := new & {line for _, block in blocks for line in block}) * 2 <= len(new):
        return False
    # New work may have a line that the file repeats, or that any file has. A move has no new one.
    was = (Edit(NO_FILE, each[path].old) for each in changed for path in patch if path in each)
    had = [text_lines({"": file}) for file in (await file_patches(repo, was)).values()]
    stock = set(filter(_STOCK_LINE.fullmatch, moved))
    if any(all(each[line] <= counts[line] for each in had) for line in moved - stock):
        return True
    old = set().union(*had)
    return any(block <= old for path, block in blocks if path in patch or moved != stock)
