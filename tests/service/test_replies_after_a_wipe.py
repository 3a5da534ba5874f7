"""Answers that take several comments stay whole with a new database."""

import pytest

from tests.service.test_after_a_wipe import wipe
from tests.service.test_lost_requests import merge
from tests.support import NONE, PICK, configure, merged, open_tracker, picks_of, visible


def said(thread):
    return [visible(comment.body) for comment in thread.bot_comments]


def lists(tracker):
    return [text.splitlines() for text in said(tracker) if text.startswith("- #")]


def opened(repo, title="Add"):
    return repo.open_pull(title, files={f"{title}.py": "y = 1\n"}, labels=[NONE])


def colliding(repo):
    repo.commit("release/1.0", {"app.py": "x = 3\n"}, "Diverge")
    return repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])


async def forget(bot):
    """Lose the database, and leave it to the next event to read GitHub."""
    await bot.settle(600)
    bot.clock.skip(2)
    await bot.restart(wipe=True)


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("lost", ["it conflicts", "newer answer", "each write of the first reply"])
async def test_a_late_answer_and_the_reply_that_points_to_it_outlive_a_wipe_between_them(
    bot, gh, repo, lost, is_early
):
    pull = colliding(repo)
    if not is_early:
        pull.merge()
    await bot.sweep()
    slow_git = gh.fail("*", "upload-pack", 502, times=None)
    command = pull.comment(PICK)
    text = f'reply:comment:{command.id}\\"' if "first" in lost else lost
    outage = gh.fail("*", "/comments", 502, times=None, containing=text)
    await bot.settle(20)
    slow_git.clear()
    if is_early:
        pull.merge()
    await bot.settle(90)
    assert outage.hits
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)

    before = said(pull)
    assert "it conflicts" in before[-1]
    assert before[:-1] in ([], ["There is a newer answer below."])
    await wipe(bot)
    assert said(pull) == before


@pytest.mark.parametrize("lost", ["it conflicts.**", "Waiting for the merge.**"])
async def test_a_list_of_outcomes_is_never_ahead_of_the_answers_that_it_sums_up(
    bot, gh, repo, lost
):
    repo.commit("release/1.0", {"app.py": "x = 3\n"}, "Diverge")
    tracker, clashing = open_tracker(repo), merged(repo)
    unmerged = opened(repo)
    await bot.sweep()
    outage = gh.fail("POST", "/comments", 502, times=None, containing=lost)
    await bot.ask(tracker, f"@bot cherry-pick #{clashing.number} #{unmerged.number} -c critical")
    assert outage.hits
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)
    await merge(bot, unmerged)

    (reply,) = clashing.bot_comments
    assert "it conflicts" in reply.body
    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Add"]
    assert not any("Not done yet" in comment.body for comment in tracker.bot_comments)


async def test_a_pull_request_that_a_second_try_has_opened_is_finished(bot, gh, repo):
    pull = merged(repo)
    await bot.ask(pull, "@bot reject --onto release/1.0 too risky")
    await bot.ask(pull, PICK)
    outage = gh.fail("PATCH", r"/issues/\d+$", 502, times=None)
    pull.comment("@bot approve --onto release/1.0")
    await bot.settle(12)
    (pick,) = picks_of(repo)
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)

    assert (picks_of(repo), pick.labels, pick.assignees) == ([pick], [NONE], ["maintainer"])
    assert pull.bot_comments[-1].body.startswith("**Picked onto")


@pytest.mark.both_ways
@pytest.mark.parametrize("end", ["merged", "closed"])
async def test_a_late_outcome_changes_only_its_own_line_in_a_list_from_before_the_wipe(
    bot, gh, repo, end
):
    tracker, clean = open_tracker(repo), merged(repo)
    unmerged = opened(repo)
    await bot.settle()
    await bot.ask(tracker, f"@bot cherry-pick #{clean.number} #{unmerged.number} -c critical")
    ((picked, waits),) = lists(tracker)
    await forget(bot)
    unmerged.merge() if end == "merged" else unmerged.close()
    await bot.settle(600)

    ((first, second),) = lists(tracker)
    assert first == picked
    assert "Waiting" in waits
    assert ("Picked onto" if end == "merged" else "Not picked") in second


@pytest.mark.parametrize("lost", ["it conflicts.**", "newer answer"])
async def test_a_late_answer_to_a_request_from_a_tracker_outlives_a_wipe(bot, gh, repo, lost):
    tracker, pull = open_tracker(repo), colliding(repo)
    await bot.sweep()
    await bot.ask(tracker, f"@bot cherry-pick #{pull.number} -c critical")
    outage = gh.fail("*", "/comments", 502, times=None, containing=lost)
    pull.merge()
    await bot.settle(60)
    assert outage.hits
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)

    pointer, late = said(pull)
    assert pointer == "There is a newer answer below."
    assert "it conflicts" in late
    ((line,),) = lists(tracker)
    assert "it conflicts" in line


