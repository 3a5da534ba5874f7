"""What changed between trees: paths, which need no blobs, and lines, which do."""

import asyncio
import os
import re
import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from bot.git import limits
from bot.git.commit import Span
from bot.git.errors import CommandFailed, TooLarge
from bot.git.process import lines
from bot.git.repo import Repo
from bot.git.trees import NO_FILE, Entry, blobs_of
from bot.git.workspace import DIFF_TREES

MARKER = re.compile(rb"^(?:<{7,}|>{7,})(?: |\r?$)", re.MULTILINE)

_RAW = re.compile(rb"(\w{40} \w{40})\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")
_FILE = b"\ndiff --git a/"
_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*")
_ROW_START = re.compile(rb"\n[-+]")
_NO_NEWLINE = b"\n\\ No newline at end of file"
_FILES_AT_ONCE = 500
# Past this many pairs of a deleted and an added file, only an unchanged file counts as renamed.
_RENAME_PAIRS = 10_000
_PATHS_AS_ARGUMENTS = 500
_LONGEST_PATH = 8192
# Git needs about 100 bytes for each line of a file, so those of a larger one are counted first.
_SMALL_BLOB_BYTES = limits.FILE_LINES
# What these take in memory, beside their text.
_LINE_BYTES, _HUNK_BYTES, _PATH_BYTES = 50, 250, 400

# A half-open range of lines. Git sees a conflict where two edits overlap or merely meet.
Region = tuple[int, int]


# A long history has so many of these that the collector would stall the event loop.
class Edit(Struct, frozen=True, order=True, gc=False):
    old: Entry
    new: Entry

    def __iter__(self) -> Iterator[Entry]:
        return iter((self.old, self.new))

    def __contains__(self, entry: object) -> bool:
        return entry in (self.old, self.new)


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
    # It has lines, but too many, so its ids stand for them.
    is_too_large: bool = False
    # About the bytes that it takes in memory.
    size: int = field(default=0, compare=False)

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


class Size(NamedTuple):
    files: int
    additions: int
    deletions: int


Edits = dict[str, Edit]
Patch = dict[str, FilePatch]


def readable(path: str) -> str:
    """Git's paths are bytes. Those that are not UTF-8 are spelt out, to be safe to store."""
    return os.fsencode(path).decode(errors="backslashreplace")


async def edits(
    repo: Repo, spans: Sequence[Span], *pathspec: str, max_paths: int = limits.PATHS_PER_CHANGE
) -> list[Edits]:
    """The changed paths of each span. A rename is a deletion and an addition."""
    keys = [(pair, pathspec) for pair in await _tree_pairs(repo, spans)]
    known: dict[object, Edits] = {key: repo.results[key] for key in keys if key in repo.results}
    if new := list(dict.fromkeys(key for key in keys if key not in known)):
        workspace, pairs = repo.workspace, lines(pair for pair, _ in new)
        output = (
            workspace.git.stream(*DIFF_TREES, "--", *pathspec, stdin=pairs)
            if pathspec
            else workspace.differ.ask(pairs)
        )
        if len(found := await _read_edits(repo, output, max_paths)) != len(new):
            raise CommandFailed("git diff-tree could not read every tree")
        for key, changed in zip(new, found, strict=True):
            known[key] = repo.results[key] = changed
    if any(len(changed) > max_paths for changed in known.values()):
        raise TooLarge("files in one change", max_paths)
    return [known[key] for key in keys]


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
    is_known = all((pair, ()) in repo.results for pair in await _tree_pairs(repo, spans))
    changed = [
        {path: edit for path, edit in each.items() if paths is None or path in paths}
        for each in await edits(repo, spans, *_literal(() if is_known or not paths else paths))
    ]
    moves = await find_renames(repo, changed) if renames else [{} for _ in changed]
    result = await patches_from(repo, list(map(with_renames, changed, moves)))
    for patch, moved in zip(result, moves, strict=True):
        for new, old in moved.items():
            names = (b"-name " + os.fsencode(old), b"+name " + os.fsencode(new))
            patch[new] = replace(patch[new], notes=(*patch[new].notes, *names))
    return result


