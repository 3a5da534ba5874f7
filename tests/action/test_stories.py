"""Stories of many runs, in which any run can be started again later."""

import pytest

from bot.cla.signatures import BRANCH as SIGNATURES
from bot.cla.signatures import PATH
from bot.domain.tags import may_be_release
from tests.action.test_runs import writes
from tests.cases.acts import RELEASE, edit, land
from tests.ci.support import exits
from tests.support import NONE, PICK, configure, merged, open_tracker, picks_of


@pytest.mark.slow
async def test_old_runs_undo_nothing_that_came_after_them(bot, gh, repo):
    with gh.silent():
        tracker, pull = open_tracker(repo), merged(repo)
        repo.branch("release/2.0")
        later = repo.open_pull("Later", files={"other.py": "1\n"}, labels=[NONE])
    await bot.ask(pull, PICK)
    await bot.ask(tracker, f"@bot reject #{pull.number} too risky")
    assert [pick.state for pick in picks_of(repo)] == ["closed"]
    await bot.ask(tracker, f"@bot approve #{pull.number}")
    assert [pick.state for pick in picks_of(repo)] == ["closed", "open"]

    command = later.comment(PICK.replace("1.0", "2.0"))
    await bot.settle()
    bot.clock.skip(60)
    command.edit(PICK)
    await bot.settle()
    assert "database" not in later.bot_comments[-1].body
    since = len(gh.api_calls)
    for run in list(bot.runs):
        await bot.run(run)
    assert writes(gh, since) == []
    later.merge()
    await bot.settle()
    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"] * 3


@pytest.mark.slow
async def test_a_fork_signs_and_signatures_change_by_hand(bot, gh, repo):
    with gh.silent():
        configure(repo, "cla:\n  document: https://example.com/cla\n")
    pull = repo.open_pull("Tune", labels=[NONE], fork=True)
    await bot.settle()
    assert repo.check(pull.head_sha, "CLA").conclusion == "failure"
    await bot.ask(pull, "@bot sign", by="author")
    assert repo.check(pull.head_sha, "CLA").conclusion == "success"
    since = len(gh.api_calls)
    await bot.run(bot.runs[-1])
    assert writes(gh, since) == []

    # That branch has no workflow, so its push starts no run.
    for _ in range(2):
        bot.clock.skip(3600)
        await bot.sweep()
    repo.commit(SIGNATURES, {PATH: '{"signedContributors": []}'})
    gh.actions.dispatch(repo)
    await bot.settle()
    assert repo.check(pull.head_sha, "CLA").conclusion == "failure"


async def test_every_event_that_a_route_needs_starts_a_run(gh, repo):
    def starts():
        found = bool(gh.actions.pending)
        gh.actions.pending.clear()
        return found

    with gh.silent():
        pull = repo.open_pull("Tune")
        entry = open_tracker(repo).comment("Link to release branch PR: #1")
    starts()
    for tag in ("rel_2_0_3", "v8", "release/8", "core/v1-2-0", "tags/R_2_6_1", "@acme/cli@2.3.0"):
        assert may_be_release(tag)
        repo.tag(tag, "main")
        assert starts(), tag
    for text in ("＠bot help", "/cherrypick 1.0", "/Backport 1.0"):
        pull.comment(text)
        assert starts(), text
    pull.set_draft(True)
    assert starts()
    entry.edit("Never mind")
    assert starts()


async def test_ci_is_told_from_the_logs_of_jobs(bot, gh, repo):
    with gh.silent():
        pull = repo.open_pull("Tune", labels=[NONE])
        exits(repo, pull.head_sha, "test", "FAILED t.py::test_new")
    await bot.ask(pull, "@bot ci")
    assert any("t.py::test_new" in comment.body for comment in pull.bot_comments)


def reverted_feature(gh, repo):
    """The release has it from before its cut."""
    with gh.silent():
        lines = "".join(f"line {n}\n" for n in range(1, 41))
        repo.commit("main", {"a.py": lines, "b.py": lines}, "Add the files")
        old = land(repo, "Old feature", edit(repo, path="b.py", l38="old feature"))
        repo.branch(RELEASE, "main")
        old.revert().merge("squash")
        return open_tracker(repo)


@pytest.mark.slow
async def test_a_board_keeps_the_audits_rows_though_its_reading_fails_at_first(bot, gh, repo):
    tracker = reverted_feature(gh, repo)
    await bot.sweep()
    since = len(gh.api_calls)
    gh.fail("GET", f"/issues/{tracker.number}/comments$", 502, times=4)
    repo.open_pull("By hand", files={"z.py": "1\n"}, base=RELEASE, labels=[NONE])
    await bot.settle()
    boards = [str(call.body) for call in gh.api_calls[since:] if "Board for" in str(call.body)]
    assert ["Old feature" in each for each in boards] == [True]


@pytest.mark.slow
async def test_reports_know_the_requests_that_only_github_has_kept(bot, gh, repo):
    tracker = reverted_feature(gh, repo)
    with gh.silent():
        bug = repo.open_issue("A bug")
        names = {10: "Fix the open one", 15: "Fix the risky one", 20: "Fix the conflicting one"}
        picked, risky, conflicting = (
            land(repo, title, edit(repo, **{f"l{line}": "fixed"})) for line, title in names.items()
        )
        refused = land(repo, "Fix the late one", edit(repo, l30="fixed"))
        text = repo.read(RELEASE, "a.py").replace("line 20", "other")
        repo.commit(RELEASE, {"a.py": text}, "Change the release")
    await bot.ask(picked, PICK)
    await bot.ask(conflicting, f"{PICK} --fixes #{bug.number}")
    await bot.ask(tracker, f"@bot reject #{risky.number} too risky")
    await bot.ask(tracker, "@bot phase closed")
    await bot.ask(refused, PICK)

    status = await bot.ask(bug, "@bot status")
    assert f"#{conflicting.number} is in no release" in status
    assert "state is `conflict`" in status
    audit = await bot.ask(tracker, "@bot audit")
    assert all(title in audit for title in ("Old feature", names[10], names[20], refused.title))
    candidates = await bot.ask(tracker, "@bot candidates")
    assert not any(title in candidates for title in (names[10], names[15]))
