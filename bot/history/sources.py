"""From a pull request or a commit id to a source that can be trusted and has not been undone."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bot.git.commit import FULL_ID, Commit, Span, by_id, is_run, net_span, walk
from bot.git.compare import same_change, text_lines
from bot.git.diff import patches
from bot.git.repo import Repo
from bot.history import references
from bot.history.branch import BranchHistory
from bot.history.changes import Change
from bot.history.landing import (
    Ambiguous,
    NotLanded,
    PullRequestInfo,
    as_one_commit,
    claimed_by,
    merged_as,
    own_commits,
)
from bot.history.references import Claim
from bot.history.reverts import RevertStatus, Timeline, is_kept
from bot.history.watch import Look, Watch

_ABBREVIATED = re.compile(r"[0-9a-f]{7,40}")


@dataclass(frozen=True)
class Project:
    """What only the forge and the config can tell."""

    repository: str
    trunk: str
    is_release_branch: Callable[[str], bool]
    # Whether a merged pull request put the commit on the branch.
    was_merged: Callable[[str, str], Awaitable[bool]]
    # Commits that the target is to have in spite of a revert, each with that revert.
    kept: Collection[tuple[str, str]] = ()
    # How the names of its release branches start, if that is known.
    release_prefixes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourceCommit:
    commit: Commit
    number: int | None
    # The other pull request by which it reached the trunk: a ghstack stand-in, or a reland.
    through: int | None = None
    # If it is itself a pick, the trunk's changes that it was made from.
    originals: tuple[Change, ...] = ()
    # If it is a merge, the commits that it brought and its pull request's title.
    brought: tuple[Commit, ...] = ()
    title: str = ""

    @property
    def authored(self) -> list[Commit]:
        """The commits that hold the work. A merge's author is whoever pressed the button."""
        return [commit for commit in self.brought if not commit.is_merge] or [self.commit]


@dataclass(frozen=True)
class Landing:
    """The commits that carry one change on a branch, each the parent of the next."""

    commits: tuple[Commit, ...]
    branch: str
    number: int | None
    title: str = ""
    brought: tuple[Commit, ...] = ()
    originals: tuple[Change, ...] = ()

    @property
    def span(self) -> Span:
        return net_span(self.commits)

    @property
    def parts(self) -> tuple[Commit, ...]:
        return (*self.brought, *self.commits)

    @property
    def change(self) -> Change:
        """The sum of its commits, under all of their names."""
        names = {name for commit in self.parts for name in Change(commit).names(None)}
        names |= {self.number} if self.number else set()
        names |= {references.title_name(self.title)} if self.title else set()
        return Change(self.commits[-1], start=self.span.old, aliases=frozenset(names))

    @property
    def changes(self) -> list[Change]:
        """The sum, and then each of its commits if there are several."""
        singles = [Change(commit) for commit in self.parts if not commit.is_merge]
        return [self.change, *(singles if len(singles) > 1 else ())]

    @property
    def sources(self) -> tuple[SourceCommit, ...]:
        own = references.own_number(self.commits[-1].message)
        is_rebased = len(self.commits) > 1
        through = own if own != self.number and not is_rebased else None
        return tuple(
            SourceCommit(commit, self.number, through, self.originals, self.brought, self.title)
            for commit in self.commits
        )


@dataclass(frozen=True)
class Reverted:
    source: Commit
    status: RevertStatus
    number: int | None
    # The branch that has undone it.
    branch: str
    landing: Landing
    # The branch that it was to be picked onto has it all the same.
    is_on_target: bool = False

    @property
    def revert(self) -> Commit:
        return self.status.reverts[-1]

    @property
    def to_keep(self) -> list[tuple[str, str]]:
        """What `Project.kept` needs for the landing to pass."""
        originals = (commit for each in self.landing.originals for commit in each.landing)
        landings = (*self.landing.parts, *originals, *self.status.earlier_relands)
        return [(commit.id, self.revert.id) for commit in landings]


@dataclass(frozen=True)
class NoSuchBranch:
    """The branch that is missing, and the release branches that exist."""

    name: str
    branches: tuple[str, ...]


@dataclass(frozen=True)
class BadCommit:
    """unreachable: neither the trunk nor a release branch has such a commit.

    unreviewed: a release branch has it, but not through a merged pull request.
    unrelated: it is given as a pull request's landing, and makes another change.
    """

    text: str
    reason: Literal["malformed", "unreachable", "ambiguous", "unreviewed", "unrelated"]


NoLanding = Reverted | NotLanded | Ambiguous | BadCommit


