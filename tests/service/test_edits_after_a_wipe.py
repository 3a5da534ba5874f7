"""With a new database, an edit that asks again counts, and an edit of other text does not."""

import pytest

from tests.service.test_replies_after_a_wipe import forget, opened, said
from tests.support import PICK, open_tracker, picks_of

pytestmark = [pytest.mark.slow, pytest.mark.both_ways]

A, B, C = ((f"[release/1.0] {title}", "open") for title in "ABC")


async def then(bot, step, *args, **options):
    bot.clock.skip(5)
    result = step(*args, **options)
    await bot.settle(600)
    return result


async def ask(bot, tracker, *pulls, options=""):
    numbers = " ".join(f"#{pull.number}" for pull in pulls)
    text = f"We need teh fixes.\n\n@bot cherry-pick {numbers} -c docs {options}"
    return await then(bot, tracker.comment, text)


async def fix_typo(bot, command, **options):
    await then(bot, command.edit, command.body.replace("teh", "the"), **options)


async def lose_reply(bot, pull):
    await then(bot, pull.bot_comments[-1].delete, by="maintainer")
    await forget(bot)


async def picks_after_merging(bot, repo, *pulls):
    for pull in pulls:
        await then(bot, pull.merge)
    await bot.sweep()
    await bot.settle(600)
    return sorted((pick.title, pick.state) for pick in picks_of(repo))


@pytest.mark.parametrize("is_landed", [False, True])
@pytest.mark.parametrize("end", ["cancel", "close"])
async def test_a_typo_fix_does_not_open_an_ended_pick_again(bot, repo, end, is_landed):
    tracker, a, b = open_tracker(repo), opened(repo, "A"), opened(repo, "B")
    if is_landed:
        await then(bot, a.merge)
    command = await ask(bot, tracker, a, b)
    if not is_landed:
        await then(bot, a.merge)
    (pick,) = picks_of(repo)
    await (then(bot, pick.comment, "@bot cancel") if end == "cancel" else then(bot, pick.close))
    await fix_typo(bot, command)
    await lose_reply(bot, b)

    assert await picks_after_merging(bot, repo, b) == [("[release/1.0] A", "closed"), B]


@pytest.mark.parametrize("edit", ["a typo fix", "a line added after the wipe"])
async def test_an_edit_of_other_text_does_not_revive_a_dropped_request(bot, repo, edit):
    tracker, (a, b, c) = open_tracker(repo), (opened(repo, title) for title in "ABC")
    command = await ask(bot, tracker, a, b)
    await then(bot, a.close)
    await then(bot, a.reopen)
    if edit == "a typo fix":
        await fix_typo(bot, command)
    await lose_reply(bot, b)
    if edit != "a typo fix":
        await then(bot, command.edit, f"{command.body}\n@bot cherry-pick #{c.number} -c docs")

    wanted = [B] if edit == "a typo fix" else [B, C]
    assert await picks_after_merging(bot, repo, a, b, c) == wanted


async def test_an_edit_after_the_second_run_asks_again(bot, repo):
    tracker, a, b = open_tracker(repo), opened(repo, "A"), opened(repo, "B")
    command = await ask(bot, tracker, a, b)
    text = command.body
    await lose_reply(bot, b)
    await bot.sweep()
    await then(bot, a.close)
    await then(bot, a.reopen)
    await then(bot, command.edit, "Not now.")
    await then(bot, command.edit, text)

    assert await picks_after_merging(bot, repo, a, b) == [A, B]


async def test_the_author_is_told_if_another_has_edited_the_command(bot, repo):
    repo.grant("second", "maintain")
    tracker, a, b = open_tracker(repo), opened(repo, "A"), opened(repo, "B")
    await fix_typo(bot, await ask(bot, tracker, a, b), by="second")
    await lose_reply(bot, b)

    assert await picks_after_merging(bot, repo, a, b) == [A]
    assert any("Nothing was done" in text for text in said(tracker))


async def test_a_typo_fix_keeps_onto_all_for_the_trackers_of_its_day(bot, repo):
    repo.branch("release/1.1")
    tracker, other = open_tracker(repo), open_tracker(repo, "[v1.1.0] Release Tracker")
    a = opened(repo, "A")
    await fix_typo(bot, await ask(bot, tracker, a, options="--onto all"))
    await then(bot, other.close)
    await forget(bot)

    assert await picks_after_merging(bot, repo, a) == [A, ("[release/1.1] A", "open")]


async def test_a_line_for_all_does_not_confirm_a_line_that_was_taken_out(bot, repo):
    repo.branch("release/1.1")
    tracker, a = open_tracker(repo), opened(repo, "A")
    line = f"@bot cherry-pick #{a.number} -c docs --onto"
    command = await then(bot, tracker.comment, f"{line} all\n{line} release/1.1")
    await then(bot, command.edit, f"{line} all")
    await forget(bot)

    assert await picks_after_merging(bot, repo, a) == [A]


async def test_an_edit_asks_again_though_the_second_run_never_came(bot, repo):
    tracker, a, b = open_tracker(repo), opened(repo, "A"), opened(repo, "B")
    command = await ask(bot, tracker, a, b)
    text = command.body
    await then(bot, a.close)
    await then(bot, a.reopen)
    await then(bot, command.edit, "Not now.")
    await lose_reply(bot, b)
    await bot.sweep()
    await bot.settle(600)
    await then(bot, command.edit, text)

    assert await picks_after_merging(bot, repo, a, b) == [A, B]


@pytest.mark.parametrize("is_on_tracker", [False, True])
async def test_an_edit_asks_again_after_the_pick_was_closed(bot, repo, is_on_tracker):
    tracker, a = open_tracker(repo), opened(repo, "A")
    await then(bot, a.merge)
    command = await (ask(bot, tracker, a) if is_on_tracker else then(bot, a.comment, PICK))
    text = command.body
    await then(bot, picks_of(repo)[0].close)
    await then(bot, command.edit, "Not now.")
    await then(bot, command.edit, text)

    assert await picks_after_merging(bot, repo) == [("[release/1.0] A", "closed"), A]


async def test_a_merged_pick_is_called_present_when_its_line_gets_another_pull_request(bot, repo):
    tracker, a, b = open_tracker(repo), opened(repo, "A"), opened(repo, "B")
    await then(bot, a.merge)
    command = await ask(bot, tracker, a)
    await then(bot, picks_of(repo)[0].merge)
    await then(bot, command.edit, command.body.replace(" -c", f" #{b.number} -c"))

    assert "Already there" in "".join(said(a) + said(tracker))
