"""Which of the changes that no revert names are worth following. Most plainly stand."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.concurrency import paced
from bot.git.compare import telling
from bot.git.diff import Edit, Edits, Entry, file_patches, files, lines_of, opposite
from bot.history.following import Made, follow
from bot.history.stretch import Stretch

# For so few changes, comparing each with the tip costs less than reading the commits between.
_FEW = 250


async def perhaps_undone(stretch: Stretch, changes: Sequence[Made]) -> list[Made]:
    now = await files(stretch.repo, stretch.tip.id, {p for made in changes for p in made.edits})
    changes = [made for made in changes if any(e.new != now[p] for p, e in made.edits.items())]
    if is_few := len(changes) <= _FEW:
        changes = await _not_plainly_there(stretch, changes, now)
    if not changes:
        return []
    await stretch.read_edits(min(stretch.position(made.change) for made in changes))
    found = {made.change for made in await _rolled_back(stretch, changes)}
    # Without words, all of its files must be undone. So try the one that is edited least.
    quietest, compared = {}, []
    async for made in paced(changes):
        position = stretch.position(made.change)
        count, path = min((len(stretch.later(path, position)), path) for path in made.edits)
        # Its own pull request may have taken it back before the merge.
        if made.change not in found and (count or stretch.is_brought(made.change.commit)):
            quietest[made.change] = made._replace(edits={path: made.edits[path]})
            # After two edits, that file's part may have gone and come back alone.
            compared.append(made if count > 1 else quietest[made.change])
    if not is_few:
        batches = (compared[start : start + _FEW] for start in range(0, len(compared), _FEW))
        compared = [m for batch in batches for m in await _not_plainly_there(stretch, batch, now)]
    stories = await follow(stretch, [quietest[made.change] for made in compared])
    found |= {story.made.change for story in stories if story.reverts}
    return [made for made in changes if made.change in found]


async def _not_plainly_there(
    stretch: Stretch, changes: Sequence[Made], now: Mapping[str, Entry]
) -> list[Made]:
    """By the tip's files alone."""
    drifts = [
        {path: Edit(e.new, now[path]) for path, e in made.edits.items() if e.new != now[path]}
        for made in changes
    ]
    pairs = [(made, drift) for made, drift in zip(changes, drifts, strict=True) if drift]
    wanted = (edit for made, drift in pairs for edit in (*made.edits.values(), *drift.values()))
    diffs = await file_patches(stretch.repo, wanted)
    gone = []
    async for made, drift in paced(pairs):
        kept, is_any_undone = 0, False
        async for file in paced(made.files(diffs)):
            path = file.path
            if path in drift:
                name = path if now[path].exists else ""
                await file.follow(name, now[path], diffs[drift[path]], stretch.tip, merged_in=False)
                # Its lines cannot tell, but those of the commits between may.
                is_any_undone |= diffs[drift[path]].is_too_large
            for place in file.places:
                size = len(place.hunk.added) + len(place.hunk.removed)
                # Lines that were removed, put back and then edited leave no trace at the tip.
                is_sure = bool(place.hunk.added) or path not in drift
                kept += size * is_sure if place.is_applied else -size
                is_any_undone |= bool(place.undone_by) and now[path].exists
        if kept <= 0 or is_any_undone or any(diffs[e].is_too_large for e in drift.values()):
            gone.append(made)
    return gone


async def _rolled_back(stretch: Stretch, changes: Sequence[Made]) -> list[Made]:
    """Those of which a later commit that speaks of undoing takes back most lines."""
    pairs: list[tuple[Made, Edits]] = []
    async for made in paced(changes):
        undoers: dict[int, Edits] = defaultdict(dict)
        for path in made.edits:
            later = stretch.later(path, stretch.position(made.change))
            for index in stretch.undoing.intersection(later):
                undoers[index][path] = stretch.edits_at(index)[path]
        pairs += [(made, undoing) for undoing in undoers.values()]
    # The files that both edit rule out most, so the change's others are fetched only after those.
    for is_whole in (False, True):
        owns = [m.edits if is_whole else {p: m.edits[p] for p in undoing} for m, undoing in pairs]
        wanted = (*owns, *(undoing for _, undoing in pairs))
        diffs = await file_patches(stretch.repo, (e for each in wanted for e in each.values()))
        kept = []
        async for own, (made, undoing) in paced(zip(owns, pairs, strict=True)):
            lines = telling(lines_of(own, diffs))
            if (lines & opposite(lines_of(undoing, diffs))).total() * 2 > lines.total():
                kept.append((made, undoing))
        pairs = kept
    return [made for made, _ in pairs]
