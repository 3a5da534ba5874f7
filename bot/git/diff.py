"""What changed between trees: paths, which need no blobs, and lines, which do."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.git import limits
from bot.git.commit import Commit, Span
from bot.git.errors import CommandFailed
from bot.git.process import lines
from bot.git.repo import Repo

MARKER = re.compile(rb"^(?:<{7,}|>{7,})(?: |\r?$)", re.MULTILINE)

_ABSENT, _SUBMODULE = "000000", "160000"
_RAW = re.compile(rb"(\w{40} \w{40})\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")
_PAIR = re.compile(rb"^\w{40} \w{40}\n", re.MULTILINE)
_FILE = re.compile(rb"^(diff --git .*)\n", re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_SPANS_AT_ONCE = 200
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


class Edit(NamedTuple):
    old: Entry
    new: Entry


class Hunk(NamedTuple):
    """Half-open ranges of lines, counted from zero."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True)
class FilePatch:
    hunks: tuple[Hunk, ...]
    # The removed and added lines with their signs, and a note for a change that has no lines.
    # There is no context and no line number, so it is equal wherever the same edit is made.
    lines: tuple[bytes, ...]


Edits = dict[str, Edit]
Patch = dict[str, FilePatch]


def blobs_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.id for entry in entries if entry.is_blob}


async def edits(repo: Repo, spans: Sequence[Span], *pathspec: str) -> list[Edits]:
    """The changed paths of each span. A rename is a deletion and an addition."""
    found: list[Edits] = []
    for match in _RAW.finditer(await _diff_trees(repo, spans, "-z", "--", *pathspec)):
        if match[1]:
            found.append({})
            continue
        old_mode, new_mode, old, new = (part.decode() for part in match.group(2, 3, 4, 5))
        found[-1][os.fsdecode(match[6])] = Edit(Entry(old_mode, old), Entry(new_mode, new))
    if len(found) != len(spans):
        raise CommandFailed("git diff-tree could not read every tree")
    return found


def readable(path: str) -> str:
    """Git's paths are bytes. Those that are not UTF-8 are spelt out, to be safe to store."""
    return os.fsencode(path).decode(errors="backslashreplace")


def literal(paths: Collection[str]) -> list[str]:
    """A pathspec for at least these paths."""
    return [f":(literal){path}" for path in paths] if len(paths) <= _PATHS_AS_ARGUMENTS else []


async def patches(
    repo: Repo, spans: Sequence[Span], paths: Collection[str] | None = None
) -> list[Patch]:
    """The changed lines of each span, in all paths or in some."""
    pathspec = literal(paths or ())
    changed = await edits(repo, spans, *pathspec)
    sizes = await repo.blobs(
        blobs_of(side for c in changed for edit in c.values() for side in edit)
    )
    readable = {blob for blob, size in sizes.items() if size <= limits.MERGED_BLOB_BYTES}
    # A file that is huge, or that a clone was made without, is compared by its id.
    batches: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, each in enumerate(changed):
        batches[tuple(p for p, edit in each.items() if not blobs_of(edit) <= readable)].append(
            index
        )
    found: dict[int, Patch] = {}
    for opaque, indexes in batches.items():
        # Merges use the histogram algorithm, so these hunks are the ones that collide.
        options = ["-U0", "--histogram", "--", *pathspec]
        options += [f":(exclude,literal){path}" for path in opaque]
        for start in range(0, len(indexes), _SPANS_AT_ONCE):
            batch = indexes[start : start + _SPANS_AT_ONCE]
            output = await _diff_trees(repo, [spans[index] for index in batch], *options)
            for index, text in zip(batch, _PAIR.split(output)[1:], strict=True):
                found[index] = _parse_patch(changed[index], text, opaque)
    return [
        {path: file for path, file in found[index].items() if paths is None or path in paths}
        for index in range(len(spans))
    ]


def patch_id(patch: Patch) -> str:
    """Equal for the same edits to the same paths. Unlike git's, it heeds whitespace."""
    content = sorted((path, file.lines) for path, file in patch.items())
    return hashlib.sha256(repr(content).encode()).hexdigest()


async def patch_ids(repo: Repo, commits: Sequence[Commit]) -> dict[str, str]:
    """Commit id to patch id, in two fetches at most. Commits that change nothing have none."""
    found = await patches(repo, [commit.span for commit in commits])
    return {c.id: patch_id(patch) for c, patch in zip(commits, found, strict=True) if patch}


async def _diff_trees(repo: Repo, spans: Sequence[Span], *options: str) -> bytes:
    if not spans:
        return b""
    trees = await repo.trees(end for span in spans for end in span)
    pairs = lines(f"{trees[span.old]} {trees[span.new]}" for span in spans)
    return await repo.workspace.git.run(
        "diff-tree", "--stdin", "-r", "--no-renames", *options, stdin=pairs
    )


def _parse_patch(changed: Edits, text: bytes, opaque: Collection[str]) -> Patch:
    parts = _FILE.split(text)
    bodies: dict[bytes, bytes] = {}
    for header, body in zip(parts[1::2], parts[2::2], strict=True):
        # A change of type comes as two sections under one header.
        bodies[header] = bodies.get(header, b"") + body
    shown = dict(
        zip((path for path in changed if path not in opaque), bodies.values(), strict=True)
    )
    return {path: _parse_file(edit, shown.get(path, b"")) for path, edit in changed.items()}


def _parse_file(edit: Edit, body: bytes) -> FilePatch:
    hunks = tuple(Hunk(*_lines(*found[:2]), *_lines(*found[2:])) for found in _HUNK.findall(body))
    notes = []
    if edit.old.mode != edit.new.mode:
        notes.append(f"mode {edit.old.mode} -> {edit.new.mode}".encode())
    if not hunks and edit.new.exists and edit.old.id != edit.new.id:
        notes.append(f"content {edit.new.id}".encode())
    rows = body.partition(b"\n@@ ")[2].split(b"\n")[1:]
    return FilePatch(hunks, (*notes, *(row for row in rows if row.startswith((b"+", b"-", b"\\")))))


def _lines(start: bytes, count: bytes) -> tuple[int, int]:
    length = int(count or 1)
    first = int(start) - bool(length)
    return first, first + length


def before(hunks: Iterable[Hunk]) -> list[Region]:
    return [(hunk.old_start, hunk.old_end) for hunk in hunks]


def inverse(hunks: Iterable[Hunk]) -> list[Hunk]:
    return [Hunk(hunk.new_start, hunk.new_end, hunk.old_start, hunk.old_end) for hunk in hunks]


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
