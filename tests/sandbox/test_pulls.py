import pytest

from bot.sandbox.errors import ApiError


def with_line(repo, number, text, ref="main"):
    return {"src/app.py": repo.read(ref, "src/app.py").replace(f"line {number}\n", f"{text}\n")}


def subjects(repo):
    return repo.git("log", "--first-parent", "--format=%s", "main").splitlines()


@pytest.mark.parametrize(
    ("method", "landed"),
    [
        ("squash", ["Fix (#1)"]),
        ("rebase", ["Fix, part 3", "Fix, part 1"]),
        ("merge", ["Merge pull request #1 from acme/change-1"]),
    ],
)
async def test_each_landing_gives_gits_own_result(repo, api, inbox, method, landed):
    commits = [with_line(repo, 1, "first"), {"same.txt": "x\n"}, {"docs/new.md": "y\n"}]
    pull = repo.open_pull("Fix", commits=commits)
    before = repo.commit("main", with_line(repo, 20, "last") | {"same.txt": "x\n"}, "Neighbour")
    expected = repo.git("merge-tree", "--write-tree", "main", "refs/pull/1/head")
    assert repo.git("rev-parse", f"{pull.merge_commit_sha}^{{tree}}") == expected
    await inbox.take()
    sha = pull.merge(method)
    assert repo.git("rev-parse", "main^{tree}") == expected
    assert subjects(repo) == [*landed, "Neighbour", "Initial commit"]
    assert await inbox.take() == ["push", "check_suite.requested", "pull_request.closed"]
    shown = await api.get("pulls/1")
    assert shown.body == inbox.last["pull_request.closed"]["pull_request"]
    assert (shown["merged"], shown["merge_commit_sha"], shown["commits"]) == (True, sha, 3)
    assert (await api.get(f"commits/{sha}/pulls")).each("number") == [1]
    assert (await api.get(f"commits/{before}/pulls")).body == []
    undo = pull.revert()
    assert (undo.title, undo.body) == ('Revert "Fix"', "Reverts acme/widgets#1")
    undo.merge()
    assert repo.git("diff", before, "main") == ""


async def test_a_conflict_cannot_merge(repo, api):
    pull = repo.open_pull("Fix", files=with_line(repo, 1, "mine"))
    repo.commit("main", with_line(repo, 1, "theirs"))
    shown = await api.get("pulls/1")
    assert (shown["mergeable"], shown["mergeable_state"]) == (False, "dirty")
    with pytest.raises(ApiError, match="not mergeable"):
        pull.merge()


async def test_a_branch_that_merged_its_base_holds_only_its_own_change(repo, api):
    pull = repo.open_pull("Fix", files={"mine.txt": "1\n"})
    repo.commit("main", {"theirs.txt": "2\n"})
    pull.update_branch()
    pull.push({"mine.txt": "3\n"}, "Polish", by="helper")
    assert (await api.get("pulls/1/files")).each("filename") == ["mine.txt"]
    listed = (await api.get("pulls/1/commits")).each("sha")
    assert listed == repo.git("rev-list", "--reverse", "main..change-1").split()
    pull.merge()
    assert "\nCo-authored-by: helper <" in repo.git("log", "-1", "--format=%B")


async def test_sizes_and_files_agree_with_git(repo, api):
    repo.open_pull("Edit", files=with_line(repo, 5, "a\nb") | {"logo.png": b"\0\1"})
    moved = {"src/app.py": None, "lib/app.py": repo.read("main", "src/app.py") + "more\n"}
    repo.open_pull("Move", files=moved | {"README.md": ("120000", "lib/app.py")})
    sizes = [await api.get(f"pulls/{number}") for number in (1, 2)]
    assert [(s["changed_files"], s["additions"], s["deletions"]) for s in sizes] == [
        (2, 2, 1),
        (2, 2, 1),
    ]
    files = await api.get("pulls/2/files")
    assert files.each("status") == ["changed", "renamed"]
    assert files[1]["previous_filename"] == "src/app.py"
    assert files[1]["patch"].endswith(" line 20\n+more")


async def test_merge_queue(repo, inbox):
    first, second = repo.open_pull("One"), repo.open_pull("Two")
    heads = [first.enqueue(), second.enqueue()]
    assert (await inbox.take()).count("merge_group.checks_requested") == 2
    group = inbox.last["merge_group.checks_requested"]["merge_group"]
    assert group["head_ref"] == f"refs/heads/gh-readonly-queue/main/pr-2-{heads[0]}"
    assert [first.merge(), second.merge()] == heads
    assert not [name for name in repo.branches if "queue" in name]


async def test_a_pushed_commit_closes_or_merges(repo, api):
    named, contained = repo.open_pull("One"), repo.open_pull("Two")
    repo.branch("main", contained.head_sha)
    repo.commit("release/1.0", {"a": "1"}, "Fixes #1")
    assert (contained.merged, named.state) == (True, "open")
    sha = repo.commit("main", {"a": "1"}, f"Land\n\nPull Request resolved: {named.html_url}")
    shown = await api.get("pulls/1")
    assert (shown["state"], shown["merged"]) == ("closed", False)
    assert shown["merge_commit_sha"] not in (None, sha)
    assert (await api.get("issues/1/events")).each("commit_id") == [sha]