@pytest.mark.slow
@pytest.mark.both_ways
async def test_deleting_a_late_answer_does_not_revive_a_dropped_request(bot, repo):
    pull = opened(repo)
    await bot.ask(pull, PICK)
    pull.close()
    await forget(bot)
    assert "the request is dropped" in said(pull)[-1]
    pull.bot_comments[-1].delete(by="maintainer")
    for step in (pull.reopen, pull.merge):
        step()
        await forget(bot)
    assert picks_of(repo) == []


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_request_from_a_tracker_outlives_its_deleted_reply(bot, repo):
    tracker, done, pull = open_tracker(repo), merged(repo), opened(repo)
    await bot.ask(tracker, f"@bot cherry-pick #{done.number} #{pull.number} -c docs")
    picks_of(repo)[0].close()
    pull.bot_comments[-1].delete(by="maintainer")
    await forget(bot)
    pull.merge()
    await bot.settle(600)
    await bot.sweep()

    assert [pick.state for pick in picks_of(repo)] == ["closed", "open"]
    assert picks_of(repo)[1].title == "[release/1.0] Add"
    ((_, line),) = lists(tracker)
    assert "Picked onto" in line


@pytest.mark.slow
@pytest.mark.both_ways
@pytest.mark.parametrize("is_on_tracker", [False, True])
async def test_a_corrected_request_is_not_called_dropped(bot, repo, is_on_tracker):
    tracker, pull = open_tracker(repo), opened(repo)
    thread, what = (tracker, f"#{pull.number}") if is_on_tracker else (pull, "--onto release/1.0")
    await bot.settle()
    command = thread.comment(f"@bot cherry-pick {what} -c docs")
    await forget(bot)
    command.edit(f"@bot cherry-pick {what} -c critical")
    await bot.settle(600)

    (reply,) = said(pull)
    assert "Waiting for the merge" in reply
    await merge(bot, pull)
    assert len(picks_of(repo)) == 1
    assert any("Category:\nCritical" in text for text in said(tracker))


@pytest.mark.slow
@pytest.mark.both_ways
@pytest.mark.parametrize("end", ["closed", "cancel", "reject --onto release/1.0 too risky"])
async def test_a_deleted_reply_does_not_revive_another_request_of_its_command(bot, repo, end):
    tracker, ended, pull = open_tracker(repo), opened(repo, "Ended"), opened(repo)
    await bot.ask(tracker, f"@bot cherry-pick #{ended.number} #{pull.number} -c docs")
    for step in (ended.close, ended.reopen) if end == "closed" else ():
        step()
        await bot.settle(600)
    if end != "closed":
        await bot.ask(ended, f"@bot {end}")
    ended.merge()
    await bot.settle(600)
    before = said(ended)
    pull.bot_comments[-1].delete(by="maintainer")
    await forget(bot)
    pull.merge()
    await bot.settle(600)
    await bot.sweep()

    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Add"]
    assert said(ended) == before


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_request_whose_line_is_taken_out_is_called_dropped(bot, repo):
    pull = opened(repo)
    first = "@bot cherry-pick --onto release/1.0 -c docs"
    command = pull.comment(first)
    await bot.settle(600)
    bot.clock.skip(5)
    command.edit(f"{first}\n{PICK}")
    await forget(bot)
    command.edit(first)
    await bot.settle(600)
    await merge(bot, pull)

    assert picks_of(repo) == []
    assert "is dropped" in said(pull)[-1]


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_request_that_is_edited_into_a_refused_one_is_called_dropped(bot, repo):
    tracker, pull, other = open_tracker(repo), opened(repo), opened(repo, "Other")
    await bot.settle()
    command = tracker.comment(f"@bot cherry-pick #{pull.number} -c docs")
    await forget(bot)
    command.edit(f"@bot cherry-pick #{pull.number} #{other.number} -c critical --with #1")
    await bot.settle(600)
    await merge(bot, pull)

    assert picks_of(repo) == []
    assert "is dropped" in said(pull)[-1]


@pytest.mark.slow
@pytest.mark.both_ways
@pytest.mark.parametrize("how", ["edited", "deleted"])
async def test_a_late_answer_comes_last_though_the_first_reply_is_not_the_bots_own(bot, repo, how):
    pull = colliding(repo)
    await bot.ask(pull, PICK)
    (first,) = pull.bot_comments
    if how == "edited":
        first.edit(f"A note.\n{first.body}", by="maintainer")
    else:
        first.delete(by="maintainer")
    await merge(bot, pull)

    assert "it conflicts" in said(pull)[-1]


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_late_answer_on_a_locked_thread_is_an_edit(bot, repo):
    bot.expects_failures = True
    pull = colliding(repo)
    await bot.ask(pull, PICK)
    pull.lock()
    await merge(bot, pull)

    (reply,) = said(pull)
    assert "it conflicts" in reply


