"""The way to read from a remote that refuses `partial.py`'s requests: plain `git fetch`.

It brings each commit with all its history and files, so the first fetch is as large as a clone.
"""

import asyncio
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from bot.git import limits, packs
from bot.git.commit import Commit, walk
from bot.git.errors import (
    CommandFailed,
    GitError,
    TooLarge,
    UnknownObject,
    is_unreadable,
    network_error,
)
from bot.git.process import Git, lines
from bot.git.store import Store
from bot.git.workspace import Workspace

_EVERY_REF = "+refs/*:refs/fetched/*"
_MEASURE_SECONDS = 0.25


class _Unadvertised(GitError):
    """The server gives out commits only by the refs that lead to them."""


class PlainFetcher:
    def __init__(self, workspace: Workspace, online: Git, url: str, protocol: int) -> None:
        self._workspace = workspace
        self._online = online.configured({"protocol.version": str(protocol)})
        self._url = url

    async def refs(self, prefixes: Collection[str]) -> dict[str, str]:
        output = await _ask(self._online, "ls-remote", "--heads", "--tags", "--", self._url)
        rows = [row.split("\t") for row in output.decode(errors="replace").split("\n") if row]
        if not rows:
            # Git takes any empty page for a repository that has no refs.
            raise GitError("the remote listed no branch at all")
        # A tag's commit follows the tag.
        return {name.removesuffix("^{}"): sha for sha, name in rows}

    async def commits(
        self, store: Store, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        try:
            await self._complete(store, [*tips, *exclude])
        except UnknownObject:
            # Only a tip has to exist.
            await self._complete(store, tips)
            for sha in exclude:
                with suppress(UnknownObject):
                    await self._complete(store, [sha])
        ids = await self._workspace.range(tips, await self._workspace.look_up(exclude))
        if len(ids) > limits.COMMITS_PER_RANGE:
            raise TooLarge("commits in one range", limits.COMMITS_PER_RANGE)
        return walk(await self._workspace.read_commits(ids, max_bytes), tips)

    async def ancestor(self, sha: str, steps: int) -> str | None:
        return None

    async def history(self, store: Store, tips: Collection[str], known: Collection[str]) -> bool:
        return await self._complete(store, tips)

    async def trees(self, store: Store, commits: Collection[str], depth: int) -> bool:
        return await self._complete(store, commits)

    async def blobs(self, store: Store, blobs: Collection[str], commits: Collection[str]) -> None:
        """Only commits that were fetched with a filter can be without theirs."""
        await self._complete(store, [sha for sha in commits if not self._workspace.is_own(sha)])

    async def _complete(self, store: Store, ids: Collection[str]) -> bool:
        """Have all that the commits lead to in the store. False if it was there."""
        async with store.fetching_all:
            if await self._is_complete(store, ids):
                return False
            try:
                await self._fetch(store, ids)
            except _Unadvertised:
                await self._fetch(store, [_EVERY_REF])
                if not await self._is_complete(store, ids):
                    raise UnknownObject(f"no ref leads to {' and '.join(ids)}") from None
            store.add_complete_tips(ids)
            return True

    async def _is_complete(self, store: Store, ids: Iterable[str]) -> bool:
        """That a commit is on disk does not tell: it may have come with a filter."""
        revisions = lines([*ids, *(f"^{sha}" for sha in store.complete_tips())])
        git = self._workspace.git.using(GIT_OBJECT_DIRECTORY=store.path)
        walked = await git.attempt("rev-list", "--objects", "--quiet", "--stdin", stdin=revisions)
        return not walked.code

    async def _fetch(self, store: Store, refspecs: Iterable[str]) -> None:
        """In a git directory of its own, so that the store gets a whole pack or nothing."""
        clone = Workspace(self._workspace.new_folder())
        try:
            clone.borrow(store.path)
            # Git tells the server that it has what its refs lead to.
            haves = (f"{sha} refs/have/{sha}" for sha in store.complete_tips())
            (clone.path / "packed-refs").write_bytes(lines(haves))
            await self._download(clone, refspecs)
            fetched = await clone.git.run("for-each-ref", "--format=%(objectname)", "refs/fetched")
            packs.move(clone.objects / "pack", store.path)
            store.add_complete_tips(fetched.decode().split())
        finally:
            await asyncio.to_thread(shutil.rmtree, clone.path, ignore_errors=True)

    async def _download(self, clone: Workspace, refspecs: Iterable[str]) -> None:
        git = self._online.using(GIT_DIR=clone.path).configured({"fetch.unpackLimit": "1"})
        options = ("--quiet", "--no-tags", "--no-auto-gc", "--recurse-submodules=no", "--stdin")
        fetch = asyncio.create_task(
            _ask(git, "fetch", *options, "--", self._url, stdin=lines(refspecs))
        )
        try:
            while not fetch.done():
                await asyncio.wait([fetch], timeout=_MEASURE_SECONDS)
                if _size(clone.objects / "pack") > limits.FETCH_BYTES:
                    raise TooLarge("bytes in one fetch", limits.FETCH_BYTES)
            await fetch
        finally:
            fetch.cancel()
            await asyncio.gather(fetch, return_exceptions=True)


async def _ask(git: Git, *args: str, stdin: bytes = b"") -> bytes:
    finished = await git.attempt(*args, stdin=stdin, seconds=limits.NETWORK_SECONDS)
    if not finished.code:
        return finished.output
    if "unadvertised object" in finished.errors:
        raise _Unadvertised(finished.errors)
    if is_unreadable(finished.errors):
        raise CommandFailed(finished.errors)
    raise network_error(finished.errors)


def _size(folder: Path) -> int:
    total = 0
    for file in folder.glob("*"):
        # Git renames a pack when it has all of it.
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total
