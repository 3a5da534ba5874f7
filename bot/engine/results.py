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
class Choices:
    """How to pick. `adapt` and `reuse` matter only if the plain pick conflicts."""

    adapt: bool = False
    # A release branch. With `adapt` too, its pick is tried first.
    reuse: str = ""
    # Files, folders or patterns, as people type them.
    without: Sequence[str] = ()
    # Commit a conflict with its markers.
    draft: bool = False
    # False leaves a conflict without solutions and causes, which saves their search.
    solve: bool = True


@dataclass(frozen=True, kw_only=True)
class PickRequest(Choices):
    # A pull request, or a commit's id.
    source: PullRequestInfo | str
    onto: str
    project: Project
    committer: Person
    # What the source landed as, where that is in doubt. Seven hex digits or more.
    commit: str | None = None
    with_: Sequence[PullRequestInfo | str] = ()
    sign_off: Person | None = None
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
class Reused:
    """An earlier pick of the same source, on another release branch."""

    branch: str
    commits: tuple[Commit, ...]
    # The pull request that its message names.
    number: int | None
    # Who resolved it.
    people: tuple[Person, ...]


@dataclass(frozen=True)
class Altered:
    """How a pick departs from its source on purpose."""

    # With `reused`: that pick had to be fitted too. `reuse` alone asks for both.
    adapted: bool
    reused: Reused | None
    # Files whose edits it does not make, whether `without` named them or not.
    left_out: tuple[str, ...]
    # A diff that shows what differs from the source, cut to a readable length.
    difference: str


@dataclass(frozen=True)
class Clean:
    onto: str
    sources: tuple[SourceCommit, ...]
    # The new commits.
    commits: tuple[Commit, ...]
    # What differs by accident. What differs on purpose is in `altered` only.
    mismatch: Mismatch | None = None
    partly: PartlyPresent | None = None
    altered: Altered | None = None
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
class NoChain:
    """The limit that ended the search, with its value. `exhausted`: all there is was tried."""

    limit: Literal["seconds", "merges", "length", "files", "commits", "shallow", "exhausted"]
    value: int | None = None


@dataclass(frozen=True)
class Solution:
    """A way past a conflict. Asked for on the same tips, it gives a `Clean` with this tree.

    To ask, keep the request's `with_` and `without`. Add `reuse=altered.reused.branch`, or
    `adapt=True`, or the prerequisites to `with_`.
    """

    kind: Literal["reuse", "adapt", "prerequisites"]
    tree: str
    # Of the whole pick.
    files: int
    additions: int
    deletions: int
    altered: Altered | None = None
    # After these, in this order, the pick is clean. With any one left out, it is not.
    prerequisites: tuple[Prerequisite, ...] = ()
    # Its prerequisites are much larger than the change itself.
    is_much_larger: bool = False


Declined = Literal["no such branch", "no pick there", "pick conflicts", "does not fit"]


@dataclass(frozen=True)
class Conflict:
    onto: str
    sources: tuple[SourceCommit, ...]
    # The first of the sources that does not apply.
    failed: Commit
    paths: tuple[ConflictPath, ...]
    draft_head: str | None = None
    partly: PartlyPresent | None = None
    # Why the `reuse` or `adapt` that was asked for did not work.
    declined: Declined | None = None
    # Best first, and at most one of each kind.
    solutions: tuple[Solution, ...] = ()
    # The commits on either side that touched the contested lines, newest first.
    on_trunk: tuple[Commit, ...] = ()
    on_target: tuple[Commit, ...] = ()
    # With no prerequisites, one of these two: the target's own commit that is in the way, or
    # what ended the search.
    collision: Commit | None = None
    limit: NoChain | None = None

    @property
    def prerequisites(self) -> tuple[Prerequisite, ...]:
        return tuple(each for solution in self.solutions for each in solution.prerequisites)

    @property
    def unmarked(self) -> dict[str, str | None]:
        """The conflicts that leave no markers, as `check_fidelity` takes them."""
        return {path.path: path.blob for path in self.paths if not path.has_markers}


@dataclass(frozen=True)
class BuildsOn:
    """It is exact only after these picks."""

    pending: tuple[PendingPick, ...]


@dataclass(frozen=True)
class NotInChange:
    """These entries of `without` name none of the changed files."""

    paths: tuple[str, ...]
    changed: tuple[str, ...]


Plan = Clean | Conflict | Present | BuildsOn | NotInChange | NoSuchBranch | NoLanding


@dataclass(frozen=True)
class Same:
    sources: tuple[SourceCommit, ...]


@dataclass(frozen=True)
class Differs:
    sources: tuple[SourceCommit, ...]
    # A unified diff, cut to a readable length. Empty if it is `altered` and has the same lines.
    difference: str
    # What its commits say was altered on purpose.
    altered: tuple[str, ...] = ()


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
