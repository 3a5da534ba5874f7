"""Issues and labels, and what pull requests share with issues."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from bot.sandbox.errors import ApiError, Json, check_length, invalid, not_found
from bot.sandbox.model.comments import Comment, Thread
from bot.sandbox.model.git_repo import GitRepo, Push
from bot.sandbox.model.releases import Milestone, Releases
from bot.sandbox.model.site import Site


@dataclass
class Label:
    id: int
    name: str
    color: str
    description: str | None


@dataclass
class Event:
    id: int
    event: str
    actor: str
    created_at: float
    commit_id: str | None
    detail: Json


class Issue(Thread):
    resource = "Issue"
    repo: IssueRepo

    def __init__(
        self, repo: IssueRepo, title: str, body: str | None, author: str, number: int | None
    ) -> None:
        self._check(title, body)
        if number in repo.threads:
            raise ValueError(f"#{number} exists already")
        super().__init__(repo, number or repo.last_number + 1, repo.comments)
        self.title, self.body, self.author = title, body or None, self.gh.user(author).login
        self.id = self.gh.next_id()
        self.state = "open"
        self.state_reason: str | None = None
        self.deleted = False
        self.labels: list[str] = []
        self.assignees: list[str] = []
        self.milestone: Milestone | None = None
        self.events: list[Event] = []
        self.closed_at: float | None = None
        self.closed_by: str | None = None
        # The latest states, each with the time from which the API shows it.
        self._versions: list[tuple[float, Any]] = []
        repo.threads[self.number] = self
        repo.open_count += 1
        repo.last_number = max(repo.last_number, self.number)

    def __repr__(self) -> str:
        return f"<{self.resource} #{self.number} {self.state}: {self.title!r}>"

    def announce(self, labels: Sequence[str]) -> None:
        """Labels given at opening are in the `opened` payload, and each has its own event too."""
        self.labels = list(dict.fromkeys(self.repo.add_label(name).name for name in labels))
        self.emit("opened", self.author)
        for name in self.labels:
            self._label_event("labeled", name, self.author)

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
        self.emit(action, by, label=label)

    def can_assign(self, login: str) -> bool:
        involved = {self.author, *(comment.author for comment in self.comments)}
        return login in involved or login.lower() in self.repo.roles

    def unassign(self, login: str, *, by: str = "maintainer") -> None:
        self.assignees.remove(login)
        assignee = self.gh.user(login)
        self.record("unassigned", by, assignee=assignee, assigner=self.gh.user(by))
        self.emit("unassigned", by, assignee=assignee)

    def assign(self, login: str, *, by: str = "maintainer") -> None:
        """As on GitHub, someone who cannot be assigned is ignored without an error."""
        if login in self.assignees or not self.can_assign(login):
            return
        self.assignees.append(login)
        assignee = self.gh.user(login)
        self.record("assigned", by, assignee=assignee, assigner=self.gh.user(by))
        self.emit("assigned", by, assignee=assignee)

    def set_milestone(self, title: str, *, by: str = "maintainer") -> None:
        self.milestone = self.repo.releases.milestone(title)
        self.record("milestoned", by, milestone={"title": title})
        self.emit("milestoned", by, milestone=self.milestone)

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
        self.repo.open_count -= 1
        self.closed_at, self.closed_by = self.gh.now(), by
        self.record("closed", by, commit_id)
        self.emit("closed", by)

    def reopen(self, *, by: str = "maintainer") -> None:
        if self.state == "open":
            return
        self.state, self.state_reason = "open", "reopened"
        self.repo.open_count += 1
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
        self._changed()
        self.repo.emit("issues", by, action=action, issue=self, **extra)

    def as_known(self) -> Self | None:
        """As reads show it, which is `gh.lag` behind. None while the API has not heard of it."""
        now = self.gh.clock.now()
        if not self._versions or self._versions[-1][0] <= now:
            return self
        known: Self | None = next((then for at, then in self._versions[::-1] if at <= now), None)
        if known:
            known.labels = [name for name in known.labels if name.lower() in self.repo.labels]
        return known

    def _changed(self) -> None:
        self.updated_at = self.gh.now()
        version = copy(self)
        version._versions = []
        version.labels, version.events = list(self.labels), list(self.events)
        self._versions.append((self.gh.known_at(), version))

    def _check(self, title: str, body: str | None) -> None:
        if not title.strip():
            raise invalid(self.resource, "missing_field", field="title")
        check_length(self.resource, "title", title, 256)
        check_length(self.resource, "body", body, 65536)


T = TypeVar("T", bound=Issue)


def as_known(threads: Iterable[T]) -> list[T]:
    return [known for thread in threads if (known := thread.as_known())]


class IssueRepo(GitRepo):
    def __init__(self, gh: Site, owner: str, name: str, private: bool) -> None:
        super().__init__(gh, owner, name, private)
        self.labels: dict[str, Label] = {}  # By name in lower case.
        self.threads: dict[int, Issue] = {}
        self.last_number = 0
        self.open_count = 0
        self.comments: dict[int, Comment] = {}
        self.releases = Releases(self)

    def add_label(
        self,
        name: str,
        color: str = "ededed",
        description: str | None = None,
        *,
        by: str = "maintainer",
    ) -> Label:
        """The label of this name, made if there is none."""
        if name.lower() not in self.labels:
            check_length("Label", "name", name, 50)
            check_length("Label", "description", description, 100)
            if not name.strip():
                raise invalid("Label", "missing_field", field="name")
            label = self.labels[name.lower()] = Label(self.gh.next_id(), name, color, description)
            self.emit("label", by, action="created", label=label)
        return self.labels[name.lower()]

    def rename_label(self, name: str, new_name: str, *, by: str = "maintainer") -> None:
        label = self.labels[new_name.lower()] = self.labels.pop(name.lower())
        old, label.name = label.name, new_name
        for thread in self.threads.values():
            thread.labels = [new_name if each == old else each for each in thread.labels]
        self.emit("label", by, action="edited", label=label, changes={"name": {"from": old}})

    def delete_label(self, name: str, *, by: str = "maintainer") -> None:
        label = self.labels[name.lower()]
        for thread in self.threads.values():
            if label.name in thread.labels:
                thread.unlabel(label.name, by=by)
        del self.labels[name.lower()]
        self.emit("label", by, action="deleted", label=label)

    def issue(self, number: int) -> Issue:
        """An issue or a pull request."""
        if number not in self.threads:
            raise not_found()
        if self.threads[number].deleted:
            raise ApiError(410, "This issue was deleted")
        return self.threads[number]

    def open_issue(
        self,
        title: str,
        *,
        by: str = "author",
        labels: Sequence[str] = (),
        body: str | None = None,
        number: int | None = None,
    ) -> Issue:
        issue = Issue(self, title, body, by, number)
        issue.announce(labels)
        return issue

    def closed_by(self, text: str) -> list[Issue]:
        """The issues and pull requests that the text names after a closing keyword."""
        link = rf"https?://\S+/{re.escape(self.full_name)}/(?:issues|pull)/"
        keyword = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +"
        pattern = rf"{keyword}(?:(?:{re.escape(self.full_name)})?#|{link})(\d+)\b"
        numbers = map(int, re.findall(pattern, text, re.IGNORECASE))
        return [self.threads[number] for number in numbers if number in self.threads]

    def _on_push(self, branch: str, push: Push) -> None:
        if branch != self.default_branch:
            return
        for commit in push.added:
            for issue in self.closed_by(self.store.commit(commit).message):
                if issue.number != push.merging:
                    issue.close(by=push.by, commit_id=commit)
