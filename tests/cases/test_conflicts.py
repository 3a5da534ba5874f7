"""A conflict gets solutions, and nobody has to ask twice."""

import re

import pytest

from tests.cases.acts import (
    NEWER,
    RELEASE,
    allow_auto_merge,
    backport,
    edit,
    fidelity,
    land,
    line,
    onto,
    pick,
    run_and_push,
    said,
)
from tests.support import PICK, configure, offered, picks_of


def lines(text):
    return [each.replace("@pickwick", "@bot") for each in offered(text)]


def neighbours(repo):
    """A fix of line 2, after a change of line 3 that the release lacks."""
    first = land(repo, "Tune the loop", edit(repo, l3="tuned"))
    return first, land(repo, "Fix the crash", edit(repo, l2="fixed, closes #1"))


def same_line(repo):
    """A fix of the very line that an earlier change wrote."""
    first = land(repo, "Tune the loop", edit(repo, l2="tuned"))
    return first, land(repo, "Fix the crash", edit(repo, l2="tuned and fixed", l9="checked"))


async def test_solutions_are_offered_and_an_adapted_pick_never_merges_by_itself(bot, repo):
    allow_auto_merge(repo)
    first, source = neighbours(repo)

    reply = await bot.ask(source, PICK)

    assert lines(reply) == [f"{PICK} --adapt", f"{PICK} --with {first.number}"]
    assert "(1 file, +1 −1)" in reply
    assert picks_of(repo) == []
    assert "need triage access" in await bot.ask(source, f"{PICK} --adapt", by="author")

    pull = await pick(bot, source, options="--adapt")

    assert (line(repo, pull.head, 2), line(repo, pull.head, 3)) == ("fixed, closes #1", "line 3")
    assert "It is adapted" in pull.body
    assert "```diff" in pull.body
    assert not repo.closed_by(pull.body)
    assert "Altered-pick: adapted" in repo.git("log", "-1", "--format=%B", pull.head)
    assert fidelity(pull).conclusion == "neutral"
    assert not pull.auto_merge
    assert not pull.draft

    await bot.restart(wipe=True)
    await bot.sweep()
    assert fidelity(pull).conclusion == "neutral"
    assert "Already open" in await bot.ask(source, f"{PICK} --adapt")


async def test_files_are_left_out_by_name(bot, repo):
    repo.commit("main", edit(repo, path="b.py", l2="newer"), "Other work")
    files = edit(repo, l2="fixed") | edit(repo, path="b.py", l2="newest")
    source = land(repo, "Fix the crash", files | {"docs/my [new] page.md": "Hello\n"})

    assert "It edits `a.py`, `b.py` and" in await bot.ask(source, f"{PICK} --without c.py")
    assert "every file" in await bot.ask(source, f"{PICK} --without *.py docs/")
    pull = await pick(bot, source, options="--without ./b.py, “docs/my [new] page.md”.")

    assert repo.git("diff", "--name-only", RELEASE, pull.head) == "a.py"
    assert "leaves out the edits in `b.py` and `docs/my [new] page.md`" in pull.body
    assert fidelity(pull).conclusion == "neutral"


@pytest.mark.slow
@pytest.mark.parametrize("wipe", [False, True])
async def test_a_resolution_on_another_branch_is_announced_once_and_credited(bot, repo, wipe):
    repo.branch(NEWER, RELEASE)
    _, source = same_line(repo)
    assert "--reuse" not in await bot.ask(source, PICK)
    if wipe:
        await bot.restart(wipe=True)
        await bot.sweep()

    by_hand = backport(source, NEWER, files=edit(repo, NEWER, l2="fixed", l9="checked"))
    by_hand.merge()
    await bot.settle()
    repo.commit(NEWER, edit(repo, NEWER, l20="more"), "Other work")
    await bot.settle()

    assert said(source).count("has a new solution**, @maintainer") == 1
    assert lines(source.bot_comments[-1].body) == [f"{PICK} --reuse {NEWER}"]
    assert picks_of(repo) == []
    assert "not another release branch" in await bot.ask(source, f"{PICK} --reuse release/7")

    pull = await pick(bot, source, options=f"--reuse {NEWER}")

    assert line(repo, pull.head, 2) == "fixed"
    assert f"reuses the pick on `{NEWER}`, #{by_hand.number}" in pull.body
    assert "Co-authored-by: porter" in pull.body
    assert fidelity(pull).conclusion == "neutral"


