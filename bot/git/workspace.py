"""A throwaway git directory that borrows objects from elsewhere and keeps its own to itself."""

import hashlib
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

from bot.git import limits
from bot.git.commit import Commit, parse_commit
from bot.git.errors import CommandFailed, TooLarge
from bot.git.memory import Memory, Share
from bot.git.process import Git, lines, sealed_environment

FOLDER = "40000"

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
# What a commit takes in memory beside its text.
_COMMIT_OVERHEAD = 500
_CUT = "\n[…]\n".encode()


class Object(NamedTuple):
    id: str
    kind: str
    size: int


class Piece(NamedTuple):
    of: Object
    content: bytes
    is_last: bool


class Workspace:
    """It names no remote, so git never fetches behind our back: a missing object is an error."""

    def __init__(self, path: Path, memory: Memory | None = None) -> None:
        self.path = path
        self.memory = Share(memory or Memory())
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

    def write_tree(self, entries: Mapping[str, tuple[str, str]]) -> str:
        """From each name's mode and id."""
        # Git sorts a folder as if its name ended in a slash.
        rows = sorted(
            (os.fsencode(name) + b"/" * (mode == FOLDER), os.fsencode(f"{mode} {name}\0"), sha)
            for name, (mode, sha) in entries.items()
        )
        return self._write(b"tree", b"".join(row + bytes.fromhex(sha) for _, row, sha in rows))

    def write_blob(self, content: bytes) -> str:
        return self._write(b"blob", content)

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
        contents: dict[str, bytearray] = defaultdict(bytearray)
        async with aclosing(self.pieces(ids)) as pieces:
            async for found, piece, _ in pieces:
                contents[found.id] += piece
        return {name: bytes(content) for name, content in contents.items()}

    def pieces(self, ids: Iterable[str]) -> AsyncGenerator[Piece]:
        """As `read`, for objects of any size. Use it with `aclosing`."""
        return _pieces(self.git, asked=lines(set(ids)))

    async def read_commits(
        self, ids: Iterable[str], max_bytes: int | None = None
    ) -> dict[str, Commit]:
        return await _commits(self.pieces(ids), max_bytes)

    async def range(self, tips: Iterable[str], exclude: Iterable[str]) -> list[str]:
        """`git rev-list TIPS --not EXCLUDE`, for commits whose history is on disk."""
        revisions = lines([*tips, *(f"^{sha}" for sha in exclude)])
        return (await self.git.run("rev-list", "--stdin", stdin=revisions)).decode().split()

    async def commits_in(self, objects: Path, max_bytes: int | None) -> dict[str, Commit]:
        git = self.git.using(GIT_OBJECT_DIRECTORY=objects)
        return await _commits(_pieces(git, "--batch-all-objects", "--unordered"), max_bytes)


async def _commits(pieces: AsyncGenerator[Piece], max_bytes: int | None) -> dict[str, Commit]:
    """A very long message loses its middle. Its subject and its trailers stay."""
    commits, raw, total, half = {}, b"", 0, limits.COMMIT_BYTES // 2
    async with aclosing(pieces):
        async for found, piece, is_last in pieces:
            if found.kind != "commit":
                continue
            raw += piece
            if len(raw) > limits.COMMIT_BYTES:
                raw = raw[:half] + _CUT + raw[len(_CUT) - half :]
            if is_last:
                total += found.size + _COMMIT_OVERHEAD
                if max_bytes and total > max_bytes:
                    raise TooLarge("bytes of commits in a pull request", max_bytes)
                commits[found.id], raw = parse_commit(found.id, raw), b""
    return commits


async def _pieces(git: Git, *options: str, asked: bytes = b"") -> AsyncGenerator[Piece]:
    if not (options or asked):
        return
    output = git.stream("cat-file", "--buffer", "--batch", *options, stdin=asked)
    # Of the present object, with the line break that follows it.
    missing, rest = 0, b""
    async with aclosing(output):
        async for more in output:
            data, start = rest + more, 0
            while start < len(data):
                if not missing:
                    if (end := data.find(b"\n", start)) < 0:
                        break
                    name, kind, *size = data[start:end].decode().split()
                    if not size:
                        raise CommandFailed(f"object {name} is {kind}")
                    found = Object(name, kind, int(size[0]))
                    missing, start = found.size + 1, end + 1
                taken = min(missing, len(data) - start)
                yield Piece(found, data[start : start + min(taken, missing - 1)], taken == missing)
                missing, start = missing - taken, start + taken
            rest = data[start:]
