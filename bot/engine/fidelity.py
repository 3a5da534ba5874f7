"""Whether a pull request to a release branch makes exactly the change that its sources made."""

import asyncio
import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot.concurrency import both
from bot.engine.exact import SHOWN_LINES, as_text, mismatch, shorten
from bot.engine.plan import in_landing_order, prefetch, recent_commits
from bot.engine.results import BaseRewritten, Differs, Fidelity, NotOnTrunk, Same, Unresolved
from bot.engine.target import Target
from bot.git import limits, messages
from bot.git.commit import EMPTY_TREE, Commit, Span
from bot.git.compare import is_in_place, places_on, shares_lines
from bot.git.diff import Patch, adds_markers, edits, patches, readable
from bot.git.errors import TooLarge
from bot.git.merge import merge
from bot.git.repo import Divergence, Repo, retry_on_corrupt_cache
from bot.history.branch import BranchHistory
from bot.history.changes import Change
from bot.history.landing import Ambiguous, PullRequestInfo
from bot.history.sources import (
    Landing,
    NoLanding,
    Project,
    Reverted,
    SourceFinder,
    with_their_reverts,
)
from bot.history.watch import Watch, paths_of

_COMPARED_LINES = 1000

Named = Sequence[PullRequestInfo | str]


@dataclass(frozen=True, kw_only=True)
class FidelityRequest:
    head: str
    title: str = ""
    base_branch: str
    project: Project
    sources: Named
    # These count as sources only if the pull request has some of their lines.
    mentioned: Named = ()
    # What it says that it reverts. If the trunk has reverted those too, that is its source.
    reverts: Named = ()
    # `Conflict.unmarked` of a draft, less the paths that someone has accepted.
    unmarked: Mapping[str, str | None] = field(default_factory=dict)
    # The commit of the base that it was last seen to start from.
    built_on: str | None = None


@dataclass(frozen=True)
class Checked:
    # None if it turns out to have no source.
    fidelity: Fidelity | None
    built_on: str | None = None
    watch: Watch = Watch()
    # The sources of which it has some lines.
    carries: tuple[str, ...] = ()
    # The reverts in spite of which it is kept.
    passed_over: tuple[Commit, ...] = ()
    # It cannot be merged into its base as that is now.
    has_conflict: bool = False


@retry_on_corrupt_cache
async def check_fidelity(repo: Repo, request: FidelityRequest) -> Checked:
    named = [*request.sources, *request.mentioned, *request.reverts]
    if len(named) > limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    head, base, project = request.head, request.base_branch, request.project
    pulls = [source for source in named if isinstance(source, PullRequestInfo)]
    tips = await repo.tips(base, project.trunk, *(each.base_branch for each in pulls))
    finder = SourceFinder(repo, project, tips)
    for name in (base, project.trunk):
        if name not in tips:
            return Checked(await finder.no_such_branch(name))
    target = Target(repo, tips[project.trunk], tips[base], project.repository, base)
    own, finder.recent = await both(
        repo.commits([head], [tips[base]], max_bytes=limits.PULL_COMMITS_BYTES),
        # A PR that is only mentioned may be years old.
        recent_commits(finder, target, () if request.mentioned else named),
    )
    fork = await repo.fork_point(own) if own else head
    old = request.built_on
    if old and old != fork and await _is_left_over(repo, old, head, tips[base]):
        return Checked(BaseRewritten(), old)
    await prefetch(finder, head, pulls)
    change = Span(fork or EMPTY_TREE, head)
    await edits(repo, [change], max_paths=limits.PULL_PATHS)
    found = await _find_sources(finder, request, change)
    if not found and (traced := await _traced(repo, request, change, await target.sides())):
        found = await _find_sources(finder, replace(request, sources=traced), change)
    if not found:
        return Checked(None)
    fidelity, watch = await _compare(finder, request, change, found), await finder.watch()
    altered = tuple(dict.fromkeys(each for c in own for each in messages.alterations(c.message)))
    if altered and isinstance(fidelity, Same | Differs):
        # The same lines among other neighbours have not been reviewed.
        difference = fidelity.difference if isinstance(fidelity, Differs) else ""
        fidelity = Differs(fidelity.sources, difference, altered)
    if isinstance(fidelity, NotOnTrunk):
        # A source that lands later will edit the same files.
        watch = Watch(paths=await paths_of(repo, [change]), tips=watch.tips)
    carries = [
        commit.id
        for landing in found
        if isinstance(landing, Landing) and await _has_lines_of(repo, landing.span, change)
        for commit in (*landing.commits, *(each.landing[-1] for each in landing.originals))
    ]
    has_conflict = await conflicts_with(repo, change, tips[base])
    return Checked(fidelity, fork, watch, tuple(carries), tuple(finder.passed_over), has_conflict)


