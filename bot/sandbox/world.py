"""Everything that the stand-in knows, apart from how it is served."""

from pathlib import Path

from bot.sandbox.actions import Actions
from bot.sandbox.errors import Json
from bot.sandbox.gitstore.trees import Files
from bot.sandbox.limits import RateLimits
from bot.sandbox.model import accounts
from bot.sandbox.model.accounts import Installation
from bot.sandbox.model.repo import Repo
from bot.sandbox.model.site import Site
from bot.sandbox.shapes import accounts as shapes
from bot.sandbox.shapes import events
from bot.sandbox.traffic import Recorder
from bot.sandbox.webhooks import Webhooks


class World(Site):
    def __init__(self, root: Path, slug: str) -> None:
        super().__init__(root, slug)
        self.repos: dict[int, Repo] = {}
        self.repo_names: dict[str, Repo] = {}  # Lower case, former names included.
        self.limits = RateLimits()
        self.actions = Actions(self, self.limits)
        self.git_protocol = 2  # 0 is as behind a proxy that drops the `Git-Protocol` header.
        self.manifests: dict[str, tuple[Json, float]] = {}  # By code, with the time of expiry.
        self.recorder = Recorder()
        self.webhooks = Webhooks(self, self.recorder)

    def create_repo(
        self,
        full_name: str,
        files: Files | None = None,
        *,
        private: bool = False,
        installed: bool = True,
        source: Path | None = None,
    ) -> Repo:
        owner, name = full_name.split("/")
        repo = Repo(self, self.user(owner, "Organization").login, name, private, self.repo_names)
        self.repos[repo.id] = self.repo_names[full_name.lower()] = repo
        if source:
            repo.default_branch = repo.store.borrow(source)
            repo.store.set_head(repo.default_branch)
            repo.history.preload()
        if files or not source:
            with self.silent():
                repo.commit(repo.default_branch, files or {"README.md": name}, "Initial commit")
        if installed:
            repo.install()
        return repo

    def fork(self, repo: Repo, login: str) -> Repo:
        self.user(login)
        fork = self.create_repo(f"{login}/{repo.name}", installed=False, source=repo.path)
        fork.grant(login, "admin")
        repo.forks[login.lower()] = fork
        return fork

    def announce(self, installed: Installation, action: str, repo_ids: list[int], by: str) -> None:
        listed = [shapes.repository_name(self.repos[repo_id]) for repo_id in repo_ids]
        event = "installation"
        fields: Json = {"repositories": listed}
        if action in ("added", "removed"):
            event = "installation_repositories"
            fields = {"repositories_added": [], "repositories_removed": [], "requester": None}
            fields |= {f"repositories_{action}": listed, "repository_selection": "selected"}
        fields |= {"installation": shapes.installation(self, installed)}
        self.send(event, {"action": action, **fields, "sender": shapes.user(self, by)})

    def ping(self) -> None:
        self.send("ping", shapes.ping(self))

    def emit(self, repo_id: int, event: str, by: str, fields: dict[str, object]) -> None:
        """Send a repository's event if the App gets it; only then is the payload built."""
        self.changed()
        repo = self.repos[repo_id]
        if not self._silent:
            self.actions.hear(repo, event, by, lambda: events.payload(repo, fields))
        installed = repo.installation
        if self._silent or not self.webhook_url or not installed or installed.suspended_at:
            return
        automatic = event.startswith("check_") and self.permissions.get("checks") == "write"
        allowed = accounts.EVENT_PERMISSIONS[event] in {"metadata", *self.permissions}
        if automatic or (allowed and event in self.events):
            self.send(event, shapes.envelope(repo, installed, by, events.payload(repo, fields)))

    def send(self, event: str, payload: Json) -> None:
        self.changed()
        if self.webhook_url and not self._silent:
            self.webhooks.queue(event, payload)

    async def delivered(self, timeout: float = 120) -> None:
        await self.until(lambda: not self.webhooks.pending, timeout)
