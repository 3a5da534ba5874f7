"""A repository: its settings, git data, labels, issues and pull requests."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.sandbox.errors import ApiError, Json, check_length, invalid, not_found
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.history import History
from bot.sandbox.gitstore.objects import ZERO, Store, run_git
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model import opening, pushes
from bot.sandbox.model.accounts import ROLES, Installation
from bot.sandbox.model.checks import Checks
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.releases import Releases
from bot.sandbox.shapes import issues as shapes

if TYPE_CHECKING:
    from bot.sandbox.model.comments import Comment
    from bot.sandbox.model.world import World


@dataclass
class Label:
    id: int
    name: str
    color: str
    description: str | None


class Repo:
    def __init__(self, gh: World, owner: str, name: str, private: bool) -> None:
        self.gh, self.owner, self.name, self.private = gh, owner, name, private
        self.id = gh.next_id()
        self.created_at = gh.now()
        self.path = gh.root / f"{self.id}.git"
        self.store = Store(self.path)
        self.history = History(self.store)
        self.default_branch = "main"
        self.archived = False
        self.allow_auto_merge = False
        self.allow_drafts = True
        self.required_checks: list[str] = []
        self.rules: list[pushes.Rule] = []
        self.verified: set[str] = set()
        self.roles: dict[str, tuple[str, str]] = {}  # Login: the role's name and its base role.
        self.labels: dict[str, Label] = {}  # By name in lower case.
        self.threads: dict[int, Issue] = {}
        self.last_number = 0
        self.comments: dict[int, Comment] = {}
        self.merged_by_commit: dict[str, list[Pull]] = {}
        self.checks = Checks(self)
        self.check = self.checks.latest
        self.report_check = self.checks.report
        self.report_status = self.checks.report_status
        self.releases = Releases(self)
        self.grant("maintainer", "maintain")

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.gh.api_url}/repos/{self.full_name}"

    @property
    def html_url(self) -> str:
        return f"{self.gh.web_url}/{self.full_name}"

    @property
    def clone_url(self) -> str:
        return f"{self.html_url}.git"

    @property
    def installation(self) -> Installation | None:
        installation = self.gh.installations.get(self.owner)
        return installation if installation and self.id in installation.repo_ids else None

    def install(self, *, by: str = "maintainer") -> None:
        self.gh.install(self, by)

    def uninstall(self, *, by: str = "maintainer") -> None:
        self.gh.uninstall(self, by)

    def rename(self, name: str, *, by: str = "maintainer") -> None:
        changes = {"repository": {"name": {"from": self.name}}}
        self.name = name
        self.gh.repo_names[self.full_name.lower()] = self
        self.gh.emit(self, "repository", by, lambda: {"action": "renamed", "changes": changes})

    def archive(self, *, by: str = "maintainer") -> None:
        self.archived = True
        self.gh.emit(self, "repository", by, lambda: {"action": "archived"})

    def grant(self, login: str, role: str, *, base: str = "write") -> None:
        """Give a standard role, or a custom one that inherits from `base`."""
        self.roles[self.gh.user(login).login.lower()] = (role, role if role in ROLES else base)

    def role(self, login: str) -> tuple[str, str]:
        role = self.roles.get(login.lower(), ("none", "none"))
        return ("read", "read") if role[1] == "none" and not self.private else role

    def allows(self, login: str, role: str) -> bool:
        return ROLES.index(self.role(login)[1]) >= ROLES.index(role)

    def protect(self, pattern: str, rule: str = "creation", *, bypass: Iterable[str] = ()) -> None:
        self.rules.append(pushes.Rule(pattern, pushes.VIOLATIONS[rule], rule, set(bypass)))

    def git(self, *args: str, stdin: bytes = b"") -> str:
        """Run git in the bare repository. Refs that it moves cause no events."""
        output = run_git(self.path, *args, stdin=stdin)
        self.store.reload_refs()
        return output.removesuffix("\n")

    def refs(self, prefix: str) -> dict[str, str]:
        found = sorted(item for item in self.store.refs.items() if item[0].startswith(prefix))
        return {ref.removeprefix(prefix): sha for ref, sha in found}

    @property
    def branches(self) -> dict[str, str]:
        return self.refs("refs/heads/")

    def tip(self, branch: str) -> str | None:
        return self.store.refs.get(f"refs/heads/{branch}")

    def resolve(self, rev: str) -> str | None:
        """The commit that a ref or a whole or abbreviated id names."""
        rev = self.default_branch if rev == "HEAD" else rev
        names = (prefix + rev for prefix in ("", "refs/", "refs/heads/", "refs/tags/"))
        sha = next(
            (self.store.refs[name] for name in names if name in self.store.refs), rev.lower()
        )
        if re.fullmatch("[0-9a-f]{4,39}", sha):
            sha = run_git(self.path, "rev-parse", "-q", "--verify", sha, ok=(0, 1, 128)).strip()
        sha = self.store.peel(sha)
        return sha if self.store.kind(sha) == "commit" else None

    def sha(self, rev: str) -> str:
        if sha := self.resolve(rev):
            return sha
        raise ApiError(422, f"No commit found for SHA: {rev}")

    def read(self, ref: str, path: str) -> str | None:
        entry = trees.find(self.store, self.sha(ref), path)
        return self.store.read(entry[1])[1].decode(errors="surrogateescape") if entry else None

    def make_commit(self, parent: str | None, files: Files, message: str, author: str) -> str:
        """A commit that no ref points at yet."""
        tree = trees.edit(self.store, parent and self.store.commit(parent).tree, files)
        signature = self.gh.signature(author)
        parents = [parent] if parent else []
        return self.store.write_commit(tree, parents, message, signature, signature)

    def commit(
        self,
        branch: str,
        files: Files,
        message: str = "Update files",
        *,
        author: str | None = None,
        by: str = "maintainer",
    ) -> str:
        """Push one commit. A new branch starts from the default one."""
        parent = self.tip(branch) or self.tip(self.default_branch)
        sha = self.make_commit(parent, files, message, author or by)
        self.move(f"refs/heads/{branch}", sha, by)
        return sha

    def branch(self, name: str, start: str = "HEAD", *, by: str = "maintainer") -> str:
        """Create a branch, or force-push it."""
        self.move(f"refs/heads/{name}", sha := self.sha(start), by)
        return sha

    def delete_branch(self, name: str, *, by: str = "maintainer") -> None:
        self.move(f"refs/heads/{name}", ZERO, by)

    def tag(
        self, name: str, start: str = "HEAD", *, message: str = "", by: str = "maintainer"
    ) -> str:
        """Push a tag; a message makes it annotated."""
        target = sha = self.sha(start)
        if message:
            text = f"object {sha}\ntype commit\ntag {name}\ntagger {self.gh.signature(by)}\n"
            target = self.store.write("tag", f"{text}\n{message}\n".encode())
        self.move(f"refs/tags/{name}", target, by)
        return sha

    def move(self, ref: str, sha: str, by: str) -> None:
        pushes.move(self, ref, sha, by)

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
            self._emit_label("created", label, by)
        return self.labels[name.lower()]

    def rename_label(self, name: str, new_name: str, *, by: str = "maintainer") -> None:
        label = self.labels[new_name.lower()] = self.labels.pop(name.lower())
        old, label.name = label.name, new_name
        for thread in self.threads.values():
            thread.labels = [new_name if each == old else each for each in thread.labels]
        self._emit_label("edited", label, by, changes={"name": {"from": old}})

    def delete_label(self, name: str, *, by: str = "maintainer") -> None:
        label = self.labels[name.lower()]
        for thread in self.threads.values():
            if label.name in thread.labels:
                thread.unlabel(label.name, by=by)
        del self.labels[name.lower()]
        self._emit_label("deleted", label, by)

    def _emit_label(self, action: str, label: Label, by: str, **extra: Json) -> None:
        fields = {"action": action, "label": shapes.label(self, label), **extra}
        self.gh.emit(self, "label", by, lambda: fields)

    @property
    def issues(self) -> list[Issue]:
        return [t for t in self.threads.values() if not isinstance(t, Pull) and not t.deleted]

    @property
    def pulls(self) -> list[Pull]:
        return [thread for thread in self.threads.values() if isinstance(thread, Pull)]

    @property
    def open_pulls(self) -> list[Pull]:
        return [pull for pull in self.pulls if pull.state == "open"]

    def issue(self, number: int) -> Issue:
        """An issue or a pull request."""
        if number not in self.threads:
            raise not_found()
        if self.threads[number].deleted:
            raise ApiError(410, "This issue was deleted")
        return self.threads[number]

    def pull(self, number: int) -> Pull:
        if isinstance(pull := self.threads.get(number), Pull):
            return pull
        raise not_found()

    def pulls_with(self, sha: str) -> list[Pull]:
        """The pull requests that GitHub associates with a commit."""
        merged = self.merged_by_commit.get(sha, [])
        return merged + [pull for pull in self.open_pulls if sha in pull.commits]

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

    open_pull = opening.open_pull
    record_merged_pull = opening.record_merged_pull