@pytest.mark.slow
@pytest.mark.both_ways
@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_deleted_reply_loses_neither_a_second_target_nor_a_later_cancel(
    bot, repo, is_cancelled
):
    repo.branch("release/1.1")
    tracker, pull = open_tracker(repo), opened(repo)
    await bot.ask(
        tracker, f"@bot cherry-pick #{pull.number} --onto release/1.0 release/1.1 -c docs"
    )
    await bot.settle(600)
    pull.bot_comments[-1].delete(by="maintainer")
    await forget(bot)
    if is_cancelled:
        await bot.ask(pull, "@bot cancel")
    await bot.sweep()
    await bot.settle(600)
    await merge(bot, pull)

    bases = sorted(pick.base for pick in picks_of(repo))
    assert bases == ([] if is_cancelled else ["release/1.0", "release/1.1"])


@pytest.mark.slow
@pytest.mark.both_ways
@pytest.mark.parametrize("options", ["-c docs", "-c critical --exception"])
async def test_an_edit_that_takes_onto_out_leaves_no_request_for_that_branch(bot, repo, options):
    repo.branch("release/1.1")
    tracker, pull = open_tracker(repo), opened(repo)
    await bot.settle()
    command = tracker.comment(f"@bot cherry-pick #{pull.number} --onto release/1.1 -c docs")
    await forget(bot)
    command.edit(f"@bot cherry-pick #{pull.number} {options}")
    await bot.settle(600)
    await merge(bot, pull)

    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_typo_fix_keeps_a_request_for_the_only_tracker_of_its_day(bot, repo):
    old, pull = open_tracker(repo), opened(repo)
    await bot.settle()
    command = pull.comment("We need teh fix.\n\n@bot cherry-pick -c critical")
    await forget(bot)
    command.edit("We need the fix.\n\n@bot cherry-pick -c critical")
    await bot.settle(600)
    repo.branch("release/1.1")
    open_tracker(repo, "[v1.1.0] Release Tracker")
    old.close()
    await forget(bot)
    await merge(bot, pull)

    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]


@pytest.mark.slow
async def test_a_typo_fix_does_not_adopt_options_that_were_refused_to_another(bot, repo):
    configure(repo, "picks:\n  role: maintain\n")
    repo.grant("writer", "write")
    pull = opened(repo)
    await bot.settle()
    command = pull.comment(f"teh fix\n\n{PICK}")
    for prose, by in (("teh fix", "writer"), ("the fix", "maintainer")):
        await bot.settle(600)
        bot.clock.skip(5)
        command.edit(f"{prose}\n\n{PICK} --exception", by=by)
    await forget(bot)
    await merge(bot, pull)

    assert picks_of(repo) == []
    assert "is dropped" in said(pull)[-1]


@pytest.mark.slow
async def test_a_half_done_edit_is_not_taken_for_the_request_that_it_repeats(bot, gh, repo):
    tracker, one, two = open_tracker(repo), opened(repo, "One"), opened(repo, "Two")
    await bot.sweep()
    command = tracker.comment(f"@bot cherry-pick #{one.number} -c docs")
    await forget(bot)
    command.edit(f"@bot cherry-pick #{two.number} -c docs")
    await forget(bot)
    outage = gh.fail("POST", "graphql", 502, times=None, containing="mergeCommit")
    command.edit(f"@bot cherry-pick #{one.number} #{two.number} -c docs")
    await bot.settle(20)
    assert outage.hits
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)
    await merge(bot, one)

    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] One"]


@pytest.mark.slow
async def test_a_half_done_command_does_not_revive_a_request_that_has_ended(bot, gh, repo):
    tracker, ended, pull = open_tracker(repo), opened(repo, "Ended"), opened(repo)
    await bot.sweep()
    outage = gh.fail("POST", f"issues/{pull.number}/comments", 502, times=None)
    tracker.comment(f"@bot cherry-pick #{ended.number} #{pull.number} -c docs")
    await bot.settle(30)
    for step in (ended.close, ended.reopen):
        step()
        await bot.settle(30)
    assert "Not done yet" in lists(tracker)[0][1]
    await bot.restart(wipe=True)
    outage.clear()
    await wipe(bot)
    await merge(bot, ended)
    await merge(bot, pull)

    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Add"]
