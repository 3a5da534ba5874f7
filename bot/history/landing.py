"""Which commits a pull request landed as."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from bot.git import limits
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, first_parents, is_run, net_span
from bot.git.compare import completes, same_change
from bot.git.errors import TooLarge
from bot.git.local import LocalRepo
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change
from bot.history.references import Claim
from bot.history.reverts import Timeline

_REBASE_PAUSE = timedelta(seconds=90)


@dataclass(frozen=True, kw_only=True)
class PullRequestInfo:
    """What the forge says of a pull request."""

    number: int
    repository: str
    title: str
    head: str
    base_branch: str
    base_sha: str
    commit_count: int
    # Only when it is merged: before that, GitHub gives a throwaway test merge.
    merge_commit: str | None = None
    closing_commit: str | None = None
    claim: Claim = Claim()


@dataclass(frozen=True)
class NotLanded:
    number: int


@dataclass(frozen=True)
class Ambiguous:
    """Naming one of the candidates settles it.

    different change: they claim the pull request, but its change is not theirs.
    several: more than one has its change.
    other work: it counts as merged, but by commits that may hold more than it.
    relanded differently: it was reverted, and came back with another change.
    """

    candidates: tuple[Commit, ...]
    reason: Literal["different change", "several", "other work", "relanded differently"]
    number: int | None


async def own_commits(repo: Repo, pull: PullRequestInfo | str) -> list[Commit]:
    """The commits of a merged pull request that the merge did not take as they are."""
    if isinstance(pull, str) or pull.merge_commit is None:
        return []
    return await repo.commits([pull.head], [pull.base_sha, pull.merge_commit])


async def as_one_commit(repo: Repo, head: str, bases: Sequence[str], title: str) -> Commit:
    """An unmerged pull request's change, as a squash would make it."""
    fork = await repo.merge_base(head, *bases)
    return replace(await repo.commit(head), parents=(fork,) if fork else (), message=title + "\n")


async def merged_as(
    repo: Repo, pull: PullRequestInfo, own: Sequence[Commit], last: Commit
) -> Sequence[Commit] | Ambiguous:
    """`last` is the merge commit that the forge gives."""
    run = await (_rewritten(repo, pull, own, last) if own else _unchanged(repo, pull, last))
    return run or Ambiguous((last,), "other work", pull.number)


async def claimed_by(
    repo: Repo, pull: PullRequestInfo, tip: str
) -> Sequence[Commit] | Ambiguous | NotLanded:
    """Look for commits that say they are the pull request, and believe only those that match."""
    since = await repo.commits([tip], [pull.head])
    if not (claims := [commit for commit in since if _claims(commit, pull)]):
        return NotLanded(pull.number)
    # The base that the forge recorded may be older than what the branch has merged since.
    own = await repo.commits([pull.head], [pull.base_sha, tip])
    if not own:
        return Ambiguous(tuple(claims), "other work", pull.number)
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
        return Ambiguous(tuple(claims), "different change", pull.number)
    # The trunk gains a pick of its own change when it merges a release branch.
    on_line = first_parents(known, tip)
    runs = [run for run in runs if run[-1] in on_line] or runs
    if earlier := [Change(run[-1]) for run in runs[:-1] if run[-1] not in runs[-1]]:
        statuses = await Timeline(repo, since, pull.repository).statuses(earlier, thorough=True)
        if not all(status.reverts for status in statuses.values()):
            return Ambiguous(tuple(run[-1] for run in runs), "several", pull.number)
    return runs[-1]


def last_copy(line: Sequence[Commit], own: Sequence[Commit]) -> Commit | None:
    """Where a rebase of a pull request's commits ends, for when no forge can say."""
    copies = {_identity(commit): commit for commit in reversed(line)}
    return next((copies[key] for key in map(_identity, reversed(own)) if key in copies), None)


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
    repo: Repo, pull: PullRequestInfo, own: Sequence[Commit], last: Commit
) -> Sequence[Commit]:
    """Tell a squash from a rebase, which the forge does not, and find where a rebase starts."""
    if len(last.parents) == 1 and len(own) == 1:
        return [last]
    # A rebase keeps each commit's author and date; a squash has its own, and names the number.
    authors = {commit.author_line for commit in own}
    if len(last.parents) == 1 and _number(last) == pull.number:
        parent = await repo.commit(last.parents[0])
        if parent.author_line not in authors and _number(parent) != pull.number:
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
    alone = len(line) < 2 or line[-2].author_line not in authors or _number(last) == pull.number
    return [last] if alone and await completes(repo, change, last.span) else []


def _copies(line: Sequence[Commit], own: Sequence[Commit]) -> Sequence[Commit]:
    """The end of a line of commits that repeats the pull request's, with some perhaps dropped."""
    originals = (_identity(commit) for commit in reversed(own))
    start = len(line)
    while start and _identity(line[start - 1]) in originals:
        start -= 1
    return line[start:]


def _last_sitting(copies: Sequence[Commit]) -> Sequence[Commit]:
    """One rebase writes its commits together. Earlier copies came with the pull request below."""
    for index in reversed(range(1, len(copies))):
        if copies[index].committed_at - copies[index - 1].committed_at > _REBASE_PAUSE:
            return copies[index:]
    return copies


def _number(commit: Commit) -> int | None:
    return references.own_number(commit.message)


def _identity(commit: Commit) -> tuple[str, str]:
    """What a rebase keeps."""
    return commit.author_line, references.title(commit.message)


def _claims(commit: Commit, pull: PullRequestInfo) -> bool:
    if commit.id == pull.closing_commit:
        return True
    if str(pull.number) not in commit.message:
        return False
    message, repository = commit.message, pull.repository
    named = {*references.landed_numbers(message, repository)}
    return pull.number in named.union(references.closed_numbers(message, repository))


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


async def claims_in_clone(
    repo: LocalRepo, tips: Mapping[str, str], number: int, repository: str | None = None
) -> tuple[str, list[str]]:
    """The first branch with commits that say they are this PR, and those, oldest first.

    A pick keeps such words, so the trunk must come first.
    """
    for branch, tip in tips.items():
        if found := [
            commit.id
            for commit in await repo.mentioning(tip, f"[#/-]{number}([^0-9]|$)")
            if number in references.landed_numbers(commit.message, repository)
        ]:
            return branch, found
    return "", []