async def conflicts_with(repo: Repo, change: Span, base: str) -> bool:
    return change.old != base and bool((await merge(repo, change, base)).conflicts)


async def _has_lines_of(repo: Repo, source: Span, change: Span) -> bool:
    return await asyncio.to_thread(shares_lines, *await patches(repo, [source, change]))


async def _is_left_over(repo: Repo, commit: str, head: str, base: str) -> bool:
    return not await repo.is_ancestor(commit, base) and await repo.is_ancestor(commit, head)


async def _traced(repo: Repo, request: FidelityRequest, change: Span, sides: Divergence) -> Named:
    """The sources of a pull request that names none."""
    history = await BranchHistory.read(repo, sides, request.project.repository)
    head = await repo.commit(change.new)
    pick = Change(replace(head, parents=(change.old,), message=request.title))
    origin = (await history.tracer.trace([pick], unmerged=[pick])).get(pick)
    return [source.id for source in origin.sources] if origin else []


async def _find_sources(
    finder: SourceFinder, request: FidelityRequest, change: Span
) -> list[Landing | NoLanding]:
    found: list[Landing | NoLanding] = []
    waiting = [*request.mentioned, *request.sources]
    while waiting:
        source = waiting.pop(0)
        landing = await finder.landing(source)
        is_optional = source in request.mentioned
        if not isinstance(landing, Landing):
            found += [] if is_optional else [landing]
        elif landing.branch == request.base_branch:
            # Its own base proves nothing. An earlier pick there may lead to the trunk.
            waiting += [] if is_optional else [each.id for each in landing.originals]
        elif not is_optional or await _has_lines_of(finder.repo, landing.span, change):
            checked = await finder.in_effect(landing, exact=isinstance(source, str))
            if isinstance(checked, Ambiguous):
                checked = await finder.in_effect(landing, exact=True)
            found.append(checked)
    for source in () if found else request.reverts:
        landing = await finder.landing(source)
        if isinstance(landing, Landing):
            found += [await finder.landing(sha) for sha in await finder.trunk_reverts(landing)]
    # A change that came back altered is not held against the pick of what came back.
    named = {commit for each in found if isinstance(each, Landing) for commit in each.parts}
    return [
        each
        for each in with_their_reverts(found)
        if not (isinstance(each, Reverted) and named.intersection(each.status.relands))
    ]


async def _compare(
    finder: SourceFinder, request: FidelityRequest, change: Span, found: list[Landing | NoLanding]
) -> Fidelity:
    repo = finder.repo
    if reverted := next((each for each in found if isinstance(each, Reverted)), None):
        return reverted
    landings = in_landing_order(finder, [each for each in found if isinstance(each, Landing)])
    made, *wanted = await patches(repo, [change, *(landing.span for landing in landings)])
    untouched = await _untouched(repo, request.head, request.unmarked)
    if unresolved := {*await asyncio.to_thread(adds_markers, made, wanted), *untouched}:
        return Unresolved(tuple(sorted(map(readable, unresolved))))
    for each in found:
        if not isinstance(each, Landing | Reverted):
            return NotOnTrunk(each)
    if len(landings) > 1:
        landings = await _not_yet_there(finder, landings, change.old)
        wanted = await patches(repo, [landing.span for landing in landings])
    picked = tuple(source for landing in landings for source in landing.sources)
    difference = shorten(await _difference(repo, landings, change, made, wanted))
    if not difference and (wrong := await mismatch(repo, change, [e.span for e in landings])):
        difference = wrong.difference
    if difference and _differs_by_id(made, wanted):
        # Ids can show that two edits are the same, but not that they differ.
        raise TooLarge("changed lines in one file or change", limits.PATCH_LINES)
    return Differs(picked, difference) if difference else Same(picked)


