"""Which change a pick was made from. Origin lines, titles and numbers only say where to look."""

import asyncio
import re
import string
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Literal, Self

from bot.concurrency import paced
from bot.git.commit import EMPTY_TREE, by_id
from bot.git.compare import patch_id, same_change, shares_lines, text_lines
from bot.git.diff import Patch, edits, net_lines, opposite, patches
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, before_the_cut, changes_of, look_alikes
from bot.history.references import Claim, Name, picked_commits

Evidence = Literal["origin", "patch", "title", "number"]

# A fix sometimes reaches the trunk after the release. Past this, its title must give it away.
FORWARD_PORT = timedelta(days=30)
# The share of changed lines that confirms a title, and a mere mention.
_SIMILAR, _CONTAINED = 0.5, 0.8
_SPACES = string.whitespace.encode()

# The commits that a squash message lists, and a title in quotes.
_TITLE = re.compile(r'^[ \t]*[*-] (.+)|"([^"\n]+)"', re.MULTILINE)
# What GitHub's editor proposes.
_DEFAULT_TITLE = re.compile(r"Update \S+", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """The trunk's changes that a commit on another branch makes too."""

    sources: tuple[Change, ...]
    evidence: Evidence
    # The branch had it first, so the trunk's is the copy.
    is_forward: bool = False


class Tracer:
    def __init__(
        self,
        repo: Repo,
        trunk: Sequence[Change],
        repository: str | None,
        own: Sequence[Change] = (),
        cut: str | None = None,
        merged: Collection[str] = (),
    ) -> None:
        """A claim may also name one of the branch's `own` changes, or one from before the `cut`.

        `merged` has the ids of those of its own that the trunk has gained by a merge.
        """
        self._cut, self._merged = cut, merged
        self._own = {references.commit_name(change.id): change for change in own}
        self._repo, self._trunk, self._repository = repo, trunk, repository
        self._position = {change: index for index, change in enumerate(trunk)}
        self._named: dict[Name, list[Change]] = defaultdict(list)
        # By the commit that their origin lines name.
        self._copies: dict[Name, list[Change]] = defaultdict(list)
        # The trunk gains these when it merges a release branch. They are no originals.
        self._backports = {c for c in trunk if references.picked_numbers(c.commit.message)}
        for change in trunk:
            message = change.commit.message
            names = [references.commit_name(change.id), ("title", change.title.casefold())]
            for name in (*names, *references.landed_numbers(message, repository)):
                self._named[name].append(change)
            for sha in picked_commits(message):
                self._copies[references.commit_name(sha)].append(change)

    @classmethod
    async def of(cls, repo: Repo, trunk: Sequence[Change], repository: str | None) -> Self:
        """In a thread, since to read every message of a long history keeps webhooks waiting."""
        return await asyncio.to_thread(cls, repo, trunk, repository)

    def numbered(self, numbers: Iterable[int]) -> list[Change]:
        """The trunk's commits that say they are these pull requests."""
        return [change for number in numbers for change in self._named.get(number, [])]

    def with_ids(self, ids: Iterable[str]) -> list[Change]:
        near = ((sha, c) for sha in ids for c in self._named.get(references.commit_name(sha), []))
        return [change for sha, change in near if change.id.startswith(sha)]

    async def with_merge_commits(
        self,
        claims: Mapping[Change, Claim],
        known: dict[str, int],
        look_up: Callable[[list[int]], Awaitable[Mapping[str, int]]],
    ) -> dict[Change, Claim]:
        """A rebase leaves no number in a message, so the forge is asked. `known` keeps answers."""
        named = {number for claim in claims.values() for number in claim.numbers}
        unknown = named.difference(known.values())
        known |= await look_up(sorted(n for n in unknown if not self.numbered([n])))
        return {
            change: replace(
                claim, commits=(*claim.commits, *(s for s in known if known[s] in claim.numbers))
            )
            for change, claim in claims.items()
        }

    async def trace(
        self,
        picks: Sequence[Change],
        claims: Mapping[Change, Claim] | None = None,
        *,
        among: Collection[Change] | None = None,
        unmerged: Collection[Change] = (),
    ) -> dict[Change, Origin]:
        """The origins that can be found. `claims` are those of the picks' pull requests.

        A pick that names no source is compared with those `among` the trunk's, or with all.
        Nobody has reviewed one that is `unmerged`, so it needs a line in common with its source.
        """
        if not picks or not (self._trunk or self._cut):
            return {}
        claims = claims or {}
        found = await self._by_claims(picks, claims)
        rest = [pick for pick in picks if pick not in found and not pick.commit.is_merge]
        found |= await self._by_content(rest, self._trunk if among is None else among)
        # A squash may name sources of both kinds.
        several = [p for p in picks if p in found and picked_commits(p.commit.message)[1:]]
        rest = [pick for pick in rest if pick not in found]
        for pick, more in (await self._through_other_picks([*rest, *several], claims)).items():
            known = found[pick].sources if pick in found else ()
            found[pick] = replace(more, sources=self._in_order([*more.sources, *known]))
        found |= await self._taken_again([pick for pick in rest if pick not in found])
        for pick in unmerged:
            if origin := found.pop(pick, None):
                diffs = await self._patches([pick, *origin.sources])
                if sources := [s for s in origin.sources if shares_lines(diffs[s], diffs[pick])]:
                    found[pick] = replace(origin, sources=tuple(sources))
        return {pick: found[pick] for pick in picks if pick in found}

    async def _by_claims(
        self, picks: Sequence[Change], claims: Mapping[Change, Claim]
    ) -> dict[Change, Origin]:
        claimed = {}
        async for pick in paced(picks):
            claim = claims.get(pick, Claim())
            numbers = claim.numbers or references.picked_numbers(
                pick.commit.message, self._repository
            )
            if named := self.with_ids([*picked_commits(pick.commit.message), *claim.commits]):
                others = [c for c in self.numbered(numbers) if not _is_beside(c, named)]
                claimed[pick] = Origin(self._first_landings([*named, *others], pick), "origin")
            elif named := self.numbered(numbers):
                claimed[pick] = Origin(self._first_landings(named, pick), "number")
            elif named := self._copies.get(references.commit_name(pick.id), []):
                claimed[pick] = Origin(tuple(named[:1]), "origin", is_forward=True)
        return await self._confirmed(claimed)

    def _first_landings(self, named: Iterable[Change], pick: Change) -> tuple[Change, ...]:
        """When the trunk merges a release branch it gains picks, which stand for their sources."""
        first = (
            source
            for change in named
            for source in self.with_ids(picked_commits(change.commit.message))[:1] or [change]
        )
        return self._in_order(source for source in first if source.id != pick.id)

    async def _confirmed(self, claimed: Mapping[Change, Origin]) -> dict[Change, Origin]:
        """Leave out the sources of which the pick has nothing."""
        involved = list({c for pick, each in claimed.items() for c in (pick, *each.sources)})
        changed = await edits(self._repo, [change.span for change in involved])
        names = {
            c: {PurePosixPath(p).name for p in e} for c, e in zip(involved, changed, strict=True)
        }
        # A conflict can leave no line as it was, so a file in common confirms a single source.
        found = {
            pick: origin
            for pick, origin in claimed.items()
            if len(origin.sources) == 1 and names[pick] & names[origin.sources[0]]
        }
        rest = {pick: origin for pick, origin in claimed.items() if pick not in found}
        diffs = await self._patches(c for pick, each in rest.items() for c in (pick, *each.sources))
        async for pick, origin in paced(rest.items()):
            sources = [
                source
                for source in origin.sources
                if len(
                    missing_from(
                        diffs[source],
                        [diffs[pick]],
                        map(diffs.__getitem__, origin.sources),
                        whole=False,
                    )
                )
                < len(diffs[source])
            ] or [source for source in origin.sources if names[source] & names[pick]][-1:]
            if sources:
                found[pick] = replace(origin, sources=tuple(sources))
        return found

    async def _through_other_picks(
        self, picks: Sequence[Change], claims: Mapping[Change, Claim]
    ) -> dict[Change, Origin]:
        """An origin line may name a pick on another release branch."""
        ids = {
            p: [*picked_commits(p.commit.message), *claims.get(p, Claim()).commits] for p in picks
        }
        elsewhere = {sha for each in ids.values() for sha in each if not self.with_ids([sha])}
        between = {sha: Change(c) for sha, c in (await self._repo.find_commits(elsewhere)).items()}
        for pick, named in ids.items():
            earlier = ((sha, self._own.get(references.commit_name(sha))) for sha in named)
            between |= {sha: c for sha, c in earlier if c and sha in elsewhere and c.id != pick.id}
        # A change from before the cut is picked when the branch has undone it.
        old = await self._before_the_cut(between.values())
        traced = await self.trace([change for change in between.values() if change not in old])
        # One that was made on a release branch, and that the trunk has merged, is an original too.
        made = [c for c in between.values() if c not in traced and c.id in self._merged]
        traced |= {change: Origin((change,), "origin") for change in (*old, *made)}
        claimed = {}
        for pick, named in ids.items():
            found = (traced.get(between[sha]) for sha in named if sha in between)
            if sources := self._in_order(s for each in found if each for s in each.sources):
                claimed[pick] = Origin(sources, "origin")
        return await self._confirmed(claimed)

    async def _taken_again(self, picks: Sequence[Change]) -> dict[Change, Origin]:
        """One that undoes another of the branch's may bring back a change from before the cut."""
        if not picks or not self._cut or self._cut == EMPTY_TREE:
            return {}
        changes = [*picks, *self._own.values()]
        changed = await edits(self._repo, [change.span for change in changes])
        paths = {change: frozenset(each) for change, each in zip(changes, changed, strict=True)}
        groups = defaultdict(list)
        for own in self._own.values():
            groups[paths[own]].append(own)
        picks = [pick for pick in picks if any(own.id != pick.id for own in groups[paths[pick]])]
        diffs = await self._patches(c for pick in picks for c in (pick, *groups[paths[pick]]))
        lines = {change: net_lines(diff) async for change, diff in paced(diffs.items())}
        undoing = {change: opposite(each) async for change, each in paced(lines.items())}
        again = [
            pick
            async for pick in paced(picks)
            if lines[pick] and any(lines[pick] <= undoing[own] for own in groups[paths[pick]])
        ]
        earlier = await before_the_cut(self._repo, self._cut) if again else []
        return await (await self.of(self._repo, changes_of(earlier), self._repository)).trace(again)

    async def _before_the_cut(self, changes: Collection[Change]) -> list[Change]:
        if not self._cut or self._cut == EMPTY_TREE:
            return []
        later = by_id(await self._repo.commits((change.id for change in changes), [self._cut]))
        return [change for change in changes if change.id not in later]

    async def _by_content(
        self, picks: Sequence[Change], sources: Collection[Change]
    ) -> dict[Change, Origin]:
        if not picks:
            return {}
        horizon = max(pick.commit.committed_at for pick in picks) + FORWARD_PORT
        timely = [
            source
            async for source in paced(sources)
            if source not in self._backports and source.commit.committed_at <= horizon
        ]
        alike = set(await look_alikes(self._repo, picks, timely))
        titled = {source for pick in picks for source in self._titled(pick.title)}
        named = {pick: self._mentioned(pick) async for pick in paced(picks)}
        picks = [pick for pick in picks if pick in alike or self._titled(pick.title) or named[pick]]
        alike = alike.intersection(timely) | titled
        diffs = await self._patches([*picks, *alike])
        twins = defaultdict(list)
        async for source in paced(self._in_order(alike)):
            if diffs[source]:
                twins[patch_id(diffs[source])].append(source)
        found: dict[Change, Origin] = {}
        async for pick in paced(picks):
            if same := [s for s in twins.get(patch_id(diffs[pick]), []) if s is not pick]:
                if same[1:]:
                    # Two changes can have one title and the same lines, in different places.
                    here = [s for s in same if await same_change(self._repo, s.span, pick.span)]
                    same = here or same
                source = _likeliest(pick, same)
                # Under another title, the same lines may be in another place.
                if source.title == pick.title or await same_change(
                    self._repo, source.span, pick.span
                ):
                    found[pick] = self._origin(pick, [source], "patch")
        mentions = {pick: named[pick] for pick in picks if pick not in found}
        diffs |= await self._patches(c for each in mentions.values() for c in each)
        async for pick, mentioned in paced(mentions.items()):
            if origin := self._by_words(pick, mentioned, diffs):
                found[pick] = origin
        return found

    def _by_words(
        self, pick: Change, mentioned: Sequence[Change], diffs: Mapping[Change, Patch]
    ) -> Origin | None:
        """Titles repeat and numbers are cited in passing, so the diff has to confirm them."""
        titled = [source for source in self._titled(pick.title) if source is not pick]
        numbered = self.numbered(references.numbers(pick.commit.subject, self._repository))
        lines = _without_spaces(diffs[pick]) if titled or mentioned else Counter()
        is_revert = references.says_revert(pick.commit.message)
        similar: dict[Change, float] = {}
        contained = []
        for source in self._in_order([*titled, *mentioned]):
            # The trunk may have moved the code to another file.
            has_file = bool(diffs[source].keys() & diffs[pick].keys())
            is_alike = references.says_revert(source.commit.message) == is_revert
            if not is_alike or not (has_file or source in titled):
                continue
            theirs = _without_spaces(diffs[source])
            shared = (lines & theirs).total()
            if has_file and shared >= _CONTAINED * theirs.total():
                contained.append(source)
            if source in titled:
                is_sole = len(titled) == 1 or source in numbered
                is_similar = shared > _SIMILAR * min(lines.total(), theirs.total())
                is_similar |= has_file and is_sole and _title_suffices(pick, source)
            else:
                # A few lines taken from a large change are no pick of it.
                is_similar = source in numbered and shared > _SIMILAR * theirs.total()
            if is_similar:
                similar[source] = shared / max((lines | theirs).total(), 1)
        if not similar:
            return self._origin(pick, contained, "number") if contained else None
        closest = max(similar.values())
        best = _likeliest(pick, [source for source in similar if similar[source] == closest])
        others = [source for source in contained if source not in titled]
        return self._origin(pick, [best, *others], "title" if best in titled else "number")

    def _origin(self, pick: Change, sources: Sequence[Change], evidence: Evidence) -> Origin:
        """A pick can merge before its source does, but then it names that."""
        cited = set(references.numbers(pick.commit.message, self._repository)) - {pick.number}
        names_source = picked_commits(pick.commit.message) or set(self.numbered(cited)) & {*sources}
        is_forward = not names_source and all(
            pick.number in references.numbers(source.commit.subject, self._repository)
            or source.landing[-1].committed_at > pick.landing[-1].committed_at
            for source in sources
        )
        return Origin(self._in_order(sources), evidence, is_forward)

    def _titled(self, text: str) -> list[Change]:
        titled = self._named.get(references.title_name(text), [])
        return [change for change in titled if change not in self._backports]

    def _mentioned(self, pick: Change) -> list[Change]:
        message = pick.commit.message
        titles = (listed or quoted for listed, quoted in _TITLE.findall(message))
        named = [change for title in titles for change in self._titled(title)]
        named += self.numbered(references.numbers(message, self._repository))
        named += self.with_ids(references.commit_ids(message))
        return [change for change in named if change is not pick]

    def _in_order(self, changes: Iterable[Change]) -> tuple[Change, ...]:
        return tuple(sorted(set(changes), key=lambda change: self._position.get(change, -1)))

    async def _patches(self, changes: Iterable[Change]) -> dict[Change, Patch]:
        unique = list(dict.fromkeys(changes))
        found = await patches(self._repo, [change.span for change in unique], renames=True)
        return dict(zip(unique, found, strict=True))


def missing_from(
    source: Patch, picks: Iterable[Patch], beside: Iterable[Patch] = (), *, whole: bool = True
) -> list[str]:
    """The source's files whose edits the picks do not make: all of them or, unless `whole`, any.

    The other sources `beside` it may have rewritten its lines, which their sum then hides.
    """
    made = list(picks)
    rewritten: Counter[bytes] = Counter()
    for other in beside:
        if other is not source and not missing_from(other, made):
            rewritten += Counter(n for n in opposite(text_lines(other)).elements() if n[:1] == b"+")
    missing = []
    elsewhere: Counter[bytes] | None = None
    for path, file in source.items():
        if same := [{path: pick[path]} for pick in made if path in pick]:
            found = _all_lines(same)
        else:
            # If the picks have no file of that name, it may have another on the branch.
            others = ({p: pick[p]} for pick in made for p in pick if p not in source)
            found = elsewhere = _all_lines(others) if elsewhere is None else elsewhere
        # A rename or a mode counts though the picks edit the file's lines too.
        found.update(note for each in same for note in each[path].notes if each[path].hunks)
        wanted = _wanted({path: file})
        has = Counter({line: found[line] + rewritten[line] for line in wanted})
        if not (wanted <= has if whole else wanted & has):
            missing.append(path)
    return missing


def _all_lines(patches: Iterable[Patch]) -> Counter[bytes]:
    found: Counter[bytes] = Counter()
    for patch in patches:
        found.update(text_lines(patch))
    return found


def _wanted(patch: Patch) -> Counter[bytes]:
    """What a pick must have. The lines that it replaces are often others on an older branch."""
    lines = text_lines(patch)
    removed = (hunk for file in patch.values() for hunk in file.hunks if not hunk.added)
    gone = {b"-" + line.strip() for hunk in removed for line in hunk.removed}
    # Diffs of one edit can line up in several ways, which changes only what is on both sides.
    net = lines - opposite(lines)
    wanted = Counter({line: n for line, n in net.items() if line[:1] == b"+" or line in gone})
    return wanted or net or lines


def _without_spaces(patch: Patch) -> Counter[bytes]:
    return Counter(line.translate(None, _SPACES) for file in patch.values() for line in file.lines)


def _is_beside(change: Change, named: Iterable[Change]) -> bool:
    """Whether it is one of these, or the merge that brought one."""
    return any(change.commit in other.landing for other in named)


def _likeliest(pick: Change, sources: Sequence[Change]) -> Change:
    """Of a change that landed more than once, the last landing before the pick."""
    earlier = [s for s in sources if s.commit.committed_at <= pick.commit.committed_at]
    return min(
        earlier[::-1] or sources,
        key=lambda s: (
            bool(picked_commits(s.commit.message)),
            s.title != pick.title,
            s.commit.is_merge,
        ),
    )


def _title_suffices(pick: Change, source: Change) -> bool:
    """Resolving a conflict can leave no line as it was."""
    if pick.is_release_only or _DEFAULT_TITLE.fullmatch(pick.title):
        return False
    return source.commit.committed_at <= pick.commit.committed_at
