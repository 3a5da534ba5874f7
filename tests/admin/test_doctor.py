import asyncio
import json
import os
import re
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from bot.admin.manifest import EVENTS, LEVELS
from bot.cli.app import app
from bot.cli.stage import sandbox_environment
from bot.sandbox.shapes.accounts import installation
from tests.support import CONFIG, configure, open_tracker


class Report:
    def __init__(self, result):
        self.code, self.text = result.exit_code, result.output
        self.rows = re.findall(r"(?m)^(ok|warn|FAIL|skip) +(.{13}) (.*(?:\n +Fix: .*)?)", self.text)

    def about(self, grade):
        """Each subject with this grade, and all that was said of it."""
        said = {}
        for found, subject, text in self.rows:
            if found == grade:
                said[subject.strip()] = said.get(subject.strip(), "") + text
        return said


@pytest.fixture
def doctor(gh, tmp_path):
    """Runs the command, and checks what must hold of every run."""
    gh.permissions, gh.events = dict(LEVELS), set(EVENTS)

    async def run(*arguments, **changes):
        variables = dict.fromkeys(os.environ.keys() - {"PATH"})
        variables |= sandbox_environment(gh, tmp_path / "data") | changes
        before = len(gh.calls)
        result = await asyncio.to_thread(
            CliRunner().invoke, app, ["doctor", *arguments], env=variables, catch_exceptions=False
        )
        report = Report(result)
        writes = [call.path for call in gh.calls[before:] if call.method != "GET"]
        assert all(path.endswith(("/access_tokens", "/git-upload-pack")) for path in writes)
        for secret in (gh.secret, gh.private_key.splitlines()[1], "hunter2", *gh.tokens):
            assert secret not in report.text
        assert all("Fix: " in text for grade, _, text in report.rows if grade in ("FAIL", "warn"))
        assert report.code == bool(report.about("FAIL"))
        return report

    return run


@pytest.fixture
def hooked(gh, repo):
    """A webhook URL with no server, for tests that send no event."""
    gh.webhook_url = "http://127.0.0.1:1/webhook"
    with gh.silent():
        yield


@pytest.mark.slow
async def test_all_is_well_beside_a_running_server(bot, gh, repo, doctor):
    # The doctor waits in real time.
    gh.lag = 0.25
    open_tracker(repo)
    configure(repo, "labels:\n  mode: advise\n")
    await bot.settle()
    report = await doctor(f"{repo.html_url}.git")
    assert {grade for grade, _, _ in report.rows} == {"ok"}
    found = report.about("ok")
    assert found["config"] == f"{CONFIG} in acme/widgets"
    assert found["tracker"].endswith("is for release/1.0.")
    assert {"key", "webhook", "deliveries", "permissions", "events", "git", "labels"} < found.keys()
    assert found["database"].endswith("pickwick.db")
    assert found["fetch"].startswith("Partial fetches work")


async def test_it_says_which_way_of_fetching_works(gh, hooked, doctor):
    gh.git_protocol = 0
    said = (await doctor("acme/widgets")).about("warn")["fetch"]
    assert "Only plain `git fetch` works" in said
    assert "version 2" in said

    gh.fail("*", "git-upload-pack$", 502, times=None)
    failures = (await doctor("acme/widgets")).about("FAIL")
    assert list(failures) == ["fetch"]
    assert "502" in failures["fetch"]


async def test_git_may_refuse_a_new_token_at_first(gh, hooked, doctor):
    gh.fail("POST", "git-upload-pack$", 404, body="Repository not found.")
    assert "fetch" in (await doctor("acme/widgets")).about("ok")


async def test_a_wrong_secret_shows_until_what_it_lost_has_arrived(gh, bot, repo, doctor):
    right, gh.secret = gh.secret, "another"
    repo.open_pull("Fix the crash")
    await gh.delivered()
    gh.secret = right
    failures = (await doctor()).about("FAIL")
    assert list(failures) == ["deliveries"]
    assert "GH_SECRET" in failures["deliveries"]

    gh.ping()
    await gh.delivered()
    assert "GH_SECRET" in (await doctor()).about("warn")["deliveries"]

    await bot.server.catch_up()
    await bot.settle()
    assert "deliveries" in (await doctor()).about("ok")

    gh.webhook_url = gh.webhook_url.removesuffix("webhook")
    gh.ping()
    await gh.delivered()
    assert "ending in /webhook" in (await doctor()).about("FAIL")["deliveries"]


async def test_it_goes_on_after_each_failure_and_makes_nothing(gh, repo, doctor, tmp_path):
    gh.permissions |= {"checks": "read", "administration": "write"}
    gh.events.remove("issue_comment")
    repo.commit("main", {".github/pickwick.yaml": "labels: {}\n"}, "Misname the config")
    repo.commit("main", {CONFIG: "labels:\n  prefix: 'notes/'\n  exempt: [gone]\n"}, "Configure")
    open_tracker(repo, "Release \x1b[2J Tracker")
    open_tracker(repo, "[v3.0.0] Release Tracker")
    report = await doctor("acme/widgets", GH_SECRET=None, PATH=str(tmp_path))
    failures, warnings = report.about("FAIL"), report.about("warn")
    expected = {
        "settings": "GH_SECRET is not set",
        "git": "heroku-community/apt",
        "permissions": "is missing checks: write",
        "events": "issue_comment",
        "webhook": "no webhook URL",
        "config": "pickwick.yaml in acme/widgets is not read",
        "labels": "No label starts with `notes/`",
        "tracker": "no version",
    }
    assert failures.keys() == expected.keys()
    assert all(words in failures[subject] for subject, words in expected.items())
    assert "administration: write" in warnings["permissions"]
    assert "`gone`" in warnings["labels"]
    assert "fits no release branch" in warnings["tracker"]
    assert "\x1b" not in report.text
    assert not (tmp_path / "data").exists()


