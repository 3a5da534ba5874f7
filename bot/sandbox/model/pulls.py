"""Pull requests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.sandbox.errors import Json, invalid, not_found
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model import merges
from bot.sandbox.model.checks import Checks
from bot.sandbox.model.comments import Comment
from bot.sandbox.model.git_repo import Push
from bot.sandbox.model.issues import Issue, IssueRepo, as_known
from bot.sandbox.model.merges import Comparison
from bot.sandbox.model.site import Site

__all__ = ["Comparison", "Pull", "PullRepo", "QueueEntry"]

QUEUE = "github-merge-queue[bot]"


@dataclass(frozen=True)
class QueueEntry:
    position: int
    ref: str
    base: str
    head: str
    base_ref: str


class Pull(Issue):
    resource = "PullRequest"
    web_folder = "pull"
    repo: PullRepo

    def __init__(
        self,
        repo: PullRepo,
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
        self.requested_teams: list[str] = []
        self.auto_merge: Json | None = None
        self.queued: QueueEntry | None = None
        self._set_head(self.head_sha)
        repo.by_head[head][self.number] = self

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
    def blocked(self) -> bool:
        """Whether a required check has yet to pass."""
        required = self.repo.required_checks
        return bool(required) and not self.repo.checks.all_pass(self.head_sha, required)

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

    def _changed(self) -> None:
        super()._changed()
        self.repo.unindexed.add(self.number)

    def _set_head(self, sha: str) -> None:
        self.head_sha = sha
        self.repo.by_head[sha][self.number] = self
        self.repo.store.set_ref(f"refs/pull/{self.number}/head", sha)
        if self.fork:
            self.repo.received(sha)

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
            self.emit("review_requested", by, requested_reviewer=self.gh.user(login))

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
        repo, before, entry = self.repo, self.comparison.base, self.queued
        ready = entry and entry.base == before
        sha = entry.head if entry and ready else self._land(before, method, by, message)
        repo.move(f"refs/heads/{self.base}", sha, QUEUE if entry else by, merging=self.number)
        self.mark_merged(before, sha, by)
        if entry:
            self.queued = None
            repo.emit("merge_group", QUEUE, action="destroyed", reason="merged", merge_group=entry)
            repo.move(entry.ref, ZERO, QUEUE)
        if self.base == repo.default_branch:
            for issue in repo.closed_by(self.body or ""):
                issue.close(by=by)
        return sha

    def enqueue(self, method: str = "squash", *, by: str = "maintainer") -> str:
        """Enter the merge queue. Returns the merge group's head, which `merge` then lands."""
        ahead = [p.queued for p in self.repo.open_pulls if p.queued and p.base == self.base]
        base = max(ahead, key=lambda entry: entry.position).head if ahead else self.comparison.base
        ref = f"refs/heads/gh-readonly-queue/{self.base}/pr-{self.number}-{base}"
        position, head = self.gh.next_id(), self._land(base, method, by)
        self.queued = QueueEntry(position, ref, base, head, f"refs/heads/{self.base}")
        self.record("added_to_merge_queue", by)
        self.emit("enqueued", by)
        self.repo.move(ref, head, QUEUE)
        self.repo.emit("merge_group", QUEUE, action="checks_requested", merge_group=self.queued)
        return head

    def _land(self, onto: str, method: str, by: str, message: str | None = None) -> str:
        if self.state != "open" or self.draft:
            raise merges.not_mergeable()
        repo, change = self.repo, self.comparison
        if method == "rebase":
            return merges.rebase(change, onto, by)
        tree = merges.apply(repo, onto, change.merge_base, self.head_sha)
        if method == "squash":
            message = message or merges.squash_message(change, self.number, self.title, self.author)
            return merges.web_commit(repo, tree, [onto], message, self.author)
        if method != "merge":
            raise ValueError(f"unknown merge method {method!r}")
        source = self.head_label.replace(":", "/")
        message = message or f"Merge pull request #{self.number} from {source}\n\n{self.title}"
        return merges.web_commit(repo, tree, [onto, self.head_sha], message, by)

    def revert(self, *, by: str = "maintainer") -> Pull:
        """Open the pull request that GitHub's Revert button makes."""
        if not self.landed_sha:
            raise ValueError("only a merged pull request can be reverted")
        head, tip = f"revert-{self.number}-{self.head}", self.repo.sha(self.base)
        undone = merges.revert(self.comparison, self.landed_sha, self.title, tip, by)
        self.repo.branch(head, undone, by=by)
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
        self._changed()
        fields = {"action": action, "number": self.number, **extra}
        self.repo.emit("pull_request", by, **fields, pull_request=self)


