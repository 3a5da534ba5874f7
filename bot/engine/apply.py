"""Which commits a target still lacks, and the tree after each."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from bot.engine.prerequisites import find_remedy
from bot.git import limits, messages
from bot.git.commit import EMPTY_TREE, Commit, Person, Span, by_id
from bot.git.diff import MARKER, blobs_of, edits, literal, readable
from bot.git.errors import ShallowHistory, TooLarge
from bot.git.merge import Merged, merge
from bot.git.repo import Divergence, Repo
from bot.history.presence import find_present
from bot.history.results import (
    Clean,
    Conflict,
    ConflictPath,
    Landing,
    NoChain,
    Present,
    SourceCommit,
    Step,
)


class Part(NamedTuple):
    """What is left to pick of one landing."""

    sources: Sequence[SourceCommit]
    # What they must add up to. None if the target has some of the landing in a form of its own.
    total: Span | None


@dataclass
class Picker:
    repo: Repo
    target: Divergence
    start: str
    inherited: Collection[Landing]
    parts: list[Part] = field(default_factory=list)
    present: Present | None = None
    _merges: dict[tuple[Span, str], Merged] = field(default_factory=dict)

    async def select(self, landing: Landing) -> None:
        """Call it for each landing, in order."""
        if found := await self._presence(landing, landing):
            self.present = found
            # With other changes before it, a change that alone does nothing may do something.
            if self.parts and await self._is_idle(landing.span):
                self.parts.append(Part(landing.sources, landing.span))
            return
        kept: list[SourceCommit] = []
        total: Span | None = landing.span
        for source in landing.sources:
            # A pull request that was rebased may have been picked in part.
            part = replace(landing, commits=(source.commit,))
            found = await self._presence(part, landing) if part != landing else None
            if not found or not found.commit:
                kept.append(source)
                continue
            self.present = found
            if not await self._is_idle(part.span):
                total = None
            elif kept or self.parts:
                kept.append(source)
        if kept:
            self.parts.append(Part(kept, total))

    async def merges(self, *, draft: bool) -> AsyncIterator[tuple[SourceCommit, Merged]]:
        """Each source on top of the last. Only a draft goes on past a conflict."""
        tree, clean = self.start, True
        for sources, total in self.parts:
            before = tree
            for source in sources:
                merged = await self._merge(source.commit.span, tree)
                clean = clean and not merged.conflicts
                if clean and total and source is sources[-1]:
                    # A commit that takes back an earlier one would take the target's own copy of
                    # that with it. What was reviewed is their sum.
                    whole = await self._merge(total, before)
                    merged = merged if whole.conflicts else whole
                yield source, merged
                if not clean and not draft:
                    return
                tree = merged.tree

    async def _presence(self, part: Landing, landing: Landing) -> Present | None:
        merged = await self._merge(part.span, self.start)
        inherited = landing in self.inherited
        return await find_present(self.repo, part, self.target, merged, inherited=inherited)

    async def _is_idle(self, change: Span) -> bool:
        return await self._merge(change, self.start) == Merged(self.start, {})

    async def _merge(self, change: Span, tree: str) -> Merged:
        if (change, tree) not in self._merges:
            self._merges[change, tree] = await merge(self.repo, change, tree)
        return self._merges[change, tree]


@dataclass(frozen=True)
class Signing:
    committer: Person
    sign_off: Person | None = None
    when: datetime | None = None


async def apply(
    repo: Repo,
    landings: Sequence[Landing],
    target: Divergence,
    signing: Signing,
    *,
    inherited: Collection[Landing] = (),
    draft: bool = False,
) -> Clean | Conflict | Present:
    """Landings are in landing order. The `inherited` ones are in the target's own history."""
    if sum(len(landing.commits) for landing in landings) > limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    onto = target.branch
    ends = (end for landing in landings for commit in landing.commits for end in commit.span)
    start = (await repo.trees([onto, *ends]))[onto]
    picker = Picker(repo, target, start, inherited)
    for landing in landings:
        await picker.select(landing)
    sources = [source for part in picker.parts for source in part.sources]

    head, tree = onto, start
    steps: list[Step] = []
    failed: Commit | None = None
    conflicts: dict[str, str] = {}
    async for source, merged in picker.merges(draft=draft):
        if merged.conflicts:
            failed, conflicts = failed or source.commit, merged.conflicts | conflicts
        elif merged.tree == tree:
            continue
        commit = _write(repo, source.commit, merged.tree, head, signing)
        steps.append(Step(source.commit, source.number, source.through, commit))
        head, tree = commit.id, commit.tree
    if failed:
        paths = await _describe(repo, tree, conflicts)
        if all(landing in inherited for landing in landings):
            target = replace(target, trunk_only=[])  # The target has all that came before.
        remedy = await find_remedy(repo, [source.commit for source in sources], target)
        return Conflict(onto, tuple(sources), failed, paths, remedy, head if draft else None)
    if tree == start:
        return picker.present or Present(None, "no change")
    return Clean(head, onto, tuple(steps))


async def check_commit(repo: Repo, sha: str, onto: str) -> Clean | Conflict | Present:
    """What picking one commit onto another would give, with no trunk to consult."""
    commit = await repo.commit(sha)
    landings = [Landing((commit,), sha, commit.number)]
    signing = Signing(commit.committer)
    try:
        target = await repo.divergence(sha, onto)
    except ShallowHistory:
        # The merge needs only three trees, so it is still exact.
        plan = await apply(repo, landings, Divergence(sha, onto, [], []), signing)
        return replace(plan, remedy=NoChain("shallow")) if isinstance(plan, Conflict) else plan
    inherited = [] if sha in by_id(target.trunk_only) else landings
    return await apply(repo, landings, target, signing, inherited=inherited)


def _write(repo: Repo, source: Commit, tree: str, parent: str, signing: Signing) -> Commit:
    sign_off = str(signing.sign_off) if signing.sign_off else None
    seconds = int((signing.when or datetime.now(UTC)).timestamp())
    return repo.workspace.write_commit(
        tree,
        [parent],
        source.author_line,
        f"{signing.committer} {seconds} +0000",
        messages.with_origin(source.message, source.id, sign_off),
    )


async def _describe(repo: Repo, tree: str, kinds: dict[str, str]) -> tuple[ConflictPath, ...]:
    (listed,) = await edits(repo, [Span(EMPTY_TREE, tree)], *literal(kinds))
    entries = {path: listed[path].new for path in kinds if path in listed}
    # Only a merge of contents writes markers, and it leaves its result on disk.
    written = await repo.workspace.look_up(blobs_of(entries.values()))
    contents = await repo.workspace.read(written)
    marked = {blob for blob, content in contents.items() if _is_marked(content)}
    ids = {path: entry.id for path, entry in entries.items()}
    return tuple(
        ConflictPath(readable(path), kind, ids.get(path) in marked, ids.get(path))
        for path, kind in sorted(kinds.items())
    )


def _is_marked(content: bytes) -> bool:
    return any(
        content.startswith(b" target", found.end() - 1) for found in MARKER.finditer(content)
    )
