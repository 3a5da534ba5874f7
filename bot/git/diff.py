"""What changed between trees: paths, which need no blobs, and lines, which do."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.git import limits
from bot.git.commit import EMPTY_TREE, Span
from bot.git.errors import CommandFailed
from bot.git.process import lines
from bot.git.repo import Repo

MARKER = re.compile(rb"^(?:<{7,}|>{7,})(?: |\r?$)", re.MULTILINE)

_ABSENT, _SUBMODULE = "000000", "160000"
_RAW = re.compile(rb"(\w{40} \w{40})\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")
_FILE = re.compile(rb"^diff --git a/(\d+) .*\n", re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)
_NO_NEWLINE = b"\n\\ No newline at end of file"
_FILES_AT_ONCE = 500
# Past this many pairs of a deleted and an added file, only an unchanged file counts as renamed.
_RENAME_PAIRS = 10_000
_PATHS_AS_ARGUMENTS = 500

# A half-open range of lines. Git sees a conflict where two edits overlap or merely meet.
Region = tuple[int, int]


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def exists(self) -> bool:
        return self.mode != _ABSENT

    @property
    def is_blob(self) -> bool:
        return self.mode not in (_ABSENT, _SUBMODULE)


NO_FILE = Entry(_ABSENT, "0" * 40)


class Edit(NamedTuple):
    old: Entry
    new: Entry


class Hunk(NamedTuple):
    """Lines are counted from zero."""

    old_start: int
    new_start: int
    removed: tuple[bytes, ...]
    added: tuple[bytes, ...]

    @property
    def old_end(self) -> int:
        return self.old_start + len(self.removed)

    @property
    def new_end(self) -> int:
        return self.new_start + len(self.added)


@dataclass(frozen=True, slots=True)
class FilePatch:
    hunks: tuple[Hunk, ...] = ()
    # What has no lines, such as a mode or a binary file's id, written as if it had.
    notes: tuple[bytes, ...] = ()

    @property
    def lines(self) -> list[bytes]:
        """With their signs. They have no place, so they are equal wherever the edit is made."""
        signed = list(self.notes)
        for hunk in self.hunks:
            signed += [b"-" + line for line in hunk.removed]
            signed += [b"+" + line for line in hunk.added]
        return signed

    def __len__(self) -> int:
        return len(self.notes) + sum(len(hunk.removed) + len(hunk.added) for hunk in self.hunks)


Edits = dict[str, Edit]
Patch = dict[str, FilePatch]


def blobs_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.id for entry in entries if entry.is_blob}


def readable(path: str) -> str:
    """Git's paths are bytes. Those that are not UTF-8 are spelt out, to be safe to store."""
    return os.fsencode(path).decode(errors="backslashreplace")


async def edits(repo: Repo, spans: Sequence[Span], *pathspec: str) -> list[Edits]:
    """The changed paths of each span. A rename is a deletion and an addition."""
    trees = await repo.trees(end for span in spans for end in span)
    keys = [(f"{trees[span.old]} {trees[span.new]}", pathspec) for span in spans]
    known: dict[object, Edits] = {key: repo.results[key] for key in keys if key in repo.results}
    if new := list(dict.fromkeys(key for key in keys if key not in known)):
        output = await repo.workspace.git.run(
            *("diff-tree", "--stdin", "-r", "--no-renames", "-z", "--", *pathspec),
            stdin=lines(pair for pair, _ in new),
        )
        if len(found := _parse_edits(output)) != len(new):
            raise CommandFailed("git diff-tree could not read every tree")
        for key, changed in zip(new, found, strict=True):
            known[key] = repo.results[key] = changed
    return [known[key] for key in keys]


async def files(repo: Repo, at: str, paths: Collection[str]) -> dict[str, Entry]:
    """What a commit or tree has at each of the paths."""
    (listed,) = await edits(repo, [Span(EMPTY_TREE, at)], *_literal(paths)) if paths else [{}]
    return {path: listed[path].new if path in listed else NO_FILE for path in paths}


