"""Has a change been undone on a branch, and has it landed again? Is a commit a revert?"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bot.concurrency import paced
from bot.git.commit import Commit
from bot.git.compare import telling
from bot.git.diff import Patch, line_counts, net_lines, opposite, patches, with_renames
from bot.git.repo import Repo
from bot.git.trees import files
from bot.history import references
from bot.history.changes import Change, is_document, is_release_notes, repeats
from bot.history.following import Made, Story, follow, is_moved
from bot.history.places import FollowedFile
from bot.history.stretch import Stretch
from bot.history.suspects import perhaps_undone

# How much of a revert may differ from the inverse of what it reverts.
_CONFLICT_SHARE = 0.1
# How many of a file's earlier edits, and of the commits that each merged, a commit may undo.
_LOOK_BACK, _LOOK_INTO = 20, 250
# A cleanup removes more lines than this, or text from so many other documents.
_CLEANUP_LINES, _CLEANUP_DOCUMENTS = 50, 3


@dataclass(frozen=True)
class RevertStatus:
    # The commits that last undid it, and those that then brought it back.
    reverts: tuple[Commit, ...] = ()
    relands: tuple[Commit, ...] = ()
    # It came back as it was.
    is_restored: bool = False
    # The reverts do nothing else, so a branch can pick them.
    is_plain: bool = False
    # They call themselves reverts.
    says_revert: bool = False
    # It went without words among much else, as when a branch drops what it has outgrown.
    is_cleanup: bool = False
    # Nothing of it was left by the reverts.
    is_whole: bool = False
    # The merge that brought its commit left its lines out, as `git merge -s ours` does.
    is_left_out: bool = False
    # Those that undid it before it last came back, and those that brought it back before that.
    earlier_reverts: tuple[Commit, ...] = ()
    earlier_relands: tuple[Commit, ...] = ()
    # Files in which a part of it is gone, though it is in effect. Only a thorough look gives them.
    lost: tuple[str, ...] = ()
    # If all of it is gone like that, as when its file was deleted, a commit that took some.
    deleted_by: Commit | None = None

    @property
    def in_effect(self) -> bool:
        return not self.reverts or bool(self.relands)

    @property
    def is_intact(self) -> bool:
        """In effect as it first landed."""
        return not self.reverts or self.is_restored


class Timeline:
    """A stretch of one branch's history, up to its tip. It is read at the first question."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], repository: str | None) -> None:
        self._repo, self._commits, self.repository = repo, commits, repository
        self._stretch: Stretch | None = None

    async def status(self, change: Change, *, thorough: bool = False) -> RevertStatus:
        return (await self.statuses([change], thorough=thorough))[change]

    async def statuses(
        self, changes: Sequence[Change], *, thorough: bool = False
    ) -> dict[Change, RevertStatus]:
        """The changes are the branch's, of this stretch or older.

        Unless `thorough`, a revert without words is passed over once the change is back.
        """
        if not (changes and self._commits):
            return dict.fromkeys(changes, RevertStatus())
        return await _statuses(await self.stretch(), changes, thorough=thorough)

    async def named(self, changes: Iterable[Change]) -> list[Change]:
        """Those that a later commit says it reverts, or lands again."""
        if not self._commits:
            return []
        stretch = await self.stretch()
        return [change async for change in paced(changes) if stretch.is_named(change)]

    async def new_paths(self, changes: Sequence[Change]) -> set[str]:
        """The names to which the files of these changes have been moved since."""
        if not (changes and self._commits):
            return set()
        stretch = await self.stretch()
        changed = await stretch.edits_of([change.span for change in changes])
        now = await files(self._repo, stretch.tip.id, {path for each in changed for path in each})
        gone = [
            (path, stretch.position(change))
            for change, each in zip(changes, changed, strict=True)
            for path, edit in each.items()
            if edit.new.exists and not now[path].exists
        ]
        if gone:
            await stretch.read_edits(min(position for _, position in gone))
        return set(await stretch.versions(gone))

    async def is_revert(self, change: Change) -> bool:
        """Whether it takes an earlier change away, in words or none. To land one again is not."""
        if references.says_revert(change.commit.message):
            return True
        if not self._commits or (position := (await self.stretch()).position(change)) < 0:
            return False
        stretch = await (await self.stretch()).until(position)
        (changed,) = await stretch.edits_of([change.span])
        near = {at for path in changed for at in stretch.earlier(path, position)[-_LOOK_BACK:]}
        earlier = [
            Change(each)
            for on_line, brought in (stretch.runs[at] for at in sorted(near, reverse=True))
            for each in (on_line, *brought[-_LOOK_INTO:])
        ]
        paths = await stretch.edits_of([each.span for each in earlier])
        within = [c for c, own in zip(earlier, paths, strict=True) if own.keys() <= changed.keys()]
        for other, status in (await _statuses(stretch, within)).items():
            if stretch.tip in status.reverts and (status.is_plain or status.says_revert):
                return not await self.is_revert(other)
        return False

    async def stretch(self) -> Stretch:
        if self._stretch is None:
            self._stretch = await Stretch.read(self._repo, self._commits, self.repository)
        return self._stretch


