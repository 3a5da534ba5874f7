"""What `--continue` and `--abort` must know of a pick. It is a file in the git directory."""

import json
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from bot.clone.checkout import Checkout, Stop
from bot.config.picks import USUAL_TITLE
from bot.engine.results import Altered, Mismatch
from bot.git.commit import Commit
from bot.git.repo import HEADS
from bot.history.sources import SourceCommit


class State(Struct, kw_only=True):
    """There is one for each branch, so a pick that was left aside blocks no other."""

    branch: str
    # Where the person was before: a branch, or else a commit.
    left_branch: str
    left_commit: str
    remote: str
    target: str
    onto: str
    # The source's PR or 0, and its last commit. For a commit, the number is only a claim.
    number: int
    commit: str
    is_pull: bool
    sources: tuple[SourceCommit, ...]
    # What git was given to pick, and every file that this may write.
    commits: list[Commit]
    paths: list[str]
    category: str
    categories: tuple[str, ...]
    fixes: str
    # The tree of a plan that has no conflict, for which the next two hold.
    tree: str
    altered: Altered | None
    mismatch: Mismatch | None
    # The templates, for where there is no token to read the config with.
    title: str = USUAL_TITLE
    body: str = ""
    # Git has been given the commits.
    is_applied: bool = False
    # Those of which the person's resolution has left nothing.
    skipped: list[str] = []

    def is_asked_for(self, source: SourceCommit) -> bool:
        """The others are prerequisites."""
        return source.commit.id == self.commit or source.number == self.number

    def save(self, checkout: Checkout) -> None:
        file = _file(checkout, self.branch)
        file.parent.mkdir(exist_ok=True)
        # Unlike msgspec, `json` can write a path that is not UTF-8.
        partial = file.with_suffix(".new")
        partial.write_text(json.dumps(msgspec.to_builtins(self)))
        partial.replace(file)

    def forget(self, checkout: Checkout) -> None:
        _file(checkout, self.branch).unlink()


def unfinished(checkout: Checkout) -> list[str]:
    """The branches that have a pick."""
    names = sorted(unquote(file.stem) for file in (checkout.common / "pickwick").glob("*.json"))
    return [name for name in names if checkout.id(HEADS + name)]


def current(checkout: Checkout) -> State:
    branches, branch = unfinished(checkout), checkout.branch
    if branch not in branches:
        if checkout.operation == "rebase":
            raise Stop("a rebase is in progress. Finish it first: git rebase --continue")
        others = "".join(f"\nTo go on with another: git switch {name}" for name in branches)
        raise Stop(f"no pick is in progress on {branch or 'this commit'}.{others}")
    file = _file(checkout, branch)
    try:
        return msgspec.convert(json.loads(file.read_text()), State)
    except (ValueError, msgspec.ValidationError):
        raise Stop(f"{file} cannot be read. Delete it, and finish the pick with git") from None


def _file(checkout: Checkout, branch: str) -> Path:
    return checkout.common / "pickwick" / f"{quote(branch, safe='')}.json"
