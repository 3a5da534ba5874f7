"""Pull requests."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from bot.sandbox.errors import ApiError, Json, invalid
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model import merges
from bot.sandbox.model.comments import Comment
from bot.sandbox.model.issues import Issue
from bot.sandbox.shapes import accounts
from bot.sandbox.shapes import pulls as shapes

if TYPE_CHECKING:
    from bot.sandbox.model.repo import Repo


class Comparison:
    """What a head adds to a base. Each answer is worked out once, when it is first needed."""

    def __init__(self, repo: Repo, base: str, head: str) -> None:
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
        return merges.web_commit(self.repo, self.merged_tree, parents, message, merges.GITHUB)


class Pull(Issue):
    resource = "PullRequest"
    web_folder = "pull"

    def __init__(
        self,
        repo: Repo,
        title: str,
        body: str | None,
        author: str,
        number: int | None,
        *,
        head: str,
        base: str,
        comparison: Comparison,
        draft: bool = False,
        fork: bool = False,
    ) -> None:
        super().__init__(repo, title, body, author, number)
        self.head, self.base, self.draft, self.fork = head, base, draft, fork
        self.head_sha = comparison.head
        self._comparison = comparison
        self.pull_id = self.gh.next_id()  # On GitHub it differs from the issue's id.
        self.landed_sha: str | None = None
        self.requested_reviewers: list[str] = []
        self.auto_merge: Json | None = None
        self.queued: merges.QueueEntry | None = None
        repo.store.set_ref(f"refs/pull/{self.number}/head", self.head_sha)

    @property
    def comparison(self) -> Comparison:
        """Follows both branches while the pull request is open, and is then frozen."""
        ends = (self.repo.tip(self.base) or self._comparison.base, self.head_sha)
        if self.state == "open" and ends != (self._comparison.base, self._comparison.head):
            self._comparison = Comparison(self.repo, *ends)
        return self._comparison

    @property
    def commits(self) -> list[str]:
        return self.comparison.commits

    @property
    def merged(self) -> bool:
        return self.landed_sha is not None

    @property
    def mergeable(self) -> bool | None:
        return None if self.merged else self.comparison.merged_tree is not None

    @property
    def merge_commit_sha(self) -> str | None:
        return self.landed_sha or self.comparison.test_merge

    @property
    def head_label(self) -> str:
        return f"{self.author if self.fork else self.repo.owner}:{self.head}"

    def push(self, files: Files, message: str = "Update files", *, by: str | None = None) -> str:
        by = by or self.author
        sha = self.repo.make_commit(self.head_sha, files, message, by)
        self._push(sha, by)
        return sha

    def update_branch(self, *, by: str | None = None) -> str:
        """Merge the base into the head."""
        by = by or self.author
        message = f"Merge branch '{self.base}' into {self.head}"
        parents = [self.head_sha, self.comparison.base]
        sha = merges.web_commit(self.repo, merges.clean(self.comparison), parents, message, by)
        self._push(sha, by)
        return sha

    def _push(self, sha: str, by: str) -> None:
        if not self.fork:
            self.repo.move(f"refs/heads/{self.head}", sha, by)
        elif self.state == "open":
            self.synchronize(sha, by)

    def synchronize(self, sha: str, by: str) -> None:
        before = self.head_sha
        self._set_head(sha)
        self.emit("synchronize", by, before=before, after=sha)

    def _set_head(self, sha: str) -> None:
        self.head_sha = sha
        self.repo.store.set_ref(f"refs/pull/{self.number}/head", sha)

    def review(
        self, body: str | None, *, by: str = "maintainer", state: str = "COMMENTED"
    ) -> Comment:
        detail = {"state": state, "commit_id": self.head_sha}
        return Comment(self, "pull_request_review", body, by, detail)

    def review_comment(
        self, body: str, *, by: str = "maintainer", path: str = "README.md", line: int = 1
    ) -> Comment:
        review = self.review(None, by=by)
        detail = {"path": path, "line": line, "commit_id": self.head_sha, "review": review.id}
        return Comment(self, "pull_request_review_comment", body, by, detail)

    def request_review(self, login: str, *, by: str = "maintainer") -> None:
        if login not in self.requested_reviewers:
            self.requested_reviewers.append(login)
            self.emit("review_requested", by, requested_reviewer=accounts.user(self.gh, login))

    def retarget(self, base: str, *, by: str | None = None) -> None:
        if not self.repo.tip(base):
            raise invalid("PullRequest", "invalid", field="base")
        was = {"ref": {"from": self.base}, "sha": {"from": self.comparison.base}}
        self.base = base
        self.record("base_ref_changed", by or self.author)
        self.emit("edited", by or self.author, changes={"base": was})

    def set_draft(self, draft: bool, *, by: str | None = None) -> None:
        self.draft = draft
        self.emit("converted_to_draft" if draft else "ready_for_review", by or self.author)

    def merge(
        self, method: str = "squash", *, by: str = "maintainer", message: str | None = None
    ) -> str:
        return merges.merge(self, method, by, message)

    def enqueue(self, method: str = "squash", *, by: str = "maintainer") -> str:
        """Enter the merge queue. Returns the merge group's head, which `merge` then lands."""
        return merges.enqueue(self, method, by)

    def revert(self, *, by: str = "maintainer") -> Pull:
        """Open the pull request that GitHub's Revert button makes."""
        head = f"revert-{self.number}-{self.head}"
        self.repo.branch(head, merges.revert(self, by), by=by)
        body = f"Reverts {self.repo.full_name}#{self.number}"
        title = f'Revert "{self.title}"'
        return self.repo.open_pull(title, head=head, base=self.base, body=body, by=by)

    def mark_merged(self, before: str, sha: str, by: str) -> None:
        """`sha` has just replaced `before` as the base's tip, and holds this pull request."""
        self._comparison = Comparison(self.repo, before, self.head_sha)
        self.landed_sha = sha
        for commit in {*self.repo.history.between(before, sha), *self._comparison.commits}:
            self.repo.merged_by_commit.setdefault(commit, []).append(self)
        self.record("merged", by, sha)
        super().close(by=by)

    def close(
        self, *, by: str = "maintainer", commit_id: str | None = None, reason: str = "completed"
    ) -> None:
        self._comparison, self.auto_merge = self.comparison, None
        super().close(by=by, commit_id=commit_id, reason=reason)

    def reopen(self, *, by: str = "maintainer") -> None:
        tip = self.head_sha if self.fork else self.repo.tip(self.head)
        if self.merged or not tip:
            cause = "It is merged." if self.merged else f"The {self.head} branch has been deleted."
            raise invalid("PullRequest", field="state", message=f"state cannot be changed. {cause}")
        self._set_head(tip)
        super().reopen(by=by)

    def delete(self, *, by: str = "maintainer") -> None:
        raise ValueError("GitHub cannot delete a pull request")

    def emit(self, action: str, by: str, **extra: Any) -> None:
        self.updated_at = self.gh.now()
        fields = {"action": action, "number": self.number, **extra}
        fresh = action in ("opened", "synchronize")
        self.gh.emit(
            self.repo,
            "pull_request",
            by,
            lambda: fields | {"pull_request": shapes.full(self, fresh)},
        )

    def as_issue(self) -> Json:
        return shapes.as_issue(self)

    def comment_payload(self, comment: Comment) -> Json:
        if comment.kind == "issue_comment":
            return super().comment_payload(comment)
        return shapes.review_payload(self, comment)
