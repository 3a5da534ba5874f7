"""The ways in which GitHub lands a pull request, with its default messages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.sandbox.errors import ApiError
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.model import pushes
from bot.sandbox.shapes import commits as shapes

if TYPE_CHECKING:
    from bot.sandbox.model.pulls import Comparison, Pull
    from bot.sandbox.model.repo import Repo

GITHUB = "GitHub <noreply@github.com>"
QUEUE = "github-merge-queue[bot]"


@dataclass(frozen=True)
class QueueEntry:
    position: int
    ref: str
    base: str
    head: str


def web_commit(repo: Repo, tree: str, parents: list[str], message: str, author: str) -> str:
    """A commit that GitHub makes and vouches for."""
    sign = repo.gh.signature
    sha = repo.store.write_commit(tree, parents, message, sign(author), sign(GITHUB))
    repo.verified.add(sha)
    return sha


def _not_mergeable() -> ApiError:
    return ApiError(405, "Pull Request is not mergeable")


def clean(comparison: Comparison) -> str:
    if not comparison.merged_tree:
        raise _not_mergeable()
    return comparison.merged_tree


def _apply(repo: Repo, onto: str, before: str, after: str) -> str:
    """The tree of `onto` with the change from `before` to `after`."""
    tree = trees.merge(repo.store, *(repo.store.commit(sha).tree for sha in (before, onto, after)))
    if not tree:
        raise _not_mergeable()
    return tree


def _squash_message(pull: Pull) -> str:
    commits = [c for c in map(pull.repo.store.commit, pull.commits) if len(c.parents) == 1]
    if len(commits) == 1:
        subject, newline, rest = commits[0].message.partition("\n")
        message = f"{subject} (#{pull.number}){newline}{rest}"
    else:
        message = "\n\n".join(
            [f"{pull.title} (#{pull.number})", *(f"* {c.message}" for c in commits)]
        )
    own = pull.gh.user(pull.author).email
    others = {c.author.email: c.author.name for c in commits if c.author.email != own}
    trailers = "\n".join(f"Co-authored-by: {name} <{email}>" for email, name in others.items())
    rule = "\n\n---------" if trailers and len(commits) > 1 else ""
    return f"{message}{rule}\n\n{trailers}"


def _rebase(pull: Pull, tip: str, by: str) -> str:
    store = pull.repo.store
    for commit in map(store.commit, pull.commits):
        if len(commit.parents) > 1:
            continue
        tree = _apply(pull.repo, tip, commit.parents[0], commit.sha)
        if tree != store.commit(tip).tree:
            # GitHub always rewrites, even where a fast-forward would do.
            committer = pull.gh.signature(f"{by} <noreply@github.com>")
            tip = store.write_commit(tree, [tip], commit.message, commit.author, committer)
    return tip


def _land(pull: Pull, onto: str, method: str, by: str, message: str | None = None) -> str:
    if pull.state != "open" or pull.draft:
        raise _not_mergeable()
    if method == "rebase":
        return _rebase(pull, onto, by)
    repo = pull.repo
    tree = _apply(repo, onto, pull.comparison.merge_base, pull.head_sha)
    if method == "squash":
        return web_commit(repo, tree, [onto], message or _squash_message(pull), pull.author)
    if method != "merge":
        raise ValueError(f"unknown merge method {method!r}")
    source = pull.head_label.replace(":", "/")
    message = message or f"Merge pull request #{pull.number} from {source}\n\n{pull.title}"
    return web_commit(repo, tree, [onto, pull.head_sha], message, by)


def merge(pull: Pull, method: str, by: str, message: str | None) -> str:
    repo, before, entry = pull.repo, pull.comparison.base, pull.queued
    ready = entry and entry.base == before
    sha = entry.head if entry and ready else _land(pull, before, method, by, message)
    pushes.move(repo, f"refs/heads/{pull.base}", sha, QUEUE if entry else by, merging=pull)
    pull.mark_merged(before, sha, by)
    if entry:
        pull.queued = None
        _emit_group(pull, entry, action="destroyed", reason="merged")
        repo.move(entry.ref, ZERO, QUEUE)
    if pull.base == repo.default_branch:
        for issue in pushes.closed_by(repo, pull.body or ""):
            issue.close(by=by)
    return sha


def enqueue(pull: Pull, method: str, by: str) -> str:
    ahead = [p.queued for p in pull.repo.open_pulls if p.queued and p.base == pull.base]
    base = max(ahead, key=lambda entry: entry.position).head if ahead else pull.comparison.base
    ref = f"refs/heads/gh-readonly-queue/{pull.base}/pr-{pull.number}-{base}"
    pull.queued = QueueEntry(pull.gh.next_id(), ref, base, _land(pull, base, method, by))
    pull.record("added_to_merge_queue", by)
    pull.emit("enqueued", by)
    pull.repo.move(ref, pull.queued.head, QUEUE)
    _emit_group(pull, pull.queued, action="checks_requested")
    return pull.queued.head


def _emit_group(pull: Pull, entry: QueueEntry, **fields: str) -> None:
    group = {
        "head_sha": entry.head,
        "head_ref": entry.ref,
        "base_sha": entry.base,
        "base_ref": f"refs/heads/{pull.base}",
        "head_commit": shapes.simple(pull.repo, entry.head),
    }
    pull.gh.emit(pull.repo, "merge_group", QUEUE, lambda: {**fields, "merge_group": group})


def revert(pull: Pull, by: str) -> str:
    """Commits on the base's tip that undo the landing, one for each that landed."""
    if not pull.landed_sha:
        raise ValueError("only a merged pull request can be reverted")
    repo, tip, sha = pull.repo, pull.repo.sha(pull.base), pull.landed_sha
    while not repo.history.contains(pull.comparison.base, sha):
        commit = repo.store.commit(sha)
        subject = pull.title if len(commit.parents) > 1 else commit.message.partition("\n")[0]
        note = "" if len(commit.parents) > 1 else f"\n\nThis reverts commit {sha}."
        tree = _apply(repo, tip, sha, commit.parents[0])
        tip, sha = web_commit(repo, tree, [tip], f'Revert "{subject}"{note}', by), commit.parents[0]
    return tip
