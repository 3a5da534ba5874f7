"""What is picked, however the PR landed, and what is said when nothing can be."""

import subprocess

import pytest

from tests.support import NONE, PICK, merged, offered, open_tracker, picks_of

THREE = [{"a.py": "1\n"}, {"b.py": "1\n"}, {"a.py": "2\n", "c.py": "1\n"}]


def changed(repo, pick):
    return repo.git("diff", "--name-only", "release/1.0", pick.head_sha).split()


@pytest.mark.parametrize("method", ["squash", "rebase", "merge", "queue", "merged main"])
async def test_exactly_the_pulls_change(bot, repo, method):
    pull = repo.open_pull("Three commits", commits=THREE, labels=[NONE])
    merged(repo, "Before", {"before.py": "1\n"})
    if method == "queue":
        pull.enqueue()
    if method == "merged main":
        pull.update_branch()
    pull.merge(method if method in ("rebase", "merge") else "squash")
    merged(repo, "After", {"after.py": "1\n"})
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert changed(repo, pick) == ["a.py", "b.py", "c.py"]
    assert repo.read(pick.head, "a.py") == "2\n"
    assert pick.body.count("Co-authored-by: ") == pick.body.count("Co-authored-by: author <") == 1
    assert repo.check(pick.head_sha, "Cherry-pick fidelity").conclusion == "success"


@pytest.mark.parametrize(
    "trailer", ["Pull Request resolved: {url}", "Pull-Request: {url}", "Closes #{number}", ""]
)
async def test_closed_by_a_pushed_commit(bot, repo, trailer):
    pull = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    repo.commit("main", {"z.py": "1\n"}, f"Other\n\nPull Request resolved: {pull.html_url}0")
    message = "Fix\n\n" + trailer.format(url=pull.html_url, number=pull.number)
    landed = repo.commit("main", {"app.py": "x = 2\n"}, message)
    if pull.state == "open":
        pull.close(commit_id=None if trailer else landed)
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert changed(repo, pick) == ["app.py"]
    assert landed in pick.body


@pytest.mark.both_ways
async def test_a_stacked_pull_waits_for_the_trunk(bot, repo):
    repo.branch("gh/author/3/base")
    pull = merged(repo, base="gh/author/3/base")
    assert "Waiting for it to reach `main`" in await bot.ask(pull, PICK)
    other = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    landed = other.merge(message=f"Fix (#{other.number})\n\nghstack PR number: {pull.html_url}")
    await bot.settle()
    assert len(picks_of(repo)) == 1
    (reply,) = pull.bot_comments
    assert f"landed as {landed}, through #{other.number}" in reply.body


async def test_a_rivals_commit_is_shown_not_picked(bot, repo):
    pull = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    rival = repo.commit("main", {"app.py": "x = 3\n"}, f"A better fix\n\nCloses #{pull.number}")
    reply = await bot.ask(pull, PICK)
    assert picks_of(repo) == []
    assert offered(reply) == [f"{PICK} --commit {rival[:12]}".replace("@bot", "@pickwick")]
    await bot.ask(pull, *offered(reply))
    assert repo.read(picks_of(repo)[0].head, "app.py") == "x = 3\n"


async def test_what_never_landed_is_refused(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    pull.close()
    assert "is not on the trunk" in await bot.ask(pull, PICK)
    assert "I pick only what has landed" in await bot.ask(pull, f"{PICK} --commit {pull.head_sha}")
    landed = merged(repo)
    assert "has not landed" in await bot.ask(landed, f"{PICK} --with {pull.number}")
    assert "not a PR here" in await bot.ask(landed, f"{PICK} --with 999")
    assert picks_of(repo) == []


async def test_a_revert_is_named_until_it_lands_again(bot, repo):
    pull = merged(repo)
    revert = pull.revert()
    undone = revert.merge()
    reply = await bot.ask(pull, PICK)
    assert "it was reverted" in reply
    assert undone[:10] in reply
    again = revert.revert().merge()
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert again in pick.body


@pytest.mark.parametrize("how", ["before the cut", "by the bot", "by hand"])
async def test_already_there(bot, repo, how):
    pull = merged(repo)
    if how == "before the cut":
        repo.branch("release/1.0", "main")
    elif how == "by hand":
        repo.commit("release/1.0", {"app.py": "x = 2\n"}, "The same fix")
    else:
        await bot.ask(pull, PICK)
        picks_of(repo)[0].merge("squash", message="No origin line")
    repo.commit("release/1.0", {"app.py": "x = 2\ny = 1\n"}, "Build on it")
    assert (await bot.ask(pull, PICK)).startswith("**Already there")
    assert repo.open_pulls == []


async def test_a_conflict_pushes_nothing_and_its_steps_work(bot, gh, repo, tmp_path):
    pin = repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    pull = merged(repo)
    reply = await bot.ask(pull, PICK)
    assert not [call for call in gh.calls if "receive-pack" in call.path]
    for said in ("@maintainer", "- `app.py`", f"conflicts with {pin[:10]} (Pin x)"):
        assert said in reply
    steps = reply.partition("Start the pick:\n\n```sh\n")[2].partition("```")[0]
    steps = steps.replace(repo.clone_url, str(repo.path))
    script = f"git init -q .; git config user.name a; git config user.email a@b\n{steps}"
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)  # noqa: ASYNC221
    assert "CONFLICT (content): Merge conflict in app.py" in done.stdout


