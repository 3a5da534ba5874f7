"""Check runs and suites, commit statuses and workflow runs."""

from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.model.checks import CheckRun, Suite
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import accounts
from bot.sandbox.shapes import checks as shapes

RUN = REPO + "/check-runs/{id}"
COMMIT = REPO + "/commits/{ref+}"
FIELDS = (
    "status",
    "conclusion",
    "started_at",
    "completed_at",
    "details_url",
    "external_id",
    "actions",
)


def _fields(request: Request) -> Json:
    if not request.token or not request.token.installation:
        raise ApiError(403, "You must authenticate via a GitHub App.")
    output = request.get("output", dict) or {}
    for name in ("title", "summary") if "output" in request.body else ():
        if output.get(name) is None:
            raise ApiError(422, f'Invalid request.\n\n"{name}" wasn\'t supplied.')
    kept = {
        name: output[name] for name in ("title", "summary", "text", "annotations") if name in output
    }
    return request.pick(*FIELDS) | kept


def _run(request: Request) -> CheckRun:
    if run := request.repo.checks.runs.get(int(request.params["id"])):
        return run
    raise not_found()


@route("POST", f"{REPO}/check-runs", "checks=write", status=201)
def create_run(request: Request) -> Json:
    checks, sha = request.repo.checks, request.need("head_sha", str)
    if request.repo.store.kind(sha) != "commit":
        raise ApiError(422, f"No commit found for SHA: {sha}")
    suite = checks.suite(sha, request.gh.app.slug)
    return shapes.run(
        request.repo, checks.create(suite, request.need("name", str), **_fields(request))
    )


@route("PATCH", RUN, "checks=write")
def update_run(request: Request) -> Json:
    run = _run(request)
    if run.suite.app != request.gh.app:
        cause = "check run can only be modified by the GitHub App that created it."
        raise ApiError(403, f"Invalid app_id `{request.gh.app.id}` - {cause}")
    run.update(**_fields(request), **request.pick("name"))
    return shapes.run(request.repo, run)


@route("GET", RUN, "checks=read")
def get_run(request: Request) -> Json:
    return shapes.run(request.repo, _run(request))


@route("GET", f"{RUN}/annotations", "checks=read")
def list_annotations(request: Request) -> list[Json]:
    run = _run(request)
    return [shapes.annotation(request.repo, run, each) for each in request.page(run.annotations)]


def _suites(request: Request) -> list[Suite]:
    suites = request.repo.checks.suites.get(request.repo.sha(request.params["ref"]), [])
    return [each for each in suites if request.count("app_id", each.app.id) == each.app.id]


@route("GET", f"{COMMIT}/check-runs", "checks=read")
def list_runs(request: Request) -> Json:
    query = request.query
    # `latest` works within a suite: one name can still come from several.
    runs = [
        run
        for suite in _suites(request)
        for run in (suite.runs if query.get("filter") == "all" else suite.latest)
        if query.get("check_name", run.name) == run.name
        and query.get("status", run.status) == run.status
    ]
    runs.sort(key=lambda run: -run.id)
    return {
        "total_count": len(runs),
        "check_runs": [shapes.run(request.repo, run) for run in request.page(runs)],
    }


@route("GET", f"{COMMIT}/check-suites", "checks=read")
def list_suites(request: Request) -> Json:
    name = request.query.get("check_name")
    suites = [s for s in _suites(request) if not name or any(run.name == name for run in s.runs)]
    repository = {"repository": accounts.repository(request.repo)}
    listed = [shapes.suite(request.repo, each) | repository for each in request.page(suites)]
    return {"total_count": len(suites), "check_suites": listed}


@route("GET", f"{COMMIT}/status", "statuses=read")
def get_combined_status(request: Request) -> Json:
    repo, sha = request.repo, request.repo.sha(request.params["ref"])
    statuses = repo.checks.latest_statuses(sha)
    states = {each.state for each in statuses}
    unfailed = "success" if states == {"success"} else "pending"
    return {
        "state": "failure" if states & {"error", "failure"} else unfailed,
        "sha": sha,
        "total_count": len(statuses),
        "statuses": [shapes.status(repo, sha, each) for each in request.page(statuses)],
        "repository": accounts.repository(repo),
        "commit_url": f"{repo.url}/commits/{sha}",
        "url": f"{repo.url}/commits/{sha}/status",
    }


@route("GET", f"{COMMIT}/statuses", "statuses=read")
def list_statuses(request: Request) -> list[Json]:
    repo, sha = request.repo, request.repo.sha(request.params["ref"])
    return [
        shapes.status(repo, sha, each) | {"creator": accounts.user(request.gh, each.creator)}
        for each in request.page(repo.checks.statuses.get(sha, [])[::-1])
    ]


@route("GET", f"{REPO}/actions/runs", "actions=read")
def list_workflow_runs(request: Request) -> Json:
    query = request.query
    runs = [
        suite
        for sha, suites in request.repo.checks.suites.items()
        for suite in suites
        if suite.app.slug == "github-actions"
        and query.get("head_sha", sha) == sha
        and query.get("branch", suite.branch) == suite.branch
        and query.get("status", suite.status) in (suite.status, suite.conclusion)
    ]
    listed = [shapes.workflow_run(request.repo, each) for each in request.page(runs[::-1])]
    return {"total_count": len(runs), "workflow_runs": listed}


@route("GET", REPO + "/actions/jobs/{id}/logs", "actions=read", status=302)
def download_job_log(request: Request) -> None:
    run = _run(request)
    if run.suite.app.slug != "github-actions" or run.log is None:
        raise not_found()
    request.headers["Location"] = f"{request.gh.storage_url}/job-logs/{request.repo.id}/{run.id}"
