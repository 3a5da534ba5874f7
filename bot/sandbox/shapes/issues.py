"""Issues, comments, labels and milestones."""

from urllib.parse import quote

from bot.sandbox.errors import Json
from bot.sandbox.model.accounts import User
from bot.sandbox.model.comments import REACTIONS, Comment, Reaction
from bot.sandbox.model.git_repo import GitRepo
from bot.sandbox.model.issues import Event, Issue, IssueRepo, Label
from bot.sandbox.model.releases import Milestone
from bot.sandbox.shapes.accounts import app, ids, links, user
from bot.sandbox.times import iso


def label(repo: GitRepo, record: Label) -> Json:
    return {
        **ids("LA", record.id),
        "url": f"{repo.url}/labels/{quote(record.name, safe=':')}",
        "name": record.name,
        "color": record.color,
        "default": False,
        "description": record.description,
        "archived_at": None,
        "archived_by": None,
    }


def labels(record: Issue) -> list[Json]:
    # An earlier state of the thread can name a label that has been deleted or renamed since.
    known = (record.repo.labels.get(name.lower()) for name in record.labels)
    return [label(record.repo, each) for each in known if each]


def milestone(repo: IssueRepo, record: Milestone) -> Json:
    states = [thread.state for thread in repo.threads.values() if thread.milestone is record]
    return {
        **ids("MI", record.id),
        "url": f"{repo.url}/milestones/{record.number}",
        "html_url": f"{repo.html_url}/milestone/{record.number}",
        "labels_url": f"{repo.url}/milestones/{record.number}/labels",
        "number": record.number,
        "title": record.title,
        "state": record.state,
        "creator": user(repo.gh, "maintainer"),
        "open_issues": states.count("open"),
        "closed_issues": states.count("closed"),
        **dict.fromkeys(["created_at", "updated_at"], iso(record.created_at)),
        **dict.fromkeys(["description", "due_on", "closed_at"]),
    }


def authorship(repo: GitRepo, login: str) -> Json:
    association = "COLLABORATOR" if login.lower() in repo.roles else "NONE"
    return {"user": user(repo.gh, login), "author_association": association}


def _via_app(repo: GitRepo, login: str) -> Json | None:
    record = repo.gh.apps.get(login.removesuffix("[bot]")) if login.endswith("[bot]") else None
    return app(repo.gh, record) if record else None


def rollup(url: str, contents: list[str]) -> Json:
    counts = {name: contents.count(name) for name in REACTIONS}
    return {"url": f"{url}/reactions", "total_count": len(contents), **counts}


def thread(record: Issue) -> Json:
    """The fields that an issue and a pull request share."""
    assignees = [user(record.gh, login) for login in record.assignees]
    return {
        "html_url": record.html_url,
        "number": record.number,
        "title": record.title,
        "body": record.body,
        **authorship(record.repo, record.author),
        "labels": labels(record),
        "state": record.state,
        "locked": record.locked,
        "active_lock_reason": None,
        "assignee": assignees[0] if assignees else None,
        "assignees": assignees,
        "milestone": milestone(record.repo, record.milestone) if record.milestone else None,
        "created_at": iso(record.created_at),
        "updated_at": iso(record.updated_at),
        "closed_at": iso(record.closed_at) if record.closed_at else None,
    }


def issue(record: Issue) -> Json:
    url = f"{record.repo.url}/issues/{record.number}"
    return {
        **ids("I", record.id),
        "url": url,
        "repository_url": record.repo.url,
        **links(url, "labels{/name} comments events timeline"),
        **thread(record),
        "comments": len(record.comments),
        "reactions": rollup(url, []),
        "performed_via_github_app": _via_app(record.repo, record.author),
        "state_reason": record.state_reason,
    }


def post(record: Comment, url: str) -> Json:
    """The fields that issue comments and review comments share."""
    return {
        "url": url,
        "html_url": record.html_url,
        "body": record.body,
        **authorship(record.issue.repo, record.author),
        "created_at": iso(record.created_at),
        "updated_at": iso(record.updated_at),
        "reactions": rollup(url, record.reactions),
    }


def comment(record: Comment) -> Json:
    repo = record.issue.repo
    return {
        **ids("IC", record.id),
        **post(record, f"{repo.url}/issues/comments/{record.id}"),
        "issue_url": f"{repo.url}/issues/{record.issue.number}",
        "performed_via_github_app": _via_app(repo, record.author),
    }


def reaction(repo: GitRepo, record: Reaction) -> Json:
    fields = {"content": record.content, "created_at": iso(record.created_at)}
    return {**ids("REA", record.id), "user": user(repo.gh, record.author), **fields}


def event(repo: GitRepo, record: Event) -> Json:
    return {
        **ids("E", record.id),
        "url": f"{repo.url}/issues/events/{record.id}",
        "actor": user(repo.gh, record.actor),
        "event": record.event,
        "commit_id": record.commit_id,
        "commit_url": record.commit_id and f"{repo.url}/commits/{record.commit_id}",
        "created_at": iso(record.created_at),
        "performed_via_github_app": None,
        **{
            name: user(repo.gh, each.login) if isinstance(each, User) else each
            for name, each in record.detail.items()
        },
    }
