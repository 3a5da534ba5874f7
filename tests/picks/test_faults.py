"""Lost replies, crashes, refusals and limits: one of each thing, and always an answer."""

import pytest

from tests.support import NONE, PICK, merged, offered, open_tracker, picks_of

WRITES = {
    "push": ("POST", "git-receive-pack$", {}),
    "pull": ("POST", "/pulls$", {}),
    "entry": ("POST", "/comments$", {"containing": "Link to landed"}),
    "reply": ("POST", "/comments$", {"containing": "Picked onto"}),
    "labels": ("PATCH", r"/issues/\d+$", {}),
}


def assert_one_of_each(repo, pull, tracker):
    (pick,) = picks_of(repo)
    assert (pick.state, pick.labels, pick.assignees) == ("open", [NONE], ["maintainer"])
    assert [name for name in repo.branches if name.startswith("pickwick/")] == [pick.head]
    assert sum(c.body.startswith("Link to landed") for c in tracker.bot_comments) == 1
    (reply,) = pull.bot_comments
    assert reply.body.startswith(f"**Picked onto `release/1.0`:** {pick.html_url}")


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("when", ["before", "after", "late"])
async def test_a_write_whose_reply_is_lost(bot, gh, repo, write, when):
    tracker, pull = open_tracker(repo), merged(repo)
    method, path, match = WRITES[write]
    fault = gh.fail(method, path, 502, when=when, delay=9 * (when == "late"), **match)
    await bot.ask(pull, PICK)
    assert fault.hits == 1
    assert_one_of_each(repo, pull, tracker)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_crash_at_a_write(bot, gh, repo, write, when):
    tracker, pull = open_tracker(repo), merged(repo)
    method, path, match = WRITES[write]
    hold = gh.hold(method, path, when=when, **match)
    pull.comment(PICK)
    await hold.reached()
    await bot.stop()
    # The next try then makes another commit than the one that was on its way.
    with gh.silent():
        repo.commit("release/1.0", {"version": "1\n"}, "Bump")
    await bot.start()
    hold.release()
    await bot.settle()
    assert_one_of_each(repo, pull, tracker)


async def test_a_duplicate_comment_is_removed(bot, gh, repo):
    pull = merged(repo)
    gh.fail("POST", "/comments$", when="after")
    pull.comment("@bot help")
    await bot.settle(0)
    with gh.silent():
        pull.comment(pull.bot_comments[0].body, by=gh.bot_login)
    await bot.settle()
    assert len(pull.bot_comments) == 1


async def test_five_deliveries_and_two_askers(bot, gh, repo):
    tracker, pull = open_tracker(repo), merged(repo)
    repo.grant("second", "write")
    gh.webhooks.concurrency, gh.webhooks.copies = 5, lambda _: 5
    pull.comment(PICK)
    pull.comment(PICK, by="second")
    await bot.settle()
    (pick,) = picks_of(repo)
    assert sum(c.body.startswith("Link to landed") for c in tracker.bot_comments) == 1
    assert [pick.html_url in comment.body for comment in pull.bot_comments] == [True, True]


async def test_a_cancel_while_the_pull_is_in_doubt(bot, gh, repo):
    pull = merged(repo)
    fault = gh.fail("POST", "/pulls$", when="late", delay=9)
    pull.comment(PICK)
    await gh.until(lambda: fault.hits)
    pull.comment("@bot cancel")
    await bot.settle()
    assert repo.open_pulls == []
    assert not [name for name in repo.branches if name.startswith("pickwick/")]


@pytest.mark.slow
async def test_a_slow_pick_delays_no_label_and_says_that_it_is_at_work(bot, gh, repo):
    pulls = [merged(repo, files={f"{n}.py": "1\n"}) for n in range(12)]
    other = repo.open_pull("Fix", draft=True)
    await bot.settle()
    hold = gh.hold("POST", "git-upload-pack$", times=None)
    for pull in pulls:
        pull.comment(PICK)
    await hold.reached()
    other.comment(f"@bot label {NONE}")
    await gh.until(lambda: other.labels)
    bot.clock.skip(20)
    other.comment(f"@bot unlabel {NONE}")
    await gh.until(lambda: pulls[0].bot_comments)
    assert "Picking onto" in pulls[0].bot_comments[0].body
    hold.clear()
    hold.release()
    await bot.settle(300)
    assert [["**Picked onto" in c.body for c in pull.bot_comments] for pull in pulls] == [
        [True]
    ] * 12


@pytest.mark.parametrize(
    ("cause", "said"), [("workflows", "`workflows` permission"), ("ruleset", "A repository admin")]
)
async def test_a_refused_push_is_no_conflict(bot, gh, repo, cause, said):
    if cause == "workflows":
        del gh.permissions["workflows"]
    else:
        repo.protect("pickwick/**")
    repo.commit("release/1.0", {".github/workflows/old.yml": "on: push\n"}, "Release workflow")
    reply = await bot.ask(merged(repo, files={".github/workflows/ci.yml": "on: push\n"}), PICK)
    assert said in reply
    assert "conflict" not in reply
    assert [kind for kind, _ in await bot.failed_jobs()] == ["pick.run"]
    assert offered(reply) == [PICK.replace("@bot", "@pickwick")]


