"""Whether a pull request to a release branch makes exactly the change that its sources made."""

import difflib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from bot.concurrency import both
from bot.engine.plan import in_landing_order, prefetch
from bot.git import limits
from bot.git.commit import EMPTY_TREE, Span, by_id
from bot.git.compare import is_in_place, line_counts, places_on
from bot.git.diff import MARKER, Patch, edits, patches, readable
from bot.git.errors import TooLarge
from bot.git.merge import merge
from bot.git.repo import Repo, retry_on_corrupt_cache
from bot.history.landing import Branches, locate
from bot.history.results import (
    Differs,
    Fidelity,
    Landing,
    NotOnTrunk,
    PullRequestInfo,
    Reverted,
    Same,
    Unresolved,
)

_SHOWN_LINES = 60
_SHOWN_WIDTH = 200
_COMPARED_LINES = 2000


@retry_on_corrupt_cache
async def check_fidelity(
    repo: Repo,
    head: str,
    base_branch: str,
    trunk: str,
    sources: Sequence[PullRequestInfo | str],
    unmarked: Mapping[str, str | None] | None = None,
    is_release_branch: Callable[[str], bool] = lambda name: False,
) -> Fidelity:
    """`unmarked` is `Conflict.unmarked` of a draft, less the paths that someone has accepted."""
    if len(sources) > limits.COMMITS_PER_PICK:
        raise TooLarge("commits in one pick", limits.COMMITS_PER_PICK)
    pulls = [source for source in sources if isinstance(source, PullRequestInfo)]
    tips = await repo.tips(base_branch, trunk, *(each.base_branch for each in pulls))
    # A commit of the base itself is no source: the pull request would be compared with itself.
    history = Branches(repo, trunk, lambda n: n != base_branch and is_release_branch(n), tips)
    for name in (base_branch, trunk):
        if name not in tips:
            return await history.no_such_branch(name)
    fork, target = await both(
        repo.merge_base(head, tips[base_branch]),
        repo.divergence(tips[trunk], tips[base_branch], base_branch),
    )
    history.recent = by_id(target.trunk_only)
    await prefetch(history, head, pulls)
    repository = pulls[0].repository if pulls else None
    found = [await locate(history, source, repository) for source in sources]
    if reverted := next((each for each in found if isinstance(each, Reverted)), None):
        return reverted

    landings = in_landing_order(history, [each for each in found if isinstance(each, Landing)])
    change = Span(fork or EMPTY_TREE, head)
    made, *wanted = await patches(repo, [change, *(landing.span for landing in landings)])
    if unresolved := {*_marked(made, wanted), *await _untouched(repo, head, unmarked or {})}:
        return Unresolved(tuple(sorted(map(readable, unresolved))))
    for each in found:
        if not isinstance(each, Landing | Reverted):
            return NotOnTrunk(each)
    picked = tuple(source for landing in landings for source in landing.sources)
    difference = await _difference(repo, landings, change, made, wanted)
    return Differs(picked, _shorten(difference)) if difference else Same(picked)


def _marked(made: Patch, wanted: Sequence[Patch]) -> list[str]:
    """Paths that gain conflict markers, other than those that the sources add as content."""
    allowed = sum(map(line_counts, wanted), Counter[bytes]())
    return [
        path
        for path, file in made.items()
        if any(
            line.startswith(b"+") and MARKER.match(line[1:]) and line not in allowed
            for line in file.lines
        )
    ]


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
    (drift,) = await edits(repo, [Span(expected, change.new)])
    uncontested = drift.keys() - contested
    rows: list[str] = []
    if uncontested:
        (extra,) = await patches(repo, [Span(expected, change.new)], uncontested)
        for path, file in extra.items():
            rows += [f"--- {path} (as picked)", f"+++ {path} (here)", *_text(file.lines)]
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
            left, right = (_text(lines[:_COMPARED_LINES]) for lines in (theirs, ours))
            rows += [*heading, *list(difflib.unified_diff(left, right, n=1, lineterm=""))[2:]]
        elif not is_in_place(made[path].hunks, [r for each in places for r in each.get(path, ())]):
            rows += [*heading, "@@ the same lines, in another place @@", *_text(ours)]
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


def _text(lines: Sequence[bytes]) -> list[str]:
    return [line.decode(errors="replace").replace("\r", "␍") for line in lines]


def _shorten(rows: Sequence[str]) -> str:
    shown = [readable(row)[:_SHOWN_WIDTH] for row in rows[:_SHOWN_LINES]]
    if len(rows) > _SHOWN_LINES:
        shown.append(f"… and {len(rows) - _SHOWN_LINES:,} more lines")
    return "\n".join(shown)
