"""Which tag was the first to have a commit."""

from collections.abc import Iterable, Mapping

from bot.git.commit import EMPTY_TREE, by_id, walk
from bot.git.repo import Repo


async def first_tags(repo: Repo, tags: Mapping[str, str], before: Iterable[str]) -> dict[str, str]:
    """By commit, leaving out what `before` reaches. `tags` is names to commits, oldest first."""
    untagged = by_id(await repo.commits(tags.values(), set(before) - {EMPTY_TREE}))
    first = {}
    for name, sha in tags.items():
        for commit in walk(untagged, [sha]):
            first[untagged.pop(commit.id).id] = name
    return first
