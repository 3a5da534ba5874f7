"""A repository on a server, of which only the objects that a question needs are fetched."""

import asyncio
import base64
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import structlog

from bot.git import limits, packs
from bot.git.commit import Commit, by_id, walk
from bot.git.diff import edits
from bot.git.errors import CommandFailed
from bot.git.fetcher import Fetcher
from bot.git.partial import PartialFetcher
from bot.git.plain import PlainFetcher
from bot.git.push import create_ref, push
from bot.git.repo import HEADS, Divergence, Repo, checked_ids
from bot.git.store import Store
from bot.git.trees import blobs_of
from bot.git.wire import Wire, WireRefused
from bot.git.workspace import Workspace

T = TypeVar("T")

log = structlog.get_logger()


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(repr=False)
    group: int | str
    name: int | str


def basic_credentials(token: str) -> str:
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def _advanced(last: Divergence, new: list[Commit], trunk: str, branch: str) -> Divergence | None:
    """An earlier answer with the new commits. None if either branch was rewritten since."""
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


class RemoteRepo(Repo):
    def __init__(
        self,
        workspace: Workspace,
        remote: Remote,
        store: Store,
        replace_store: Callable[[Store], Store],
    ) -> None:
        super().__init__(workspace)
        self.store = store
        self._url = remote.url
        self._replace_store = replace_store
        self._branches_read: set[str] = set()
        self._foundations: set[str] = set()
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(limits.SILENT_SECONDS)}
        if not remote.url.startswith("https:"):
            # As in `proxy_for`.
            config["http.proxy"] = ""
        secrets: tuple[str, ...] = ()
        headers: dict[str, str] = {}
        if remote.token:
            # Sent with the first request, which saves the round trip of a 401.
            basic = basic_credentials(remote.token)
            config["http.extraHeader"] = f"Authorization: Basic {basic}"
            headers["Authorization"] = f"Basic {basic}"
            secrets = (basic, remote.token)
        self._online = replace(workspace.git, secrets=secrets).configured(config)
        self.wire = Wire(self._online, remote.url, headers)
        self._fetcher: Fetcher = PartialFetcher(workspace, self.wire)
        # Why plain `git fetch` is used, if it is.
        self.refusal: WireRefused | None = None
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
        if await create_ref(self.wire, self.workspace, name, sha):
            return True
        # Git will also send the files that the remote has on another branch.
        spans, commit = [], await self.commit(sha)
        while self.workspace.is_own(commit.id) and commit.parents:
            spans.append(commit.span)
            commit = await self.commit(commit.parents[0])
        await self.blobs(
            blobs_of(e.new for each in await edits(self, spans) for e in each.values())
        )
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

    async def ancestor(self, sha: str, steps: int) -> str | None:
        checked_ids([sha])
        return await self._read(lambda way: way.ancestor(sha, steps))

    async def divergence(self, trunk: str, branch: str, name: str | None = None) -> Divergence:
        if name is None:
            return await super().divergence(trunk, branch)
        store = self.store
        async with store.fetching_history:
            last = store.histories_in_use.get(name) or await asyncio.to_thread(store.history, name)
            if last is None or (trunk, branch) != (last.trunk, last.branch):
                found = None
                if last:
                    new = await self.commits([trunk, branch], [last.trunk, last.branch])
                    found = await asyncio.to_thread(_advanced, last, new, trunk, branch)
                last = found or await super().divergence(trunk, branch)
                await asyncio.to_thread(store.keep_history, name, last)
            store.histories_in_use[name] = last
            return last

    async def _catch_up(self) -> bool:
        """Git can leave out what the remote has only if it can see that from the remote's tips."""
        before = set(self._foundations)
        moved = set((await self.tips(*self._branches_read)).values()) - before
        return bool(moved) and await self._read(lambda way: way.history(self.store, moved, before))

    async def _refs(self, namespace: str, prefixes: Collection[str]) -> dict[str, str]:
        refs = await self._read(lambda way: way.refs([namespace + each for each in prefixes]))
        return {
            name.removeprefix(namespace): sha
            for name, sha in refs.items()
            if name.startswith(namespace)
        }

    async def _commits(
        self, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        return await self._read(lambda way: way.commits(self.store, tips, exclude, max_bytes))

    async def _not_arriving(self, wanted: list[str], depth: int) -> list[str]:
        """Wait for the jobs that are fetching some of these trees, and give those still absent."""
        store = self.store
        while wanted:
            # The first trees come whole. All that wait for them then need only what differs.
            awaited = wanted if store.whole_commits else list(store.arriving)
            if not (fetches := {store.arriving[sha] for sha in awaited if sha in store.arriving}):
                break
            if store.whole_commits and (others := [s for s in wanted if s not in store.arriving]):
                await self._fetch_trees(others, depth)
            for fetch in fetches:
                await fetch.wait()
            wanted = await self._absent_trees(wanted)
        return wanted

    async def _fetch_trees(self, commits: Collection[str], depth: int) -> None:
        store = self.store
        if not (wanted := await self._not_arriving(list(commits), depth)):
            return
        store.arriving |= dict.fromkeys(wanted, ended := asyncio.Event())
        try:
            received = await self._read(lambda way: way.trees(store, wanted, depth))
            if not (absent := await self._absent_trees(wanted)):
                store.whole_commits.extend(wanted[-2:])
                return
        finally:
            for sha in wanted:
                del store.arriving[sha]
            ended.set()
        found = await self.workspace.look_up(absent)
        if received and all(each.kind == "commit" for each in found.values()):
            raise CommandFailed(f"commit {absent[0]} was fetched, but cannot be read")

    async def _likely_on_disk(self, commits: list[str]) -> list[str]:
        stored = await asyncio.to_thread(packs.having, self.store.path, commits)
        return [sha for sha in commits if sha in stored or self.workspace.is_own(sha)]

    async def _fetch_blobs(self, blobs: Collection[str]) -> None:
        commits = [sha for sha, tree in self._trees.items() if sha != tree]
        await self._read(lambda way: way.blobs(self.store, blobs, commits))

    async def _read(self, request: Callable[[Fetcher], Awaitable[T]]) -> T:
        """Fall back to plain `git fetch` until the repository is closed.

        To git, an outage page looks like an old server. So a refusal counts only if it is
        repeated, and if the plain way then works.
        """
        with suppress(WireRefused):
            return await request(self._fetcher)
        try:
            return await request(self._fetcher)
        except WireRefused as error:
            refusal = error
        plain = PlainFetcher(self.workspace, self._online, self._url, refusal.protocol)
        answer = await request(plain)
        if not self.refusal:
            log.warning("using plain git fetch", cause=str(refusal))
        self._fetcher, self.refusal = plain, refusal
        return answer
