"""What the API and git refuse, or show as it was, just after a change."""

import pytest

VIEW = {"query": '{ repository(owner: "acme", name: "widgets") { name } }'}


@pytest.fixture
def lagging(gh, api):
    gh.clock.skip(600)
    gh.lag = 100


async def test_a_new_token_is_refused_in_three_ways_and_by_git_for_longest(gh, repo, api, git):
    gh.lag = 100
    await api.sign_in(repository_ids=[repo.id])
    repo.private = True
    url = repo.clone_url.replace("//", f"//x-access-token:{api.token}@")
    seen = []
    for _ in range(4):
        rest, graph = await api.get("labels"), await api("POST", "/graphql", VIEW)
        errors = [error["type"] for error in graph.body.get("errors", [])]
        seen.append((rest.status, graph.status, errors))
        gh.clock.skip(100)
    assert seen == [
        (401, 401, []),
        (403, 200, ["FORBIDDEN"]),
        (404, 200, ["NOT_FOUND"]),
        (200, 200, []),
    ]
    assert "Repository not found" in (await git("ls-remote", url))[1]
    gh.clock.skip(200)
    assert (await git("ls-remote", url))[0] == 0


async def test_a_new_pull_commit_and_branch_are_unknown_at_first(gh, repo, api, lagging):
    pull = repo.open_pull("Fix", fork=True)
    repo.commit("topic", {"a": "1\n"})

    async def replies():
        return [
            await api.get("pulls/1"),
            await api("POST", "issues/1/labels", {"labels": ["bug"]}),
            await api("POST", "check-runs", {"name": "x", "head_sha": pull.head_sha}),
            await api("POST", "pulls", {"title": "Topic", "head": "topic", "base": "main"}),
        ]

    read, label, check, opened = await replies()
    assert [each.status for each in (read, label, check, opened)] == [404, 422, 422, 422]
    assert "Could not resolve to a node" in label["errors"][0]["message"]
    assert "No commit found for SHA" in check["message"]
    assert opened["errors"] == [{"resource": "PullRequest", "code": "invalid", "field": "head"}]
    assert ((await api.get("pulls")).body, pull.labels) == ([], [])
    gh.clock.skip(100)
    assert [each.status for each in await replies()] == [200, 200, 201, 201]


async def test_reads_and_lists_show_a_pull_as_it_was(gh, repo, api, lagging):
    with gh.silent():
        pull = repo.open_pull("Fix")
    first = pull.head_sha
    pull.push({"a": "1\n"})
    pull.label("bug")
    pull.comment("Thanks")
    pull.merge()

    async def shown():
        read, comments = await api.get("pulls/1"), await api.get("issues/1/comments")
        listed = len((await api.get("pulls")).body), len(comments.body)
        return read["head"]["sha"], len(read["labels"]), read["state"], listed

    assert await shown() == (first, 0, "open", (1, 0))
    gh.clock.skip(100)
    assert await shown() == (pull.head_sha, 1, "closed", (0, 1))
