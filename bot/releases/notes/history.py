"""What git says of a range: its changes, their sources, and what its start had picked."""

from dataclasses import dataclass

from bot.git import Repo, TooLarge
from bot.releases.changes import Change, changes_of
from bot.releases.matching import Matcher
from bot.releases.timeline import Timeline

MOST_COMMITS = 25_000


@dataclass(frozen=True)
class History:
    changes: list[Change]
    # The commits that only the earlier release has and has not undone, with their sources.
    earlier: list[Change]
    # Commits off the trunk for which git knows no source. Their pull requests may name one.
    untraced: set[Change]


async def read_history(
    repo: Repo, repository: str, trunk: str, since: str | None, until: str
) -> History:
    start = [since] if since else []
    commits = await repo.commits([until], start)
    if len(commits) > MOST_COMMITS:
        raise TooLarge("commits in one set of notes; start from a later tag", MOST_COMMITS)
    matcher = Matcher(repo, repository)
    off_trunk = {commit.id for commit in await repo.commits([until], [trunk, *start])}
    changes = changes_of(commits)
    own = [change for change in changes if change.commit.id in off_trunk]
    if own:
        own = await matcher.match(own, changes_of(await repo.commits([trunk], [until])))
        changes = [change for change in changes if change.commit.id not in off_trunk] + own
    originals = list(dict.fromkeys(change.original for change in changes))
    earlier = await matcher.match(changes_of(await repo.commits(start, [until])), originals)
    line = Timeline(earlier, repository)
    earlier = [change for change in earlier if line.in_effect(change)]
    untraced = {c for c in [*own, *earlier] if not c.source and not c.is_merge}
    return History(changes, earlier, untraced)
