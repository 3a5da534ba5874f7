import pytest


@pytest.fixture
def missed(gh, repo, bot):
    """Makes an issue whose command never reached the bot."""

    def make():
        with gh.silent():
            issue = repo.open_issue("A question")
        gh.webhooks.copies = lambda _: 0
        issue.comment("@bot help")
        gh.webhooks.copies = lambda _: 1
        return issue

    return make


async def catch_up(bot):
    await bot.server.catch_up()
    await bot.settle()


def redelivered(gh):
    return [delivery.name for delivery in gh.webhooks.log if delivery.redelivery]


async def test_a_missed_command_is_fetched_once_from_beyond_the_first_page(gh, bot, missed):
    issue = missed()
    gh.webhooks.copies = lambda _: 0
    for _ in range(120):
        gh.ping()
    gh.webhooks.copies = lambda _: 1
    await catch_up(bot)
    await catch_up(bot)
    assert redelivered(gh) == ["issue_comment.created"]
    assert len(issue.bot_comments) == 1


async def test_a_redelivery_that_fails_is_asked_for_again(gh, bot, missed):
    issue = missed()
    gh.webhooks.copies = lambda _: 0
    await catch_up(bot)
    assert issue.bot_comments == []
    gh.webhooks.copies = lambda _: 1
    await catch_up(bot)
    assert len(issue.bot_comments) == 1


async def test_one_that_github_cannot_send_holds_up_no_other_and_is_not_forgotten(gh, bot, missed):
    stuck, behind = missed(), missed()
    gh.webhooks.log[0].delivered_at -= 3600
    fault = gh.fail("POST", f"/deliveries/{gh.webhooks.log[0].id}/attempts", times=None)
    await catch_up(bot)
    assert (len(stuck.bot_comments), len(behind.bot_comments)) == (0, 1)
    fault.clear()
    await catch_up(bot)
    assert (len(stuck.bot_comments), len(behind.bot_comments)) == (1, 1)


async def test_what_was_stored_is_not_fetched_though_its_answer_was_lost(gh, repo, bot):
    await bot.ask(repo.open_issue("A question"), "@bot help")
    for delivery in gh.webhooks.log:
        if delivery.status_code == 202:
            delivery.status, delivery.status_code = "timed out", 0
    await catch_up(bot)
    assert any(delivery.status == "timed out" for delivery in gh.webhooks.log)
    assert redelivered(gh) == []
