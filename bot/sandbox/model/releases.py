"""Milestones and releases."""

from dataclasses import dataclass, replace
from typing import Any

from bot.sandbox.errors import check_length, invalid
from bot.sandbox.model.git_repo import GitRepo


@dataclass
class Milestone:
    id: int
    number: int
    title: str
    created_at: float
    state: str = "open"


@dataclass
class Release:
    id: int
    tag_name: str
    target_commitish: str
    author: str
    created_at: float
    name: str | None = None
    body: str | None = None
    draft: bool = False
    prerelease: bool = False


class Releases:
    def __init__(self, repo: GitRepo) -> None:
        self.repo = repo
        self.all: list[Release] = []
        self.milestones: dict[str, Milestone] = {}

    def milestone(self, title: str) -> Milestone:
        """The milestone of this title, made if there is none."""
        gh, number = self.repo.gh, len(self.milestones) + 1
        return self.milestones.setdefault(title, Milestone(gh.next_id(), number, title, gh.now()))

    def create(self, tag_name: str, *, by: str = "maintainer", **fields: Any) -> Release:
        gh = self.repo.gh
        release = Release(gh.next_id(), tag_name, self.repo.default_branch, by, gh.now())
        self.edit(release, by=by, **fields)
        self.all.append(release)
        return release

    def edit(self, release: Release, *, by: str = "maintainer", **fields: Any) -> None:
        wanted = replace(release, **fields)
        check_length("Release", "body", wanted.body, 125_000)
        if not self.repo.resolve(wanted.target_commitish):
            raise invalid("Release", "invalid", field="target_commitish")
        # Any number of drafts may name one tag.
        published = [r.tag_name for r in self.all if not r.draft and r is not release]
        if not wanted.draft and wanted.tag_name in published:
            raise invalid("Release", "already_exists", field="tag_name")
        vars(release).update(fields)
        if not release.draft and f"refs/tags/{release.tag_name}" not in self.repo.store.refs:
            self.repo.tag(release.tag_name, release.target_commitish, by=by)
        self.repo.gh.changed()
