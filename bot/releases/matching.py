"""Tying picks to their sources: by origin line, then patch id, then title and PR number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from bot.git import Repo, messages
from bot.git.compare import line_counts
from bot.git.diffs import Patch, edits, patch_id, patches
from bot.releases.changes import Change, Evidence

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
