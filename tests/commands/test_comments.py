"""Commands as they reach the server: where they are typed, by whom, and edits."""

import pytest

from tests.support import NONE, PICK, configure, merged, offered, picks_of


@pytest.mark.parametrize("name", ["bot", "pickwick", "pytorchbot"])
async def test_answers_to_each_of_its_names(bot, repo, name):
    await bot.restart(BOT_MENTIONS="@PyTorchBot, other")
    assert "**Commands.**" in await bot.ask(merged(repo), f"@{name} help")


@pytest.mark.parametrize("text", ["help", "--help", "-h", "cherry-pick -h", "help cherry-pick"])
async def test_help_is_made_from_the_config(bot, repo, text):
    configure(repo, "picks:\n  categories: [urgent, typo]\n  role: write\n")
    reply = await bot.ask(merged(repo), f"@bot {text}")
    assert "`urgent` or `typo`" in reply
    assert "Write access or more" in reply
    assert "fixnewfeature" not in reply


async def test_talk_costs_no_call_and_no_write(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    calls, jobs = len(gh.calls), len(await bot.jobs())
    for body in ("@bot thanks!", "Looks good", f"> {PICK}", f"```\n{PICK}\n```"):
        pull.comment(body)
    pull.comment(PICK, by="other[bot]")
    pull.label("ciflow/trunk")
    pull.edit(body="More words")
    repo.commit("main", {"other.py": "1\n"}, "Unrelated")
    await bot.settle()
    assert (len(gh.calls), len(await bot.jobs())) == (calls, jobs)


@pytest.mark.parametrize("place", ["review", "review_comment"])
async def test_a_command_in_a_review(bot, repo, place):
    pull = merged(repo)
    comment = getattr(pull, place)(PICK)
    await bot.settle()
    (pick,) = picks_of(repo)
    assert [pick.html_url in c.body for c in pull.bot_comments] == [True]
    assert comment.reactions == ([] if place == "review" else ["eyes"])


async def test_a_review_cannot_take_a_reaction_so_it_gets_words(bot, repo):
    pull = repo.open_pull("Fix")
    pull.review('@bot label "release notes: none"')
    await bot.settle()
    assert [c.body.split("\n")[0] for c in pull.bot_comments] == [f"**Labelled** `{NONE}`."]


async def test_an_edit_runs_once_as_the_editor(bot, repo):
    pull = merged(repo)
    comment = pull.comment("@bot cherry-pick --onto release/1.0 -c nonsense", by="author")
    await bot.settle()
    comment.edit(PICK, by="maintainer")
    await bot.settle()
    (pick,) = picks_of(repo)
    assert pick.assignees == ["maintainer"]
    (reply,) = pull.bot_comments
    assert "nonsense" not in reply.body

    pick.close()
    await bot.settle()
    comment.edit(f"It is needed.\n\n{PICK}  ", by="maintainer")
    await bot.settle()
    assert picks_of(repo) == [pick]


async def test_mending_a_strangers_typo_does_not_adopt_the_command(bot, repo):
    pull = merged(repo)
    comment = pull.comment(f"Plaese:\n{PICK}", by="stranger")
    await bot.settle()
    comment.edit(f"Please:\n{PICK}", by="maintainer")
    await bot.settle()
    assert picks_of(repo) == []


async def test_a_complaint_goes_once_the_comment_is_mended(bot, repo):
    pull = repo.open_pull("Fix", draft=True)
    comment = pull.comment("@bot label nothing-like-it", by="author")
    await bot.settle()
    assert len(pull.bot_comments) == 1
    comment.edit("@bot label release notes: none", by="author")
    await bot.settle()
    assert (pull.labels, pull.bot_comments, comment.reactions) == ([NONE], [], ["+1"])


async def test_a_near_miss_gets_a_line_that_works(bot, repo):
    pull = merged(repo)
    (line,) = offered(await bot.ask(pull, PICK.replace("cherry", "chery")))
    assert picks_of(repo) == []
    assert "**Picked onto" in await bot.ask(pull, line)


async def test_a_pick_on_an_issue_is_refused(bot, repo):
    assert "comment on the PR itself" in await bot.ask(repo.open_issue("A bug"), PICK)


async def test_too_many_commands_run_none_until_the_comment_is_cut(bot, repo):
    pull = merged(repo)
    comment = pull.comment("\n".join([PICK, *(f"@bot label l{n}" for n in range(20))]))
    await bot.settle()
    assert "20 commands at most" in pull.bot_comments[0].body
    assert picks_of(repo) == []
    comment.edit(PICK)
    await bot.settle()
    assert len(picks_of(repo)) == 1


async def test_one_persons_commands_keep_their_order_through_a_retry(bot, gh, repo):
    pull = repo.open_pull("Fix", draft=True)
    await bot.settle()
    gh.fail("POST", r"/issues/\d+/labels$", times=2)
    pull.comment("@bot label release notes: none")
    pull.comment("@bot unlabel release notes: none")
    await bot.settle()
    assert [event.event for event in pull.events] == ["labeled", "unlabeled"]


async def test_a_persons_edit_of_a_reply_is_not_overwritten(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(pull, PICK)
    (reply,) = pull.bot_comments
    reply.edit(reply.body + "\n\nAgreed in the meeting.", by="maintainer")
    pull.merge()
    await bot.settle()
    assert reply.body.endswith("Agreed in the meeting.")
    assert pull.bot_comments[1].body.startswith("**Picked onto")


@pytest.mark.parametrize(
    ("start", "word", "said"),
    [
        ("label", "a", "60 words at most"),
        ("cherry-pick -c docs --onto", "release/1.", "20 targets at most"),
        ("cherry-pick -c docs --onto release/1.0 --with", "#", "20 prerequisites at most"),
    ],
)
async def test_a_command_past_a_limit_is_refused(bot, repo, start, word, said):
    words = " ".join(f"{word}{index}" for index in range(61))
    assert said in await bot.ask(merged(repo), f"@bot {start} {words}")
