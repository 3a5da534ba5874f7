"""What the releases of a branch, and of the one before it, have shipped."""

from collections.abc import Collection

from bot.audit.comparison import BranchComparison
from bot.domain.releases import neighbours
from bot.domain.tags import is_tag_of, last_release_tags, release_tags
from bot.git.commit import EMPTY_TREE, Commit, by_id
from bot.git.diff import net_lines, patches
from bot.git.merge import would_alter
from bot.history.branch import PartlyPresent, Present
from bot.history.changes import Change
from bot.history.tagged import first_tags


def previous_tip(comparison: BranchComparison, name: str) -> list[str]:
    """The previous release's commit, if any. With no tag to go by, its branch stands for it."""
    tags = comparison.tags
    older = [tags[tag] for tag in last_release_tags(name, tags) if not is_tag_of(name, tag)]
    return older or comparison.previous(name)


async def unreleased(comparison: BranchComparison, name: str) -> set[str]:
    """The ids of the branch's commits that do not count as released."""
    history, tags = await comparison.history(name), comparison.tags
    released = {*previous_tip(comparison, name), *(tags[t] for t in last_release_tags(name, tags))}
    # Its own tags may be lost, but it has had its release if a newer branch has.
    newer = neighbours(name, comparison.tips)[1]
    if any(is_tag_of(each, tag) for each in newer for tag in last_release_tags(each, tags)):
        released.add(history.cut)
    return set(by_id(await comparison.repo.commits([history.tip], released - {EMPTY_TREE})))


async def shipped_in(
    comparison: BranchComparison, name: str, change: Change, source: Change, new: Collection[str]
) -> str | None:
    """The release that has the change or a part of it. None has the commits that are `new`."""
    history = await comparison.history(name)
    picks = [c for c in history.own if c is not change and source in history.sources(c)]
    statuses = await history.statuses(picks, thorough=True)
    for each in (*(pick for pick in picks if not statuses[pick].reverts), change):
        if each.id not in new and (tag := await _first_release(comparison, name, each.commit)):
            return tag
    for older in neighbours(name, comparison.tips)[0][:1]:
        found = await (await comparison.history(older)).presence(source)
        commit = found.commit if isinstance(found, Present | PartlyPresent) else None
        if commit and (tag := await _first_release(comparison, older, commit)):
            return tag
    # A release may have it by another way, such as a squash of several picks. But one that only
    # removes lines also changes nothing in a release that never had them.
    (patch,) = await patches(comparison.repo, [source.span])
    if any(line.startswith(b"+") for line in net_lines(patch)):
        for tag in last_release_tags(name, comparison.tags):
            if await would_alter(comparison.repo, source.span, comparison.tags[tag]) is False:
                return tag
    return None


async def _first_release(comparison: BranchComparison, name: str, commit: Commit) -> str | None:
    tags = comparison.tags
    own = [tag for _, tag in sorted(release_tags(name, tags).items()) if is_tag_of(name, tag)]
    names = [*(tag for tag in last_release_tags(name, tags) if tag not in own), *own]
    first = await first_tags(comparison.repo, {tag: tags[tag] for tag in names}, commit.parents)
    return first.get(commit.id)
