"""Whether two changes, made in different places in history, are the same change."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence

from bot.concurrency import paced
from bot.git.commit import Span
from bot.git.diff import (
    Edit,
    Hunk,
    Patch,
    Region,
    before,
    edits,
    file_patches,
    find_renames,
    inverse,
    meeting,
    net_lines,
    patches,
    touches,
    trace_back,
    with_renames,
)
from bot.git.merge import merge
from bot.git.repo import Repo
from bot.git.trees import files

_WORD = re.compile(rb"[\w\x80-\xff]")


async def same_change(repo: Repo, change: Span, other: Span) -> bool:
    """Both make the same edits, and in the same places wherever git can tell."""
    first, second = await edits(repo, [change, other])
    if first == second:
        return True
    if len(first) != len(second):
        return False
    ours, theirs = await patches(repo, [change, other])
    if await asyncio.to_thread(lambda: net_lines(ours) != net_lines(theirs)):
        return False
    merged = await merge(repo, change, other.old)
    if not merged.conflicts:
        return merged.tree == (await repo.trees([other.new]))[other.new]
    if patch_id(ours) != patch_id(theirs):
        return False
    places = await places_on(repo, other.old, change.old, ours)
    return all(is_in_place(file.hunks, places[path]) for path, file in theirs.items())


async def places_on(repo: Repo, onto: str, base: str, patch: Patch) -> dict[str, list[Region]]:
    """Where, in the files of `onto`, the edits belong that a patch makes to `base`."""
    (drift,) = await patches(repo, [Span(onto, base)], patch) if patch else [{}]
    return {
        path: trace_back(drift[path].hunks if path in drift else (), before(file.hunks))
        for path, file in patch.items()
    }


async def edits_lines_of(repo: Repo, change: Span, base: str, patch: Patch) -> bool:
    """Whether a change edits the lines that a patch edits in a later `base`, under any name."""
    changed, drift = await edits(repo, [change, Span(change.new, base)])
    drift = {path: edit for path, edit in drift.items() if path in changed or path in patch}
    (moves,) = await find_renames(repo, [drift])
    drift = with_renames(drift, moves)
    shared = {path: changed[old] for path in patch if (old := moves.get(path, path)) in changed}
    diffs = await file_patches(repo, [*shared.values(), *(drift[p] for p in shared if p in drift)])
    for path, edit in shared.items():
        between = diffs[drift[path]].hunks if path in drift else ()
        places = trace_back(between, before(patch[path].hunks))
        if not diffs[edit].hunks or touches(diffs[edit].hunks, places):
            return True
    return False


async def collide(
    repo: Repo, changes: Sequence[Span], onto: str, matters: Callable[[str], bool]
) -> set[Span]:
    """Changes that conflict in a path that `matters`, as far as that can be told with no merge."""
    changed = await edits(repo, changes)
    now = await files(repo, onto, {path for each in changed for path in each})
    pairs = [
        (change, edit, Edit(edit.old, now[path]))
        for change, each in zip(changes, changed, strict=True)
        for path, edit in each.items()
        if matters(path) and edit.new.exists and now[path].exists and now[path] not in edit
    ]
    diffs = await file_patches(repo, (edit for _, *both in pairs for edit in both))
    found = set()
    async for change, ours, theirs in paced(pairs):
        made = {(hunk.old_start, hunk.removed, hunk.added) for hunk in diffs[theirs].hunks}
        rest = (h for h in diffs[ours].hunks if (h.old_start, h.removed, h.added) not in made)
        if touches(inverse(diffs[theirs].hunks), before(rest)):
            found.add(change)
    return found


def is_in_place(hunks: Sequence[Hunk], places: Sequence[Region]) -> bool:
    """Every place is edited, and nowhere else."""
    edited, reached = inverse(hunks), 0
    for met in (meeting(edited, *place) for place in sorted(places)):
        if not met or met.start > reached:
            return False
        reached = max(reached, met.stop)
    return reached == len(edited)


async def completes(repo: Repo, change: Span, other: Span) -> bool:
    """`other` is what is left to do of `change`, of which some may have been there already."""
    trees = await repo.trees([*change, *other])
    merged = await merge(repo, change, other.old)
    return not merged.conflicts and trees[other.old] != trees[other.new] == merged.tree


def patch_id(patch: Patch) -> int:
    """Equal for the same edits to the same paths. Unlike git's, it heeds whitespace."""
    return hash(frozenset((path, tuple(file.lines)) for path, file in patch.items()))


def has_words(line: bytes) -> bool:
    return bool(_WORD.search(line))


def telling(counts: Counter[bytes]) -> Counter[bytes]:
    """The lines that tell one change from another: not blanks or brackets, unless that is all."""
    worded = Counter({line: n for line, n in counts.items() if has_words(line)})
    return worded or counts


def text_lines(patch: Patch) -> Counter[bytes]:
    """The telling lines without their indentation, which a pick often has to change."""
    rows = (
        line[:1] + line[1:].strip()
        for file in patch.values()
        for line in (file.lines[len(file.notes) :] if file.hunks else file.notes)
    )
    return telling(Counter(rows))


def shares_lines(patch: Patch, other: Patch) -> bool:
    return bool(text_lines(patch) & text_lines(other))