def _differs_by_id(made: Patch, wanted: Sequence[Patch]) -> bool:
    ours, theirs = (
        {(path, file) for patch in side for path, file in patch.items() if file.is_too_large}
        for side in ([made], wanted)
    )
    return ours != theirs


async def _not_yet_there(
    finder: SourceFinder, landings: Sequence[Landing], onto: str
) -> list[Landing]:
    """A pick leaves out the prerequisites that its base has."""
    target = Target(finder.repo, finder.tips[finder.project.trunk], onto, finder.project.repository)
    parts, _ = await target.select(landings)
    return [part.landing for part in parts] or list(landings)


async def _untouched(repo: Repo, head: str, unmarked: Mapping[str, str | None]) -> list[str]:
    if not unmarked:
        return []
    (listed,) = await edits(repo, [Span(EMPTY_TREE, head)])
    ids = {readable(path): edit.new.id for path, edit in listed.items()}
    return [path for path, blob in unmarked.items() if ids.get(path) == blob]


async def _difference(
    repo: Repo, landings: Sequence[Landing], change: Span, made: Patch, wanted: Sequence[Patch]
) -> list[str]:
    """Pick again, and compare the trees. Only where that conflicts, compare the edited lines."""
    expected, contested = await _replay(repo, landings, change.old)
    spans = [landing.span for landing in landings]
    if not contested and (wrong := await mismatch(repo, Span(change.old, expected), spans)):
        # A merge such as `merge=union` can add lines of its own, so it is no measure there.
        contested = [path for path in made if readable(path) in wrong.extra]
    (drift,) = await edits(repo, [Span(expected, change.new)])
    uncontested = drift.keys() - contested
    rows: list[str] = []
    if uncontested:
        (extra,) = await patches(repo, [Span(expected, change.new)], uncontested)
        for path, file in extra.items():
            rows += [f"--- {path} (as picked)", f"+++ {path} (here)", *as_text(file.lines)]
    if not contested:
        return rows
    bases = [landing.span.old for landing in landings]
    if len(landings) > 1:
        # Later sources may rewrite what earlier ones added, so take their sum.
        total, clashes = await _replay(repo, landings, bases[0])
        if not clashes:
            bases, wanted = bases[:1], await patches(repo, [Span(bases[0], total)])
    places = [await places_on(repo, change.old, *each) for each in zip(bases, wanted, strict=True)]
    for path in sorted(contested):
        theirs = [line for patch in wanted if path in patch for line in patch[path].lines]
        ours = list(made[path].lines) if path in made else []
        heading = [f"--- {path} (the source's edits)", f"+++ {path} (the edits here)"]
        # With no edit on either side, the source's edit is under another name, and is missing.
        if theirs != ours or not ours:
            left, right = (as_text(lines[:_COMPARED_LINES]) for lines in (theirs, ours))
            # It is quadratic, and only the first lines are shown.
            shown = len(rows) < SHOWN_LINES
            compared = difflib.unified_diff(left, right, n=1, lineterm="") if shown else ()
            rows += [*heading, *(await asyncio.to_thread(list, compared))[2:]]
        elif not is_in_place(made[path].hunks, [r for each in places for r in each.get(path, ())]):
            rows += [*heading, "@@ the same lines, in another place @@", *as_text(ours)]
    return rows


async def _replay(
    repo: Repo, landings: Sequence[Landing], onto: str
) -> tuple[str, Collection[str]]:
    contested: set[str] = set()
    for landing in landings:
        merged = await merge(repo, landing.span, onto)
        onto = merged.tree
        contested.update(merged.conflicts)
    return onto, contested
