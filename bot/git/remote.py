"""A repository on a server, of which only the objects that a question needs are fetched."""

import base64
import os
import re
import shutil
import tempfile
from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Iterable,
    Mapping,
    MutableMapping,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.git import limits
from bot.git.commit import FULL_ID, Commit, by_id, first_parents, walk
from bot.git.errors import CommandFailed, GitError, TooLarge, UnknownObject
from bot.git.process import config_environment
from bot.git.push import MAX_BYTES, create_ref, push
from bot.git.repo import HEADS, Divergence, Repo, checked_ids
from bot.git.store import Store
from bot.git.wire import Wire
from bot.git.workspace import Workspace

_REF = re.compile(r"(\w+) (\S+)(?:.* peeled:(\w+))?", re.ASCII)
_PACK_HEADER_BYTES = 12


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(repr=False)
    group: int | str
    name: int | str


Histories = MutableMapping[tuple[Path, str], Divergence]


def _reaches_root(known: Mapping[str, Commit], tip: str) -> bool:
    return any(not oldest.parents for oldest in first_parents(known, tip)[:1])


class RemoteRepo(Repo):
    def __init__(
        self,
        workspace: Workspace,
        remote: Remote,
        store: Store,
        replace_store: Callable[[Store], Store],
        histories: Histories,
    ) -> None:
        super().__init__(workspace)
        self.store = store
        self._url = remote.url
        self._replace_store = replace_store
        self._histories = histories
        self._branches_read: set[str] = set()
        self._foundations: set[str] = set()
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(limits.SILENT_SECONDS)}
        secrets: tuple[str, ...] = ()
        self._headers: dict[str, str] = {}
        if remote.token:
            # Sent with the first request, which saves the round trip of a 401.
            basic = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
            config["http.extraHeader"] = f"Authorization: Basic {basic}"
            self._headers["Authorization"] = f"Basic {basic}"
            secrets = (basic, remote.token)
        self._online = replace(workspace.git, secrets=secrets).using(**config_environment(config))
        # Each connection is a pair of processes. In a crowd, memory matters more than a round trip.
        self.wire = Wire(self._online, remote.url, connections=2 if store.users <= 2 else 1)
        workspace.borrow(store.path)

    def start_over(self) -> bool:
        self.store = self._replace_store(self.store)
        self.workspace.lay_out()
        self.workspace.borrow(self.store.path)
        self._forget_objects()
        return True

    async def tips(self, *branches: str) -> dict[str, str]:
        found = await super().tips(*branches)
        self._branches_read.update(found)
        self._foundations.update(found.values())
        return found

    async def create_branch(self, name: str, sha: str) -> bool:
        return await self._create_ref(HEADS + name, sha)

    @asynccontextmanager
    async def uploaded(self, sha: str) -> AsyncIterator[None]:
        """Let the remote have a commit for a while, under a ref that starts no CI and no rule."""
        ref = f"refs/pickwick/{sha}"
        await self._create_ref(ref, sha)
        yield
        await push(self._online, self._url, ref, old=sha, new="")

    async def _create_ref(self, name: str, sha: str) -> bool:
        await self.trees([sha])
        await self.wire.close()
        known = self._foundations & self._trees.keys()
        is_small = sum(self._blob_sizes.values()) < MAX_BYTES
        git, headers = self.workspace.git, self._headers
        if is_small and await create_ref(git, self._url, headers, name, sha, known):
            return True
        try:
            return await push(self._online, self._url, name, old="", new=sha)
        except CommandFailed:
            if not await self._catch_up():
                raise
        return await push(self._online, self._url, name, old="", new=sha)

    async def delete_branch(self, name: str, expected_sha: str) -> bool:
        checked_ids([expected_sha])
        deleted = await push(self._online, self._url, HEADS + name, old=expected_sha, new="")
        return deleted or await self.tip(name) is None

    async def divergence(self, trunk: str, branch: str, name: str | None = None) -> Divergence:
        if name is None:
            return await super().divergence(trunk, branch)
        key = (self.store.path, name)
        async with self.store.fetching_history:
            last = self.store.histories_in_use.get(name) or self._histories.get(key)
            found = await self._advance(last, trunk, branch) if last else None
            found = found or await super().divergence(trunk, branch)
            self.store.histories_in_use[name] = found
            with suppress(ValueError):  # Too long to keep.
                self._histories[key] = found
            return found

    async def _advance(self, last: Divergence, trunk: str, branch: str) -> Divergence | None:
        """Add what is new to an earlier answer. None if either branch was rewritten since."""
        if (trunk, branch) == (last.trunk, last.branch):
            return last
        new = await self.commits([trunk, branch], [last.trunk, last.branch])
        known = by_id([*last.trunk_only, *last.branch_only, *new])
        left, right = by_id(walk(known, [trunk])), by_id(walk(known, [branch]))
        for old, tip, side in ((last.trunk, trunk, left), (last.branch, branch, right)):
            if old != tip and not any(old in commit.parents for commit in side.values()):
                return None
        return Divergence(
            trunk,
            branch,
            [commit for commit in left.values() if commit.id not in right],
            [commit for commit in right.values() if commit.id not in left],
        )

    async def _catch_up(self) -> bool:
        """Git can leave out what the remote has only if it can see that from the remote's tips."""
        before = set(self._foundations)
        moved = set((await self.tips(*self._branches_read)).values()) - before
        return bool(moved) and await self._fetch(self.workspace.objects, moved, before, "tree:0")

    async def _refs(self, namespace: str, prefixes: Collection[str]) -> dict[str, str]:
        rows: list[bytes] = []
        arguments = ["peel", *(f"ref-prefix {namespace}{prefix}" for prefix in prefixes)]
        await self.wire.request("ls-refs", arguments, rows.append)
        refs = _REF.findall(b"\n".join(rows).decode(errors="replace"))
        return {
            name.removeprefix(namespace): peeled or sha
            for sha, name, peeled in refs
            if name.startswith(namespace)
        }

    async def _commits(self, tips: Sequence[str], exclude: Sequence[str]) -> list[Commit]:
        # Told that we have the excluded commits, the server walks its whole history for us and
        # sends just the range. So there is no shallow boundary to mistake for the end.
        folder = self.workspace.new_folder()
        (folder / "pack").mkdir()
        try:
            if not await self._fetch(folder, tips, exclude, "tree:0"):
                return []
            received = await self.workspace.commits_in(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if exclude and any(_reaches_root(received, tip) for tip in tips):
            # A server is free to ignore what we have. Then the subtraction is ours to do.
            for sha in exclude:
                with suppress(UnknownObject):
                    received |= {} if sha in received else by_id(await self.commits([sha]))
        for commit in walk(received, exclude):
            del received[commit.id]
        return walk(received, tips)

    async def _fetch_trees(self, commits: Collection[str], depth: int) -> None:
        store = self.store
        waited = store.fetching_trees.locked()
        async with store.fetching_trees:
            wanted = await self._absent_trees(list(commits)) if waited else list(commits)
            if not wanted:
                return
            whole = set(store.whole_commits).difference(wanted)
            shape = ["thin-pack", f"deepen {depth}", *(f"shallow {sha}" for sha in whole)]
            received = await self._fetch(store.path, wanted, whole, "blob:none", shape)
            if not (absent := await self._absent_trees(wanted)):
                store.whole_commits.extend(wanted[-2:])
                return
        found = await self.workspace.look_up(absent)
        if received and all(each.kind == "commit" for each in found.values()):
            raise CommandFailed(f"commit {absent[0]} was fetched, but cannot be read")

    async def _fetch_blobs(self, blobs: Collection[str]) -> None:
        """A mirror may be without its largest files, and one of those fails a whole request."""
        wanted = set(blobs)
        while wanted:
            try:
                await self._fetch(self.store.path, wanted, (), "blob:none")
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
        with tempfile.TemporaryFile(dir=self.workspace.path) as pack:

            def receive(packet: bytes) -> None:
                if packet.startswith(b"\1"):
                    pack.write(packet[1:])
                if pack.tell() > limits.FETCH_BYTES:
                    raise TooLarge("bytes in one fetch", limits.FETCH_BYTES)

            await self.wire.request("fetch", arguments, receive)
            pack.seek(0)
            # Not through the buffer, whose idea of the position git is about to upset.
            header = os.pread(pack.fileno(), _PACK_HEADER_BYTES, 0)
            if len(header) < _PACK_HEADER_BYTES:
                raise GitError("the remote sent no pack")
            count = int.from_bytes(header[-4:])
            if omit == "tree:0" and count > limits.COMMITS_PER_RANGE:
                raise TooLarge("commits in one range", limits.COMMITS_PER_RANGE)
            if count:
                git = self.workspace.git.using(GIT_OBJECT_DIRECTORY=objects)
                await git.run("index-pack", "--stdin", "--fix-thin", stdin=pack)
            return count > 0