async def patches_from(repo: Repo, changed: Sequence[Edits]) -> list[Patch]:
    found = await file_patches(repo, (edit for each in changed for edit in each.values()))
    return [_within_limit(each, found) for each in changed]


async def as_patch(repo: Repo, change: Span) -> str:
    """What `git apply` takes."""
    (changed,) = await edits(repo, [change])
    await repo.blobs(blobs_of(side for edit in changed.values() for side in edit))
    git, command = repo.workspace.git, ("diff-tree", "-p", "--binary", "--full-index", *change)
    try:
        return (await git.run(*command)).decode()
    except UnicodeDecodeError:
        # A binary patch is ASCII, so it holds any encoding.
        attributes = repo.workspace.new_folder() / "attributes"
        attributes.write_text("* -diff\n")
        binary = git.configured({"core.attributesFile": str(attributes)})
        return (await binary.run(*command)).decode()


async def size_of(repo: Repo, change: Span) -> Size:
    (patch,) = await patches(repo, [change])
    hunks = [hunk for file in patch.values() for hunk in file.hunks]
    return Size(len(patch), sum(len(h.added) for h in hunks), sum(len(h.removed) for h in hunks))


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

    def pair_up() -> None:
        for moves, each, old_names, new_names in doubtful:
            _pair_up(
                moves,
                {path: diffs[each[path]] for path in (*old_names, *new_names)},
                old_names,
                new_names,
            )

    if doubtful:
        await asyncio.to_thread(pair_up)
    return found


def _pair_up(
    moves: dict[str, str], patch: Patch, old_names: list[str], new_names: list[str]
) -> None:
    content = {
        path: {line for hunk in file.hunks for line in hunk.removed + hunk.added}
        for path, file in patch.items()
    }
    pairs = (
        (len(content[old] & content[new]) / max(len(content[old]), len(content[new]), 1), old, new)
        for old in old_names
        for new in new_names
    )
    for likeness, old, new in sorted(pairs, reverse=True):
        if likeness >= 0.5 and new not in moves and old not in moves.values():
            moves[new] = old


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
    counts = await _count_lines(
        repo, {b: size for b, size in sizes.items() if size > _SMALL_BLOB_BYTES}
    )
    # The smallest first, so that it is the largest that find no room.
    new.sort(key=lambda edit: (sum(sizes.get(side.id, 0) for side in edit), edit))
    room = limits.COMPARISON_BYTES
    for start in range(0, len(new), _FILES_AT_ONCE):
        batch = new[start : start + _FILES_AT_ONCE]
        # What a clone was made without is compared by its id too.
        there = [edit for edit in batch if blobs_of(edit) <= sizes.keys()]
        fitting = [edit for edit in there if _may_fit(edit, sizes, counts)]
        async with aclosing(_diff(repo, fitting if room > 0 else [])) as bodies:
            async for edit, body in bodies:
                found[edit] = repo.results[edit] = await _take(repo, edit, body)
                if (room := room - max(found[edit].size, len(body))) <= 0:
                    break
        for edit in set(there).difference(fitting if room > 0 else found):
            found[edit] = _by_id(edit)
        await repo.workspace.memory.take(len(batch) * _PATH_BYTES)
        found |= {edit: _parse_file(edit, b"") for edit in batch if edit not in found}
        await asyncio.sleep(0)  # Without git, nothing here waits.
    return found


async def _count_lines(repo: Repo, sizes: Mapping[str, int]) -> Counter[str]:
    """Of the blobs that git may read at all."""
    blobs = [blob for blob, size in sizes.items() if size <= limits.MERGED_BLOB_BYTES]
    counts = Counter({b: repo.results["lines", b] for b in blobs if ("lines", b) in repo.results})
    async with aclosing(repo.workspace.pieces(b for b in blobs if b not in counts)) as pieces:
        async for blob, piece, is_last in pieces:
            counts[blob.id] += piece.count(b"\n")
            if is_last:
                repo.results["lines", blob.id] = counts[blob.id]
    return counts


