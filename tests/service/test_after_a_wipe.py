"""A new database neither repeats what is finished, nor loses what is not."""

import pytest

from tests.service.test_lost_requests import LABEL, merge, waiting
from tests.support import (
    FIDELITY,
    NONE,
    PICK,
    configure,
    merged,
    offered,
    picks_of,
)

DOCS = "release notes: docs"
INVALID = "picks: {rol: write}"


async def wipe(bot):
    bot.clock.skip(2)
    await bot.restart(wipe=True)
    await bot.sweep()


def delete_replies(gh, *threads):
    gh.clock.skip(2)
    for thread in threads:
        for reply in thread.bot_comments:
            reply.delete(by="maintainer")


@pytest.mark.slow
@pytest.mark.parametrize("by_label", [False, True])
@pytest.mark.parametrize("end", ["cancelled", "cancelled on its own PR", "closed"])
async def test_a_pick_whose_replies_were_deleted_does_not_come_back(bot, gh, repo, end, by_label):
    pull = merged(repo)
    await bot.sweep()
    pull.label(LABEL) if by_label else pull.comment(PICK)
    await bot.settle()
    (pick,) = picks_of(repo)
    if end == "closed":
        pick.close()
    else:
        (pull if end == "cancelled" else pick).comment("@bot cancel")
    await bot.settle()
    delete_replies(gh, pull, pick)
    await wipe(bot)
    assert (picks_of(repo), pick.state) == ([pick], "closed")

    said = [reply.body for reply in pull.bot_comments]
    await wipe(bot)
    assert [reply.body for reply in pull.bot_comments] == said
    (line,) = [line for body in said for line in offered(body) if "cherry-pick" in line][:1]
    assert "**Picked onto" in await bot.ask(pull, line.replace("CATEGORY", "critical"))


@pytest.mark.slow
async def test_a_cancel_whose_reply_was_deleted_spares_a_later_request(bot, gh, repo):
    pull = await waiting(bot, repo)
    await bot.ask(pull, "@bot cancel")
    delete_replies(gh, pull)
    await bot.ask(pull, PICK)
    await wipe(bot)
    await merge(bot, pull)
    assert len(picks_of(repo)) == 1


async def test_a_waiting_request_whose_reply_was_deleted_still_waits(bot, gh, repo):
    pull = await waiting(bot, repo)
    delete_replies(gh, pull)
    bot.clock.skip(2)
    await bot.restart(wipe=True)
    await merge(bot, pull)
    assert len(picks_of(repo)) == 1


@pytest.mark.parametrize("is_wiped", [False, True])
@pytest.mark.parametrize("by_label", [False, True])
async def test_a_request_waits_until_the_config_is_fixed(bot, gh, repo, by_label, is_wiped):
    pull = repo.open_pull("Fix", labels=[NONE])
    pull.label(LABEL) if by_label else pull.comment(PICK)
    await bot.settle()
    configure(repo, INVALID)
    if is_wiped:
        await wipe(bot)
    await merge(bot, pull)
    (reply,) = pull.bot_comments
    assert (picks_of(repo), is_wiped or "Waiting for a valid config" in reply.body) == ([], True)
    configure(repo, "picks: {role: write}")
    await bot.settle()
    (pick,) = picks_of(repo)
    assert (pull.bot_comments, pick.html_url in reply.body) == ([reply], True)


@pytest.mark.slow
async def test_a_keep_counts_again_once_the_config_is_fixed(bot, gh, repo):
    await bot.ask(merged(repo), PICK)
    repo.commit("main", {"app.py": "x = 1\n"}, "Go back")
    (pick,) = picks_of(repo)
    await bot.ask(pick, "@bot keep")
    configure(repo, INVALID)
    await wipe(bot)
    with gh.silent():
        configure(repo, "picks: {role: write}")
    await bot.sweep()
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"


@pytest.mark.parametrize("is_inline", [False, True])
async def test_a_missed_edit_below_a_thumbs_up_runs_what_it_adds(bot, gh, repo, is_inline):
    pull, first = merged(repo), f"@bot label {DOCS}"
    comment = pull.review_comment(first, path="app.py") if is_inline else pull.comment(first)
    await bot.settle()
    pull.unlabel(DOCS)
    bot.clock.skip(2)
    with gh.silent():
        comment.edit(f"{first}\n{PICK}\n@bot label release notes: runtime")
    await wipe(bot)
    assert (len(picks_of(repo)), pull.labels) == (1, ["release notes: runtime"])


async def test_an_edit_below_a_thumbs_up_that_has_run_does_not_run_again(bot, repo):
    pull = merged(repo)
    comment = pull.comment(f"@bot label {DOCS}")
    await bot.settle()
    bot.clock.skip(2)
    comment.edit("@bot label release notes: runtime")
    await bot.settle()
    pull.unlabel("release notes: runtime")
    await wipe(bot)
    assert pull.labels == [DOCS]