async def test_push_protection_is_named(bot, repo):
    repo.push_protection = True
    reply = await bot.ask(merged(repo, files={"key.txt": "ghp_" + "a" * 36}), PICK)
    assert reply.startswith("**Not picked onto `release/1.0`: GitHub's push protection found a")
    assert "ruleset" not in reply
    assert "is fine" not in reply
    assert [kind for kind, _ in await bot.failed_jobs()] == ["pick.run"]


async def test_a_missing_permission_is_named_and_a_repeat_works_once_it_is_given(bot, gh, repo):
    pull = merged(repo)
    needs = {"X-Accepted-GitHub-Permissions": "pull_requests=write"}
    fault = gh.fail(
        "POST",
        "/pulls$",
        403,
        times=None,
        headers=needs,
        body={"message": "Resource not accessible by integration"},
    )
    assert "pull_requests=write" in await bot.ask(pull, PICK)
    assert len(await bot.failed_jobs()) == 1
    fault.clear()
    assert "**Picked onto" in await bot.ask(pull, PICK)
    assert len(picks_of(repo)) == 1


async def test_an_outage_is_told_and_ends_in_a_comment_without_the_token(bot, gh, repo, caplog):
    pull = merged(repo)
    await bot.settle()
    tokens = list(gh.tokens)
    gh.fail("POST", "git-upload-pack$", 500, times=None, body=f"fatal: bad token {tokens[0]}")
    assert "I am still trying" in await bot.ask(pull, PICK)
    await bot.settle(24 * 3600)
    assert "could not be done**, @maintainer" in pull.bot_comments[-1].body
    assert len(await bot.failed_jobs()) == 1
    files = b"".join(path.read_bytes() for path in bot.data_dir.rglob("*") if path.is_file())
    everything = files.decode(errors="replace") + caplog.text + str([c.body for c in pull.comments])
    assert not [token for token in gh.tokens if token in everything]


@pytest.mark.parametrize("fate", ["lock", "delete"])
async def test_the_pick_stands_without_its_tracker(bot, gh, repo, fate):
    tracker, pull = open_tracker(repo), merged(repo)
    await bot.settle()
    hold = gh.hold("POST", "/pulls$")
    pull.comment(PICK)
    await hold.reached()
    getattr(tracker, fate)()
    hold.release()
    await bot.settle()
    assert "could not add it to the tracker" in pull.bot_comments[0].body
    assert len(picks_of(repo)) == 1
    assert await bot.jobs(state="queued") == []


async def test_a_rename_under_way(bot, gh, repo):
    tracker, pull = open_tracker(repo), merged(repo)
    gh.webhooks.hold()
    pull.comment(PICK)
    repo.rename("gadgets")
    gh.webhooks.release()
    await bot.settle()
    assert_one_of_each(repo, pull, tracker)


async def test_an_archived_repository_is_not_tried_for_ever(bot, gh, repo):
    pull = merged(repo)
    await bot.settle()
    pull.comment(PICK)
    repo.archive()
    await bot.settle()
    assert await bot.jobs(state="queued") == []
    assert all("archived" in error for _, error in await bot.failed_jobs())
    assert "pick.run" in dict(await bot.failed_jobs())


async def test_a_blip_in_a_fetch_does_not_restart_the_pick(bot, gh, repo):
    faults = [gh.fail("POST", "git-upload-pack$", status) for status in (502, 503)]
    await bot.ask(merged(repo), PICK)
    assert [fault.hits for fault in faults] == [1, 1]
    assert {job.failures for job in await bot.jobs(kind="pick.run")} == {0}
    assert len(picks_of(repo)) == 1


@pytest.mark.parametrize("status", [None, 400])
async def test_git_push_stands_in_only_if_the_one_request_fails(bot, gh, repo, status):
    if status:
        gh.fail("POST", "git-receive-pack$", status)
    await bot.ask(merged(repo), PICK)
    listed = [call for call in gh.calls if call.query.get("service") == "git-receive-pack"]
    assert (len(listed), len(picks_of(repo))) == (bool(status), 1)
    assert {job.failures for job in await bot.jobs(kind="pick.run")} == {0}


@pytest.mark.parametrize(("end", "fate"), [("head", "close"), ("base", "merge")])
async def test_a_branch_that_another_open_pull_needs_stays(bot, repo, end, fate):
    await bot.ask(merged(repo), PICK)
    (pick,) = picks_of(repo)
    repo.branch("downstream", "release/1.0")
    theirs = repo.open_pull("More", **{"base": "downstream", end: pick.head})
    await bot.settle()
    getattr(pick, fate)()
    await bot.settle()
    assert (repo.tip(pick.head), theirs.state) == (pick.head_sha, "open")


async def test_a_branch_that_a_lost_database_left_stays_if_a_pull_needs_it(bot, gh, repo):
    source = merged(repo)
    branch = f"pickwick/{source.number}/release/1.0"
    gh.fail("POST", "/pulls$", status=403)
    await bot.ask(source, PICK)
    tip, theirs = repo.tip(branch), repo.open_pull("More", base=branch)
    repo.commit("release/1.0", {"other.txt": "1\n"})
    await bot.restart(wipe=True)
    await bot.ask(source, PICK)
    assert (repo.tip(branch), theirs.state) == (tip, "open")
    assert [pull.head for pull in picks_of(repo)] == [f"pickwick/{source.number}.2/release/1.0"]
