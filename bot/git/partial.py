"""The usual way to read from a remote: only the objects that a question needs, by filters."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bot.git import limits
from bot.git.commit import FULL_ID, Commit, by_id, first_parents, walk
from bot.git.errors import GitError, TooLarge, UnknownObject
from bot.git.store import Store
from bot.git.wire import Wire
from bot.git.workspace import Workspace

_REF = re.compile(r"(\w+) (\S+)(?:.* peeled:(\w+))?", re.ASCII)
_PACK_HEADER_BYTES = 12


def _reaches_root(known: Mapping[str, Commit], tip: str) -> bool:
    return any(not oldest.parents for oldest in first_parents(known, tip)[:1])


class PartialFetcher:
    def __init__(self, workspace: Workspace, wire: Wire) -> None:
        self._workspace = workspace
        self._wire = wire

    async def refs(self, prefixes: Collection[str]) -> dict[str, str]:
        rows: list[bytes] = []
        arguments = ["peel", *(f"ref-prefix {prefix}" for prefix in prefixes)]
        await self._wire.request("ls-refs", arguments, rows.append)
        refs = _REF.findall(b"\n".join(rows).decode(errors="replace"))
        return {name: peeled or sha for sha, name, peeled in refs}

    async def commits(
        self, store: Store, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        # Told that we have the excluded commits, the server walks its whole history for us and
        # sends just the range. So there is no shallow boundary to mistake for the end.
        folder = self._workspace.new_folder()
        (folder / "pack").mkdir()
        try:
            if not await self._fetch(folder, tips, exclude, "tree:0"):
                return []
            received = await self._workspace.commits_in(folder, max_bytes)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if exclude and any(_reaches_root(received, tip) for tip in tips):
            # A server is free to ignore what we have. Then the subtraction is ours to do.
            for sha in exclude:
                with suppress(UnknownObject):
                    if sha not in received:
                        received |= by_id(await self.commits(store, [sha], [], None))
        for commit in walk(received, exclude):
            del received[commit.id]
        return await asyncio.to_thread(walk, received, tips)

    async def history(self, store: Store, tips: Collection[str], known: Collection[str]) -> bool:
        return await self._fetch(self._workspace.objects, tips, known, "tree:0")

    async def trees(self, store: Store, commits: Collection[str], depth: int) -> bool:
        whole = set(store.whole_commits).difference(commits)
        shape = ["thin-pack", f"deepen {depth}", *(f"shallow {sha}" for sha in whole)]
        return await self._fetch(store.path, commits, whole, "blob:none", shape)

    async def blobs(self, store: Store, blobs: Collection[str], commits: Collection[str]) -> None:
        """A mirror may be without its largest files, and one of those fails a whole request."""
        wanted = set(blobs)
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
    ) -> bool:
        """Add one pack to an object folder. False if the remote had nothing to send."""
        arguments = ["no-progress", "ofs-delta", f"filter {omit}", *shape]
        arguments += [*(f"want {sha}" for sha in wants), *(f"have {sha}" for sha in haves), "done"]
        with tempfile.TemporaryFile(dir=self._workspace.path) as pack:

            def receive(packet: bytes) -> None:
                if packet.startswith(b"\1"):
                    pack.write(packet[1:])
                if pack.tell() > limits.FETCH_BYTES:
                    raise TooLarge("bytes in one fetch", limits.FETCH_BYTES)

            await self._wire.request("fetch", arguments, receive)
            pack.seek(0)
            # Not through the buffer, whose idea of the position git is about to upset.
            header = os.pread(pack.fileno(), _PACK_HEADER_BYTES, 0)
            if len(header) < _PACK_HEADER_BYTES:
                raise GitError("the remote sent no pack")
            count = int.from_bytes(header[-4:])
            if omit == "tree:0" and count > limits.COMMITS_PER_RANGE:
                raise TooLarge("commits in one range", limits.COMMITS_PER_RANGE)
            if count:
                git = self._workspace.git.using(GIT_OBJECT_DIRECTORY=objects)
                await git.run("index-pack", "--stdin", "--fix-thin", stdin=pack)
            return count > 0
