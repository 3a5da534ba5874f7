"""The commits with which GitHub lands or reverts a pull request, with its default messages."""

from functools import cached_property

from bot.sandbox.errors import ApiError
from bot.sandbox.gitstore import trees
from bot.sandbox.model.git_repo import GitRepo

GITHUB = "GitHub <noreply@github.com>"


class Comparison:
    """What a head adds to a base. Each answer is worked out once, when it is first needed."""

    def __init__(self, repo: GitRepo, base: str, head: str) -> None:
        self.repo, self.base, self.head = repo, base, head

    @cached_property
    def commits(self) -> list[str]:
        return self.repo.history.between(self.base, self.head)

    @cached_property
    def merge_base(self) -> str:
        if sha := self.repo.history.merge_base(self.base, self.head):
            return sha
        raise ApiError(404, f"No common ancestor between {self.base} and {self.head}.")

    def _tree(self, sha: str) -> str:
        return self.repo.store.commit(sha).tree

    @cached_property
    def size(self) -> tuple[int, int, int]:
        return trees.size(self.repo.store, self._tree(self.merge_base), self._tree(self.head))

    @cached_property
    def files(self) -> list[trees.FileDiff]:
        return trees.diff(self.repo.store, self.merge_base, self.head)

    @cached_property
    def merged_tree(self) -> str | None:
        sides = map(self._tree, (self.merge_base, self.base, self.head))
        return trees.merge(self.repo.store, *sides)

    @cached_property
    def test_merge(self) -> str | None:
        if not self.merged_tree:
            return None
        message = f"Merge {self.head} into {self.base}"
        parents = [self.base, self.head]
        return web_commit(self.repo, self.merged_tree, parents, message, GITHUB)


def web_commit(repo: GitRepo, tree: str, parents: list[str], message: str, author: str) -> str:
    """A commit that GitHub makes and vouches for."""
    sign = repo.gh.signature
    sha = repo.store.write_commit(tree, parents, message, sign(author), sign(GITHUB))
    repo.verified.add(sha)
    return sha


def not_mergeable() -> ApiError:
    return ApiError(405, "Pull Request is not mergeable")


def clean(comparison: Comparison) -> str:
    if not comparison.merged_tree:
        raise not_mergeable()
    return comparison.merged_tree


def apply(repo: GitRepo, onto: str, before: str, after: str) -> str:
    """The tree of `onto` with the change from `before` to `after`."""
    tree = trees.merge(repo.store, *(repo.store.commit(sha).tree for sha in (before, onto, after)))
    if not tree:
        raise not_mergeable()
    return tree


def squash_message(change: Comparison, number: int, title: str, author: str) -> str:
    commits = [c for c in map(change.repo.store.commit, change.commits) if len(c.parents) == 1]
    if len(commits) == 1:
        subject, newline, rest = commits[0].message.partition("\n")
        message = f"{subject} (#{number}){newline}{rest}"
    else:
        message = "\n\n".join([f"{title} (#{number})", *(f"* {c.message}" for c in commits)])
    own = change.repo.gh.user(author).email
    others = {c.author.email: c.author.name for c in commits if c.author.email != own}
    trailers = "\n".join(f"Co-authored-by: {name} <{email}>" for email, name in others.items())
    rule = "\n\n---------" if trailers and len(commits) > 1 else ""
    return f"{message}{rule}\n\n{trailers}"


def rebase(change: Comparison, tip: str, by: str) -> str:
    store = change.repo.store
    for commit in map(store.commit, change.commits):
        if len(commit.parents) > 1:
            continue
        tree = apply(change.repo, tip, commit.parents[0], commit.sha)
        if tree != store.commit(tip).tree:
            # GitHub always rewrites, even where a fast-forward would do.
            committer = change.repo.gh.signature(f"{by} <noreply@github.com>")
            tip = store.write_commit(tree, [tip], commit.message, commit.author, committer)
    return tip


def revert(change: Comparison, sha: str, title: str, tip: str, by: str) -> str:
    """Commits on `tip` that undo a change that landed as `sha`, one for each that landed."""
    repo = change.repo
    while not repo.history.contains(change.base, sha):
        commit = repo.store.commit(sha)
        subject = title if len(commit.parents) > 1 else commit.message.partition("\n")[0]
        note = "" if len(commit.parents) > 1 else f"\n\nThis reverts commit {sha}."
        tree = apply(repo, tip, sha, commit.parents[0])
        tip, sha = web_commit(repo, tree, [tip], f'Revert "{subject}"{note}', by), commit.parents[0]
    return tip
