import pytest

from tests.support import FIDELITY, GATE, NONE, open_tracker, picks_of, visible


@pytest.mark.both_ways
async def test_from_an_unlabelled_pull_to_a_tracked_pick(bot, repo):
    tracker = open_tracker(repo)
    pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"})
    await bot.settle()
    (nag,) = pull.bot_comments
    assert nag.body.startswith("### This PR needs a `release notes:` label")
    assert repo.check(pull.head_sha, GATE).conclusion == "failure"

    pull.comment('@bot label "release notes: none"', by="author")
    await bot.settle()
    assert pull.labels == [NONE]
    assert pull.bot_comments == []
    assert repo.check(pull.head_sha, GATE).conclusion == "success"

    landed = pull.merge("squash")
    command = pull.comment("@bot cherry-pick --onto release/1.0 -c fixnewfeature")
    await bot.settle()
    (pick,) = picks_of(repo)
    assert command.reactions == ["eyes"]
    assert (pick.title, pick.base) == ("[release/1.0] Fix the crash", "release/1.0")
    assert (pick.labels, pick.assignees) == ([NONE], ["maintainer"])
    assert repo.read(pick.head, "app.py") == "x = 2\n"
    assert f"(cherry picked from commit {landed})" in pick.body
    assert pick.bot_comments == []
    assert repo.check(pick.head_sha, GATE).conclusion == "success"
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"

    (entry,) = [c for c in tracker.bot_comments if c.body.startswith("Link to landed")]
    assert visible(entry.body) == (
        f"Link to landed trunk PR (if applicable):\n* {pull.html_url}\n\n"
        f"Link to release branch PR:\n* {pick.html_url}\n\n"
        "Criteria Category:\nFixnewfeature"
    )
    (reply,) = pull.bot_comments
    assert reply.body.startswith(f"**Picked onto `release/1.0`:** {pick.html_url}")
    assert tracker.html_url in reply.body
    assert "recommended to link an issue" in reply.body
    assert reply.edits == []
