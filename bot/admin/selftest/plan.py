"""Decide, by reading alone, whether a repository will do and what the test will make in it."""

import secrets
from dataclasses import dataclass

from msgspec import Struct
from packaging.version import Version

from bot.admin.selftest.branches import Branches, new_branches
from bot.config.model import CONFIG_PATH, Config
from bot.domain.releases import branch_series, next_release, title_version
from bot.github.client import GitHub
from bot.github.credentials import Account
from bot.github.errors import Refused
from bot.github.events import repo_ref
from bot.github.models import GitObject, Issue, Pull, Repository
from bot.github.roles import rights_of
from bot.runtime.configs import fetch_config
from bot.store.refs import RepoRef


class Unfit(Exception):
    """The test will not start. Nothing was written."""


class _Branch(Struct):
    name: str
    commit: GitObject


class _Repository(Repository, frozen=True):
    has_issues: bool = True
    allow_squash_merge: bool = True
    allow_merge_commit: bool = True

    @property
    def merge_method(self) -> str:
        if self.allow_squash_merge:
            return "squash"
        return "merge" if self.allow_merge_commit else "rebase"


@dataclass(frozen=True)
class Plan:
    repo: RepoRef
    user: str
    config: Config
    trunk_tip: str
    merge_method: str
    branches: Branches
    # Sets the names of this run apart from any other's.
    run: str

    @property
    def name(self) -> str:
        """Of its folder, and the start of the names of its PRs' branches."""
        return f"pickwick-selftest-{self.run}"

    @property
    def label(self) -> str:
        return self.config.labels.none_label.removesuffix("none") + self.run

    @property
    def version(self) -> Version:
        return next_release(branch_series(self.branches.target), [])


async def make_plan(account: Account, name: str) -> Plan:
    me = await account.identity()
    if me.is_bot:
        raise Unfit(f"the token is that of {me.login}, and Pickwick obeys no bot. Use your own")
    found = await account.client(RepoRef(0)).find(f"/repos/{name}", _Repository)
    if found is None:
        raise Unfit(f"there is no repository {name}, or the token cannot see it")
    if found.archived or not found.has_issues:
        raise Unfit(f"{name} is archived, or has its issues turned off. Use another repository")
    repo = repo_ref(0, found)
    github = account.client(repo)
    await _refuse_if_in_use(github, name, me.login)
    config = (await fetch_config(account, repo, github)).parse(repo)
    try:
        rights = await rights_of(github, me.login)
    except Refused as refusal:
        # GitHub shows roles only to those who can push.
        if refusal.status != 403:
            raise
        raise Unfit(f"{me.login} needs write access to {name}. {refusal}") from None
    for role in (config.picks.role, "write"):
        if not rights.at_least(role):
            raise Unfit(f"{me.login} needs {role} access to {name}")
    tips = {branch.name: branch.commit.sha for branch in await github.all("branches", _Branch)}
    if config.trunk not in tips:
        raise Unfit(f"{name} has no branch {config.trunk}. Push a commit to it first")
    branches = await _choose_branches(github, config, list(tips))
    run = secrets.token_hex(3)[:5]
    return Plan(repo, me.login, config, tips[config.trunk], found.merge_method, branches, run)


async def _refuse_if_in_use(github: GitHub, name: str, user: str) -> None:
    async for pulls in github.pages("pulls{?state}", Pull, state="open"):
        if theirs := next((pull for pull in pulls if pull.author.login != user), None):
            raise Unfit(
                f"{name} has other people's open PRs, such as #{theirs.number} by "
                f"{theirs.author.login}. Use a scratch repository"
            )


async def _choose_branches(github: GitHub, config: Config, existing: list[str]) -> Branches:
    label = config.releases.tracker_label
    trackers = await github.all("issues{?labels,state}", Issue, labels=label, state="open")
    in_use = [branch_series(name) for name in existing if config.picks.is_release_branch(name)]
    in_use += [version.release for each in trackers if (version := title_version(each.title))]
    if branches := new_branches(config.picks, existing, in_use):
        return branches
    raise Unfit(
        "no new branch with a version in its name matches `picks.branches`. "
        f"Add `release/*` to that list in {CONFIG_PATH}"
    )