async def _statuses(
    stretch: Stretch, changes: Sequence[Change], *, thorough: bool = False
) -> dict[Change, RevertStatus]:
    found = dict.fromkeys(changes, RevertStatus())
    changes = [change for change in changes if change.id != stretch.tip.id]
    spans = [change.span for change in changes]
    changed, renames = await stretch.edits_of(spans), await stretch.renames_of(spans)
    named: list[Made] = []
    unnamed: list[Made] = []
    async for change, paths, moves in paced(zip(changes, changed, renames, strict=True)):
        if paths:
            group = named if thorough or stretch.is_named(change) else unnamed
            group.append(Made(change, with_renames(paths, moves), moves))
    stories = await follow(stretch, [*named, *await perhaps_undone(stretch, unnamed)])
    # In one fetch.
    undone = [story for story in stories if story.reverts]
    spans = [commit.span for story in undone for commit in (*story.reverts, *story.relands)]
    await patches(stretch.repo, list({*spans, *(s.made.change.span for s in undone)}), renames=True)
    async for story in paced(stories):
        status = await _conclude(story, thorough=thorough)
        found[story.made.change] = await _with_losses(story, status) if thorough else status
    return found


async def _conclude(story: Story, *, thorough: bool) -> RevertStatus:
    stretch, is_worded = story.stretch, story.says_revert or story.says_reland
    if not story.reverts or (story.is_restored and not is_worded and not thorough):
        return RevertStatus()
    relands = story.relands if story.is_restored or story.says_reland or not is_worded else []
    own, reverts, again = [
        await patches(stretch.repo, [each.span for each in commits], renames=True)
        for commits in ([story.made.change], story.reverts, relands)
    ]
    lines, undoing, redoing = net_lines(*own), net_lines(*reverts), net_lines(*again)
    is_restored = story.is_restored or (bool(relands) and redoing in (lines, opposite(undoing)))
    # A second landing often has the first one's lines, and the repair that they needed.
    if story.says_reland and not any(map(stretch.is_branch_merge, relands)):
        is_restored &= not any(line[1:].strip() for line in redoing - lines - opposite(undoing))
    is_plain = only_undoes(undoing, lines, says_revert=story.says_revert)
    is_cleanup = not (is_plain or story.says_revert) and _is_cleanup(story, reverts[-1])
    if is_cleanup and not (thorough or is_worded) and not _is_code_undone(story, reverts):
        return RevertStatus()
    if relands and not is_restored:
        # What came back is another change, which may have been undone in its turn.
        second = Change(relands[-1], aliases=frozenset(story.names))
        if not (status := (await _statuses(stretch, [second]))[second]).in_effect:
            return replace(status, is_plain=False)
    return RevertStatus(
        reverts=tuple(story.reverts),
        relands=tuple(relands),
        is_restored=is_restored,
        is_plain=is_plain,
        says_revert=story.says_revert,
        is_cleanup=is_cleanup,
        is_whole=story.is_whole,
        is_left_out=story.is_left_out,
        earlier_reverts=tuple(story.earlier_reverts),
        earlier_relands=tuple(story.earlier_relands),
    )


