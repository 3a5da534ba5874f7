"""Whether a landing still stands: reverted, landed again, or untouched."""

from collections.abc import Sequence
from dataclasses import replace

from bot.git.commit import Commit, entry_merge, is_run, net_span
from bot.git.compare import same_change
from bot.git.history import History
from bot.git.repo import Repo
from bot.git.results import Ambiguous, Landing, Reverted
from bot.git.reverts import Fate, fate
from bot.git.undoing import holds, unnamed_reverts


async def still_standing(
    history: History, landing: Landing, repository: str | None, title: str | None
) -> Landing | Reverted | Ambiguous:
    """Refuse what was reverted. If it landed again, give that.

    With no pull request's title, the very commit is meant, and nothing stands in for it.
    """
    exact = title is None
    later = await history.after(landing.branch, landing.commits[-1])
    numbers = [landing.number] if landing.number else []
    proven = await unnamed_reverts(history.repo, landing.span, later)

    async def follow(commit: Commit) -> Fate:
        rest = later
        while (found := fate(commit, rest, repository, numbers, title, proven)).revert:
            # A commit that left all of the change in place reverted something else.
            if not await holds(history.repo, landing.span, found.revert.id):
                break
            rest = [other for other in rest if other is not found.revert]
        return found

    fates = [await follow(commit) for commit in landing.commits]
    returns: list[tuple[Commit, Commit, Commit]] = []
    for commit, found in zip(landing.commits, fates, strict=True):
        if found.revert and not found.reland:
            return Reverted(commit, found.revert, landing.number)
        if found.revert and found.reland:
            returns.append((commit, found.revert, found.reland))
    if not returns:
        return await _reverted_by_relation(history.repo, landing, later, repository) or landing
    relands = tuple(commit for commit in later if any(commit is new for _, _, new in returns))
    if is_run(relands) and await same_change(history.repo, landing.span, net_span(relands)):
        through = relands[-1].number if relands[-1].number != landing.number else None
        return landing if exact else replace(landing, commits=relands, through=through)
    for commit, revert, reland in returns:
        if await same_change(history.repo, commit.span, reland.span):
            continue
        if exact:
            return Reverted(commit, revert, landing.number)
        return Ambiguous(relands, "relanded differently", landing.number)
    return landing


async def _reverted_by_relation(
    repo: Repo, landing: Landing, later: Sequence[Commit], repository: str | None
) -> Reverted | None:
    """A revert may name one commit that a merge brought, or the merge that brought this one."""
    last = landing.commits[-1]
    relatives = [(each, later) for each in await repo.commits(last.parents[1:], last.parents[:1])]
    if entry := entry_merge(last, later):
        relatives.append((entry, later[later.index(entry) + 1 :]))
    for commit, since in relatives:
        found = fate(commit, since, repository)
        if found.revert and not found.reland and not await holds(repo, landing.span, later[-1].id):
            return Reverted(commit, found.revert, landing.number)
    return None
