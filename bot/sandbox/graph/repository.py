"""Queries: a repository's issues, pull requests and commits."""

from collections.abc import Callable
from typing import Any

from bot.sandbox import auth
from bot.sandbox.errors import Json
from bot.sandbox.graph.schema import Refusal, connection, define, require, resolves
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.model.site import Site
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.accounts import node_id
from bot.sandbox.times import iso

THREAD = """
  id: ID!  number: Int!  title: String!  body: String!  url: URI!  closed: Boolean!
  createdAt: DateTime!  updatedAt: DateTime!  closedAt: DateTime
  author: Actor  milestone: Milestone  repository: Repository!
  labels(first: Int, last: Int, after: String): LabelConnection
"""
define("""
scalar URI  scalar DateTime  scalar GitObjectID
type Query { viewer: User!  repository(owner: String!, name: String!): Repository }
type Repository {
  databaseId: Int  name: String!  nameWithOwner: String!  url: URI!
  pullRequest(number: Int!): PullRequest
  issue(number: Int!): Issue
  issueOrPullRequest(number: Int!): IssueOrPullRequest
  object(oid: GitObjectID, expression: String): GitObject
}
union IssueOrPullRequest = Issue | PullRequest
enum IssueState { OPEN CLOSED }
enum PullRequestState { OPEN CLOSED MERGED }
enum MergeableState { MERGEABLE CONFLICTING UNKNOWN }
interface Actor { login: String! }
type User implements Actor { login: String! }
type Bot implements Actor { login: String! }
type Organization implements Actor { login: String! }
type Label { name: String!  description: String }
type Milestone { number: Int!  title: String! }
type PageInfo { hasNextPage: Boolean!  endCursor: String }
type LabelConnection { nodes: [Label]  totalCount: Int!  pageInfo: PageInfo! }
type PullRequestConnection { nodes: [PullRequest]  totalCount: Int!  pageInfo: PageInfo! }
interface GitObject { oid: GitObjectID! }
type Commit implements GitObject {
  oid: GitObjectID!  message: String!
  associatedPullRequests(first: Int, last: Int, after: String): PullRequestConnection
}
""")
define(f"""
type Issue {{ {THREAD} state: IssueState! }}
type PullRequest {{
  {THREAD}
  state: PullRequestState!  merged: Boolean!  mergedAt: DateTime  mergeCommit: Commit
  baseRefName: String!  baseRefOid: GitObjectID!  headRefName: String!  headRefOid: GitObjectID!
  isDraft: Boolean!  isCrossRepository: Boolean!  mergeable: MergeableState!
  additions: Int!  deletions: Int!  changedFiles: Int!
}}
""")


def _commit(repo: Repo, sha: str | None) -> Json | None:
    return {"__typename": "Commit", "oid": sha, "repo": repo} if sha else None


def actor(gh: Site, login: str) -> Json:
    # Unlike REST, GraphQL gives a bot's login without its suffix.
    return {"__typename": gh.user(login).type, "login": login.removesuffix("[bot]")}


def getters(types: str, **fields: Callable[[Any], Any]) -> None:
    for name, getter in fields.items():
        names = (f"{each}.{name}" for each in types.split())
        resolves(*names)(lambda source, _, getter=getter: getter(source))


getters(
    "Repository",
    databaseId=lambda repo: repo.id,
    nameWithOwner=lambda repo: repo.full_name,
    url=lambda repo: repo.html_url,
)
getters(
    "Issue PullRequest",
    body=lambda issue: issue.body or "",
    url=lambda issue: issue.html_url,
    closed=lambda issue: issue.state == "closed",
    createdAt=lambda issue: iso(issue.created_at),
    updatedAt=lambda issue: iso(issue.updated_at),
    closedAt=lambda issue: iso(issue.closed_at),
    author=lambda issue: actor(issue.gh, issue.author),
    repository=lambda issue: issue.repo,
)
getters("Issue", id=lambda issue: node_id("I", issue.id), state=lambda issue: issue.state.upper())
getters(
    "PullRequest",
    id=lambda pull: node_id("PR", pull.pull_id),
    state=lambda pull: "MERGED" if pull.merged else pull.state.upper(),
    mergedAt=lambda pull: iso(pull.closed_at) if pull.merged else None,
    mergeCommit=lambda pull: _commit(pull.repo, pull.landed_sha),
    baseRefName=lambda pull: pull.base,
    baseRefOid=lambda pull: pull.comparison.base,
    headRefName=lambda pull: pull.head,
    headRefOid=lambda pull: pull.head_sha,
    isDraft=lambda pull: pull.draft,
    isCrossRepository=lambda pull: pull.fork,
    mergeable=lambda pull: {True: "MERGEABLE", False: "CONFLICTING"}.get(pull.mergeable, "UNKNOWN"),
    changedFiles=lambda pull: pull.comparison.size[0],
    additions=lambda pull: pull.comparison.size[1],
    deletions=lambda pull: pull.comparison.size[2],
)
getters("Commit", message=lambda commit: commit["repo"].store.commit(commit["oid"]).message)


@resolves("Query.repository")
def repository(_: None, request: Request, owner: str, name: str) -> Repo:
    repo = request.gh.repo_names.get(f"{owner}/{name}".lower())
    if not repo or not auth.can_see(request.token, repo):
        message = f"Could not resolve to a Repository with the name '{owner}/{name}'."
        raise Refusal("NOT_FOUND", message)
    return repo


def _thread(repo: Repo, request: Request, number: int, noun: str, *kinds: type[Issue]) -> Issue:
    found = repo.threads[number].as_known() if number in repo.threads else None
    if not found or found.deleted or type(found) not in kinds:
        raise Refusal("NOT_FOUND", f"Could not resolve to {noun} with the number of {number}.")
    require(request, repo, "pull_requests=read" if isinstance(found, Pull) else "issues=read")
    return found


@resolves("Repository.pullRequest")
def pull_request(repo: Repo, request: Request, number: int) -> Issue:
    return _thread(repo, request, number, "a PullRequest", Pull)


@resolves("Repository.issue")
def issue(repo: Repo, request: Request, number: int) -> Issue:
    return _thread(repo, request, number, "an Issue", Issue)


@resolves("Repository.issueOrPullRequest")
def issue_or_pull_request(repo: Repo, request: Request, number: int) -> Issue:
    return _thread(repo, request, number, "an issue or pull request", Issue, Pull)


@resolves("Query.viewer")
def viewer(_: None, request: Request) -> Json:
    # Here a bot's login keeps its suffix.
    return {"login": request.token and request.token.login}


@resolves("Repository.object")
def git_object(repo: Repo, request: Request, oid: str = "", expression: str = "") -> Json | None:
    require(request, repo, "contents=read")
    return _commit(repo, repo.resolve(oid or expression))


@resolves("Issue.labels", "PullRequest.labels")
def labels(thread: Issue, _: Request, **paging: Any) -> Json:
    return connection([thread.repo.labels[name.lower()] for name in thread.labels], **paging)


@resolves("Commit.associatedPullRequests")
def associated_pull_requests(commit: Json, request: Request, **paging: Any) -> Json:
    require(request, commit["repo"], "pull_requests=read")
    return connection(commit["repo"].pulls_with(commit["oid"]), **paging)