@dataclass
class SourceFinder:
    """The trunk and the release branches, read once for one request."""

    repo: Repo
    project: Project
    tips: dict[str, str]
    # The trunk's commits since some commit. Most questions are about these, and need no request.
    recent: Mapping[str, Commit] = field(default_factory=dict)
    # The reverts in spite of which a landing was kept.
    passed_over: list[Commit] = field(default_factory=list)
    _looks: list[Look] = field(default_factory=list)

    async def landing(
        self, source: PullRequestInfo | str, own: Sequence[Commit] | None = None
    ) -> Landing | NotLanded | Ambiguous | BadCommit:
        """Only the trunk is trusted, and a release branch where a merged pull request leads."""
        if isinstance(source, str):
            return await self._find_commit(source)
        found: Sequence[Commit] | NotLanded | Ambiguous = NotLanded(source.number)
        for branch in self._homes(source):
            if source.merge_commit and await self._has(branch, source.merge_commit):
                last = self.recent.get(source.merge_commit)
                last = last or await self.repo.commit(source.merge_commit)
                own = await own_commits(self.repo, source) if own is None else own
                found = await merged_as(self.repo, source, own, last)
                break
        else:
            branch = self.project.trunk
            found = await claimed_by(self.repo, source, self.tips[branch])
        if isinstance(found, NotLanded | Ambiguous):
            return found
        return await self._landing(found, branch, source.number, source.title, source.claim)

    async def landed_as(self, pull: PullRequestInfo, text: str) -> Landing | BadCommit:
        """Settle doubt about a landing. The commit must be a candidate, or have its lines."""
        found = await self._find_commit(text)
        if isinstance(found, BadCommit):
            return found
        first = await self.landing(pull)
        known = await self.in_effect(first, exact=False) if isinstance(first, Landing) else first
        settled = replace(found, number=pull.number, title=pull.title)
        landings = [each.commits for each in (first, known) if isinstance(each, Landing)]
        if found.commits in landings or (
            isinstance(known, Ambiguous) and found.commits[-1] in known.candidates
        ):
            return settled
        if landings:
            return BadCommit(text, "unrelated")
        squashed = await as_one_commit(self.repo, pull.head, [pull.base_sha], pull.title)
        wanted, made = await patches(self.repo, [squashed.span, found.span], renames=True)
        shared = sum(
            (text_lines({path: wanted[path]}) & text_lines({path: made[path]})).total()
            for path in wanted.keys() & made.keys()
        )
        # Only one that has ended with a commit can have landed as a part of something larger.
        sides = [wanted] if pull.merge_commit or pull.closing_commit else [wanted, made]
        has_most = all(shared * 2 > text_lines(side).total() for side in sides)
        return settled if has_most else BadCommit(text, "unrelated")

    async def unmerged(self, pull: PullRequestInfo) -> Landing:
        bases = [pull.base_sha, self.tips.get(pull.base_branch, pull.base_sha)]
        squashed = await as_one_commit(self.repo, pull.head, bases, pull.title)
        return Landing((squashed,), pull.base_branch, pull.number, pull.title)

    async def in_effect(self, landing: Landing, *, exact: bool) -> Landing | Reverted | Ambiguous:
        """Refuse what was undone. If it landed again, give that, unless this one is `exact`."""
        trunk = self.project.trunk
        looks = [await self._look(landing.branch, landing.changes, landing.parts)]
        looks += [await self._look(trunk, [each], each.landing) for each in landing.originals]
        # The trunk may merge a release branch, and then undo a change that was made there.
        if landing.branch != trunk and not landing.originals:
            if await self._has(trunk, landing.commits[-1].id):
                looks.append(await self._look(trunk, landing.changes, landing.parts))
            else:
                nothing = Timeline(self.repo, [], self.project.repository)
                looks.append(Look(trunk, nothing, landing.changes, {}))
        self._looks += looks
        own = {*landing.parts, *(commit for each in landing.originals for commit in each.landing)}
        relands: Sequence[Commit] = ()
        for branch, _, _, statuses in looks:
            for change, status in statuses.items():
                # A pull request may take back one of its own commits.
                if own.issuperset(status.reverts):
                    continue
                if status.is_left_out and branch != landing.branch:
                    continue
                if is_kept(change, status, self.project.kept):
                    self.passed_over.append(status.reverts[-1])
                    continue
                if not status.in_effect or (exact and not status.is_restored):
                    return Reverted(change.commit, status, landing.number, branch, landing)
                if not status.is_restored:
                    return Ambiguous(status.relands, "relanded differently", landing.number)
                relands = relands or (status.relands if branch == landing.branch else ())
        is_whole = bool(relands) and is_run(relands) and not exact
        if is_whole and await same_change(self.repo, landing.span, net_span(relands)):
            return await self._landing(relands, landing.branch, landing.number, landing.title)
        return landing

    async def trunk_reverts(self, landing: Landing) -> list[str]:
        """The commits by which the trunk has undone a change, or the one that it is a pick of."""
        if landing.branch != self.project.trunk:
            commits = [original.commit for original in landing.originals]
            landings = [Landing((commit,), self.project.trunk, None) for commit in commits]
        else:
            landings = [landing]
        found = [await self.in_effect(each, exact=True) for each in landings]
        return [c.id for each in found if isinstance(each, Reverted) for c in each.status.reverts]

    async def no_such_branch(self, name: str) -> NoSuchBranch:
        return NoSuchBranch(name, tuple(sorted(await self._release_tips())))

    async def watch(self) -> Watch:
        """What a later push would have to touch to change the answers so far."""
        return await Watch.of(self.repo, self._looks, self.tips)

    async def _landing(
        self,
        commits: Sequence[Commit],
        branch: str,
        number: int | None,
        title: str = "",
        claim: Claim | None = None,
    ) -> Landing:
        last, trunk = commits[-1], self.project.trunk
        brought = await self.repo.commits(last.parents[1:], last.parents[:1])
        landing = Landing(tuple(commits), branch, number, title, tuple(brought))
        if branch == trunk:
            return landing
        sides = await self.repo.divergence(self.tips[trunk], self.tips[branch], branch)
        history = await BranchHistory.read(self.repo, sides, self.project.repository)
        picks = landing.changes
        found = await history.tracer.trace(picks, {picks[0]: claim or Claim()})
        originals = dict.fromkeys(source for each in found.values() for source in each.sources)
        return replace(landing, originals=tuple(originals))

    def _homes(self, pull: PullRequestInfo) -> list[str]:
        base, trunk = pull.base_branch, self.project.trunk
        is_release = base != trunk and base in self.tips and self.project.is_release_branch(base)
        return [base, trunk] if is_release else [trunk]

    async def _look(self, branch: str, changes: Sequence[Change], parts: Sequence[Commit]) -> Look:
        later = await self._after(branch, parts[-1])
        timeline = Timeline(self.repo, [*parts, *later] if later else [], self.project.repository)
        return Look(branch, timeline, changes, await timeline.statuses(changes))

    async def _after(self, branch: str, commit: Commit) -> Sequence[Commit]:
        if branch != self.project.trunk or commit.id not in self.recent:
            return await self.repo.commits([self.tips[branch]], [commit.id])
        earlier = by_id(walk(self.recent, [commit.id]))
        return [other for other in self.recent.values() if other.id not in earlier]

    async def _has(self, branch: str, sha: str) -> bool:
        if branch == self.project.trunk and sha in self.recent:
            return True
        return await self.repo.is_ancestor(sha, self.tips[branch])

    async def _find_commit(self, text: str) -> Landing | BadCommit:
        prefix, trunk = text.strip().lower(), self.project.trunk
        if not _ABBREVIATED.fullmatch(prefix):
            return BadCommit(text, "malformed")
        found = _starting(prefix, self.recent.values()) or await self._search(prefix)
        if len(found) != 1:
            return BadCommit(text, "ambiguous" if found else "unreachable")
        (commit,), is_reachable = found, False
        for branch in dict.fromkeys([trunk, *filter(self.project.is_release_branch, self.tips)]):
            if await self._has(branch, commit.id):
                if branch == trunk or await self.project.was_merged(commit.id, branch):
                    return await self._landing(found, branch, Change(commit).number)
                is_reachable = True
        return BadCommit(text, "unreviewed" if is_reachable else "unreachable")

    async def _search(self, prefix: str) -> list[Commit]:
        releases = await self._release_tips()
        self.tips = releases | self.tips
        if FULL_ID.fullmatch(prefix):
            return list((await self.repo.find_commits([prefix])).values())
        everything = await self.repo.commits([self.tips[self.project.trunk], *releases.values()])
        return _starting(prefix, everything)

    async def _release_tips(self) -> dict[str, str]:
        branches = await self.repo.branches(*self.project.release_prefixes)
        return {name: sha for name, sha in branches.items() if self.project.is_release_branch(name)}


def with_their_reverts(found: Sequence[Landing | NoLanding]) -> list[Landing | NoLanding]:
    """A revert that is picked together with the change that followed it has not been undone."""
    commits = {commit for each in found if isinstance(each, Landing) for commit in each.parts}
    return [
        each.landing
        if isinstance(each, Reverted) and commits.issuperset(each.status.reverts)
        else each
        for each in found
    ]


def _starting(prefix: str, commits: Iterable[Commit]) -> list[Commit]:
    return [commit for commit in commits if commit.id.startswith(prefix)]
