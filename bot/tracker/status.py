"""Which release branches have a change, and since which tag. It needs only git."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from bot.domain.releases import branch_series, newest_first, newest_lines
from bot.domain.tags import release_tags, series_tags, without_branch
from bot.git.commit import Commit
from bot.git.errors import ShallowHistory
from bot.git.merge import would_alter
from bot.git.repo import Repo
from bot.history.branch import BranchHistory, PartlyPresent, Removed
from bot.history.landing import Ambiguous
from bot.history.sources import Landing, Reverted, SourceFinder
from bot.history.tagged import first_tags

# For each product. Each one's history is read, and a project can have dozens.
NEWEST_SERIES = 8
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
    repo, project = finder.repo, finder.project
    if len(landing.originals) == 1:
        (original,) = landing.originals
        landing = Landing((original.commit,), project.trunk, original.number)
    now = await finder.in_effect(landing, exact=False)

    async def look(name: str, tip: str) -> OnBranch:
        if await _ended_before(repo, tip, landing):
            return OnBranch(name, "missing")
        sides = await repo.divergence(finder.tips[project.trunk], tip, name)
        history = await BranchHistory.read(repo, sides, project.repository or None)
        each = await _on_branch(history, name, landing, tags)
        if not each.has_it and isinstance(now, Landing) and now != landing:
            again = await _on_branch(history, name, now, tags)
            return again if again.has_it else each
        return each

    found = [await look(name, finder.tips[name]) for name in branches]
    last = without_branch(list(filter(project.is_release_branch, finder.tips)), tags)
    names = newest_first(last) if every_series else recent_branches([*last])
    others = []
    # A tag can point at something other than a commit, or past the end of a shallow clone.
    with suppress(ShallowHistory):
        tagged = await repo.find_commits(tags[last[name]] for name in names)
        for name in (name for name in names if tags[last[name]] in tagged):
            others.append(await look(name, tags[last[name]]))
    has_more = not others or others[-1].state != "missing"
    return Status(
        landing,
        now.revert if isinstance(now, Reverted) else None,
        now.candidates[-1] if isinstance(now, Ambiguous) else None,
        found,
        [each for each in others if each.state not in ("missing", "no change")],
        len(last) - len(names) if has_more else 0,
    )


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

    # A branch with no version, such as `stable`, makes every release.
    own = series_tags(name, tags) if branch_series(name) else release_tags(name, tags)
    tag = await first_of(own[version] for version in sorted(own))
    finals = [own[version] for version in sorted(own) if not version.is_prerelease]
    release = tag if tag is None or tag in finals else await first_of(finals)
    return OnBranch(name, state, commit, tag, release)
