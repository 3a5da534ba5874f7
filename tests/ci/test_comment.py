import pytest

from tests.ci.support import (
    advance,
    fails,
    headline,
    open_pull,
    passes,
    sections,
    starts,
    summaries,
    summary,
    wait,
)
from tests.support import configure


async def test_no_failures(bot, gh, repo):
    pull = open_pull(repo)
    passes(repo, pull.head_sha, "build", "test")
    repo.report_status(pull.head_sha, "docs")
    command = pull.comment("@bot ci", by="stranger")
    await bot.settle()
    assert (headline(pull), sections(pull)) == ("No Failures", {})
    assert f"{pull.head_sha}, with merge base {repo.tip('main')}. 3 jobs passed" in summary(pull)
    assert (len(pull.bot_comments), command.reactions) == (1, ["eyes"])


async def test_new_pending_and_unclassified(bot, gh, repo):
    with gh.silent():
        passes(repo, "main", "linux", "macos")
        pull = open_pull(repo, fork=True)
        fails(repo, pull.head_sha, "linux", "macos", "wasm")
        starts(repo, pull.head_sha, "arm", "ios")
    await bot.ask(pull, "@bot drci")
    assert headline(pull) == "2 New Failures, 2 Pending, 1 Unclassified Failure"
    assert sections(pull) == {
        "New failures": ["linux", "macos"],
        "Unclassified": ["wasm"],
        "Pending": ["arm", "ios"],
    }
    run, on_base = repo.check(pull.head_sha, "linux"), repo.check(repo.tip("main"), "linux")
    assert (
        f"- [CI / linux]({repo.html_url}/runs/{run.id}): passed on the merge base, "
        f"[`{repo.tip('main')[:10]}`]({repo.html_url}/runs/{on_base.id}).\n"
        "  `AssertionError in linux`\n"
    ) in summary(pull)


async def test_every_class_at_once(bot, gh, repo):
    new, pending = [f"unit-{n}" for n in range(6)], [f"model-{n:02}" for n in range(86)]
    with gh.silent():
        for report in (fails, passes, fails, passes):
            report(repo, advance(repo), "on-and-off")
        fails(repo, "main", "retried", "mended", "still-red")
        passes(repo, "main", "retried", *new)
        pull = open_pull(repo)
        passes(repo, advance(repo), "mended")
        fails(repo, "main", "still-red")
        fails(repo, pull.head_sha, *new, "on-and-off", "retried", "mended", "still-red")
        starts(repo, pull.head_sha, *pending)
        incident = repo.open_issue("macOS runners are down", labels=["ci: sev"])
        repo.open_issue("An old outage", labels=["ci: sev"]).close()
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "6 New Failures, 86 Pending, 4 Unrelated Failures"
    assert sections(pull) == {
        "New failures": new,
        "Flaky": ["on-and-off", "retried"],
        "Broken trunk": ["mended", "still-red"],
        "Pending": pending,
    }
    assert "**1 Active Incident**" in summary(pull)
    assert f"[macOS runners are down]({incident.html_url})" in summary(pull)
    (advice,) = [line for line in summary(pull).splitlines() if "rebase" in line]
    assert advice.startswith("- [CI / mended]")

    incident.close()
    await wait(bot, 800)
    assert "Incident" not in summary(pull)


async def test_cancelled_awaiting_and_statuses(bot, gh, repo):
    with gh.silent():
        repo.report_status("main", "jenkins")
        pull = open_pull(repo)
        repo.report_check(pull.head_sha, "build", conclusion="cancelled")
        repo.report_check(pull.head_sha, "optional", conclusion="skipped")
        repo.checks.await_approval(pull.head_sha, "Nightly")
        repo.report_status(pull.head_sha, "jenkins", "error", description="No space left")
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "1 New Failure, 1 Cancelled Job, 1 Awaiting Approval"
    assert sections(pull) == {
        "New failures": ["jenkins"],
        "Cancelled": ["build"],
        "Awaiting approval": ["Nightly"],
    }
    assert "`No space left`" in summary(pull)


async def test_a_rerun_replaces_the_attempt_and_our_own_checks_are_left_out(bot, repo):
    pull = open_pull(repo, labels=[], fork=True)
    fails(repo, pull.head_sha, "test")
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "1 Unclassified Failure"
    starts(repo, pull.head_sha, "test")
    await bot.settle(10)
    assert headline(pull) == "No Failures, 1 Pending"
    passes(repo, pull.head_sha, "test")
    await bot.settle(10)
    assert headline(pull) == "No Failures"


@pytest.mark.parametrize("permission", [True, False])
async def test_one_name_in_two_workflows_is_two_jobs(bot, gh, repo, permission):
    if not permission:
        del gh.permissions["actions"]
        await bot.restart()
    with gh.silent():
        passes(repo, "main", "build", workflow="Linux")
        fails(repo, "main", "build", workflow="Windows")
        pull = open_pull(repo)
        fails(repo, pull.head_sha, "build", workflow="Linux")
        passes(repo, pull.head_sha, "build", workflow="Windows")
        repo.checks.await_approval(pull.head_sha, "Nightly")
    await bot.ask(pull, "@bot ci")
    assert sections(pull) == (
        {"New failures": ["Linux / build"], "Awaiting approval": ["Nightly"]}
        if permission
        else {"Unclassified": ["build"], "Awaiting approval": ["github-actions"]}
    )


async def test_the_merge_base_may_finish_after_the_pull(bot, repo):
    starts(repo, "main", "test")
    pull = open_pull(repo)
    fails(repo, pull.head_sha, "test")
    await bot.ask(pull, "@bot ci")
    assert "is still running on the merge base" in summary(pull)
    fails(repo, "main", "test")
    await bot.settle(10)
    assert sections(pull) == {"Broken trunk": ["test"]}


