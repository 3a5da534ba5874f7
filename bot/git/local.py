"""A user's own clone, read in place. What is computed goes to a folder of our own."""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from bot.git import limits
from bot.git.commit import Commit, walk
from bot.git.errors import (
    CommandFailed,
    NotARepository,
    PushRefused,
    ShallowHistory,
    TooLarge,
    UnknownObject,
    network_error,
)
from bot.git.process import Git, lines, personal_environment
from bot.git.repo import HEADS, Repo
from bot.git.workspace import Workspace

_BRANCH = re.compile(r"^(\w+) refs/(?:heads|remotes/[^/]+)/(.+)", re.MULTILINE)
_READ_ONLY = "a local clone is only read"


class LocalRepo(Repo):
    is_complete = False

    def __init__(self, workspace: Workspace, clone: Git, common: Path) -> None:
        super().__init__(workspace)
        workspace.borrow(common / "objects")
        self._own = clone
        # Whatever a partial clone fetches lands in the workspace.
        self._clone = clone.using(GIT_OBJECT_DIRECTORY=workspace.objects)
        self._read: dict[str, Commit] = {}
        self._pinned: dict[str, str] | None = None
        shallow = common / "shallow"
        self._boundary = set(shallow.read_text().split()) if shallow.exists() else set()
        if self._boundary:
            (workspace.path / "shallow").write_bytes(lines(self._boundary))

    def pin(self, branches: Mapping[str, str]) -> None:
        """Take these for all the branches that there are."""
        self._pinned = dict(branches)

    async def resolve(self, revision: str) -> str | None:
        """The commit that a revision names. As in `git switch`, `x` may stand for `origin/x`."""
        for name in (revision, f"refs/remotes/origin/{revision}"):
            # In two steps, since a suffix would become part of a `:/text` search.
            if (found := await self._parse(name)) and (sha := await self._parse(f"{found}^0")):
                return sha
        return None

    async def ancestor(self, sha: str, steps: int) -> str | None:
        return await self._parse(f"{sha}~{steps}")

    async def mentioning(self, tip: str, pattern: str) -> list[Commit]:
        """Those of a tip's commits whose message has a match, oldest first."""
        ids = await self._clone.run("rev-list", "--reverse", "-E", f"--grep={pattern}", tip, "--")
        found = await self.workspace.read_commits(ids.decode().split())
        return [found[sha] for sha in ids.decode().split()]

    async def file(self, commit: str, path: str) -> bytes | None:
        await self.trees([commit])
        row = (await self.workspace.git.run("ls-tree", commit, "--", path)).split()
        if row[1:2] != [b"blob"]:
            return None
        blob = row[2].decode()
        if not await self.blobs([blob]):
            raise UnknownObject(f"this clone was made without the content of {path}")
        return (await self.workspace.read([blob]))[blob]

    async def keep(self, head: str, *known: str) -> None:
        """Copy planned commits into the clone, so that git there can use `head` by its id.

        This is the only write. It adds objects, and changes no ref or file of the work tree.
        """
        # What a partial clone lacks, git there will fetch.
        options = ("--revs", "--stdout", "-q", "--missing=allow-any")
        pack = await self.workspace.git.run(
            "pack-objects", *options, stdin=lines([head, *(f"^{sha}" for sha in known)])
        )
        await self._own.run("unpack-objects", "-q", stdin=pack)

    async def branch_tips(self, *prefixes: str) -> list[tuple[str, str]]:
        """The local branches, and those of every remote."""
        if self._pinned is not None:
            return list(self._pinned.items())
        layout = "--format=%(objectname) %(refname)"
        output = await self._clone.run("for-each-ref", layout, HEADS, "refs/remotes/")
        return [(name, sha) for sha, name in _BRANCH.findall(os.fsdecode(output))]

    async def create_branch(self, name: str, sha: str) -> bool:
        raise PushRefused("other", _READ_ONLY)

    async def delete_branch(self, name: str, expected_sha: str) -> bool:
        raise PushRefused("other", _READ_ONLY)

    async def _parse(self, name: str) -> str | None:
        found = await self._clone.attempt("rev-parse", "--verify", "-q", "--end-of-options", name)
        return (
            None if found.code or found.output.startswith(b"^") else found.output.decode().strip()
        )

    async def _refs(self, namespace: str, prefixes: Collection[str]) -> dict[str, str]:
        """A local branch hides the one of the same name on `origin`."""
        if namespace == HEADS and self._pinned is not None:
            return self._pinned
        refs: dict[str, str] = {}
        for space in ["refs/remotes/origin/", HEADS] if namespace == HEADS else [namespace]:
            layout = "--format=%(refname) %(objectname) %(*objectname)"
            patterns = (space + prefix for prefix in prefixes)
            output = await self._clone.run("for-each-ref", layout, *patterns)
            rows = (os.fsdecode(row).rstrip().split(" ") for row in output.splitlines())
            refs |= {row[0].removeprefix(space): row[-1] for row in rows}
        refs.pop("HEAD", None)
        return refs

    async def _commits(
        self, tips: Sequence[str], exclude: Sequence[str], max_bytes: int | None
    ) -> list[Commit]:
        ids = await self._range(tips, exclude)
        if len(ids) > limits.COMMITS_PER_RANGE:
            raise TooLarge("commits in one range", limits.COMMITS_PER_RANGE)
        if ids and self._boundary:
            # A cut on the excluded side matters too: what lies behind it was not excluded.
            cut = self._boundary.intersection([*ids, *await self._range(exclude, tips)])
            if any(commit.parents for commit in (await self.workspace.read_commits(cut)).values()):
                raise ShallowHistory
        self._read |= await self.workspace.read_commits(set(ids).difference(self._read), max_bytes)
        return await asyncio.to_thread(walk, {sha: self._read[sha] for sha in ids}, tips)

    async def _range(self, tips: Sequence[str], exclude: Sequence[str]) -> list[str]:
        present = await self.workspace.look_up([*tips, *exclude])
        if absent := [tip for tip in tips if tip not in present]:
            raise ShallowHistory if self._boundary else UnknownObject(f"no commit {absent[0]}")
        return await self.workspace.range(tips, [sha for sha in exclude if sha in present])

    async def _absent_trees(self, ids: Sequence[str]) -> list[str]:
        # Git need not unpack again the commits that it has sent.
        roots = {s: self._read[s].tree for s in ids if s in self._read and s not in self._trees}
        found = await self.workspace.look_up(roots.values())
        self._trees |= {name: t for sha, t in roots.items() if t in found for name in (sha, t)}
        return await super()._absent_trees(ids)

    async def _fetch_trees(self, commits: Collection[str], depth: int) -> None:
        present = await self.workspace.look_up(commits)
        if self._boundary and len(present) < len(commits):
            raise ShallowHistory
        if found := await self.workspace.read_commits(present):
            await self._fetch_blobs({commit.tree for commit in found.values()})

    async def _fetch_blobs(self, blobs: Collection[str]) -> None:
        """The request that git itself makes of a partial clone's remote, for all at once."""
        listed = await self._clone.attempt("config", "--get-regexp", r"^remote\..*\.promisor$")
        if not listed.output:
            return
        remote = os.fsdecode(listed.output).removeprefix("remote.").partition(".promisor ")[0]
        quiet = {"fetch.negotiationAlgorithm": "noop", "fetch.writeCommitGraph": "false"}
        fetched = await self._clone.configured(quiet).attempt(
            *("fetch", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-prune"),
            *("--recurse-submodules=no", "--filter=blob:none", "--stdin", "--", remote),
            stdin=lines(blobs),
            seconds=limits.NETWORK_SECONDS,
        )
        if fetched.code:
            raise network_error(fetched.errors)


@asynccontextmanager
async def open_local(directory: Path) -> AsyncIterator[LocalRepo]:
    """Open the clone that holds a folder: bare, shallow, partial or a linked work tree."""
    if not directory.is_dir():
        raise NotARepository(f"{directory} is not a folder")
    clone = Git(directory, personal_environment())
    try:
        output = await clone.run(
            "rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir"
        )
    except CommandFailed as error:
        raise NotARepository(f"cannot read {directory} as a git clone: {error}") from None
    algorithm, _, common = os.fsdecode(output).removesuffix("\n").partition("\n")
    if algorithm != "sha1":
        raise NotARepository(f"{directory} uses {algorithm} ids, and only sha1 is supported")
    with tempfile.TemporaryDirectory(prefix="pickwick-") as scratch:
        workspace = Workspace(Path(scratch))
        try:
            yield LocalRepo(workspace, clone, Path(common))
        finally:
            await workspace.close()
