"""A commit, with what is known of where it came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from bot.git import Commit, messages
from bot.git.commit import by_id, first_parents

Evidence = Literal["origin", "patch", "title", "number"]

_RELEASE_ONLY = re.compile(r"\brelease[ _-]?(?:branch[ -])?(?:only|specific)\b", re.IGNORECASE)
_REVERT_BRANCH = re.compile(r"Merge pull request #\d+ from [^/\s]+/revert-(\d{1,9})-")


@dataclass(frozen=True, eq=False)
class Change:
    """A commit that holds several picks is several changes, one for each source."""

    commit: Commit
    # The merge commit of the pull request that brought it in.
    merge: Commit | None = None
    source: "Change | None" = None
    evidence: Evidence | None = None
    # The pull requests that GitHub ties it to, which its message may not name.
    pulls: tuple[int, ...] = ()
    pull_title: str = ""

    @property
    def original(self) -> "Change":
        return self.source or self

    @property
    def landing(self) -> tuple[Commit, ...]:
        return (self.commit, self.merge) if self.merge else (self.commit,)

    @property
    def number(self) -> int | None:
        return next(filter(None, (commit.number for commit in self.landing)), None)

    @property
    def other_title(self) -> str:
        """That of its pull request, which may be all that a revert keeps."""
        return messages.title(self.pull_title) or self.original.landing[-1].title

    @property
    def is_merge(self) -> bool:
        return len(self.commit.parents) > 1

    @property
    def is_release_only(self) -> bool:
        return bool(_RELEASE_ONLY.search(self.commit.subject))

    @property
    def is_revert(self) -> bool:
        """Git's message for landing a change again also says that it reverts something."""
        message = self.original.commit.message
        claim = messages.revert_claim(message)
        if claim is None or messages.relanded_title(message):
            return False
        return messages.revert_claim(claim.title or "") is None

    def is_among(self, ids: set[str]) -> bool:
        return any(commit.id in ids for commit in self.original.landing)

    @cached_property
    def spelt_out(self) -> Commit:
        """The original, with a message that names every id and number that a revert may use."""
        original = self.original.commit
        others = {*self.landing, *self.original.landing} - {original}
        numbers = filter(None, [*(commit.number for commit in others), *self.pulls])
        lines = [f"Pull-Request: #{number}" for number in numbers]
        lines += [f"(cherry picked from commit {commit.id})" for commit in others]
        if self.source and self.evidence == "patch":
            # The branch may call it a revert where the trunk does not.
            lines.append(self.commit.message)
        if self.source and (button := _REVERT_BRANCH.match(original.subject)):
            # A pick of a merge has none of the merged commits, which say what they revert.
            lines.append(f"Reverts #{button[1]}")
        if not lines:
            return original
        return replace(original, message="\n\n".join([original.message, *lines]))


def changes_of(commits: Sequence[Commit]) -> list[Change]:
    """`commits` are one tip's, in landing order, where a merge follows what it brings in."""
    merges: dict[str, Commit | None] = {}
    runs: list[tuple[Sequence[Commit], Commit | None]] = [(commits, None)] if commits else []
    while runs:
        run, outer = runs.pop()
        mainline = by_id(first_parents(by_id(run), run[-1].id))
        start = 0
        for index, commit in enumerate(run):
            if commit.id in mainline:
                merges[commit.id] = outer
                if start < index:
                    runs.append((run[start:index], commit if commit.number else outer))
                start = index + 1
    return [Change(commit, merges[commit.id]) for commit in commits]
