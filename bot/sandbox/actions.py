"""GitHub Actions: the jobs that an event starts, and their tokens. The caller runs the steps.

https://docs.github.com/actions/reference/workflows-and-actions/events-that-trigger-workflows
"""

import re
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bot.sandbox import expressions
from bot.sandbox.errors import Json
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.limits import RateLimits
from bot.sandbox.model.accounts import Installation, Token
from bot.sandbox.model.pushes import WORKFLOWS
from bot.sandbox.model.repo import Repo
from bot.sandbox.model.site import Site
from bot.sandbox.shapes import accounts as shapes

SLUG = "github-actions"
LOGIN = f"{SLUG}[bot]"
CALLS_PER_HOUR = 1000

_OF_A_PULL = ("pull_request", "pull_request_review", "pull_request_review_comment")
_DEFAULT_PULL_TYPES = ("opened", "reopened", "synchronize")


@dataclass(eq=False)
class Run:
    """A workflow's job whose condition holds."""

    id: int
    repo: Repo
    event: str
    payload: Json = field(repr=False)
    job: Json = field(repr=False)
    is_read_only: bool = False


class Actions:
    def __init__(self, gh: Site, limits: RateLimits) -> None:
        self.gh, self._limits = gh, limits
        self.enabled = False
        # Two settings of a repository. Both are off in a new public one.
        self.may_open_pulls = False
        self.allows_pull_request_target = False
        self.pending: deque[Run] = deque()
        self._installations: dict[int, Installation] = {}

    def hear(self, repo: Repo, event: str, by: str, build: Callable[[], Json]) -> None:
        if not self.enabled or event in ("check_run", "check_suite"):
            return
        payload = {"repository": shapes.repository(repo), **build()}
        payload["sender"] = shapes.user(self.gh, by)
        if by == LOGIN:
            if (event, payload.get("action")) == ("pull_request", "opened"):
                repo.checks.await_approval(payload["pull_request"]["head"]["sha"])
            return
        for commit in payload.get("commits", ()) if event == "push" else ():
            for paths in ("added", "modified", "removed"):
                del commit[paths]
        self._start(repo, event, payload)
        if event == "pull_request" and (self.allows_pull_request_target or repo.private):
            self._start(repo, "pull_request_target", payload)

    def schedule(self, repo: Repo) -> None:
        self._start(repo, "schedule", {"schedule": "0 * * * *"})

    def dispatch(self, repo: Repo, *, by: str = "maintainer") -> None:
        """The "Run workflow" button."""
        self.hear(repo, "workflow_dispatch", by, lambda: {"inputs": None})

    @contextmanager
    def runner(self, run: Run, folder: Path) -> Iterator[dict[str, str]]:
        """A job's variables, with the token that a step would be given. That ends with the job."""
        gh, repo, text = self.gh, run.repo, f"ghs_{secrets.token_hex(18)}"
        if repo.id not in self._installations:
            self._installations[repo.id] = Installation(gh.next_id(), repo.owner, 0, {repo.id})
        installation = self._installations[repo.id]
        self._limits.primaries[f"installation ID {installation.id}"] = CALLS_PER_HOUR
        permissions = {
            name.replace("-", "_"): "read" if run.is_read_only else level
            for name, level in {"metadata": "read", **run.job["permissions"]}.items()
        }
        gh.tokens[text] = Token(gh.app_named(SLUG).login, installation, permissions)
        folder.mkdir(parents=True)
        (folder / "event.json").write_bytes(msgspec.json.encode(run.payload))
        try:
            yield {
                "GITHUB_API_URL": gh.api_url,
                "GITHUB_EVENT_NAME": run.event,
                "GITHUB_EVENT_PATH": str(folder / "event.json"),
                "GITHUB_REPOSITORY": repo.full_name,
                "GITHUB_RUN_ID": str(run.id),
                "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
                "GITHUB_TOKEN": text,
                "RUNNER_TEMP": str(folder),
            }
        finally:
            del gh.tokens[text]

    def _start(self, repo: Repo, event: str, payload: Json) -> None:
        pull = payload.get("pull_request")
        is_fork = bool(pull and pull["head"]["repo"]["full_name"] != repo.full_name)
        github = {"event": payload, "event_name": event, "repository": repo.full_name}
        for workflow in _workflows(repo, _commit_of(repo, event, payload)):
            # YAML reads the key `on` as true.
            if event not in workflow[True] or not _fits(
                workflow[True][event] or {}, event, payload
            ):
                continue
            for job in workflow["jobs"].values():
                is_due = expressions.evaluate(job.get("if", "true"), {"github": github})
                if expressions.is_true(is_due) and any("uses" in step for step in job["steps"]):
                    job = {"permissions": workflow.get("permissions", {}), **job}
                    is_read_only = is_fork and event in _OF_A_PULL
                    run = Run(self.gh.next_id(), repo, event, payload, job, is_read_only)
                    self.pending.append(run)
            if pull:
                self._start(repo, "workflow_run", self._completed(workflow["name"], payload))

    def _completed(self, name: str, payload: Json) -> Json:
        """Also for a run whose jobs were all skipped. It names no PR, as for a fork."""
        head = payload["pull_request"]["head"]
        run = {"name": name, "head_sha": head["sha"], "head_branch": head["ref"]}
        run |= {"head_repository": head["repo"], "pull_requests": []}
        run |= {"updated_at": payload["pull_request"]["updated_at"]}
        return {"action": "completed", "workflow_run": run, "repository": payload["repository"]}


def _commit_of(repo: Repo, event: str, payload: Json) -> str | None:
    """The one whose workflow files count."""
    if event == "push" and payload["after"] != ZERO:
        return repo.store.peel(payload["after"])
    if event == "merge_group":
        return str(payload["merge_group"]["head_sha"])
    if event in _OF_A_PULL:
        # None while it conflicts.
        return repo.pull(payload["pull_request"]["number"]).merge_commit_sha
    return repo.tip(repo.default_branch)


def _workflows(repo: Repo, commit: str | None) -> list[dict[Any, Any]]:
    folder = trees.find(repo.store, commit, WORKFLOWS) if commit else None
    files = trees.changes(repo.store, None, folder and folder[1], f"{WORKFLOWS}/")
    found = (_parse(repo.read(commit or "", path) or "") for path, _, _ in files)
    return [each for each in found if isinstance(each, dict) and isinstance(each.get(True), dict)]


@lru_cache(32)
def _parse(text: str) -> object:
    return yaml.safe_load(text)


def _fits(trigger: Json, event: str, payload: Json) -> bool:
    if event == "schedule":
        return True
    if event == "push" and trigger:
        _, kind, name = payload["ref"].split("/", 2)
        patterns = trigger.get("branches" if kind == "heads" else "tags", ())
        return any(re.fullmatch(_as_regex(pattern), name) for pattern in patterns)
    if event == "workflow_run" and payload["workflow_run"]["name"] not in trigger["workflows"]:
        return False
    is_pull = event in ("pull_request", "pull_request_target")
    types = trigger.get("types", _DEFAULT_PULL_TYPES if is_pull else None)
    return types is None or payload["action"] in types


def _as_regex(pattern: str) -> str:
    signs = {"**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
    parts = re.findall(r"\*\*|\[[\w-]+\]|.", pattern)
    return "".join(signs.get(each, each if len(each) > 2 else re.escape(each)) for each in parts)
