"""Requests outlive the database, a suspension and missed events."""

import pytest

from bot.github import markers
from bot.store.records import DAY
from tests.support import (
    FIDELITY,
    GATE,
    NONE,
    PICK,
    configure,
    merged,
    offered,
    open_tracker,
    picks_of,
)

LABEL = "cherry-pick: release/1.0"


async def waiting(bot, repo, command=PICK, by="maintainer"):
    pull = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    assert "Waiting for the merge" in await bot.ask(pull, command, by=by)
    return pull


async def merge(bot, pull):
    pull.merge()
    await bot.settle()


def forge(gh, comment, **changes):
    """Change a marker, as only something with the bot's own login could."""
    marker = markers.read(comment.body)
    text = comment.body.rpartition("\n")[0]
    with gh.silent():
        comment.edit(markers.mark(text, marker.subject, marker.data | changes), by=gh.bot_login)


@pytest.mark.parametrize("days", [0, 45])
async def test_what_happens_during_a_suspension_is_done_after_it(bot, gh, repo, days):
    await bot.sweep()
    waits = await waiting(bot, repo)
    gh.suspend("acme")
    waits.merge()
    asked = merged(repo, "Other", {"other.py": "1\n"})
    asked.comment(PICK)
    bare = repo.open_pull("No label", files={"bare.py": "1\n"})
    await bot.sweep()
    bot.clock.skip(days * DAY)
    gh.suspend("acme", False)
    await bot.settle()
    assert sorted(pick.title for pick in picks_of(repo)) == [
        "[release/1.0] Fix",
        "[release/1.0] Other",
    ]
    assert len(waits.bot_comments) == len(asked.bot_comments) == 1
    assert repo.check(bare.head_sha, GATE).conclusion == "failure"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/permission$"), ("POST", "git-receive-pack"), ("POST", "/pulls$")]
)
async def test_a_command_that_a_suspension_interrupts_goes_on(bot, gh, repo, method, path):
    pull = merged(repo)
    await bot.sweep()
    held = gh.hold(method, path)
    pull.comment(PICK)
    await gh.until(lambda: held.hits)
    gh.suspend("acme")
    held.release()
    await bot.settle(300)
    assert picks_of(repo) == []
    gh.suspend("acme", False)
    await bot.settle(120)
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body


@pytest.mark.parametrize("has_tracker", [False, True])
@pytest.mark.parametrize("merge_is_announced", [False, True])
async def test_a_waiting_request_outlives_the_database(
    bot, gh, repo, has_tracker, merge_is_announced
):
    if has_tracker:
        open_tracker(repo)
    pull = await waiting(bot, repo, f"{PICK} --fixes 48")
    await bot.restart(wipe=True)
    if merge_is_announced:
        await merge(bot, pull)
    else:
        with gh.silent():
            pull.merge()
        await bot.sweep()
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert "Category: critical, for #48" in pick.body
    assert pick.html_url in reply.body


@pytest.mark.parametrize("wipe", [False, True])
async def test_a_cancel_whose_event_was_missed_holds_at_the_merge(bot, gh, repo, wipe):
    pull = await waiting(bot, repo)
    with gh.silent():
        pull.comment("@bot cancel")
    await bot.restart(wipe=wipe)
    await merge(bot, pull)
    assert picks_of(repo) == []
    assert "Cancelled" in pull.bot_comments[-1].body


async def test_a_command_that_a_lost_database_had_begun_is_finished(bot, gh, repo):
    pull, outage = merged(repo), gh.fail("POST", "/pulls$", 502, times=None)
    assert "Picking onto" in await bot.ask(pull, PICK)
    await bot.restart(wipe=True)
    outage.clear()
    await bot.sweep()
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body
    assert [name for name in repo.branches if name.startswith("pickwick/")] == [pick.head]


@pytest.mark.parametrize("since", ["loses the role", "deletes it", "is reworded", "is forged"])
async def test_a_marker_counts_only_as_far_as_its_comment_and_author_do(bot, gh, repo, since):
    repo.grant("ann", "triage")
    pull = await waiting(bot, repo, by="ann")
    command, reply = pull.comments
    with gh.silent():
        if since == "loses the role":
            repo.grant("ann", "read")
        elif since == "deletes it":
            command.delete()
        elif since == "is reworded":
            command.edit("Never mind")
        else:
            (part, note), *_ = markers.read(reply.body).data["notes"].items()
            forge(gh, reply, notes={part: note | {"user": "maintainer"}})
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert picks_of(repo) == []
    assert "could not confirm the request" in pull.bot_comments[-1].body


