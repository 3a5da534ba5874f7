"""Which of the changes that no revert names are worth following. Most plainly stand."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.concurrency import paced
from bot.git.compare import telling
from bot.git.diff import Edit, Edits, FilePatch, file_patches, lines_of, opposite
from bot.git.trees import Entry, files
from bot.history.changes import Change
from bot.history.following import Made, follow
from bot.history.places import could_undo
from bot.history.stretch import Stretch

# For so few changes, comparing each with the tip costs less than reading the commits between.
_FEW = 250
_EDITS_AT_ONCE = 1000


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
    standing = await _standing(stretch, [quietest[made.change] for made in compared])
    compared = [made for made in compared if made.change not in standing]
    if not is_few:
        batches = (compared[start : start + _FEW] for start in range(0, len(compared), _FEW))
        compared = [m for batch in batches for m in await _not_plainly_there(stretch, batch, now)]
    stories = await follow(stretch, [quietest[made.change] for made in compared])
    undone = {story.made.change for story in stories if story.reverts}
    # That file is often a note, which each release clears away.
    found |= undone - await _standing(stretch, [made for made in changes if made.change in undone])
    return [made for made in changes if made.change in found]


async def _standing(stretch: Stretch, changes: Sequence[Made]) -> set[Change]:
    """Those with an edit for whose undoing no later commits have the lines.

    Unlike `follow`, it looks at each later edit only once, however many changes precede that.
    """
    by_path: dict[str, dict[int, list[tuple[Change, Edit]]]] = defaultdict(dict)
    async for made in paced(changes if changes[1:] else ()):
        position = stretch.position(made.change)
        landed = stretch.edits_at(position) if position >= 0 else {}
        for path, edit in made.edits.items():
            # Otherwise the file was edited again before the change was merged.
            if path in landed and landed[path].new == edit.new:
                by_path[path].setdefault(position, []).append((made.change, edit))
    found: set[Change] = set()
    batch: dict[str, list[int]] = {}
    wanted: list[Edit] = []
    async for number, (path, own) in paced(enumerate(by_path.items(), 1)):
        batch[path] = stretch.later(path, min(own) - 1)
        wanted += [stretch.edits_at(position)[path] for position in batch[path][1:]]
        wanted += [edit for each in own.values() for _, edit in each]
        if len(wanted) >= _EDITS_AT_ONCE or number == len(by_path):
            diffs = await file_patches(stretch.repo, wanted)
            for each, positions in batch.items():
                found |= await _standing_in(stretch, each, positions, by_path[each], diffs)
            batch, wanted = {}, []
    return found


async def _standing_in(
    stretch: Stretch,
    path: str,
    positions: Sequence[int],
    changes: Mapping[int, Sequence[tuple[Change, Edit]]],
    diffs: Mapping[Edit, FilePatch],
) -> set[Change]:
    found: set[Change] = set()
    versions: set[Entry] = set()
    added: set[bytes] = set()
    removed: set[bytes] = set()
    async for position in paced(reversed(positions)):
        for change, own in changes.get(position, ()):
            if own.old not in versions and not could_undo(diffs[own], added, removed):
                found.add(change)
        edit, commit = stretch.edits_at(position)[path], stretch.steps[position].commit
        hunks = diffs[edit].hunks if edit in diffs and edit.new.exists else ()
        # The file may go on under another name, and a merged branch may have undone it on its way.
        if not hunks or stretch.is_branch_merge(commit):
            break
        versions.add(edit.new)
        for hunk in hunks:
            added.update(hunk.added)
            removed.update(hunk.removed)
    return found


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
