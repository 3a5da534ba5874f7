import re

import pytest

from tests.support import NONE, PICK, configure, offered, open_tracker, picks_of, visible
from tests.tracker.boards import BRANCH, board, entries, picked, ref, states


@pytest.mark.both_ways
async def test_track_opens_one_tracker_with_its_labels_and_fills_it_in(bot, repo):
    source, _ = await picked(bot, repo)
    (line,) = [line for line in offered(source.bot_comments[-1].body) if " track " in line]
    reply = await bot.ask(source, line)
    (tracker,) = repo.issues
    assert reply == f"**Opened the tracker for `release/1.0`:** {tracker.html_url}"
    assert (tracker.title, tracker.labels) == ("[v1.0.0] Release Tracker", ["release tracker"])
    assert "cherry-pick: release/1.0" in repo.labels
    assert "`regression`, `critical`, `fixnewfeature`" in tracker.body
    assert "\n- `closed` takes no picks.\n" in tracker.body
    assert (states(tracker), len(entries(tracker))) == ([("open", ref(source))], 1)

    for again in (line, "@bot track Release/1.0 v1.0."):
        assert "has a tracker already" in await bot.ask(source, again)
    repo.tag("v1.0.0", BRANCH)
    await bot.ask(tracker, line)
    assert [issue.title for issue in repo.issues[1:]] == ["[v1.0.1] Release Tracker"]


@pytest.mark.parametrize("when", ["before", "after", "late"])
async def test_track_opens_one_tracker_when_the_reply_is_lost(bot, gh, repo, when):
    thread = repo.open_pull("Talk", labels=[NONE])
    fault = gh.fail("POST", r"/issues$", 502, when=when, delay=0.05)
    reply = await bot.ask(thread, "@bot track release/1.0")
    (tracker,) = repo.issues
    assert fault.hits == 1
    assert f"**Opened the tracker for `release/1.0`:** {tracker.html_url}" in reply


async def test_track_explains_what_is_wrong_and_opens_nothing(bot, repo):
    thread = repo.open_pull("Talk", labels=[NONE])
    repo.tag("v1.0.0", BRANCH)
    for typed, cause, line in [
        ("", "names no branch", "release/1.0"),
        ("release/1.O", "`release/1.O` does not exist", "release/1.0"),
        ("main", "`main` is not a release branch", "release/1.0"),
        ("release/1.0 1.1.0", "`1.1.0` is not a final version", "release/1.0 1.0.1"),
        ("release/1.0 1.0.1rc1", "`1.0.1rc1` is not a final version", "release/1.0 1.0.1"),
        ("release/1.0 1.0.0", "released already, as `v1.0.0`", "release/1.0 1.0.1"),
    ]:
        reply = await bot.ask(thread, f"@bot track {typed}")
        assert cause in reply
        assert offered(reply) == [f"@pickwick track {line}"]
    repo.grant("triager", "triage")
    assert "write" in await bot.ask(thread, "@bot track release/1.0", by="triager")
    assert repo.issues == []


async def test_a_configured_template_is_plain_text(bot, repo):
    template = "Ship {version} from {branch} with {bot}. {{ 7 * 7 }} {version.__class__} {a,b}"
    configure(repo, f"releases:\n  tracker_label: ship\n  tracker_template: '{template}'\n")
    await bot.ask(repo.open_pull("Talk", labels=[NONE]), "@bot track release/1.0 1.0.2")
    (tracker,) = repo.issues
    assert tracker.labels == ["ship"]
    assert visible(tracker.body) == (
        "Ship 1.0.2 from release/1.0 with @pickwick. {{ 7 * 7 }} {version.__class__} {a,b}"
    )


@pytest.mark.both_ways
@pytest.mark.slow
async def test_a_phase_binds_waiting_requests_and_outlives_the_database(bot, repo):
    tracker = open_tracker(repo)
    source = repo.open_pull("Fix the crash", labels=[NONE])
    await bot.ask(source, PICK)
    await bot.ask(tracker, "@bot phase closed")
    assert await bot.ask(tracker, "@bot phase Blockers") == (
        "**The release is now in its `blockers` phase**, set by maintainer. It takes only picks"
        " in the category `regression` or `critical` that name an issue.\n\n"
        "That also applies to requests that are waiting, but not to PRs that are open already."
        " Someone with write access can make an exception, by adding `--exception` to a request."
    )
    assert "phase `blockers`" in board(tracker).body
    source.merge()
    await bot.settle()
    assert states(tracker) == [("refused", ref(source))]

    await bot.restart(wipe=True)
    refusal = await bot.ask(source, PICK)
    assert "`blockers` phase" in refusal
    assert picks_of(repo) == []
    await bot.ask(source, offered(refusal)[-1])
    assert states(tracker) == [("open", ref(source))]


async def test_phase_changes_nothing_on_bad_input(bot, repo):
    tracker = open_tracker(repo)
    reply = await bot.ask(tracker, "@bot phase blocker")
    assert "`blocker` is not a phase" in reply
    assert offered(reply) == ["@pickwick phase blockers"]
    repo.grant("triager", "triage")
    assert "write" in await bot.ask(tracker, "@bot phase closed", by="triager")
    look_alike = repo.open_issue("[v1.0.0] Release Tracker")
    for command in ("phase closed", "refresh", "notes"):
        reply = await bot.ask(look_alike, f"@bot {command}")
        assert f"not a release tracker.**\nWrite the command on #{tracker.number} (" in reply
    assert "is in its `open` phase" in await bot.ask(tracker, "@bot phase")


async def test_a_missed_command_that_is_delivered_again_does_not_reopen_a_release(bot, gh, repo):
    tracker = open_tracker(repo)
    await bot.settle()
    gh.webhooks.copies = lambda _: 0
    tracker.comment("@bot phase open")
    gh.webhooks.copies = lambda _: 1
    await bot.ask(tracker, "@bot phase closed")
    await bot.server.catch_up()
    await bot.settle()
    assert "phase `closed`" in board(tracker).body
    phases = [re.search(r"now in its `(\w+)`", comment.body) for comment in tracker.bot_comments]
    assert [found[1] for found in phases if found] == ["open", "closed"]


async def test_a_phase_that_comes_after_a_later_one_does_not_reopen_a_release(bot, gh, repo):
    tracker = open_tracker(repo)
    await bot.settle()
    gh.webhooks.hold()
    # Once deleted, only its own event can tell of it.
    tracker.comment("@bot phase open").delete()
    tracker.comment("@bot phase closed")
    gh.webhooks.release(reversed)
    await bot.settle()
    assert "phase `closed`" in board(tracker).body
    assert any("was not set to `open`" in comment.body for comment in tracker.bot_comments)
