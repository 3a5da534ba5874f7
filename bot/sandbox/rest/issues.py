"""Issues, their labels, comments and reactions. These routes serve pull requests too."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from bot.sandbox import auth
from bot.sandbox.errors import ApiError, Json, invalid, not_found
from bot.sandbox.model.comments import Comment, Kind, Thread
from bot.sandbox.model.issues import Issue, as_known
from bot.sandbox.model.pulls import Pull
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import accounts
from bot.sandbox.shapes import issues as shapes
from bot.sandbox.shapes.pulls import as_issue

ISSUE = REPO + "/issues/{number}"
COMMENT = REPO + "/issues/comments/{id}"
READ, WRITE = "issues|pull_requests=read", "issues|pull_requests=write"
T = TypeVar("T", bound=Issue)
Dated = TypeVar("Dated", Issue, Comment)


def _authorize(request: Request, issue: Thread) -> None:
    """Either permission opens these routes, but a write needs the one that fits the subject."""
    if request.call.method != "GET":
        needs = "pull_requests=write" if isinstance(issue, Pull) else "issues=write"
        auth.authorize(request.token, request.repo, needs, "read")


def _issue(request: Request) -> Issue:
    issue = request.repo.issue(int(request.params["number"]))
    _authorize(request, issue)
    return as_read(request, issue)


def as_read(request: Request, thread: T) -> T:
    """A read is behind, and a write is not."""
    return (thread.as_known() or thread) if request.call.method == "GET" else thread


def find_comment(request: Request, kind: Kind = "issue_comment") -> Comment:
    comment = request.repo.comments.get(int(request.params["id"]))
    if not comment or comment.kind != kind:
        raise not_found()
    _authorize(request, comment.issue)
    return comment


def _since(request: Request, records: Iterable[Dated]) -> list[Dated]:
    try:
        since = datetime.fromisoformat(request.query.get("since", "1970-01-01T00:00:00Z"))
    except ValueError:
        raise ApiError(422, "The since parameter needs to be in ISO 8601 format") from None
    return [record for record in records if record.updated_at >= since.timestamp()]


def arrange(request: Request, threads: Iterable[T]) -> list[T]:
    """Filter by `state`, and order by `sort` and `direction`."""
    state = request.query.get("state", "open")
    if state not in ("open", "closed", "all"):
        raise invalid("Issue", "invalid", field="state")
    found = [thread for thread in threads if state in ("all", thread.state)]
    if request.query.get("sort") == "updated":
        found.sort(key=lambda thread: thread.updated_at)
    return found if request.query.get("direction") == "asc" else found[::-1]


def _in_milestone(issue: Issue, wanted: str | None) -> bool:
    return wanted in (
        (None, "*", str(issue.milestone.number)) if issue.milestone else (None, "none")
    )


@route("GET", f"{REPO}/issues", "issues=read")
def list_issues(request: Request) -> list[Json]:
    query = request.query
    labels = {name.strip().lower() for name in query.get("labels", "").split(",")} - {""}
    found = [
        issue
        for issue in arrange(request, _since(request, as_known(request.repo.threads.values())))
        if not issue.deleted
        and labels <= {name.lower() for name in issue.labels}
        and query.get("creator", issue.author).lower() == issue.author.lower()
        and _in_milestone(issue, query.get("milestone"))
    ]
    return [as_issue(issue) for issue in request.page(found)]


@route("GET", ISSUE, READ)
def get_issue(request: Request) -> Json:
    issue = _issue(request)
    closer = accounts.user(request.gh, issue.closed_by) if issue.closed_by else None
    return as_issue(issue) | {"closed_by": closer}


def _names(labels: list[Any]) -> list[str]:
    return [label["name"] if isinstance(label, dict) else label for label in labels]


def _set_people_and_milestone(request: Request, issue: Issue) -> None:
    for login in request.get("assignees", list) or []:
        issue.assign(login, by=request.login)
    if number := request.body.get("milestone"):
        titles = {str(m.number): m.title for m in request.repo.releases.milestones.values()}
        if str(number) not in titles:
            raise invalid("Issue", "invalid", field="milestone")
        issue.set_milestone(titles[str(number)], by=request.login)


@route("POST", f"{REPO}/issues", "issues=write", status=201, role="read")
def create_issue(request: Request) -> Json:
    title, body = request.need("title", str), request.get("body", str)
    labels = _names(request.get("labels", list) or [])
    issue = request.repo.open_issue(title, by=request.login, body=body, labels=labels)
    _set_people_and_milestone(request, issue)
    return as_issue(issue)


def update(request: Request, issue: Issue) -> None:
    by, state = request.login, request.get("state", str)
    body = request.get("body", str) or "" if "body" in request.body else None
    issue.edit(title=request.get("title", str), body=body, by=by)
    if state == "closed":
        issue.close(by=by, reason=request.get("state_reason", str) or "completed")
    elif state == "open":
        issue.reopen(by=by)


@route("PATCH", ISSUE, WRITE, role="triage")
def update_issue(request: Request) -> Json:
    issue = _issue(request)
    if (assignees := request.get("assignees", list)) is not None:
        # Unlike the call that adds assignees, this one ignores nobody, and replaces the list.
        if not all(map(issue.can_assign, assignees)):
            raise invalid("Issue", "invalid", field="assignees")
        for login in [login for login in issue.assignees if login not in assignees]:
            issue.unassign(login, by=request.login)
    update(request, issue)
    if (labels := request.get("labels", list)) is not None:
        wanted = {name.lower() for name in _names(labels)}
        for name in [name for name in issue.labels if name.lower() not in wanted]:
            issue.unlabel(name, by=request.login)
        issue.label(*_names(labels), by=request.login)
    _set_people_and_milestone(request, issue)
    return as_issue(issue)


@route("GET", f"{ISSUE}/events", READ)
def list_events(request: Request) -> list[Json]:
    return [shapes.event(request.repo, event) for event in request.page(_issue(request).events)]


@route("POST", f"{ISSUE}/assignees", WRITE, status=201, role="triage")
def add_assignees(request: Request) -> Json:
    issue = _issue(request)
    _set_people_and_milestone(request, issue)
    return as_issue(issue)


@route("GET", f"{ISSUE}/labels", READ)
def list_labels(request: Request) -> list[Json]:
    return list(request.page(shapes.labels(_issue(request))))


@route("POST", f"{ISSUE}/labels", WRITE, role="triage")
def add_labels(request: Request) -> list[Json]:
    issue, given = _issue(request), request.call.body
    labels = given if isinstance(given, list) else request.need("labels", list)
    if not labels:
        raise ApiError(422, "Invalid request.\n\n1 item required; only 0 were supplied.")
    issue.label(*_names(labels), by=request.login)
    return shapes.labels(issue)


@route("DELETE", ISSUE + "/labels/{name+}", WRITE, role="triage")
def remove_label(request: Request) -> list[Json]:
    issue = _issue(request)
    issue.unlabel(request.params["name"], by=request.login)
    return shapes.labels(issue)


@route("GET", f"{ISSUE}/comments", READ)
def list_comments(request: Request) -> list[Json]:
    now = request.gh.clock.now()
    known = [each for each in _issue(request).comments if each.listed_at <= now]
    return [shapes.comment(each) for each in request.page(_since(request, known))]


@route("GET", f"{REPO}/issues/comments", READ)
def list_repository_comments(request: Request) -> list[Json]:
    kept = (each for each in request.repo.comments.values() if each.kind == "issue_comment")
    found = _since(request, kept)
    if request.query.get("sort") == "updated":
        found.sort(key=lambda comment: comment.updated_at)
    if "sort" in request.query and request.query.get("direction") == "desc":
        found.reverse()
    return [shapes.comment(each) for each in request.page(found)]


def _check_unlocked(request: Request, issue: Thread, thing: str) -> None:
    if issue.locked and not request.repo.allows(request.login, "write"):
        raise ApiError(403, f"Unable to create {thing} because issue is locked.")


@route("POST", f"{ISSUE}/comments", WRITE, status=201, role="read")
def create_comment(request: Request) -> Json:
    issue = _issue(request)
    _check_unlocked(request, issue, "comment")
    return shapes.comment(issue.comment(request.need("body", str), by=request.login))


@route("GET", COMMENT, READ)
def get_comment(request: Request) -> Json:
    return shapes.comment(find_comment(request))


@route("PATCH", COMMENT, WRITE)
def update_comment(request: Request) -> Json:
    comment = find_comment(request)
    comment.edit(request.need("body", str), by=request.login)
    return shapes.comment(comment)


@route("DELETE", COMMENT, WRITE, status=204)
def delete_comment(request: Request) -> None:
    find_comment(request).delete(by=request.login)


def react(request: Request, comment: Comment) -> Json:
    _check_unlocked(request, comment.issue, "reaction")
    before = len(comment.reactions)
    reaction = comment.react(request.need("content", str), by=request.login)
    request.status = 201 if len(comment.reactions) > before else 200
    return shapes.reaction(request.repo, reaction)


@route("POST", f"{COMMENT}/reactions", WRITE, role="read")
def create_reaction(request: Request) -> Json:
    return react(request, find_comment(request))


@route("GET", f"{COMMENT}/reactions", READ)
def list_reactions(request: Request) -> list[Json]:
    return reactions_to(request, find_comment(request))


@route("DELETE", f"{COMMENT}/reactions/{{reaction}}", WRITE, status=204, role="read")
def delete_reaction(request: Request) -> None:
    unreact(request, find_comment(request))


def unreact(request: Request, comment: Comment) -> None:
    wanted = (request.params["reaction"], request.login)
    found = [each for each in comment.reaction_records if (str(each.id), each.author) == wanted]
    if not found:
        raise not_found()
    comment.reaction_records.remove(found[0])


def reactions_to(request: Request, comment: Comment) -> list[Json]:
    found = comment.reaction_records
    found = [each for each in found if request.query.get("content", each.content) == each.content]
    return [shapes.reaction(request.repo, each) for each in request.page(found)]
