"""Is it there already? Only if the branch has its content, and no part is lost in silence."""

import pytest

from tests.cases.acts import (
    METHODS,
    NEWER,
    RELEASE,
    TITLE,
    audit,
    backport,
    check,
    cli,
    credited,
    edit,
    fidelity,
    fix,
    land,
    line,
    merge_branch,
    pick,
    said,
    undo,
)
from tests.support import PICK, offered, open_tracker, picks_of
from tests.tracker.boards import ref, states

LEAK = "print(password)"


def leak_and_removal(repo, also=None):
    first = land(repo, "Log more", edit(repo, l2=f"line 2\n{LEAK}") | {"log.py": "1\n"})
    return first, land(repo, "Stop the leak", {"a.py": repo.read(RELEASE, "a.py")} | (also or {}))


@pytest.mark.parametrize(
    ("also", "method", "by_hand"),
    [
        (None, "squash", False),
        ({"other.py": "1\n"}, "merge", False),
        (None, "rebase", True),
        ({"other.py": "1\n"}, "squash", True),
    ],
)
@pytest.mark.slow
async def test_a_removal_waits_for_the_open_pick_that_adds_the_line(
    bot, repo, also, method, by_hand
):
    tracker = open_tracker(repo)
    first, second = leak_and_removal(repo, also)
    files = {path: repo.read(first.head_sha, path) for path in ("a.py", "log.py")}
    opened = backport(first, files=files) if by_hand else await pick(bot, first)
    reply = await bot.ask(second, PICK)
    assert reply.startswith("**Waiting")
    assert ref(opened) in reply
    assert repo.open_pulls == [opened]
    assert ("waiting", ref(second)) in states(tracker)

    opened.merge(method)
    await bot.settle()
    (removal,) = repo.open_pulls
    assert fidelity(removal).conclusion == "success"
    removal.merge()
    assert repo.git("diff", "main", RELEASE) == ""


@pytest.mark.parametrize("also", [None, {"other.py": "1\n"}])
async def test_the_removal_is_not_lost_when_it_is_asked_for_first(bot, repo, also):
    _, second = leak_and_removal(repo, also)
    reply = await bot.ask(second, PICK)
    assert "Already there" not in reply
    assert "`a.py`" in reply
    assert "success" not in [fidelity(pull).conclusion for pull in repo.open_pulls]


async def test_the_removal_of_all_that_the_open_pick_adds_is_not_already_there(bot, repo):
    first = land(repo, "Log more", edit(repo, l2=f"line 2\n{LEAK}"))
    opened = await pick(bot, first)
    second = land(repo, "Stop the leak", {"a.py": repo.read(RELEASE, "a.py")})
    reply = await bot.ask(second, PICK)
    assert reply.startswith("**Waiting")
    assert fidelity(opened).conclusion == "failure"


@pytest.mark.slow
@pytest.mark.parametrize("end", ["merged", "closed", "cancelled"])
async def test_a_fix_on_top_of_an_open_pick_goes_on_when_that_ends(bot, repo, end):
    first = fix(repo)
    second = land(repo, "Fix it better", edit(repo, l2="fixed better"))
    opened = await pick(bot, first)
    assert (await bot.ask(second, PICK)).startswith("**Waiting")
    if end == "cancelled":
        first.comment("@bot cancel")
    else:
        opened.merge() if end == "merged" else opened.close()
    await bot.settle()
    if end != "merged":
        assert "it conflicts" in said(second)
        await bot.ask(second, offered(second.bot_comments[-1].body)[0])
    (last,) = repo.open_pulls
    assert line(repo, last.head, 2) == "fixed better"


@pytest.mark.slow
async def test_a_waiting_fix_can_be_withdrawn(bot, repo):
    first, second = leak_and_removal(repo)
    opened = await pick(bot, first)
    await bot.ask(second, *offered(await bot.ask(second, PICK)))
    opened.merge()
    await bot.settle()
    assert picks_of(repo) == [opened]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["conflicts", "is withdrawn"])
