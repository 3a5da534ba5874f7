"""A commit as a change: what it is called, and the merge that brought it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from bot.concurrency import paced
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, first_parents
from bot.git.compare import same_change
from bot.git.diff import Patch, edits, file_patches, net_lines, patches
from bot.git.repo import Repo
from bot.history import references
from bot.history.references import Name

# How many of the commits before the cut a branch is expected to take back.
_BEFORE_THE_CUT = 1000
_AT_ONCE = 1000

_RELEASE_ONLY = re.compile(r"\brelease[ _-]?(?:branch[ -])?(?:only|specific)\b", re.IGNORECASE)
# Changelogs, their fragments and their credits, in a file or a folder of such a name.
_RELEASE_NOTES = re.compile(
    r"(?:^|[/_-])(?:change(?:s|logs?|sets?)|news(?:fragments)?|history|contributors|authors"
    r"|(?:release|rel)[_-]?notes?|whats[_-]?new|releases?(?=/))(?:[./]|$)",
    re.IGNORECASE,
)
_PROSE = re.compile(
    r"\.(?:mdx?|rst|adoc|txt)$|(?:^|/)[A-Z_-]+$"
    # Towncrier's fragments, such as `12.bugfix`, need no other ending.
    r"|/(?:[0-9][0-9.]*|\+[^/]+)\.(?:bugfix|feature|doc|removal|misc)(?:\.[0-9]+)?$"
)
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


def is_code(path: str) -> bool:
    """Not a test, a document or a file such as those in `.github`."""
    return not (path.startswith(".") or is_document(path) or is_test(path))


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


async def before_the_cut(repo: Repo, cut: str) -> Sequence[Commit]:
    """The newest commits up to it. They take several requests, so they are kept."""
    key = ("before", cut)
    if key not in repo.results:
        found: list[Commit] = []
        rest = None if cut == EMPTY_TREE else cut
        while rest and len(found) < _BEFORE_THE_CUT:
            tip, rest = rest, await repo.ancestor(rest, _BEFORE_THE_CUT // 2)
            found = await repo.commits([tip], filter(None, [rest])) + found
        repo.results[key] = found[-_BEFORE_THE_CUT:]
    return list(repo.results[key])


async def patches_of(repo: Repo, changes: Iterable[Change]) -> dict[Change, Patch]:
    unique = list(dict.fromkeys(changes))
    found = await patches(repo, [change.span for change in unique], renames=True)
    return dict(zip(unique, found, strict=True))


async def repeats(
    repo: Repo, changes: Sequence[Change], among: Sequence[Change]
) -> dict[Change, list[Change]]:
    """For each change, those `among` others that make the same edits in the same places."""
    found: dict[Change, list[Change]] = {change: [] for change in changes}
    alike, others = await look_alikes(repo, changes, among), set(among)
    groups = defaultdict(list)
    diffs = await patches(repo, [change.span for change in alike])
    async for change, diff in paced(zip(alike, diffs, strict=True)):
        groups[frozenset(diff), frozenset(net_lines(diff).items())].append(change)
    for group in groups.values():
        for change, other in permutations(group, 2):
            is_asked = change in found and other in others and change.id != other.id
            if is_asked and await same_change(repo, other.span, change.span):
                found[change].append(other)
    return found


async def look_alikes(
    repo: Repo, changes: Sequence[Change], among: Sequence[Change]
) -> list[Change]:
    """Those of either side that could be the same change as one of the other.

    Paths need no blobs, and rule out most. One file's lines rule out most of the rest.
    """
    wanted, others = set(changes), set(among)

    def paired(keys: Mapping[Change, int]) -> list[Change]:
        ours, theirs = (Counter(keys[c] for c in side if c in keys) for side in (wanted, others))
        return [
            c
            for c, key in keys.items()
            if (c in wanted and theirs[key] > (c in others))
            or (c in others and ours[key] > (c in wanted))
        ]

    everything, keys, probes = list(dict.fromkeys([*among, *changes])), {}, {}
    for start in range(0, len(everything), _AT_ONCE):
        batch = everything[start : start + _AT_ONCE]
        for change, changed in zip(batch, await edits(repo, [c.span for c in batch]), strict=True):
            if changed:
                keys[change] = hash(frozenset(changed))
                # What a renamed file holds may differ, though the rename is the same.
                probes[change] = [e for e in changed.values() if e.old.exists and e.new.exists][:1]
    alike = paired(keys)
    diffs = await file_patches(repo, (edit for change in alike for edit in probes[change]))
    return paired(
        {
            c: hash((keys[c], *(frozenset(net_lines({"": diffs[e]})) for e in probes[c])))
            async for c in paced(alike)
        }
    )
