"""A repository's name, roles and git data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.sandbox.errors import ApiError
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.history import History
from bot.sandbox.gitstore.objects import ZERO, Store, run_git
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.model.accounts import ROLES, Installation
from bot.sandbox.model.site import Site

VIOLATIONS = {
    "creation": "Cannot create ref due to creations being restricted.",
    "update": "Cannot update this protected ref.",
    "deletion": "Cannot delete this branch",
    "required_signatures": "Commits must have verified signatures.",
}
NEARBY_COMMITS = 3
BAD_REF = re.compile(r"[\x00-\x20~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$")


@dataclass(frozen=True)
class Rule:
    pattern: str
    violation: str
    kind: str
    bypass: set[str]


@dataclass(frozen=True)
class Push:
    ref: str
    before: str
    after: str
    added: list[str]
    by: str
    merging: int | None  # The pull request that this push lands.


class GitRepo:
    def __init__(self, gh: Site, owner: str, name: str, private: bool) -> None:
        self.gh, self.owner, self.name, self.private = gh, owner, name, private
        self.id = gh.next_id()
        self.created_at = gh.now()
        self.path = gh.root / f"{self.id}.git"
        self.store = Store(self.path)
        self.history = History(self.store)
        self.default_branch = "main"
        self.archived = False
        self.push_protection = False
        self.rules: list[Rule] = []
        self.verified: set[str] = set()
        self.roles: dict[str, tuple[str, str]] = {}  # Login: the role's name and its base role.
        self.teams: set[str] = set()  # Those of the owner's that have access.
        self._known_at: dict[str, float] = {}  # By a pushed commit's id, or a new ref's name.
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

    def emit(self, event: str, by: str, /, **fields: object) -> None:
        self.gh.emit(self.id, event, by, fields)

    def grant(self, login: str, role: str, *, base: str = "write") -> None:
        """Give a standard role, or a custom one that inherits from `base`."""
        self.roles[self.gh.user(login).login.lower()] = (role, role if role in ROLES else base)

    def role(self, login: str) -> tuple[str, str]:
        role = self.roles.get(login.lower(), ("none", "none"))
        return ("read", "read") if role[1] == "none" and not self.private else role

    def allows(self, login: str, role: str) -> bool:
        return ROLES.index(self.role(login)[1]) >= ROLES.index(role)

    def protect(self, pattern: str, rule: str = "creation", *, bypass: Iterable[str] = ()) -> None:
        self.rules.append(Rule(pattern, VIOLATIONS[rule], rule, set(bypass)))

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

    def usable_name(self, ref: str) -> bool:
        """Git's rules for names, and no clash between a ref and a folder of refs."""
        if ref in self.store.refs:
            return True
        if not ref.startswith("refs/") or ref.count("/") < 2 or BAD_REF.search(ref):
            return False
        folders = (ref[: match.start()] for match in re.finditer("/", ref))
        if any(folder in self.store.refs for folder in folders):
            return False
        return not any(other.startswith(f"{ref}/") for other in self.store.refs)

    def added_by(self, ref: str, sha: str) -> list[str]:
        """The commits that a move adds to a branch. A new one continues another branch."""
        if sha == ZERO or not ref.startswith("refs/heads/"):
            return []
        if ref in self.store.refs:
            return self.history.between(self.store.refs[ref], sha)
        tips = {tip for name, tip in self.store.refs.items() if name.startswith("refs/heads/")}
        start = sha
        for _ in range(NEARBY_COMMITS):
            if start in tips:
                return self.history.between(start, sha)
            start = next(iter(self.history.parents(start)), start)
        return self.history.between(self.tip(self.default_branch), sha)

    def received(self, sha: str) -> None:
        self._known_at.setdefault(sha, self.gh.known_at())

    def is_unheard_of(self, sha_or_ref: str) -> bool:
        """Whether git has it, and the API does not yet."""
        return self._known_at.get(sha_or_ref, 0) > self.gh.clock.now()

    def move(self, ref: str, sha: str, by: str, *, merging: int | None = None) -> None:
        before = self.store.refs.get(ref, ZERO)
        if before == sha:
            return
        if not self.usable_name(ref):
            raise ValueError(f"{ref} cannot be a ref here")
        push = Push(ref, before, sha, self.added_by(ref, sha), by, merging)
        self.store.set_ref(ref, sha)
        if push.added:
            self.received(sha)
        if before == ZERO:
            self._known_at[ref] = self.gh.known_at()
        _, folder, name = ref.split("/", 2)
        if folder not in ("heads", "tags"):
            return
        fields = {"ref": name, "ref_type": "tag" if folder == "tags" else "branch"}
        fields["pusher_type"] = "user"
        if sha == ZERO:
            self.emit("delete", by, **fields)
        elif before == ZERO:
            self.emit("create", by, **fields, master_branch=self.default_branch, description=None)
        self.emit("push", by, push=push)
        if folder == "heads":
            self._on_push(name, push)

    def _on_push(self, branch: str, push: Push) -> None:
        """Each layer above adds what a push to a branch does to its own records."""
