"""Requests that meet: several people's, repeats, edits, and deliveries out of order."""

import pytest

from tests.support import NONE, PICK, merged, open_tracker, picks_of

FORBIDDEN = {"message": "Resource not accessible by integration"}


@pytest.mark.parametrize(
    ("end", "said"), [("close", "**Picked onto"), ("merge", "**Already there")]
)
async def test_a_request_that_another_pick_carries_waits_for_that(bot, repo, end, said):
    first = merged(repo, "Add y", {"app.py": "x = 1\ny = 1\n"})
    fix = merged(repo, "Fix y", {"app.py": "x = 1\ny = 2\n"})
    await bot.ask(fix, f"{PICK} --with {first.number}")
    assert "on its way" in await bot.ask(first, PICK)
    picks_of(repo)[0].close() if end == "close" else picks_of(repo)[0].merge("rebase")
    await bot.settle()
    assert [comment.body.startswith(said) for comment in first.bot_comments] == [True]


async def test_a_label_does_not_erase_a_waiting_commands_category(bot, repo):
    await bot.ask(open_tracker(repo), "@bot phase blockers")
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(pull, f"{PICK} --fixes 48")
    pull.label("cherry-pick: release/1.0")
    await bot.settle()
    pull.merge()
    await bot.settle()
    assert "Category: critical, for #48" in picks_of(repo)[0].body


async def test_a_failed_request_is_told_once_and_does_not_outrank_the_next(bot, gh, repo):
    other, pull = merged(repo, "Other", {"other.py": "1\n"}), merged(repo)
    fault = gh.fail("POST", "/pulls$", 403, times=None, body=FORBIDDEN)
    for _ in range(3):
        await bot.ask(pull, f"{PICK} --with {other.number}")
    assert len(pull.bot_comments) == len(await bot.failed_jobs()) == 3
    fault.clear()
    await bot.ask(pull, PICK, by="author")
    assert repo.read(picks_of(repo)[0].head, "other.py") is None


@pytest.mark.slow
async def test_a_merged_pick_is_there_whatever_the_phase(bot, repo):
    tracker, pull = open_tracker(repo), merged(repo)
    await bot.ask(pull, PICK)
    picks_of(repo)[0].merge()
    await bot.ask(tracker, "@bot phase closed")
    assert "Already there" in await bot.ask(pull, PICK, by="author")
    assert "nothing to cancel" in await bot.ask(pull, "@bot cancel")
    reply = await bot.ask(merged(repo, files={"b.py": "1\n"}), f"{PICK} --dry-run")
    assert "applies cleanly" in reply
    assert "`closed` phase" in reply


@pytest.mark.parametrize("askers", [("author", "maintainer"), ("maintainer", "author")])
@pytest.mark.parametrize("conflicts", [False, True])
async def test_an_author_cannot_cancel_what_a_maintainer_wants(bot, repo, askers, conflicts):
    repo.commit("release/1.0", {"app.py" if conflicts else "version": "0\n"}, "Pin")
    pull = merged(repo)
    for login in askers:
        await bot.ask(pull, PICK, by=login)
    assert "was not cancelled" in await bot.ask(pull, "@bot cancel", by="author")


async def test_a_cancel_that_overtakes_its_request(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    gh.webhooks.hold()
    pull.comment(PICK)
    pull.comment("@bot cancel")
    gh.webhooks.release(reversed)
    await bot.settle()
    assert picks_of(repo) == []
    assert "**Picked onto" in await bot.ask(pull, PICK)


async def test_an_edit_that_overtakes_its_comment(bot, gh, repo):
    repo.branch("release/0.9")
    pull = merged(repo)
    await bot.settle()
    gh.webhooks.hold()
    pull.comment(PICK.replace("1.0", "0.9")).edit(PICK)
    gh.webhooks.release(reversed)
    await bot.settle()
    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]


async def test_an_edit_corrects_a_target_that_still_waits(bot, repo):
    repo.branch("release/0.9")
    pull = repo.open_pull("Fix", labels=[NONE])
    comment = pull.comment(PICK.replace("1.0", "0.9"))
    await bot.settle()
    comment.edit(PICK)
    await bot.settle()
    pull.merge()
    await bot.settle()
    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]


async def test_a_cancelled_stack_is_no_longer_watched(bot, repo):
    repo.branch("gh/author/1/base")
    pull = merged(repo, base="gh/author/1/base")
    await bot.ask(pull, PICK)
    await bot.ask(pull, "@bot cancel")
    jobs = len(await bot.jobs())
    repo.commit("main", {"other.py": "1\n"}, "Unrelated")
    await bot.settle()
    assert len(await bot.jobs()) == jobs


async def test_a_merge_that_git_does_not_show_yet_is_waited_for(bot, gh, repo):
    before, pull = repo.tip("main"), merged(repo)
    with gh.silent():
        repo.branch("main", before)
    pull.comment(PICK)
    await bot.settle(5)
    with gh.silent():
        repo.branch("main", pull.merge_commit_sha)
    await bot.settle()
    assert len(picks_of(repo)) == 1


async def test_a_merge_that_the_api_does_not_show_yet_is_looked_for_again(bot, gh, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(pull, PICK)
    gh.lag = 25
    pull.merge()
    gh.lag = 1
    await bot.settle()
    assert len(picks_of(repo)) == 1