@pytest.mark.parametrize("wipe", [False, True])
async def test_a_conflict_is_tried_again_when_the_branch_gains_what_it_needed(bot, repo, wipe):
    first, source = same_line(repo)
    await bot.ask(source, f"{PICK} --fixes 'a crash'")
    repo.commit(RELEASE, edit(repo, RELEASE, l20="more"), "Other work")
    await bot.settle()
    assert len(source.bot_comments) == 1
    needed = await pick(bot, first)
    if wipe:
        await bot.restart(wipe=True)
        await bot.sweep()

    needed.merge()
    await bot.settle()

    (pull,) = repo.open_pulls
    assert line(repo, pull.head, 2) == "tuned and fixed"
    assert "critical, for a crash" in pull.body
    assert fidelity(pull).conclusion == "success"
    assert "@maintainer, I ran your request again" in source.bot_comments[-1].body


@pytest.mark.slow
@pytest.mark.parametrize("end", ["cancelled", "made by hand", "comment deleted"])
async def test_a_conflict_that_has_ended_is_not_tried_again(bot, repo, end):
    first, source = same_line(repo)
    await bot.ask(source, PICK)
    if end == "cancelled":
        await bot.ask(source, "@bot cancel")
    elif end == "made by hand":
        backport(source, files=edit(repo, RELEASE, l2="tuned and fixed"))
    else:
        next(each for each in source.comments if each.author == "maintainer").delete()
        await bot.restart(wipe=True)
    await bot.sweep()

    repo.commit(RELEASE, edit(repo, RELEASE, l2="tuned"), f"Tune the loop (#{first.number})")
    await bot.settle()

    assert picks_of(repo) == []


@pytest.mark.slow
async def test_an_open_pick_that_comes_to_conflict_is_replaced_or_its_requester_told(bot, repo):
    sources = [land(repo, f"Fix line {n}", edit(repo, **{f"l{n}": "fixed"})) for n in (2, 20)]
    untouched, touched = [await pick(bot, source) for source in sources]
    touched.push({"note.txt": "Mine\n"}, by="maintainer")
    await bot.settle()

    for text in ("other", "another"):
        repo.commit(RELEASE, edit(repo, RELEASE, l3=text, l20=text), "Only for the release")
        await bot.settle()

    assert said(touched).count("now conflicts with") == 1
    assert "@maintainer" in said(touched)
    assert said(sources[0]).count("it conflicts") == 1
    assert lines(sources[0].bot_comments[-1].body) == [f"{PICK} --adapt"]
    assert (untouched.state, touched.state) == ("open", "open")

    fresh = await pick(bot, sources[0], options="--adapt")
    assert untouched.state == "closed"
    assert fresh.mergeable


@pytest.mark.slow
async def test_on_conflict_opens_drafts_and_replaces_them_once_they_apply(bot, repo):
    allow_auto_merge(repo)
    configure(repo, "picks: {auto_merge: squash, on_conflict: draft}")
    first, source = neighbours(repo)
    repo.commit(RELEASE, edit(repo, RELEASE, path="b.py", l2="ours"), "Only for the release")
    colliding = land(repo, "Fix the leak", edit(repo, path="b.py", l2="theirs"))

    source.label(f"cherry-pick: {RELEASE}")
    await bot.settle()
    markers = await pick(bot, colliding)

    adapted, _ = picks_of(repo)
    assert (adapted.draft, markers.draft) == (True, True)
    assert (fidelity(adapted).conclusion, fidelity(markers).conclusion) == ("neutral", "failure")
    assert line(repo, adapted.head, 3) == "line 3"
    assert "<<<<<<<" in repo.read(markers.head, "b.py")
    assert "best solution" in said(source)
    assert "Already open" in await bot.ask(source, PICK)

    (await pick(bot, first)).merge()
    await bot.settle()

    assert adapted.state == "closed"
    assert not picks_of(repo)[-1].draft
    assert fidelity(picks_of(repo)[-1]).conclusion == "success"


async def test_with_no_solution_the_reply_names_both_sides_and_its_steps_work(bot, repo):
    ours = repo.commit(RELEASE, edit(repo, RELEASE, l2="ours"), "Only for the release")
    first, source = same_line(repo)

    source.label(f"cherry-pick: {RELEASE}")
    await bot.settle()

    reply = said(source)
    assert ours[:10] in reply
    assert first.merge_commit_sha[:10] in reply
    (draft,) = lines(reply)
    assert draft == f"{onto(RELEASE).replace('-c critical', '--category regression')} --draft"
    assert "had no category" in reply
    _, start, resume, end = re.findall(r"```sh\n(.*?)\n```", reply, re.S)
    push, create = end.splitlines()
    start = start.replace(repo.clone_url, "origin")
    repo.branch("finished", RELEASE)
    run_and_push(repo, f"{start} || true\necho resolved > a.py\n{resume}\n{push}", "finished")
    assert repo.read(push.split()[-1], "a.py") == "resolved\n"
    assert f"--base {RELEASE} --title '[{RELEASE}] Fix the crash'" in create
