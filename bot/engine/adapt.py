"""Settle a conflict in which the change's own lines fit, and only their neighbours differ."""

import asyncio
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.engine.exact import as_text
from bot.engine.fit import Placed, fit
from bot.git.commit import Span
from bot.git.diff import NO_FILE, Edit, Entry, Hunk, edits, file_patches, readable
from bot.git.merge import Merged, Versions
from bot.git.repo import Repo
from bot.git.trees import with_files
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


async def adapt(repo: Repo, change: Span, merged: Merged) -> Adapted | None:
    """Git's merge stands for the files that are not in conflict."""
    if merged.conflicts.keys() != merged.versions.keys():
        return None
    (changed,) = await edits(repo, [change])
    files: dict[str, Entry] = {}
    adapted = Adapted(merged.tree)
    for path, versions in merged.versions.items():
        base, target, source = versions
        own = [p for p, edit in changed.items() if edit == Edit(base, source)]
        names = [path] if path in changed or not own else own[:1]
        if merged.conflicts[path] == "modify/delete" and not target.exists:
            files[path] = NO_FILE
            adapted.left_out |= dict.fromkeys(names, "the branch does not have this file")
        elif merged.conflicts[path] == "content" and (fitted := await _fit(repo, path, versions)):
            files[path], rows = fitted
            adapted.rows += rows
        elif is_release_notes(path) and merged.conflicts[path] == "content":
            files[path] = target
            adapted.left_out |= dict.fromkeys(names, "the branch has no place for this entry")
        else:
            return None
    adapted.tree = await with_files(repo, merged.tree, files)
    return adapted


async def _fit(repo: Repo, path: str, versions: Versions) -> tuple[Entry, list[str]] | None:
    base, target, source = versions
    if not all(entry.mode.startswith("100") for entry in versions):
        return None
    diffs = await file_patches(repo, [Edit(base, source), Edit(base, target)])
    hunks, drift = diffs[Edit(base, source)].hunks, diffs[Edit(base, target)].hunks
    if not (hunks and drift):
        return None
    contents = await repo.workspace.read(entry.id for entry in versions)
    texts = (contents[entry.id] for entry in versions)
    if not (found := await asyncio.to_thread(_merged, path, hunks, drift, *texts)):
        return None
    mode = target.mode if source.mode == base.mode else source.mode
    return Entry(mode, repo.workspace.write_blob(found[0])), found[1]


def _merged(
    path: str, hunks: Sequence[Hunk], drift: Sequence[Hunk], *texts: bytes
) -> tuple[bytes, list[str]] | None:
    base, target, source = (io.BytesIO(text).readlines() for text in texts)
    # With their line ends.
    hunks = [
        hunk._replace(
            removed=tuple(base[hunk.old_start : hunk.old_end]),
            added=tuple(source[hunk.new_start : hunk.new_end]),
        )
        for hunk in hunks
    ]
    if (placed := fit(base, target, hunks, drift)) is None:
        return None
    lines, end = [], 0
    for hunk, start in placed:
        lines += [*target[end:start], *hunk.added]
        end = start + len(hunk.removed)
    lines += target[end:]
    if not all(line.endswith(b"\n") for line in lines[:-1]):
        return None
    return b"".join(lines), [row for each in placed for row in _shown(path, base, target, each)]


def _shown(path: str, base: Sequence[bytes], target: Sequence[bytes], placed: Placed) -> list[str]:
    """The hunk's neighbours in the source and here, if the nearest ones differ."""
    hunk, start = placed
    end = start + len(hunk.removed)
    above = base[max(hunk.old_start - _NEIGHBOURS, 0) : hunk.old_start]
    above_here = target[max(start - _NEIGHBOURS, 0) : start]
    below, below_here = base[hunk.old_end :][:_NEIGHBOURS], target[end : end + _NEIGHBOURS]
    if (above[-1:], below[:1]) == (above_here[-1:], below_here[:1]):
        return []

    def compared(there: Sequence[bytes], here: Sequence[bytes]) -> list[bytes]:
        gone = [b"-" + line for line in there if line not in here]
        return gone + [(b" " if line in there else b"+") + line for line in here]

    own = f" (the source's edit: +{len(hunk.added)} -{len(hunk.removed)})".encode()
    rows = [*compared(above, above_here), own, *compared(below, below_here)]
    heading = f"@@ {readable(path)}, line {start + 1}: - in the source, + on this branch @@"
    return [heading, *as_text(row.removesuffix(b"\n") for row in rows)]
