"""The trunk, the release branches and the tags, read once for one audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from bot.concurrency import both
from bot.config.model import Config
from bot.domain.clones import Clone
from bot.domain.releases import branch_stem, neighbours
from bot.git.commit import by_id
from bot.git.errors import UnknownObject
from bot.git.repo import Repo
from bot.history.branch import BranchHistory
from bot.history.changes import Change


@dataclass
class BranchComparison:
    repo: Repo
    trunk: str
    tips: Mapping[str, str]
    tags: Mapping[str, str]
    repository: str | None = None
    # By branch, as far as they have been read.
    histories: dict[str, BranchHistory] = field(default_factory=dict)

    @classmethod
    async def in_clone(cls, clone: Clone, branch: str, typed_trunk: str | None) -> Self:
        if branch == (trunk := await clone.trunk(typed_trunk)):
            raise UnknownObject(f"{branch} is the trunk: name a release branch")
        older, newer = neighbours(branch, clone.tips)
        await clone.freshen(branch, *older, *newer)
        return cls(clone.repo, trunk, clone.tips, await clone.repo.tags())

    @classmethod
    async def on_remote(cls, repo: Repo, config: Config, branch: str, repository: str) -> Self:
        tips = repo.branches(*config.branch_prefixes, branch_stem(branch), branch)
        return cls(repo, config.trunk, *await both(tips, repo.tags()), repository)

    async def history(self, name: str) -> BranchHistory:
        if name not in self.histories:
            sides = await self.repo.divergence(self.tips[self.trunk], self.tips[name], name)
            self.histories[name] = await BranchHistory.read(self.repo, sides, self.repository)
        return self.histories[name]

    async def own_commits(self, name: str) -> list[Change]:
        """A branch may be cut from the one before it, whose commits are then that one's."""
        history = await self.history(name)
        new = by_id(await self.repo.commits([history.tip], self.previous(name)))
        return [c for c in history.own if c.id in new and not c.commit.is_merge]

    def previous(self, name: str) -> list[str]:
        return [self.tips[other] for other in neighbours(name, self.tips)[0][:1]]