@pytest.mark.both_ways
async def test_prerequisites_are_tested_and_picked_together(bot, repo):
    tracker = open_tracker(repo)
    first = merged(repo, "Add y", {"app.py": "x = 1\ny = 1\n"})
    merged(repo, "Unrelated", {"other.py": "1\n"})
    second = merged(repo, "Add z", {"app.py": "x = 1\ny = 2\nz = 1\n"}, by="second-author")
    fix = merged(repo, "Fix z", {"app.py": "x = 1\ny = 2\nz = 2\n"})
    reply = await bot.ask(fix, PICK)
    assert f"applies cleanly after #{first.number} and #{second.number}" in reply
    assert f"- #{second.number} Add z (1 file, +2 −1)" in reply
    (line,) = offered(reply)
    assert line.endswith(f"--with {first.number} {second.number}")

    await bot.ask(fix, f"{PICK} --with #{second.number}, {first.html_url}")
    (pick,) = picks_of(repo)
    log = repo.git("log", "--reverse", "--format=%an %s", f"release/1.0..{pick.head}")
    assert [row.split(" (#")[0] for row in log.splitlines()] == [
        "author Add y",
        "second-author Add z",
        "author Fix z",
    ]
    (entry,) = [c.body for c in tracker.bot_comments if c.body.startswith("Link to")]
    assert f"* {first.html_url}\n* {second.html_url}\n* {fix.html_url}\n" in entry
    assert pick.html_url in await bot.ask(first, PICK)
    assert picks_of(repo) == [pick]


@pytest.mark.both_ways
async def test_a_prerequisite_whose_pick_is_open(bot, repo):
    first = merged(repo, "Add y", {"app.py": "x = 1\ny = 1\n"})
    fix = merged(repo, "Fix y", {"app.py": "x = 1\ny = 2\n"})
    await bot.ask(first, PICK)
    (earlier,) = picks_of(repo)
    assert f"lines that come with #{earlier.number}" in await bot.ask(fix, PICK)
    earlier.merge()
    await bot.settle()
    assert repo.read(picks_of(repo)[1].head, "app.py") == "x = 1\ny = 2\n"


async def test_a_number_in_a_subject_is_only_a_claim(bot, repo):
    other = merged(repo, "Unrelated", {"other.py": "1\n"})
    direct = repo.commit("main", {"app.py": "x = 1\ny = 1\n"}, f"Add y (#{other.number})")
    fix = merged(repo, "Fix y", {"app.py": "x = 1\ny = 2\n"})
    (line,) = offered(await bot.ask(fix, PICK))
    assert line.endswith(f"--with {direct[:12]}")
    await bot.ask(fix, line)
    assert changed(repo, picks_of(repo)[0]) == ["app.py"]


@pytest.mark.parametrize("is_merged", [False, True])
async def test_a_dry_run_changes_nothing(bot, gh, repo, is_merged):
    repo.branch("release/1.1")
    repo.commit("release/1.1", {"app.py": "x = 0\n"}, "Pin x")
    pull = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE])
    if is_merged:
        pull.merge()
    reply = await bot.ask(pull, "@bot cherry-pick --onto release/1.0 release/1.1 --dry-run --draft")
    assert "applies cleanly onto `release/1.0`" in reply
    assert "Not picked onto `release/1.1`: it conflicts" in reply
    if not is_merged:
        pull.merge()
    await bot.settle()
    assert not [call for call in gh.calls if "receive-pack" in call.path]
