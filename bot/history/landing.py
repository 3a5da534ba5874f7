"""The history of the trunk and the release branches, read once for one request."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bot.git import limits, messages
from bot.git.commit import (
    EMPTY_TREE,
    FULL_ID,
    Commit,
    Span,
    by_id,
    entry_merge,
    first_parents,
    is_run,
    net_span,
    walk,
)
from bot.git.compare import completes, same_change
from bot.git.errors import TooLarge, UnknownObject
from bot.git.repo import Repo, retry_on_corrupt_cache
from bot.history.results import (
    Ambiguous,
    BadCommit,
    Landing,
    NoLanding,
    NoSuchBranch,
    NotLanded,
    PullRequestInfo,
    Reverted,
)
from bot.history.reverts import RevertStatus, fate, holds, unnamed_reverts

_ABBREVIATED = re.compile(r"[0-9a-f]{7,40}")

Found = Landing | NotLanded | Ambiguous

_REBASE_PAUSE = timedelta(seconds=90)


@dataclass
class Branches:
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


async def still_standing(
    history: Branches, landing: Landing, repository: str | None, title: str | None
) -> Landing | Reverted | Ambiguous:
    """Refuse what was reverted. If it landed again, give that.

    With no pull request's title, the very commit is meant, and nothing stands in for it.
    """
    exact = title is None
    later = await history.after(landing.branch, landing.commits[-1])
    numbers = [landing.number] if landing.number else []
    proven = await unnamed_reverts(history.repo, landing.span, later)

    async def follow(commit: Commit) -> RevertStatus:
        rest = later
        while (found := fate(commit, rest, repository, numbers, title, proven)).revert:
            # A commit that left all of the change in place reverted something else.
            if not await holds(history.repo, landing.span, found.revert.id):
                break
            rest = [other for other in rest if other is not found.revert]
        return found

    fates = [await follow(commit) for commit in landing.commits]
    returns: list[tuple[Commit, Commit, Commit]] = []
    for commit, found in zip(landing.commits, fates, strict=True):
        if found.revert and not found.reland:
            return Reverted(commit, found.revert, landing.number)
        if found.revert and found.reland:
            returns.append((commit, found.revert, found.reland))
    if not returns:
        return await _reverted_by_relation(history.repo, landing, later, repository) or landing
    relands = tuple(commit for commit in later if any(commit is new for _, _, new in returns))
    if is_run(relands) and await same_change(history.repo, landing.span, net_span(relands)):
        through = relands[-1].number if relands[-1].number != landing.number else None
        return landing if exact else replace(landing, commits=relands, through=through)
    for commit, revert, reland in returns:
        if await same_change(history.repo, commit.span, reland.span):
            continue
        if exact:
            return Reverted(commit, revert, landing.number)
        return Ambiguous(relands, "relanded differently", landing.number)
    return landing


async def _reverted_by_relation(
    repo: Repo, landing: Landing, later: Sequence[Commit], repository: str | None
) -> Reverted | None:
    """A revert may name one commit that a merge brought, or the merge that brought this one."""
    last = landing.commits[-1]
    relatives = [(each, later) for each in await repo.commits(last.parents[1:], last.parents[:1])]
    if entry := entry_merge(last, later):
        relatives.append((entry, later[later.index(entry) + 1 :]))
    for commit, since in relatives:
        found = fate(commit, since, repository)
        if found.revert and not found.reland and not await holds(repo, landing.span, later[-1].id):
            return Reverted(commit, found.revert, landing.number)
    return None


@retry_on_corrupt_cache
async def find_landing(
    repo: Repo,
    pull: PullRequestInfo,
    trunk: str,
    is_release_branch: Callable[[str], bool] = lambda name: False,
) -> Landing | NoLanding | NoSuchBranch:
    history = Branches(repo, trunk, is_release_branch, await repo.tips(trunk, pull.base_branch))
    if trunk not in history.tips:
        return await history.no_such_branch(trunk)
    return await locate(history, pull, pull.repository)


async def own_commits(repo: Repo, pull: PullRequestInfo) -> list[Commit]:
    """The commits of a merged pull request that the merge did not take as they are."""
    if pull.merge_commit is None:
        return []
    return await repo.commits([pull.head], [pull.base_sha, pull.merge_commit])


async def locate(
    history: Branches,
    source: PullRequestInfo | str,
    repository: str | None,
    own: Sequence[Commit] | None = None,
) -> Landing | NoLanding:
    found: Found | BadCommit
    if isinstance(source, str):
        found = await history.find_commit(source)
    else:
        own = await own_commits(history.repo, source) if own is None else own
        found = await _merged(history, source, own) or await _claimed(history, source)
    if not isinstance(found, Landing):
        return found
    return await still_standing(
        history, found, repository, None if isinstance(source, str) else source.title
    )


async def open_change(history: Branches, pull: PullRequestInfo) -> Landing:
    """An open pull request's change, as the one commit that a squash would make of it."""
    repo = history.repo
    bases = [pull.base_sha, history.tips.get(pull.base_branch, pull.base_sha)]
    fork = await repo.merge_base(pull.head, *bases)
    head = await repo.commit(pull.head)
    squashed = replace(head, parents=(fork,) if fork else (), message=pull.title + "\n")
    return Landing((squashed,), pull.base_branch, pull.number)


async def _merged(history: Branches, pull: PullRequestInfo, own: Sequence[Commit]) -> Found | None:
    """Start from the forge's merge commit. None if no trusted branch has that."""
    if pull.merge_commit is None:
        return None
    for branch in history.homes(pull.base_branch):
        if await history.has(branch, pull.merge_commit):
            last = await history.commit(pull.merge_commit)
            if own:
                run = await _rewritten(history, pull, own, last)
            else:
                run = await _unchanged(history.repo, pull, last)
            if not run:
                return Ambiguous((last,), "other work", pull.number)
            return Landing(tuple(run), branch, pull.number)
    return None


