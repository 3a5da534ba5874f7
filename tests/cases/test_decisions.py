"""Many requests in one line, and what a release manager decides about them."""

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    allow_auto_merge,
    backport,
    edit,
    land,
    pick,
    said,
    undo,
)
from tests.support import PICK, configure, offered, open_tracker, picks_of

APPROVAL = "Release approval"
GUARDED = "releases: {phases: {open: {}, review: {require_approval: true}}}"


def fixes(repo, *numbers, **options):
    return [land(repo, f"Fix {n}", edit(repo, **{f"l{n}": "fixed"}), **options) for n in numbers]


def board(tracker):
    return next(each.body for each in tracker.bot_comments if each.body.startswith("### Board"))


def approval(pull):
    run = pull.repo.check(pull.head_sha, APPROVAL)
    return run.conclusion, run.title


async def wipe(bot):
    await bot.settle()
    await bot.restart(wipe=True)


@pytest.mark.slow
async def test_one_line_on_a_tracker_makes_one_pick_each_in_landing_order(bot, repo):
    tracker = open_tracker(repo)
    late = repo.open_pull("Late", files={"late.py": "1\n"})
    unmerged = repo.open_pull("Not yet", files={"new.py": "1\n"})
    (early,) = fixes(repo, 2)
    late.merge()
    repo.commit(RELEASE, edit(repo, RELEASE, l20="ours"), "Only for the release")
    (colliding,) = fixes(repo, 20)
    names = f"#{unmerged.number}, {colliding.html_url} {late.number} and #{early.number} #999"
    await bot.settle()
    comments = len(tracker.bot_comments)

    await bot.ask(tracker, f"@bot cherry-pick {names} -c critical")

    assert [pull.head.split("/")[1] for pull in picks_of(repo)] == [
        str(early.number),
        str(late.number),
    ]
    (reply,) = [c.body for c in tracker.bot_comments[comments:] if "Link to" not in c.body]
    rows = [row for row in reply.splitlines() if row.startswith("- ")]
    assert [row.split(":")[0] for row in rows] == [
        f"- #{each.number}" for each in (early, late, colliding, unmerged)
    ]
    assert rows[0].endswith(picks_of(repo)[0].html_url)
    assert rows[2].endswith(f"it conflicts**. See #{colliding.number} for more.")
    assert "#999 is not a PR here" in reply
    assert early.bot_comments == []
    assert "--draft" in offered(said(colliding))[0]

    await wipe(bot)
    unmerged.merge()
    await bot.settle()
    assert "Category: critical" in picks_of(repo)[2].body
    assert len(picks_of(repo)) == 3
    assert "Cancelled" in await bot.ask(early, "@bot cancel")
    await wipe(bot)
    await bot.ask(late, "@bot reject too risky")
    assert repo.open_pulls == picks_of(repo)[2:]


@pytest.mark.slow
async def test_onto_can_be_left_out_or_be_all(bot, repo):
    repo.branch(NEWER, RELEASE)
    first, second = fixes(repo, 2, 20)
    assert "none has" in await bot.ask(first, "@bot cherry-pick --onto all -c critical")
    tracker = open_tracker(repo)

    await bot.ask(first, "@bot cherry-pick -c critical")
    open_tracker(repo, "[v1.1.0] Release Tracker")
    assert "`--onto` is missing" in await bot.ask(second, "@bot cherry-pick -c critical")
    await bot.ask(second, "@bot cherry-pick --onto ALL -c critical")

    assert sorted(pull.base for pull in picks_of(repo)) == [RELEASE, RELEASE, NEWER]
    assert "name the PRs" in await bot.ask(tracker, "@bot cherry-pick -c critical")
    assert "is for that PR" in await bot.ask(first, f"@bot cherry-pick #{second.number} -c docs")
    line = f"@bot cherry-pick #{first.number} -c docs"
    assert "Nothing was picked" in await bot.ask(tracker, line, by="author")
    assert "not a PR of this" in await bot.ask(tracker, "@bot cherry-pick a/b#1 -c docs")