async def patches(
    repo: Repo,
    spans: Sequence[Span],
    paths: Collection[str] | None = None,
    *,
    renames: bool = False,
) -> list[Patch]:
    """The changed lines of each span, in all paths or in some.

    With `renames`, a renamed file has only the lines that changed, under its new name.
    """
    changed = [
        {path: edit for path, edit in each.items() if paths is None or path in paths}
        for each in await edits(repo, spans, *_literal(paths or ()))
    ]
    moves = await find_renames(repo, changed) if renames else [{} for _ in changed]
    changed = list(map(with_renames, changed, moves))
    found = await file_patches(repo, (edit for each in changed for edit in each.values()))
    result = [{path: found[edit] for path, edit in each.items()} for each in changed]
    for patch, moved in zip(result, moves, strict=True):
        for new, old in moved.items():
            names = (b"-name " + os.fsencode(old), b"+name " + os.fsencode(new))
            patch[new] = FilePatch(patch[new].hunks, (*patch[new].notes, *names))
    return result


async def find_renames(repo: Repo, changed: Sequence[Edits]) -> list[dict[str, str]]:
    """For each set of edits, the old names by the new. As in git, half of the lines must stay."""
    found: list[dict[str, str]] = []
    doubtful = []
    for each in changed:
        gone = {edit.old.id: path for path, edit in each.items() if not edit.new.exists}
        added = {path: edit for path, edit in each.items() if not edit.old.exists}
        found.append({p: gone.pop(e.new.id) for p, e in added.items() if e.new.id in gone})
        rest = [path for path in added if path not in found[-1]]
        if 0 < len(gone) * len(rest) <= _RENAME_PAIRS:
            doubtful.append((found[-1], each, list(gone.values()), rest))
    wanted = (each[path] for _, each, gone, added in doubtful for path in (*gone, *added))
    diffs = await file_patches(repo, wanted)
    for moves, each, old_names, new_names in doubtful:
        content = {
            path: {line for hunk in diffs[each[path]].hunks for line in hunk.removed + hunk.added}
            for path in (*old_names, *new_names)
        }
        pairs = (
            (
                len(content[old] & content[new]) / max(len(content[old]), len(content[new]), 1),
                old,
                new,
            )
            for old in old_names
            for new in new_names
        )
        for likeness, old, new in sorted(pairs, reverse=True):
            if likeness >= 0.5 and new not in moves and old not in moves.values():
                moves[new] = old
    return found


def with_renames(changed: Edits, moves: Mapping[str, str]) -> Edits:
    old_names = set(moves.values())
    return {
        path: Edit(changed[moves[path]].old, edit.new) if path in moves else edit
        for path, edit in changed.items()
        if path not in old_names
    }


async def file_patches(repo: Repo, changed: Iterable[Edit]) -> dict[Edit, FilePatch]:
    """The changed lines between any two versions of a file, in one fetch."""
    wanted = set(changed)
    found: dict[Edit, FilePatch] = {e: repo.results[e] for e in wanted if e in repo.results}
    new = [edit for edit in wanted if edit not in found]
    sizes = await repo.blobs(blobs_of(side for edit in new for side in edit))
    # A file that is huge, or that a clone was made without, is compared by its id.
    small = {blob for blob, size in sizes.items() if size <= limits.MERGED_BLOB_BYTES}
    for start in range(0, len(new), _FILES_AT_ONCE):
        batch = new[start : start + _FILES_AT_ONCE]
        bodies = await _diff(repo, [edit for edit in batch if blobs_of(edit) <= small])
        for edit in batch:
            found[edit] = repo.results[edit] = _parse_file(edit, bodies.get(edit, b""))
    return found


def line_counts(*changes: Patch) -> Counter[bytes]:
    return Counter(line for patch in changes for file in patch.values() for line in file.lines)


