"""Which change a pick was made from. Origin lines, titles and numbers only say where to look."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Literal, Self

from bot.concurrency import paced
from bot.git.commit import EMPTY_TREE, by_id
from bot.git.compare import shares_lines
from bot.git.diff import edits, file_patches, net_lines, opposite
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, before_the_cut, changes_of, patches_of
from bot.history.index import ChangeIndex
from bot.history.likeness import by_likeness
from bot.history.parts import missing_from
from bot.history.references import Claim, picked_commits

Evidence = Literal["origin", "patch", "title", "number"]

# A fix sometimes reaches the trunk after the release. Past this, its title must give it away.
FORWARD_PORT = timedelta(days=30)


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
        self._index = ChangeIndex(repo, trunk, repository)
        self.numbered, self.with_ids = self._index.numbered, self._index.with_ids
        self.backports = self._index.backports

    @classmethod
    async def of(cls, repo: Repo, trunk: Sequence[Change], repository: str | None) -> Self:
        """In a thread, since to read every message of a long history keeps webhooks waiting."""
        return await asyncio.to_thread(cls, repo, trunk, repository)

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
            found[pick] = replace(more, sources=self._index.in_order([*more.sources, *known]))
        found |= await self._taken_again([pick for pick in rest if pick not in found])
        for pick in unmerged:
            if origin := found.pop(pick, None):
                diffs = await patches_of(self._repo, [pick, *origin.sources])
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
            elif named := self._index.copies_of(pick):
                claimed[pick] = Origin(tuple(named[:1]), "origin", is_forward=True)
        return await self._confirmed(claimed)

    def _first_landings(self, named: Iterable[Change], pick: Change) -> tuple[Change, ...]:
        """When the trunk merges a release branch it gains picks, which stand for their sources."""
        first = (
            source
            for change in named
            for source in self.with_ids(picked_commits(change.commit.message))[:1] or [change]
        )
        return self._index.in_order(source for source in first if source.id != pick.id)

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
        diffs = await patches_of(
            self._repo, (c for pick, each in rest.items() for c in (pick, *each.sources))
        )
        async for pick, origin in paced(rest.items()):
            made, beside = [diffs[pick]], [diffs[source] for source in origin.sources]
            sources = [
                source
                for source in origin.sources
                if len(missing_from(diffs[source], made, beside, whole=False)) < len(diffs[source])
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
            if sources := self._index.in_order(s for each in found if each for s in each.sources):
                claimed[pick] = Origin(sources, "origin")
        return await self._confirmed(claimed)

    async def _taken_again(self, picks: Sequence[Change]) -> dict[Change, Origin]:
        """One that undoes another of the branch's may bring back a change from before the cut."""
        if not picks or not self._cut or self._cut == EMPTY_TREE:
            return {}
        changes = [*picks, *self._own.values()]
        changed = await edits(self._repo, [change.span for change in changes])
        made = dict(zip(changes, changed, strict=True))
        editors = defaultdict(set)
        async for own in paced(self._own.values()):
            for path in made[own]:
                editors[path].add(own)
        # For each pick, what others that edit all of its files do to those.
        others = {
            pick: {
                tuple(made[own][path] for path in made[pick])
                for own in set.intersection(*(editors[path] for path in made[pick]))
                if own.id != pick.id
            }
            async for pick in paced(picks)
            if made[pick]
        }
        wanted = {tuple(made[pick].values()) for pick, each in others.items() if each}
        wanted = wanted.union(*others.values())
        diffs = await file_patches(self._repo, (edit for each in wanted for edit in each))
        lines = {
            each: net_lines(*({"": diffs[edit]} for edit in each)) async for each in paced(wanted)
        }
        undoing = {
            pick
            async for pick, each in paced(others.items())
            if each
            for taken in [opposite(lines[tuple(made[pick].values())])]
            if any(taken.keys() <= lines[other].keys() and taken <= lines[other] for other in each)
        }
        again = [pick for pick in picks if pick in undoing]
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
            if source not in self._index.backports and source.commit.committed_at <= horizon
        ]
        found = await by_likeness(self._repo, self._index, picks, timely)
        return {pick: self._origin(pick, *match) for pick, match in found.items()}

    def _origin(self, pick: Change, sources: Sequence[Change], evidence: Evidence) -> Origin:
        """A pick can merge before its source does, but then it names that."""
        message, repository = pick.commit.message, self._repository
        is_first = all(
            source.landing[-1].committed_at > pick.landing[-1].committed_at
            or pick.number in references.numbers(source.commit.subject, repository)
            for source in sources
        )
        cited = set(references.numbers(message, repository) if is_first else ()) - {pick.number}
        names_source = picked_commits(message) or set(self.numbered(cited)) & {*sources}
        is_forward = is_first and not names_source
        return Origin(self._index.in_order(sources), evidence, is_forward)


def _is_beside(change: Change, named: Iterable[Change]) -> bool:
    """Whether it is one of these, or the merge that brought one."""
    return any(change.commit in other.landing for other in named)
