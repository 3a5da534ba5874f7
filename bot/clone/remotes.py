"""Where a clone fetches the project from, where it pushes, and whether those are on GitHub."""

import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from bot.clone.checkout import Checkout, Stop
from bot.git.process import Git
from bot.git.remote import basic_credentials
from bot.git.repo import HEADS
from bot.github.client import GitHub
from bot.github.credentials import Account, connect
from bot.github.events import repo_ref
from bot.github.models import Repository
from bot.settings import PUBLIC_API, Access, SettingsError, load_access, parse_api_url, web_root
from bot.store.refs import RepoRef

_ADDRESS = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>[^/:]+)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Site:
    """The GitHub that the environment names, and the token for it."""

    web: str
    access: Access | None

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "Site":
        if any(environ.get(name, "").strip() for name in ("GH_TOKEN", "GITHUB_TOKEN")):
            access = load_access(environ, as_app=False)
            return cls(web_root(access.api_url), access)
        try:
            api_url = parse_api_url(environ.get("GH_API_URL", "").strip() or PUBLIC_API)
        except ValueError as error:
            raise SettingsError(f"GH_API_URL {error}") from None
        return cls(web_root(api_url), None)

    def repository_at(self, url: str) -> str:
        """`OWNER/REPO`, if the address is on this site."""
        if not (found := _ADDRESS.fullmatch(url)):
            return ""
        host, own = found["host"].lower(), urlsplit(self.web).hostname or ""
        is_ssh = "ssh" in (found["scheme"] or "ssh")
        # Such as `github-work` or `github.com-work`, which `~/.ssh/config` explains.
        is_alias = is_ssh and ("." not in host or host.startswith(f"{own}-"))
        return found["name"] if host in (own, f"ssh.{own}", f"www.{own}") or is_alias else ""


@dataclass(frozen=True)
class Remote:
    checkout: Checkout
    site: Site
    name: str

    def repository(self, *, push: bool = False) -> str:
        """As git will reach it, or else as it is written: `insteadOf` can lead to a mirror."""
        ask = self.checkout.ask
        used = ask("remote", "get-url", *["--push"] * push, "--", self.name)
        written = ask("config", f"remote.{self.name}.url")
        return self.site.repository_at(used) or self.site.repository_at(written)

    @property
    def git(self) -> Git:
        """With the token, for this site alone. A credential helper would store it in a file."""
        git, access = self.checkout.git, self.site.access
        if access is None:
            return git
        token, key = str(access.credentials), f"http.{self.site.web}/.extraHeader"
        basic = basic_credentials(token)
        # The empty value drops a header that is configured already, as in a workflow's checkout.
        git = git.configured({key: ""}).configured({key: f"Authorization: Basic {basic}"})
        return replace(git, secrets=(basic, token))

    @property
    def namespace(self) -> str:
        return f"refs/remotes/{self.name}/"

    def branches(self, *patterns: str, push: bool = False) -> dict[str, str]:
        where = self.name
        if push and (url := self.checkout.ask("config", f"remote.{self.name}.pushurl")):
            # One with a password in it must not become an argument.
            git = self.git.configured({"remote.pickwick-push.url": url})
            where = "pickwick-push"
        else:
            git = self.git
        rows = self.checkout.run("ls-remote", "--heads", "--", where, *patterns, git=git)
        return {r.partition(HEADS)[2]: r.partition("\t")[0] for r in rows.splitlines()}

    def default_branch(self) -> str:
        listed = self.checkout.run("ls-remote", "--symref", "--", self.name, "HEAD", git=self.git)
        return next(iter(re.findall(rf"(?m)^ref: {HEADS}(\S+)\tHEAD$", listed)), "")

    def fetch(self, tips: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        """Those of the branches that exist, as they are now. Also in a single-branch clone."""
        known, wanted = self.checkout.refs(self.namespace), [n for n in names if n in tips]
        if stale := {name for name in wanted if known.get(name) != tips[name]}:
            specs = os.fsencode("".join(f"+{HEADS}{n}:{self.namespace}{n}\n" for n in stale))
            self.checkout.run(*self._fetching("--stdin"), stdin=specs, git=self.git)
            known = self.checkout.refs(self.namespace)
        return {name: known[name] for name in wanted}

    def fetch_pull(self, number: int) -> str:
        """A PR's last commit, which GitHub keeps after the merge. Empty if there is none."""
        done = self.checkout.attempt(*self._fetching(), f"refs/pull/{number}/head", git=self.git)
        return "" if done.code else self.checkout.id("FETCH_HEAD")

    def _fetching(self, *options: str) -> list[str]:
        # The remote's own refspec may lead to the person's branches, and pruning to their tags.
        only = ("--refmap=", "--no-prune", "--no-tags", "--recurse-submodules=no")
        return ["fetch", "-q", *only, *options, "--", self.name]


def project_remote(checkout: Checkout, site: Site, typed: str) -> Remote | None:
    """In a fork's clone, `origin` is the fork. None for a repository without remotes."""
    names = checkout.run("remote").split()
    if typed and typed not in names:
        raise Stop(f"this clone has no remote {typed!r}. It has: {', '.join(names) or 'none'}")
    name = typed or next((each for each in ("upstream", "origin") if each in names), "")
    if not name and len(names) > 1:
        raise Stop(f"cannot tell which of {', '.join(names)} is the project: name it with --remote")
    return Remote(checkout, site, name or names[0]) if names else None


def push_remote(project: Remote, branch: str) -> Remote:
    ask, names = project.checkout.ask, project.checkout.run("remote").split()
    chosen = ask("config", f"branch.{branch}.pushRemote"), ask("config", "remote.pushDefault")
    return replace(project, name=next(n for n in (*chosen, "origin", project.name) if n in names))


@dataclass(frozen=True)
class Api:
    account: Account
    github: GitHub
    ref: RepoRef


@asynccontextmanager
async def open_api(remote: Remote | None) -> AsyncIterator[Api | None]:
    """None without a token, or if the project is not on the site that the token is for."""
    name = remote.repository() if remote else ""
    if not (remote and remote.site.access and name):
        yield None
        return
    async with connect(remote.site.access) as account:
        found = await account.client(RepoRef(0)).find(f"/repos/{name}", Repository)
        if found is None:
            raise Stop(f"there is no repository {name} that this token can see")
        ref = repo_ref(0, found)
        yield Api(account, account.client(ref), ref)