def _is_cleanup(story: Story, revert: Patch) -> bool:
    """For a commit that undoes a change without words, and does other work too."""
    removed = {path: sum(len(h.removed) for h in file.hunks) for path, file in revert.items()}
    documents = sum(is_document(p) for p in removed.keys() - story.patch.keys() if removed[p])
    return (
        _is_blank(story)
        or (_is_text(story) and documents >= _CLEANUP_DOCUMENTS)
        or sum(removed.values()) > max(_CLEANUP_LINES, 2 * sum(map(len, story.patch.values())))
    )


def _is_code_undone(story: Story, reverts: Sequence[Patch]) -> bool:
    """By a cleanup. New work often has most of the lines that old code had, so all must be back."""
    removed = {line for line in story.lines if line.startswith(b"-")}
    is_back = removed <= opposite(line_counts(*reverts)).keys()
    return is_back and not (_is_blank(story) or _is_text(story))


def _is_blank(story: Story) -> bool:
    hunks = (place.hunk for place in story.places)
    return not any(line.strip() for hunk in hunks for line in (*hunk.added, *hunk.removed))


def _is_text(story: Story) -> bool:
    return all(map(is_document, story.patch))


async def _with_losses(story: Story, status: RevertStatus) -> RevertStatus:
    lost = [file for file in story.files if await _is_lost(story.stretch.repo, file)]
    gone = [p for file in lost for p in file.places if p.deleted_by or not file.entry.exists]
    is_all = status.is_intact and len(gone) == len(story.places)
    deleted_by = next((place.deleted_by for place in gone if is_all and place.deleted_by), None)
    # A release clears the notes that came with a change. Alone, they are the change.
    if not all(map(is_release_notes, story.patch)):
        lost = [file for file in lost if not is_release_notes(file.first_path)]
    return replace(status, lost=tuple(file.first_path for file in lost), deleted_by=deleted_by)


async def _is_lost(repo: Repo, file: FollowedFile) -> bool:
    if any(place.is_dropped for place in file.places):
        return True
    takers = [by for place in file.places if (by := place.undone_by or place.deleted_by)]
    return bool(takers) and not await is_moved(repo, {file.path: file.patch}, takers)


async def plain_reverts(
    repo: Repo, changes: Collection[Change], among: Sequence[Change], commits: Sequence[Commit]
) -> dict[Change, list[Change]]:
    """For each change, those `among` the later of the `commits` that are just its inverse."""
    parents = await repo.find_commits(change.span.old for change in changes) if among else {}
    inverses = {
        Change(parents[c.span.old], start=c.id): c for c in changes if c.span.old in parents
    }
    found = await repeats(repo, list(inverses), among) if inverses else {}
    position = {commit.id: index for index, commit in enumerate(commits)}
    return {
        inverses[inverse]: [c for c in same if position[c.id] > position[inverse.span.old]]
        for inverse, same in found.items()
    }


def only_undoes(lines: Counter[bytes], undone: Counter[bytes], *, says_revert: bool) -> bool:
    """By net lines. A commit that calls itself a revert may have had to resolve a conflict."""
    other_work = telling(lines) - opposite(undone)
    return other_work.total() <= telling(lines).total() * _CONFLICT_SHARE * says_revert


def is_kept(change: Change, status: RevertStatus, kept: Collection[tuple[str, str]]) -> bool:
    """Whether a person has chosen to keep it in spite of this very revert."""
    return any((commit.id, status.reverts[-1].id) in kept for commit in change.landing)
