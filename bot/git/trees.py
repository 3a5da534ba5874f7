"""A tree with some of its files replaced, without an index, and the patch that leads to one."""

import os
from collections import defaultdict
from collections.abc import Mapping

from bot.git.commit import EMPTY_TREE, Span
from bot.git.diff import NO_FILE, Entry, blobs_of, edits
from bot.git.repo import Repo
from bot.git.workspace import FOLDER, tree_rows


async def with_files(repo: Repo, at: str, files: Mapping[str, Entry]) -> str:
    """The tree of `at` with these entries. `NO_FILE` deletes one."""
    tree = (await repo.trees([at]))[at]
    if files:
        (tree,) = await _replace(repo, [(tree, files)])
        repo.made_tree(tree)
    return tree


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


async def _replace(repo: Repo, folders: list[tuple[str, Mapping[str, Entry]]]) -> list[str]:
    """All the folders of one depth are read together."""
    raw = await repo.workspace.read(tree for tree, _ in folders)
    listings = [
        {os.fsdecode(n): Entry(mode.decode(), sha.hex()) for mode, n, sha in tree_rows(raw[tree])}
        for tree, _ in folders
    ]
    below: dict[tuple[int, str], dict[str, Entry]] = defaultdict(dict)
    for index, (_, files) in enumerate(folders):
        for path, entry in files.items():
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
    for listing, (_, files) in zip(listings, folders, strict=True):
        for name, entry in files.items():
            # A folder may have taken the place of a file that is deleted.
            if "/" not in name and (entry.exists or listing.get(name, NO_FILE).mode != FOLDER):
                listing[name] = entry
    return [
        repo.workspace.write_tree({n: (e.mode, e.id) for n, e in listing.items() if e.exists})
        for listing in listings
    ]