def _may_fit(edit: Edit, sizes: Mapping[str, int], counts: Mapping[str, int]) -> bool:
    """Whether git should be asked. It would hold all of both versions, whatever it then says."""
    return all(
        sizes.get(one.id, 0)
        <= min(limits.MERGED_BLOB_BYTES, sizes.get(other.id, 0) + limits.PATCH_BYTES)
        and counts.get(one.id, 0)
        <= min(limits.FILE_LINES, counts.get(other.id, sizes.get(other.id, 0)) + limits.PATCH_LINES)
        for one, other in ((edit.old, edit.new), (edit.new, edit.old))
    )


async def _take(repo: Repo, edit: Edit, body: bytes) -> FilePatch:
    hunks = body.count(b"\n@@ ")
    rows = body.count(b"\n") - hunks
    if len(body) > limits.PATCH_BYTES or rows > limits.PATCH_LINES:
        return _by_id(edit)
    size = len(body) + rows * _LINE_BYTES + hunks * _HUNK_BYTES
    await repo.workspace.memory.take(size)
    return _parse_file(edit, body, size)


def _by_id(edit: Edit) -> FilePatch:
    return replace(_parse_file(edit, b""), is_too_large=edit.old.id != edit.new.id)


def _within_limit(changed: Edits, found: Mapping[Edit, FilePatch]) -> Patch:
    patch = {path: found[edit] for path, edit in changed.items()}
    if (excess := sum(map(len, patch.values())) - limits.CHANGE_LINES) > 0:
        for path in sorted(patch, key=lambda path: (len(patch[path]), path), reverse=True):
            if excess > 0 and patch[path].hunks:
                excess -= len(patch[path])
                patch[path] = _by_id(changed[path])
    return patch


def line_counts(*changes: Patch) -> Counter[bytes]:
    return Counter(line for patch in changes for file in patch.values() for line in file.lines)


def adds_markers(made: Patch, wanted: Sequence[Patch]) -> list[str]:
    """Paths that gain conflict markers, other than those that the sources add as content."""
    allowed = line_counts(*wanted)
    return [
        path
        for path, file in made.items()
        if any(
            line.startswith(b"+") and MARKER.match(line[1:]) and line not in allowed
            for line in file.lines
        )
    ]


def net_lines(*changes: Patch) -> Counter[bytes]:
    """The signed lines, less those that are removed in one place and added in another.

    Diffs of one edit can line up in several ways. This is the same for all of them.
    """
    counts = line_counts(*changes)
    return counts - opposite(counts)


def lines_of(changed: Edits, diffs: Mapping[Edit, FilePatch]) -> Counter[bytes]:
    return net_lines({path: diffs[edit] for path, edit in changed.items()})


def opposite(counts: Counter[bytes]) -> Counter[bytes]:
    signs = {b"+": b"-", b"-": b"+"}
    return Counter({signs[line[:1]] + line[1:]: count for line, count in counts.items()})


async def _tree_pairs(repo: Repo, spans: Sequence[Span]) -> list[str]:
    trees = await repo.trees(end for span in spans for end in span)
    return [f"{trees[span.old]} {trees[span.new]}" for span in spans]


def _literal(paths: Collection[str]) -> list[str]:
    """A pathspec for at least these paths."""
    return [f":(literal){p}" for p in sorted(paths)] if len(paths) <= _PATHS_AS_ARGUMENTS else []


