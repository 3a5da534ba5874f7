"""The three-way merge of `git cherry-pick`, without a checkout."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.git import limits
from bot.git.commit import EMPTY_TREE, Span
from bot.git.diff import Edit, Edits, edits
from bot.git.errors import CommandFailed, TooLarge
from bot.git.process import Finished, Git
from bot.git.repo import Repo
from bot.git.trees import NO_FILE, Entry, blobs_of, files

_ATTRIBUTES = ".gitattributes"
_NOBODY = "Pickwick <> 0 +0000"
_CONFLICT = re.compile(r"CONFLICT ?\((.*)\)")


class Versions(NamedTuple):
    """One file in conflict. Its sides may have had other names."""

    base: Entry = NO_FILE
    target: Entry = NO_FILE
    source: Entry = NO_FILE


@dataclass(frozen=True)
class Merged:
    tree: str
    # Path to kind of conflict. With any, the tree holds markers or one side's file.
    conflicts: dict[str, str]
    versions: dict[str, Versions] = field(default_factory=dict)


async def merge(repo: Repo, change: Span, onto: str) -> Merged:
    """Apply a change to a commit or tree, fetching only the blobs that git will read."""
    tree = (await repo.trees([*change, onto]))[onto]
    key = ("merge", change, tree)
    merged: Merged = repo.results.get(key) or await _merge(repo, change, tree)
    repo.results[key] = merged
    return merged


async def try_merge(repo: Repo, change: Span, onto: str) -> Merged | None:
    """None in a person's clone that lacks its large files, and has nowhere to fetch them."""
    try:
        return await merge(repo, change, onto)
    except CommandFailed:
        if repo.is_complete:
            raise
        return None


async def would_alter(repo: Repo, change: Span, onto: str) -> bool | None:
    """Whether applying a change alters anything. None if git cannot tell."""
    merged = await try_merge(repo, change, onto)
    if merged is None or merged.conflicts:
        return None
    return merged.tree != (await repo.trees([onto]))[onto]


async def _merge(repo: Repo, change: Span, tree: str) -> Merged:
    (theirs,) = await edits(repo, [change])
    ours = await drift(repo, theirs, tree)
    # Unless one side has added or deleted a file that both changed, no file has another name.
    is_in_place = all(NO_FILE not in (*theirs[path], ours[path].new) for path in ours)
    attributes = await _attribute_files(repo, tree, ours if is_in_place else None)
    renamed = () if is_in_place else (side for edit in theirs.values() for side in edit)
    await _fetch_contested(repo, theirs, ours, blobs_of([*attributes.values(), *renamed]))
    git = await _with_attributes(repo, attributes)
    # Git stops if it needs a blob that is absent, which here means that it is looking for renames.
    widenings = None
    while not (finished := await _merge_trees(repo, git, change, tree)).output:
        widenings = widenings or _rename_candidates(
            theirs, *await edits(repo, [Span(change.old, tree)])
        )
        if (wider := next(widenings, None)) is None:
            raise CommandFailed(f"git merge-tree failed: {finished.errors}")
        await repo.blobs(wider)
    return _parse(repo, finished)


async def drift(repo: Repo, theirs: Edits, tree: str) -> Edits:
    """What the other side has done to the files of a change."""
    now = await files(repo, tree, theirs)
    return {
        path: Edit(edit.old, now[path]) for path, edit in theirs.items() if edit.old != now[path]
    }


async def probe(repo: Repo, change: Span, onto: str, like: str) -> Merged:
    """A quicker `merge` for searches. It takes `.gitattributes` from the tree `like`.

    It sees a rename only if the file kept its content or its name. To find others, git would
    read every file that either side has added.
    """
    (theirs,), attributes = await edits(repo, [change]), await _attribute_files(repo, like, None)
    ours = await drift(repo, theirs, onto)
    await _fetch_contested(repo, theirs, ours, blobs_of(attributes.values()))
    git = (await _with_attributes(repo, attributes)).configured({"merge.renameLimit": "1"})
    if not (finished := await _merge_trees(repo, git, change, onto)).output:
        await repo.blobs(_same_names(theirs, *await edits(repo, [Span(change.old, onto)])))
        finished = await _merge_trees(repo, git, change, onto)
    return _parse(repo, finished) if finished.output else await merge(repo, change, onto)


async def _fetch_contested(repo: Repo, theirs: Edits, ours: Edits, others: set[str]) -> None:
    contested = blobs_of(side for path in ours for side in (*theirs[path], ours[path].new))
    sizes = await repo.blobs(contested | others)
    if any(sizes.get(blob, 0) > limits.MERGED_BLOB_BYTES for blob in contested):
        raise TooLarge("bytes in a file that both sides changed", limits.MERGED_BLOB_BYTES)


