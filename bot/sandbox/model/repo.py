"""A whole repository, and the acts on it as a whole."""

from bot.sandbox.model.accounts import Installation
from bot.sandbox.model.pulls import PullRepo
from bot.sandbox.model.site import Site


class Repo(PullRepo):
    def __init__(
        self, gh: Site, owner: str, name: str, private: bool, names: dict[str, "Repo"]
    ) -> None:
        super().__init__(gh, owner, name, private)
        self._names = names  # Of all repositories, in lower case.
        self.forks: dict[str, Repo] = {}  # By the owner, in lower case.
        self.check = self.checks.latest
        self.report_check = self.checks.report
        self.report_status = self.checks.report_status

    def install(self, *, by: str = "maintainer") -> None:
        gh = self.gh
        new = self.owner not in gh.installations
        if new:
            gh.installations[self.owner] = Installation(gh.next_id(), self.owner, gh.now())
        gh.installations[self.owner].repo_ids.add(self.id)
        gh.announce(gh.installations[self.owner], "created" if new else "added", [self.id], by)

    def uninstall(self, *, by: str = "maintainer") -> None:
        gh = self.gh
        installation = gh.installations[self.owner]
        installation.repo_ids.remove(self.id)
        if not installation.repo_ids:
            del gh.installations[self.owner]
            gh.tokens = {k: t for k, t in gh.tokens.items() if t.installation != installation}
        gh.announce(installation, "removed" if installation.repo_ids else "deleted", [self.id], by)

    def rename(self, name: str, *, by: str = "maintainer") -> None:
        changes = {"repository": {"name": {"from": self.name}}}
        self.name = name
        self._names[self.full_name.lower()] = self
        self.emit("repository", by, action="renamed", changes=changes)

    def rename_default_branch(self, name: str, *, by: str = "maintainer") -> None:
        """Open PRs follow it. Those that have ended keep the old name as their base."""
        old = self.default_branch
        self.branch(name, old, by=by)
        self.default_branch = name
        for pull in self.open_pulls:
            if pull.base == old:
                pull.retarget(name, by=by)
        self.delete_branch(old, by=by)
        self.emit("repository", by, action="edited", changes={"default_branch": {"from": old}})

    def archive(self, *, by: str = "maintainer") -> None:
        self.archived = True
        self.emit("repository", by, action="archived")