async def _read_edits(repo: Repo, output: AsyncGenerator[bytes], max_paths: int) -> list[Edits]:
    found: list[Edits] = []
    rest = b""
    async with aclosing(output):
        async for more in output:
            data, end = rest + more, 0
            await repo.workspace.memory.take(len(more) + more.count(b"\0") * _PATH_BYTES // 2)
            while match := _RAW.match(data, end):
                end = match.end()
                if match[1]:
                    found.append({})
                    continue
                old_mode, new_mode, old, new = map(bytes.decode, match.group(2, 3, 4, 5))
                edit = Edit(_entry(old_mode, old), _entry(new_mode, new))
                found[-1][sys.intern(os.fsdecode(match[6]))] = edit
                if len(found[-1]) > max_paths:
                    raise TooLarge("files in one change", max_paths)
            rest = data[end:]
            if len(rest) > _LONGEST_PATH:
                raise TooLarge("bytes in one path", _LONGEST_PATH)
    return found


def _entry(mode: str, blob: str) -> Entry:
    return NO_FILE if mode == NO_FILE.mode else Entry(sys.intern(mode), blob)


async def _diff(repo: Repo, changed: Sequence[Edit]) -> AsyncGenerator[tuple[Edit, bytes]]:
    """Each edit's diff, in order. One that is past the limit is cut a little after it.

    Git compares many blobs in one run only as two trees, so each edit gets a name in those.
    """
    if not changed:
        return
    trees = [
        repo.workspace.write_tree(
            {f"{n:04}": ("100644", e.id) for n, e in enumerate(side) if e.is_blob}
        )
        for side in zip(*changed, strict=True)
    ]
    request = lines([" ".join(trees)])
    output = repo.workspace.line_differ.ask(request)
    # The answer starts with the request.
    body, rest, unread = bytearray(), b"\n", len(request)
    async with aclosing(output):
        async for more in output:
            *ends, rest = (rest + more[unread:]).split(_FILE)
            unread = max(unread - len(more), 0)
            for end in ends:
                if body := body + end:
                    yield changed[int(body[:4])], bytes(body + b"\n")
                body = bytearray()
            # The next file's heading may have begun.
            sure, rest = rest[: -len(_FILE)], rest[-len(_FILE) :]
            body += sure if len(body) <= limits.PATCH_BYTES else b""
    if body := body + rest.removesuffix(b"\n"):
        yield changed[int(body[:4])], bytes(body + b"\n")


def _parse_file(edit: Edit, body: bytes, size: int = 0) -> FilePatch:
    parts = _HUNK.split(body[:-1].replace(_NO_NEWLINE, b" (no newline at end of file)"))
    hunks = []
    for index in range(1, len(parts), 5):
        old, old_count, new, _, text = parts[index : index + 5]
        rows, count = tuple(_ROW_START.split(text)[1:]), int(old_count or 1)
        removed, added = rows[:count], rows[count:]
        hunks.append(Hunk(int(old) - bool(removed), int(new) - bool(added), removed, added))
    notes = []
    for sign, entry in zip("-+", edit, strict=True):
        if entry.exists and edit.old.mode != edit.new.mode:
            notes.append(f"{sign}mode {entry.mode}".encode())
        if entry.exists and edit.old.id != edit.new.id and not (hunks and entry.is_blob):
            notes.append(f"{sign}content {entry.id}".encode())
    return FilePatch(tuple(hunks), tuple(notes), size=size)


def before(hunks: Iterable[Hunk]) -> list[Region]:
    return [(hunk.old_start, hunk.old_end) for hunk in hunks]


def inverse(hunks: Iterable[Hunk]) -> list[Hunk]:
    return [Hunk(hunk.new_start, hunk.old_start, hunk.added, hunk.removed) for hunk in hunks]


def meeting(hunks: Sequence[Hunk], start: int, end: int) -> range:
    """The indexes of the hunks that meet a region. They are one patch's, and so in order."""
    first = bisect_left(hunks, start, key=attrgetter("new_end"))
    return range(first, bisect_right(hunks, end, first, key=attrgetter("new_start")))


def touches(hunks: Sequence[Hunk], regions: Iterable[Region]) -> bool:
    return any(meeting(hunks, *region) for region in regions)


def trace_back(hunks: Sequence[Hunk], regions: Iterable[Region]) -> list[Region]:
    """Where the regions were before the hunks, each grown by the hunks that it meets."""
    return list(dict.fromkeys(_trace_back(hunks, *region) for region in regions))


def _trace_back(hunks: Sequence[Hunk], start: int, end: int) -> Region:
    met = meeting(hunks, start, end)
    shift = hunks[met.start - 1].old_end - hunks[met.start - 1].new_end if met.start else 0
    if not met:
        return start + shift, end + shift
    first, last = hunks[met[0]], hunks[met[-1]]
    return min(start + shift, first.old_start), last.old_end + max(end - last.new_end, 0)
