"""Check runs, their suites, commit statuses and workflow runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bot.sandbox.errors import ApiError, Json
from bot.sandbox.model.accounts import App
from bot.sandbox.model.git_repo import GitRepo
from bot.sandbox.times import iso

PASSING = ("success", "neutral", "skipped")
# Worst first: a suite takes the worst conclusion of its runs.
CONCLUSIONS = ("action_required", "timed_out", "failure", "cancelled", *PASSING)
STATUSES = ("queued", "in_progress", "completed")
LIMITS = {"summary": 65535, "text": 65535, "annotations": 50, "actions": 3}


@dataclass(eq=False)
class Suite:
    checks: Checks = field(repr=False)
    id: int
    app: App
    sha: str
    workflow: str
    branch: str | None
    created_at: float
    runs: list[CheckRun] = field(default_factory=list)
    awaits_approval: bool = False
    # Jobs that `need` others have no check run yet, and keep their workflow in progress.
    has_later_stages: bool = False
    attempt: int = 1
    restarted_at: float = 0

    @property
    def repo(self) -> GitRepo:
        return self.checks.repo

    @property
    def latest(self) -> list[CheckRun]:
        return list({(run.name, run.namesake): run for run in self.runs}.values())

    @property
    def status(self) -> str:
        statuses = {run.status for run in self.latest}
        if self.awaits_approval or (statuses == {"completed"} and not self.has_later_stages):
            return "completed"
        return "queued" if statuses <= {"queued"} else "in_progress"

    @property
    def conclusion(self) -> str | None:
        if self.status != "completed":
            return None
        found = {run.conclusion for run in self.latest}
        return next((each for each in CONCLUSIONS if each in found), "action_required")

    def now(self) -> str:
        return iso(max(self.repo.gh.now(), self.restarted_at))

    def start_attempt(self) -> None:
        """GitHub's times have whole seconds, and nobody presses Re-run within one."""
        self.attempt += 1
        self.restarted_at = max(self.repo.gh.now(), self.restarted_at) + 1

    def rerun(self, *chosen: CheckRun) -> None:
        """Queue these jobs of a workflow again. The others are listed again, as they were."""
        self.start_attempt()
        for run in self.latest:
            if run in chosen:
                self.checks.create(self, run.name, namesake=run.namesake)
            else:
                replace(run, id=self.repo.gh.next_id(), attempt=self.attempt).update()

    def emit(self, action: str, by: str) -> None:
        self.repo.emit("check_suite", by, action=action, check_suite=self)

    def rerequest(self, *, by: str = "maintainer") -> None:
        if self.app == self.repo.gh.app:
            self.emit("rerequested", by)


@dataclass(eq=False)
class CheckRun:
    suite: Suite = field(repr=False)
    id: int
    name: str
    started_at: str
    status: str = "queued"
    conclusion: str | None = None
    completed_at: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    details_url: str | None = None
    external_id: str = ""
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)
    # The rest is for a job of Actions.
    attempt: int = 1
    # Tells apart the jobs of a workflow that have one name.
    namesake: int = 0
    failed_step: str = ""
    # None if it has expired.
    log: str | None = ""

    def update(self, *, annotations: Sequence[Json] = (), **fields: Any) -> None:
        """Set the given fields. Annotations add up, as on GitHub."""
        suite, repo = self.suite, self.suite.repo
        _validate({**fields, "annotations": annotations})
        if fields.get("conclusion"):
            fields = {"completed_at": suite.now(), **fields, "status": "completed"}
        elif fields.get("status"):
            fields |= {"conclusion": None, "completed_at": None}
        for name, value in fields.items():
            getattr(self, name)  # A misspelt field is an error.
            setattr(self, name, value)
        self.annotations += annotations
        if self not in suite.runs:
            suite.runs.append(self)
            suite.awaits_approval = False
            suite.checks.runs[self.id] = self
            self._emit("created", suite.app.login)
        repo.gh.changed()
        if fields.get("conclusion"):
            self._emit("completed", suite.app.login)
            if suite.status == "completed":
                suite.emit("completed", suite.app.login)
            suite.checks.on_result(suite.sha)

    def rerequest(self, *, by: str = "maintainer") -> None:
        """Press Re-run. Only the App that made the run hears of it."""
        if self.suite.app == self.suite.repo.gh.app:
            self._emit("rerequested", by)

    def request_action(self, identifier: str, *, by: str = "maintainer") -> None:
        if identifier not in [action["identifier"] for action in self.actions]:
            raise ValueError(f"{self.name} has no button {identifier!r}")
        if self.suite.app == self.suite.repo.gh.app:
            self._emit("requested_action", by, requested_action={"identifier": identifier})

    def _emit(self, action: str, by: str, **extra: Json) -> None:
        self.suite.repo.emit("check_run", by, action=action, check_run=self, **extra)


