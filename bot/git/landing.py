"""Which commits a pull request landed as, and whether they still stand."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from bot.git import limits, messages
from bot.git.commit import EMPTY_TREE, Commit, Span, by_id, first_parents, is_run, net_span
from bot.git.compare import completes, same_change
from bot.git.errors import TooLarge
from bot.git.history import History
from bot.git.repo import Repo, heals
from bot.git.results import (
    Ambiguous,
    BadCommit,
    Landing,
    NoLanding,
    NoSuchBranch,
    NotLanded,
    Proposal,
)
from bot.git.reverts import fate
from bot.git.standing import still_standing

Found = Landing | NotLanded | Ambiguous

_REBASE_PAUSE = timedelta(seconds=90)


@heals
async def find_landing(
    repo: Repo,
    proposal: Proposal,
    trunk: str,
    is_release_branch: Callable[[str], bool] = lambda name: False,
) -> Landing | NoLanding | NoSuchBranch:
    history = History(repo, trunk, is_release_branch, await repo.tips(trunk, proposal.base_branch))
    if trunk not in history.tips:
        return await history.no_such_branch(trunk)
    return await locate(history, proposal, proposal.repository)


async def own_commits(repo: Repo, proposal: Proposal) -> list[Commit]:
    """The commits of a merged pull request that the merge did not take as they are."""
    if proposal.merge_commit is None:
        return []
    return await repo.commits([proposal.head], [proposal.base_sha, proposal.merge_commit])


async def locate(
    history: History,
    source: Proposal | str,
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


async def open_change(history: History, proposal: Proposal) -> Landing:
    """An open pull request's change, as the one commit that a squash would make of it."""
    repo = history.repo
    bases = [proposal.base_sha, history.tips.get(proposal.base_branch, proposal.base_sha)]
    fork = await repo.merge_base(proposal.head, *bases)
    head = await repo.commit(proposal.head)
    squashed = replace(head, parents=(fork,) if fork else (), message=proposal.title + "\n")
    return Landing((squashed,), proposal.base_branch, proposal.number)


async def _merged(history: History, proposal: Proposal, own: Sequence[Commit]) -> Found | None:
    """Start from the forge's merge commit. None if no trusted branch has that."""
    if proposal.merge_commit is None:
        return None
    for branch in history.homes(proposal.base_branch):
        if await history.has(branch, proposal.merge_commit):
            last = await history.commit(proposal.merge_commit)
            if own:
                run = await _rewritten(history, proposal, own, last)
            else:
                run = await _unchanged(history.repo, proposal, last)
            if not run:
                return Ambiguous((last,), "other work", proposal.number)
            return Landing(tuple(run), branch, proposal.number)
    return None


async def _unchanged(repo: Repo, proposal: Proposal, last: Commit) -> Sequence[Commit]:
    """The head itself reached the branch: by a merge commit, or by a fast-forward."""
    if last.parents[1:] == (proposal.head,):
        return [last]
    if last.id != proposal.head:
        return []
    run = await repo.commits([last.id], [proposal.base_sha])
    if len(run) == proposal.commit_count and is_run(run):
        return run
    return [last] if proposal.commit_count == 1 and len(last.parents) == 1 else []


async def _rewritten(
    history: History, proposal: Proposal, own: Sequence[Commit], last: Commit
) -> Sequence[Commit]:
    """Tell a squash from a rebase, which the forge does not, and find where a rebase starts."""
    repo = history.repo
    if len(last.parents) == 1 and len(own) == 1:
        return [last]
    # A rebase keeps each commit's author and date; a squash has its own, and names the number.
    authors = {commit.author_line for commit in own}
    if len(last.parents) == 1 and last.number == proposal.number:
        parent = await history.commit(last.parents[0])
        if parent.author_line not in authors and parent.number != proposal.number:
            return [last]
    if len(own) > limits.COMMITS_PER_PICK and last.author_line in authors:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    change = await _change(repo, proposal, own)
    since_fork = await repo.commits([last.id], [change.old] if change.old != EMPTY_TREE else [])
    line = first_parents(by_id(since_fork), last.id)[-len(own) :]
    # What the base had before the merge is a neighbour's, even if this branch holds a copy.
    ids = [commit.id for commit in line[:-1]]
    line = line[ids.index(proposal.base_sha) + 1 :] if proposal.base_sha in ids else line
    copies = _last_sitting(_copies(line, own))
    if copies and await _matches(repo, change, copies):
        return copies
    await repo.trees(end for commit in line for end in commit.span)
    for start in reversed(range(len(line))):
        if await same_change(repo, change, net_span(line[start:])):
            return line[start:]
    # A squash of which a part had landed already. A rebase's last commit would look the same.
    alone = len(line) < 2 or line[-2].author_line not in authors or last.number == proposal.number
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


async def _claimed(history: History, proposal: Proposal) -> Found:
    """Look for commits that say they are the pull request, and believe only those that match."""
    repo, number = history.repo, proposal.number
    for branch in history.homes(proposal.base_branch):
        since = await history.since(branch, proposal.head)
        if not (claims := [commit for commit in since if _claims(commit, proposal)]):
            continue
        # The base that the forge recorded may be older than what the branch has merged since.
        own = await repo.commits([proposal.head], [proposal.base_sha, history.tips[branch]])
        if not own:
            return Ambiguous(tuple(claims), "other work", number)
        change = await _change(repo, proposal, own)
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


def _claims(commit: Commit, proposal: Proposal) -> bool:
    if commit.id == proposal.closing_commit:
        return True
    if str(proposal.number) not in commit.message:
        return False
    message, repository = commit.message, proposal.repository
    named = {*messages.landed_numbers(message, repository)}
    return proposal.number in named.union(messages.closed_numbers(message, repository))


def _claiming(line: Sequence[Commit], claims: Sequence[Commit]) -> Sequence[Commit]:
    """The end of a line in which every commit makes the claim, if that is more than one."""
    start = len(line)
    while start and line[start - 1] in claims:
        start -= 1
    return line[start:] if len(line) - start > 1 else []


async def _change(repo: Repo, proposal: Proposal, own: Sequence[Commit]) -> Span:
    return Span(await repo.fork_point(own) or EMPTY_TREE, proposal.head)


async def _matches(
    repo: Repo, change: Span, run: Sequence[Commit], *, wholly: bool = False
) -> bool:
    span = net_span(run)
    await repo.trees([*change, *span])
    if await same_change(repo, change, span):
        return True
    return not wholly and await completes(repo, change, span)
