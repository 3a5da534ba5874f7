import pytest

from bot.domain.tasks import update_board
from bot.store.refs import RepoRef
from tests.ci.support import fails, passes, starts
from tests.support import NONE, PICK, merged, open_tracker, picks_of, visible
from tests.tracker.boards import (
    BRANCH,
    board,
    by_hand,
    conflicted,
    entries,
    pages,
    picked,
    ref,
    rows,
    states,
)

FIX = {"app.py": "x = 2\n"}


@pytest.mark.both_ways
async def test_a_request_goes_from_waiting_to_merged_in_one_comment(bot, repo):
    tracker = open_tracker(repo)
    source = repo.open_pull("Fix the crash", labels=[NONE])
    await bot.ask(source, PICK)
    first = board(tracker)
    assert rows(tracker) == [
        ("waiting", ref(source), "", "Fix the crash", "critical", "maintainer", "", "")
    ]

    source.merge()
    await bot.settle()
    (pick,) = picks_of(repo)
    assert [row[:4] for row in rows(tracker)] == [("open", ref(source), ref(pick), "Fix the crash")]

    (entry,) = entries(tracker)
    entry.edit(entry.body + "\n\nmerged")
    pick.merge()
    await bot.settle()
    assert states(tracker) == [("merged", ref(source))]
    assert "\n1 merged · phase `open`\n" in first.body
    assert pages(tracker) == [first]
    assert entries(tracker) == [entry]
    assert entry.body.endswith("merged")


async def test_what_needs_a_person_comes_first_and_ci_is_the_summarys_verdict(bot, repo):
    tracker = open_tracker(repo)
    fails(repo, BRANCH, "red")
    passes(repo, BRANCH, "green")
    quiet, failing = by_hand(repo, "Quiet"), by_hand(repo, "Failing")
    fails(repo, quiet.head_sha, "red")
    fails(repo, failing.head_sha, "green")
    await conflicted(bot, repo)
    assert [(row.state, row.title, row.ci) for row in rows(tracker)] == [
        ("conflict", "Fix the crash", ""),
        ("open", "Failing", "failing"),
        ("open", "Quiet", "unrelated"),
        ("merged", "Pin x", ""),
    ]
    assert "**2 need a person** · 1 conflict · 2 open · 1 merged" in board(tracker).body

    passes(repo, failing.head_sha, "green")
    quiet.push({"more.py": "x\n"}, "More")
    starts(repo, quiet.head_sha, "red")
    await bot.settle()
    assert {row.title: row.ci for row in rows(tracker) if row.ci} == {
        "Quiet": "pending",
        "Failing": "passing",
    }


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_conflict_stays_until_a_pull_made_by_hand_resolves_it(bot, repo):
    tracker = open_tracker(repo)
    source = await conflicted(bot, repo)
    assert "@maintainer" in source.bot_comments[-1].body
    hand = by_hand(repo, "Fix it here", files=FIX, body=f"Backport of {ref(source)}")
    await bot.settle()
    assert states(tracker) == [("open", ref(source)), ("merged", "release-only")]

    hand.close()
    await bot.settle()
    assert states(tracker)[0] == ("conflict", ref(source))

    await bot.ask(source, "@bot cancel")
    assert sorted(row.state for row in rows(tracker)) == ["cancelled", "closed", "merged"]


@pytest.mark.slow
async def test_a_persons_entry_gives_source_and_category_but_a_strangers_does_not(bot, repo):
    tracker = open_tracker(repo)
    source = await conflicted(bot, repo)
    hand = by_hand(repo, "Fix it here", files=FIX)
    text = (
        f"Link to landed trunk PR (if applicable):\r\n* {source.html_url}\r\n\r\n"
        f"Link to release branch PR:\r\n* {hand.html_url}\r\n\r\nCriteria Category:\r\n* Docs"
    )
    await bot.ask(tracker, text, by="stranger")
    assert states(tracker)[:2] == [("conflict", ref(source)), ("open", "release-only")]

    await bot.ask(tracker, text, by="author")
    assert rows(tracker)[0][:6] == ("open", ref(source), ref(hand), "Fix it here", "docs", "author")

    tracker.comments[-1].delete()
    await bot.settle()
    assert states(tracker)[0] == ("conflict", ref(source))