async def _merge_trees(repo: Repo, git: Git, change: Span, onto: str) -> Finished:
    trees = await repo.trees([*change, onto])
    workspace = repo.workspace
    # Git 2.39 cannot be told the merge base, so give it a history in which there is just one.
    base = workspace.write_commit(trees[change.old], [], _NOBODY, _NOBODY, "base\n")
    async with repo.merging:
        for name, side in (("target", onto), ("source", change.new)):
            commit = workspace.write_commit(trees[side], [base.id], _NOBODY, _NOBODY, name)
            (workspace.path / "refs/heads" / name).write_text(commit.id + "\n")
        return await git.attempt("merge-tree", "--write-tree", "-z", "target", "source")


async def _attribute_files(
    repo: Repo, tree: str, paths: Collection[str] | None
) -> dict[str, Entry]:
    """Those that can be about these paths, or (None) about any."""
    if paths is None:
        (listed,) = await edits(repo, [Span(EMPTY_TREE, tree)], f":(glob)**/{_ATTRIBUTES}")
        found = {path: edit.new for path, edit in listed.items()}
    else:
        folders = {path[: at + 1] for path in paths for at, c in enumerate(path) if c == "/"}
        names = [folder + _ATTRIBUTES for folder in ("", *folders)] if paths else []
        found = await files(repo, tree, names)
    # Git ignores one that is a link, and would refuse to check out a path that climbs.
    return {
        path: entry
        for path, entry in found.items()
        if entry.mode.startswith("100") and not {"..", ""} & set(path.split("/"))
    }


async def _with_attributes(repo: Repo, attributes: dict[str, Entry]) -> Git:
    """Git reads `.gitattributes` from a work tree, so make one that holds nothing else."""
    key, workspace = frozenset(attributes.items()), repo.workspace
    if key not in repo.attribute_folders:
        folder = workspace.new_folder()
        copies = defaultdict(list)
        for path, entry in attributes.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            copies[entry.id].append(folder / path)
        async with aclosing(workspace.pieces(copies)) as pieces:
            async for blob, piece, _ in pieces:
                for copy in copies[blob.id]:
                    with copy.open("ab") as file:
                        file.write(piece)
        repo.attribute_folders[key] = folder
    return workspace.git.inside(repo.attribute_folders[key])


def _rename_candidates(theirs: Edits, ours: Edits) -> Iterator[set[str]]:
    """Most moved files keep their names, so try those before every added and deleted file."""
    yield blobs_of(side for edit in theirs.values() for side in edit) | _same_names(theirs, ours)
    yield blobs_of(edit.new for edit in ours.values() if not edit.old.exists)
    yield blobs_of(side for edit in ours.values() for side in edit)


def _same_names(theirs: Edits, ours: Edits) -> set[str]:
    """The added and deleted files that have the name of one that the change edits."""
    names = {path.rpartition("/")[2] for path in theirs}
    return blobs_of(
        side
        for path, edit in (*theirs.items(), *ours.items())
        if NO_FILE in edit and path.rpartition("/")[2] in names
        for side in edit
    )


def _parse(repo: Repo, finished: Finished) -> Merged:
    if finished.code not in (0, 1):
        raise CommandFailed(f"git merge-tree failed: {finished.errors}")
    fields = iter(os.fsdecode(finished.output).split("\0"))
    tree = next(fields)
    repo.made_tree(tree)
    if not finished.code:
        return Merged(tree, {})
    unmerged: dict[str, Versions] = {}
    for row in iter(fields.__next__, ""):
        entry, _, path = row.partition("\t")
        mode, blob, stage = entry.split()
        side = {Versions._fields[int(stage) - 1]: Entry(mode, blob)}
        unmerged[path] = unmerged.get(path, Versions())._replace(**side)
    kinds: dict[str, str] = {}
    # Advice about submodules may follow the records, as plain text.
    while (count := next(fields, "")).isdigit():
        paths = [next(fields) for _ in range(int(count))]
        kind, _ = _CONFLICT.match(next(fields)), next(fields)
        if kind:
            kinds = dict.fromkeys(paths, kind[1].replace("contents", "content")) | kinds
    # A directory that was split in two conflicts without any unmerged file.
    conflicts = {path: kinds.get(path, "content") for path in unmerged or kinds or ["."]}
    return Merged(tree, conflicts, unmerged)
