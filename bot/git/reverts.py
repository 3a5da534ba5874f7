"""Was a commit reverted, and did it land again? Decided from messages alone."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bot.git import messages
from bot.git.commit import Commit


@dataclass(frozen=True)
class Fate:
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
) -> Fate:
    """Follow a commit through the later ones of a branch, given in landing order.

    `numbers` are pull requests that it belongs to, beyond those that its message names, and
    `title` is its pull request's. A squashed revert may keep nothing else. The `proven`
    ids are reverts whatever their messages say.
    """
    carriers, pulls = [commit], {*numbers, *messages.landed_numbers(commit.message, repository)}
    if title:
        carriers.append(replace(commit, message=title))
    found = Fate()
    for index, other in enumerate(later):
        if found.revert and not found.reland:
            undone = messages.landed_numbers(found.revert.message, repository)
            if _reverts(later, index, [found.revert], undone, repository) or _lands_again(
                other, carriers, pulls, repository
            ):
                found = Fate(found.revert, other)
                carriers.append(other)
                pulls |= messages.landed_numbers(other.message, repository)
        elif other.id in proven or _reverts(later, index, carriers, pulls, repository):
            found = Fate(other)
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
