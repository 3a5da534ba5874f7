"""Which release branches have a change, and since which tag. It needs only git."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import dropwhile
from typing import Literal

from bot.domain.releases import branch_product, branch_series, newest_first, newest_lines
from bot.domain.tags import is_final, release_tags, series_tags, without_branch
from bot.git.commit import Commit, Span
from bot.git.diff import edits
from bot.git.errors import ShallowHistory
from bot.git.merge import try_merge, would_alter
from bot.git.repo import Repo
from bot.history.branch import BranchHistory, PartlyPresent, Removed
from bot.history.changes import is_release_notes
from bot.history.landing import Ambiguous
from bot.history.origin import Tracer
from bot.history.references import picked_commits
from bot.history.sources import Landing, Reverted, SourceFinder
from bot.history.tagged import first_tags

# For each product. Each one's history is read, and a project can have dozens.
NEWEST_SERIES = 8
# Of those with no branch, for all products together.
_MAX_TAGGED_SERIES = 32
# A fix can reach a branch before the trunk, but not this long before.
_LONG_AGO = timedelta(days=180)

Having = Literal["inherited", "picked", "present", "partial", "reverted", "no change", "missing"]


@dataclass(frozen=True)
class OnBranch:
    branch: str
    state: Having
    # What brought the change to the branch, or took it away.
    commit: Commit | None = None
    # The first tag that has that, which may be a candidate, and the first final one.
    tag: str | None = None
    release: str | None = None
    # If it was reverted, the first final tag that had the change before that.
    shipped_in: str | None = None

    @property
    def has_it(self) -> bool:
        return self.state in ("inherited", "picked", "present")


@dataclass(frozen=True)
class Status:
    # For a pick, its original.
    landing: Landing
    # What has undone it where it landed, and what then brought it back with changes.
    revert: Commit | None
    reland: Commit | None
    branches: list[OnBranch]
    # The series that have had it and have no branch. Each goes by a name such as `1.2.x`.
    others: list[OnBranch]
    # How many older series with no branch were not looked at, though they may have it.
    left_out: int


def recent_branches(releases: Sequence[str], also: Iterable[str] = ()) -> list[str]:
    return newest_first({*newest_lines(releases, NEWEST_SERIES), *set(also).intersection(releases)})


async def status_of(
    finder: SourceFinder,
    landing: Landing,
    branches: Sequence[str],
    tags: Mapping[str, str],
    *,
    every_series: bool = False,
) -> Status:
    if len(landing.originals) == 1:
        (original,) = landing.originals
        landing = Landing((original.commit,), finder.project.trunk, original.number)
    now = await finder.in_effect(landing, exact=False)
    forms = [now] if isinstance(now, Landing) and now != landing else []
    search = _Search(finder, landing, [*forms, *await _originals(finder, landing)], tags)
    found = [await search.look(name, finder.tips[name]) for name in branches]
    others, left_out = await search.without_branch(every_series=every_series)
    named = {each.release or each.tag for each in found}
    return Status(
        landing,
        now.revert if isinstance(now, Reverted) else None,
        now.candidates[-1] if isinstance(now, Ambiguous) else None,
        found,
        [each for each in others if (each.release or each.tag) not in named],
        left_out,
    )


async def _originals(finder: SourceFinder, landing: Landing) -> list[Landing]:
    """A pick is on the trunk if the trunk has merged its branch. Other picks name its original."""
    trunk, change = finder.project.trunk, landing.change
    found = [await finder.landing(sha) for sha in picked_commits(change.commit.message)[:1]]
    named = [each for each in found if isinstance(each, Landing) and each.branch == trunk]
    tracer = Tracer(finder.repo, [each.change for each in named], finder.project.repository or None)
    return named if await tracer.trace([change]) else []


@dataclass(frozen=True)
class _Search:
    finder: SourceFinder
    landing: Landing
    # The same change under other commits: its later landing, or its original.
    other_forms: Sequence[Landing]
    tags: Mapping[str, str]

    async def without_branch(self, *, every_series: bool) -> tuple[list[OnBranch], int]:
        """The series that have had the change, and how many more may have it."""
        finder, tags = self.finder, self.tags
        last = without_branch(filter(finder.project.is_release_branch, finder.tips), tags)
        names = newest_first(last) if every_series else recent_branches([*last])
        names = names if every_series else names[:_MAX_TAGGED_SERIES]
        found = {}
        for name in names:
            # A tag can point at something other than a commit, or past the end of a shallow clone.
            with suppress(ShallowHistory):
                if await finder.repo.find_commits([tags[last[name]]]):
                    found[name] = await self.look(name, tags[last[name]])
        # If a product's oldest series here does not have it, the older ones will not.
        oldest = {branch_product(name): each.state for name, each in found.items()}
        unseen = [n for n in last if n not in found and oldest.get(branch_product(n)) != "missing"]
        return [e for e in found.values() if e.state not in ("missing", "no change")], len(unseen)

    async def look(self, name: str, tip: str) -> OnBranch:
        found, own = await self._at(name, tip), _tags_of(name, self.tags)
        if found.has_it:
            tag = await self._first_in_effect(name, own, found.tag)
            release = await self._first_in_effect(name, filter(is_final, own), found.release)
            return replace(found, tag=tag, release=release)
        if found.state != "reverted":
            return found
        earlier = list(filter(is_final, own[: own.index(found.tag)] if found.tag else own))
        before = await self._at(name, self.tags[earlier[-1]]) if earlier else found
        had_it = before.has_it or before.state == "partial"
        return replace(found, shipped_in=before.release) if had_it else found

    async def _first_in_effect(
        self, name: str, tags: Iterable[str], start: str | None
    ) -> str | None:
        """A tag between a revert and a reland has the commit, and not the change."""
        repo = self.finder.repo
        for tag in dropwhile(lambda each: each != start, tags):
            merged = await try_merge(repo, self.landing.span, tip := self.tags[tag])
            # Only a tag that the change would alter is worth reading its history.
            if merged is None or merged.conflicts:
                return tag
            (changed,) = await edits(repo, [Span(tip, merged.tree)])
            if all(map(is_release_notes, changed)):
                return tag
            if (await self._at(name, tip)).state != "reverted":
                return tag
        return None

    async def _at(self, name: str, tip: str) -> OnBranch:
        repo, project = self.finder.repo, self.finder.project
        if await _ended_before(repo, tip, self.landing):
            return OnBranch(name, "missing")
        sides = await repo.divergence(self.finder.tips[project.trunk], tip, name)
        history = await BranchHistory.read(repo, sides, project.repository or None)
        found = await _on_branch(history, name, self.landing, self.tags)
        for form in () if found.has_it else self.other_forms:
            again = await _on_branch(history, name, form, self.tags)
            if again.has_it or (found.state, again.state) == ("missing", "partial"):
                return again
        return found


def _tags_of(branch: str, tags: Iterable[str]) -> list[str]:
    """Oldest first. A branch with no version, such as `stable`, makes every release."""
    own = series_tags(branch, tags) if branch_series(branch) else release_tags(branch, tags)
    return [own[version] for version in sorted(own)]


async def _ended_before(repo: Repo, tip: str, landing: Landing) -> bool:
    """Such a branch has no pick of it, and its history since the cut is the longest to read."""
    first = min(commit.committed_at for commit in landing.parts)
    return (
        (await repo.commit(tip)).committed_at < first - _LONG_AGO
        and not await repo.is_ancestor(landing.commits[-1].id, tip)
        and await would_alter(repo, landing.span, tip) is not False
    )


async def _on_branch(
    history: BranchHistory, name: str, landing: Landing, tags: Mapping[str, str]
) -> OnBranch:
    repo, presence = history.repo, await history.presence(landing.change, landing.parts)
    state: Having
    if presence is None:
        return OnBranch(name, "missing")
    if isinstance(presence, Removed):
        state, commit = "reverted", presence.revert
    elif isinstance(presence, PartlyPresent):
        state, commit = "partial", presence.commit
    elif presence.never_had:
        return OnBranch(name, "no change")
    elif presence.commit:
        state = "inherited" if presence.reason == "before the cut" else "picked"
        commit = presence.commit
    else:
        state, commit = "present", None

    async def first_of(names: Iterable[str]) -> str | None:
        if commit:
            first = await first_tags(repo, {tag: tags[tag] for tag in names}, commit.parents)
            return first.get(commit.id)
        for tag in names:
            if await would_alter(repo, landing.span, tags[tag]) is False:
                return tag
        return None

    own = _tags_of(name, tags)
    tag, finals = await first_of(own), list(filter(is_final, own))
    release = tag if tag is None or tag in finals else await first_of(finals)
    return OnBranch(name, state, commit, tag, release)
