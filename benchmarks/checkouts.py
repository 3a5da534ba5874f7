"""The peers that pick in a checkout. Each is timed up to its open PR, and not while it tidies."""

import base64
import json
import tempfile
import time
from pathlib import Path
from typing import Self

import aiohttp
import yaml

from benchmarks.processes import run
from benchmarks.project import Project, Request
from benchmarks.server import Timed
from bot.sandbox.errors import not_found
from bot.sandbox.rest import routing
from bot.sandbox.rest.pulls import PULL, READ


@routing.route("GET", f"{PULL}/merge", READ, status=204)
def is_merged(request: routing.Request) -> None:
    """backport-action asks this. Pickwick never does, so the sandbox lacks it."""
    if not request.repo.pull(int(request.params["number"])).merged:
        raise not_found()


class Checkout:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.folder = Path(tempfile.mkdtemp(dir=project.gh.root))
        self.token = project.gh.user_token("maintainer")

    async def git(self, *args: str | Path) -> str:
        return await run("git", *args, cwd=self.folder)

    async def connect(self) -> None:
        basic = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        await self.git("config", "remote.origin.url", self.project.repo.clone_url)
        await self.git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        await self.git("config", "http.extraHeader", f"Authorization: Basic {basic}")
        await self.git("config", "gc.auto", "0")

    async def open_pull(self, request: Request, head: str) -> None:
        content = {"title": request.pull.title, "head": head, "base": self.project.branch}
        url, headers = f"{self.project.repo.url}/pulls", {"Authorization": f"token {self.token}"}
        async with aiohttp.request("POST", url, json=content, headers=headers) as reply:
            reply.raise_for_status()


class FreshCheckout(Checkout):
    """actions/checkout at its default depth of 1, then korthout/backport-action."""

    async def pick(self, request: Request, action: Path | None) -> Timed:
        project, trunk = self.project, self.project.repo.default_branch
        head = f"backport-{request.pull.number}-to-{project.branch}"
        since, start = len(project.gh.calls), time.monotonic()
        await self.git("init")
        await self.connect()
        wanted = f"+{project.repo.tip(trunk)}:refs/remotes/origin/{trunk}"
        await self.git(
            "fetch",
            "--no-tags",
            "--prune",
            "--no-recurse-submodules",
            "--depth=1",
            "origin",
            wanted,
        )
        await self.git("checkout", "--force", "-B", trunk, f"refs/remotes/origin/{trunk}")
        await (self._run_action(request, action) if action else self._git_steps(request, head))
        return Timed(start, await project.opened(request, head, since))

    async def _run_action(self, request: Request, action: Path) -> None:
        gh, repo = self.project.gh, self.project.repo
        manifest = yaml.safe_load((action / "action.yml").read_text())
        inputs = {name: each.get("default", "") for name, each in manifest["inputs"].items()} | {
            "github_token": self.token,
            "github_workspace": str(self.folder),
            "source_pr_number": request.pull.number,
            "target_branches": self.project.branch,
        }
        variables = {
            f"INPUT_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in inputs.items()
        }
        variables |= {
            "GITHUB_API_URL": gh.api_url,
            "GITHUB_GRAPHQL_URL": gh.graphql_url,
            "GITHUB_SERVER_URL": gh.web_url,
            "GITHUB_REPOSITORY": repo.full_name,
        }
        await run("node", action / manifest["runs"]["main"], cwd=self.folder, **variables)

    async def _git_steps(self, request: Request, head: str) -> None:
        """What version 4 of the action runs for a squashed PR of one commit."""
        commit, branch = request.commit, self.project.branch
        await self.git("fetch", "--depth=2", "origin", f"refs/pull/{request.pull.number}/head")
        await self.git("fetch", "--depth=2", "origin", f"+{commit}:refs/remotes/origin/{commit}")
        await self.git("rev-list", "--merges", f"{commit}^..{commit}")
        await self.git("fetch", "--depth=1", "origin", branch)
        await self.git("switch", "-c", head, f"origin/{branch}")
        await self.git("cherry-pick", "-x", commit)
        await self.git("push", "--set-upstream", "origin", head)
        await self.open_pull(request, head)


class KeptCheckout(Checkout):
    """The git steps of cherry-picker 2.7, which miss-islington runs in a clone that it keeps."""

    async def prepare(self) -> Self:
        await self.git("clone", self.project.repo.path, ".")
        # The remote may have a branch named HEAD, as pytorch/executorch does.
        await self.git("remote", "set-head", "origin", "--delete")
        await self.connect()
        await self.git("fetch", "origin", "--no-tags")
        await self.git("pack-refs", "--all")
        # Files as new as the index would be read again by every command.
        await self.git("status")
        return self

    async def pick(self, request: Request) -> Timed:
        project = self.project
        head = f"backport-{request.commit[:7]}-{project.branch}"
        since, start = len(project.gh.calls), time.monotonic()
        await self.git("fetch", "origin", "--no-tags")
        await self.git("checkout", "-b", head, f"origin/{project.branch}")
        await self.git("cherry-pick", "-x", request.commit)
        message = await self.git("show", "-s", "--format=%B", request.commit)
        await self.git("commit", "--amend", "-m", f"[{project.branch}] {message}")
        await self.git("push", "--force-with-lease", "origin", f"{head}:{head}")
        await self.open_pull(request, head)
        timed = Timed(start, await project.opened(request, head, since))
        await self.git("checkout", project.repo.default_branch)
        await self.git("branch", "-D", head)
        return timed
