"""Whether a change is on the target already, even where later commits have built on it."""

from collections.abc import Sequence

from bot.git import messages
from bot.git.commit import Commit, Span, by_id, descendants, entry_merge, net_span
from bot.git.compare import line_counts, places_on, same_change
from bot.git.diff import edits, inverse, literal, patches, touches
from bot.git.merge import Merged, merge
from bot.git.repo import Divergence, Repo
from bot.history.results import Landing, Present
from bot.history.reverts import fate, holds


async def find_present(
    repo: Repo, landing: Landing, target: Divergence, merged: Merged, *, inherited: bool
) -> Present | None:
    """`merged` is the change applied to the target, which has the very commits if `inherited`."""
    onto = target.branch
    unchanged = not merged.conflicts and merged.tree == (await repo.trees([onto]))[onto]
    last = landing.commits[-1]
    if inherited:
        later = await repo.commits([onto], [last.id])
        if unchanged or (
            await _in_effect(repo, landing.commits, later, landing, target)
            and not await _left_out(repo, landing, later, target, merged)
        ):
            shared = last.id not in by_id(target.branch_only)
            return Present(last, "before the cut" if shared else "picked")
    applies = not merged.conflicts and not unchanged
    for copy in reversed(await _copies(repo, landing, target, applies=applies)):
        since = target.branch_only[target.branch_only.index(copy) + 1 :]
        if unchanged or await _in_effect(repo, [copy], since, landing, target):
            return Present(copy, "picked")
    return Present(None, "no change") if unchanged else None


def names_origin(commit: Commit, source: Commit) -> bool:
    return source.id.startswith(tuple(messages.origins(commit.message)))


async def _copies(
    repo: Repo, landing: Landing, target: Divergence, *, applies: bool
) -> list[Commit]:
    """The target's own commits that made this change."""
    own = target.branch_only
    if not own or (applies and not await _has_lines(repo, landing.span, target.branch)):
        return []
    # A pick that was adapted by hand has only its word.
    declared = [c for c in own if all(names_origin(c, source) for source in landing.commits)]
    titles = {source.title for source in landing.commits}
    change, *changes = await edits(repo, [landing.span, *(commit.span for commit in own)])
    alike = [
        commit
        for commit, paths in zip(own, changes, strict=True)
        if paths.keys() == change.keys() or commit.title in titles
    ]
    if alike:
        await patches(repo, [landing.span, *(commit.span for commit in alike)])  # One fetch.
    same = [commit for commit in alike if await same_change(repo, landing.span, commit.span)]
    return [commit for commit in own if commit in same or commit in declared]


async def _has_lines(repo: Repo, change: Span, onto: str) -> bool:
    """Whether the target has made all of these edits somewhere. Git might make them twice."""
    drift = Span(change.old, onto)
    theirs, ours = await edits(repo, [change, drift])
    if not theirs.keys() <= ours.keys():
        return False
    wanted, made = await patches(repo, [change, drift], theirs)
    return line_counts(wanted) <= line_counts(made)


async def _in_effect(
    repo: Repo, run: Sequence[Commit], later: Sequence[Commit], landing: Landing, target: Divergence
) -> bool:
    numbers = [landing.number] if landing.number else []
    if not all(fate(commit, later, None, numbers).in_effect for commit in run):
        return False
    # It may have been undone without a word. Then undoing it once more changes nothing.
    undo, onto = net_span(run).inverse, target.branch
    undone = await merge(repo, undo, onto)
    if not undone.conflicts:
        return undone.tree != (await repo.trees([onto]))[onto]
    # Its lines were edited since, and perhaps only after it was undone.
    own = by_id(target.branch_only)
    since = [commit for commit in descendants(run[-1], later) if commit.id in own]
    changes = await edits(repo, [commit.span for commit in since], *literal(undone.conflicts))
    for commit, paths in zip(since, changes, strict=True):
        if paths and await holds(repo, undo, commit.id):
            return False
    return True


async def _left_out(
    repo: Repo, landing: Landing, later: Sequence[Commit], target: Divergence, merged: Merged
) -> bool:
    """Whether the target merged the trunk in, but kept its own side of the contested lines."""
    entry = entry_merge(landing.commits[-1], later)
    if not merged.conflicts or entry is None or entry not in target.branch_only:
        return False
    wanted, taken = await patches(repo, [landing.span, entry.span], merged.conflicts)
    places = await places_on(repo, entry.span.old, landing.span.old, wanted)
    return any(
        path not in taken or not all(touches(inverse(taken[path].hunks), [r]) for r in regions)
        for path, regions in places.items()
    )
