"""A branch's changes, by all that a text can call them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from bot.git.commit import Commit
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change
from bot.history.readings import read_once
from bot.history.references import Name

# The commits that a squash message lists, and a title in quotes.
_TITLE = re.compile(r'^[ \t]*[*-] (.+)|"([^"\n]+)"', re.MULTILINE)


def _read(commit: Commit, repository: str | None) -> tuple[Sequence[Name], Sequence[Name], bool]:
    """Its own names, those of its origins, and whether it calls itself a backport."""
    message = commit.message
    names = references.commit_name(commit.id), references.title_name(message)
    return (
        (*names, *references.landed_numbers(message, repository)),
        tuple(map(references.commit_name, references.picked_commits(message))),
        bool(references.picked_numbers(message)),
    )


class ChangeIndex:
    def __init__(self, repo: Repo, changes: Sequence[Change], repository: str | None) -> None:
        self.repository = repository
        self._position = {change: index for index, change in enumerate(changes)}
        self._named: dict[Name, list[Change]] = defaultdict(list)
        self._copies: dict[Name, list[Change]] = defaultdict(list)
        # The trunk gains these when it merges a release branch. They are no originals.
        self.backports: set[Change] = set()
        read = read_once(repo, repository, _read)
        for change in changes:
            names, origins, is_backport = read(change.commit)
            for name in names:
                self._named[name].append(change)
            for name in origins:
                self._copies[name].append(change)
            if is_backport:
                self.backports.add(change)

    def numbered(self, numbers: Iterable[int]) -> list[Change]:
        """Those that say they are these pull requests."""
        return [change for number in numbers for change in self._named.get(number, [])]

    def with_ids(self, ids: Iterable[str]) -> list[Change]:
        near = ((sha, c) for sha in ids for c in self._named.get(references.commit_name(sha), []))
        return [change for sha, change in near if change.id.startswith(sha)]

    def titled(self, text: str) -> list[Change]:
        titled = self._named.get(references.title_name(text), [])
        return [change for change in titled if change not in self.backports]

    def copies_of(self, change: Change) -> list[Change]:
        """Those whose origin lines name it."""
        return self._copies.get(references.commit_name(change.id), [])

    def mentioned_by(self, pick: Change) -> list[Change]:
        message = pick.commit.message
        titles = (listed or quoted for listed, quoted in _TITLE.findall(message))
        named = [change for title in titles for change in self.titled(title)]
        named += self.numbered(references.numbers(message, self.repository))
        named += self.with_ids(references.commit_ids(message))
        return [change for change in named if change is not pick]

    def in_order(self, changes: Iterable[Change]) -> tuple[Change, ...]:
        return tuple(sorted(set(changes), key=lambda change: self._position.get(change, -1)))