async def test_an_invalid_config_in_the_owners_repository(gh, hooked, doctor):
    gh.create_repo("acme/.github", files={CONFIG: "picks:\n  rol: write\n"}, private=True)
    failures = (await doctor("acme/widgets")).about("FAIL")
    assert list(failures) == ["config"]
    assert re.search(r"acme/\.github is invalid.*rol", failures["config"])


async def test_installations_that_cannot_work(gh, repo, hooked, doctor):
    behind = installation(gh, repo.installation)
    behind["permissions"].pop("workflows")
    behind["events"].remove("push")
    gh.fail("GET", "^/app/installations$", 200, body=json.dumps([behind]))
    text = (await doctor()).about("FAIL")["installation"]
    assert "acme has not approved workflows: write, push events" in text
    assert text.endswith(behind["html_url"])

    gh.create_repo("acme/other", installed=False)
    assert "/installations/new" in (await doctor("acme/other")).about("FAIL")["installation"]
    gh.suspend("acme")
    assert "suspended" in (await doctor("acme/widgets")).about("FAIL")["installation"]


async def test_an_error_from_github_ends_one_check_alone(gh, hooked, doctor):
    gh.fail("GET", "/labels$", 403, body={"message": "Repository access blocked"})
    report = await doctor("acme/widgets")
    assert list(report.about("FAIL")) == ["labels"]
    assert "No open issue" in report.about("warn")["tracker"]


async def test_a_wrong_key_and_a_database_that_is_down(gh, doctor):
    gh.fail("GET", "^/app$", 404, body={"message": "Integration not found"})
    report = await doctor(DATABASE_URL="postgres://me:hunter2@127.0.0.1:1/db")
    assert list(report.about("FAIL")) == ["database", "key"]


async def test_with_no_key_the_machine_is_still_checked(doctor, tmp_path):
    (tmp_path / "data").mkdir()
    file = tmp_path / "data/pickwick.db"
    with closing(sqlite3.connect(file)) as newer:
        newer.executescript("CREATE TABLE alembic_version AS SELECT 'v999' AS version_num")
    before = file.read_bytes()
    report = await doctor(GH_PRIVATE_KEY=None)
    assert "newer Pickwick" in report.about("FAIL")["database"]
    assert list(report.about("skip")) == ["key"]
    assert file.read_bytes() == before

    file.write_text("no database")
    assert "cannot be read" in (await doctor(GH_PRIVATE_KEY=None)).about("FAIL")["database"]
    assert "data folder" in (await doctor(GH_PRIVATE_KEY=None, DATA_DIR=str(file))).about("FAIL")


@pytest.mark.parametrize(("version", "words"), [("2.38.1", "too old"), ("2.100.0", "remote-https")])
async def test_a_git_that_will_not_do(doctor, tmp_path, version, words):
    (tmp_path / "git").write_text(f"#!/bin/sh\necho git version {version}\n")
    (tmp_path / "git").chmod(0o755)
    assert words in (await doctor(GH_PRIVATE_KEY=None, PATH=str(tmp_path))).about("FAIL")["git"]


@pytest.mark.parametrize("name", ["widgets", "acme/..", "acme/widgets/pull/1"])
def test_what_is_no_repository(name):
    result = CliRunner().invoke(app, ["doctor", name])
    assert result.exit_code == 2
    assert "is not of the form OWNER/REPO" in result.stderr


async def test_a_missing_trunk_and_a_tracker_that_products_share(hooked, repo, doctor):
    configure(repo, "trunk: next\n")
    for name in ("release/cli/2.3", "release/agent/2.3"):
        repo.branch(name)
    open_tracker(repo, "[v2.3.0] Release Tracker")
    open_tracker(repo, "[v2.3.1] CLI Release Tracker")
    report = await doctor("acme/widgets")
    assert "The trunk `next` does not exist" in report.about("FAIL")["branches"]
    assert "shared by release/cli/2.3, release/agent/2.3" in report.about("warn")["tracker"]
    assert report.about("ok")["tracker"].endswith("is for release/cli/2.3.")
    repo.branch("next")
    assert "branches" not in (await doctor("acme/widgets")).about("FAIL")


async def test_a_team_of_reviewers_needs_members_which_is_never_spare(gh, repo, hooked, doctor):
    configure(repo, "picks: {reviewers: [acme/release, ann]}")
    assert "members: read" in (await doctor("acme/widgets")).about("FAIL")["reviewers"]
    gh.permissions["members"] = "read"
    report = await doctor("acme/widgets")
    assert "reviewers" not in report.about("FAIL")
    assert "permissions" in report.about("ok")
