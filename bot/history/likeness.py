"""The source of a pick that claims none: by its lines, or by words that its lines confirm."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Literal

from bot.concurrency import paced
from bot.git.compare import has_words, patch_id, same_change
from bot.git.diff import Patch, edits
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, look_alikes, patches_of, repeats
from bot.history.index import ChangeIndex
from bot.history.references import picked_commits

Match = tuple[list[Change], Literal["patch", "title", "number"]]

# The share of changed lines that confirms a title, and a mere mention.
_SIMILAR, _CONTAINED = 0.5, 0.8
_MOST_SQUASHED = 10
_SPACES = string.whitespace.encode()
# What GitHub's editor proposes.
_DEFAULT_TITLE = re.compile(r"Update \S+", re.IGNORECASE)


async def by_likeness(
    repo: Repo, index: ChangeIndex, picks: Sequence[Change], sources: Sequence[Change]
) -> dict[Change, Match]:
    """Lines alone are compared with those of the `sources`. Words can lead to any in the index."""
    asked, alike = picks, set(await look_alikes(repo, picks, sources))
    titled = {source for pick in picks for source in index.titled(pick.title)}
    named = cache(index.mentioned_by)
    picks = [p async for p in paced(picks) if p in alike or index.titled(p.title) or named(p)]
    alike = alike.intersection(sources) | titled
    diffs = await patches_of(repo, [*picks, *alike])
    twins = defaultdict(list)
    async for source in paced(index.in_order(alike)):
        if diffs[source]:
            twins[patch_id(diffs[source])].append(source)
    found: dict[Change, Match] = {}
    async for pick in paced(picks):
        same = [s for s in twins.get(patch_id(diffs[pick]), []) if s is not pick]
        if same and (twin := await _twin(repo, pick, _likeliest_first(pick, same))):
            found[pick] = [twin], "patch"
    found |= await _as_sums(repo, [pick for pick in asked if pick not in found], sources)
    mentions = {pick: named(pick) async for pick in paced(picks) if pick not in found}
    diffs |= await patches_of(repo, (c for each in mentions.values() for c in each))
    async for pick, mentioned in paced(mentions.items()):
        if match := _by_words(index, pick, mentioned, diffs):
            found[pick] = match
    return found


async def _twin(repo: Repo, pick: Change, same: Sequence[Change]) -> Change | None:
    """Two changes can have the same lines in different places, even under one title."""
    titled = same[0] if same[0].title == pick.title else None
    # A merge repeats the commit that it brought.
    if not titled or any(each.landing[-1].id != titled.landing[-1].id for each in same):
        for source in same:
            if await same_change(repo, source.span, pick.span):
                return source
    return titled


async def _as_sums(
    repo: Repo, picks: Sequence[Change], sources: Sequence[Change]
) -> dict[Change, Match]:
    """A pick may squash the commits of a pull request that was rebased."""
    follows = [
        (first, second)
        async for first, second in paced(pairwise(sources) if picks else ())
        if second.commit.parents == (first.id,)
        and not (first.merge or first.commit.is_merge)
        and first.number == second.number
        and first.commit.author == second.commit.author
    ]
    involved = [*picks, *{change: None for pair in follows for change in pair}] if follows else []
    paths = dict(zip(involved, await edits(repo, [c.span for c in involved]), strict=True))
    wanted = {frozenset(paths[pick]) for pick in picks if follows}
    sums: dict[Change, list[Change]] = {}
    after = dict(follows)
    async for first in paced(after):
        run = [first]
        while run[-1] in after and len(run) < _MOST_SQUASHED:
            run = [*run, after[run[-1]]]
            if frozenset(path for change in run for path in paths[change]) in wanted:
                sums[Change(run[-1].commit, start=first.span.old)] = run
    found = await repeats(repo, picks, list(sums)) if sums else {}
    return {pick: (sums[same[-1]], "patch") for pick, same in found.items() if same}


def _by_words(
    index: ChangeIndex, pick: Change, mentioned: Sequence[Change], diffs: Mapping[Change, Patch]
) -> Match | None:
    """Titles repeat and numbers are cited in passing, so the diff has to confirm them."""
    titled = [source for source in index.titled(pick.title) if source is not pick]
    numbered = index.numbered(references.numbers(pick.commit.subject, index.repository))
    lines = _without_spaces(diffs[pick]) if titled or mentioned else Counter()
    is_revert = references.says_revert(pick.commit.message)
    similar: dict[Change, float] = {}
    contained = []
    for source in index.in_order([*titled, *mentioned]):
        # The trunk may have moved the code to another file.
        has_file = bool(diffs[source].keys() & diffs[pick].keys())
        is_alike = references.says_revert(source.commit.message) == is_revert
        if not is_alike or not (has_file or source in titled):
            continue
        theirs = _without_spaces(diffs[source])
        # Blank lines and brackets are in any change, so alone they confirm nothing.
        common = lines & theirs
        shared = common.total() if any(map(has_words, common)) else 0
        if has_file and shared >= _CONTAINED * theirs.total():
            contained.append(source)
        if source in titled:
            is_sole = len(titled) == 1 or source in numbered
            is_similar = shared > _SIMILAR * min(lines.total(), theirs.total())
            is_similar |= has_file and is_sole and _title_suffices(pick, source)
        else:
            # A few lines taken from a large change are no pick of it.
            is_similar = source in numbered and shared > _SIMILAR * theirs.total()
        if is_similar:
            similar[source] = shared / max((lines | theirs).total(), 1)
    if not similar:
        return (contained, "number") if contained else None
    closest = max(similar.values())
    best = _likeliest_first(pick, [source for source in similar if similar[source] == closest])[0]
    others = [source for source in contained if source not in titled]
    return [best, *others], "title" if best in titled else "number"


def _without_spaces(patch: Patch) -> Counter[bytes]:
    return Counter(line.translate(None, _SPACES) for file in patch.values() for line in file.lines)


def _likeliest_first(pick: Change, sources: Sequence[Change]) -> list[Change]:
    """Of a change that landed more than once, the last landing before the pick."""
    later = [s for s in sources if s.commit.committed_at > pick.commit.committed_at]
    return sorted(
        [*(s for s in reversed(sources) if s not in later), *later],
        key=lambda s: (
            s in later,
            bool(picked_commits(s.commit.message)),
            s.title != pick.title,
            s.commit.is_merge,
        ),
    )


def _title_suffices(pick: Change, source: Change) -> bool:
    """Resolving a conflict can leave no line as it was."""
    if pick.is_release_only or _DEFAULT_TITLE.fullmatch(pick.title):
        return False
    return source.commit.committed_at <= pick.commit.committed_at
