"""What the engine is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.git.commit import Commit, Person, Span, net_span


@dataclass(frozen=True, kw_only=True)
class PullRequestInfo:
    """What the forge says of a pull request."""

    number: int
    repository: str
    title: str
    head: str
    base_branch: str
    base_sha: str
    commit_count: int
    # Only when it is merged: before that, GitHub gives a throwaway test merge.
    merge_commit: str | None = None
    closing_commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class PickRequest:
    source: PullRequestInfo
    onto: str
    trunk: str
    is_release_branch: Callable[[str], bool]
    committer: Person
    # Stands in for whatever the source landed as. Seven hex digits or more.
    commit: str | None = None
    with_: Sequence[PullRequestInfo | str] = ()
    sign_off: Person | None = None
    draft: bool = False
    # Try the change of a source that is still open. The result is not for pushing.
    unmerged: bool = False
    # The commit date. With the same one, the same pick on the same tip has the same id.
    when: datetime | None = None


@dataclass(frozen=True)
class SourceCommit:
    commit: Commit
    number: int | None
    # The other pull request by which it reached the trunk: a ghstack stand-in, or a reland.
    through: int | None = None


@dataclass(frozen=True)
class Landing:
    """The commits that carry one change on a branch, each the parent of the next."""

    commits: tuple[Commit, ...]
    branch: str
    number: int | None
    through: int | None = None

    @property
    def span(self) -> Span:
        return net_span(self.commits)

    @property
    def sources(self) -> tuple[SourceCommit, ...]:
        return tuple(SourceCommit(commit, self.number, self.through) for commit in self.commits)


@dataclass(frozen=True)
class Step:
    source: Commit
    number: int | None
    through: int | None
    commit: Commit


@dataclass(frozen=True)
class Clean:
    head: str
    onto: str
    steps: tuple[Step, ...]

    @property
    def tree(self) -> str:
        return self.steps[-1].commit.tree


@dataclass(frozen=True)
class ConflictPath:
    path: str
    # Git's word for it: content, binary, modify/delete, rename/rename, file/directory and so on.
    kind: str
    has_markers: bool
    # What a draft holds at the path, if anything.
    blob: str | None


@dataclass(frozen=True)
class Prerequisite:
    commit: Commit
    number: int | None
    files: int
    additions: int
    deletions: int


@dataclass(frozen=True)
class Chain:
    """After these, in this order, the pick is clean. With any one left out, it is not."""

    prerequisites: tuple[Prerequisite, ...]


@dataclass(frozen=True)
class Collision:
    """No chain was found, and this commit, which only the target has, is in the way."""

    commit: Commit


@dataclass(frozen=True)
class NoChain:
    """The limit that ended the search, with its value. `exhausted`: all there is was tried."""

    limit: Literal["seconds", "merges", "length", "commits", "shallow", "exhausted"]
    value: int | None = None


Remedy = Chain | Collision | NoChain


@dataclass(frozen=True)
class Conflict:
    onto: str
    sources: tuple[SourceCommit, ...]
    # The first of the sources that does not apply.
    failed: Commit
    paths: tuple[ConflictPath, ...]
    remedy: Remedy
    draft_head: str | None = None

    @property
    def unmarked(self) -> dict[str, str | None]:
        """The conflicts that leave no markers, as `check_fidelity` takes them."""
        return {path.path: path.blob for path in self.paths if not path.has_markers}


@dataclass(frozen=True)
class Present:
    commit: Commit | None
    reason: Literal["before the cut", "picked", "no change"]


@dataclass(frozen=True)
class Reverted:
    source: Commit
    revert: Commit
    number: int | None


@dataclass(frozen=True)
class NotLanded:
    number: int


@dataclass(frozen=True)
class Ambiguous:
    """Naming one of the candidates settles it.

    different change: they claim the pull request, but its change is not theirs.
    several: more than one has its change.
    other work: it counts as merged, but by commits that may hold more than it.
    relanded differently: it was reverted, and came back with another change.
    """

    candidates: tuple[Commit, ...]
    reason: Literal["different change", "several", "other work", "relanded differently"]
    number: int | None


@dataclass(frozen=True)
class NoSuchBranch:
    """The branch that is missing, and the release branches that exist."""

    name: str
    branches: tuple[str, ...]


@dataclass(frozen=True)
class BadCommit:
    text: str
    # `unreachable`: neither the trunk nor a release branch has such a commit.
    reason: Literal["malformed", "unreachable", "ambiguous"]


NoLanding = Reverted | NotLanded | Ambiguous | BadCommit
Plan = Clean | Conflict | Present | NoSuchBranch | NoLanding


@dataclass(frozen=True)
class Same:
    sources: tuple[SourceCommit, ...]


@dataclass(frozen=True)
class Differs:
    sources: tuple[SourceCommit, ...]
    # A unified diff, cut to a readable length.
    difference: str


@dataclass(frozen=True)
class Unresolved:
    paths: tuple[str, ...]


@dataclass(frozen=True)
class NotOnTrunk:
    cause: NotLanded | Ambiguous | BadCommit


Fidelity = Same | Differs | Unresolved | Reverted | NotOnTrunk | NoSuchBranch
