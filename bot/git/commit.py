"""Commits, and walks over a set of them."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from bot.git import messages

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
FULL_ID = re.compile(r"[0-9a-f]{40}")

_SIGNATURE = re.compile(r"([^<]*)<?([^>]*)>?\s*(\d{0,11})")
# Git reads a byte that is not UTF-8 as Latin-1.
_AS_LATIN_1 = "pickwick-latin-1"


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error(_AS_LATIN_1, _as_latin_1)


class Span(NamedTuple):
    """A change, as the commits or trees before and after it."""

    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Person:
    name: str
    email: str

    def __str__(self) -> str:
        name, email = (re.sub(r"[<>\n\0]", "", part).strip() for part in (self.name, self.email))
        return f"{name} <{email}>"


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author_line: str
    committer_line: str
    message: str

    @property
    def author(self) -> Person:
        return _person(self.author_line)

    @property
    def committer(self) -> Person:
        return _person(self.committer_line)

    @property
    def committed_at(self) -> datetime:
        return datetime.fromtimestamp(int(_SIGNATURE.findall(self.committer_line)[0][2] or 0), UTC)

    @property
    def subject(self) -> str:
        return messages.subject(self.message)

    @property
    def people(self) -> list[Person]:
        """Its author and co-authors."""
        return [self.author, *(Person(*each) for each in messages.co_authors(self.message))]

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    @property
    def span(self) -> Span:
        """The change against the first parent, as `git cherry-pick -m 1` takes it."""
        return Span(self.parents[0] if self.parents else EMPTY_TREE, self.id)


def net_span(run: Sequence[Commit]) -> Span:
    return Span(run[0].span.old, run[-1].id)


def parse_commit(commit_id: str, raw: bytes) -> Commit:
    head, _, message = _decode(raw).partition("\n\n")
    headers = [row.partition(" ")[::2] for row in head.split("\n")]
    first = dict(reversed(headers))
    parents = tuple(value for key, value in headers if key == "parent")
    author, committer = first.get("author", ""), first.get("committer", "")
    return Commit(commit_id, first["tree"], parents, author, committer, message)


def is_run(commits: Sequence[Commit]) -> bool:
    return all(child.parents == (parent.id,) for parent, child in pairwise(commits))


def walk(
    known: Mapping[str, Commit], tips: Iterable[str], without: Iterable[str] = ()
) -> list[Commit]:
    """The known commits that the tips reach, in landing order: parents first."""
    ordered: list[Commit] = []
    seen = set(without)
    # A commit comes up again, as itself, once its parents are done.
    stack: list[str | Commit] = list(tips)
    while stack:
        if not isinstance(step := stack.pop(), str):
            ordered.append(step)
        elif step not in seen and step in known:
            seen.add(step)
            stack += (known[step], *known[step].parents[::-1])
    return ordered


def by_id(commits: Iterable[Commit]) -> dict[str, Commit]:
    return {commit.id: commit for commit in commits}


def first_parents(known: Mapping[str, Commit], tip: str) -> list[Commit]:
    """The tip and its known first parents, oldest first."""
    line: list[Commit] = []
    while tip in known:
        line.append(known[tip])
        tip = (known[tip].parents or [EMPTY_TREE])[0]
    return line[::-1]


def descendants(commit: Commit, later: Sequence[Commit]) -> list[Commit]:
    """Those of the later commits, given in landing order, that are built on this one."""
    reached = {commit.id}
    for other in later:
        if reached.intersection(other.parents):
            reached.add(other.id)
    return [other for other in later if other.id in reached]


def _decode(raw: bytes) -> str:
    """As git does: by the declared encoding if that works, and else as UTF-8."""
    if declared := re.search(rb"^encoding (\S+)$", raw.partition(b"\n\n")[0], re.MULTILINE):
        with suppress(LookupError, ValueError):
            if (text := raw.decode(declared[1].decode())).startswith("tree "):
                return text
    return raw.decode(errors=_AS_LATIN_1)


def _person(line: str) -> Person:
    name, email, _ = _SIGNATURE.findall(line)[0]
    return Person(name.strip(), email)
