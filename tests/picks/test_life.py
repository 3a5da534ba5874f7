"""A request from its making to its end."""

import pytest

from tests.support import FIDELITY, NONE, PICK, configure, merged, offered, picks_of

LABEL = "cherry-pick: release/1.0"


def own_branches(repo):
    return [name for name in repo.branches if name.startswith("pickwick/")]


async def picked(bot, repo, **options):
    pull = merged(repo, **options)
    await bot.ask(pull, PICK)
    return pull, picks_of(repo)[-1]


@pytest.mark.both_ways
async def test_a_request_waits_for_the_merge_across_a_restart(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    assert "Waiting for the merge" in await bot.ask(pull, PICK)
    await bot.restart()
    pull.merge()
    await bot.settle()
    (pick,), (reply,) = picks_of(repo), pull.bot_comments
    assert pick.html_url in reply.body


@pytest.mark.parametrize(("end", "said"), [("close", "request is dropped"), ("merge", "conflicts")])
async def test_late_news_that_needs_a_person_is_a_new_comment(bot, repo, end, said):
    pull = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    for login in ("maintainer", "author"):
        await bot.ask(pull, PICK, by=login)
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    getattr(pull, end)()
    await bot.settle()
    first, second, news = pull.bot_comments
    assert "Waiting" not in first.body + second.body
    assert said in news.body
    assert "@maintainer and @author" in news.body


async def test_a_wrong_branch_is_told_before_the_merge(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    assert "no branch `release/9.0`" in await bot.ask(pull, PICK.replace("1.0", "9.0"))
    assert "nothing to cancel" in await bot.ask(pull, "@bot cancel")


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.both_ways
async def test_a_label_is_its_labellers_request(bot, repo, by_command):
    repo.add_label(LABEL)
    pull = merged(repo)
    if by_command:
        pull.comment(f"@bot label {LABEL}")
    else:
        pull.label(LABEL)
    await bot.settle()
    (pick,) = picks_of(repo)
    assert (pick.assignees, pick.labels) == (["maintainer"], [NONE])
    assert "Category" not in pick.body


async def test_a_labeller_without_the_role_is_refused(bot, repo):
    configure(repo, "picks: {role: write, request_label: 'backport-to-{branch}'}")
    repo.grant("triager", "triage")
    pull = merged(repo)
    pull.label(LABEL, by="maintainer")
    pull.label("backport-to-release/1.0", by="triager")
    await bot.settle()
    assert picks_of(repo) == []
    assert "needs write access" in pull.bot_comments[0].body


@pytest.mark.both_ways
async def test_taking_the_label_off_withdraws_a_waiting_request(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE, LABEL])
    await bot.settle()
    assert "Waiting" in pull.bot_comments[0].body
    pull.unlabel(LABEL)
    await bot.settle()
    pull.merge()
    await bot.settle()
    assert picks_of(repo) == []


@pytest.mark.both_ways
async def test_cancel_withdraws_only_what_it_names_and_only_for_those_who_may(bot, repo):
    repo.branch("release/1.1")
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(pull, "@bot cherry-pick --onto release/1.0 release/1.1 -c docs", by="author")
    assert "was not cancelled" in await bot.ask(pull, "@bot cancel", by="stranger")
    assert "Cancelled" in await bot.ask(pull, "@bot cancel --onto release/1.0", by="author")
    pull.merge()
    await bot.settle()
    assert [pick.base for pick in picks_of(repo)] == ["release/1.1"]


@pytest.mark.parametrize("on_the_pick", [False, True])
@pytest.mark.both_ways
async def test_cancel_closes_the_pull_and_deletes_its_branch(bot, repo, on_the_pick):
    pull, pick = await picked(bot, repo)
    assert "was not cancelled" in await bot.ask(pull, "@bot cancel", by="author")
    assert "is closed" in await bot.ask(pick if on_the_pick else pull, "@bot cancel")
    assert (pick.state, own_branches(repo)) == ("closed", [])
    assert not any("without merging" in comment.body for comment in pull.bot_comments)


@pytest.mark.slow
async def test_a_branch_that_someone_pushed_to_is_never_touched(bot, repo):
    pull, pick = await picked(bot, repo)
    pick.push({"extra.py": "1\n"}, by="maintainer")
    theirs = pick.head_sha
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    assert pick.html_url in await bot.ask(pull, PICK)
    assert "stays open" in await bot.ask(pull, "@bot cancel")
    assert pick.state == "open"
    pick.close()
    repo.commit("release/1.0", {"app.py": "x = 1\n"}, "Unpin x")
    await bot.ask(pull, PICK)
    assert repo.tip(pick.head) == theirs
    assert [each.head for each in repo.open_pulls] == [f"pickwick/{pull.number}.2/release/1.0"]


@pytest.mark.parametrize("wipe", [False, True])
async def test_a_repeat_links_the_open_pull(bot, repo, wipe):
    pull, pick = await picked(bot, repo)
    await bot.restart(wipe=wipe)
    bot.clock.skip(5)
    repo.grant("second", "write")
    reply = await bot.ask(pull, PICK, by="second")
    assert reply == f"**Already open for `release/1.0`:** {pick.html_url}"
    assert (picks_of(repo), pick.assignees) == ([pick], ["maintainer"])


@pytest.mark.parametrize("wipe", [False, True])
@pytest.mark.both_ways
async def test_a_closed_pick_tells_its_requester_and_can_be_asked_again(bot, repo, wipe):
    pull, pick = await picked(bot, repo)
    await bot.restart(wipe=wipe)
    pick.close(by="manager")
    await bot.settle()
    notice = pull.bot_comments[-1].body
    assert "closed without merging" in notice
    assert "@maintainer" in notice
    assert own_branches(repo) == []
    tip = repo.commit("release/1.0", {"version": "1\n"}, "Bump")
    await bot.ask(pull, offered(notice)[0])
    (fresh,) = repo.open_pulls
    assert repo.git("rev-parse", fresh.head_sha + "^").strip() == tip


async def test_a_merged_picks_branch_is_deleted(bot, repo):
    pull, pick = await picked(bot, repo)
    pick.push({"extra.py": "1\n"}, by="maintainer")
    pick.merge()
    await bot.settle()
    assert (own_branches(repo), len(pull.bot_comments)) == ([], 1)


@pytest.mark.slow
@pytest.mark.both_ways
async def test_a_pull_that_has_come_to_conflict_is_picked_afresh(bot, repo):
    pull, stale = await picked(bot, repo, files={"app.py": "x = 2\n", "new.py": "1\n"})
    later = merged(repo, "Later", {"other.py": "1\n"})
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    reply = await bot.ask(pull, PICK)
    assert "it conflicts" in reply
    assert f"{stale.html_url}, is still open" in reply
    assert stale.state == "open"
    await bot.ask(pull, f"{PICK} --draft --with {later.number}")
    (draft,) = repo.open_pulls
    assert (stale.state, draft.draft) == ("closed", True)
    assert not any("without merging" in comment.body for comment in pull.bot_comments)


@pytest.mark.both_ways
async def test_the_options_in_config(bot, gh, repo):
    configure(
        repo,
        "picks:\n  auto_merge: squash\n  reviewers: [reviewer]\n  sign_off: true\n"
        "  copy_labels: ['*']\n",
    )
    repo.grant("reviewer", "write")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]
    pull = merged(repo, labels=[NONE, "bug"])
    pull.label("CLA Signed", by="cla[bot]")
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert (pick.labels, pick.requested_reviewers) == ([NONE, "bug"], ["reviewer"])
    assert pick.auto_merge
    signer = repo.git("log", "-1", "--format=%(trailers:key=Signed-off-by)", pick.head_sha)
    assert signer.startswith(f"Signed-off-by: {bot.github.bot_login} <")


