"""What can go wrong in git. No message here ever holds a token."""

import re
from typing import Literal

Refusal = Literal["opening", "workflows", "secret", "ruleset", "protected", "other"]

_DENIED = re.compile(
    r"could not read Username|Authentication failed|returned error: 40[134]"
    r"|[Rr]epository (?:'.*' )?not found"
)
_UNREADABLE = re.compile(
    r"(Could not|unable to) read [0-9a-f]{40}|bad (tree )?object|missing blob|is corrupt|inflate:"
    r"|Unable to read current working directory"
)


class GitError(Exception):
    """Git or the remote failed. Worth a retry, unless a subclass says otherwise."""


class AuthFailed(GitError):
    """The remote rejected the token, or hides the repository from it."""


class PushRefused(GitError):
    """The remote understood the push and said no. A retry will not help."""

    def __init__(self, kind: Refusal, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail


class TooLarge(GitError):
    """A stated limit was passed. A retry will not help."""

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"more than {limit:,} {what}")
        self.what = what
        self.limit = limit


class BranchRenamed(Exception):
    """The remote lacks the branch that the caller takes for its default one."""


class UnknownObject(GitError):
    """The repository has no such commit."""


class ShallowHistory(GitError):
    """The answer lies beyond the edge of a shallow clone."""

    def __init__(self) -> None:
        super().__init__("this shallow clone lacks the history needed: run `git fetch --unshallow`")


class NotARepository(GitError):
    """The folder is not a clone that can be read."""


class CommandFailed(GitError):
    """A git command that needs no network failed, so the objects on disk are suspect."""


def network_error(detail: str) -> GitError:
    if "not our ref" in detail:
        return UnknownObject(detail)
    return AuthFailed(detail) if _DENIED.search(detail) else GitError(detail)


def is_unreadable(detail: str) -> bool:
    """Whether a fetch or a push failed on our own objects."""
    return any(_UNREADABLE.search(r) for r in detail.split("\n") if not r.startswith("remote:"))
