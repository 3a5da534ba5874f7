"""Pull requests and their reviews."""

from bot.sandbox import auth
from bot.sandbox.actions import LOGIN as ACTIONS_LOGIN
from bot.sandbox.errors import ApiError, Json, invalid
from bot.sandbox.model.accounts import grants
from bot.sandbox.model.issues import as_known
from bot.sandbox.model.pulls import Pull
from bot.sandbox.rest.issues import (
    arrange,
    as_read,
    find_comment,
    react,
    reactions_to,
    unreact,
    update,
)
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import commits
from bot.sandbox.shapes import pulls as shapes
from bot.sandbox.shapes.accounts import node_id

PULL = REPO + "/pulls/{number}"
REVIEW_COMMENT = REPO + "/pulls/comments/{id}"
READ, WRITE = "pull_requests=read", "pull_requests=write"
MAX_COMMITS, MAX_FILES = 250, 3000


def _pull(request: Request) -> Pull:
    return as_read(request, request.repo.pull(int(request.params["number"])))


@route("GET", f"{REPO}/pulls", READ)
def list_pulls(request: Request) -> list[Json]:
    query = request.query
    if query.get("sort", "created") != "created":
        request.call.query = {"direction": "asc", **query}
    # GitHub ignores a `head` that has no owner.
    owner, _, branch = query.get("head", "").partition(":")
    found = [
        pull
        for pull in arrange(request, as_known(request.repo.pulls))
        if query.get("base", pull.base) == pull.base
        and (
            not branch
            or (branch == pull.head and pull.head_label.lower().startswith(f"{owner.lower()}:"))
        )
    ]
    return [shapes.listed(pull) for pull in request.page(found)]


@route("GET", PULL, READ)
def get_pull(request: Request) -> Json:
    return shapes.full(_pull(request))


@route("POST", f"{REPO}/pulls", WRITE, status=201, role="read")
def create_pull(request: Request) -> Json:
    """A person needs write access to the repository that has the head branch."""
    owner, _, head = request.need("head", str).rpartition(":")
    head, repo, forked = head.removeprefix("refs/heads/"), request.repo, None
    if owner.lower() not in ("", repo.owner.lower()):
        fork = repo.forks.get(owner.lower())
        if not (fork and (forked := fork.tip(head)) and fork.allows(request.login, "write")):
            raise invalid("PullRequest", "invalid", field="head")
        repo.git("fetch", "-q", "--no-write-fetch-head", str(fork.path), f"refs/heads/{head}")
    else:
        auth.authorize(request.token, repo, WRITE)
    actions = request.gh.actions
    if request.login == ACTIONS_LOGIN and actions.enabled and not actions.may_open_pulls:
        raise ApiError(403, "GitHub Actions is not permitted to create or approve pull requests.")
    if not head:
        raise invalid("PullRequest", "invalid", field="head")
    pull = request.repo.open_pull(
        request.need("title", str),
        head=head,
        fork=forked or False,
        base=request.need("base", str).removeprefix("refs/heads/"),
        body=request.get("body", str),
        draft=bool(request.get("draft", bool)),
        by=request.login,
    )
    return shapes.full(pull, fresh=True)


@route("PATCH", PULL, WRITE)
def update_pull(request: Request) -> Json:
    pull, base = _pull(request), request.get("base", str)
    if base and base != pull.base:
        pull.retarget(base, by=request.login)
    update(request, pull)
    return shapes.full(pull)


@route("PUT", f"{PULL}/merge", "contents=write")
def merge_pull(request: Request) -> Json:
    pull, method = _pull(request), request.get("merge_method", str) or "merge"
    if method not in pull.repo.merge_methods:
        raise ApiError(405, f"{method.title()} merges are not allowed on this repository.")
    if request.get("sha", str) not in (None, pull.head_sha):
        raise ApiError(409, "Head branch was modified. Review and try the merge again.")
    if pull.blocked:
        raise ApiError(405, "Required status checks are expected.")
    sha = pull.merge(method, by=request.login)
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@route("GET", f"{PULL}/commits", READ)
def list_commits(request: Request) -> list[Json]:
    found = request.page(_pull(request).commits[:MAX_COMMITS])
    return [commits.commit(request.repo, sha) for sha in found]


@route("GET", f"{PULL}/files", READ)
def list_files(request: Request) -> list[Json]:
    pull = _pull(request)
    found = request.page(pull.comparison.files[:MAX_FILES])
    return [commits.file(request.repo, pull.head_sha, each) for each in found]


@route("POST", f"{PULL}/requested_reviewers", WRITE, status=201)
def request_reviewers(request: Request) -> Json:
    pull, logins = _pull(request), request.get("reviewers", list) or []
    if pull.author in logins:
        raise ApiError(422, "Review cannot be requested from pull request author.")
    teams = request.get("team_reviewers", list) or []
    if not pull.repo.teams.issuperset(teams) or any(
        x.lower() not in pull.repo.roles for x in logins
    ):
        raise ApiError(
            422,
            "Reviews may only be requested from collaborators. One or more of the users or teams"
            f" you specified is not a collaborator of the {pull.repo.full_name} repository.",
        )
    token = request.token
    if teams and token and token.installation and not grants(token.permissions, "members", "read"):
        message = f"Could not resolve to a node with the global id of '{node_id('T', teams[0])}'."
        raise ApiError(422, "Validation Failed", [message])
    pull.requested_teams = list(dict.fromkeys([*pull.requested_teams, *teams]))
    for login in logins:
        pull.request_review(login, by=request.login)
    return shapes.listed(pull)


@route("GET", f"{PULL}/reviews", READ)
def list_reviews(request: Request) -> list[Json]:
    return [
        shapes.review(each) for each in request.page(_pull(request).posts["pull_request_review"])
    ]


@route("GET", PULL + "/reviews/{id}", READ)
def get_review(request: Request) -> Json:
    review = find_comment(request, "pull_request_review")
    if review.issue.number != _pull(request).number:
        raise ApiError(404, "Not Found")
    return shapes.review(review)


@route("GET", REVIEW_COMMENT, READ)
def get_review_comment(request: Request) -> Json:
    return shapes.review_comment(find_comment(request, "pull_request_review_comment"))


@route("POST", f"{REVIEW_COMMENT}/reactions", WRITE, role="read")
def create_reaction(request: Request) -> Json:
    return react(request, find_comment(request, "pull_request_review_comment"))


@route("GET", f"{REVIEW_COMMENT}/reactions", READ)
def list_reactions(request: Request) -> list[Json]:
    return reactions_to(request, find_comment(request, "pull_request_review_comment"))


@route("DELETE", f"{REVIEW_COMMENT}/reactions/{{reaction}}", WRITE, status=204, role="read")
def delete_reaction(request: Request) -> None:
    unreact(request, find_comment(request, "pull_request_review_comment"))
