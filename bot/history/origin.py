"""Which commit a pick was made from."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Literal

from bot.git import messages
from bot.git.commit import Commit, by_id, first_parents
from bot.git.compare import line_counts
from bot.git.diff import Patch, edits, patch_id, patches
from bot.git.repo import Repo
from bot.history.reverts import RevertStatus, fate

Evidence = Literal["origin", "patch", "title", "number"]

_RELEASE_ONLY = re.compile(r"\brelease[ _-]?(?:branch[ -])?(?:only|specific)\b", re.IGNORECASE)
_REVERT_BRANCH = re.compile(r"Merge pull request #\d+ from [^/\s]+/revert-(\d{1,9})-")

_SHORTEST_ID = 7

# A fix sometimes reaches the trunk after the release. Past this, its title must give it away.
FORWARD_PORT = timedelta(days=30)
# The share of changed lines that bears out a title, and a mere mention.
_SIMILAR, _CONTAINED = 0.5, 0.8
_AT_ONCE = 2000

_NUMBER = re.compile(r"(?:#|/pull/)(\d{1,9})\b")
_ID = re.compile(r"\b[0-9a-f]{7,40}\b")
# The commits that a squash message lists, and a title in quotes.
_TITLE = re.compile(r'^[ \t]*[*-] (.+)|"([^"\n]+)"', re.MULTILINE)
# What GitHub's editor proposes.
_DEFAULT_TITLE = re.compile(r"Update \S+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Change:
    """A commit that holds several picks is several changes, one for each source."""

    commit: Commit
    # The merge commit of the pull request that brought it in.
    merge: Commit | None = None
    source: "Change | None" = None
    evidence: Evidence | None = None
    # The pull requests that GitHub ties it to, which its message may not name.
    pulls: tuple[int, ...] = ()
    pull_title: str = ""

    @property
    def original(self) -> "Change":
        return self.source or self

    @property
    def landing(self) -> tuple[Commit, ...]:
        return (self.commit, self.merge) if self.merge else (self.commit,)

    @property
    def number(self) -> int | None:
        return next(filter(None, (commit.number for commit in self.landing)), None)

    @property
    def other_title(self) -> str:
        """That of its pull request, which may be all that a revert keeps."""
        return messages.title(self.pull_title) or self.original.landing[-1].title

    @property
    def is_merge(self) -> bool:
        return len(self.commit.parents) > 1

    @property
    def is_release_only(self) -> bool:
        return bool(_RELEASE_ONLY.search(self.commit.subject))

    @property
    def is_revert(self) -> bool:
        """Git's message for landing a change again also says that it reverts something."""
        message = self.original.commit.message
        claim = messages.revert_claim(message)
        if claim is None or messages.relanded_title(message):
            return False
        return messages.revert_claim(claim.title or "") is None

    def is_among(self, ids: set[str]) -> bool:
        return any(commit.id in ids for commit in self.original.landing)

    @cached_property
    def spelt_out(self) -> Commit:
        """The original, with a message that names every id and number that a revert may use."""
        original = self.original.commit
        others = {*self.landing, *self.original.landing} - {original}
        numbers = filter(None, [*(commit.number for commit in others), *self.pulls])
        lines = [f"Pull-Request: #{number}" for number in numbers]
        lines += [f"(cherry picked from commit {commit.id})" for commit in others]
        if self.source and self.evidence == "patch":
            # The branch may call it a revert where the trunk does not.
            lines.append(self.commit.message)
        if self.source and (button := _REVERT_BRANCH.match(original.subject)):
            # A pick of a merge has none of the merged commits, which say what they revert.
            lines.append(f"Reverts #{button[1]}")
        if not lines:
            return original
        return replace(original, message="\n\n".join([original.message, *lines]))


def changes_of(commits: Sequence[Commit]) -> list[Change]:
    """`commits` are one tip's, in landing order, where a merge follows what it brings in."""
    merges: dict[str, Commit | None] = {}
    runs: list[tuple[Sequence[Commit], Commit | None]] = [(commits, None)] if commits else []
    while runs:
        run, outer = runs.pop()
        mainline = by_id(first_parents(by_id(run), run[-1].id))
        start = 0
        for index, commit in enumerate(run):
            if commit.id in mainline:
                merges[commit.id] = outer
                if start < index:
                    runs.append((run[start:index], commit if commit.number else outer))
                start = index + 1
    return [Change(commit, merges[commit.id]) for commit in commits]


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

    def _fate(self, change: Change, later: list[Commit]) -> RevertStatus:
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


Found = tuple[Evidence, list[Change]]


class _Index:
    def __init__(self, changes: Sequence[Change], repository: str | None) -> None:
        self.position = {change: index for index, change in enumerate(changes)}
        self._ids: dict[str, list[Change]] = defaultdict(list)
        self._titles: dict[str, list[Change]] = defaultdict(list)
        self._numbers: dict[int, list[Change]] = defaultdict(list)
        for change in changes:
            self._ids[change.commit.id[:7]].append(change)
            self._titles[change.commit.title.casefold()].append(change)
            for number in messages.landed_numbers(change.commit.message, repository):
                self._numbers[number].append(change)

    def with_ids(self, ids: Iterable[str]) -> list[Change]:
        near = ((sha, change) for sha in ids for change in self._ids.get(sha[:7], []))
        return self.in_order(change for sha, change in near if change.commit.id.startswith(sha))

    def titled(self, text: str) -> list[Change]:
        return self._titles.get(messages.title(text).casefold(), [])

    def numbered(self, text: str) -> list[Change]:
        return [c for number in _NUMBER.findall(text) for c in self._numbers.get(int(number), [])]

    def mentioned(self, message: str) -> list[Change]:
        titles = (listed or quoted for listed, quoted in _TITLE.findall(message))
        named = [change for title in titles for change in self.titled(title)]
        return self.in_order(
            [*named, *self.numbered(message), *self.with_ids(_ID.findall(message))]
        )

    def in_order(self, changes: Iterable[Change]) -> list[Change]:
        return sorted(set(changes), key=self.position.__getitem__)