class PullRepo(IssueRepo):
    def __init__(self, gh: Site, owner: str, name: str, private: bool) -> None:
        super().__init__(gh, owner, name, private)
        self.allow_auto_merge = False
        self.allow_drafts = True
        self.merge_methods = {"merge", "squash", "rebase"}
        self.required_checks: list[str] = []
        self.merged_by_commit: dict[str, list[Pull]] = {}
        # With thousands open, no call may go through them all. These only ever grow.
        self.by_head: dict[str, dict[int, Pull]] = defaultdict(dict)  # By branch and by commit.
        self._by_commit: dict[str, set[int]] = defaultdict(set)
        self.unindexed: set[int] = set()  # Their commits may have changed.
        self.checks = Checks(self, on_result=self._auto_merge)

    @property
    def issues(self) -> list[Issue]:
        return [t for t in self.threads.values() if not isinstance(t, Pull) and not t.deleted]

    @property
    def pulls(self) -> list[Pull]:
        return [thread for thread in self.threads.values() if isinstance(thread, Pull)]

    @property
    def open_pulls(self) -> list[Pull]:
        return [pull for pull in self.pulls if pull.state == "open"]

    def open_pulls_at(self, head: str) -> list[Pull]:
        """Those whose head is this branch or commit."""
        found = (pull for _, pull in sorted(self.by_head.get(head, {}).items()))
        return [
            pull for pull in found if pull.state == "open" and head in (pull.head, pull.head_sha)
        ]

    def pull(self, number: int) -> Pull:
        if isinstance(pull := self.threads.get(number), Pull):
            return pull
        raise not_found()

    def pulls_with(self, sha: str) -> list[Pull]:
        """The pull requests that GitHub associates with a commit."""
        merged = [pull for pull in as_known(self.merged_by_commit.get(sha, [])) if pull.merged]
        for pull in [self.pull(number) for number in self.unindexed]:
            known = pull.as_known()
            for commit in known.commits if known and known.state == "open" else ():
                self._by_commit[commit].add(pull.number)
            if known is pull:
                self.unindexed.remove(pull.number)
        near = as_known(map(self.pull, sorted(self._by_commit.get(sha, ()))))
        return merged + [pull for pull in near if pull.state == "open" and sha in pull.commits]

    def open_pull(
        self,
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
        # True, or the commit that the branch of the author's fork is at.
        fork: bool | str = False,
        number: int | None = None,
    ) -> Pull:
        start = fork if isinstance(fork, str) else None
        base = base or self.default_branch
        if not (base_sha := self.tip(base)):
            raise invalid("PullRequest", "invalid", field="base")
        serial = number or self.last_number + 1
        if files is not None or not (commits or head):
            commits = [{f"change-{serial}.txt": f"{title}\n"} if files is None else files]
        head = head or f"change-{serial}"
        if not (commits or start or self.tip(head)):
            raise invalid("PullRequest", "invalid", field="head")
        sha = start or self.tip(head) or base_sha
        for index, each in enumerate(commits, 1):
            default = title if len(commits) == 1 else f"{title}, part {index}"
            message, change = each if isinstance(each, tuple) else (default, each)
            sha = self.make_commit(sha, change, message, by)
        if not fork:
            self.move(f"refs/heads/{head}", sha, by)
        label = f"{by if fork else self.owner}:{head}"
        if any(pull.base == base and pull.head_label == label for pull in self.open_pulls_at(head)):
            raise invalid("PullRequest", message=f"A pull request already exists for {label}.")
        comparison = Comparison(self, base_sha, sha)
        if not comparison.commits:
            raise invalid("PullRequest", message=f"No commits between {base} and {head}")
        if not self.history.merge_base(base_sha, sha):
            raise invalid(
                "PullRequest", message=f"The {head} branch has no history in common with {base}"
            )
        if draft and not self.allow_drafts:
            raise invalid(
                "PullRequest", message="Draft pull requests are not supported in this repository."
            )
        pull = Pull(
            self,
            title,
            body,
            by,
            number,
            head=head,
            base=base,
            comparison=comparison,
            draft=draft,
            fork=bool(fork),
        )
        pull.announce(labels)
        return pull

    def record_merged_pull(
        self,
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
        sha = self.sha(commit)
        parents = self.history.parents(sha)
        comparison = Comparison(self, parents[0], parents[1] if len(parents) > 1 else sha)
        head, base = f"change-{number}", base or self.default_branch
        with self.gh.silent():
            pull = Pull(self, title, body, by, number, head=head, base=base, comparison=comparison)
            pull.announce(labels)
            pull.mark_merged(parents[0], sha, "maintainer")
        return pull

    def _on_push(self, branch: str, push: Push) -> None:
        sha, by = push.after, push.by
        if sha != ZERO:
            self.checks.request_suite(sha, branch, by)
        for pull in self.open_pulls if push.before != ZERO else ():
            self.unindexed.add(pull.number)
            is_head = pull.head == branch and not pull.fork
            if sha == ZERO and (is_head or pull.base == branch):
                pull.close(by=by)
            elif is_head:
                pull.synchronize(sha, by)
            elif (
                pull.base == branch and pull.number != push.merging and pull.head_sha in push.added
            ):
                pull.mark_merged(push.before, sha, by)
        super()._on_push(branch, push)

    def _auto_merge(self, sha: str) -> None:
        for pull in self.open_pulls_at(sha):
            wanted = pull.auto_merge
            if wanted and not pull.blocked and pull.mergeable:
                pull.merge(wanted["merge_method"], by=wanted["enabled_by"]["login"])