async def test_an_option_that_github_refuses_is_noted(bot, repo):
    configure(repo, "picks: {auto_merge: squash, reviewers: [nobody-here]}")
    reply = await bot.ask(merged(repo), PICK)
    assert reply.startswith("**Picked onto")
    assert "could not turn on auto-merge" in reply
    assert "could not ask for reviews" in reply


async def test_verified_commits_pass_a_rule_that_asks_for_signatures(bot, repo):
    configure(repo, "picks: {verified: true}")
    repo.protect("**", "required_signatures")
    _, pick = await picked(bot, repo, commits=[{"a.py": "1\n"}, {"b.py": "1\n"}], method="rebase")
    log = repo.git(
        "log",
        "--format=%an|%(trailers:key=Co-authored-by,valueonly,separator=)",
        f"release/1.0..{pick.head}",
    )
    assert [row.split(" <")[0] for row in log.splitlines()] == [
        f"{bot.github.bot_login}|author"
    ] * 2
    assert repo.git("diff", "--name-only", "release/1.0", pick.head).split() == ["a.py", "b.py"]
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert "refs/pickwick" not in repo.git("for-each-ref")


async def test_a_waiting_request_is_held_to_the_config_at_its_merge(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(pull, PICK)
    configure(repo, "picks: {branches: [release/2.*]}")
    await bot.settle()
    pull.merge()
    await bot.settle()
    assert "no longer matches `picks.branches`" in pull.bot_comments[-1].body
    assert picks_of(repo) == []


async def test_a_cancelled_pull_that_stays_open_does_not_merge_by_itself(bot, repo):
    configure(repo, "picks: {auto_merge: squash}")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]
    pull, pick = await picked(bot, repo)
    repo.commit("release/1.0", {"version": "1\n"}, "Bump")
    pick.update_branch()
    await bot.settle()
    assert pick.auto_merge
    await bot.ask(pull, "@bot cancel")
    assert (pick.state, bool(pick.auto_merge)) == ("open", False)
