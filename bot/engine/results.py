"""What the engine is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bot.git.commit import Commit, Person
from bot.history.branch import PartlyPresent, Present
from bot.history.landing import Ambiguous, NotLanded, PullRequestInfo
from bot.history.sources import BadCommit, NoLanding, NoSuchBranch, Project, Reverted, SourceCommit
from bot.history.watch import Watch


@dataclass(frozen=True)
class PendingPick:
    """Another pick onto the same branch, which has not merged yet."""

    # The pull request that it is a pick of, or for one made by hand its own.
    number: int
    # Empty until it is planned.
    commits: tuple[str, ...] = ()
    pull: int | None = None


@dataclass(frozen=True, kw_only=True)
class PickRequest:
    source: PullRequestInfo
    onto: str
    project: Project
    committer: Person
    # What the source landed as, where that is in doubt. Seven hex digits or more.
    commit: str | None = None
    with_: Sequence[PullRequestInfo | str] = ()
    sign_off: Person | None = None
    draft: bool = False
    pending: Sequence[PendingPick] = ()
    # Try the change of a source that is still open. The result is not for pushing.
    unmerged: bool = False
    # The commit date. With the same one, the same pick on the same tip has the same id.
    when: datetime | None = None


@dataclass(frozen=True)
class Mismatch:
    """Where a pick's lines are not its sources'."""

    # Files of which it leaves out some edits, and files in which it makes others.
    missing: tuple[str, ...]
    extra: tuple[str, ...]
    # A diff of the two, cut to a readable length.
    difference: str


@dataclass(frozen=True)
class Clean:
    onto: str
    sources: tuple[SourceCommit, ...]
    # The new commits.
    commits: tuple[Commit, ...]
    mismatch: Mismatch | None = None
    partly: PartlyPresent | None = None
    watch: Watch = Watch()
    # The reverts in spite of which it is kept.
    passed_over: tuple[Commit, ...] = ()

    @property
    def head(self) -> str:
        return self.commits[-1].id

    @property
    def tree(self) -> str:
        return self.commits[-1].tree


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
    title: str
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
    partly: PartlyPresent | None = None

    @property
    def unmarked(self) -> dict[str, str | None]:
        """The conflicts that leave no markers, as `check_fidelity` takes them."""
        return {path.path: path.blob for path in self.paths if not path.has_markers}


@dataclass(frozen=True)
class BuildsOn:
    """It is exact only after these picks."""

    pending: tuple[PendingPick, ...]


Plan = Clean | Conflict | Present | BuildsOn | NoSuchBranch | NoLanding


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


@dataclass(frozen=True)
class BaseRewritten:
    """The pull request has commits that a forced push took off its base."""


Fidelity = Same | Differs | Unresolved | Reverted | NotOnTrunk | BaseRewritten | NoSuchBranch
