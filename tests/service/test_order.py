"""What people said last holds, in whatever order the bot comes to hear of it."""

import shutil

import pytest

from tests.service.test_lost_requests import LABEL, merge, waiting
from tests.support import NONE, PICK, merged, open_tracker, picks_of


@pytest.mark.parametrize("edited_last", [False, True])
async def test_a_missed_request_that_was_edited_stays_cancelled(bot, gh, repo, edited_last):
    pull = repo.open_pull("Fix", labels=[NONE])
    with gh.silent():
        request = pull.comment(f"{PICK}\nthnks")
        request.edit(f"{PICK}\nthanks")
    bot.clock.skip(2)
    await bot.ask(pull, "@bot cancel")
    if edited_last:
        request.edit(f"{PICK}\nThanks")
    await merge(bot, pull)
    assert picks_of(repo) == []


@pytest.mark.slow
async def test_a_missed_edit_does_not_reopen_a_release(bot, gh, repo):
    tracker = open_tracker(repo)
    await bot.ask(tracker, "@bot phase opne")
    (typo,) = [each for each in tracker.comments if each not in tracker.bot_comments]
    with gh.silent():
        typo.edit("@bot phase open")
    bot.clock.skip(2)
    await bot.ask(tracker, "@bot phase closed")
    await bot.sweep()
    assert "`closed` phase" in await bot.ask(merged(repo), PICK)


async def test_missed_commands_of_several_people_run_in_order(bot, gh, repo):
    repo.grant("ann", "triage")
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.sweep()
    with gh.silent():
        pull.comment(f"{PICK}\n@bot label release notes: docs", by="ann")
        pull.comment("@bot cancel\n@bot label release notes: none")
    await bot.sweep()
    await merge(bot, pull)
    assert (picks_of(repo), pull.labels) == ([], [NONE])


@pytest.mark.slow
async def test_a_request_right_after_a_cancel_outlives_the_database(bot, repo):
    pull = await waiting(bot, repo)
    await bot.ask(pull, f"@bot cancel\n{PICK} --fixes 48")
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert ["for #48" in pick.body for pick in picks_of(repo)] == [True]


@pytest.mark.slow
async def test_a_cancel_that_found_nothing_holds_without_the_database(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    for step in (lambda: pull.label(LABEL), pull.close, pull.reopen):
        step()
        await bot.settle()
    await bot.ask(pull, "@bot cancel")
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert picks_of(repo) == []


@pytest.mark.slow
async def test_a_backup_does_not_bring_back_a_cancelled_pick(bot, gh, repo, tmp_path):
    pull = await waiting(bot, repo)
    await bot.stop()
    shutil.copytree(bot.data_dir, tmp_path / "backup")
    await bot.start()
    await merge(bot, pull)
    merge_event = next(e for e in gh.webhooks.log if e.payload.get("action") == "closed")
    (pick,) = picks_of(repo)
    await bot.ask(pick, "@bot cancel")
    await bot.stop()
    shutil.rmtree(bot.data_dir)
    shutil.copytree(tmp_path / "backup", bot.data_dir)
    await bot.start()
    # The cancel is on the other thread, which only the sweep reads.
    gh.webhooks.redeliver(merge_event)
    await bot.sweep()
    assert (picks_of(repo), pick.state) == ([pick], "closed")


async def test_an_edit_does_not_wake_a_command_from_before_the_installation(bot, repo):
    repo.uninstall()
    await bot.settle()
    pull = merged(repo)
    old = pull.comment(PICK)
    bot.clock.skip(60)
    repo.install()
    await bot.settle()
    old.edit(f"{PICK}\n@bot label release notes: docs")
    await bot.sweep()
    assert (picks_of(repo), pull.labels) == ([], ["release notes: docs"])


async def test_a_label_that_the_timeline_shows_late_is_answered_once(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.settle()
    pull.label(LABEL)
    late = pull.events.pop()
    await bot.settle()
    pull.events.append(late)
    await bot.sweep()
    assert len(pull.bot_comments) == 1
