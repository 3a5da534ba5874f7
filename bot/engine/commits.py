"""Write a pick's commits: their authors, messages and trailers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from bot.engine.attempt import Attempt, Step
from bot.engine.results import Altered
from bot.engine.without import trimmed
from bot.git import limits, messages
from bot.git.commit import Commit, Person
from bot.git.merge import merge
from bot.history import references
from bot.history.sources import SourceCommit

_NAMED_FILES = 10


@dataclass(frozen=True)
class Signing:
    committer: Person
    sign_off: Person | None = None
    when: datetime | None = None


class _Copy(NamedTuple):
    # It gives the author and the message.
    model: Commit
    origins: Sequence[Commit]
    tree: str


async def write_commits(
    attempt: Attempt, onto: str, signing: Signing, altered: Altered | None
) -> list[Commit]:
    commits: list[Commit] = []
    seconds = int((signing.when or datetime.now(UTC)).timestamp())
    for step in attempt.steps:
        for model, origins, tree in await _copies(attempt, step):
            trailers = [f"(cherry picked from commit {origin.id})" for origin in origins]
            if altered:
                trailers.append(f"{messages.ALTERED} {in_words(altered)}")
                trailers += _credit(model.people, altered.reused.people if altered.reused else ())
            trailers += [f"Signed-off-by: {signing.sign_off}"] if signing.sign_off else []
            commit = attempt.repo.workspace.write_commit(
                tree,
                [commits[-1].id if commits else onto],
                model.author_line,
                f"{signing.committer} {seconds} +0000",
                messages.with_trailers(messages.without_directives(model.message), trailers),
            )
            commits.append(commit)
    return commits


async def _copies(attempt: Attempt, step: Step) -> list[_Copy]:
    """A merge is picked as its own commits if they add up to it, or else as one commit."""
    source, *others = step.sources
    if others:
        return [_Copy(_as_one(step.sources), [each.commit for each in step.sources], step.after)]
    own = source.authored
    if len(own) == 1 and not source.brought:
        return [_Copy(source.commit, [source.commit], step.after)]
    repo, copies, tree = attempt.repo, [], step.before
    for commit in own if len(own) <= limits.COMMITS_PER_PICK else ():
        merged = await merge(repo, await trimmed(repo, commit.span, attempt.without), tree)
        if merged.conflicts:
            break
        if merged.tree != tree:
            copies.append(_Copy(commit, [commit], merged.tree))
        tree = merged.tree
    else:
        if copies and tree == step.after:
            return copies
    return [_Copy(_as_one([source]), [source.commit], step.after)]


def _as_one(sources: Sequence[SourceCommit]) -> Commit:
    """With the pull request's title and every author."""
    last, own = sources[-1], [commit for source in sources for commit in source.authored]
    title = last.title or references.title(last.commit.message)
    title = references.copied_title(title, last.commit.message)
    message = f"{title} (#{last.number})" if last.number else title
    if others := _credit([own[0].author], (p for commit in own for p in commit.people)):
        message = messages.with_trailers(message, others)
    return replace(last.commit, author_line=own[0].author_line, message=message)


def _credit(named: Iterable[Person], people: Iterable[Person]) -> list[str]:
    """Trailers for those of the people who are not named yet."""
    emails = {person.email.lower() for person in named}
    new = {p.email.lower(): p for p in people if p.email.lower() not in emails}
    return [f"Co-authored-by: {person}" for person in new.values()]


def in_words(altered: Altered) -> str:
    parts = []
    if reused := altered.reused:
        parts.append(f"reuses {reused.commits[-1].id[:12]} of {reused.branch}")
    if altered.adapted:
        parts.append("adapted to this branch")
    if files := altered.left_out:
        more = f" and {len(files) - _NAMED_FILES} more" if files[_NAMED_FILES:] else ""
        parts.append(f"leaves out {', '.join(files[:_NAMED_FILES])}{more}")
    # Anyone can name a file.
    return references.without_claims(" ".join("; ".join(parts).split()))
