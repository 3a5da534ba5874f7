"""A throwaway git directory that borrows objects from elsewhere and keeps its own to itself."""

import hashlib
import os
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

from bot.concurrency import both, each
from bot.git import limits, packs
from bot.git.commit import Commit, parse_commit
from bot.git.errors import CommandFailed, TooLarge
from bot.git.memory import Memory, Share
from bot.git.process import Batch, Git, lines, sealed_environment

FOLDER = "40000"
DIFF_TREES = ("diff-tree", "--stdin", "-r", "--no-renames", "-z")
# Merges use the histogram algorithm, so these hunks are the ones that collide.
_DIFF_LINES = ("diff-tree", "--stdin", "--no-renames", "-U0", "--histogram")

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
_TREE_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_COMMIT_LINK = re.compile(rb"^(?:tree|parent) (\w+)$", re.MULTILINE)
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
        self._reader = Batch(
            self.git,
            ("cat-file", "--batch-command", "--buffer"),
            "info {}\nflush\n",
            "{} missing\n",
        )
        # It takes a pair of trees on each line.
        self.differ = Batch(self.git, DIFF_TREES, "{}\n", "{}\n")
        self.line_differ = Batch(self.git, _DIFF_LINES, "{}\n", "{}\n")
        self.lay_out()

    async def start(self) -> None:
        """Start the processes that any question about trees needs."""
        await both(self._reader.start(), self.differ.start())

    async def close(self) -> None:
        await each(batch.close() for batch in (self._reader, self.differ, self.line_differ))

    def lay_out(self) -> None:
        for folder in ("objects/info", "objects/pack", "refs/heads"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        (self.path / "HEAD").write_text("ref: refs/heads/unborn\n")
        (self.path / "config").write_text(_CONFIG)

    def borrow(self, objects: Path) -> None:
        (self.objects / "info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        self._reader.start_over()
        self.differ.start_over()
        self.line_differ.start_over()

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
        if not (file := self._loose(object_id)).exists():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(zlib.compress(stored))
        return object_id

    def _loose(self, object_id: str) -> Path:
        return self.objects.joinpath(object_id[:2], object_id[2:])

    def is_own(self, object_id: str) -> bool:
        """Whether it was made here. What comes from a remote is always in a pack."""
        return os.access(f"{self.objects}/{object_id[:2]}/{object_id[2:]}", os.F_OK)

    def pack_own(self, head: str, max_bytes: int) -> bytes | None:
        """A pack of all that a commit has and the remote lacks. None if it is too large."""
        found: list[tuple[bytes, bytes]] = []
        waiting, seen = [head], {head}
        while waiting:
            if not self.is_own(name := waiting.pop()):
                continue
            stored = zlib.decompressobj().decompress(self._loose(name).read_bytes(), max_bytes + 1)
            if (max_bytes := max_bytes - len(stored)) < 0:
                return None
            kind, raw = stored.partition(b" ")[0], stored.partition(b"\0")[2]
            found.append((kind, raw))
            links: set[str] = set()
            if kind == b"commit":
                links = {sha.decode() for sha in _COMMIT_LINK.findall(raw.partition(b"\n\n")[0])}
            elif kind == b"tree":
                links = {sha.hex() for _, _, sha in tree_rows(raw)}
            waiting += links - seen
            seen |= links
        return packs.write(found)

    async def look_up(self, names: Iterable[str]) -> dict[str, Object]:
        """Each of the named objects that is on disk."""
        if not (asked := list(names)):
            return {}
        async with aclosing(self._reader.ask(lines(f"info {name}" for name in asked))) as answer:
            output = b"".join([piece async for piece in answer])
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
        return _pieces(self._reader, dict.fromkeys(ids))

    async def read_commits(
        self, ids: Iterable[str], max_bytes: int | None = None
    ) -> dict[str, Commit]:
        return await _commits(self.pieces(ids), max_bytes)

    async def range(self, tips: Iterable[str], exclude: Iterable[str]) -> list[str]:
        """`git rev-list TIPS --not EXCLUDE`, for commits whose history is on disk."""
        revisions = lines([*tips, *(f"^{sha}" for sha in exclude)])
        return (await self.git.run("rev-list", "--stdin", stdin=revisions)).decode().split()


def tree_rows(raw: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """Each entry's mode, name and binary id."""
    return _TREE_ROW.findall(raw)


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


async def _pieces(reader: Batch, ids: Collection[str]) -> AsyncGenerator[Piece]:
    if not ids:
        return
    output = reader.ask(lines(f"contents {name}" for name in ids))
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