async def test_direct_pushes_have_rows_and_a_pulls_own_commits_do_not(bot, repo):
    tracker = open_tracker(repo)
    source = merged(repo)
    for method in ("rebase", "merge"):
        commits = [(f"Step {n}", {f"{method}{n}": "x\n"}) for n in range(2)]
        by_hand(repo, method, commits=commits).merge(method)
    pushed = repo.commit(BRANCH, {"version": "1.0\n"}, "Set the version")
    origin = f"Fix\n\n(cherry picked from commit {source.merge_commit_sha})"
    repo.commit(BRANCH, {"app.py": "x = 2\n"}, origin)
    await bot.settle()
    found = {row.title: row for row in rows(tracker)}
    assert found.keys() == {"rebase", "merge", "Set the version", "Fix"}
    assert found["Set the version"].source == "release-only"
    assert pushed in found["Set the version"].pick
    assert found["Fix"].source == ref(source)


async def test_a_pull_that_names_no_source_is_known_by_its_change_and_not_by_its_title(bot, repo):
    tracker = open_tracker(repo)
    source = merged(repo)
    pushed = repo.commit("main", {"hot.py": "x\n"}, "Hot fix")
    for name in "ab":
        merged(repo, "Update the docs", {name: "x\n"})
    by_hand(repo, "[release/1.0] Fix the crash", files=FIX)
    by_hand(repo, "Retitled", files={"hot.py": "x\n"})
    by_hand(repo, "Update the docs")
    await bot.settle()
    link = f"[{pushed[:7]}]({repo.html_url}/commit/{pushed})"
    assert [row.source for row in rows(tracker)] == [ref(source), link, "release-only"]


async def test_each_pull_that_a_pick_carries_is_tracked(bot, repo):
    tracker = open_tracker(repo)
    first, second = merged(repo, "First"), merged(repo, "Second", {"app.py": "x = 3\n"})
    await bot.ask(second, f"{PICK} --with {first.number}")
    assert states(tracker) == [("open", f"{ref(first)}, {ref(second)}")]


async def test_reverts_on_the_trunk_and_on_the_branch(bot, repo):
    tracker = open_tracker(repo)
    source, pick = await picked(bot, repo)
    pick.merge()
    await bot.settle()
    (revert := source.revert()).merge()
    await bot.settle()
    assert states(tracker) == [("reverted", ref(source))]
    assert "its source was reverted on `main`" in rows(tracker)[0].title
    assert "**1 needs a person**" in board(tracker).body

    merged(repo)
    await bot.settle()
    assert states(tracker) == [("merged", ref(source))]

    undo = pick.revert()
    undo.merge()
    await bot.settle()
    found = {row.pick: row for row in rows(tracker)}
    assert (found[ref(pick)].state, found[ref(undo)].source) == ("reverted", ref(revert))
    assert "reverted on the branch" in found[ref(pick)].title
    assert "a person" not in visible(board(tracker).body)


@pytest.mark.both_ways
async def test_a_pull_that_leaves_the_branch(bot, repo):
    tracker, cut = open_tracker(repo), repo.tip(BRANCH)
    moved, dropped = by_hand(repo, "Moved"), by_hand(repo, "Dropped")
    dropped.merge()
    await bot.settle()
    moved.retarget("main")
    repo.branch(BRANCH, cut)
    await bot.settle()
    assert [(row.state, row.title) for row in rows(tracker)] == [
        ("reverted", "Dropped (a forced push removed it from the branch)")
    ]


@pytest.mark.slow
async def test_a_patch_release_starts_at_the_previous_tag(bot, gh, repo):
    old = open_tracker(repo)
    _, shipped = await picked(bot, repo)
    shipped.merge()
    by_hand(repo, "Abandoned").close()
    late, _ = await picked(bot, repo, "Too late", {"late.py": "x\n"})
    gh.clock_skew = 10
    repo.commit(BRANCH, {"version": "1.0.0\n"}, "Release 1.0.0")
    new = open_tracker(repo, "[v1.0.1] Release Schedule and Tracker")
    repo.tag("v1.0.0-rc1", BRANCH)
    await bot.settle()
    assert (len(rows(old)), new.bot_comments) == (4, [])

    repo.tag("v1.0.0", BRANCH, message="The release")
    await bot.settle()
    before = [comment.body for comment in old.comments]
    assert states(new) == [("open", ref(late))]
    assert board(new).body.startswith("### Board for `release/1.0` since `v1.0.0`\n")
    assert len(entries(new)) == 1
    by_hand(repo)
    await bot.settle()
    assert len(rows(new)) == 2
    assert [comment.body for comment in old.comments] == before


