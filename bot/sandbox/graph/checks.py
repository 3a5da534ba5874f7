"""Queries: check runs by their node ids, and their annotations."""

from typing import Any

from bot.sandbox import auth
from bot.sandbox.errors import Json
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
type CheckRun implements Node {
  id: ID!  annotations(first: Int, last: Int, after: String): CheckAnnotationConnection
}
""")


@resolves("Query.nodes")
def nodes(_: None, request: Request, ids: list[str]) -> list[Json | Refusal]:
    if len(ids) > MAX_PAGE:
        raise Refusal("ARGUMENT_LIMIT", "You may not provide more than 100 node ids.")
    runs = {
        node_id("CR", run.id): {"__typename": "CheckRun", "repo": repo, "run": run}
        for repo in request.gh.repos.values()
        if auth.can_see(request.token, repo)
        for run in repo.checks.runs.values()
    }
    unknown = "Could not resolve to a node with the global id of '{}'"
    return [
        runs[each] | {"id": each} if each in runs else Refusal("NOT_FOUND", unknown.format(each))
        for each in ids
    ]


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