@pytest.mark.parametrize("place", ["source", "pick", "tracker"])
@pytest.mark.slow
async def test_a_rejection_holds_until_an_approval(bot, repo, place):
    tracker = open_tracker(repo)
    (source,) = fixes(repo, 2)
    repo.grant("triager", "triage")
    source.label(f"cherry-pick: {RELEASE}", by="triager")
    await bot.settle()
    (pull,) = picks_of(repo)
    pull.push({"mine.txt": "1\n"}, by="maintainer")
    thread = {"source": source, "pick": pull, "tracker": tracker}[place]
    number = f" #{source.number}" if place == "tracker" else ""
    assert "needs write access" in await bot.ask(thread, f"@bot reject{number} no", by="triager")
    assert "needs a reason" in await bot.ask(thread, f"@bot reject{number}")

    reply = await bot.ask(thread, f"@bot reject{number} it breaks --fast | for @bob")

    assert f"is rejected for `{RELEASE}`" in reply
    assert (pull.state, repo.read(pull.head, "mine.txt")) == ("closed", "1\n")
    assert not [name for name in source.labels if name.startswith("cherry-pick")]
    assert "@triager, your request has ended" in said(source)
    assert "ask again for a fresh pick" not in said(source)
    for _ in range(2):
        assert "| rejected |" in board(tracker)
        assert "(by maintainer: it breaks --fast \\| for @&#8203;bob)" in board(tracker)
        assert f"#{source.number}" not in await bot.ask(tracker, "@bot audit")
        assert "it breaks --fast" in await bot.ask(source, f"{PICK} --exception")
        await wipe(bot)
        await bot.ask(tracker, "@bot refresh")
    assert repo.open_pulls == []

    await bot.ask(thread, f"@bot approve{number}")

    (again,) = repo.open_pulls
    assert again.base == RELEASE
    await wipe(bot)
    assert "Already open" in await bot.ask(source, PICK)


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_rejected_change_does_not_come_in_with_another(bot, repo):
    tracker = open_tracker(repo)
    first, second = fixes(repo, 2, 3)
    assert "Nothing was done" in await bot.ask(tracker, f"@bot reject {first.number} 3 tests fail")
    await bot.ask(tracker, f"@bot reject #{first.number} ({second.number}) is not meant")
    await bot.ask(tracker, f"@bot reject #{first.number} 3 tests fail")
    await wipe(bot)

    reply = await bot.ask(second, f"{PICK} --with {first.number}")

    assert f"#{first.number} was rejected** by maintainer: 3 tests fail." in reply
    assert "3 tests fail" in board(tracker)
    assert picks_of(repo) == []
    assert "--with" not in await bot.ask(second, f"{PICK} --dry-run")
    await bot.ask(first, offered(reply)[0])
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_a_pick_that_a_manager_has_closed_can_be_rejected_or_cancelled(bot, repo):
    tracker = open_tracker(repo)
    first, second = fixes(repo, 2, 20)
    for pull in [await pick(bot, first), await pick(bot, second)]:
        pull.close(by="maintainer")
    await bot.settle()

    await bot.ask(first, offered(first.bot_comments[-1].body)[-1])
    assert "Cancelled" in await bot.ask(second, "@bot cancel")

    assert "1 cancelled · 1 rejected" in board(tracker)
    assert "was rejected" in await bot.ask(first, PICK)


