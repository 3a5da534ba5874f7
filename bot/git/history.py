"""The history of the trunk and the release branches, read once for one request."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bot.git.commit import FULL_ID, Commit, by_id, walk
from bot.git.errors import UnknownObject
from bot.git.repo import Repo
from bot.git.results import BadCommit, Landing, NoSuchBranch

_ABBREVIATED = re.compile(r"[0-9a-f]{7,40}")


@dataclass
class History:
    repo: Repo
    trunk: str
    is_release_branch: Callable[[str], bool]
    tips: dict[str, str]
    # The trunk's commits since some cut. Most questions are about these, and need no request.
    recent: Mapping[str, Commit] = field(default_factory=dict)

    async def since(self, branch: str, *exclude: str) -> list[Commit]:
        return await self.repo.commits([self.tips[branch]], exclude)

    async def after(self, branch: str, commit: Commit) -> Sequence[Commit]:
        if branch != self.trunk or commit.id not in self.recent:
            return await self.since(branch, commit.id)
        earlier = by_id(walk(self.recent, [commit.id]))
        return [other for other in self.recent.values() if other.id not in earlier]

    async def has(self, branch: str, sha: str) -> bool:
        if branch == self.trunk and sha in self.recent:
            return True
        return await self.repo.is_ancestor(sha, self.tips[branch])

    async def commit(self, sha: str) -> Commit:
        return self.recent.get(sha) or await self.repo.commit(sha)

    def homes(self, base_branch: str) -> list[str]:
        """The branches on which a pull request's landing is trusted."""
        is_release = base_branch in self.tips and self.is_release_branch(base_branch)
        return list(dict.fromkeys([base_branch, self.trunk] if is_release else [self.trunk]))

    async def find_commit(self, text: str) -> Landing | BadCommit:
        """The commit that a person means, provided that the trunk or a release branch has it."""
        prefix = text.strip().lower()
        if not _ABBREVIATED.fullmatch(prefix):
            return BadCommit(text, "malformed")
        found = _starting(prefix, self.recent.values()) or await self._search(prefix)
        if len(found) != 1:
            return BadCommit(text, "ambiguous" if found else "unreachable")
        (commit,) = found
        for branch in dict.fromkeys([self.trunk, *filter(self.is_release_branch, self.tips)]):
            if await self.has(branch, commit.id):
                return Landing((commit,), branch, commit.number)
        return BadCommit(text, "unreachable")

    async def no_such_branch(self, name: str) -> NoSuchBranch:
        return NoSuchBranch(name, tuple(sorted(await self._release_tips())))

    async def _search(self, prefix: str) -> list[Commit]:
        releases = await self._release_tips()
        self.tips = releases | self.tips
        if FULL_ID.fullmatch(prefix):
            try:
                return [await self.repo.commit(prefix)]
            except UnknownObject:
                return []
        everything = await self.repo.commits([self.tips[self.trunk], *releases.values()])
        return _starting(prefix, everything)

    async def _release_tips(self) -> dict[str, str]:
        branches = await self.repo.branches()
        return {name: sha for name, sha in branches.items() if self.is_release_branch(name)}


def _starting(prefix: str, commits: Iterable[Commit]) -> list[Commit]:
    return [commit for commit in commits if commit.id.startswith(prefix)]
