"""Pull requests and their reviews."""

from zlib import crc32

from bot.sandbox.errors import Json
from bot.sandbox.model.comments import Comment, Thread
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.shapes import issues
from bot.sandbox.shapes.accounts import ids, repository, user
from bot.sandbox.times import iso


def _url(pull: Thread) -> str:
    return f"{pull.repo.url}/pulls/{pull.number}"


def _hrefs(**urls: str) -> Json:
    return {name: {"href": url} for name, url in urls.items()}


def _summary(pull: Pull) -> Json:
    return {
        "url": _url(pull),
        "html_url": pull.html_url,
        "diff_url": f"{pull.html_url}.diff",
        "patch_url": f"{pull.html_url}.patch",
        "merged_at": iso(pull.closed_at) if pull.merged and pull.closed_at else None,
    }


def _end(ref: str, sha: str, repo: Json) -> Json:
    owner = repo["owner"]
    return {"label": f"{owner['login']}:{ref}", "ref": ref, "sha": sha, "user": owner, "repo": repo}


def _team(pull: Pull, slug: str) -> Json:
    org = f"orgs/{pull.repo.owner}/teams/{slug}"
    url = f"{pull.gh.api_url}/{org}"
    return {
        **ids("T", crc32(slug.encode())),
        **dict.fromkeys(["name", "slug"], slug),
        **dict.fromkeys(["description", "parent"]),
        "type": "organization",
        "privacy": "closed",
        "permission": "pull",
        "url": url,
        "html_url": f"{pull.gh.web_url}/{org}",
        "members_url": f"{url}/members{{/member}}",
        "repositories_url": f"{url}/repos",
    }


def as_issue(pull: Issue) -> Json:
    """An issue, or a pull request as the issues API shows it."""
    if not isinstance(pull, Pull):
        return issues.issue(pull)
    extra = {"draft": pull.draft, "pull_request": _summary(pull), "state_reason": None}
    return issues.issue(pull) | {"node_id": ids("PR", pull.pull_id)["node_id"]} | extra


def listed(pull: Pull, fresh: bool = False) -> Json:
    """As in lists. A `fresh` pull request has had no test merge yet."""
    repo, url = pull.repo, _url(pull)
    urls = {
        "issue": f"{repo.url}/issues/{pull.number}",
        "comments": f"{repo.url}/issues/{pull.number}/comments",
        "review_comments": f"{url}/comments",
        "review_comment": f"{repo.url}/pulls/comments{{/number}}",
        "commits": f"{url}/commits",
        "statuses": f"{repo.url}/statuses/{pull.head_sha}",
    }
    base = repository(repo)
    return {
        **ids("PR", pull.pull_id),
        **_summary(pull),
        **issues.thread(pull),
        **{f"{name}_url": each for name, each in urls.items()},
        "merge_commit_sha": None if fresh else pull.merge_commit_sha,
        "requested_reviewers": [user(pull.gh, login) for login in pull.requested_reviewers],
        "requested_teams": [_team(pull, slug) for slug in pull.requested_teams],
        "draft": pull.draft,
        "head": _end(
            pull.head, pull.head_sha, repository(repo, pull.author) if pull.fork else base
        ),
        "base": _end(pull.base, pull.comparison.base, base),
        "_links": _hrefs(self=url, html=pull.html_url, **urls),
        "auto_merge": pull.auto_merge,
    }


def full(pull: Pull, fresh: bool = False) -> Json:
    files, additions, deletions = pull.comparison.size
    mergeable = None if fresh else pull.mergeable
    state = {None: "unknown", False: "dirty", True: "clean"}[mergeable]
    return listed(pull, fresh) | {
        "merged": pull.merged,
        "mergeable": mergeable,
        "rebaseable": mergeable,
        "mergeable_state": "blocked" if mergeable and pull.blocked else state,
        "merged_by": user(pull.gh, pull.closed_by) if pull.merged and pull.closed_by else None,
        "comments": len(pull.comments),
        "review_comments": len(pull.posts["pull_request_review_comment"]),
        "maintainer_can_modify": pull.fork,
        "commits": len(pull.commits),
        "additions": additions,
        "deletions": deletions,
        "changed_files": files,
    }


def minimal(pull: Pull) -> Json:
    repo = {"id": pull.repo.id, "url": pull.repo.url, "name": pull.repo.name}
    return {
        "id": pull.pull_id,
        "number": pull.number,
        "url": _url(pull),
        "head": {"ref": pull.head, "sha": pull.head_sha, "repo": repo},
        "base": {"ref": pull.base, "sha": pull.comparison.base, "repo": repo},
    }


def review(record: Comment) -> Json:
    return {
        **ids("PRR", record.id),
        **issues.authorship(record.issue.repo, record.author),
        **record.detail,
        "body": record.body,
        "html_url": record.html_url,
        "pull_request_url": _url(record.issue),
        "submitted_at": iso(record.created_at),
        "_links": _hrefs(html=record.html_url, pull_request=_url(record.issue)),
    }


def review_comment(record: Comment) -> Json:
    url, detail = f"{record.issue.repo.url}/pulls/comments/{record.id}", record.detail
    return {
        **ids("PRRC", record.id),
        **issues.post(record, url),
        "pull_request_review_id": detail["review"],
        "pull_request_url": _url(record.issue),
        "diff_hunk": f"@@ -{detail['line']} +{detail['line']} @@",
        "path": detail["path"],
        **dict.fromkeys(["commit_id", "original_commit_id"], detail["commit_id"]),
        **dict.fromkeys(["line", "original_line", "position", "original_position"], detail["line"]),
        **dict.fromkeys(["start_line", "original_start_line", "start_side"]),
        "side": "RIGHT",
        "_links": _hrefs(self=url, html=record.html_url, pull_request=_url(record.issue)),
    }


def review_payload(pull: Pull, record: Comment) -> Json:
    if record.kind == "pull_request_review_comment":
        return {"comment": review_comment(record), "pull_request": listed(pull)}
    # Unlike REST, the webhook has its state in lower case, and null for no text.
    differences = {"state": record.detail["state"].lower(), "body": record.body or None}
    return {"review": review(record) | differences, "pull_request": listed(pull)}
