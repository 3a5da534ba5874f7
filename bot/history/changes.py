"""A commit as a change: what it is called, and the merge that brought it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.git.commit import Commit, Span, by_id, first_parents
from bot.history import references
from bot.history.references import Name

_RELEASE_ONLY = re.compile(r"\brelease[ _-]?(?:branch[ -])?(?:only|specific)\b", re.IGNORECASE)
# Changelogs, their fragments and their credits, in a file or a folder of such a name.
_RELEASE_NOTES = re.compile(
    r"(?:^|[/_-])(?:change(?:s|logs?|sets?)|news(?:fragments)?|history|contributors|authors"
    r"|(?:release|rel)[_-]?notes?|whats[_-]?new|releases?(?=/))(?:[./]|$)",
    re.IGNORECASE,
)
_PROSE = re.compile(r"\.(?:mdx?|rst|adoc|txt)$|(?:^|/)[A-Z_-]+$")
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|spec)[/_.-]", re.IGNORECASE)
_TEXT_FOR_TOOLS = re.compile(r"CMakeLists|requirements|constraints|(?i:version)")


@dataclass(frozen=True, eq=False)
class Change:
    commit: Commit
    # The merge commit of the pull request that brought it in.
    merge: Commit | None = None
    # Where it starts, if it is the sum of several commits that end in this one.
    start: str | None = None
    # What it is also called, by the forge or on another branch.
    aliases: frozenset[Name] = frozenset()

    @property
    def id(self) -> str:
        return self.commit.id

    @property
    def span(self) -> Span:
        return Span(self.start, self.id) if self.start else self.commit.span

    @property
    def landing(self) -> tuple[Commit, ...]:
        return (self.commit, self.merge) if self.merge else (self.commit,)

    @cached_property
    def title(self) -> str:
        return references.title(self.commit.message)

    @cached_property
    def number(self) -> int | None:
        """The pull request that its message, or its merge's, names."""
        return next(filter(None, (references.own_number(c.message) for c in self.landing)), None)

    @property
    def is_release_only(self) -> bool:
        return bool(_RELEASE_ONLY.search(self.commit.subject))

    @cached_property
    def says_revert(self) -> bool:
        return references.says_revert(self.commit.message)

    def names(self, repository: str | None) -> set[Name]:
        """All that another commit's message could call it."""
        names = set(self.aliases)
        for commit in self.landing:
            names.add(references.commit_name(commit.id))
            names |= references.own_names(commit.message, repository)
        return names


def is_document(path: str) -> bool:
    return bool(_PROSE.search(path)) and not _TEXT_FOR_TOOLS.search(path)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_release_notes(path: str) -> bool:
    return is_document(path) and bool(_RELEASE_NOTES.search(path))


def runs_of(commits: Sequence[Commit]) -> Iterator[tuple[Commit, Sequence[Commit]]]:
    """Each commit of the first-parent line, with those that it merged in.

    `commits` are one tip's, in landing order, where a merge follows what it brings in.
    """
    line = by_id(first_parents(by_id(commits), commits[-1].id)) if commits else {}
    start = 0
    for index, commit in enumerate(commits):
        if commit.id in line:
            yield commit, commits[start:index]
            start = index + 1


def changes_of(commits: Sequence[Commit]) -> list[Change]:
    merges: dict[str, Commit | None] = {}
    waiting: list[tuple[Sequence[Commit], Commit | None]] = [(commits, None)]
    while waiting:
        run, outer = waiting.pop()
        for commit, brought in runs_of(run):
            merges[commit.id] = outer
            if brought:
                waiting.append((brought, commit if Change(commit).number else outer))
    return [Change(commit, merges[commit.id]) for commit in commits]
