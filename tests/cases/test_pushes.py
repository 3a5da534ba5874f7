"""When the trunk or a release moves, the open picks that it can affect are checked again."""

import pytest

from tests.cases.acts import (
    RELEASE,
    TITLE,
    allow_auto_merge,
    backport,
    edit,
    fidelity,
    fix,
    land,
    line,
    notices,
    pick,
    undo,
)
from tests.support import PICK, open_tracker, picks_of
from tests.tracker.boards import board, ref, states


@pytest.mark.parametrize("where", ["another file", "the picked file", "another branch"])
async def test_an_unrelated_push_costs_no_api_call(bot, gh, repo, where):
    tracker = open_tracker(repo)
    (await pick(bot, land(repo, "Merged", edit(repo, l10="merged")))).merge()
    await pick(bot, land(repo, "Open", edit(repo, l20="open")))
    backport(fix(repo))
    await bot.settle()
    assert len(states(tracker)) == 3
    before = len(gh.api_calls)
    files = {"other.py": "1\n"} if where == "another file" else edit(repo, l15="unrelated")
    repo.commit("topic" if where == "another branch" else "main", files, "Unrelated work")
    await bot.settle()
    assert gh.api_calls[before:] == []


@pytest.mark.parametrize("how", ["among many commits", "after a restart"])
async def test_a_revert_is_not_missed(bot, gh, repo, how):
    opened = await pick(bot, fix(repo))
    if how == "among many commits":
        with gh.silent():
            repo.branch("batch", "main")
            undo(repo, "batch")
            for index in range(25):
                repo.commit("batch", {f"{index}.py": "1\n"})
        repo.branch("main", "batch")
    else:
        await bot.restart()
        undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"


@pytest.mark.parametrize("made", ["by the bot", "by the bot, then pushed to", "by hand"])
async def test_a_secret_that_is_forced_off_the_release_does_not_come_back(bot, repo, made):
    allow_auto_merge(repo)
    clean = repo.tip(RELEASE)
    repo.commit(RELEASE, {"secret.env": "hunter2\n"}, "Oops")
    source = fix(repo)
    opened = backport(source) if made == "by hand" else await pick(bot, source)
    if "pushed to" in made:
        opened.push({}, "Run CI again", by="maintainer")
    await bot.settle()
    assert fidelity(opened).conclusion == "success"

    repo.branch(RELEASE, clean)
    await bot.settle()
    (current,) = repo.open_pulls
    if made == "by the bot":
        assert "Oops" not in repo.git("log", current.head_sha)
        assert (line(repo, current.head, 2), fidelity(current).conclusion) == ("fixed", "success")
    else:
        assert (current, current.auto_merge) == (opened, None)
        assert fidelity(current).conclusion == "failure"


@pytest.mark.slow
async def test_a_pick_that_is_forced_off_the_release_can_be_asked_for_again(bot, repo):
    tracker, source, before = open_tracker(repo), fix(repo), repo.tip(RELEASE)
    (await pick(bot, source)).merge()
    await bot.settle()
    repo.branch(RELEASE, before)
    await bot.settle()
    assert states(tracker) == [("reverted", ref(source))]
    assert line(repo, (await pick(bot, source)).head, 2) == "fixed"


@pytest.mark.slow
@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_source_that_is_forced_off_the_trunk_fails_its_pick(bot, repo, by_hand):
    allow_auto_merge(repo)
    before, source = repo.tip("main"), fix(repo)
    opened = backport(source) if by_hand else await pick(bot, source)
    await bot.settle()
    after = repo.tip("main")
    repo.branch("main", before)
    await bot.settle()
    assert (fidelity(opened).conclusion, opened.auto_merge) == ("failure", None)
    repo.branch("main", after)
    await bot.settle()
    assert fidelity(opened).conclusion == "success"


async def test_a_source_that_is_forced_off_the_trunk_is_not_picked(bot, repo):
    before, source = repo.tip("main"), fix(repo)
    repo.branch("main", before)
    reply = await bot.ask(source, PICK)
    assert picks_of(repo) == []
    assert "forced push" in reply


async def test_a_rewrite_of_the_trunk_that_keeps_the_change_does_not_fail_its_pick(bot, repo):
    before = repo.tip("main")
    repo.commit("main", {"secret.env": "hunter2\n"}, "Oops")
    source = fix(repo)
    opened = await pick(bot, source)
    message = repo.git("log", "-1", "--format=%B", source.merge_commit_sha)
    files = {"a.py": repo.read(source.merge_commit_sha, "a.py")}
    repo.branch("main", repo.make_commit(before, files, message, "author"))
    await bot.settle()
    assert fidelity(opened).conclusion != "failure", fidelity(opened).summary


async def test_a_revert_that_is_forced_off_the_trunk_counts_no_more(bot, repo):
    tracker, source = open_tracker(repo), fix(repo)
    opened, before = await pick(bot, source), repo.tip("main")
    undo(repo)
    await bot.settle()
    assert fidelity(opened).conclusion == "failure"
    repo.branch("main", before)
    await bot.settle()
    assert fidelity(opened).conclusion == "success"
    assert "reverted" not in board(tracker).body


@pytest.mark.parametrize("has_it", ["by a PR", "by a push", "before the cut", "under another name"])
async def test_a_revert_without_words_is_announced_without_a_tracker(bot, repo, has_it):
    source, path = fix(repo), "a.py"
    if has_it == "by a PR":
        backport(source).merge()
    elif has_it == "by a push":
        repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), TITLE)
    else:
        repo.branch(RELEASE, "main")
    if has_it == "under another name":
        await bot.settle()
        repo.commit("main", {"a.py": None, (path := "c.py"): repo.read("main", "a.py")}, "Rename")
    await bot.settle()
    revert = repo.commit("main", {path: repo.read("v0.9.0", "a.py")}, "Tidy up")
    await bot.settle()
    (notice,) = notices(source)
    assert revert[:10] in notice


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["the branch follows", "it lands again", "it ships"])
async def test_the_board_shows_an_undone_change_from_before_the_cut(bot, gh, repo, ending):
    source = fix(repo)
    repo.branch(RELEASE, "main")
    tracker = open_tracker(repo)
    await bot.settle()
    bot.clock.skip(20 * 60)  # The config is due to be read again.
    before = len(gh.api_calls)
    repo.commit("main", edit(repo, l15="unrelated"), "Unrelated work in the same file")
    await bot.settle()
    assert (gh.api_calls[before:], states(tracker)) == ([], [])

    revert = undo(repo)
    await bot.settle()
    assert states(tracker) == [("reverted", ref(source))]
    assert "1 needs a person" in board(tracker).body
    assert revert[:10] in "".join(notices(tracker))
    if ending == "the branch follows":
        undo(repo, RELEASE)
    elif ending == "it lands again":
        repo.commit("main", edit(repo, l2="fixed"), "Try again")
    else:
        repo.tag("v1.0.0", RELEASE)
    await bot.settle()
    assert ("reverted", ref(source)) not in states(tracker)
    assert len(notices(tracker)) == 1


async def test_a_board_that_starts_late_shows_what_was_undone_before(bot, gh, repo):
    with gh.silent():
        source = fix(repo)
        repo.branch(RELEASE, "main")
        undo(repo)
    tracker = open_tracker(repo)
    await bot.settle()
    assert states(tracker) == [("reverted", ref(source))]
