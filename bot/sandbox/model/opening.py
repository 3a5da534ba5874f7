"""How pull requests come to be. These functions are methods of `Repo`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.sandbox.errors import invalid
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model.pulls import Comparison, Pull

if TYPE_CHECKING:
    from bot.sandbox.model.repo import Repo


def open_pull(
    repo: Repo,
    title: str,
    *,
    commits: Sequence[Files | tuple[str, Files]] = (),
    files: Files | None = None,
    head: str | None = None,
    base: str | None = None,
    by: str = "author",
    body: str | None = None,
    labels: Sequence[str] = (),
    draft: bool = False,
    fork: bool = False,
    number: int | None = None,
) -> Pull:
    base = base or repo.default_branch
    if not (base_sha := repo.tip(base)):
        raise invalid("PullRequest", "invalid", field="base")
    serial = number or repo.last_number + 1
    if files is not None or not (commits or head):
        commits = [{f"change-{serial}.txt": f"{title}\n"} if files is None else files]
    head = head or f"change-{serial}"
    if not commits and not repo.tip(head):
        raise invalid("PullRequest", "invalid", field="head")
    sha = repo.tip(head) or base_sha
    for index, each in enumerate(commits, 1):
        default = title if len(commits) == 1 else f"{title}, part {index}"
        message, change = each if isinstance(each, tuple) else (default, each)
        sha = repo.make_commit(sha, change, message, by)
    if not fork:
        repo.move(f"refs/heads/{head}", sha, by)
    label = f"{by if fork else repo.owner}:{head}"
    if any(pull.base == base and pull.head_label == label for pull in repo.open_pulls):
        raise invalid("PullRequest", message=f"A pull request already exists for {label}.")
    comparison = Comparison(repo, base_sha, sha)
    if not comparison.commits:
        raise invalid("PullRequest", message=f"No commits between {base} and {head}")
    if not repo.history.merge_base(base_sha, sha):
        raise invalid(
            "PullRequest", message=f"The {head} branch has no history in common with {base}"
        )
    if draft and not repo.allow_drafts:
        raise invalid(
            "PullRequest", message="Draft pull requests are not supported in this repository."
        )
    pull = Pull(
        repo,
        title,
        body,
        by,
        number,
        head=head,
        base=base,
        comparison=comparison,
        draft=draft,
        fork=fork,
    )
    pull.announce(labels)
    return pull


def record_merged_pull(
    repo: Repo,
    number: int,
    title: str,
    commit: str,
    *,
    by: str = "author",
    labels: Sequence[str] = (),
    base: str | None = None,
    body: str | None = None,
) -> Pull:
    """The record of a pull request that landed as `commit`, which is in the history already."""
    sha = repo.sha(commit)
    parents = repo.history.parents(sha)
    comparison = Comparison(repo, parents[0], parents[1] if len(parents) > 1 else sha)
    head, base = f"change-{number}", base or repo.default_branch
    with repo.gh.silent():
        pull = Pull(repo, title, body, by, number, head=head, base=base, comparison=comparison)
        pull.announce(labels)
        pull.mark_merged(parents[0], sha, "maintainer")
    return pull