async def test_create_and_its_refusals(gh, repo, api, inbox):
    repo.commit("pick", {"a": "1"})
    repo.branch("empty")
    await inbox.take()
    wanted = {"title": "Pick", "head": "pick", "base": "main"}
    repo.allow_drafts = False
    for change, words in [
        ({"head": "empty"}, "No commits between main and empty"),
        ({"head": "missing"}, "'field': 'head'"),
        ({"base": "missing"}, "'field': 'base'"),
        ({"title": "x" * 257}, "title is too long"),
        ({"draft": True}, "Draft pull requests are not supported"),
    ]:
        refused = await api("POST", "pulls", wanted | change)
        assert (refused.status, words in str(refused["errors"])) == (422, True)
    made = await api("POST", "pulls", wanted)
    assert (made.status, made["number"], made["mergeable"]) == (201, 1, None)
    assert await inbox.take() == ["pull_request.opened"]
    assert inbox.last["pull_request.opened"]["sender"]["login"] == gh.bot_login
    again = await api("POST", "pulls", wanted)
    assert again["errors"][0]["message"] == "A pull request already exists for acme:pick."


async def test_lists_filter_and_sort(repo, api):
    repo.branch("release/1.0")
    first = repo.open_pull("One", base="release/1.0")
    repo.open_pull("Two", fork=True)
    repo.open_pull("Three").close()
    first.comment("Bump")
    for query, numbers in {
        "": [2, 1],
        "state=all&direction=asc": [1, 2, 3],
        "state=all&sort=updated&direction=desc": [1, 3, 2],
        "base=release/1.0": [1],
        "head=acme:change-3&state=all": [3],
        "head=acme:change-2": [],
        "head=change-1": [2, 1],
    }.items():
        assert (await api.get(f"pulls?{query}")).each("number") == numbers, query
    assert (await api.get("pulls/2"))["head"]["repo"]["full_name"] == "author/widgets"


async def test_a_pull_requests_life_in_events(repo, api, inbox, gh):
    gh.events -= {"push", "create", "delete"}
    gh.permissions["checks"], gh.events = "read", gh.events - {"check_suite"}
    with gh.silent():
        repo.branch("release/1.0")
        repo.add_label("bug")
    pull = repo.open_pull("Fix", labels=["bug"], draft=True)
    pull.set_draft(False)
    pull.push({"a": "1"})
    pull.unlabel("bug")
    pull.set_milestone("1.0")
    pull.lock()
    pull.unlock()
    await api("POST", "issues/1/assignees", {"assignees": ["maintainer", "stranger"]})
    await api("POST", "pulls/1/requested_reviewers", {"reviewers": ["maintainer"]})
    await api("PATCH", "pulls/1", {"base": "release/1.0", "state": "closed"})
    await api("PATCH", "pulls/1", {"state": "open"})
    pull.set_draft(True)
    repo.delete_branch(pull.head)
    actions = """opened labeled ready_for_review synchronize unlabeled milestoned locked unlocked
        assigned review_requested edited closed reopened converted_to_draft closed"""
    assert await inbox.take() == [f"pull_request.{action}" for action in actions.split()]
    assert inbox.last["pull_request.edited"]["changes"]["base"]["ref"] == {"from": "main"}
    assert pull.assignees == ["maintainer"]
    assert (await api("PATCH", "pulls/1", {"state": "open"})).status == 422
    refused = await api("POST", "pulls/1/requested_reviewers", {"reviewers": ["stranger"]})
    assert "only be requested from collaborators" in refused["message"]


async def test_reviews_and_inline_comments(repo, api, inbox):
    pull = repo.open_pull("Fix")
    await inbox.take()
    review = pull.review("Good", state="APPROVED")
    review.edit("Very good")
    inline = pull.review_comment("Here")
    inline.edit("There")
    pull.comment("Plain")
    assert await inbox.take() == [
        "pull_request_review.submitted",
        "pull_request_review.edited",
        "pull_request_review.submitted",
        "pull_request_review_comment.created",
        "pull_request_review_comment.edited",
        "issue_comment.created",
    ]
    assert inbox.last["pull_request_review.submitted"]["review"]["body"] is None
    assert inbox.last["issue_comment.created"]["issue"]["pull_request"]["merged_at"] is None
    assert (await api.get(f"pulls/1/reviews/{review.id}"))["body"] == "Very good"
    assert (await api.get("pulls/1/reviews")).each("state") == ["APPROVED", "COMMENTED"]
    assert (await api.get(f"pulls/comments/{inline.id}"))["body"] == "There"
    assert (await api.get(f"issues/comments/{inline.id}")).status == 404
    await api("POST", f"pulls/comments/{inline.id}/reactions", {"content": "eyes"})
    assert inline.reactions == ["eyes"]
    inline.delete()
    assert await inbox.take() == ["pull_request_review_comment.deleted"]
