"""Issues, and what pull requests share with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bot.sandbox.errors import ApiError, Json, check_length, invalid
from bot.sandbox.model.comments import Comment, Kind
from bot.sandbox.shapes import accounts
from bot.sandbox.shapes import issues as shapes

if TYPE_CHECKING:
    from bot.sandbox.model.releases import Milestone
    from bot.sandbox.model.repo import Repo


@dataclass
class Event:
    id: int
    event: str
    actor: str
    created_at: float
    commit_id: str | None
    detail: Json


class Issue:
    resource = "Issue"
    web_folder = "issues"

    def __init__(
        self, repo: Repo, title: str, body: str | None, author: str, number: int | None
    ) -> None:
        self._check(title, body)
        if number in repo.threads:
            raise ValueError(f"#{number} exists already")
        self.repo, self.gh = repo, repo.gh
        self.title, self.body, self.author = title, body or None, self.gh.user(author).login
        self.id = self.gh.next_id()
        self.number = number or repo.last_number + 1
        self.state = "open"
        self.state_reason: str | None = None
        self.locked = self.deleted = False
        self.labels: list[str] = []
        self.assignees: list[str] = []
        self.milestone: Milestone | None = None
        self.posts: dict[Kind, list[Comment]] = defaultdict(list)
        self.events: list[Event] = []
        self.created_at = self.updated_at = self.gh.now()
        self.closed_at: float | None = None
        self.closed_by: str | None = None
        repo.threads[self.number] = self
        repo.last_number = max(repo.last_number, self.number)

    def __repr__(self) -> str:
        return f"<{self.resource} #{self.number} {self.state}: {self.title!r}>"

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/{self.web_folder}/{self.number}"

    @property
    def comments(self) -> list[Comment]:
        return list(self.posts["issue_comment"])

    @property
    def bot_comments(self) -> list[Comment]:
        return [comment for comment in self.comments if comment.author == self.gh.bot_login]

    def announce(self, labels: Sequence[str]) -> None:
        """Labels given at opening are in the `opened` payload, and each has its own event too."""
        self.labels = list(dict.fromkeys(self.repo.add_label(name).name for name in labels))
        self.emit("opened", self.author)
        for name in self.labels:
            self._label_event("labeled", name, self.author)

    def comment(self, body: str, *, by: str = "maintainer") -> Comment:
        return Comment(self, "issue_comment", body, self.gh.user(by).login)

    def label(self, *names: str, by: str = "maintainer") -> None:
        for name in [self.repo.add_label(name, by=by).name for name in names]:
            if name not in self.labels:
                self.labels.append(name)
                self._label_event("labeled", name, by)

    def unlabel(self, name: str, *, by: str = "maintainer") -> None:
        label = self.repo.labels.get(name.lower())
        if not label or label.name not in self.labels:
            raise ApiError(404, "Label does not exist")
        self.labels.remove(label.name)
        self._label_event("unlabeled", label.name, by)

    def _label_event(self, action: str, name: str, by: str) -> None:
        label = self.repo.labels[name.lower()]
        self.record(action, by, label={"name": name, "color": label.color})
        self.emit(action, by, label=shapes.label(self.repo, label))

    def assign(self, login: str, *, by: str = "maintainer") -> None:
        """As on GitHub, someone who cannot be assigned is ignored without an error."""
        involved = {self.author, *(comment.author for comment in self.comments)}
        if login in self.assignees or not (login in involved or login.lower() in self.repo.roles):
            return
        self.assignees.append(login)
        assignee = accounts.user(self.gh, login)
        self.record("assigned", by, assignee=assignee, assigner=accounts.user(self.gh, by))
        self.emit("assigned", by, assignee=assignee)

    def set_milestone(self, title: str, *, by: str = "maintainer") -> None:
        self.milestone = self.repo.releases.milestone(title)
        self.record("milestoned", by, milestone={"title": title})
        self.emit("milestoned", by, milestone=shapes.milestone(self.repo, self.milestone))

    def edit(
        self, *, title: str | None = None, body: str | None = None, by: str | None = None
    ) -> None:
        self._check(self.title if title is None else title, body)
        by = by or self.author
        changes = {}
        if title is not None and title != self.title:
            self.record("renamed", by, rename={"from": self.title, "to": title})
            changes["title"], self.title = {"from": self.title}, title
        if body is not None and body != (self.body or ""):
            changes["body"], self.body = {"from": self.body or ""}, body or None
        if changes:
            self.emit("edited", by, changes=changes)

    def close(
        self, *, by: str = "maintainer", commit_id: str | None = None, reason: str = "completed"
    ) -> None:
        if self.state == "closed":
            return
        self.state, self.state_reason = "closed", reason
        self.closed_at, self.closed_by = self.gh.now(), by
        self.record("closed", by, commit_id)
        self.emit("closed", by)

    def reopen(self, *, by: str = "maintainer") -> None:
        if self.state == "open":
            return
        self.state, self.state_reason = "open", "reopened"
        self.closed_at = self.closed_by = None
        self.record("reopened", by)
        self.emit("reopened", by)

    def lock(self, *, by: str = "maintainer") -> None:
        self.locked = True
        self.record("locked", by, lock_reason=None)
        self.emit("locked", by)

    def unlock(self, *, by: str = "maintainer") -> None:
        self.locked = False
        self.record("unlocked", by)
        self.emit("unlocked", by)

    def delete(self, *, by: str = "maintainer") -> None:
        self.deleted = True
        for comment in self.comments:
            del self.repo.comments[comment.id]
        self.emit("deleted", by)

    def record(self, event: str, by: str, commit_id: str | None = None, **detail: Any) -> None:
        self.events.append(Event(self.gh.next_id(), event, by, self.gh.now(), commit_id, detail))

    def emit(self, action: str, by: str, **extra: Any) -> None:
        self.updated_at = self.gh.now()
        self.gh.emit(
            self.repo, "issues", by, lambda: {"action": action, "issue": self.as_issue(), **extra}
        )

    def as_issue(self) -> Json:
        return shapes.issue(self)

    def comment_payload(self, comment: Comment) -> Json:
        return {"issue": self.as_issue(), "comment": shapes.comment(comment)}

    def _check(self, title: str, body: str | None) -> None:
        if not title.strip():
            raise invalid(self.resource, "missing_field", field="title")
        check_length(self.resource, "title", title, 256)
        check_length(self.resource, "body", body, 65536)
