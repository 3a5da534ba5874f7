"""One release branch beside the trunk: what it has picked, and what it lacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from bot.git.commit import Span
from bot.git.errors import CommandFailed
from bot.git.local import LocalRepo
from bot.git.merge import merge
from bot.git.repo import Repo
from bot.history.origin import Change, Matcher, Timeline, changes_of


@dataclass(frozen=True)
class Survey:
    name: str
    tip: str
    repository: str | None
    # The branch's own changes, with their sources.
    own: list[Change]
    # The trunk's since the cut.
    ahead: list[Change]

    @cached_property
    def standing(self) -> list[Change]:
        """Those of its own changes that the branch has not undone."""
        line = Timeline(self.own, self.repository)
        return [change for change in self.own if line.in_effect(change)]

    @cached_property
    def undone(self) -> set[str]:
        """The ids of the others, and of the merges that brought them."""
        standing = set(self.standing)
        return {commit.id for c in self.own if c not in standing for commit in c.landing}

    @cached_property
    def picked(self) -> set[str]:
        return {change.original.commit.id for change in self.standing}

    @cached_property
    def trunk_line(self) -> Timeline:
        return Timeline(self.ahead, self.repository)


@dataclass
class BranchComparison:
    repo: Repo
    trunk: str
    tips: Mapping[str, str]
    repository: str | None = None
    # Every survey reads much the same stretch of the trunk, and keeps it once.
    _known: dict[str, Change] = field(default_factory=dict)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.repo, self.repository)

    async def survey(self, name: str) -> Survey:
        sides = await self.repo.divergence(self.tips[self.trunk], self.tips[name], name)
        ahead = [self._known.setdefault(c.commit.id, c) for c in changes_of(sides.trunk_only)]
        own = await self.matcher.match(changes_of(sides.branch_only), ahead)
        return Survey(name, self.tips[name], self.repository, own, ahead)

    async def would_change(self, span: Span, tip: str) -> bool | None:
        """Whether a pick onto the tip changes anything. None if git cannot tell."""
        try:
            merged = await merge(self.repo, span, tip)
        except CommandFailed:
            # A clone can be made without its large files, and with nowhere to fetch them from.
            if isinstance(self.repo, LocalRepo):
                return None
            raise
        return None if merged.conflicts else merged.tree != (await self.repo.trees([tip]))[tip]
