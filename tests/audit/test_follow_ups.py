"""Follow-ups in a pick's reply, on the board, in notices and in the audit; and candidates."""

import json

import pytest

from bot.history.causes import causes
from tests.cases.acts import METHODS, RELEASE, audit, cli, edit, land, pick, said
from tests.support import CONFIG, PICK, configure, offered, open_tracker, picks_of, visible

SHA = "0a1b2c3d4e5f"
HEADING = "Follow-ups that are missing from the branch"


@pytest.fixture
def repo(gh, repo):
    lines = "".join(f"line {n}\n" for n in range(1, 41))
    with gh.silent():
        repo.commit("main", {"a.py": lines, "b.py": lines, "old/c.py": lines}, "Add the files")
        repo.branch(RELEASE, "main")
    return repo


def board(tracker):
    return next(visible(c.body) for c in tracker.bot_comments if "### Board for" in c.body)


def notices(thread):
    return [c.body for c in thread.bot_comments if f"to changes on `{RELEASE}`.**" in c.body]


async def listed(repo):
    result = await cli("candidates", RELEASE, "-C", str(repo.path), "--json")
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("text", "blamed", "followed"),
    [
        ("Fix a regression from #8 (#9)", {8}, set()),
        (f'Check the size\n\nFixes: {SHA} ("Add a cache")', {("commit", SHA[:7])}, set()),
        ("Check the size\n\nIt was broken\nby GH-8 and acme/widgets#7.", {7, 8}, set()),
        ("Check the size\n\nhttps://github.com/acme/widgets/pull/8 broke it", {8}, set()),
        (
            "Wire it up\n\nForward fix for D123456 (Add a cache, #8)",
            {8, ("revision", "D123456")},
            set(),
        ),
        ("Tidy up\n\nA follow-up to PR #8.", set(), {8}),
        ("Check the size\n\nFollowup for #8, which has a bug.", {8}, set()),
        ("Fix the size\n\n#8 added a cache.", {8}, set()),
        ("Use the cache\n\n#8 added one. It was introduced in #8.", set(), set()),
        ("Fix the size\n\nSee #8. Same as #7. Depends on #6.", set(), set()),
        ("Fix the size\n\nFixes #5 (the other case was fixed by #8)", {5}, set()),
        ("Fix a regression from other/project#8", set(), set()),
        ("Fix the size\n\n<!-- For example: regression from #8 -->", set(), set()),
        (
            "Bump it\n\n" + "Log.\n" * 900 + f"Caused by #8\nFixes: {SHA}",
            {("commit", SHA[:7])},
            set(),
        ),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_what_a_message_blames(text, blamed, followed):
    found = causes(text, "acme/widgets")
    assert (found.blamed, found.followed) == (blamed, followed)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
async def test_a_picks_follow_ups_are_named_everywhere_and_announced_once(bot, gh, repo, method):
    tracker = open_tracker(repo)
    source = land(repo, "Add a cache", edit(repo, l2="cache", l12="evict"), method=method)
    n = source.number
    first = land(repo, f"Fix a regression from #{n}", edit(repo, l30="guard"), method=method)
    land(repo, f"Use the cache of #{n}", edit(repo, path="b.py", l2="use"))
    undone = land(repo, f"Fix the bug in #{n}", edit(repo, path="b.py", l9="oops"))
    undone.revert().merge("squash")

    reply = await bot.ask(source, PICK)
    assert "`main` has 1 follow-up to this change" in reply
    assert f"(#{first.number}). It names #{n} as a cause. It applies cleanly." in reply
    assert f"To pick #{first.number}, comment there" in reply
    assert offered(reply)[-1].endswith(PICK.removeprefix("@bot"))
    assert offered(board(tracker))[0].endswith(f" cherry-pick #{first.number} -c critical")
    assert notices(tracker) == []

    # Only its description tells, and the pick is still open.
    body = f"This was broken by #{n}."
    second = land(repo, "Check the size", edit(repo, l35="size"), body=body, method=method)
    await bot.settle()
    (notice,) = notices(tracker)
    assert "@maintainer, this is about your pick" in notice
    assert f"(#{second.number})" in notice
    assert f"#{first.number}" not in notice

    picks_of(repo)[0].merge()
    await bot.settle()
    third = land(repo, "Stop evicting", edit(repo, l12="line 12"), method=method)
    await bot.settle()
    assert f"(#{third.number}). It undoes a part of #{n}." in notices(tracker)[1]
    numbers = [first.number, second.number, third.number]
    assert f"cherry-pick {' '.join(f'#{each}' for each in numbers)} -c" in board(tracker)
    report = await bot.ask(tracker, "@bot audit")
    assert "3 findings to fix" in report
    assert all(f"(#{each})" in report.partition(HEADING)[2] for each in numbers)

    before = len(gh.api_calls)
    repo.commit("main", edit(repo, l20="other"), "Other work\n\nFixes #999")
    await bot.settle()
    assert gh.api_calls[before:] == []

    (await pick(bot, first)).merge()
    await bot.restart(wipe=True)
    await bot.sweep()
    assert len(notices(tracker)) == 2
    assert f"(#{first.number}). It" not in board(tracker)
    assert f"(#{third.number}). It" in board(tracker)
    (found,) = (await audit(repo))["findings"]
    assert (found["kind"], found["reason"], found["applies"]) == ("follow-up", "undoes", True)
    assert found["commit"] == third.merge_commit_sha


@pytest.mark.slow
async def test_a_fix_to_what_came_before_the_cut_and_a_pick_with_no_tracker(bot, repo):
    old = repo.commit("main", edit(repo, l2="early"), "Start early")
    repo.branch(RELEASE, "main")
    source = land(repo, "Add a cache", edit(repo, l12="cache"))
    (await pick(bot, source)).merge()
    repair = repo.commit("main", edit(repo, l2="on time"), f"Start on time\n\nFixes: {old[:12]}")
    tidy = land(repo, f"Follow-up to #{source.number}", edit(repo, l30="tidy"))
    feature = {"new.py": "more\n" * 50}
    land(repo, f"Add more, as a follow-up to #{source.number}", feature)
    await bot.settle()
    (notice,) = notices(source)
    assert "has 1 follow-up" in notice
    assert f"To pick #{tidy.number}, comment there" in notice
    assert [f["commit"] for f in (await audit(repo))["findings"]] == [repair, tidy.merge_commit_sha]

    tracker = open_tracker(repo)
    await bot.settle()
    assert f"Start on time ({repair[:10]}). It names {old[:10]} as a cause." in board(tracker)
    assert notices(tracker) == []
    await bot.ask(tidy, offered(notice)[0])
    assert "Picked onto" in said(tidy)
    assert f"(#{tidy.number}). It" not in board(tracker)


async def test_candidates_are_the_bug_fixes_whose_faulty_lines_the_branch_has(bot, gh, repo):
    tracker = open_tracker(repo)
    repo.add_label("type: Bug")
    with gh.silent():
        by_title = land(repo, "Fix the `size`", edit(repo, l2="sized"))
        by_label = land(repo, "Check it", edit(repo, l6="line 6\nchecked"), labels=["type: Bug"])
        land(repo, "Add a prefix and a fixture", edit(repo, path="b.py", l10="new", l20="new too"))
        land(repo, "Fix the new line", edit(repo, path="b.py", l10="newer"))
        beside = land(repo, "Fix what is beside it", edit(repo, path="b.py", l21="beside"))
        repo.commit("main", {"old/c.py": None, "c.py": repo.read("main", "old/c.py")}, "Move it")
        moved = land(repo, "Stop a leak", edit(repo, path="c.py", l3="closed"), method="merge")
        land(repo, "Fix it wrongly", edit(repo, l15="wrong")).revert().merge("squash")
        land(repo, "Fix it on both", edit(repo, l25="both"))
        repo.commit(RELEASE, edit(repo, RELEASE, l24="both"), "The same, by hand")
        asked = land(repo, "Fix what is asked for", edit(repo, l35="asked"))
    await pick(bot, asked)

    reply = await bot.ask(tracker, "@bot candidates")
    assert f"**4 candidates for `{RELEASE}`**, among 11 later changes on `main`." in reply
    rows = [row for row in reply.splitlines() if row.startswith("- ")]
    assert [row.replace(", and the branch has the lines that it fixes", "") for row in rows] == [
        f"- Fix the `size` (#{by_title.number}). It has `fix` in its title. It applies cleanly.",
        f"- Check it (#{by_label.number}). It has the label `type: Bug`. It applies cleanly.",
        f"- Fix what is beside it (#{beside.number}). It has `fix` in its title. It conflicts.",
        f"- Stop a leak (#{moved.number}). It has `leak` in its title. It applies cleanly.",
    ]
    (line,) = offered(reply)
    assert line.endswith(f" #{by_title.number} #{by_label.number} #{moved.number} -c critical")
    assert len(picks_of(repo)) == 1

    found = await listed(repo)
    assert [(each["number"], each["applies"]) for each in found["candidates"]] == [
        (by_title.number, True),
        (beside.number, False),
        (moved.number, True),
        (asked.number, True),
    ]
    text = (await cli("candidates", RELEASE, "-C", str(repo.path))).stdout
    assert text.splitlines()[-1] == found["comment"]

    await bot.ask(tracker, f"@bot reject #{by_title.number} too risky")
    await bot.restart(wipe=True)
    (line,) = offered(await bot.ask(tracker, "@bot candidates"))
    assert line.endswith(f"cherry-pick #{by_label.number} #{moved.number} -c critical")
    await bot.ask(tracker, line)
    assert len(picks_of(repo)) == 3
    assert "**1 candidate for" in await bot.ask(tracker, "@bot candidates")

    rules = "candidates: {titles: ['check *']}\npicks: {categories: [bug]}"
    repo.commit("main", {CONFIG: rules}, "Configure the bot")
    assert (await listed(repo))["comment"] == f"@bot cherry-pick #{by_label.number} -c bug"
    await bot.ask(tracker, "@bot phase closed")
    land(repo, "Check more", edit(repo, l30="more"))
    assert offered(await bot.ask(tracker, "@bot candidates"))[0].endswith("-c bug --exception")


@pytest.mark.slow
async def test_offered_lines_fit_the_phase_and_the_tracker(bot, repo):
    configure(repo, "releases: {phases: {last: {require_fixes: true}}}")
    tracker, bug = open_tracker(repo), repo.open_issue("Slow")
    repo.branch(f"{RELEASE}-test", RELEASE)
    source = land(repo, "Add a cache", edit(repo, l2="cache"), body=f"Fixes #{bug.number}")
    first, second = (
        land(repo, f"Fix a regression from #{source.number}", {name: "1"}) for name in "xy"
    )
    reply = await bot.ask(source, PICK)
    assert "Picked onto" in await bot.ask(first, offered(reply)[-1])
    await bot.ask(tracker, offered(board(tracker))[0])
    assert [pull.base for pull in picks_of(repo)] == [RELEASE] * 3

    await bot.ask(second, "@bot cancel")
    picks_of(repo)[0].merge()
    tracker.close()
    reply = await bot.ask(tracker, "@bot candidates")
    assert (f"(#{second.number})" in reply, offered(reply)) == (True, [])


@pytest.mark.slow
async def test_a_dismissed_follow_up_leaves_the_board_and_the_candidates(bot, repo):
    tracker = open_tracker(repo)
    source = land(repo, "Add a cache", edit(repo, l2="cache"))
    repair = land(repo, f"Fix a regression from #{source.number}", edit(repo, l30="guard"))
    (await pick(bot, source)).merge()
    shown = f"(#{repair.number}). It"

    await bot.ask(tracker, f"@bot dismiss #{repair.number} It is not built here")
    assert shown not in board(tracker)
    await bot.restart(wipe=True)
    assert shown not in await bot.ask(tracker, "@bot candidates")

    await bot.ask(tracker, f"@bot dismiss #{repair.number} --undo")
    assert shown in board(tracker)
    assert shown in await bot.ask(tracker, "@bot candidates")
