"""What REST cannot do with an issue: name the pull requests that close it, and delete it."""

from typing import Any

from bot.sandbox import auth
from bot.sandbox.errors import Json
from bot.sandbox.graph.schema import Refusal, connection, define, require, resolves
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.repo import Repo
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.accounts import node_id

define("""
input DeleteIssueInput { issueId: ID!  clientMutationId: String }
type DeleteIssuePayload { repository: Repository  clientMutationId: String }
extend type Mutation { deleteIssue(input: DeleteIssueInput!): DeleteIssuePayload }
extend type Issue {
  closedByPullRequestsReferences(
    first: Int, last: Int, after: String, includeClosedPrs: Boolean = false
  ): PullRequestConnection
}
""")


@resolves("Issue.closedByPullRequestsReferences")
def closing_pulls(issue: Issue, request: Request, **arguments: Any) -> Json:
    repo, closed_too = issue.repo, arguments.pop("includeClosedPrs")
    assert isinstance(repo, Repo)
    require(request, repo, "pull_requests=read")
    pulls = [
        pull
        for pull in repo.pulls
        if pull.base == repo.default_branch and issue in repo.closed_by(pull.body or "")
        if closed_too or pull.state == "open"
    ]
    return connection(pulls, **arguments)


@resolves("Mutation.deleteIssue")
def delete_issue(_: None, request: Request, input: Json) -> Json:
    wanted = input["issueId"]
    for repo in request.gh.repos.values():
        for issue in repo.issues:
            if node_id("I", issue.id) == wanted and auth.can_see(request.token, repo):
                require(request, repo, "issues=write")
                if not repo.allows(request.login, "admin"):
                    raise Refusal("FORBIDDEN", "Viewer not authorized to delete")
                issue.delete(by=request.login)
                return {**input, "repository": repo}
    raise Refusal("NOT_FOUND", f"Could not resolve to a node with the global id of '{wanted}'")
