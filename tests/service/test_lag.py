"""GitHub's parts learn of a change at different times. Every test meets that; these meet more."""

import asyncio
from collections import Counter

import pytest

from bot.github.lag import PAUSES
from bot.sandbox.shapes import pulls as shapes
from tests.ci import support as ci
from tests.support import (
    FIDELITY,
    GATE,
    NONE,
    PICK,
    configure,
    merged,
    open_tracker,
    picks_of,
)
from tests.tracker.boards import rows

NOT_FOUND = {"message": "Not Found"}


def refused(gh):
    return {(call.kind, call.status) for call in gh.calls if call.too_early}


def calls_to(gh, ending):
    return [call for call in gh.api_calls if call.path.endswith(ending)]


async def warm(bot, gh, repo, lag):
    """From here on the token is old, and all else lags by `lag`."""
    await bot.ask(repo.open_issue("A question"), "@bot help")
    bot.clock.skip(600)
    gh.lag = lag


async def test_a_new_token_is_tried_until_all_of_github_knows_it(bot, gh, repo):
    gh.lag = 4
    with gh.silent():
        configure(repo, "picks: {sign_off: true}")
        pull = merged(repo)
    assert "**Picked onto" in await bot.ask(pull, PICK)
    assert "Signed-off-by" in repo.git("log", "-1", picks_of(repo)[0].head_sha)
    assert refused(gh) >= {("rest", 401), ("rest", 403), ("rest", 404), ("git", 403)}
    assert len(calls_to(gh, "/access_tokens")) == 1


@pytest.mark.parametrize("path", ["/permission$", "widgets/contents/", r"\.github/contents/"])
async def test_a_new_tokens_404_means_neither_absent_nor_no_rights(bot, gh, repo, path):
    gh.lag = 0
    with gh.silent():
        holder = gh.create_repo("acme/.github") if "github" in path else repo
        configure(holder, "picks: {sign_off: true}")
        pull = merged(repo)
    fault = gh.fail("GET", path, 404, body=NOT_FOUND)
    assert "**Picked onto" in await bot.ask(pull, PICK)
    assert "Signed-off-by" in repo.git("log", "-1", picks_of(repo)[0].head_sha)
    assert fault.hits == 1


async def test_a_missing_config_costs_a_new_token_no_wait(bot, gh, repo):
    gh.lag = 0
    issue = repo.open_issue("A question")
    assert "**Commands.**" in await bot.ask(issue, "@bot help")
    assert len(calls_to(gh, "widgets/contents/.github/pickwick.yml")) == 2
    await bot.ask(issue, "@bot help")
    assert len(calls_to(gh, "widgets/contents/.github/pickwick.yml")) == 3


async def test_without_lag_nothing_is_asked_twice(bot, gh, repo):
    gh.lag = 0
    with gh.silent():
        configure(repo, "picks: {sign_off: true}")
        pull = merged(repo)
    hold = gh.hold("PATCH", "/issues/", when="after")
    pull.comment(PICK)
    await hold.reached()
    asked = Counter((call.method, call.path) for call in gh.api_calls)
    hold.release()
    await bot.settle()
    assert set(asked.values()) == {1}, asked


