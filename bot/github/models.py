"""The parts of GitHub's objects that we read. Decoding skips all the rest."""

from datetime import UTC, datetime

from msgspec import Struct


def seconds(timestamp: str | None) -> float:
    """Since the epoch. 0 for a time that GitHub leaves empty."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def comment_order(at: float, comment: str) -> tuple[float, int, str]:
    """Sorts a later comment last. Times are in whole seconds, and ids count up."""
    return at, len(comment), comment


def timestamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


class User(Struct, frozen=True):
    login: str
    id: int = 0
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot"


# GitHub's own name for a deleted account, which the API may give as null.
GHOST = User("ghost")


class Owner(Struct, frozen=True):
    # An enterprise has neither.
    login: str = "an enterprise"
    type: str = ""


class Installation(Struct, frozen=True):
    id: int
    created_at: str
    html_url: str
    permissions: dict[str, str]
    events: tuple[str, ...]
    account: Owner | None = None
    suspended_at: str | None = None


class Label(Struct, frozen=True):
    name: str
    description: str | None = None


class Authored(Struct, frozen=True, kw_only=True):
    user: User | None = None
    body: str | None = None

    @property
    def author(self) -> User:
        return self.user or GHOST


class Comment(Authored, frozen=True, kw_only=True):
    """An issue comment, a review or an inline review comment."""

    id: int
    html_url: str = ""
    issue_url: str = ""
    created_at: str | None = None
    updated_at: str | None = None
    # A review's, in place of `created_at`.
    submitted_at: str | None = None

    @property
    def number(self) -> int:
        """Of an issue comment's thread."""
        return int(self.issue_url.rpartition("/")[2])


class Milestone(Struct, frozen=True):
    number: int
    title: str


class Thread(Authored, frozen=True, kw_only=True):
    """What issues and PRs share."""

    number: int
    title: str = ""
    state: str = "open"
    html_url: str = ""
    labels: tuple[Label, ...] = ()
    milestone: Milestone | None = None
    locked: bool = False
    created_at: str = ""
    updated_at: str = ""
    closed_at: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.labels]


class PullLink(Struct, frozen=True):
    merged_at: str | None = None


class Issue(Thread, frozen=True, kw_only=True):
    pull_request: PullLink | None = None
    comments: int = 0


class RepoId(Struct, frozen=True):
    id: int


class Branch(Struct, frozen=True):
    ref: str
    sha: str
    repo: RepoId | None = None


class AutoMerge(Struct, frozen=True):
    merge_method: str = ""


class Reviewer(Struct, frozen=True):
    """A person or a team. Events can have either in each list."""

    login: str = ""
    slug: str = ""
    type: str = ""


class Review(Authored, frozen=True, kw_only=True):
    state: str = ""


class Pull(Thread, frozen=True, kw_only=True):
    head: Branch
    base: Branch
    node_id: str = ""
    draft: bool = False
    merged_at: str | None = None
    # Only a throwaway test merge, unless `merged_at` is set.
    merge_commit_sha: str | None = None
    auto_merge: AutoMerge | None = None
    requested_reviewers: tuple[Reviewer | None, ...] | None = None
    requested_teams: tuple[Reviewer, ...] | None = None
    # Lists leave out the fields below.
    commits: int = 0
    comments: int | None = None
    mergeable: bool | None = None


class Repository(Struct, frozen=True):
    id: int
    full_name: str
    default_branch: str = ""
    clone_url: str = ""
    html_url: str = ""
    archived: bool = False


class IssueEvent(Struct, frozen=True):
    event: str
    actor: User | None = None
    commit_id: str | None = None
    label: Label | None = None


class ChangedFile(Struct, frozen=True):
    filename: str


class GitObject(Struct, frozen=True):
    sha: str


class GitRef(Struct, frozen=True):
    object: GitObject
    ref: str = ""


class Created(Struct, frozen=True):
    id: int