@pytest.mark.slow
async def test_a_copy_of_a_waiting_reply_by_a_person_is_no_request(bot, gh, repo):
    pull = await waiting(bot, repo)
    stale = pull.bot_comments[0].body
    await bot.ask(pull, "@bot cancel")
    pull.comment(stale, by="stranger")
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert picks_of(repo) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "unconfirmed", "in_force"),
    [("closed", "open", "closed"), ("open", "closed", "closed")],
)
async def test_a_phase_whose_author_has_left_can_only_close_the_release(
    bot, repo, first, unconfirmed, in_force
):
    tracker = open_tracker(repo)
    repo.grant("ann", "write")
    await bot.ask(tracker, f"@bot phase {first}")
    await bot.ask(tracker, f"@bot phase {unconfirmed}", by="ann")
    repo.grant("ann", "read")
    await bot.restart(wipe=True)
    assert f"`{in_force}` phase" in await bot.ask(merged(repo), PICK)


@pytest.mark.slow
async def test_allow_reverted_and_acknowledge_outlive_the_database(bot, repo):
    undone = merged(repo)
    repo.commit("main", {"app.py": "x = 1\n"}, "Go back")
    await bot.ask(undone, f"{PICK} --allow-reverted")
    repo.commit("release/1.0", {"README.md": None}, "Drop it")
    await bot.ask(merged(repo, "Edit", {"README.md": "More\n"}), f"{PICK} --draft")
    kept, draft = picks_of(repo)
    await bot.ask(draft, "@bot acknowledge README.md")
    before = [repo.check(pick.head_sha, FIDELITY) for pick in (kept, draft)]
    assert "failure" not in [check.conclusion for check in before]
    await bot.restart(wipe=True)
    await bot.sweep()
    after = [repo.check(pick.head_sha, FIDELITY) for pick in (kept, draft)]
    assert [check.title for check in after] == [check.title for check in before]


@pytest.mark.slow
async def test_a_label_from_before_the_installation_counts_at_the_merge(bot, gh, repo):
    repo.uninstall()
    await bot.settle()
    labelled = repo.open_pull("Fix", files={"a.py": "1\n"}, labels=[NONE])
    labelled.label(LABEL)
    landed = merged(repo, "Long ago", {"b.py": "1\n"}, labels=[NONE, LABEL])
    landed.comment(PICK)
    bot.clock.skip(60)
    repo.install()
    await bot.settle()
    await bot.ask(landed, "@bot help")
    await bot.sweep()
    assert (picks_of(repo), labelled.bot_comments, len(landed.bot_comments)) == ([], [], 1)
    await merge(bot, labelled)
    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Fix"]


