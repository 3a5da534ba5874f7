"""Edit, compare and merge trees."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from bot.sandbox.gitstore.objects import TREE_MODE, Entry, Signature, Store, run_git

# Text, bytes, None to delete, or (mode, content) for executables, symlinks and submodules.
Content = str | bytes | tuple[str, str] | None
Files = Mapping[str, Content]
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
SUBMODULE_MODE = "160000"
STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}

# Python compares more than these slowly.
_FEW_LINES = 1000


@dataclass(frozen=True)
class FileDiff:
    path: str
    old_path: str
    status: str
    sha: str
    patch: str

    def count(self, sign: str) -> int:
        return self.patch.count(f"\n{sign}")


def _subtree(entry: Entry | None) -> str | None:
    return entry[1] if entry and entry[0] == TREE_MODE else None


def edit(store: Store, tree: str | None, files: Files) -> str:
    entries = store.tree(tree)
    folders: dict[str, dict[str, Content]] = {}
    for path, content in files.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = content
        elif content is None:
            del entries[name]
        elif isinstance(content, tuple):
            mode, text = content
            sha = text if mode == SUBMODULE_MODE else store.write("blob", text.encode())
            entries[name] = (mode, sha)
        else:
            mode = "100755" if entries.get(name, ("", ""))[0] == "100755" else "100644"
            data = content.encode() if isinstance(content, str) else content
            entries[name] = (mode, store.write("blob", data))
    for name, inner in folders.items():
        sha = edit(store, _subtree(entries.get(name)), inner)
        if sha != EMPTY_TREE:
            entries[name] = (TREE_MODE, sha)
        elif _subtree(entries.get(name)):
            del entries[name]
    return store.write_tree(entries)


def find(store: Store, commit: str, path: str) -> Entry | None:
    entry: Entry | None = (TREE_MODE, store.commit(commit).tree)
    for name in filter(None, path.split("/")):
        entry = store.tree(_subtree(entry)).get(name)
    return entry


def changes(
    store: Store, old: str | None, new: str | None, prefix: str = ""
) -> Iterator[tuple[str, Entry | None, Entry | None]]:
    """Each file that differs between two trees, with its entry before and after."""
    if old == new:
        return
    before, after = store.tree(old), store.tree(new)
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        was, now = before.get(name), after.get(name)
        yield from changes(store, _subtree(was), _subtree(now), f"{prefix}{name}/")
        was, now = (None if _subtree(entry) else entry for entry in (was, now))
        if was or now:
            yield prefix + name, was, now


def parent_tree(store: Store, sha: str) -> str | None:
    parents = store.commit(sha).parents
    return store.commit(parents[0]).tree if parents else None


def diff(store: Store, old: str | None, new: str) -> list[FileDiff]:
    options = ["diff-tree", "-r", "-M", "-z", "--raw", "--patch"]
    raw, _, text = run_git(store.path, *options, old or EMPTY_TREE, new).partition("\0\0")
    patches = iter(re.split(r"^diff --git .*\n", text, flags=re.MULTILINE)[1:])
    fields = iter(raw.split("\0") if raw else [])
    found = []
    for header in fields:
        _, _, was, now, status = header.split()
        letter = status[0]
        old_path = next(fields)
        path = next(fields) if letter == "R" else old_path
        # Git shows a change of type as a deletion and an addition.
        parts = [next(patches).partition("\n@@") for _ in range(2 if letter == "T" else 1)]
        patch = "".join(f"@@{hunks}" for _, _, hunks in parts if hunks).removesuffix("\n")
        sha = was if letter == "D" else now
        found.append(FileDiff(path, old_path, STATUSES[letter], sha, patch))
    return found


def size(store: Store, old: str, new: str) -> tuple[int, int, int]:
    """Files changed, lines added and lines deleted. Only a rename or a long file needs git."""
    changed = list(changes(store, old, new))
    if any(not was for _, was, _ in changed) and any(not now for _, _, now in changed):
        files = diff(store, old, new)
        return len(files), sum(f.count("+") for f in files), sum(f.count("-") for f in files)
    added = deleted = 0
    for _, was, now in changed:
        before, after = _lines(store, was), _lines(store, now)
        if len(before) + len(after) > _FEW_LINES:
            return _size_by_git(store, old, new)
        for _ in ("start", "end"):
            same = len(list(takewhile(bool, map(eq, before, after))))
            before, after = before[same:][::-1], after[same:][::-1]
        kept = sum(m.size for m in SequenceMatcher(None, before, after).get_matching_blocks())
        added += len(after) - kept
        deleted += len(before) - kept
    return len(changed), added, deleted


def _size_by_git(store: Store, old: str, new: str) -> tuple[int, int, int]:
    """A huge file counts no lines, as a binary one does."""
    command = ("-c", "core.bigFileThreshold=1m", "diff-tree", "-r", "--numstat", old, new)
    rows = [row.split("\t")[:2] for row in run_git(store.path, *command).splitlines()]
    added, deleted = (sum(int(row[i]) for row in rows if row[i] != "-") for i in (0, 1))
    return len(rows), added, deleted


def _lines(store: Store, entry: Entry | None) -> list[bytes]:
    if not entry:
        return []
    data = entry[1].encode() if entry[0] == SUBMODULE_MODE else store.read(entry[1])[1]
    return [] if b"\0" in data[:8000] else data.splitlines(keepends=True)


def merge(store: Store, base: str, ours: str, theirs: str) -> str | None:
    """The three-way merge of three trees, or None on a conflict."""
    if merged := _merge_disjoint(store, base, ours, theirs):
        return merged
    nobody = Signature("GitHub", "noreply@github.com", 0)
    root = store.write_commit(base, [], "base", nobody, nobody)
    sides = [store.write_commit(tree, [root], "side", nobody, nobody) for tree in (ours, theirs)]
    lines = run_git(store.path, "merge-tree", "--write-tree", *sides, ok=(0, 1)).splitlines()
    return lines[0] if len(lines) == 1 else None


def _merge_disjoint(store: Store, base: str, ours: str, theirs: str) -> str | None:
    """Merge without git when no path changed on both sides; else None."""
    if base in (ours, theirs):
        return theirs if base == ours else ours
    before, merged, other = store.tree(base), store.tree(ours), store.tree(theirs)
    for name in {name for name, _ in before.items() ^ other.items()}:
        entry = other.get(name)
        if merged.get(name) != before.get(name):
            was, mine, yours = (_subtree(tree.get(name)) for tree in (before, merged, other))
            inner = was and mine and yours and _merge_disjoint(store, was, mine, yours)
            if not inner or inner == EMPTY_TREE:
                return None
            entry = (TREE_MODE, inner)
        if entry:
            merged[name] = entry
        else:
            del merged[name]
    return store.write_tree(merged)
