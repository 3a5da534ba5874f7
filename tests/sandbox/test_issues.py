import re


async def test_pages_and_etags(gh, repo, api):
    issue = repo.open_issue("Busy")
    comments = [issue.comment(f"Comment {number}") for number in range(120)]
    first = await api.get("issues/1/comments?per_page=500")
    following = re.search(r'<([^>]+)>; rel="next"', first.headers["Link"])[1]
    assert f"/repositories/{repo.id}/issues/1/comments?" in following
    second = await api.get(following)
    assert first.each("id") + second.each("id") == [comment.id for comment in comments]
    assert 'rel="next"' not in second.headers["Link"]
    known = {"If-None-Match": second.headers["ETag"]}
    same = await api.get(following, headers=known)
    assert same.status == 304
    assert (
        same.headers["X-RateLimit-Remaining"] == second.headers["X-RateLimit-Remaining"] == "4998"
    )
    comments[-1].edit("Changed")
    assert (await api.get(following, headers=known)).status == 200


async def test_comments_and_reactions(repo, api, inbox):
    issue = repo.open_issue("Tracker")
    path = f"issues/comments/{(await api('POST', 'issues/1/comments', {'body': 'One'}))['id']}"
    await api("PATCH", path, {"body": "Two"})
    reactions = [await api("POST", f"{path}/reactions", {"content": "eyes"}) for _ in range(2)]
    assert [each.status for each in reactions] == [201, 200]
    assert (await api.get(f"{path}/reactions")).each("content") == ["eyes"]
    assert (await api.get(path))["performed_via_github_app"]["slug"] == "pickwick"
    assert [(each.body, each.edits) for each in issue.bot_comments] == [("Two", ["One"])]
    for body in ("", "x" * 65537):
        assert (await api("PATCH", path, {"body": body})).status == 422
    issue.comments[0].edit("Three", by="editor")
    assert [(await api("DELETE", path)).status for _ in range(2)] == [204, 404]
    actions = ("created", "edited", "edited", "deleted")
    assert await inbox.take() == ["issues.opened", *(f"issue_comment.{each}" for each in actions)]
    edited = inbox.last["issue_comment.edited"]
    assert (edited["sender"]["login"], edited["changes"]) == ("editor", {"body": {"from": "Two"}})


async def test_labels(repo, api, inbox):
    issue = repo.open_issue("Bug")
    await api("POST", "labels", {"name": "notes: a/b", "color": "00ff00"})
    again = await api("POST", "labels", {"name": "NOTES: A/B"})
    assert again["errors"][0]["code"] == "already_exists"
    added = await api("POST", "issues/1/labels", {"labels": ["Notes: A/B", "unknown"]})
    assert added.each("name") == (await api.get("labels")).each("name") == ["notes: a/b", "unknown"]
    assert (await api.get("labels/notes:%20a%2Fb"))["color"] == "00ff00"
    assert (await api("POST", "issues/1/labels", {"labels": ["x" * 51]})).status == 422
    removals = [await api("DELETE", "issues/1/labels/notes:%20a%2Fb") for _ in range(2)]
    assert [each.status for each in removals] == [200, 404]
    assert (await api.get("issues/1/events")).each("event") == ["labeled", "labeled", "unlabeled"]
    repo.rename_label("unknown", "known")
    assert (await api.get("issues/1/labels")).each("name") == ["known"]
    repo.delete_label("known")
    assert issue.labels == []
    assert {"label.created", "label.edited", "label.deleted"} < set(await inbox.take())


async def test_issue_lists_include_pulls_and_filter(repo, api):
    repo.open_issue("Tracker", labels=["tracker", "big"], by="maintainer")
    repo.open_pull("Fix", labels=["tracker"]).set_milestone("1.0")
    repo.open_issue("Old", labels=["tracker"]).close()
    for query, numbers in {
        "labels=tracker": [2, 1],
        "labels=Tracker,big": [1],
        "state=closed": [3],
        "creator=maintainer": [1],
        "milestone=1&state=all": [2],
        "milestone=none": [1],
        "since=2999-01-01T00:00:00Z": [],
    }.items():
        assert (await api.get(f"issues?{query}")).each("number") == numbers, query
    assert "pull_request" in (await api.get("issues/2")).body
    assert (await api.get("milestones")).each("open_issues") == [1]


async def test_an_issues_life(repo, api, inbox):
    repo.releases.milestone("1.0")
    await api("POST", "issues", {"title": "One", "labels": ["a"], "assignees": ["maintainer"]})
    change = {"title": "Two", "body": "Text", "state": "closed", "labels": ["b"], "milestone": 1}
    await api("PATCH", "issues/1", change)
    [issue] = repo.issues
    assert (issue.title, issue.body, issue.state, issue.labels) == ("Two", "Text", "closed", ["b"])
    assert "renamed" in (await api.get("issues/1/events")).each("event")
    issue.reopen()
    issue.lock()
    locked = await api("POST", "issues/1/comments", {"body": "Hello"})
    assert (locked.status, "issue is locked" in locked["message"]) == (403, True)
    issue.unlock()
    issue.delete()
    assert (await api("POST", "issues/1/comments", {"body": "Hello"})).status == 410
    actions = """opened labeled assigned edited closed unlabeled labeled milestoned reopened locked
        unlocked deleted"""
    assert [name[7:] for name in await inbox.take() if "issues." in name] == actions.split()


async def test_renamed_and_archived(repo, api, inbox):
    repo.rename("gadgets")
    read, write = await api.get("issues?state=all"), await api("POST", "issues", {"title": "x"})
    assert (read.status, write.status, repo.issues) == (301, 307, [])
    assert read.headers["Location"].endswith(f"/repositories/{repo.id}/issues?state=all")
    assert (await api("POST", write.headers["Location"], {"title": "x"})).status == 201
    assert (await api.get(f"/repositories/{repo.id}"))["full_name"] == "acme/gadgets"
    repo.archive()
    refused = await api("POST", "/repos/acme/gadgets/issues", {"title": "x"})
    assert (refused.status, "was archived" in refused["message"]) == (403, True)
    assert await inbox.take() == ["repository.renamed", "issues.opened", "repository.archived"]
