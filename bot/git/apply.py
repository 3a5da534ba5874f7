"""Apply landed changes to a target, one commit for each, or say why that cannot be done."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bot.git import limits, messages
from bot.git.commit import EMPTY_TREE, Commit, Identity, Span, by_id
from bot.git.diffs import MARKER, blobs_of, edits, literal, readable
from bot.git.errors import ShallowHistory, TooLarge
from bot.git.picker import Picker
from bot.git.prerequisites import find_remedy
from bot.git.repo import Divergence, Repo
from bot.git.results import (
    Clean,
    Conflict,
    ConflictPath,
    Landing,
    NoChain,
    Present,
    Step,
)


@dataclass(frozen=True)
class Signing:
    committer: Identity
    sign_off: Identity | None = None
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