async def _unchanged(repo: Repo, pull: PullRequestInfo, last: Commit) -> Sequence[Commit]:
    """The head itself reached the branch: by a merge commit, or by a fast-forward."""
    if last.parents[1:] == (pull.head,):
        return [last]
    if last.id != pull.head:
        return []
    run = await repo.commits([last.id], [pull.base_sha])
    if len(run) == pull.commit_count and is_run(run):
        return run
    return [last] if pull.commit_count == 1 and len(last.parents) == 1 else []


async def _rewritten(
    history: Branches, pull: PullRequestInfo, own: Sequence[Commit], last: Commit
) -> Sequence[Commit]:
    """Tell a squash from a rebase, which the forge does not, and find where a rebase starts."""
    repo = history.repo
    if len(last.parents) == 1 and len(own) == 1:
        return [last]
    # A rebase keeps each commit's author and date; a squash has its own, and names the number.
    authors = {commit.author_line for commit in own}
    if len(last.parents) == 1 and last.number == pull.number:
        parent = await history.commit(last.parents[0])
        if parent.author_line not in authors and parent.number != pull.number:
            return [last]
    if len(own) > limits.COMMITS_PER_PICK and last.author_line in authors:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    change = await _change(repo, pull, own)
    since_fork = await repo.commits([last.id], [change.old] if change.old != EMPTY_TREE else [])
    line = first_parents(by_id(since_fork), last.id)[-len(own) :]
    # What the base had before the merge is a neighbour's, even if this branch holds a copy.
    ids = [commit.id for commit in line[:-1]]
    line = line[ids.index(pull.base_sha) + 1 :] if pull.base_sha in ids else line
    copies = _last_sitting(_copies(line, own))
    if copies and await _matches(repo, change, copies):
        return copies
    await repo.trees(end for commit in line for end in commit.span)
    for start in reversed(range(len(line))):
        if await same_change(repo, change, net_span(line[start:])):
            return line[start:]
    # A squash of which a part had landed already. A rebase's last commit would look the same.
    alone = len(line) < 2 or line[-2].author_line not in authors or last.number == pull.number
    return [last] if alone and await completes(repo, change, last.span) else []


def _copies(line: Sequence[Commit], own: Sequence[Commit]) -> Sequence[Commit]:
    """The end of a line of commits that repeats the pull request's, with some perhaps dropped."""
    originals = ((commit.author_line, commit.title) for commit in reversed(own))
    start = len(line)
    while start and (line[start - 1].author_line, line[start - 1].title) in originals:
        start -= 1
    return line[start:]


def _last_sitting(copies: Sequence[Commit]) -> Sequence[Commit]:
    """One rebase writes its commits together. Earlier copies came with the pull request below."""
    for index in reversed(range(1, len(copies))):
        if copies[index].committed_at - copies[index - 1].committed_at > _REBASE_PAUSE:
            return copies[index:]
    return copies


async def _claimed(history: Branches, pull: PullRequestInfo) -> Found:
    """Look for commits that say they are the pull request, and believe only those that match."""
    repo, number = history.repo, pull.number
    for branch in history.homes(pull.base_branch):
        since = await history.since(branch, pull.head)
        if not (claims := [commit for commit in since if _claims(commit, pull)]):
            continue
        # The base that the forge recorded may be older than what the branch has merged since.
        own = await repo.commits([pull.head], [pull.base_sha, history.tips[branch]])
        if not own:
            return Ambiguous(tuple(claims), "other work", number)
        change = await _change(repo, pull, own)
        await repo.trees([*change, *(end for commit in claims for end in commit.span)])
        known, runs = by_id(since), []
        for claim in claims:
            line = first_parents(known, claim.id)
            for run in (_claiming(line, claims), _copies(line, own), [claim]):
                if run and await _matches(repo, change, run, wholly=len(run) < len(own)):
                    runs.append(run)
                    break
        if not runs:
            return Ambiguous(tuple(claims), "different change", number)
        last = runs[-1][-1]
        for *_, earlier in runs[:-1]:
            following = since[since.index(earlier) + 1 :]
            if earlier not in runs[-1] and not fate(earlier, following, None, [number]).revert:
                return Ambiguous(tuple(run[-1] for run in runs), "several", number)
        through = last.number if last.number != number else None
        return Landing(tuple(runs[-1]), branch, number, through)
    return NotLanded(number)


def _claims(commit: Commit, pull: PullRequestInfo) -> bool:
    if commit.id == pull.closing_commit:
        return True
    if str(pull.number) not in commit.message:
        return False
    message, repository = commit.message, pull.repository
    named = {*messages.landed_numbers(message, repository)}
    return pull.number in named.union(messages.closed_numbers(message, repository))


def _claiming(line: Sequence[Commit], claims: Sequence[Commit]) -> Sequence[Commit]:
    """The end of a line in which every commit makes the claim, if that is more than one."""
    start = len(line)
    while start and line[start - 1] in claims:
        start -= 1
    return line[start:] if len(line) - start > 1 else []


async def _change(repo: Repo, pull: PullRequestInfo, own: Sequence[Commit]) -> Span:
    return Span(await repo.fork_point(own) or EMPTY_TREE, pull.head)


async def _matches(
    repo: Repo, change: Span, run: Sequence[Commit], *, wholly: bool = False
) -> bool:
    span = net_span(run)
    await repo.trees([*change, *span])
    if await same_change(repo, change, span):
        return True
    return not wholly and await completes(repo, change, span)