async def test_a_labelled_pull_that_is_closed_reopened_and_merged_is_picked(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    for step in (lambda: pull.label(LABEL), pull.close, pull.reopen, pull.merge):
        step()
        await bot.settle()
    assert [pick.assignees for pick in picks_of(repo)] == [["maintainer"]]


async def test_a_cancel_holds_though_the_label_stays(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    pull.label(LABEL)
    assert "Cancelled" in await bot.ask(pull, "@bot cancel")
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert picks_of(repo) == []


async def stacked(bot, repo):
    base = repo.open_pull("Base", files={"base.py": "1\n"}, labels=[NONE], head="base")
    top = merged(repo, "Top", {"top.py": "1\n"}, base="base")
    assert "Waiting for it to reach" in await bot.ask(top, PICK)
    return base, top


@pytest.mark.slow
@pytest.mark.parametrize("is_announced", [False, True])
async def test_a_request_whose_stack_is_given_up_is_dropped(bot, gh, repo, is_announced):
    base, top = await stacked(bot, repo)
    base.close()
    await bot.settle()
    assert len(top.bot_comments) == 1
    if is_announced:
        repo.delete_branch("base")
        await bot.settle()
    else:
        with gh.silent():
            repo.delete_branch("base")
        await bot.restart(wipe=True)
        await bot.sweep()
    assert "that branch has been deleted" in top.bot_comments[-1].body
    assert "nothing to cancel" in await bot.ask(top, "@bot cancel")


async def test_a_request_follows_its_stack_down(bot, repo):
    bottom = repo.open_pull("Bottom", files={"bottom.py": "1\n"}, labels=[NONE], head="bottom")
    base = repo.open_pull("Base", files={"base.py": "1\n"}, head="base", base="bottom")
    top = merged(repo, "Top", {"top.py": "1\n"}, base="base")
    await bot.ask(top, PICK)
    base.merge("merge")
    repo.delete_branch("base")
    await bot.settle()
    assert ["Waiting for it" in reply.body for reply in top.bot_comments] == [True]
    bottom.merge("merge")
    await bot.settle()
    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Top"]


@pytest.mark.slow
async def test_the_default_branch_is_renamed_while_the_job_waits(bot, gh, repo):
    tracker, pull = open_tracker(repo), merged(repo)
    await bot.settle()
    outage = gh.fail("GET", f"/pulls/{pull.number}$", 502, times=None)
    await bot.ask(pull, PICK)
    repo.rename_default_branch("trunk")
    outage.clear()
    await bot.settle(120)
    (pick,) = picks_of(repo)
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert f"#{pick.number}" in tracker.bot_comments[0].body


async def test_an_authors_plain_request_does_not_replace_a_maintainers_draft(bot, repo):
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    other, pull = merged(repo, "Other"), merged(repo, files={"new.py": "1\n"})
    await bot.ask(pull, f"{PICK} --with {other.number} --draft")
    (draft,) = picks_of(repo)
    assert "was not cancelled" in await bot.ask(pull, "@bot cancel", by="author")
    assert draft.html_url in await bot.ask(pull, PICK, by="author")
    assert (picks_of(repo), draft.state) == ([draft], "open")


async def test_a_missed_command_runs_before_a_later_one(bot, gh, repo):
    pull = repo.open_pull("Fix")
    with gh.silent():
        pull.comment("@bot label release notes: docs")
    await bot.ask(pull, "@bot unlabel release notes: docs")
    await bot.sweep()
    assert (pull.labels, pull.comments[0].reactions) == ([], ["+1"])


async def test_a_missed_comment_that_another_person_has_edited_is_nobodys_command(bot, gh, repo):
    pull = merged(repo)
    with gh.silent():
        pull.comment(f"{PICK}\nthnks", by="stranger").edit(f"{PICK}\nthanks", by="maintainer")
    await bot.sweep()
    (reply,) = pull.bot_comments
    assert (picks_of(repo), offered(reply.body)) == ([], [PICK.replace("@bot", "@pickwick")])


@pytest.mark.slow
async def test_an_event_that_comes_after_the_sweep_doubles_nothing(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    gh.webhooks.hold()
    pull.comment(PICK)
    pull.comment("@bot label release notes: docs")
    await bot.sweep()
    picks_of(repo)[0].close()
    pull.unlabel("release notes: docs")
    await bot.sweep()
    said = [comment.body for comment in pull.comments]
    await bot.restart(wipe=True)
    gh.webhooks.release()
    await bot.settle()
    assert ([c.body for c in pull.comments], pull.labels) == (said, [])
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_a_late_event_that_must_wait_leaves_the_earlier_answer_alone(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    gh.webhooks.hold()
    pull.comment(PICK)
    late = list(gh.webhooks.held)
    await bot.sweep()
    picks_of(repo)[0].close()
    await bot.sweep()
    said = [comment.body for comment in pull.comments]
    bot.clock.skip(600)
    await bot.restart(wipe=True)
    outage = gh.fail("POST", "/graphql", 502, times=None)
    gh.webhooks.release(lambda _: late)
    await bot.settle(300)
    outage.clear()
    await bot.settle(3600)
    assert outage.hits
    assert [comment.body for comment in pull.comments] == said
    assert len(picks_of(repo)) == 1


async def test_a_long_thread_is_read_to_its_end(bot, gh, repo):
    pull = merged(repo)
    with gh.silent():
        for index in range(230):
            pull.comment(f"Remark {index}")
        pull.review(PICK)
    await bot.sweep()
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_the_sweep_finds_a_new_config_a_renamed_label_and_a_merge_queue(bot, gh, repo):
    pull = repo.open_pull("Fix", labels=["release notes: docs"])
    await bot.sweep()
    with gh.silent():
        queued = pull.enqueue()
    await bot.sweep()
    assert repo.check(queued, GATE).conclusion == "success"
    for _ in range(2):
        bot.clock.skip(900)
        await bot.sweep()
    with gh.silent():
        repo.rename_label("release notes: docs", "docs")
    await bot.sweep()
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"
    with gh.silent():
        configure(repo, "labels: {mode: 'off'}")
    await bot.sweep()
    assert repo.check(pull.head_sha, GATE).conclusion == "success"


async def test_a_sweep_of_a_quiet_repository_writes_nothing_and_spends_no_quota(bot, gh, repo):
    open_tracker(repo)
    await bot.ask(merged(repo), PICK)
    for _ in range(4):
        bot.clock.skip(100)
        calls = len(gh.api_calls)
        await bot.sweep()
    own = [call for call in gh.api_calls[calls:] if call.path.startswith("/repos/")]
    assert [(call.method, call.status) for call in own] == [("GET", 304)] * 4


async def test_a_new_database_learns_that_an_open_pick_holds_another_pull(bot, repo):
    first, second = merged(repo, "First"), merged(repo, "Second", {"app.py": "x = 3\n"})
    await bot.ask(second, f"{PICK} --with {first.number}")
    await bot.restart(wipe=True)
    assert "on its way" in await bot.ask(first, PICK)
    assert len(picks_of(repo)) == 1
