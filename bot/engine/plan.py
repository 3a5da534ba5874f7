"""From a request to a plan: all the reading that one target needs."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from bot.concurrency import both, meanwhile
from bot.engine.apply import apply
from bot.engine.commits import Signing
from bot.engine.results import Clean, PickRequest, Plan
from bot.engine.solutions import fetch_ahead
from bot.engine.target import Target
from bot.git import limits
from bot.git.commit import Commit, by_id
from bot.git.errors import TooLarge, UnknownObject
from bot.git.merge import merge
from bot.git.repo import Repo, retry_on_corrupt_cache
from bot.history.branch import Present
from bot.history.landing import PullRequestInfo, own_commits
from bot.history.sources import Landing, NoLanding, Reverted, SourceFinder, with_their_reverts


@retry_on_corrupt_cache
async def plan_pick(repo: Repo, request: PickRequest) -> Plan:
    """Nothing is pushed. Give a `Clean` plan's head to `create_branch` on the same `repo`."""
    if len(request.with_) >= limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    trunk = request.project.trunk
    pulls = [each for each in (request.source, *request.with_) if isinstance(each, PullRequestInfo)]
    tips, _ = await both(
        repo.tips(request.onto, trunk, *(each.base_branch for each in pulls)),
        repo.workspace.start(),
    )
    finder = SourceFinder(repo, request.project, tips)
    for name in (request.onto, trunk):
        if name not in tips:
            return await finder.no_such_branch(name)
    onto = tips[request.onto]
    target = Target(repo, tips[trunk], onto, request.project.repository, request.onto)
    named = (request.source, *request.with_)
    (_, own), finder.recent = await both(
        both(prefetch(finder, onto, pulls), own_commits(repo, request.source)),
        recent_commits(finder, target, [*named, *filter(None, [request.commit])]),
    )

    landings = []
    for found in with_their_reverts([await _find(finder, request, s, own, target) for s in named]):
        if isinstance(found, Reverted):
            there = await target.presence(found.landing)
            return replace(found, is_on_target=isinstance(there, Present) and not there.never_had)
        if not isinstance(found, Landing):
            return found
        landings.append(found)
    first = landings[0]
    if request.unmerged:
        landings = [*in_landing_order(finder, landings[1:]), first]
    else:
        landings = in_landing_order(finder, landings)

    may_search = request.solve and not (request.adapt or request.reuse or request.without)
    async with meanwhile(fetch_ahead(target, first)) if may_search else nullcontext():
        plan = await apply(
            target,
            landings,
            Signing(request.committer, request.sign_off, request.when),
            upstream=finder.tips.get(first.branch),
            pending=() if request.draft else request.pending,
            source=first,
            choices=request,
            project=request.project,
        )
    if isinstance(plan, Clean):
        return replace(plan, watch=await finder.watch(), passed_over=tuple(finder.passed_over))
    return plan


async def prefetch(finder: SourceFinder, onto: str, pulls: Iterable[PullRequestInfo]) -> None:
    """Ask early, and in one request, for the trees that nearly every pick turns out to need."""
    merged = (each.merge_commit for each in pulls if each.merge_commit)
    with suppress(UnknownObject):
        await finder.repo.trees([*merged, finder.tips[finder.project.trunk], onto], depth=2)


async def recent_commits(
    finder: SourceFinder, target: Target, named: Sequence[PullRequestInfo | str]
) -> dict[str, Commit]:
    """The trunk's commits since the cut. For one merged PR, those since its merge are enough."""
    match named:
        case [PullRequestInfo(merge_commit=str(merged), base_branch=finder.project.trunk)]:
            return by_id(await finder.repo.since(merged, target.trunk))
    return by_id((await target.sides()).trunk_only)


def in_landing_order(finder: SourceFinder, landings: Sequence[Landing]) -> list[Landing]:
    """Each change once, though it be named by its id, by its pull request and by a pick of it."""
    position = {sha: index for index, sha in enumerate(finder.recent)}
    kept: list[Landing] = []
    seen: set[str] = set()
    for landing in sorted(landings, key=lambda each: (not each.originals, -len(each.parts))):
        if landing.commits[-1].id not in seen:
            kept.append(landing)
            seen.update(by_id(landing.parts), *(by_id(c.landing) for c in landing.originals))
    if all(landing.commits[-1].id in position for landing in kept):
        return sorted(kept, key=lambda each: position[each.commits[-1].id])
    return sorted(
        kept,
        key=lambda each: (each.commits[-1].committed_at, position.get(each.commits[-1].id, -1)),
    )


async def _find(
    finder: SourceFinder,
    request: PickRequest,
    source: PullRequestInfo | str,
    own: Sequence[Commit],
    target: Target,
) -> Landing | NoLanding:
    is_own = source is request.source
    pull = source if is_own and not isinstance(source, str) else None
    if pull and request.unmerged:
        return await finder.unmerged(pull)
    found = await (
        finder.landed_as(pull, request.commit)
        if pull and request.commit
        else finder.landing(source, own if is_own else None)
    )
    if not isinstance(found, Landing):
        return found
    exact = isinstance(source, str) or (is_own and bool(request.commit))
    # The merge is needed next, and so the two fetch their blobs at the same time.
    checked, _ = await both(
        finder.in_effect(found, exact=exact), merge(finder.repo, found.span, target.tip)
    )
    # The target may have the first landing of a change that has landed twice.
    is_reland = isinstance(checked, Landing) and checked != found
    return found if is_reland and isinstance(await target.presence(found), Present) else checked