def net_lines(*changes: Patch) -> Counter[bytes]:
    """The signed lines, less those that are removed in one place and added in another.

    Diffs of one edit can line up in several ways. This is the same for all of them.
    """
    counts = line_counts(*changes)
    return counts - opposite(counts)


def opposite(counts: Counter[bytes]) -> Counter[bytes]:
    signs = {b"+": b"-", b"-": b"+"}
    return Counter({signs[line[:1]] + line[1:]: count for line, count in counts.items()})


def _literal(paths: Collection[str]) -> list[str]:
    """A pathspec for at least these paths."""
    return [f":(literal){p}" for p in sorted(paths)] if len(paths) <= _PATHS_AS_ARGUMENTS else []


def _parse_edits(output: bytes) -> list[Edits]:
    found: list[Edits] = []
    for match in _RAW.finditer(output):
        if match[1]:
            found.append({})
            continue
        old_mode, new_mode, old, new = (part.decode() for part in match.group(2, 3, 4, 5))
        found[-1][os.fsdecode(match[6])] = Edit(Entry(old_mode, old), Entry(new_mode, new))
    return found


async def _diff(repo: Repo, changed: Sequence[Edit]) -> dict[Edit, bytes]:
    """Git compares many blobs in one run only as two trees, so each edit gets a name in those."""
    if not changed:
        return {}
    trees = [
        repo.workspace.write_tree({str(n): e.id for n, e in enumerate(side) if e.is_blob})
        for side in zip(*changed, strict=True)
    ]
    # Merges use the histogram algorithm, so these hunks are the ones that collide.
    output = await repo.workspace.git.run("diff-tree", "--no-renames", "-U0", "--histogram", *trees)
    parts = _FILE.split(output)
    return {changed[int(name)]: body for name, body in zip(parts[1::2], parts[2::2], strict=True)}


def _parse_file(edit: Edit, body: bytes) -> FilePatch:
    parts = _HUNK.split(body.replace(_NO_NEWLINE, b" (no newline at end of file)"))
    hunks = []
    for index in range(1, len(parts), 5):
        old, old_count, new, _, text = parts[index : index + 5]
        rows, count = tuple(row[1:] for row in text.split(b"\n")[:-1]), int(old_count or 1)
        removed, added = rows[:count], rows[count:]
        hunks.append(Hunk(int(old) - bool(removed), int(new) - bool(added), removed, added))
    notes = []
    for sign, entry in zip("-+", edit, strict=True):
        if entry.exists and edit.old.mode != edit.new.mode:
            notes.append(f"{sign}mode {entry.mode}".encode())
        if entry.exists and edit.old.id != edit.new.id and not (hunks and entry.is_blob):
            notes.append(f"{sign}content {entry.id}".encode())
    return FilePatch(tuple(hunks), tuple(notes))


def before(hunks: Iterable[Hunk]) -> list[Region]:
    return [(hunk.old_start, hunk.old_end) for hunk in hunks]


def inverse(hunks: Iterable[Hunk]) -> list[Hunk]:
    return [Hunk(hunk.new_start, hunk.old_start, hunk.added, hunk.removed) for hunk in hunks]


def touches(hunks: Sequence[Hunk], regions: Iterable[Region]) -> bool:
    return any(
        hunk.new_start <= end and start <= hunk.new_end for start, end in regions for hunk in hunks
    )


def trace_back(hunks: Sequence[Hunk], regions: Iterable[Region]) -> list[Region]:
    """Where the regions were before the hunks, each grown by the hunks that it meets."""
    return list(dict.fromkeys(_trace_back(hunks, *region) for region in regions))


def _trace_back(hunks: Sequence[Hunk], start: int, end: int) -> Region:
    old_start, old_end = start, end
    for hunk in hunks:
        shift = hunk.old_end - hunk.new_end
        if hunk.new_start > end:
            break
        if hunk.new_end < start:
            old_start, old_end = start + shift, end + shift
        else:
            old_start, old_end = min(old_start, hunk.old_start), max(hunk.old_end, end + shift)
    return old_start, old_end
