"""Issue comments, reviews and inline review comments, and the thread that holds them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from bot.sandbox.errors import Json, check_length, invalid
from bot.sandbox.model.git_repo import GitRepo

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")
# Each kind is named after its webhook.
Kind = Literal["issue_comment", "pull_request_review", "pull_request_review_comment"]


@dataclass
class Reaction:
    id: int
    content: str
    author: str
    created_at: float


class Thread:
    web_folder = "issues"

    def __init__(self, repo: GitRepo, number: int, index: dict[int, Comment]) -> None:
        self.repo, self.gh, self.number = repo, repo.gh, number
        self.index = index  # The whole repository's comments, by id.
        self.posts: dict[Kind, list[Comment]] = defaultdict(list)
        self.locked = False
        self.created_at = self.updated_at = self.gh.now()

    @property
    def html_url(self) -> str:
        return f"{self.repo.html_url}/{self.web_folder}/{self.number}"

    @property
    def comments(self) -> list[Comment]:
        return list(self.posts["issue_comment"])

    @property
    def bot_comments(self) -> list[Comment]:
        return [comment for comment in self.comments if comment.author == self.gh.bot_login]

    def comment(self, body: str, *, by: str = "maintainer") -> Comment:
        return Comment(self, "issue_comment", body, self.gh.user(by).login)


class Comment:
    def __init__(
        self, issue: Thread, kind: Kind, body: str | None, author: str, detail: Json | None = None
    ) -> None:
        self.issue, self.kind, self.author, self.detail = issue, kind, author, detail or {}
        self._check(body)
        self.body = body or ""
        self.id = issue.gh.next_id()
        self.created_at = self.updated_at = issue.gh.now()
        self.listed_at = issue.gh.known_at()
        self.edits: list[str] = []  # Earlier bodies, oldest first.
        self.written_at = [self.created_at]  # Of each of those, and of the present one.
        self.editor: str | None = None
        self.reaction_records: list[Reaction] = []
        self._siblings = issue.posts[kind]
        self._siblings.append(self)
        issue.index[self.id] = self
        self._emit("submitted" if kind == "pull_request_review" else "created", author)

    def __repr__(self) -> str:
        return f"<Comment by {self.author}: {self.body!r}>"

    @property
    def html_url(self) -> str:
        anchor = {
            "issue_comment": "issuecomment-",
            "pull_request_review": "pullrequestreview-",
            "pull_request_review_comment": "discussion_r",
        }
        return f"{self.issue.html_url}#{anchor[self.kind]}{self.id}"

    @property
    def resource(self) -> str:
        return self.kind.title().replace("_", "")

    @property
    def reactions(self) -> list[str]:
        return [reaction.content for reaction in self.reaction_records]

    def edit(self, body: str, *, by: str | None = None) -> None:
        self._check(body)
        if body == self.body:
            return
        self.edits.append(self.body)
        self.body, self.updated_at = body, self.issue.gh.now()
        self.written_at.append(self.updated_at)
        self.editor = by or self.author
        self._emit("edited", self.editor, changes={"body": {"from": self.edits[-1]}})

    def delete(self, *, by: str | None = None) -> None:
        self._siblings.remove(self)
        del self.issue.index[self.id]
        self._emit("deleted", by or self.author)

    def react(self, content: str, *, by: str = "maintainer") -> Reaction:
        if content not in REACTIONS:
            raise invalid("Reaction", "invalid", field="content")
        for reaction in self.reaction_records:
            if (reaction.content, reaction.author) == (content, by):
                return reaction
        gh = self.issue.gh
        self.reaction_records.append(Reaction(gh.next_id(), content, by, gh.now()))
        gh.changed()
        return self.reaction_records[-1]

    def _check(self, body: str | None) -> None:
        check_length("IssueComment", "body", body, 65536)
        if not (body or "").strip() and self.kind != "pull_request_review":
            message = "Body cannot be blank"
            raise invalid("IssueComment", "unprocessable", field="data", message=message)

    def _emit(self, action: str, by: str, **extra: Json) -> None:
        self.issue.updated_at = self.issue.gh.now()
        self.issue.repo.emit(self.kind, by, action=action, comment=self, **extra)
