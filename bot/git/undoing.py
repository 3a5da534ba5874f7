"""Whether a change was undone, as the trees tell it. Messages can omit that, or be wrong."""

import re
from collections.abc import Sequence

from bot.git import limits
from bot.git.commit import Commit, Span
from bot.git.compare import same_change
from bot.git.diffs import edits, literal
from bot.git.merge import merge
from bot.git.repo import Repo

_UNDO = re.compile(r"\b(?:revert|undo|back ?out|roll ?back)", re.IGNORECASE)


async def holds(repo: Repo, change: Span, at: str) -> bool:
    """Whether making the change once more would alter nothing."""
    merged = await merge(repo, change, at)
    return not merged.conflicts and merged.tree == (await repo.trees([at]))[at]


async def unnamed_reverts(repo: Repo, change: Span, later: Sequence[Commit]) -> set[str]:
    """The commits that undid a change, whatever they say. `later` ends in the branch's tip.

    Only a file that is back as it was starts a search, so most picks fetch nothing for this.
    """
    if not later:
        return set()
    made, drift = await edits(repo, [change, Span(change.old, later[-1].id)])
    restored = {path: edit.old for path, edit in made.items() if path not in drift}
    # New files are often moved, so their absence is a sign only if nothing else is left.
    if not restored or (
        restored.keys() != made.keys() and not any(e.exists for e in restored.values())
    ):
        return set()
    searched = later[: limits.SEARCH_COMMITS]
    changes = await edits(repo, [commit.span for commit in searched], *literal(restored))
    return {
        commit.id
        for commit, changed in zip(searched, changes, strict=True)
        if any(edit.new == restored.get(path) for path, edit in changed.items())
        and await _undoes(repo, commit, change)
    }


async def _undoes(repo: Repo, commit: Commit, change: Span) -> bool:
    # One that does more, and does not call itself a revert, may have moved the code elsewhere.
    if _UNDO.search(commit.title):
        return await holds(repo, change.inverse, commit.id)
    return await same_change(repo, change.inverse, commit.span)
