"""Settle a conflict in which the change's own lines fit, and only their neighbours differ."""

import asyncio
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from bot.concurrency import paced
from bot.engine.changelog import ChangelogFitter
from bot.engine.exact import as_text
from bot.engine.fit import Fitter, Lines
from bot.git.commit import Span
from bot.git.diff import Edit, FilePatch, Hunk, edits, file_patches, readable
from bot.git.merge import Merged, Versions
from bot.git.repo import Repo
from bot.git.trees import NO_FILE, Entry, files, with_files
from bot.history.changes import is_release_notes

# The lines on either side of a hunk that a reviewer is shown.
_NEIGHBOURS = 2


@dataclass
class Adapted:
    tree: str
    # By the source's names, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    # A diff of the neighbours.
    rows: list[str] = field(default_factory=list)


async def adapt(repo: Repo, change: Span, merged: Merged, onto: str = "") -> Adapted | None:
    """Git's merge stands for the files that are not in conflict, but for changelogs of `onto`."""
    if merged.conflicts.keys() != merged.versions.keys():
        return None
    (changed,) = await edits(repo, [change])
    contested = (await changelogs(repo, change, onto) if onto else {}) | merged.versions
    pairs = (Edit(v.base, side) for v in filter(_are_files, contested.values()) for side in v[1:])
    diffs = await file_patches(repo, pairs)
    made: dict[str, Entry] = {}
    adapted = Adapted(merged.tree)
    for path, versions in contested.items():
        base, target, source = versions
        own = [p for p, edit in changed.items() if edit == Edit(base, source)]
        names = [path] if path in changed or not own else own[:1]
        kind = merged.conflicts.get(path, "content")
        if kind == "modify/delete" and not target.exists:
            made[path] = NO_FILE
            adapted.left_out |= dict.fromkeys(names, "the branch does not have this file")
        elif kind != "content" or not _are_files(versions):
            return None
        elif fitted := await _fit(repo, path, versions, diffs):
            made[path], rows = fitted
            adapted.rows += rows
        elif is_release_notes(path):
            made[path] = target
            adapted.left_out |= dict.fromkeys(names, "the branch has its entry, or no place for it")
        else:
            return None
    adapted.tree = await with_files(repo, merged.tree, made)
    return adapted


async def changelogs(repo: Repo, change: Span, onto: str) -> dict[str, Versions]:
    """Those that both sides edit. Git puts an entry under whichever heading its neighbours have."""
    (changed,) = await edits(repo, [change])
    notes = await files(repo, onto, list(filter(is_release_notes, changed)))
    return {
        path: versions
        for path, entry in notes.items()
        if len(set(versions := Versions(changed[path].old, entry, changed[path].new))) == 3
        and _are_files(versions)
    }


def _are_files(versions: Versions) -> bool:
    return all(entry.mode.startswith("100") for entry in versions)


async def _fit(
    repo: Repo, path: str, versions: Versions, diffs: Mapping[Edit, FilePatch]
) -> tuple[Entry, list[str]] | None:
    base, target, source = versions
    hunks, drift = diffs[Edit(base, source)].hunks, diffs[Edit(base, target)].hunks
    if not (hunks and drift):
        return None
    contents = await repo.workspace.read(entry.id for entry in versions)
    texts = (contents[entry.id] for entry in versions)
    if not (found := await _merged(path, hunks, drift, *texts)):
        return None
    mode = target.mode if source.mode == base.mode else source.mode
    return Entry(mode, repo.workspace.write_blob(found[0])), found[1]


async def _merged(
    path: str, hunks: Sequence[Hunk], drift: Sequence[Hunk], *texts: bytes
) -> tuple[bytes, list[str]] | None:
    base, target, source = (io.BytesIO(text).readlines() for text in texts)
    kind = ChangelogFitter if is_release_notes(path) else Fitter
    fitter = await asyncio.to_thread(kind, base, target, drift)
    lines: list[bytes] = []
    rows, end = [], 0
    # Not in a thread, which the time limit could not stop.
    async for bare in paced(hunks):
        hunk = bare._replace(
            removed=tuple(base[bare.old_start : bare.old_end]),
            added=tuple(source[bare.new_start : bare.new_end]),
        )
        if fitter.is_done(hunk):
            continue
        if (start := fitter.place(hunk)) is None or start < end:
            return None
        lines += [*target[end:start], *hunk.added]
        end = start + len(hunk.removed)
        rows += _shown(path, base, target, hunk, start)
    lines += target[end:]
    return (b"".join(lines), rows) if all(line.endswith(b"\n") for line in lines[:-1]) else None


def _shown(path: str, base: Lines, target: Lines, hunk: Hunk, start: int) -> list[str]:
    """The hunk's neighbours in the source and here, if the nearest ones differ."""
    end = start + len(hunk.removed)
    above = base[max(hunk.old_start - _NEIGHBOURS, 0) : hunk.old_start]
    above_here = target[max(start - _NEIGHBOURS, 0) : start]
    below, below_here = base[hunk.old_end :][:_NEIGHBOURS], target[end : end + _NEIGHBOURS]
    if (above[-1:], below[:1]) == (above_here[-1:], below_here[:1]):
        return []

    def compared(there: Lines, here: Lines) -> list[bytes]:
        rows = []
        for kind, i, j, k, m in SequenceMatcher(None, there, here).get_opcodes():
            if kind != "equal":
                rows += [b"-" + line for line in there[i:j]]
            rows += [(b" " if kind == "equal" else b"+") + line for line in here[k:m]]
        return rows

    own = f" (the source's edit: +{len(hunk.added)} -{len(hunk.removed)})".encode()
    rows = [*compared(above, above_here), own, *compared(below, below_here)]
    heading = f"@@ {readable(path)}, line {start + 1}: - in the source, + on this branch @@"
    return [heading, *as_text(row.removesuffix(b"\n") for row in rows)]
