"""Whether a change has been undone, and whether it landed again."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bot.git import limits, messages
from bot.git.commit import Commit, Span
from bot.git.compare import same_change
from bot.git.diff import edits, literal
from bot.git.merge import merge
from bot.git.repo import Repo

_UNDO = re.compile(r"\b(?:revert|undo|back ?out|roll ?back)", re.IGNORECASE)


@dataclass(frozen=True)
class RevertStatus:
    # The newest revert, and the commit that brought the change back after it.
    revert: Commit | None = None
    reland: Commit | None = None

    @property
    def in_effect(self) -> bool:
        return self.revert is None or self.reland is not None


def fate(
    commit: Commit,
    later: Sequence[Commit],
    repository: str | None = None,
    numbers: Iterable[int] = (),
    title: str | None = None,
    proven: Collection[str] = (),
) -> RevertStatus:
    """Follow a commit through the later ones of a branch, given in landing order.

    `numbers` are pull requests that it belongs to, beyond those that its message names, and
    `title` is its pull request's. A squashed revert may keep nothing else. The `proven`
    ids are reverts whatever their messages say.
    """
    carriers, pulls = [commit], {*numbers, *messages.landed_numbers(commit.message, repository)}
    if title:
        carriers.append(replace(commit, message=title))
    found = RevertStatus()
    for index, other in enumerate(later):
        if found.revert and not found.reland:
            undone = messages.landed_numbers(found.revert.message, repository)
            if _reverts(later, index, [found.revert], undone, repository) or _lands_again(
                other, carriers, pulls, repository
            ):
                found = RevertStatus(found.revert, other)
                carriers.append(other)
                pulls |= messages.landed_numbers(other.message, repository)
        elif other.id in proven or _reverts(later, index, carriers, pulls, repository):
            found = RevertStatus(other)
    return found


def _reverts(
    later: Sequence[Commit],
    index: int,
    targets: Sequence[Commit],
    pulls: set[int],
    repository: str | None,
) -> bool:
    claim = messages.revert_claim(later[index].message, repository)
    if claim is None:
        return False
    # A revert that is itself picked still names the commit on the trunk.
    ids = [sha for target in targets for sha in (target.id, *messages.origins(target.message))]
    if any(sha.startswith(claim.commits) for sha in ids) or pulls.intersection(claim.numbers):
        return True
    if any(
        name in messages.revisions(each.message) for each in targets for name in claim.revisions
    ):
        return True
    # Titles repeat, so one counts only when the revert points at nothing else.
    if not any(target.title == claim.title for target in targets) or (claim.numbers and pulls):
        return False
    rivals = (other for other in later[:index] if len(other.parents) < 2 and other not in targets)
    return not any(other.title == claim.title for other in rivals)


def _lands_again(
    other: Commit, carriers: Sequence[Commit], pulls: set[int], repository: str | None
) -> bool:
    titles = {carrier.title for carrier in carriers}
    if other.title in titles or messages.relanded_title(other.message) in titles:
        return True
    if messages.revert_claim(other.message, repository):
        return False
    origins = tuple(messages.origins(other.message))
    return bool(pulls & messages.landed_numbers(other.message, repository)) or any(
        carrier.id.startswith(origins) for carrier in carriers
    )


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
