"""Whether a branch has the lines that a trunk's change repairs, and whether that applies there.

A merge for each of hundreds of changes would take too long, so their files are compared instead.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from bot.concurrency import paced
from bot.git.commit import Span
from bot.git.diff import (
    Edit,
    Edits,
    FilePatch,
    Hunk,
    before,
    edits,
    file_patches,
    inverse,
    meeting,
    touches,
)
from bot.git.merge import would_alter
from bot.git.repo import Repo
from bot.git.trees import Entry, files
from bot.history.changes import Change, is_code, is_release_notes

T = TypeVar("T")


@dataclass(frozen=True)
class Footing:
    # The branch has half of the lines that it replaces or, if it only adds, of those beside them.
    has_faulty_lines: bool
    # The branch has made all of its edits.
    is_there: bool
    # None if only a merge can tell.
    applies: bool | None


@dataclass(frozen=True)
class _File:
    edit: Edit
    # The branch's version, perhaps under the name that it had before the trunk moved it.
    theirs: Entry
    is_moved: bool

    @property
    def drift(self) -> Edit:
        return Edit(self.edit.old, self.theirs)

    @property
    def is_shared(self) -> bool:
        return self.edit.old.exists and self.theirs.exists


def main_files(by_path: Mapping[str, T]) -> dict[str, T]:
    """A change's code, if it has any. Tests and release notes come with most changes."""
    rest = {path: each for path, each in by_path.items() if not is_release_notes(path)}
    return {path: each for path, each in rest.items() if is_code(path)} or rest


async def footings(
    repo: Repo, changes: Sequence[Change], tip: str, trunk: str
) -> dict[Change, Footing]:
    changed = await edits(repo, [change.span for change in changes])
    now = await files(repo, tip, {path for each in changed for path in each})
    absent = {p for each in changed for p, e in each.items() if e.old.exists and not now[p].exists}
    moved = await _before_moves(repo, absent, tip, trunk)
    sides = [
        {
            path: _File(edit, moved.get(path, now[path]), path in moved)
            for path, edit in each.items()
        }
        for each in changed
    ]
    shared = (file for each in sides for file in each.values() if file.is_shared)
    diffs = await file_patches(repo, (e for file in shared for e in (file.edit, file.drift)))
    return {
        change: Footing(
            _has_faulty_lines(each, diffs),
            all(_is_made(file, diffs) for file in (main_files(each) or each).values()),
            _applies(each, diffs),
        )
        async for change, each in paced(zip(changes, sides, strict=True))
    }


async def applies(repo: Repo, change: Change, footing: Footing, tip: str) -> bool:
    if footing.applies is not None:
        return footing.applies
    return await would_alter(repo, change.span, tip) is not None


async def _before_moves(repo: Repo, paths: set[str], tip: str, trunk: str) -> dict[str, Entry]:
    """Most moved files keep their names. Whether it is the same file shows in its lines."""
    since: list[Edits] = await edits(repo, [Span(tip, trunk)]) if paths else [{}]
    gone = defaultdict(list)
    for path, edit in since[0].items():
        if not edit.new.exists:
            gone[PurePosixPath(path).name].append(edit.old)
    return {p: same[0] for p in paths if len(same := gone.get(PurePosixPath(p).name, [])) == 1}


def _has_faulty_lines(sides: Mapping[str, _File], diffs: Mapping[Edit, FilePatch]) -> bool:
    judged = main_files({path: file for path, file in sides.items() if file.edit.old.exists})
    replaced: list[bool] = []
    beside: list[bool] = []
    for file in judged.values():
        if not file.is_shared or not diffs[file.edit].hunks or diffs[file.drift].is_too_large:
            replaced.append(file.theirs == file.edit.old)
            continue
        lost = inverse(diffs[file.drift].hunks)
        for hunk in diffs[file.edit].hunks:
            lines = enumerate(hunk.removed, hunk.old_start)
            replaced += [_is_kept(number, lost) for number, line in lines if line.strip()]
            if not hunk.removed:
                beside += [
                    _is_kept(number, lost) for number in (hunk.old_start - 1, hunk.old_start)
                ]
    found = replaced or beside
    return any(found) and sum(found) * 2 >= len(found)


def _is_kept(number: int, lost: Sequence[Hunk]) -> bool:
    near = (lost[index] for index in meeting(lost, number, number))
    return not any(hunk.new_start <= number < hunk.new_end for hunk in near)


def _is_made(file: _File, diffs: Mapping[Edit, FilePatch]) -> bool:
    if file.theirs == file.edit.new:
        return True
    if not (file.is_shared and diffs[file.edit].hunks):
        return False
    return not _still_to_do(file, diffs)


def _still_to_do(file: _File, diffs: Mapping[Edit, FilePatch]) -> list[Hunk]:
    made = {(hunk.old_start, hunk.removed, hunk.added) for hunk in diffs[file.drift].hunks}
    return [h for h in diffs[file.edit].hunks if (h.old_start, h.removed, h.added) not in made]


def _applies(sides: Mapping[str, _File], diffs: Mapping[Edit, FilePatch]) -> bool | None:
    is_sure = True
    for file in sides.values():
        if file.is_moved:
            is_sure = False
        elif file.theirs in file.edit:
            continue
        elif not (file.is_shared and file.edit.new.exists):
            return False
        elif not (diffs[file.edit].hunks and diffs[file.drift].hunks):
            is_sure = False
        elif touches(inverse(diffs[file.drift].hunks), before(_still_to_do(file, diffs))):
            return False
    return is_sure or None
