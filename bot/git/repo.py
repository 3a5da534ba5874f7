"""The questions that the engine asks of a repository, wherever it is kept."""

import asyncio
import functools
from abc import ABC, abstractmethod
from collections.abc import (
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Hashable,
    Iterable,
    MutableMapping,
    Sequence,
    Sized,
)
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from cachetools import LRUCache

from bot.concurrency import both
from bot.git.commit import EMPTY_TREE, FULL_ID, Commit
from bot.git.errors import BranchRenamed, CommandFailed, UnknownObject
from bot.git.graph import Graph
from bot.git.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

HEADS = "refs/heads/"
TAGS = "refs/tags/"

_KEPT_LINES = 300_000
_MANY_COMMITS = 200


@dataclass(frozen=True)
class Divergence:
    """What each of two tips has that the other lacks, in landing order."""

    trunk: str
    branch: str
    trunk_only: Sequence[Commit]
    branch_only: Sequence[Commit]


def _size(result: object) -> int:
    """In lines or paths. A patch knows its bytes, and very long lines count as several."""
    lines = max(len(result) if isinstance(result, Sized) else 0, getattr(result, "size", 0) // 100)
    return min(lines + 1, _KEPT_LINES)


class Repo(ABC):
    """Ids are full commit ids. Commits made here last until the `async with` block ends."""

    # Every object can be fetched.
    is_complete = True
    # If a question about this branch finds it missing, every answer would be wrong.
    default_branch = ""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.graph = Graph()
        self.merging = asyncio.Lock()
        self.attribute_folders: dict[Hashable, Path] = {}
        # Diffs and merges that were made already. Many questions need the same ones.
        self.results: MutableMapping[Hashable, Any] = LRUCache(_KEPT_LINES, _size)
        self._trees = {EMPTY_TREE: EMPTY_TREE}
        self._blob_sizes: dict[str, int] = {}

    @abstractmethod
    async def _refs(self, namespace: str, prefixes: Collection[str]) -> dict[str, str]:
        """Short name to commit id, for at least the refs whose short names start so."""

    @abstractmethod
    async def _commits(
        self, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]: ...

    @abstractmethod
    async def _fetch_trees(self, commits: Collection[str], depth: int) -> None: ...

    @abstractmethod
    async def _fetch_blobs(self, blobs: Collection[str]) -> None: ...

    @abstractmethod
    async def create_branch(self, name: str, sha: str) -> bool:
        """Push a new branch. False, and nothing changed, if it exists at another commit."""

    @abstractmethod
    async def delete_branch(self, name: str, expected_sha: str) -> bool:
        """True once the branch is gone. False, and nothing changed, if it is at another commit."""

    def start_over(self) -> bool:
        """Drop what is on disk, if it can be fetched again."""
        return False

    async def branches(self, *prefixes: str) -> dict[str, str]:
        """All, or at least those whose names start so."""
        usable = [each for each in prefixes if each.isprintable()]
        return await self._heads(usable or [""])

    async def branch_tips(self, *prefixes: str) -> list[tuple[str, str]]:
        """As `branches`, but a clone can have several commits for one name."""
        return list((await self.branches(*prefixes)).items())

    async def tags(self) -> dict[str, str]:
        """Each tag's commit; annotated tags are peeled."""
        return await self._refs(TAGS, [""])

    async def refs(self, folder: str) -> dict[str, str]:
        """By their names below a folder, such as `refs/notes/`."""
        return await self._refs(folder, [""])

    async def tips(self, *branches: str) -> dict[str, str]:
        """The tips of those branches that exist, in one request."""
        names = {name for name in branches if name and name.isprintable() and len(name) < 1000}
        found = await self._heads(names) if names else {}
        return {name: found[name] for name in names if name in found}

    async def _heads(self, prefixes: Collection[str]) -> dict[str, str]:
        found, default = await self._refs(HEADS, prefixes), self.default_branch
        if default and default not in found and default.startswith(tuple(prefixes)):
            raise BranchRenamed(default)
        return found

    async def tip(self, branch: str) -> str | None:
        return (await self.tips(branch)).get(branch)

    async def commits(
        self, tips: Iterable[str], exclude: Iterable[str] = (), *, max_bytes: int | None = None
    ) -> list[Commit]:
        """`git rev-list TIPS --not EXCLUDE`, parents first. Needs no trees."""
        excluded = checked_ids(exclude)
        wanted = [tip for tip in checked_ids(tips) if tip not in excluded]
        if not wanted:
            return []
        if max_bytes or not self.graph.has(excluded):
            return await self._commits(wanted, excluded, max_bytes)
        if (found := await asyncio.to_thread(self.graph.range, wanted, excluded)) is None:
            found = await self._commits(wanted, excluded, None)
            self.graph = self.graph.with_range(found, excluded)
        return found

    async def ancestor(self, sha: str, steps: int) -> str | None:
        """So many first parents back. None if there is none, or if it is not cheap to tell."""
        return None

    async def commit(self, sha: str) -> Commit:
        if (await self.trees([sha]))[sha] == sha:
            raise UnknownObject(f"{sha} is not a commit")
        return (await self.workspace.read_commits([sha]))[sha]

    async def find_commits(self, ids: Iterable[str]) -> dict[str, Commit]:
        """Those of the commits that exist. Other text, such as a short id, finds nothing."""
        wanted = set(filter(FULL_ID.fullmatch, ids))
        try:
            await self.trees(wanted)
        except UnknownObject:
            # One unknown id fails a whole request.
            for sha in wanted.difference(self._trees):
                with suppress(UnknownObject):
                    await self.trees([sha])
        return await self.workspace.read_commits(s for s in wanted if self._trees.get(s, s) != s)

    async def since(self, sha: str, tip: str) -> list[Commit]:
        """The commit and all that the tip has gained after it. Nothing if the tip lacks it."""
        try:
            # The commit is asked for too. If it were unknown, the tip's whole history would come.
            later = await self._commits(checked_ids([tip, sha]), [sha], None) if tip != sha else []
            if tip == sha or any(sha in commit.parents for commit in later):
                return [await self.commit(sha), *later]
        except UnknownObject:
            pass
        return []

    async def is_ancestor(self, sha: str, *tips: str) -> bool:
        """Whether any of the tips is the commit or descends from it."""
        try:
            return not await self.commits([sha], tips)
        except UnknownObject:
            return False

    async def merge_base(self, tip: str, *others: str) -> str | None:
        """The newest commit that the tip shares with any of the others."""
        own = await self.commits([tip], others)
        return await self.fork_point(own) if own else tip

    async def fork_point(self, own: Sequence[Commit]) -> str | None:
        """The newest commit on which a range of commits is built."""
        inside = {commit.id for commit in own}
        edge = dict.fromkeys(p for c in reversed(own) for p in c.parents if p not in inside)
        for candidate in edge:
            rest = edge.keys() - {candidate}
            if not rest or not await self.is_ancestor(candidate, *rest):
                return candidate
        return None

    async def divergence(self, trunk: str, branch: str, name: str | None = None) -> Divergence:
        """With the branch's name, a cache can build on its last answer for that branch."""
        sides = await both(self.commits([trunk], [branch]), self.commits([branch], [trunk]))
        return Divergence(trunk, branch, *sides)

    async def trees(self, ids: Iterable[str], depth: int = 1) -> dict[str, str]:
        """Each commit's tree, put on disk in one fetch with those of `depth - 1` ancestors."""
        wanted = checked_ids(ids)
        if absent := await self._absent_trees(wanted):
            await self._fetch_trees(absent, depth)
            if absent := await self._absent_trees(absent):
                raise UnknownObject(f"the repository has no commit {absent[0]}")
        return {name: self._trees[name] for name in wanted}

    def made_tree(self, tree: str) -> None:
        self._trees[tree] = tree

    async def blobs(self, ids: Iterable[str]) -> dict[str, int]:
        """Put blobs on disk, in one fetch, and give the sizes of those that could be had."""
        wanted = set(ids)
        if absent := await self._absent_blobs(wanted):
            await self._fetch_blobs(absent)
            await self._absent_blobs(absent)
        return {blob: self._blob_sizes[blob] for blob in wanted if blob in self._blob_sizes}

    async def _absent_trees(self, ids: Sequence[str]) -> list[str]:
        # Trees arrive whole, so the root stands for all that is under it.
        unknown = [sha for sha in ids if sha not in self._trees]
        if len(unknown) > _MANY_COMMITS:
            # Git looks for new packs at each miss, so it is asked for fewer of those.
            unknown = await self._likely_on_disk(unknown)
        roots = {sha: f"{sha}^{{tree}}" for sha in unknown}
        found = await self.workspace.look_up([*roots, *roots.values()])
        for sha, root in roots.items():
            # Another fetch can bring both between the two questions.
            if sha in found and root in found and found[sha].kind == "commit":
                self._trees[sha] = found[root].id
                self.made_tree(found[root].id)
        return [name for name in ids if name not in self._trees]

    async def _likely_on_disk(self, commits: list[str]) -> list[str]:
        return commits

    async def _absent_blobs(self, ids: set[str]) -> set[str]:
        found = await self.workspace.look_up(ids.difference(self._blob_sizes))
        self._blob_sizes.update((blob.id, blob.size) for blob in found.values())
        return ids.difference(self._blob_sizes)

    def _forget_objects(self) -> None:
        self._trees = {EMPTY_TREE: EMPTY_TREE}
        self._blob_sizes.clear()
        self.attribute_folders.clear()
        self.results.clear()


def checked_ids(ids: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(ids))
    for text in unique:
        if not FULL_ID.fullmatch(text):
            raise UnknownObject(f"{text!r} is not a full commit id")
    return unique


def retry_on_corrupt_cache(
    function: Callable[Concatenate[Repo, P], Awaitable[T]],
) -> Callable[Concatenate[Repo, P], Coroutine[Any, Any, T]]:
    """Run once more on an empty cache if the objects on disk prove damaged."""

    @functools.wraps(function)
    async def retrying(repo: Repo, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await function(repo, *args, **kwargs)
        except (CommandFailed, FileNotFoundError):
            if not repo.start_over():
                raise
        return await function(repo, *args, **kwargs)

    return retrying
