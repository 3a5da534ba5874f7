"""What reverted what on one line of history, without reading all of it for every change."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from bot.git import Commit, Fate, fate, messages
from bot.releases.changes import Change

_SHORTEST_ID = 7


class _Story:
    """Changes that bear on each other. Hundreds may share a title, so they are indexed."""

    def __init__(self, changes: list[Change], reverts: Container[Change]) -> None:
        self.changes = changes
        self.reverts = [index for index, change in enumerate(changes) if change in reverts]
        self._titled: dict[str, list[int]] = defaultdict(list)
        for index, change in enumerate(changes):
            if change not in reverts and len(change.spelt_out.parents) < 2:
                self._titled[change.spelt_out.title].append(index)

    def namesake(self, title: str, start: int, end: int) -> list[Commit]:
        """One in the range, if it has any."""
        indexes = self._titled.get(title, [])
        at = bisect_left(indexes, start)
        return [self.changes[index].spelt_out for index in indexes[at : at + 1] if index < end]


_ALONE = _Story([], ()), 0


class Timeline:
    def __init__(self, changes: Sequence[Change], repository: str | None) -> None:
        self._repository = repository
        self._claims = {
            change: claim
            for change in changes
            if (claim := messages.revert_claim(change.spelt_out.message, repository))
        }
        self._later: dict[Change, tuple[_Story, int]] = {}
        for group in self._stories(changes) if self._claims else ():
            story = _Story(group, self._claims)
            self._later |= {change: (story, index + 1) for index, change in enumerate(group)}

    def after(self, change: Change) -> list[Change]:
        """The later changes that could bear on whether this one is in effect."""
        story, start = self._later.get(change, _ALONE)
        return story.changes[start:]

    def fate(self, change: Change) -> tuple[Change | None, Change | None]:
        """The newest revert, and what brought the change back after it."""
        if not any(self.reverts_of(change)):
            return None, None
        later = {other.spelt_out: other for other in self.after(change)}
        found = self._fate(change, list(later))
        if found.revert is None:
            return None, None
        return later[found.revert], later[found.reland] if found.reland else None

    def undone_by(self, change: Change) -> Change | None:
        """The revert that is in force, if one is."""
        revert, reland = self.fate(change)
        return None if reland else revert

    def in_effect(self, change: Change) -> bool:
        return self.undone_by(change) is None

    def reverts_of(self, change: Change) -> Iterator[Change]:
        """Each later change that says it reverts this one."""
        story, start = self._later.get(change, _ALONE)
        for index in story.reverts[bisect_left(story.reverts, start) :]:
            revert = story.changes[index]
            # Of the changes in between, only one that has the quoted title matters.
            rival = story.namesake(self._claims[revert].title or "", start, index)
            if self._fate(change, [*rival, revert.spelt_out]).revert:
                yield revert

    def _fate(self, change: Change, later: list[Commit]) -> Fate:
        return fate(change.spelt_out, later, self._repository, title=change.other_title)

    def _stories(self, changes: Sequence[Change]) -> Iterator[list[Change]]:
        """The groups of changes that shared ids, numbers and titles tie to some revert."""
        names = {change: self._names(change) for change in changes}
        bearers = defaultdict(list)
        for change in changes:
            for name in names[change]:
                bearers[name].append(change)
        position = {change: index for index, change in enumerate(changes)}
        for revert in self._claims:
            story, waiting = set(), [revert]
            while waiting:
                if (change := waiting.pop()) in names:
                    story.add(change)
                    waiting += [c for name in names.pop(change) for c in bearers.pop(name, [])]
            yield sorted(story, key=position.__getitem__)

    def _names(self, change: Change) -> set[str | int]:
        commit = change.spelt_out
        ids = [commit.id, *messages.origins(commit.message)]
        names: list[str | int | None] = [commit.title, change.other_title]
        names.append(messages.relanded_title(commit.message))
        names += messages.landed_numbers(commit.message, self._repository)
        names += messages.revisions(commit.message)
        if claim := self._claims.get(change):
            ids += claim.commits
            names += [*claim.numbers, *claim.revisions, claim.title]
        return {*filter(None, names), *(sha[:_SHORTEST_ID] for sha in ids)}