async def test_a_fix_waits_for_a_pick_that_is_only_requested(bot, repo, end):
    steps = [land(repo, f"Step {n}", edit(repo, l2=f"step {n}")) for n in range(3)]
    opened = await pick(bot, steps[0])
    await bot.ask(steps[1], PICK)
    reply = await bot.ask(steps[2], PICK)
    assert reply.startswith("**Waiting")
    assert f"the pick of {ref(steps[1])}" in reply
    if end == "conflicts":
        opened.close()
    else:
        steps[1].comment("@bot cancel")
        opened.merge()
    await bot.settle()
    assert "it conflicts" in said(steps[2])
    await bot.ask(steps[2], offered(steps[2].bot_comments[-1].body)[0])
    (last,) = repo.open_pulls
    assert line(repo, last.head, 2) == "step 2"


async def test_a_removal_that_is_requested_in_the_same_moment_arrives(bot, repo):
    for source in leak_and_removal(repo):
        source.comment(PICK)
    for _ in range(2):
        await bot.settle()
        (opened,) = repo.open_pulls
        opened.merge()
    assert repo.git("diff", "main", RELEASE) == ""


async def test_a_chain_that_was_requested_before_it_landed_arrives_in_order(bot, repo):
    pulls = []
    for step in range(3):
        if pulls:
            pulls[-1].merge()
        pulls.append(repo.open_pull(f"Step {step}", files=edit(repo, l2=f"step {step}")))
        await bot.ask(pulls[-1], PICK)
    pulls[-1].merge()
    for step in range(3):
        await bot.settle()
        (opened,) = repo.open_pulls
        opened.merge()
        assert line(repo, RELEASE, 2) == f"step {step}"


async def test_a_fix_elsewhere_in_the_file_does_not_wait(bot, repo):
    await pick(bot, fix(repo))
    opened = await pick(bot, land(repo, "Another fix", edit(repo, l15="another")))
    assert fidelity(opened).conclusion == "success"


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
async def test_an_origin_line_is_no_proof(bot, repo, method):
    repo.commit(RELEASE, edit(repo, RELEASE, "b.py", l2="pinned"), "Pin")
    first = fix(repo)
    second = land(repo, "Fix b", edit(repo, path="b.py", l2="fixed b"))
    draft = await pick(bot, second, options=f"--with {first.number} --draft")
    files = {"a.py": repo.read(RELEASE, "a.py"), "b.py": repo.read("main", "b.py")}
    draft.push(files, "Resolve", by="maintainer")
    draft.set_draft(False, by="maintainer")
    draft.merge(method)
    assert first.merge_commit_sha in repo.git("log", RELEASE)
    assert await check(repo, first.merge_commit_sha) == "clean"
    assert line(repo, (await pick(bot, first)).head, 2) == "fixed"
    assert first.number not in dict(await credited(repo))


async def test_a_pick_that_the_branch_undid_is_picked_again(bot, repo):
    source = fix(repo)
    (await pick(bot, source)).merge()
    undo(repo, RELEASE)
    assert line(repo, (await pick(bot, source)).head, 2) == "fixed"


@pytest.mark.parametrize("rest", ["missing", "conflicting"])
@pytest.mark.parametrize("in_b", ["fixed", "fixed b"])
async def test_a_change_that_is_only_partly_there_says_which_part(bot, repo, rest, in_b):
    source = land(repo, TITLE, edit(repo, l2="fixed") | edit(repo, path="b.py", l2=in_b))
    if rest == "conflicting":
        repo.commit(RELEASE, edit(repo, RELEASE, "b.py", l2="pinned"), "Pin")
    message = f"{TITLE}\n\n(cherry picked from commit {source.merge_commit_sha})"
    repo.commit(RELEASE, edit(repo, RELEASE, l2="fixed"), message)
    reply = await bot.ask(source, PICK)
    assert "Already there" not in reply
    assert await check(repo, source.merge_commit_sha) != "present"
    assert "a part of this change" in reply
    assert "`b.py`" in reply
    if rest == "missing":
        assert line(repo, picks_of(repo)[0].head, 2, "b.py") == in_b