@pytest.mark.slow
async def test_a_refused_request_runs_when_it_is_approved_or_the_phase_reopens(bot, repo):
    tracker = open_tracker(repo)
    approved, reopened, worded = fixes(repo, 2, 10, 20)
    (linked,) = fixes(repo, 25, body="Fixes #29")
    await bot.ask(tracker, "@bot phase blockers")
    await pick(bot, linked)
    reply = await bot.ask(worded, f"{PICK} --fixes yes", by="author")
    assert "Put `Fixes #NUMBER`" in reply
    worded.edit(body="Fixes #30", by="author")
    assert "Picked" in await bot.ask(worded, offered(reply)[0], by="author")

    await bot.ask(tracker, "@bot phase closed")
    for source in (approved, reopened):
        assert "takes no more picks" in await bot.ask(source, PICK)
    await bot.ask(tracker, f"@bot approve #{approved.number}")
    assert len(picks_of(repo)) == 3
    assert "the release now takes it" in said(approved)

    await wipe(bot)
    await bot.ask(tracker, "@bot phase open")
    assert len(picks_of(repo)) == 4


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_phase_that_requires_approval_holds_every_pull(bot, repo):
    allow_auto_merge(repo)
    configure(repo, "picks: {auto_merge: squash}\n" + GUARDED)
    tracker = open_tracker(repo)
    ported, before, after = fixes(repo, 2, 10, 20)
    earlier = await pick(bot, before)
    assert (approval(earlier), bool(earlier.auto_merge)) == (
        ("success", "No approval is needed"),
        True,
    )

    await bot.ask(tracker, "@bot phase review")
    later = await pick(bot, after)
    exact = backport(ported)
    own = repo.open_pull("Bump the version", base=RELEASE, files={"version": "1\n"})
    await bot.settle()

    assert {approval(p) for p in (earlier, later, exact, own)} == {("failure", "Awaits approval")}
    assert not any(pull.auto_merge for pull in (earlier, later))
    assert "needs an approval" in said(after)

    await bot.ask(tracker, f"@bot approve #{ported.number} #{later.number} #{own.number}")
    assert {approval(p) for p in (later, exact, own)} == {("success", "Approved")}
    assert (bool(later.auto_merge), approval(earlier)[0]) == (True, "failure")
    queued = later.enqueue()
    await bot.settle()
    assert repo.check(queued, APPROVAL).conclusion == "success"

    await wipe(bot)
    for pull in (exact, own):
        pull.push({"more.py": "1\n"})
    await bot.sweep()
    assert [approval(p)[0] for p in (later, exact, own)] == ["success", "failure", "failure"]
    await bot.ask(own, "@bot reject not now")
    assert (approval(own), own.state) == (("failure", "Rejected"), "open")


@pytest.mark.slow
async def test_a_suggested_line_works_as_it_stands(bot, repo):
    repo.branch(NEWER, RELEASE)
    (source,) = fixes(repo, 2)

    for typed in ("@bot backport to 1.0 please", "@bot backport to 1.1 please"):
        (line,) = offered(await bot.ask(source, typed))
        assert "Picked onto" in await bot.ask(source, line)
    (line,) = offered(await bot.ask(source, "@bot cancel too risky for 1.1"))
    await bot.ask(source, line)

    assert [pull.base for pull in repo.open_pulls] == [RELEASE]


@pytest.mark.slow
async def test_a_decision_reaches_all_that_a_pick_holds_and_no_more(bot, repo):
    allow_auto_merge(repo)
    repo.grant("triager", "triage")
    tracker = open_tracker(repo)
    first, second, third, fourth = fixes(repo, 2, 10, 20, 28)
    pull = await pick(bot, second, options=f"--with {first.number}")

    reply = await bot.ask(tracker, f"@bot reject #{first.number} fails with -O2")

    assert f"fails with -O2.\n\n#{pull.number} is closed" in reply
    assert pull.state == "closed"
    assert f"because it contains #{first.number}" in said(second)
    await bot.ask(tracker, f"@bot phase closed\n@bot approve #{fourth.number}")
    with_another = f"{PICK} --with {third.number}"
    assert "takes no more picks" in await bot.ask(fourth, with_another, by="triager")
    await bot.ask(fourth, "@bot approve")
    assert len(repo.open_pulls) == 1


