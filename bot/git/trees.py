"""The files that a tree has, and a tree with some of them replaced. Neither needs an index."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from bot.concurrency import paced
from bot.git.commit import EMPTY_TREE
from bot.git.repo import Repo
from bot.git.workspace import FOLDER, tree_rows

_ABSENT, _SUBMODULE = "000000", "160000"


# A long history has so many of these that Python's collector would stall the event loop.
class Entry(Struct, frozen=True, order=True, gc=False):
    mode: str
    id: str

    @property
    def exists(self) -> bool:
        return self.mode != _ABSENT

    @property
    def is_blob(self) -> bool:
        return self.mode not in (_ABSENT, _SUBMODULE)


NO_FILE = Entry(_ABSENT, "0" * 40)


def blobs_of(entries: Iterable[Entry]) -> set[str]:
    return {entry.id for entry in entries if entry.is_blob}


async def files(repo: Repo, at: str, paths: Collection[str]) -> dict[str, Entry]:
    """What a commit or tree has at each of the paths."""
    found = dict.fromkeys(paths, NO_FILE)
    root = (await repo.trees([at]))[at] if paths else ""
    # For each path, the folder that has been reached and the rest of the way.
    waiting = [(path, root, os.fsencode(path)) for path in found]
    while waiting:
        folders = await _listings(repo, {folder for _, folder, _ in waiting})
        deeper = []
        async for path, folder, rest in paced(waiting):
            name, _, rest = rest.partition(b"/")
            entry = folders[folder].get(name)
            if entry and rest and entry.mode == FOLDER:
                deeper.append((path, entry.id, rest))
            elif entry and not rest and entry.mode != FOLDER:
                found[path] = entry
        waiting = deeper
    return found


class _Listing:
    """A folder's entries. Few of them are ever asked for, so they are kept as git has them."""

    def __init__(self, raw: bytes) -> None:
        self._rows = {name: (mode, sha) for mode, name, sha in tree_rows(raw)}

    def __len__(self) -> int:
        return len(self._rows)

    def entries(self) -> dict[str, Entry]:
        return {os.fsdecode(name): entry for name in self._rows if (entry := self.get(name))}

    def get(self, name: bytes) -> Entry | None:
        if (row := self._rows.get(name)) is None:
            return None
        mode = int(row[0], 8)
        if stat.S_ISREG(mode):
            # Old trees have modes such as 100664, which git reads so.
            mode = 0o100755 if mode & stat.S_IXUSR else 0o100644
        return Entry(sys.intern(f"{mode:o}"), row[1].hex())


async def _listings(repo: Repo, trees: Collection[str]) -> dict[str, _Listing]:
    """Of trees that are on disk."""
    found = {tree: repo.results["ls", tree] for tree in trees if ("ls", tree) in repo.results}
    raw = await repo.workspace.read(tree for tree in trees if tree not in found)
    async for tree, content in paced(raw.items()):
        found[tree] = repo.results["ls", tree] = _Listing(content)
    return found


async def with_files(repo: Repo, at: str, wanted: Mapping[str, Entry]) -> str:
    """The tree of `at` with these entries. `NO_FILE` deletes one."""
    tree = (await repo.trees([at]))[at]
    if wanted:
        (tree,) = await _replace(repo, [(tree, wanted)])
        repo.made_tree(tree)
    return tree


async def _replace(repo: Repo, folders: list[tuple[str, Mapping[str, Entry]]]) -> list[str]:
    """All the folders of one depth are read together."""
    read = await _listings(repo, {tree for tree, _ in folders})
    listings = [read[tree].entries() for tree, _ in folders]
    below: dict[tuple[int, str], dict[str, Entry]] = defaultdict(dict)
    for index, (_, wanted) in enumerate(folders):
        for path, entry in wanted.items():
            name, _, rest = path.partition("/")
            if rest:
                below[index, name][rest] = entry
    if below:
        olds = (listings[index].get(name, NO_FILE) for index, name in below)
        ids = [old.id if old.mode == FOLDER else EMPTY_TREE for old in olds]
        made = await _replace(repo, list(zip(ids, below.values(), strict=True)))
        for (index, name), old, new in zip(below, ids, made, strict=True):
            if new != old:
                listings[index][name] = NO_FILE if new == EMPTY_TREE else Entry(FOLDER, new)
    for listing, (_, wanted) in zip(listings, folders, strict=True):
        for name, entry in wanted.items():
            # A folder may have taken the place of a file that is deleted.
            if "/" not in name and (entry.exists or listing.get(name, NO_FILE).mode != FOLDER):
                listing[name] = entry
    return [
        repo.workspace.write_tree({n: (e.mode, e.id) for n, e in listing.items() if e.exists})
        for listing in listings
    ]