@pytest.mark.slow
@pytest.mark.parametrize("merges", ["into the trunk", "ours", "by way of the newer release"])
@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_merging_the_release_into_the_trunk_changes_no_answer(bot, repo, merges, method):
    repo.branch(NEWER, RELEASE)
    source = fix(repo)
    (await pick(bot, source)).merge(method)
    before = (await audit(repo))["commits"]
    if merges == "by way of the newer release":
        merge_branch(repo, RELEASE, NEWER)
        merge_branch(repo, NEWER, "main")
    else:
        merge_branch(repo, RELEASE, "main", ours=merges == "ours")
    tracker = open_tracker(repo)
    await bot.settle()
    assert (await audit(repo))["commits"] == before
    assert [len(each["sources"]) for each in before] == [1]
    assert await credited(repo) == [(source.number, "author")]
    assert await credited(repo, "v0.9.0..main") == [(source.number, "author")]
    assert states(tracker) == [("merged", ref(source))]

    undo(repo)
    found = (await audit(repo))["findings"]
    assert [each["kind"] for each in found if each["branch"] == RELEASE] == ["reverted"]


async def test_a_merge_of_the_trunk_into_the_release_brings_its_changes(bot, repo):
    repo.commit(RELEASE, {"version": "1\n"}, "Set the version")
    source = fix(repo)
    merge_branch(repo, "main", RELEASE)
    assert (await bot.ask(source, PICK)).startswith("**Already there")
    assert await credited(repo) == [(source.number, "author")]
    undo(repo)
    assert len((await audit(repo))["advice"]) == 1


async def test_a_merge_that_drops_the_trunks_changes_does_not_bring_them(bot, repo):
    source = fix(repo)
    merge_branch(repo, "main", RELEASE, ours=True)
    assert await check(repo, source.merge_commit_sha) == "clean"
    assert line(repo, (await pick(bot, source)).head, 2) == "fixed"


@pytest.mark.parametrize("names", ["origin line", "number"])
async def test_a_pick_from_the_release_to_the_trunk_credits_the_releases_pull(repo, names):
    original = land(repo, TITLE, edit(repo, RELEASE, l2="fixed"), base=RELEASE, by="finder")
    repo.gh.clock_skew += 60
    message = f"{TITLE} (#{original.number})"
    if names == "origin line":
        message += f"\n\n(cherry picked from commit {original.merge_commit_sha})"
    land(repo, "Forward-port", None, commits=[(message, edit(repo, l2="fixed"))], by="porter")
    assert await credited(repo) == [(original.number, "finder")]
    assert await credited(repo, "v0.9.0..main") == [(original.number, "finder")]


async def test_merge_commits_are_not_counted_as_untraced(bot, repo):
    for number in (2, 10, 20):
        source = land(repo, f"Fix {number}", edit(repo, **{f"l{number}": "fixed"}), method="merge")
        (await pick(bot, source)).merge("merge")
    land(repo, "Set the version", {"version": "1\n"}, base=RELEASE, method="merge")
    counts = "Of its 4 commits since the cut, 3 can be traced"
    assert counts in (await cli("audit", RELEASE, "-C", str(repo.path))).stdout
    assert counts in await bot.ask(open_tracker(repo), "@bot audit")


async def test_a_pick_of_a_twin_in_another_place_is_not_the_change(bot, repo):
    title, checked = "Add a missing check", edit(repo, l2="line 2\ncheck(x)")
    repo.commit("main", checked, title)
    repo.commit(RELEASE, checked, title)
    twin = repo.open_pull(title, files=edit(repo, l21="line 20\ncheck(x)"))
    twin.merge(message=title)
    repo.commit(RELEASE, edit(repo, RELEASE, l21="drift"), "Drift")
    assert "it conflicts" in await bot.ask(twin, PICK)
