"""Mutations: deleting an issue, which REST cannot do."""

from bot.sandbox import auth
from bot.sandbox.errors import Json
from bot.sandbox.graph.schema import Refusal, define, require, resolves
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.accounts import node_id

define("""
input DeleteIssueInput { issueId: ID!  clientMutationId: String }
type DeleteIssuePayload { repository: Repository  clientMutationId: String }
extend type Mutation { deleteIssue(input: DeleteIssueInput!): DeleteIssuePayload }
""")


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