def _validate(fields: Json) -> None:
    def refuse(cause: str) -> ApiError:
        return ApiError(422, f"Invalid request.\n\n{cause}")

    for name, allowed in (("status", STATUSES), ("conclusion", CONCLUSIONS)):
        if fields.get(name) not in (None, *allowed):
            raise refuse(f"{fields[name]} is not a member of {list(allowed)}.")
    if fields.get("status") == "completed" and not fields.get("conclusion"):
        raise refuse('"conclusion" wasn\'t supplied.')
    for name, limit in LIMITS.items():
        value = fields.get(name) or ()
        size = len(value.encode() if isinstance(value, str) else value)
        if size > limit:
            raise refuse(f"For '{name}', only {limit} are allowed; {size} were supplied.")
    for action in fields.get("actions", ()):
        for name, limit in (("label", 20), ("description", 40), ("identifier", 20)):
            if not 0 < len(action.get(name, "")) <= limit:
                raise refuse(f"For '{name}', 1 to {limit} characters are allowed.")


@dataclass
class Status:
    id: int
    context: str
    state: str
    description: str | None
    target_url: str | None
    creator: str
    created_at: float


class Checks:
    def __init__(self, repo: GitRepo, on_result: Callable[[str], None]) -> None:
        self.repo = repo
        self.on_result = on_result  # Called with the commit.
        self.runs: dict[int, CheckRun] = {}
        self.suites: dict[str, list[Suite]] = {}
        self.statuses: dict[str, list[Status]] = {}

    def suite(self, sha: str, app: str = "github-actions", workflow: str = "CI") -> Suite:
        gh, suites = self.repo.gh, self.suites.setdefault(sha, [])
        for suite in suites:
            if (suite.app.slug, suite.workflow) == (app, workflow):
                return suite
        branch = next((suite.branch for suite in suites), None)
        suites.append(Suite(self, gh.next_id(), gh.app_named(app), sha, workflow, branch, gh.now()))
        return suites[-1]

    def request_suite(self, sha: str, branch: str, by: str) -> None:
        """A pushed commit gets an empty suite for each App that may write checks."""
        gh = self.repo.gh
        if sha not in self.suites and gh.permissions.get("checks") == "write":
            suite = self.suite(sha, gh.app.slug)
            suite.branch = branch
            suite.emit("requested", by)

    def await_approval(self, sha: str, workflow: str = "CI") -> None:
        """A workflow of a first-time contributor: it has no runs until someone approves it."""
        suite = self.suite(self.repo.sha(sha), workflow=workflow)
        suite.awaits_approval = True
        suite.emit("completed", suite.app.login)

    def on(self, sha: str) -> list[CheckRun]:
        runs = (run for suite in self.suites.get(sha, []) for run in suite.runs)
        return sorted(runs, key=lambda run: run.id)

    def latest(self, sha: str, name: str) -> CheckRun | None:
        return next((run for run in reversed(self.on(sha)) if run.name == name), None)

    def create(self, suite: Suite, name: str, **fields: Any) -> CheckRun:
        run = CheckRun(suite, self.repo.gh.next_id(), name, suite.now(), attempt=suite.attempt)
        run.update(**fields)
        return run

    def report(
        self,
        sha: str,
        name: str,
        *,
        app: str = "github-actions",
        workflow: str = "CI",
        namesake: int = 0,
        **fields: Any,
    ) -> CheckRun:
        """Act as CI: move the unfinished run of this name on, or start a new attempt."""
        suite = self.suite(self.repo.sha(sha), app, workflow)
        job = name, namesake
        run = next((run for run in reversed(suite.runs) if (run.name, run.namesake) == job), None)
        if run and run.status != "completed":
            run.update(**fields)
            return run
        if run and run.attempt == suite.attempt and app == "github-actions":
            suite.start_attempt()
        return self.create(suite, name, namesake=namesake, **fields)

    def report_status(
        self,
        sha: str,
        context: str,
        state: str = "success",
        *,
        description: str | None = None,
        target_url: str | None = None,
        by: str = "ci[bot]",
    ) -> Status:
        repo, gh, sha = self.repo, self.repo.gh, self.repo.sha(sha)
        status = Status(gh.next_id(), context, state, description, target_url, by, gh.now())
        self.statuses.setdefault(sha, []).append(status)
        repo.emit("status", by, sha=sha, status=status)
        self.on_result(sha)
        return status

    def latest_statuses(self, sha: str) -> list[Status]:
        return list({each.context.lower(): each for each in self.statuses.get(sha, [])}.values())

    def all_pass(self, sha: str, names: Iterable[str]) -> bool:
        results = {each.context: each.state for each in self.latest_statuses(sha)}
        results |= {run.name: run.conclusion or "" for run in self.on(sha)}
        return all(results.get(name) in PASSING for name in names)
