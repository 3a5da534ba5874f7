"""From a request to a plan: all the reading that one target needs."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from bot.concurrency import both
from bot.engine.apply import Signing, apply
from bot.git import limits
from bot.git.commit import Commit, by_id
from bot.git.errors import TooLarge, UnknownObject
from bot.git.repo import Repo, retry_on_corrupt_cache
from bot.history.landing import Branches, locate, open_change, own_commits
from bot.history.results import Landing, NoLanding, PickRequest, Plan, PullRequestInfo


@retry_on_corrupt_cache
async def plan_pick(repo: Repo, request: PickRequest) -> Plan:
    """Nothing is pushed. Give a `Clean` plan's head to `create_branch` on the same `repo`."""
    if len(request.with_) >= limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    pulls = [each for each in (request.source, *request.with_) if isinstance(each, PullRequestInfo)]
    tips, own = await both(
        repo.tips(request.onto, request.trunk, *(each.base_branch for each in pulls)),
        _own_commits(repo, request),
    )
    history = Branches(repo, request.trunk, request.is_release_branch, tips)
    for name in (request.onto, request.trunk):
        if name not in tips:
            return await history.no_such_branch(name)
    onto = tips[request.onto]
    _, target = await both(
        prefetch(history, onto, pulls), repo.divergence(tips[request.trunk], onto, request.onto)
    )
    history.recent = by_id(target.trunk_only)

    source = await _locate_source(history, request, own)
    if not isinstance(source, Landing):
        return source
    landings = []
    for other in request.with_:
        found = await locate(history, other, request.source.repository)
        if not isinstance(found, Landing):
            return found
        landings.append(found)
    if request.unmerged:
        landings = [*in_landing_order(history, landings), source]
    else:
        landings = in_landing_order(history, [source, *landings])

    inherited = [
        landing
        for landing in landings
        if (sha := landing.commits[-1].id) not in history.recent
        and await repo.is_ancestor(sha, onto)
    ]
    if source.branch != request.trunk and source.branch in history.tips:
        # Prerequisites come from where the source is. What the target has of its own is as before.
        elsewhere = await history.since(source.branch, onto)
        target = replace(target, trunk=history.tips[source.branch], trunk_only=elsewhere)
    signing = Signing(request.committer, request.sign_off, request.when)
    return await apply(repo, landings, target, signing, inherited=inherited, draft=request.draft)


async def prefetch(history: Branches, onto: str, pulls: Iterable[PullRequestInfo]) -> None:
    """Ask early, and in one request, for the trees that nearly every pick turns out to need."""
    merged = (each.merge_commit for each in pulls if each.merge_commit)
    with suppress(UnknownObject):
        await history.repo.trees([*merged, history.tips[history.trunk], onto], depth=2)


def in_landing_order(history: Branches, landings: Sequence[Landing]) -> list[Landing]:
    """Each commit once, though it be named both by its id and by its pull request."""
    position = {sha: index for index, sha in enumerate(history.recent)}
    kept: list[Landing] = []
    for landing in sorted(landings, key=lambda each: -len(each.commits)):
        if not any(landing.commits[-1] in other.commits for other in kept):
            kept.append(landing)
    if all(landing.commits[-1].id in position for landing in kept):
        return sorted(kept, key=lambda each: position[each.commits[-1].id])
    return sorted(
        kept,
        key=lambda each: (each.commits[-1].committed_at, position.get(each.commits[-1].id, -1)),
    )


async def _own_commits(repo: Repo, request: PickRequest) -> list[Commit]:
    return [] if request.commit or request.unmerged else await own_commits(repo, request.source)


async def _locate_source(
    history: Branches, request: PickRequest, own: Sequence[Commit]
) -> Landing | NoLanding:
    pull = request.source
    if request.commit:
        found = await locate(history, request.commit, pull.repository)
        if not isinstance(found, Landing):
            return found
        through = found.number if found.number != pull.number else None
        return replace(found, number=pull.number, through=through)
    if request.unmerged:
        return await open_change(history, pull)
    return await locate(history, pull, pull.repository, own)
