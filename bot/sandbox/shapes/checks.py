"""Check runs, suites, statuses and workflow runs."""

from bot.sandbox.errors import Json
from bot.sandbox.model.checks import CheckRun, Status, Suite
from bot.sandbox.model.repo import Repo
from bot.sandbox.shapes import commits, pulls
from bot.sandbox.shapes.accounts import app, ids, links, repository
from bot.sandbox.times import iso


def _pulls(repo: Repo, record: Suite) -> list[Json]:
    """Pull requests from forks are never named."""
    return [pulls.minimal(pull) for pull in repo.open_pulls_at(record.sha) if not pull.fork]


def _progress(repo: Repo, record: Suite) -> Json:
    return {
        "head_branch": record.branch,
        "head_sha": record.sha,
        "status": record.status,
        "conclusion": record.conclusion,
        "pull_requests": _pulls(repo, record),
        **dict.fromkeys(["created_at", "updated_at"], iso(record.created_at)),
    }


def _short_suite(repo: Repo, record: Suite) -> Json:
    return {
        **ids("CS", record.id),
        **_progress(repo, record),
        "url": f"{repo.url}/check-suites/{record.id}",
        "before": next(iter(repo.store.commit(record.sha).parents), None),
        "after": record.sha,
        "app": app(repo.gh, record.app),
    }


def suite(repo: Repo, record: Suite) -> Json:
    return _short_suite(repo, record) | {
        "latest_check_runs_count": len(record.latest),
        "check_runs_url": f"{repo.url}/check-suites/{record.id}/check-runs",
        "head_commit": commits.simple(repo, record.sha),
    }


def run(repo: Repo, record: CheckRun) -> Json:
    url, page = f"{repo.url}/check-runs/{record.id}", f"{repo.html_url}/runs/{record.id}"
    return {
        **ids("CR", record.id),
        "name": record.name,
        "head_sha": record.suite.sha,
        "external_id": record.external_id,
        "url": url,
        "html_url": page,
        "details_url": record.details_url or page,
        "status": record.status,
        "conclusion": record.conclusion,
        "started_at": record.started_at,
        "completed_at": record.completed_at,
        "output": {
            "title": record.title,
            "summary": record.summary,
            "text": record.text,
            "annotations_count": len(record.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": {"id": record.suite.id},
        "app": app(repo.gh, record.suite.app),
        "pull_requests": _pulls(repo, record.suite),
    }


def run_event(repo: Repo, record: CheckRun) -> Json:
    return run(repo, record) | {"check_suite": _short_suite(repo, record.suite)}


def annotation(repo: Repo, record: CheckRun, given: Json) -> Json:
    fields = {"path": ".github", "start_line": 1, "end_line": 1, "annotation_level": "failure"}
    fields |= dict.fromkeys(["start_column", "end_column", "title", "message", "raw_details"])
    fields |= given
    page = f"{repo.html_url}/blob/{record.suite.sha}/{fields['path']}"
    return fields | {"blob_href": page}


def status(repo: Repo, sha: str, record: Status) -> Json:
    return {
        **ids("SC", record.id),
        "url": f"{repo.url}/statuses/{sha}",
        "avatar_url": None,
        "state": record.state,
        "context": record.context,
        "description": record.description,
        "target_url": record.target_url,
        **dict.fromkeys(["created_at", "updated_at"], iso(record.created_at)),
    }


def status_event(repo: Repo, sha: str, record: Status) -> Json:
    fields = {k: v for k, v in status(repo, sha, record).items() if k not in ("url", "node_id")}
    branches = [
        {"name": name, "commit": commits.pointer(repo, sha), "protected": False}
        for name, tip in repo.branches.items()
        if tip == sha
    ]
    commit = commits.commit(repo, sha)
    return fields | {
        "sha": sha,
        "name": repo.full_name,
        "commit": commit,
        "branches": branches[:10],
    }


def workflow_run(repo: Repo, record: Suite) -> Json:
    url = f"{repo.url}/actions/runs/{record.id}"
    return {
        **ids("WFR", record.id),
        **_progress(repo, record),
        "name": record.workflow,
        "display_title": record.workflow,
        "path": f".github/workflows/{record.workflow.lower()}.yml",
        "event": "pull_request" if repo.pulls_with(record.sha) else "push",
        "run_number": 1,
        "run_attempt": record.attempt,
        "run_started_at": iso(record.restarted_at or record.created_at),
        "workflow_id": record.app.id,
        "workflow_url": f"{repo.url}/actions/workflows/{record.app.id}",
        "check_suite_id": record.id,
        "check_suite_url": f"{repo.url}/check-suites/{record.id}",
        "url": url,
        "html_url": f"{repo.html_url}/actions/runs/{record.id}",
        **links(url, "jobs logs artifacts cancel rerun"),
        "head_commit": commits.simple(repo, record.sha),
        **dict.fromkeys(["repository", "head_repository"], repository(repo)),
    }
