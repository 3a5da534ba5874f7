"""The branch to pick onto, and what it is still missing of some changes."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bot.concurrency import paced
from bot.engine.exact import mismatch
from bot.git.commit import Span, by_id, descendants
from bot.git.compare import telling
from bot.git.diff import edits, line_counts, net_lines, patches, patches_from
from bot.git.merge import drift, merge, would_alter
from bot.git.repo import Divergence, Repo
from bot.history.branch import BranchHistory, Presence, Present
from bot.history.changes import Change, look_alikes
from bot.history.references import picked_commits
from bot.history.sources import Landing, SourceCommit


class Remainder(NamedTuple):
    """What is left to pick of one landing."""

    landing: Landing
    sources: Sequence[SourceCommit]
    # False if the target has some of the landing in a form of its own.
    adds_up: bool = True


@dataclass
class Target:
    """The branch to pick onto. Its history is read only for a change that it may have already."""

    repo: Repo
    trunk: str
    tip: str
    repository: str | None = None
    # Under this name, the repository may have kept an earlier reading of its history.
    name: str | None = None
    # Each is read at its first use, unless it is given.
    known_sides: Divergence | None = None
    history: BranchHistory | None = None
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def sides(self) -> Divergence:
        """All since the cut, which can be years of work. A clean pick does not need it."""
        async with self._reading:
            if self.known_sides is None:
                self.known_sides = await self.repo.divergence(self.trunk, self.tip, self.name)
            return self.known_sides

    async def presence(self, landing: Landing) -> Presence:
        if await self._is_plainly_missing(landing):
            return None
        self.history = self.history or await BranchHistory.read(
            self.repo, await self.sides(), self.repository
        )
        return await self.history.presence(landing.change, landing.parts)

    async def select(self, landings: Sequence[Landing]) -> tuple[list[Remainder], Presence]:
        """What the target is missing, and what was last found to be there."""
        parts: list[Remainder] = []
        last: Presence = None

        async def is_idle(landing: Landing) -> bool:
            return await would_alter(self.repo, landing.span, self.tip) is False

        for landing in landings:
            found = await self.presence(landing)
            last = found or last
            if isinstance(found, Present):
                # With other changes before it, a change that alone does nothing may do something.
                if found.never_had or (parts and await is_idle(landing)):
                    parts.append(Remainder(landing, landing.sources))
                continue
            kept, adds_up = [], True
            for source in landing.sources:
                # A pull request that was rebased may have been picked in part.
                single = replace(landing, commits=(source.commit,))
                found = await self.presence(single) if single != landing else None
                if not isinstance(found, Present) or not found.commit:
                    kept.append(source)
                    continue
                last = found
                if not await is_idle(single):
                    adds_up = False
                elif kept or parts:
                    kept.append(source)
            if kept:
                parts.append(Remainder(landing, kept, adds_up))
        return parts, last

    async def _is_plainly_missing(self, landing: Landing) -> bool:
        change = landing.span
        merged = await merge(self.repo, change, self.tip)
        if merged.conflicts:
            return not await self._has_sign_of(landing)
        if await mismatch(self.repo, Span(self.tip, merged.tree), [change]):
            return False
        # If the target has made all of these edits somewhere, git might make them twice.
        (theirs,) = await edits(self.repo, [change])
        ours = await drift(self.repo, theirs, self.tip)
        if len(ours) < len(theirs):
            return True
        wanted, made = await patches_from(self.repo, [theirs, ours])
        return not line_counts(wanted) <= line_counts(made)

    async def _has_sign_of(self, landing: Landing) -> bool:
        """Whether anything on the branch could be a pick of it. To trace them all takes long."""
        sides = await self.sides()
        later = descendants(landing.commits[-1], sides.trunk_only)
        known = by_id(sides.trunk_only)
        # What the trunk has merged from the branch is no longer only the branch's.
        is_merged = any(sha not in known for commit in later for sha in commit.parents)
        is_copy = landing.originals or any(picked_commits(c.message) for c in landing.parts)
        if is_merged or is_copy or not all(commit.id in known for commit in landing.parts):
            return True
        changes = [landing.change, *map(Change, landing.parts)]
        titles = {each.casefold() for each in (landing.title, *(c.title for c in changes)) if each}
        numbers = {landing.number, *(c.number for c in changes)} - {None}
        words = [
            *(change.id[:7] for change in changes),
            *(rf"\b{number}\b" for number in numbers),
            # Listed or quoted in a message, and not by chance in a sentence.
            *(rf'{re.escape(title)}(?=\s*(?:$|["(]))' for title in titles),
        ]
        named = re.compile("|".join(words), re.MULTILINE)
        async for each in paced(map(Change, sides.branch_only)):
            if each.title.casefold() in titles or named.search(each.commit.message.casefold()):
                return True
        (wanted,) = await patches(self.repo, [landing.span])
        (made,) = await patches(self.repo, [Span(landing.span.old, self.tip)], wanted)
        lines = telling(net_lines(wanted))
        if (lines & line_counts(made)).total() * 2 > lines.total():
            return True
        own = list(map(Change, sides.branch_only))
        return bool(await look_alikes(self.repo, [landing.change], own))
