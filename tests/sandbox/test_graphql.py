QUERY = """query($oid: GitObjectID!) { repository(owner: "acme", name: "widgets") {
  a: pullRequest(number: 1) {
    title body url state merged baseRefName headRefOid author { __typename login }
    labels(first: 10) { nodes { name } } milestone { title } mergeCommit { oid }
  }
  b: issueOrPullRequest(number: 2) { __typename ... on Issue { title } }
  c: pullRequest(number: 2) { title }
  object(oid: $oid) { ... on Commit { associatedPullRequests(first: 5) { nodes { number } } } }
} }"""
ENABLE = """mutation($id: ID!) {
  enablePullRequestAutoMerge(input: {pullRequestId: $id, mergeMethod: SQUASH}) {
    pullRequest { autoMergeRequest { mergeMethod } }
  }
}"""
DISABLE = """mutation($id: ID!) {
  disablePullRequestAutoMerge(input: {pullRequestId: $id}) { clientMutationId }
}"""


async def ask(api, query, **variables):
    return await api("POST", "/graphql", {"query": query, "variables": variables})


async def test_a_missing_pull_leaves_the_rest_of_the_data(repo, api):
    pull = repo.open_pull("Fix", by="helper[bot]", labels=["bug"])
    pull.set_milestone("1.0")
    repo.open_issue("Question")
    sha = pull.merge()
    reply = await ask(api, QUERY, oid=sha)
    assert reply["data"]["repository"] == {
        "a": {
            "title": "Fix",
            "body": "",
            "url": pull.html_url,
            "state": "MERGED",
            "merged": True,
            "baseRefName": "main",
            "headRefOid": pull.head_sha,
            "author": {"__typename": "Bot", "login": "helper"},
            "labels": {"nodes": [{"name": "bug"}]},
            "milestone": {"title": "1.0"},
            "mergeCommit": {"oid": sha},
        },
        "b": {"__typename": "Issue", "title": "Question"},
        "c": None,
        "object": {"associatedPullRequests": {"nodes": [{"number": 1}]}},
    }
    assert [(e["type"], e["path"]) for e in reply["errors"]] == [("NOT_FOUND", ["repository", "c"])]


async def test_bad_queries(repo, api):
    repo.open_pull("Fix")
    assert list((await ask(api, "{ nothing }")).body) == ["errors"]
    unbounded = await ask(api, QUERY.replace("(first: 10)", ""), oid="0" * 40)
    assert unbounded["errors"][0]["type"] == "MISSING_PAGINATION_BOUNDARIES"
    assert (await api("POST", "/graphql", {"query": QUERY}, token="")).status == 401


async def test_auto_merge_waits_for_required_checks(gh, repo, api, inbox):
    pull = repo.open_pull("Fix")
    node = (await api.get("pulls/1"))["node_id"]
    assert "not allowed" in (await ask(api, ENABLE, id=node))["errors"][0]["message"]
    repo.allow_auto_merge = True
    assert "clean status" in (await ask(api, ENABLE, id=node))["errors"][0]["message"]
    repo.required_checks = ["test"]
    await inbox.take()
    for mutation in (ENABLE, DISABLE, ENABLE):
        assert "errors" not in (await ask(api, mutation, id=node)).body
    assert (await inbox.take())[1] == "pull_request.auto_merge_disabled"
    repo.report_check(pull.head_sha, "test", conclusion="failure")
    assert (await api.get("pulls/1"))["mergeable_state"] == "blocked"
    repo.report_check(pull.head_sha, "test", conclusion="success")
    assert (pull.merged, pull.closed_by) == (True, gh.bot_login)
