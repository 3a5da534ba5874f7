"""The manifest asks for all that the bot uses, and for nothing else."""

import re
from pathlib import Path

import pytest

from bot.admin.manifest import EVENTS, PERMISSIONS, beyond, make_plan
from bot.sandbox.model.accounts import EVENT_PERMISSIONS
from bot.sandbox.rest import routing
from tests.support import GATE, NONE, PICK, merged, open_tracker, picks_of

MANIFEST = make_plan("github.com", "pickwick.example", "").manifest("http://127.0.0.1")
# Old release branches have old workflows, so a pick that touches none needs the permission too.
OLD_WORKFLOW = {".github/workflows/test.yml": "on: push\n"}


@pytest.fixture
def gh(gh):
    gh.permissions, gh.events = dict(MANIFEST["default_permissions"]), {*MANIFEST["default_events"]}
    return gh


def permissions_used(gh):
    """What GitHub demands for the calls that were made and the events that were sent."""
    demands = [f"{EVENT_PERMISSIONS[delivery.event]}=read" for delivery in gh.webhooks.log]
    for call in gh.calls:
        if call.kind == "rest":
            demands.append(routing.find(call.method, call.path)[0].needs)
        elif call.path.endswith("git-receive-pack"):
            demands.append("contents=write")
    used = {}
    for names, level in (demand.split("=") for demand in demands if "=" in demand):
        used |= beyond(dict.fromkeys(names.split("|"), level), used)
    return used


@pytest.mark.slow
async def test_the_story_runs_on_the_manifest_and_uses_all_of_it(gh, bot, repo):
    repo.commit("release/1.0", OLD_WORKFLOW, "Add CI")
    tracker = open_tracker(repo)
    pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"})
    await bot.ask(pull, f'@bot label "{NONE}"', by="author")
    group = pull.enqueue()
    await bot.settle()
    assert repo.check(group, GATE).conclusion == "success"

    pull.merge()
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert any(pick.html_url in comment.body for comment in tracker.bot_comments)

    repo.report_check(pick.head_sha, "unit", conclusion="failure", workflow="Nightly")
    repo.report_status(pick.head_sha, "packaging", "failure")
    await bot.settle(600)
    (summary,) = pick.bot_comments
    assert "Nightly" in summary.body
    assert "packaging" in summary.body

    assert [call.path for call in gh.calls if call.status == 403 and not call.too_early] == []
    # Nothing in the traffic shows the use of `workflows`; the next test does.
    assert permissions_used(gh) | {"workflows": "write"} == MANIFEST["default_permissions"]


async def test_without_workflows_a_plain_pick_is_refused(gh, bot, repo):
    del gh.permissions["workflows"]
    gh.expire_tokens()
    repo.commit("release/1.0", OLD_WORKFLOW, "Add CI")
    assert "workflows" in await bot.ask(merged(repo), PICK)
    assert [kind for kind, _ in await bot.failed_jobs()] == ["pick.run"]
    assert picks_of(repo) == []


def test_every_event_comes_with_a_permission_that_is_asked_for():
    assert {EVENT_PERMISSIONS[event] for event in EVENTS} <= PERMISSIONS.keys()


def test_the_security_page_gives_each_permission_its_reason_and_lists_the_events():
    page = (Path(__file__).parents[2] / "docs/operators/security.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| (read|write) \| (.*) \|$", page)
    assert {name: (level, reason) for name, level, reason in rows} == PERMISSIONS
    listed = re.search(r"subscribes to these events:(.*?)\.", page, re.DOTALL)[1]
    assert re.findall(r"`(\w+)`", listed) == EVENTS
