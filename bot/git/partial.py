"""The usual way to read from a remote: only the objects that a question needs, by filters."""

import asyncio
import re
import shutil
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from secrets import token_hex

from bot.concurrency import each
from bot.git import limits, packs
from bot.git.commit import FULL_ID, Commit, by_id, first_parents, walk
from bot.git.errors import GitError, TooLarge, UnknownObject
from bot.git.store import Store
from bot.git.wire import Wire
from bot.git.workspace import Workspace

_REF = re.compile(r"(\w+) (\S+)(?:.* peeled:(\w+))?", re.ASCII)
# Each has a process.
_FETCHES_AT_ONCE = 3
_MANY_BLOBS = 20


def _reaches_root(known: Mapping[str, Commit], tip: str) -> bool:
    return any(not oldest.parents for oldest in first_parents(known, tip)[:1])


class PartialFetcher:
    def __init__(self, workspace: Workspace, wire: Wire) -> None:
        self._workspace = workspace
        self._wire = wire
        self._slots = asyncio.Semaphore(_FETCHES_AT_ONCE)

    async def refs(self, prefixes: Collection[str]) -> dict[str, str]:
        arguments = ["peel", *(f"ref-prefix {prefix}" for prefix in prefixes)]
        async with aclosing(self._wire.request("ls-refs", arguments)) as answer:
            return {
                name: peeled or sha
                async for rows in answer
                for sha, name, peeled in _REF.findall(b"\n".join(rows).decode(errors="replace"))
            }

    async def commits(
        self, store: Store, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        # Told that we have the excluded commits, the server walks its whole history for us and
        # sends just the range. So there is no shallow boundary to mistake for the end.
        if not (index := await self._fetch(self._workspace.objects, tips, exclude, "tree:0")):
            return []
        received = await self._workspace.read_commits(packs.ids(index), max_bytes)
        if exclude and any(_reaches_root(received, tip) for tip in tips):
            # A server is free to ignore what we have. Then the subtraction is ours to do.
            for sha in exclude:
                with suppress(UnknownObject):
                    if sha not in received:
                        received |= by_id(await self.commits(store, [sha], [], None))
        for commit in walk(received, exclude):
            del received[commit.id]
        return await asyncio.to_thread(walk, received, tips)

    async def ancestor(self, sha: str, steps: int) -> str | None:
        depth = [f"deepen {steps + 1}"]
        index = await self._fetch(self._workspace.objects, [sha], (), "tree:0", depth)
        near = await self._workspace.read_commits(packs.ids(index) if index else ())
        line = first_parents(near, sha)
        return line[-steps - 1].id if len(line) > steps else None

    async def history(self, store: Store, tips: Collection[str], known: Collection[str]) -> bool:
        return bool(await self._fetch(self._workspace.objects, tips, known, "tree:0"))

    async def trees(self, store: Store, commits: Collection[str], depth: int) -> bool:
        whole = set(store.whole_commits).difference(commits)
        shape = ["thin-pack", f"deepen {depth}", *(f"shallow {sha}" for sha in whole)]
        return bool(await self._fetch(store.path, commits, whole, "blob:none", shape))

    async def blobs(self, store: Store, blobs: Collection[str], commits: Collection[str]) -> None:
        """The remote compresses a request's files one by one, so many come sooner in two."""
        ids = list(blobs)
        halves = (ids[::2], ids[1::2]) if len(ids) > _MANY_BLOBS else (ids,)
        await each(self._blobs(store, set(half)) for half in halves)

    async def _blobs(self, store: Store, wanted: set[str]) -> None:
        """A mirror may be without its largest files, and one of those fails a whole request."""
        while wanted:
            try:
                await self._fetch(store.path, wanted, (), "blob:none")
                return
            except UnknownObject as error:
                if not (absent := wanted.intersection(FULL_ID.findall(str(error)))):
                    raise
                wanted -= absent

    async def _fetch(
        self,
        objects: Path,
        wants: Iterable[str],
        haves: Iterable[str],
        omit: str,
        shape: Sequence[str] = (),
    ) -> Path | None:
        """Add one pack to an object folder, and give its index. None if there was nothing."""
        arguments = ["no-progress", "ofs-delta", f"filter {omit}", *shape]
        arguments += [*(f"want {sha}" for sha in wants), *(f"have {sha}" for sha in haves), "done"]
        most = limits.COMMITS_PER_RANGE if omit == "tree:0" else None
        # Git writes here, so that half a pack never gets into the store.
        folder = self._workspace.new_folder()
        name = f"pack-{token_hex(20)}"
        command = ("index-pack", "--stdin", "--fix-thin", f"{folder}/{name}.pack")
        try:
            # Git starts while the remote is at work.
            async with self._slots, self._workspace.git.spawn(*command) as indexer:
                is_empty = True
                async with aclosing(self._pack(arguments, most)) as pieces:
                    async for piece in pieces:
                        is_empty = False
                        indexer.write(piece)
                        await indexer.drain()
                if is_empty:
                    return None
                await indexer.succeed()
            packs.move(folder, objects)
            return objects / f"pack/{name}.idx"
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def _pack(self, arguments: Sequence[str], max_count: int | None) -> AsyncGenerator[bytes]:
        """Its bytes as they arrive, and none if it holds no object."""
        header, size = b"", 0
        async with aclosing(self._wire.request("fetch", arguments)) as answer:
            async for received in answer:
                piece = b"".join(packet[1:] for packet in received if packet.startswith(b"\1"))
                if (size := size + len(piece)) > limits.FETCH_BYTES:
                    raise TooLarge("bytes in one fetch", limits.FETCH_BYTES)
                if len(header) < packs.HEADER_BYTES:
                    piece = header = header + piece
                if piece and size >= packs.HEADER_BYTES and (count := packs.count(header)):
                    if max_count and count > max_count:
                        raise TooLarge("commits in one range", max_count)
                    yield piece
        if size < packs.HEADER_BYTES:
            raise GitError("the remote sent no pack")
