"""Apply landed changes to a target, or say why that cannot be done."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace

from bot.engine.attempt import Attempt
from bot.engine.commits import Signing, write_commits
from bot.engine.exact import mismatch
from bot.engine.results import (
    BuildsOn,
    Choices,
    Clean,
    Conflict,
    ConflictPath,
    NoChain,
    NotInChange,
    PendingPick,
)
from bot.engine.solutions import Solver
from bot.engine.target import Target
from bot.engine.without import files_named
from bot.git import limits
from bot.git.commit import Commit, Span, by_id
from bot.git.compare import edits_lines_of
from bot.git.diff import edits, patches, readable
from bot.git.errors import ShallowHistory, TooLarge
from bot.git.repo import Divergence, Repo
from bot.git.trees import blobs_of, files
from bot.history import references
from bot.history.branch import BranchHistory, PartlyPresent, Presence, Present
from bot.history.changes import Change
from bot.history.sources import Landing, Project

_OUR_MARKER = re.compile(rb"\n<{7,} target")

Applied = Clean | Conflict | Present | NotInChange


async def apply(
    target: Target,
    landings: Sequence[Landing],
    signing: Signing,
    *,
    # The landing that was asked for. The others are its prerequisites.
    source: Landing,
    choices: Choices,
    project: Project,
    # The tip of the branch that the sources come from, which may not be the trunk.
    upstream: str | None = None,
    pending: Sequence[PendingPick] = (),
) -> Applied | BuildsOn:
    """Landings are in landing order. `pending` are other picks onto the target."""
    repo, onto = target.repo, target.tip
    if sum(len(landing.commits) for landing in landings) > limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    ends = (end for landing in landings for commit in landing.commits for end in commit.span)
    start = (await repo.trees([onto, *ends]))[onto]
    spans = [landing.span for landing in landings]
    without = await files_named(repo, choices.without, spans, onto)
    if isinstance(without, NotInChange):
        return without
    if without and all(without.issuperset(each) for each in await edits(repo, spans)):
        return Present(None, "all left out")
    parts, found = await target.select(landings)
    plain = await Attempt(repo, start, parts, without, draft=choices.draft).run()

    plan: Clean | Present | None = None
    if plain.failed:
        doubtful = list(map(readable, plain.conflicts))
    elif plain.tree == start:
        plan = found if isinstance(found, Present) else Present(None, "no change")
        plan = Present(None, "cancels out") if plain.steps and len(landings) > 1 else plan
        # It may put back a line that a pick which is still open is about to change.
        changed = await edits(repo, spans)
        doubtful = [] if plan.commit else [readable(path) for each in changed for path in each]
    else:
        plan = await _clean(plain, onto, signing, found)
        doubtful = [*plan.mismatch.missing, *plan.mismatch.extra] if plan.mismatch else []
    sides = None
    if pending and doubtful:
        sides = await _upstream(target, upstream)
        earlier = _earlier(pending, sides.trunk_only, landings)
        if first := await _built_on(repo, landings, doubtful, earlier):
            return BuildsOn(first)
    if plan:
        return plan

    solver = Solver(plain, onto, source, project, (await target.sides()).trunk_only)
    asked = await solver.as_asked(choices)
    if isinstance(asked, Attempt):
        return await _clean(asked, onto, signing, found)
    assert plain.failed
    altered = await plain.altered() if choices.draft else None
    conflict = Conflict(
        onto,
        plain.sources,
        plain.failed[0],
        await _describe(repo, plain.tree, plain.conflicts),
        (await write_commits(plain, onto, signing, altered))[-1].id if choices.draft else None,
        found if isinstance(found, PartlyPresent) else None,
        asked,
    )
    if not choices.solve:
        return conflict
    sides, last = sides or await _upstream(target, upstream), conflict.sources[-1].commit.id
    if last not in by_id(sides.trunk_only) and await repo.is_ancestor(last, onto):
        sides = replace(sides, trunk_only=[])  # The target has all that came before.
    return await solver.solve(conflict, sides)


async def _upstream(target: Target, tip: str | None) -> Divergence:
    """Prerequisites come from where the source is. What the target has of its own is the same."""
    sides = await target.sides()
    if tip is None or tip == sides.trunk:
        return sides
    return replace(sides, trunk=tip, trunk_only=await target.repo.commits([tip], [target.tip]))


async def check_commit(
    repo: Repo,
    sha: str,
    onto: str,
    choices: Choices | None = None,
    *,
    # Full ids of commits to pick with it.
    with_: Sequence[str] = (),
    # By default the commit's own committer.
    signing: Signing | None = None,
    # Where to look for earlier picks. In a clone, that a branch has one is trusted.
    is_release_branch: Callable[[str], bool] = lambda name: False,
) -> Applied:
    """What picking one commit onto another would give, with no trunk or forge to consult.

    To have the planned commits in a person's clone, call `LocalRepo.keep(head, plan.onto)`
    before the repository is closed, with `Clean.head` or `Conflict.draft_head`.
    """

    async def was_merged(commit: str, branch: str) -> bool:
        return True

    commits = by_id([await repo.commit(each) for each in (*with_, sha)])
    try:
        sides, history = await repo.divergence(sha, onto), None
    except ShallowHistory:
        # The merge needs only three trees, so it is still exact.
        own = list(commits.values())
        sides = Divergence(sha, onto, own, [])
        history = BranchHistory(repo, None, onto, own[0].span.old, own, [])
    place = {commit.id: index for index, commit in enumerate(sides.trunk_only)}
    landings = {
        commit.id: Landing((commit,), sha, Change(commit).number)
        for commit in sorted(commits.values(), key=lambda each: place.get(each.id, len(place)))
    }
    choices = choices or Choices()
    plan = await apply(
        Target(repo, sha, onto, known_sides=sides, history=history),
        list(landings.values()),
        signing or Signing(commits[sha].committer),
        source=landings[sha],
        choices=choices,
        project=Project("", "", is_release_branch if not history else lambda _: False, was_merged),
    )
    assert not isinstance(plan, BuildsOn)
    if history and isinstance(plan, Conflict) and choices.solve:
        return replace(plan, limit=NoChain("shallow"), collision=None)
    return plan


async def _clean(attempt: Attempt, onto: str, signing: Signing, found: Presence) -> Clean:
    altered = await attempt.altered()
    commits = await write_commits(attempt, onto, signing, altered)
    wrong = await mismatch(attempt.repo, Span(onto, commits[-1].id), await attempt.intended())
    partly = found if isinstance(found, PartlyPresent) else None
    return Clean(onto, attempt.sources, tuple(commits), wrong, partly, altered)


def _earlier(
    pending: Sequence[PendingPick], history: Sequence[Commit], landings: Sequence[Landing]
) -> dict[PendingPick, list[Commit]]:
    """The commits of the pending picks that landed before these did, and are not among them."""
    own = {commit.id for landing in landings for commit in landing.parts}
    ends = [index for index, commit in enumerate(history) if commit.id in own]
    before = [commit for commit in history[: max(ends, default=None)] if commit.id not in own]

    def is_of(pick: PendingPick, commit: Commit) -> bool:
        if pick.commits:
            return commit.id in pick.commits
        is_named = str(pick.number) in commit.message
        return is_named and pick.number in references.landed_numbers(commit.message)

    return {pick: [commit for commit in before if is_of(pick, commit)] for pick in pending}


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
