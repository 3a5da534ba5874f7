"""A throwaway git directory that borrows objects from elsewhere and keeps its own to itself."""

import asyncio
import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bot.git import limits
from bot.git.commit import Commit, by_id, parse_commit
from bot.git.errors import CommandFailed
from bot.git.process import Git, lines, sealed_environment

_CONFIG = f"""\
[core]
    repositoryFormatVersion = 0
    fsync = none
    commitGraph = false
    deltaBaseCacheLimit = 16m
    bigFileThreshold = {limits.MERGED_BLOB_BYTES}
[pack]
    threads = 1
    # The sparse walk would send blobs that the remote has and that were never fetched.
    useSparse = false
    useBitmaps = false
    writeReverseIndex = false
"""


class Object(NamedTuple):
    id: str
    kind: str
    size: int


class Workspace:
    """It names no remote, so git never fetches behind our back: a missing object is an error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = path / "objects"
        self.git = Git(path, sealed_environment()).using(GIT_DIR=path)
        self.lay_out()

    def lay_out(self) -> None:
        for folder in ("objects/info", "objects/pack", "refs/heads"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        (self.path / "HEAD").write_text("ref: refs/heads/unborn\n")
        (self.path / "config").write_text(_CONFIG)

    def borrow(self, objects: Path) -> None:
        (self.objects / "info/alternates").write_bytes(os.fsencode(objects) + b"\n")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.path))

    def write_commit(
        self, tree: str, parents: Sequence[str], author: str, committer: str, message: str
    ) -> Commit:
        """As `git commit-tree` would, without a process for each of a search's many commits."""
        headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
        headers += [f"author {author}", f"committer {committer}"]
        commit_id = self._write(b"commit", "\n".join([*headers, "", message]).encode())
        return Commit(commit_id, tree, tuple(parents), author, committer, message)

    def write_tree(self, blobs: Mapping[str, str]) -> str:
        """A tree of plain files, by name."""
        rows = (b"100644 %s\0%s" % (n.encode(), bytes.fromhex(blobs[n])) for n in sorted(blobs))
        return self._write(b"tree", b"".join(rows))

    def _write(self, kind: bytes, raw: bytes) -> str:
        stored = b"%s %d\0%s" % (kind, len(raw), raw)
        object_id = hashlib.sha1(stored, usedforsecurity=False).hexdigest()
        file = self.objects / object_id[:2] / object_id[2:]
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(zlib.compress(stored))
        return object_id

    async def look_up(self, names: Iterable[str], within: Path | None = None) -> dict[str, Object]:
        """Each of the named objects that is on disk, or `within` one object folder."""
        if not (asked := list(names)):
            return {}
        git = self.git.using(GIT_OBJECT_DIRECTORY=within) if within else self.git
        output = await git.run("cat-file", "--buffer", "--batch-check", stdin=lines(asked))
        rows = (row.split() for row in output.decode().splitlines())
        return {
            name: Object(row[0], row[1], int(row[2]))
            for name, row in zip(asked, rows, strict=True)
            if row[-1].isdigit()
        }

    async def read(self, ids: Iterable[str]) -> dict[str, bytes]:
        """The content of objects that must be on disk."""
        if not (asked := set(ids)):
            return {}
        output = await self.git.run("cat-file", "--buffer", "--batch", stdin=lines(asked))
        return {object_id: content for object_id, _, content in _split_batch(output)}

    async def read_commits(self, ids: Iterable[str]) -> dict[str, Commit]:
        return by_id(parse_commit(*item) for item in (await self.read(ids)).items())

    async def range(self, tips: Iterable[str], exclude: Iterable[str]) -> list[str]:
        """`git rev-list TIPS --not EXCLUDE`, for commits whose history is on disk."""
        revisions = lines([*tips, *(f"^{sha}" for sha in exclude)])
        return (await self.git.run("rev-list", "--stdin", stdin=revisions)).decode().split()

    async def read_history(self, ids: Iterable[str]) -> dict[str, Commit]:
        """As `read_commits`, for any number of them."""
        return await _commits(
            await self.git.run("cat-file", "--buffer", "--batch", stdin=lines(ids))
        )

    async def commits_in(self, objects: Path) -> dict[str, Commit]:
        output = await self.git.using(GIT_OBJECT_DIRECTORY=objects).run(
            "cat-file", "--buffer", "--batch", "--batch-all-objects", "--unordered"
        )
        return await _commits(output)


async def _commits(batch: bytes) -> dict[str, Commit]:
    commits = (
        parse_commit(object_id, content)
        for object_id, kind, content in _split_batch(batch)
        if kind == "commit"
    )
    # A long history takes long enough to keep webhooks waiting.
    return await asyncio.to_thread(by_id, commits)


def _split_batch(output: bytes) -> Iterator[tuple[str, str, bytes]]:
    position = 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        object_id, kind, *size = output[position:start].decode().split()
        if not size:
            raise CommandFailed(f"object {object_id} is {kind}")
        position = start + int(size[0]) + 1
        yield object_id, kind, output[start : position - 1]
