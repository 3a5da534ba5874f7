import pytest

OUTPUT = {"title": "Label", "summary": "Missing"}


async def test_the_apps_own_run(gh, repo, api, inbox):
    sha = repo.open_pull("Fix").head_sha
    await inbox.take()
    button = {"label": "Accept", "description": "Accept it", "identifier": "accept"}
    made = await api("POST", "check-runs", {"name": "gate", "head_sha": sha, "actions": [button]})
    assert (made["status"], [each["number"] for each in made["pull_requests"]]) == ("queued", [1])
    await api("PATCH", f"check-runs/{made['id']}", {"conclusion": "failure", "output": OUTPUT})
    assert (await api.get(f"check-runs/{made['id']}"))["status"] == "completed"
    run = repo.check(sha, "gate")
    assert (run.conclusion, run.title) == ("failure", "Label")
    run.rerequest()
    run.request_action("accept")
    run.suite.rerequest()
    assert await inbox.take() == [
        "check_run.created",
        "check_run.completed",
        "check_suite.completed",
        "check_run.rerequested",
        "check_run.requested_action",
        "check_suite.rerequested",
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"head_sha": "1" * 40},
        {"status": "completed"},
        {"conclusion": "fine"},
        {"output": {"title": "No summary"}},
        {"output": OUTPUT | {"text": "é" * 40000}},
        {"actions": [{"label": "x" * 21, "description": "d", "identifier": "i"}]},
    ],
)
async def test_a_bad_run_is_refused(repo, api, change):
    sha = repo.sha("main")
    refused = await api("POST", "check-runs", {"name": "gate", "head_sha": sha} | change)
    assert (refused.status, repo.check(sha, "gate")) == (422, None)


async def test_ci_is_another_app(gh, repo, api, inbox):
    sha = repo.open_pull("Fix", fork=True).head_sha
    repo.report_check(sha, "test", status="in_progress")
    failed = repo.report_check(sha, "test", conclusion="failure", annotations=[{"message": "Boom"}])
    repo.report_check(sha, "test", conclusion="success")
    repo.checks.await_approval(sha, "Deploy")
    failed.rerequest()
    assert "check_run.rerequested" not in await inbox.take()
    assert inbox.last["check_run.completed"]["check_run"]["pull_requests"] == []
    for query, conclusions in {
        "": ["success"],
        "filter=all": ["success", "failure"],
        "check_name=other": [],
        f"app_id={gh.app_id}": [],
    }.items():
        runs = (await api.get(f"commits/{sha}/check-runs?{query}"))["check_runs"]
        assert [run["conclusion"] for run in runs] == conclusions, query
    assert (await api.get(f"check-runs/{failed.id}/annotations")).each("message") == ["Boom"]
    assert (await api("PATCH", f"check-runs/{failed.id}", {"conclusion": "success"})).status == 403
    suites = (await api.get(f"commits/{sha}/check-suites"))["check_suites"]
    assert [suite["conclusion"] for suite in suites] == ["success", "action_required"]
    waiting = await api.get(f"actions/runs?head_sha={sha}&status=action_required")
    assert [run["name"] for run in waiting["workflow_runs"]] == ["Deploy"]


async def test_statuses(repo, api, inbox):
    assert (await api.get("commits/main/status"))["state"] == "pending"
    repo.report_status("main", "docs", "failure")
    assert (await api.get("commits/main/status"))["state"] == "failure"
    repo.report_status("main", "docs", "success")
    combined = await api.get("commits/main/status")
    assert (combined["state"], combined["total_count"]) == ("success", 1)
    assert (await api.get("commits/main/statuses")).each("state") == ["success", "failure"]
    assert await inbox.take() == ["status", "status"]