class Matcher:
    def __init__(self, repo: Repo, repository: str | None) -> None:
        self._repo = repo
        self._repository = repository
        # A hash of each commit's changed paths. They need no blobs, and rule out most sources.
        self._footprints: dict[str, int] = {}

    async def match(self, picks: Sequence[Change], sources: Sequence[Change]) -> list[Change]:
        """The picks in order: once for each source, or as they were if they have none."""
        if not picks or not sources:
            return list(picks)
        index = _Index(sources, self._repository)
        found: dict[Change, Found] = {}
        for pick in picks:
            if named := index.with_ids(messages.origins(pick.commit.message)):
                found[pick] = "origin", named
        if rest := [pick for pick in picks if pick not in found and not pick.is_merge]:
            found |= await self._by_content(rest, sources, index)
        matched = []
        for pick in picks:
            evidence, its_sources = found.get(pick, (None, []))
            matched += [replace(pick, source=s, evidence=evidence) for s in its_sources] or [pick]
        return matched

    async def _by_content(
        self, picks: Sequence[Change], sources: Sequence[Change], index: _Index
    ) -> dict[Change, Found]:
        horizon = max(pick.commit.committed_at for pick in picks) + FORWARD_PORT
        timely = [source for source in sources if source.commit.committed_at <= horizon]
        await self._read_footprints([*picks, *timely])
        wanted = {self._footprints[pick.commit.id] for pick in picks}
        alike = [source for source in timely if self._footprints[source.commit.id] in wanted]
        alike += [source for pick in picks for source in index.titled(pick.commit.title)]
        diffs = await self._patches([*picks, *alike])
        twins = defaultdict(list)
        for source in index.in_order(alike):
            if diffs[source]:
                twins[patch_id(diffs[source])].append(source)
        found: dict[Change, Found] = {}
        for pick in picks:
            if same := twins.get(patch_id(diffs[pick])):
                found[pick] = "patch", [_likeliest(pick, same)]
        mentions = {p: index.mentioned(p.commit.message) for p in picks if p not in found}
        diffs |= await self._patches(
            c for each in mentions.values() for c in each if c not in diffs
        )
        for pick, mentioned in mentions.items():
            if by_words := _by_words(pick, mentioned, index, diffs):
                found[pick] = by_words
        return found

    async def _read_footprints(self, changes: Sequence[Change]) -> None:
        new = [change.commit for change in changes if change.commit.id not in self._footprints]
        for start in range(0, len(new), _AT_ONCE):
            batch = new[start : start + _AT_ONCE]
            changed = await edits(self._repo, [commit.span for commit in batch])
            for commit, paths in zip(batch, changed, strict=True):
                self._footprints[commit.id] = hash(frozenset(paths))

    async def _patches(self, changes: Iterable[Change]) -> dict[Change, Patch]:
        unique = list(dict.fromkeys(changes))
        found = await patches(self._repo, [change.commit.span for change in unique])
        return dict(zip(unique, found, strict=True))


def _likeliest(pick: Change, sources: Sequence[Change]) -> Change:
    """Of a change that landed more than once, the last landing before the pick."""
    earlier = [s for s in sources if s.commit.committed_at <= pick.commit.committed_at]
    ranked = earlier[::-1] or sources
    return min(ranked, key=lambda s: (s.commit.title != pick.commit.title, s.is_merge))


def _by_words(
    pick: Change, mentioned: list[Change], index: _Index, diffs: dict[Change, Patch]
) -> Found | None:
    """Titles repeat and numbers are cited in passing, so the diff has to bear them out."""
    titled, numbered = index.titled(pick.commit.title), index.numbered(pick.commit.subject)
    lines = line_counts(diffs[pick])
    similar: dict[Change, float] = {}
    contained = []
    for source in index.in_order([*titled, *mentioned]):
        if source.is_revert != pick.is_revert or not diffs[source].keys() & diffs[pick].keys():
            continue
        theirs = line_counts(diffs[source])
        shared = (lines & theirs).total()
        if shared >= _CONTAINED * theirs.total():
            contained.append(source)
        if source in titled:
            is_sole = len(titled) == 1 or source in numbered
            is_similar = shared > _SIMILAR * min(lines.total(), theirs.total())
            is_similar |= is_sole and _title_suffices(pick, source)
        else:
            # A few lines taken from a large change are no pick of it.
            is_similar = source in numbered and shared > _SIMILAR * theirs.total()
        if is_similar:
            similar[source] = shared / max((lines | theirs).total(), 1)
    if not similar:
        return ("number", contained) if contained else None
    closest = max(similar.values())
    best = _likeliest(pick, [source for source in similar if similar[source] == closest])
    others = [source for source in contained if source not in titled]
    return "title" if best in titled else "number", index.in_order([best, *others])


def _title_suffices(pick: Change, source: Change) -> bool:
    """Resolving a conflict can leave no line as it was."""
    if pick.is_release_only or _DEFAULT_TITLE.fullmatch(pick.commit.title):
        return False
    return source.commit.committed_at <= pick.commit.committed_at
