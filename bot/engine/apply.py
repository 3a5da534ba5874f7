"""Apply landed changes to a target, or say why that cannot be done."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bot.engine.exact import mismatch
from bot.engine.prerequisites import find_remedy
from bot.engine.results import BuildsOn, Clean, Conflict, ConflictPath, NoChain, PendingPick
from bot.engine.target import Remainder, Target
from bot.git import limits, messages
from bot.git.commit import Commit, Person, Span, by_id
from bot.git.compare import edits_lines_of
from bot.git.diff import blobs_of, edits, files, patches, readable
from bot.git.errors import ShallowHistory, TooLarge
from bot.git.merge import merge
from bot.git.repo import Divergence, Repo
from bot.history import references
from bot.history.branch import BranchHistory, PartlyPresent, Present
from bot.history.changes import Change
from bot.history.sources import Landing, SourceCommit

_OUR_MARKER = re.compile(rb"\n<{7,} target")


@dataclass(frozen=True)
class Signing:
    committer: Person
    sign_off: Person | None = None
    when: datetime | None = None


async def apply(
    target: Target,
    landings: Sequence[Landing],
    signing: Signing,
    *,
    # The history that the sources come from, if it is not the trunk's.
    upstream: Divergence | None = None,
    pending: Mapping[PendingPick, Sequence[Commit]] | None = None,
    draft: bool = False,
) -> Clean | Conflict | Present | BuildsOn:
    """Landings are in landing order. `pending` are other picks, with their earlier commits."""
    repo, onto = target.repo, target.tip
    if sum(len(landing.commits) for landing in landings) > limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    ends = (end for landing in landings for commit in landing.commits for end in commit.span)
    start = (await repo.trees([onto, *ends]))[onto]
    parts, found = await target.select(landings)
    sources = tuple(source for part in parts for source in part.sources)
    commits, failed, conflicts = await _commit(repo, parts, onto, signing, draft=draft)
    head, tree = (commits[-1].id, commits[-1].tree) if commits else (onto, start)

    plan: Clean | Present | None = None
    partly = found if isinstance(found, PartlyPresent) else None
    if failed:
        doubtful = list(map(readable, conflicts))
    elif tree == start:
        plan = found if isinstance(found, Present) else Present(None, "no change")
        plan = Present(None, "cancels out") if commits and len(landings) > 1 else plan
        # It may put back a line that a pick which is still open is about to change.
        changed = await edits(repo, [landing.span for landing in landings])
        doubtful = [] if plan.commit else [readable(path) for each in changed for path in each]
    else:
        wrong = await mismatch(repo, Span(onto, head), [part.landing.span for part in parts])
        plan = Clean(onto, sources, tuple(commits), wrong, partly)
        doubtful = [*wrong.missing, *wrong.extra] if wrong else []
    if pending and doubtful and (first := await _built_on(repo, landings, doubtful, pending)):
        return BuildsOn(first)
    if plan:
        return plan
    assert failed
    upstream = upstream or target.sides
    last = sources[-1].commit.id
    if last not in by_id(upstream.trunk_only) and await repo.is_ancestor(last, onto):
        upstream = replace(upstream, trunk_only=[])  # The target has all that came before.
    return Conflict(
        onto,
        sources,
        failed,
        await _describe(repo, tree, conflicts),
        await find_remedy(repo, [source.commit for source in sources], upstream),
        head if draft else None,
        partly,
    )


async def check_commit(repo: Repo, sha: str, onto: str) -> Clean | Conflict | Present:
    """What picking one commit onto another would give, with no trunk to consult."""
    commit = await repo.commit(sha)
    landings, signing = [Landing((commit,), sha, Change(commit).number)], Signing(commit.committer)
    try:
        plan = await apply(Target(repo, await repo.divergence(sha, onto)), landings, signing)
    except ShallowHistory:
        # The merge needs only three trees, so it is still exact.
        history = BranchHistory(repo, None, onto, commit.span.old, [commit], [])
        target = Target(repo, Divergence(sha, onto, [commit], []), None, history)
        plan = await apply(target, landings, signing)
        plan = replace(plan, remedy=NoChain("shallow")) if isinstance(plan, Conflict) else plan
    assert not isinstance(plan, BuildsOn)
    return plan


async def _commit(
    repo: Repo, parts: Sequence[Remainder], onto: str, signing: Signing, *, draft: bool
) -> tuple[list[Commit], Commit | None, dict[str, str]]:
    """The new commits, the first source that conflicts, and where. Only a draft goes on past it."""
    commits: list[Commit] = []
    failed: Commit | None = None
    conflicts: dict[str, str] = {}
    tree = (await repo.trees([onto]))[onto]
    for landing, sources, adds_up in parts:
        before = tree
        for source in sources:
            merged = await merge(repo, source.commit.span, tree)
            if merged.conflicts:
                failed, conflicts = failed or source.commit, merged.conflicts | conflicts
            elif adds_up and not failed and source is sources[-1]:
                # A commit that takes back an earlier one would take the target's own copy of
                # that with it. What was reviewed is their sum.
                whole = await merge(repo, landing.span, before)
                merged = merged if whole.conflicts else whole
            if merged.conflicts or merged.tree != tree:
                for model, result in await _models(repo, source, tree, merged.tree):
                    parent = commits[-1].id if commits else onto
                    commits.append(_write(repo, model, result, parent, signing))
            if failed and not draft:
                return commits, failed, conflicts
            tree = merged.tree
    return commits, failed, conflicts


async def _models(
    repo: Repo, source: SourceCommit, before: str, after: str
) -> list[tuple[Commit, str]]:
    """The commits to copy for a source, each with its tree.

    A merge is picked as its own commits if they add up to it, or else as one with every author.
    """
    own = source.authored
    if len(own) == 1 and not source.brought:
        return [(source.commit, after)]
    steps, tree = [], before
    for commit in own if len(own) <= limits.COMMITS_PER_PICK else ():
        merged = await merge(repo, commit.span, tree)
        if merged.conflicts:
            break
        if merged.tree != tree:
            steps.append((commit, merged.tree))
        tree = merged.tree
    else:
        if steps and tree == after:
            return steps
    title = source.title or references.title(source.commit.message)
    title = references.copied_title(title, source.commit.message)
    message = f"{title} (#{source.number})" if source.number else title
    people = {person.email.lower(): person for commit in own for person in commit.people}
    if others := [f"Co-authored-by: {person}" for person in list(people.values())[1:]]:
        message = messages.with_trailers(message, others)
    return [(replace(source.commit, author_line=own[0].author_line, message=message), after)]


def _write(repo: Repo, source: Commit, tree: str, parent: str, signing: Signing) -> Commit:
    trailers = [f"(cherry picked from commit {source.id})"]
    trailers += [f"Signed-off-by: {signing.sign_off}"] if signing.sign_off else []
    seconds = int((signing.when or datetime.now(UTC)).timestamp())
    return repo.workspace.write_commit(
        tree,
        [parent],
        source.author_line,
        f"{signing.committer} {seconds} +0000",
        messages.with_trailers(messages.without_directives(source.message), trailers),
    )


async def _built_on(
    repo: Repo,
    landings: Sequence[Landing],
    paths: Sequence[str],
    pending: Mapping[PendingPick, Sequence[Commit]],
) -> tuple[PendingPick, ...]:
    """The pending picks that edit the very lines which the landings edit in these files."""
    found = []
    for landing in landings:
        (wanted,) = await patches(repo, [landing.span])
        # The paths are the target's, so one that the landing does not have may be any of its own.
        if set(paths) <= set(map(readable, wanted)):
            wanted = {path: file for path, file in wanted.items() if readable(path) in paths}
        for pick, commits in pending.items():
            for commit in commits:
                if await edits_lines_of(repo, commit.span, landing.span.old, wanted):
                    found.append(pick)
    return tuple(dict.fromkeys(found))


async def _describe(repo: Repo, tree: str, kinds: dict[str, str]) -> tuple[ConflictPath, ...]:
    entries = {path: e for path, e in (await files(repo, tree, kinds)).items() if e.exists}
    # Only a merge of contents writes markers, and it leaves its result on disk.
    written = await repo.workspace.look_up(blobs_of(entries.values()))
    marked = await _marked(repo, written)
    ids = {path: entry.id for path, entry in entries.items()}
    return tuple(
        ConflictPath(readable(path), kind, ids.get(path) in marked, ids.get(path))
        for path, kind in sorted(kinds.items())
    )


async def _marked(repo: Repo, blobs: Iterable[str]) -> set[str]:
    marked, before = set(), b"\n"
    async with aclosing(repo.workspace.pieces(blobs)) as pieces:
        async for blob, piece, is_last in pieces:
            text = before + piece
            if _OUR_MARKER.search(text):
                marked.add(blob.id)
            before = b"\n" if is_last else text[-200:]
    return marked
