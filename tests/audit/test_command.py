import pytest

from tests.support import PICK, merged, offered, open_tracker, picks_of


async def picked(bot, repo, title="Fix the crash", files=None, **options):
    pull = merged(repo, title, files, **options)
    await bot.ask(pull, PICK)
    picks_of(repo)[-1].merge("squash")
    return pull


@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_the_offered_command_fixes_a_missed_revert(bot, repo, method):
    tracker = open_tracker(repo)
    source = await picked(bot, repo, commits=[("Work", {"app.py": "x = 2\n"})], method=method)
    revert = source.revert()
    landed = revert.merge(method)

    reply = await bot.ask(tracker, "@bot audit")
    assert reply.startswith("**Audit of `release/1.0`: 1 finding to fix.**")
    assert f"(#{source.number}), picked as {repo.tip('release/1.0')[:10]}" in reply
    assert f"{landed[:10]}. It has not landed again." in reply
    assert f"To pick the revert, comment on #{revert.number}:" in reply

    (command,) = offered(reply)
    await bot.ask(revert, command)
    picks_of(repo)[-1].merge("squash")
    assert repo.read("release/1.0", "app.py") == "x = 1\n"
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")


@pytest.mark.slow
async def test_the_offered_command_gives_a_newer_branch_a_rebased_fix(bot, repo):
    tracker = open_tracker(repo)
    repo.branch("release/1.1")
    source = await picked(bot, repo, "Fix it for @team", method="rebase")

    reply = await bot.ask(tracker, "@bot audit")
    assert f"is in `release/1.0` but not in `release/1.1`. Comment on #{source.number}:" in reply
    assert "@team" not in reply

    await bot.ask(source, offered(reply)[0])
    picks_of(repo)[-1].merge("squash")
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")


@pytest.mark.slow
async def test_requests_that_never_merged_are_found_even_without_the_database(bot, repo):
    tracker = open_tracker(repo)
    repo.commit("release/1.0", {"app.py": "x = 9\n"}, "Pin")
    conflicting = merged(repo)
    waiting = repo.open_pull("Later")
    pending, dropped, cancelled = (merged(repo, name, {name: "1"}) for name in "abc")
    for pull in (conflicting, waiting, pending, dropped, cancelled):
        await bot.ask(pull, PICK)
    open_pick, closed_pick, _ = picks_of(repo)
    closed_pick.close()
    await bot.ask(cancelled, "@bot cancel")

    reply = await bot.ask(tracker, "@bot audit")
    assert "4 findings to fix" in reply
    assert f"(#{conflicting.number}) conflicts" in reply
    assert f"(#{waiting.number}) has a pick that waits" in reply
    assert [line.partition(" ")[2] for line in offered(reply)] == [
        "cherry-pick --onto release/1.0 -c critical --draft",
        "cancel --onto release/1.0",
        "cherry-pick --onto release/1.0 -c critical",
    ]

    await bot.restart(wipe=True)
    for text in (reply, await bot.ask(tracker, "@bot audit")):
        assert f"gh pr merge {open_pick.html_url}" in text
        assert f"(#{dropped.number}) had a pick, #{closed_pick.number}, that was closed" in text


async def test_an_open_pick_of_a_reverted_change_is_to_be_closed(bot, repo):
    source = merged(repo)
    await bot.ask(source, PICK)
    source.revert().merge("squash")
    reply = await bot.ask(open_tracker(repo), "@bot audit")
    assert f"gh pr close {picks_of(repo)[0].html_url}" in reply
    assert "gh pr merge" not in reply


async def test_a_milestone_pull_is_reported_only_if_the_branch_lacks_it(bot, gh, repo):
    with gh.silent():
        inherited = merged(repo, "Before the cut", {"a": "1"})
        repo.branch("release/1.0")
        missed = merged(repo, "Missed", {"b": "1"}, method="rebase")
        unmerged, abandoned = repo.open_pull("Unmerged"), repo.open_pull("Abandoned")
        abandoned.close()
        merged(repo, "For the next", {"c": "1"}).set_milestone("1.1.0")
    present = await picked(bot, repo)
    for thread in (inherited, missed, unmerged, abandoned, present, repo.open_issue("A bug")):
        thread.set_milestone("v1.0")

    reply = await bot.ask(open_tracker(repo), "@bot audit")
    assert "3 findings to fix" in reply
    assert f"Missed (#{missed.number}) has landed, but" in reply
    assert f"Unmerged (#{unmerged.number}) has not merged yet" in reply


async def test_it_needs_a_tracker_a_branch_and_write_access(bot, repo):
    look_alike = repo.open_issue("[v1.0.0] Release Tracker")
    assert "does not have the label `release tracker`" in await bot.ask(look_alike, "@bot audit")
    uncut = open_tracker(repo, "[v1.10.0] Release Tracker")
    assert "no release branch for version 1.10.0" in await bot.ask(uncut, "@bot audit")
    repo.grant("triager", "triage")
    for command in ("@bot audit", "@bot notes"):
        reply = await bot.ask(open_tracker(repo), command, by="triager")
        assert "write" in reply.lower()
        assert "release/1.0" not in reply.partition("\n")[0]


async def test_a_milestone_pull_whose_pick_the_branch_undid_is_not_on_it(bot, gh, repo):
    with gh.silent():
        source = merged(repo)
        source.set_milestone("1.0")
        pick = merged(repo, "Take it", base="release/1.0", body=f"Backport of #{source.number}")
        pick.revert().merge()
    assert "In the milestone, but not" in await bot.ask(open_tracker(repo), "@bot audit")
