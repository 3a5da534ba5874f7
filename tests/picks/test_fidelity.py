import pytest

from tests.support import FIDELITY, NONE, PICK, configure, merged, offered, picks_of


def run_on(repo, pull):
    return repo.check(pull.head_sha, FIDELITY)


@pytest.mark.both_ways
async def test_a_push_is_judged_and_ends_auto_merge(bot, repo):
    configure(repo, "picks: {auto_merge: squash}")
    repo.allow_auto_merge, repo.required_checks = True, [FIDELITY, "build"]
    await bot.ask(merged(repo), PICK)
    (pick,) = picks_of(repo)
    repo.commit("release/1.0", {"version": "1\n"}, "Bump")
    pick.update_branch()
    await bot.settle()
    assert (run_on(repo, pick).conclusion, bool(pick.auto_merge)) == ("success", True)
    pick.push({"app.py": "x = 3\n"}, by="maintainer")
    repo.report_check(pick.head_sha, "build", conclusion="success")
    await bot.settle()
    assert (run_on(repo, pick).conclusion, pick.merged) == ("neutral", False)
    assert "-x = 2\n+x = 3" in run_on(repo, pick).summary
    assert not pick.auto_merge


@pytest.mark.parametrize("method", ["squash", "rebase"])
@pytest.mark.both_ways
async def test_it_fails_while_the_source_is_reverted(bot, repo, method):
    pull = merged(repo, commits=[{"a.py": "1\n"}, {"b.py": "1\n"}], method=method)
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    revert = pull.revert()
    undone = revert.merge()
    await bot.settle()
    assert run_on(repo, pick).conclusion == "failure"
    assert undone[:10] in run_on(repo, pick).summary
    revert.revert().merge()
    await bot.settle()
    assert run_on(repo, pick).conclusion == "success"


async def test_a_revert_between_the_plan_and_the_pull(bot, gh, repo):
    configure(repo, "picks: {auto_merge: squash}")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]
    gh.fail("POST", "graphql", 502, containing="enablePull")
    pull = merged(repo)
    hold = gh.hold("POST", "/pulls$")
    pull.comment(PICK)
    await hold.reached()
    pull.revert().merge()
    await gh.delivered()
    hold.release()
    await bot.settle()
    (pick,) = picks_of(repo)
    assert (run_on(repo, pick).conclusion, bool(pick.auto_merge)) == ("failure", False)


@pytest.mark.parametrize("drafts", [True, False])
@pytest.mark.both_ways
async def test_a_draft_fails_until_each_conflict_is_resolved(bot, repo, drafts):
    repo.allow_drafts = drafts
    repo.commit("main", {"logo.png": b"\0one", "old file.py": "1\n"}, "Add")
    repo.branch("release/1.0", "main")
    pinned = {"app.py": "x = 0\n", "logo.png": b"\0pinned", "old file.py": None}
    repo.commit("release/1.0", pinned, "Pin")
    pull = merged(repo, files={"app.py": "x = 2\n", "logo.png": b"\0two", "old file.py": "2\n"})
    await bot.ask(pull, *offered(await bot.ask(pull, PICK)))
    (pick,) = picks_of(repo)
    assert pick.draft == drafts
    assert "<<<<<<<" in repo.read(pick.head, "app.py")
    assert "- `old file.py` (modify/delete)" in pick.body
    assert pick.html_url in await bot.ask(pull, PICK)
    pick.edit(body="Someone tidied the marker away.", by="maintainer")

    pick.push({"app.py": "x = 2\n", "logo.png": b"\0two"}, by="maintainer")
    await bot.settle()
    assert run_on(repo, pick).conclusion == "failure"
    (line,) = offered(run_on(repo, pick).summary)
    assert "needs write access" in await bot.ask(pick, line, by="author")
    assert line in await bot.ask(pick, "@bot acknowledge app.py")
    assert run_on(repo, pick).conclusion == "failure"
    await bot.ask(pick, line)
    assert run_on(repo, pick).conclusion == "neutral"


@pytest.mark.parametrize(
    ("title", "body", "message"),
    [
        ("Fix", "Cherry-pick of #{number}", "Fix"),
        ("Fix", "Backports {url} for the release", "Fix"),
        ("[release/1.0] Fix (#{number})", "", "Fix"),
        ("Fix", "", "Fix\n\n(cherry picked from commit {commit})"),
        ("Fix", "", "Fix (#{number})"),
    ],
)
async def test_a_hand_made_pick_that_names_its_source(bot, repo, title, body, message):
    pull = merged(repo)
    names = {"number": pull.number, "url": pull.html_url, "commit": pull.merge_commit_sha}
    title, body, message = (text.format(**names) for text in (title, body, message))
    own = repo.open_pull(
        title, commits=[(message, {"app.py": "x = 2\n"})], base="release/1.0", body=body, fork=True
    )
    await bot.settle()
    assert run_on(repo, own).conclusion == "success"


async def test_other_pulls_are_neutral_and_the_queue_is_told(bot, repo):
    source = merged(repo)
    repo.open_issue("A bug")
    body = "<!-- Cherry-pick of #1 -->\nCherry-pick of #2, and of elsewhere/widgets#1"
    bump = repo.open_pull("Bump", base="release/1.0", labels=[NONE], body=body)
    on_trunk = repo.open_pull("Feature", labels=[NONE])
    await bot.ask(source, PICK)
    assert (run_on(repo, bump).title, run_on(repo, on_trunk)) == ("Not a cherry-pick", None)
    groups = [bump.enqueue(), picks_of(repo)[0].enqueue()]
    await bot.settle()
    assert [repo.check(sha, FIDELITY).conclusion for sha in groups] == ["neutral", "success"]


async def test_a_twin_pull_cannot_clear_a_drafts_failure(bot, repo):
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin")
    await bot.ask(merged(repo), f"{PICK} --draft")
    (draft,) = picks_of(repo)
    repo.branch("release/0.9", "release/1.0")
    repo.branch("twin", draft.head_sha)
    repo.open_pull("Twin", head="twin", base="release/0.9", labels=[NONE])
    await bot.settle()
    assert run_on(repo, draft).conclusion == "failure"


async def test_a_source_that_cannot_be_compared_is_neutral(bot, repo):
    unmerged = repo.open_pull("Not yet", labels=[NONE])
    bodies = [
        f"Cherry-pick of #{unmerged.number}",
        "Backport " + " ".join(f"#{n}" for n in range(100, 130)),
    ]
    pulls = [repo.open_pull("By hand", base="release/1.0", body=body) for body in bodies]
    await bot.settle()
    assert [(run_on(repo, pull).conclusion, run_on(repo, pull).title) for pull in pulls] == [
        ("neutral", "Its source was not found"),
        ("neutral", "Too large to compare"),
    ]