async def test_a_rebase_is_advised_once_the_stable_branch_has_the_fix(bot, gh, repo):
    with gh.silent():
        passes(repo, "main", "test")
        repo.branch("viable/strict")
        fails(repo, configure(repo, "ci: {stable_branch: viable/strict}"), "test")
        pull = open_pull(repo)
        fails(repo, pull.head_sha, "test")
        passes(repo, advance(repo), "test")
    await bot.ask(pull, "@bot ci")
    assert "rebase" not in summary(pull)
    repo.branch("viable/strict", "main")
    await bot.ask(pull, "@bot ci")
    assert "passed on `viable/strict`: **rebase onto that**" in summary(pull)


async def test_a_merged_pull_is_not_excused_by_its_own_failure(bot, gh, repo):
    with gh.silent():
        passes(repo, "main", "test")
        pull = open_pull(repo)
        fails(repo, pull.head_sha, "test")
        fails(repo, pull.merge("merge"), "test")
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "1 New Failure"


async def test_names_and_errors_stay_text(bot, repo):
    pull = open_pull(repo)
    name = "</details> [x](https://example.com) @maintainer"
    fails(repo, pull.head_sha, name, error="\x1b[31merror: `<b>` @maintainer\n# second line")
    await bot.ask(pull, "@bot ci")
    assert r"[CI / &lt;/details&gt; \[x\](https://example.com) @&#8203;maintainer]" in summary(pull)
    assert "\n  `` error: `<b>` @maintainer ``\n" in summary(pull)
    assert "second line" not in summary(pull)


async def test_links_and_references(bot, repo):
    configure(
        repo,
        """
ci:
  links:
    - {title: Results, url: "https://ci.example.com/{repo}/{number}?at={sha}"}
  references:
    - {pattern: "Differential Revision: {id}", url: "https://review.example.com/{id}"}
""",
    )
    body = "<!-- Differential Revision: D1 -->\r\ndifferential revision:\u00a0 D84516559\r\n"
    pull = open_pull(repo, body=body)
    await bot.ask(pull, "@bot ci")
    address = f"https://ci.example.com/acme/widgets/{pull.number}?at={pull.head_sha}"
    assert (
        f"- [Results]({address})\n"
        "- [differential revision: D84516559](https://review.example.com/D84516559)\n\n"
    ) in summary(pull)
    pull.edit(body="**Differential Revision:** [D2](https://elsewhere.example.com)")
    await bot.settle()
    assert "review.example.com/D2)" in summary(pull)


async def test_asking_again_keeps_one_comment_and_brings_back_a_deleted_one(bot, repo):
    pull = open_pull(repo)
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "No Jobs Yet"
    assert await bot.ask(pull, "@bot ci") == ""
    await bot.restart(wipe=True)
    assert await bot.ask(pull, "@bot ci") == ""
    summaries(pull)[0].delete()
    assert "No Jobs Yet" in await bot.ask(pull, "@bot ci")


async def test_what_only_looks_unrelated_is_not_excused(bot, gh, repo):
    def report(sha, name, **note):
        notes = [{"message": "AssertionError", **note}]
        repo.report_check(sha, name, conclusion="failure", annotations=notes)

    with gh.silent():
        report("main", "file", path="old.py")
        report("main", "test", title="test_old")
        report("main", "same", path="old.py", title="test_old")
        pull = open_pull(repo)
        report(pull.head_sha, "file", path="new.py")
        report(pull.head_sha, "test", title="test_new")
        report(pull.head_sha, "same", path="old.py", title="test_old", start_line=9)
        # The title was edited, and the commit stayed the same.
        for conclusion in ("success", "failure"):
            repo.report_check(pull.head_sha, "title", conclusion=conclusion, app="title-lint")
    await bot.ask(pull, "@bot ci")
    assert sections(pull) == {
        "New failures": ["file", "test"],
        "Unclassified": ["title"],
        "Broken trunk": ["same"],
    }
    assert "`new.py: AssertionError`" in summary(pull)


async def test_a_job_that_passes_does_not_hide_its_namesake_that_failed(bot, gh, repo):
    with gh.silent():
        passes(repo, "main", "test")
        pull = open_pull(repo)
        sha = pull.head_sha
        fails(repo, sha, "test")
        passes(repo, sha, "test", namesake=1)
        passes(repo, sha, "lint")
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "1 New Failure"

    suite = repo.checks.suite(sha)
    for name, namesake, ends, expected in (
        ("test", 1, passes, {"New failures": ["test"]}),
        ("lint", 0, passes, {"New failures": ["test"]}),
        ("test", 0, fails, {"New failures": ["test"]}),
        ("test", 1, passes, {"New failures": ["test"]}),
        ("test", 0, passes, {}),
    ):
        with gh.silent():
            suite.rerun(*(r for r in suite.latest if (r.name, r.namesake) == (name, namesake)))
            ends(repo, sha, name, namesake=namesake)
        pull.comment("@bot ci")
        await bot.settle(10)
        assert sections(pull) == expected, (suite.attempt, name, namesake)
    assert headline(pull) == "No Failures"


async def test_a_failed_workflow_fails_even_if_its_attempts_cannot_be_read(bot, gh, repo):
    del gh.permissions["actions"]
    await bot.restart()
    with gh.silent():
        pull = open_pull(repo)
        fails(repo, pull.head_sha, "test")
        passes(repo, pull.head_sha, "test", namesake=1)
    await bot.ask(pull, "@bot ci")
    assert sections(pull) == {"Unclassified": ["github-actions"]}
    passes(repo, pull.head_sha, "test")
    await bot.settle(10)
    assert headline(pull) == "No Failures"
