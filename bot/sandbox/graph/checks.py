"""Queries: check runs and comments by their node ids, and a run's annotations and steps."""

from typing import Any

from bot.sandbox import auth
from bot.sandbox.errors import Json
from bot.sandbox.graph.conversation import comment_id
from bot.sandbox.graph.schema import MAX_PAGE, Refusal, connection, define, require, resolves
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes import checks as shapes
from bot.sandbox.shapes.accounts import node_id

define("""
extend type Query { nodes(ids: [ID!]!): [Node]! }
interface Node { id: ID! }
enum CheckAnnotationLevel { FAILURE NOTICE WARNING }
type CheckAnnotation {
  annotationLevel: CheckAnnotationLevel  title: String  message: String!  path: String!
}
type CheckAnnotationConnection { nodes: [CheckAnnotation]  totalCount: Int!  pageInfo: PageInfo! }
enum CheckConclusionState { FAILURE SUCCESS }
type CheckStep { name: String!  conclusion: CheckConclusionState }
type CheckStepConnection { nodes: [CheckStep]  totalCount: Int!  pageInfo: PageInfo! }
type CheckRun implements Node {
  steps(first: Int, last: Int, after: String): CheckStepConnection
  id: ID!  annotations(first: Int, last: Int, after: String): CheckAnnotationConnection
}
""")


@resolves("Query.nodes")
def nodes(_: None, request: Request, ids: list[str]) -> list[object]:
    if len(ids) > MAX_PAGE:
        raise Refusal("ARGUMENT_LIMIT", "You may not provide more than 100 node ids.")
    known: dict[str, object] = {}
    for repo in request.gh.repos.values():
        if auth.can_see(request.token, repo):
            known |= {comment_id(comment): comment for comment in repo.comments.values()}
            for run in repo.checks.runs.values():
                key = node_id("CR", run.id)
                known[key] = {"__typename": "CheckRun", "id": key, "repo": repo, "run": run}
    unknown = "Could not resolve to a node with the global id of '{}'"
    return [known.get(each) or Refusal("NOT_FOUND", unknown.format(each)) for each in ids]


@resolves("CheckRun.annotations")
def annotations(node: Json, request: Request, **paging: Any) -> Json:
    repo, run = node["repo"], node["run"]
    require(request, repo, "checks=read")
    found = [shapes.annotation(repo, run, each) for each in run.annotations]
    shaped = [
        each
        | {"annotationLevel": each["annotation_level"].upper(), "message": each["message"] or ""}
        for each in found
    ]
    return connection(shaped, **paging)


@resolves("CheckRun.steps")
def steps(node: Json, request: Request, **paging: Any) -> Json:
    require(request, node["repo"], "checks=read")
    ran = {"Set up job": "SUCCESS", node["run"].failed_step: "FAILURE"}
    return connection([{"name": name, "conclusion": ran[name]} for name in ran if name], **paging)