async def test_a_refusal_that_lasts_is_told_after_a_bounded_wait(bot, gh, repo):
    del gh.permissions["issues"]
    gh.events.add("pull_request_review")
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.settle()
    before = len(gh.api_calls)
    pull.review(PICK)
    await bot.settle()
    assert "needs this permission" in pull.bot_comments[-1].body
    tries = [c for c in gh.api_calls[before:] if c.path.endswith("/issues") and c.status == 403]
    # The board tries once more, with a token that is old by then.
    assert 1 < len(tries) <= len(PAUSES) + 2
    assert len(await bot.failed_jobs()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("fork", [False, True])
async def test_the_gate_follows_a_pull_that_the_api_is_late_to_show(bot, gh, repo, fork):
    await warm(bot, gh, repo, lag=20)
    pull = repo.open_pull("Fix", fork=fork)

    async def conclusion():
        await bot.settle()
        return repo.check(pull.head_sha, GATE).conclusion

    assert await conclusion() == "failure"
    pull.label(NONE)
    assert await conclusion() == "success"
    pull.push({"more.py": "1\n"})
    assert await conclusion() == "success"
    pull.unlabel(NONE)
    assert await conclusion() == "failure"
    # No job follows the event of the bot's own write.
    pull.comment(f'@bot label "{NONE}"')
    assert await conclusion() == "success"


async def test_a_pull_that_is_moved_to_a_release_branch_is_checked(bot, gh, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await warm(bot, gh, repo, lag=20)
    pull.retarget("release/1.0")
    await bot.settle()
    assert repo.check(pull.head_sha, FIDELITY)


async def test_the_second_look_is_bounded(bot, gh, repo):
    pull = repo.open_pull("Fix")
    await warm(bot, gh, repo, lag=0)
    fault = gh.fail("GET", "/commits/.*/pulls$", 200, times=None, body=[shapes.listed(pull)])
    pull.label(NONE)
    await bot.settle(1)
    assert fault.hits == len(PAUSES) + 1
    assert await bot.jobs(kind="gate.check", state="queued") == []


async def test_an_event_that_comes_late_causes_no_second_look(bot, gh, repo):
    pull = repo.open_pull("Fix")
    await warm(bot, gh, repo, lag=0)
    gh.webhooks.hold()
    pull.label(NONE)
    bot.clock.skip(5)
    with gh.silent():
        pull.unlabel(NONE)
    before = len(calls_to(gh, "/pulls"))
    gh.webhooks.release()
    await bot.settle()
    assert len(calls_to(gh, "/pulls")) == before + 1


async def test_lists_are_read_again_until_they_have_what_is_new(bot, gh, repo):
    pull = merged(repo)
    await warm(bot, gh, repo, lag=20)
    tracker = open_tracker(repo)
    pull.comment(PICK)
    await bot.settle()
    (pick,) = picks_of(repo)
    assert f"It is on the release tracker: {tracker.html_url}" in pull.bot_comments[0].body
    assert [
        c for c in tracker.bot_comments if c.body.startswith("Link") and pick.html_url in c.body
    ]
    assert [row.title for row in rows(tracker)] == [pull.title]


async def test_a_list_of_comments_is_read_again_until_it_has_the_newest(bot, gh, repo):
    pull, tracker = merged(repo), open_tracker(repo)
    hand_made = repo.open_pull("Fix by hand", base="release/1.0", labels=[NONE])
    await warm(bot, gh, repo, lag=20)
    tracker.comment(
        f"Link to landed trunk PR (if applicable):\n* {pull.html_url}\n\n"
        f"Link to release branch PR:\n* {hand_made.html_url}\n\nCriteria Category:\n* regression"
    )
    await bot.settle()
    assert "regression" in tracker.bot_comments[0].body


async def test_a_pick_waits_for_the_api_to_know_its_branch_and_its_pull(bot, gh, repo):
    configure(repo, "picks: {auto_merge: squash, reviewers: [maintainer]}")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]
    pull = merged(repo)
    await warm(bot, gh, repo, lag=20)
    error = {"type": "NOT_FOUND", "message": "Could not resolve to a node with the global id"}
    unknown = gh.fail(
        "POST", "/graphql", 200, times=2, body={"errors": [error]}, containing="mutation"
    )
    assert "could not" not in await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert (pick.labels, pick.assignees, pick.requested_reviewers) == (
        [NONE],
        ["maintainer"],
        ["maintainer"],
    )
    assert pick.auto_merge
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    opening = [call.status for call in calls_to(gh, "widgets/pulls") if call.is_write]
    assert (unknown.hits, opening[0], opening[-1]) == (2, 422, 201)
    assert len([c for c in gh.calls if c.path.endswith("git-receive-pack") and c.size]) == 1


async def test_a_pull_whose_reply_was_lost_is_found_though_it_is_not_listed_yet(bot, gh, repo):
    pull = merged(repo)
    await warm(bot, gh, repo, lag=20)
    gh.fail("POST", "/pulls$", 502, when="after")
    pull.comment(PICK)
    # The new PR's own event would tell that the list is behind.
    gh.webhooks.hold()
    await bot.settle(300)
    assert [c for c in calls_to(gh, "widgets/pulls") if c.status == 422 and not c.too_early]
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body


async def test_the_branch_of_a_pull_that_is_not_listed_yet_is_not_replaced(bot, gh, repo):
    pull = merged(repo)
    await warm(bot, gh, repo, lag=20)
    gh.fail("POST", "/pulls$", 502, when="after")
    pushed = gh.hold("POST", "git-receive-pack$")
    pull.comment(PICK)
    gh.webhooks.hold()
    await pushed.reached()
    repo.commit("release/1.0", {"later.txt": "1\n"})
    pushed.release()
    await bot.settle(300)
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body
    assert pick in repo.open_pulls


@pytest.mark.slow
async def test_a_pull_that_was_opened_just_before_a_wipe_keeps_its_branch(bot, gh, repo):
    pull = merged(repo)
    await warm(bot, gh, repo, lag=40)
    opened = gh.hold("POST", "/pulls$", when="after")
    with gh.silent():
        pull.comment(PICK)
    bot.clock.skip(60)
    await bot.server.sweep()
    await opened.reached()
    gh.webhooks.hold()
    gh.lag = 0
    repo.commit("release/1.0", {"later.txt": "1\n"})
    # The stage would otherwise let the lag pass before it starts.
    gh.caught_up_at = bot.clock.now()
    await bot.restart(wipe=True)
    opened.release()
    await bot.sweep()
    await bot.settle(300)
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body
    assert pick in repo.open_pulls


async def test_a_cancel_closes_a_pull_that_is_listed_only_while_it_looks(bot, gh, repo):
    pull = merged(repo)
    await warm(bot, gh, repo, lag=20)
    gh.fail("POST", "/pulls$", 502, when="after")
    opened = gh.hold("POST", "/pulls$")
    pull.comment(PICK)
    await opened.reached()
    cancel = pull.comment("@bot cancel --onto release/1.0")
    await gh.until(lambda: cancel.reactions)
    gh.webhooks.hold()
    refs = gh.hold("POST", "git-upload-pack$")
    opened.release()
    settling = asyncio.create_task(bot.settle(300))
    await refs.reached()
    bot.clock.skip(25)
    refs.release()
    await settling
    assert [pick.state for pick in picks_of(repo)] == ["closed"]


async def test_an_edit_that_lands_after_its_repeat_does_not_undo_the_next(bot, gh, repo):
    pull = repo.open_pull("Fix it", labels=[NONE])
    repo.branch("release/1.1")
    await bot.ask(pull, "@bot cherry-pick --onto release/1.0 release/1.1 -c critical")
    # A wait for the lag would let the late edit land early.
    await warm(bot, gh, repo, lag=0)
    second = gh.hold("POST", "/pulls$", containing="release/1.1")
    gh.fail("PATCH", "/issues/comments/", 502, when="late", delay=600)
    pull.merge()
    await second.reached()
    (reply,) = pull.bot_comments
    await gh.until(lambda: "Picked onto `release/1.0`" in reply.body)
    second.release()
    await bot.settle()
    await gh.clock.land_late_writes()
    assert all(pick.html_url in reply.body for pick in picks_of(repo))
    assert len(picks_of(repo)) == 2


async def unlabel_before_late_writes(bot, gh, pull, name):
    """Not `ask`: that skips the clock, and so lands them, before it comments."""
    pull.comment(f'@bot unlabel "{name}"')
    await bot.settle(0)
    await gh.clock.land_late_writes()
    await bot.settle()


async def test_two_changes_of_labels_at_once_do_not_wait_for_each_other(bot, gh, repo, caplog):
    pull, name = repo.open_pull("Fix it", labels=[NONE]), "release notes: docs"
    await warm(bot, gh, repo, lag=0)
    caplog.set_level("INFO")
    first = gh.hold("DELETE", "/labels/.*none")
    pull.label(name)
    await first.reached()
    pull.comment(f'@bot unlabel "{name}"')
    await gh.until(lambda: name not in pull.labels)
    first.release()
    assert "may still apply an earlier write" not in caplog.text


async def test_a_label_that_lands_after_its_repeat_does_not_undo_its_removal(bot, gh, repo):
    pull, name = repo.open_pull("Fix it"), "release notes: docs"
    await warm(bot, gh, repo, lag=0)
    gh.fail("POST", "/labels$", 502, when="late", delay=600)
    pull.comment(f'@bot label "{name}"')
    await gh.until(lambda: name in pull.labels)
    await unlabel_before_late_writes(bot, gh, pull, name)
    assert pull.labels == []


async def test_a_picks_labels_that_land_after_their_repeat_do_not_undo_a_removal(bot, gh, repo):
    name = "release notes: docs"
    with gh.silent():
        source = merged(repo, labels=[name])
    await warm(bot, gh, repo, lag=0)
    gh.fail("PATCH", r"/issues/\d+$", 502, when="late", delay=600, containing="assignees")
    source.comment(PICK)
    pick = await gh.until(lambda: next((p for p in picks_of(repo) if name in p.labels), None))
    await unlabel_before_late_writes(bot, gh, pick, name)
    assert name not in pick.labels


@pytest.mark.slow
async def test_a_comment_that_is_read_again_still_waits_for_its_late_edit(bot, gh, repo):
    with gh.silent():
        pull = ci.open_pull(repo)
        ci.starts(repo, pull.head_sha, "test")
    await warm(bot, gh, repo, lag=0)
    await bot.ask(pull, "@bot ci")
    with gh.silent():
        ci.fails(repo, pull.head_sha, "test")
    fault = gh.fail("PATCH", "/issues/comments/", 502, when="late", delay=9)
    pull.comment("@bot ci")
    await gh.until(lambda: fault.hits)
    ci.passes(repo, pull.head_sha, "test")
    await gh.until(lambda: ci.headline(pull) == "No Failures")
    await gh.clock.land_late_writes()
    await bot.settle(600)
    assert ci.headline(pull) == "No Failures"


async def test_a_check_run_waits_for_the_api_to_know_its_commit(bot, gh, repo):
    await warm(bot, gh, repo, lag=20)
    sha = configure(repo, "labels: [")
    await bot.settle()
    assert repo.check(sha, "Pickwick config").conclusion == "failure"
    assert calls_to(gh, "/check-runs")[0].status == 422


async def test_an_error_in_a_mutation_is_never_ignored(bot, gh, repo):
    configure(repo, "picks: {auto_merge: squash}")
    error = {"type": "NOT_FOUND", "path": ["enablePullRequestAutoMerge", "x"], "message": "Gone"}
    gh.fail("POST", "/graphql", 200, body={"errors": [error]}, containing="mutation")
    assert "could not turn on auto-merge" in await bot.ask(merged(repo), PICK)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (200, {"type": "RESOURCE_LIMITS_EXCEEDED", "message": "Resource limits exceeded."}),
        (502, {"message": "Something went wrong. This may be the result of a timeout"}),
        (0, {}),
    ],
)
async def test_a_batch_that_is_too_much_is_halved(bot, gh, repo, status, error):
    with gh.silent():
        repo.tag("v0.9.0")
        for number in range(7):
            merged(
                repo, f"Change {number}", {f"{number}.py": "1\n"}, labels=["release notes: docs"]
            )
        repo.branch("release/1.0")
    tracker = open_tracker(repo)
    fault = gh.fail(
        "POST", "/graphql", status, times=None, body={"errors": [error]}, containing="n2:"
    )
    notes = await bot.ask(tracker, "@bot notes")
    assert [number for number in range(7) if f"Change {number}" in notes] == list(range(7))
    assert "Docs" in notes.title()
    assert 0 < fault.hits <= 4


@pytest.mark.parametrize("members", [True, False])
async def test_a_team_is_asked_or_the_reply_says_what_to_grant(bot, gh, repo, members):
    gh.permissions |= {"members": "read"} if members else {}
    repo.teams.add("release")
    repo.grant("ann", "write")
    configure(repo, "picks: {reviewers: [acme/release, ann]}")
    reply = await bot.ask(merged(repo), PICK)
    (pick,) = picks_of(repo)
    assert (pick.requested_reviewers, pick.requested_teams) == (["ann"], ["release"] * members)
    assert ("acme/release" in reply and "members=read" in reply) == (not members)
    tries = [call for call in calls_to(gh, "/requested_reviewers") if not call.too_early]
    assert len(tries) == (1 if members else 3)


async def test_a_reviewer_who_cannot_be_asked_keeps_nobody_else_from_it(bot, repo):
    repo.grant("ann", "write")
    configure(repo, "picks: {reviewers: [left-last-year, ann]}")
    assert "left-last-year" in await bot.ask(merged(repo), PICK)
    assert picks_of(repo)[0].requested_reviewers == ["ann"]