@pytest.mark.slow
async def test_a_decision_that_may_mean_something_else_is_not_made(bot, repo):
    repo.branch(NEWER, RELEASE)
    first, second = fixes(repo, 2, 20)
    pull = await pick(bot, first)

    for typed in (
        f"reject #{second.number} too risky",
        f"approve {second.html_url}",
        f"reject --branch {NEWER} too risky",
        "reject too risky for 1.1.",
    ):
        assert "I cannot tell" in await bot.ask(first, f"@bot {typed}")
    assert pull.state == "open"

    pull.merge()
    assert "has this change already" in await bot.ask(first, "@bot reject too risky for 1.0")
    undo(repo, RELEASE)
    assert "was rejected" in await bot.ask(first, PICK)
    assert "Cancelled" in await bot.ask(first, "@bot cancel --onto all")


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_reopened_phase_runs_only_what_people_still_want(bot, repo):
    tracker = open_tracker(repo)
    reverted, unlabelled, by_hand = fixes(repo, 2, 10, 20)
    await bot.ask(tracker, "@bot phase closed")
    unlabelled.label(f"cherry-pick: {RELEASE}")
    for source in (reverted, by_hand):
        await bot.ask(source, PICK)
    unlabelled.unlabel(f"cherry-pick: {RELEASE}")
    backport(reverted).merge()
    undo(repo, RELEASE)
    own = backport(by_hand, files=edit(repo, RELEASE, l20="fixed"))

    await bot.ask(tracker, "@bot phase open")

    assert picks_of(repo) == []
    assert "Cancelled" in said(unlabelled)
    own.close()
    await bot.settle()
    assert [pull.title for pull in picks_of(repo)] == [f"[{RELEASE}] Fix 20"]


async def test_an_edit_or_a_quick_cancel_withdraws_any_form_of_request(bot, repo):
    repo.branch(NEWER, RELEASE)
    tracker = open_tracker(repo)
    (landed,) = fixes(repo, 2)
    source, slip = (repo.open_pull(name, files={name: "1\n"}) for name in ("meant", "slip"))
    implied = source.comment("@bot cherry-pick -c critical", by="maintainer")
    numbered = tracker.comment(f"@bot cherry-pick #{slip.number} -c docs", by="maintainer")
    await bot.settle()

    implied.edit(f"@bot cherry-pick --onto {NEWER} -c critical")
    numbered.edit(f"@bot cherry-pick #{landed.number} -c docs")
    await bot.settle()
    for pull in (source, slip):
        pull.merge()
    (late,) = fixes(repo, 20)
    tracker.comment(f"@bot cherry-pick #{late.number} -c critical", by="maintainer")
    late.comment("@bot cancel", by="maintainer")
    await bot.settle()

    assert [pull.title for pull in repo.open_pulls] == [f"[{RELEASE}] Fix 2", f"[{NEWER}] meant"]


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_rejection_on_a_pick_for_another_branch_is_about_its_source(bot, repo):
    repo.branch(NEWER, RELEASE)
    (source,) = fixes(repo, 2)
    older, newer = await pick(bot, source), await pick(bot, source, NEWER)

    await bot.ask(older, f"@bot reject --onto {NEWER} too risky")

    assert (older.state, newer.state) == ("open", "closed")
    await wipe(bot)
    assert "was rejected" in await bot.ask(source, PICK.replace(RELEASE, NEWER))


@pytest.mark.slow
async def test_a_labels_request_outlives_the_label_that_a_rejection_took_off(bot, repo):
    unmerged = repo.open_pull("Not yet", files={"new.py": "1\n"})
    repo.commit(RELEASE, edit(repo, RELEASE, l20="ours"), "Only for the release")
    (colliding,) = fixes(repo, 20)
    for source in (unmerged, colliding):
        source.label(f"cherry-pick: {RELEASE}")
        await bot.settle()
        await bot.ask(source, "@bot reject too risky")
        await bot.ask(source, "@bot approve")

    unmerged.merge()
    await bot.settle()
    repo.commit(RELEASE, edit(repo, RELEASE, l20="line 20"), "Go back")
    await bot.settle()

    assert [p.title for p in picks_of(repo)] == [f"[{RELEASE}] Not yet", f"[{RELEASE}] Fix 20"]
