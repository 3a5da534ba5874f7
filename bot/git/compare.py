"""Whether two changes, made in different places in history, are the same change."""

from collections import Counter

from bot.git.commit import Span
from bot.git.diffs import Patch, edits, patch_id, patches
from bot.git.merge import merge
from bot.git.repo import Repo


async def same_change(repo: Repo, change: Span, other: Span) -> bool:
    """Both make the same edits, and in the same places wherever git can tell."""
    first, second = await edits(repo, [change, other])
    if first == second:
        return True
    if len(first) != len(second):
        return False
    ours, theirs = await patches(repo, [change, other])
    if line_counts(ours) != line_counts(theirs):
        return False
    merged = await merge(repo, change, other.old)
    if merged.conflicts:
        return patch_id(ours) == patch_id(theirs)
    return merged.tree == (await repo.trees([other.new]))[other.new]


async def completes(repo: Repo, change: Span, other: Span) -> bool:
    """`other` is what is left to do of `change`, of which some may have been there already."""
    trees = await repo.trees([*change, *other])
    merged = await merge(repo, change, other.old)
    return not merged.conflicts and trees[other.old] != trees[other.new] == merged.tree


def line_counts(patch: Patch) -> Counter[bytes]:
    return Counter(line for file in patch.values() for line in file.lines)