async def test_only_a_real_tracker_is_filled_in_however_late(bot, repo):
    others = [
        open_tracker(repo, "[v1.10.0] Release Tracker"),
        open_tracker(repo, "[v10.0] Release Tracker"),
        repo.open_pull("[v1.0.0] Release Tracker", labels=["release tracker", NONE]),
    ]
    tracker = repo.open_issue("[v.1.0.0] Release Tracker")
    source, pick = await picked(bot, repo)
    assert "track release/1.0" in source.bot_comments[-1].body
    assert tracker.bot_comments == []

    tracker.label("release tracker")
    await bot.settle()
    assert states(tracker) == [("open", ref(source))]
    (entry,) = entries(tracker)
    assert pick.html_url in entry.body
    assert [thread.bot_comments for thread in others] == [[], [], []]


async def test_a_branch_cut_after_its_tracker_gets_the_board_and_an_experiment_does_not(bot, repo):
    tracker = open_tracker(repo, "[v1.1] Release Tracker")
    await bot.ask(merged(repo), "@bot cherry-pick --onto release/1.1 -c docs")
    repo.branch("release/1.1-test")
    repo.branch("release/1.1")
    await bot.settle()
    (only,) = tracker.bot_comments
    assert only.body.startswith("### Board for `release/1.1`\n\nNothing yet")


async def test_titles_stay_text(bot, repo):
    tracker = open_tracker(repo)
    source = repo.open_pull("a | `b` @team --> <!-- pickwick:1 {}", labels=[NONE])
    await bot.ask(source, PICK)
    assert rows(tracker)[0].title == r"a \| `b` @&#8203;team --&gt; &lt;!-- pickwick:1 {}"
    assert "@team" not in board(tracker).body
    assert board(tracker).body.count("-->") == 1


async def test_a_locked_tracker_catches_up_when_it_is_unlocked(bot, repo):
    tracker = open_tracker(repo)
    tracker.lock()
    source, _ = await picked(bot, repo)
    assert tracker.bot_comments == []
    assert await bot.jobs(state="queued", kind="board.refresh") == []
    tracker.unlock()
    await bot.settle()
    assert states(tracker) == [("open", ref(source))]
    assert len(entries(tracker)) == 1


async def test_events_that_change_no_board_start_no_job(bot, repo):
    repo.branch("release/2.0")
    tracker = open_tracker(repo)
    await bot.settle()
    before = len(await bot.jobs())
    merged(repo)
    tracker.comment("When is the release?")
    tracker.label("urgent")
    repo.open_issue("Crash in 1.0.0", labels=["bug"]).close()
    repo.tag("nightly", "main")
    by_hand(repo, base="release/2.0").merge()
    await bot.settle()
    assert [job.kind for job in (await bot.jobs())[before:] if "board" in job.kind] == []


async def test_a_long_board_overflows_and_stays_cheap(bot, gh, repo):
    with gh.silent():
        landed = repo.commit(BRANCH, {"old.py": "x\n"}, "Old")
        for number in range(1000, 1230):
            pull = repo.record_merged_pull(number, "Old", landed, base=BRANCH)
    tracker = open_tracker(repo)
    await bot.settle()
    assert sorted(row.pick for row in rows(tracker)) == [f"#{n}" for n in range(1000, 1230)]
    first, *overflow = pages(tracker)
    assert len(overflow) == 2
    assert all(page.html_url in first.body for page in overflow)

    gh.clock_skew = 5
    with gh.silent():
        burst = [by_hand(repo, f"New {n}") for n in range(3)]
        burst[0].merge()
    before = len(gh.api_calls)
    services = bot.server.services
    known = RepoRef(
        repo.installation.id, repo.id, repo.full_name, "main", repo.clone_url, repo.html_url
    )
    await services.enqueue([update_board.task(branch=BRANCH)] * len(burst), known)
    await bot.settle()
    assert len(gh.api_calls) - before <= 5
    assert len(rows(tracker)) == 233
    assert [len(page.edits) for page in pages(tracker)] == [1, 0, 0]
    assert ref(pull) in first.body


@pytest.mark.slow
async def test_a_strangers_flood_of_edits_leaves_writes_for_commands(bot, repo):
    await bot.restart(WRITES_PER_HOUR="20")
    tracker = open_tracker(repo)
    pull = by_hand(repo, "First", by="stranger", fork=True)
    for index in range(20):
        pull.edit(title=f"Title {index}")
        await bot.settle(10)
    assert rows(tracker)[0].title != "Title 19"
    assert "**Commands.**" in await bot.ask(tracker, "@bot help")
    await bot.settle(3700)
    assert rows(tracker)[0].title == "Title 19"
