"""Webhook payloads. They say what to look at, not what is true: they come late and reordered."""

from msgspec import Struct, field, json
from msgspec.structs import replace

from bot.github.models import GHOST, Comment, Issue, Label, Pull, RepoId, Repository, User
from bot.store.refs import RepoRef

# A push event lists no more commits than this.
_MAX_LISTED_COMMITS = 2048
# Routes read every message and path of a push before it is answered.
MAX_READ_BYTES = 256 * 1024


class Previous(Struct, frozen=True):
    was: str | None = field(default=None, name="from")


class PreviousBase(Struct, frozen=True):
    ref: Previous = Previous()


class Changes(Struct, frozen=True):
    body: Previous | None = None
    title: Previous | None = None
    name: Previous | None = None
    base: PreviousBase | None = None


class PushedCommit(Struct, frozen=True):
    id: str
    message: str = ""
    added: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class MergeGroup(Struct, frozen=True):
    head_sha: str
    head_ref: str
    base_ref: str

    @property
    def number(self) -> int | None:
        """The queued PR. Only the ref's name tells it: `gh-readonly-queue/BASE/pr-N-SHA`."""
        prefix, _, rest = self.head_ref.rpartition("/")[2].partition("-")
        digits = rest.partition("-")[0]
        return int(digits) if prefix == "pr" and digits.isdecimal() else None


class AppId(Struct, frozen=True):
    id: int | None = None
    slug: str = ""


class CheckRef(Struct, frozen=True):
    """A check run or a check suite."""

    head_sha: str
    name: str = ""
    status: str | None = None
    conclusion: str | None = None
    external_id: str | None = None
    app: AppId | None = None

    @property
    def numbers(self) -> list[int]:
        """The PRs that one of our own runs was made for."""
        return [int(each) for each in (self.external_id or "").split() if each.isdecimal()]

    @property
    def number(self) -> int | None:
        return next(iter(self.numbers), None)


class WorkflowRun(Struct, frozen=True):
    head_sha: str
    head_branch: str | None = None
    head_repository: Repository | None = None
    updated_at: str = ""


class Event(Struct, frozen=True):
    """Every event that we take has this one shape, with the parts that it lacks left empty."""

    action: str = ""
    installation: RepoId | None = None
    repository: Repository | None = None
    sender: User | None = None
    changes: Changes | None = None
    issue: Issue | None = None
    pull_request: Pull | None = None
    comment: Comment | None = None
    review: Comment | None = None
    label: Label | None = None
    assignee: User | None = None
    merge_group: MergeGroup | None = None
    check_run: CheckRef | None = None
    check_suite: CheckRef | None = None
    workflow_run: WorkflowRun | None = None
    repositories_added: tuple[RepoId, ...] = ()
    repositories_removed: tuple[RepoId, ...] = ()
    # push
    ref: str = ""
    before: str = ""
    after: str = ""
    forced: bool = False
    deleted: bool = False
    commits: tuple[PushedCommit, ...] = ()
    # Ours, not GitHub's: the push is so large that only its commits' ids were read.
    ids_only: bool = False
    # status
    sha: str = ""
    state: str = ""
    context: str = ""

    @property
    def actor(self) -> User:
        return self.sender or GHOST

    @property
    def pushed_paths(self) -> set[str] | None:
        """The files that a push edits. None if it does not list them all."""
        if self.forced or self.ids_only or not 0 < len(self.commits) < _MAX_LISTED_COMMITS:
            return None
        return {path for c in self.commits for path in (*c.added, *c.modified, *c.removed)}

    @property
    def pushed_branch(self) -> str:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else ""


class _CommitId(Struct, frozen=True):
    id: str


class _LargeEvent(Event, frozen=True):
    commits: tuple[_CommitId, ...] = ()  # type: ignore[assignment]


def decode_event(payload: bytes) -> Event:
    if len(payload) <= MAX_READ_BYTES:
        return json.decode(payload, type=Event)
    large = json.decode(payload, type=_LargeEvent)
    commits = tuple(PushedCommit(commit.id) for commit in large.commits)
    return replace(large, commits=commits, ids_only=True)


def repo_ref(installation: int, repository: Repository | None) -> RepoRef:
    if repository is None:
        return RepoRef(installation)
    return RepoRef(
        installation,
        repository.id,
        repository.full_name,
        repository.default_branch,
        repository.clone_url,
        repository.html_url,
    )
