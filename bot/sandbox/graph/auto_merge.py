"""Mutations: turning auto-merge on and off."""

from bot.sandbox import auth
from bot.sandbox.errors import Json
from bot.sandbox.graph.schema import Refusal, define, require, resolves
from bot.sandbox.model.pulls import Pull
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.accounts import node_id, user

define("""
enum PullRequestMergeMethod { MERGE SQUASH REBASE }
type AutoMergeRequest { mergeMethod: PullRequestMergeMethod! }
extend type PullRequest { autoMergeRequest: AutoMergeRequest }
input EnablePullRequestAutoMergeInput {
  pullRequestId: ID!  mergeMethod: PullRequestMergeMethod = MERGE  expectedHeadOid: GitObjectID
  clientMutationId: String
}
input DisablePullRequestAutoMergeInput { pullRequestId: ID!  clientMutationId: String }
type EnablePullRequestAutoMergePayload { pullRequest: PullRequest  clientMutationId: String }
type DisablePullRequestAutoMergePayload { pullRequest: PullRequest  clientMutationId: String }
type Mutation {
  enablePullRequestAutoMerge(
    input: EnablePullRequestAutoMergeInput!
  ): EnablePullRequestAutoMergePayload
  disablePullRequestAutoMerge(
    input: DisablePullRequestAutoMergeInput!
  ): DisablePullRequestAutoMergePayload
}
""")


def _pull(request: Request, wanted: str) -> Pull:
    for repo in request.gh.repos.values():
        for pull in repo.pulls:
            if node_id("PR", pull.pull_id) == wanted and auth.can_see(request.token, repo):
                require(request, repo, "pull_requests=write")
                require(request, repo, "contents=write")
                return pull
    raise Refusal("NOT_FOUND", f"Could not resolve to a node with the global id of '{wanted}'")


def _obstacle(pull: Pull, expected_head: str | None) -> str | None:
    if not pull.repo.allow_auto_merge:
        return "Auto merge is not allowed for this repository"
    if pull.state != "open" or pull.draft:
        return "Pull request is a draft" if pull.draft else "Pull request is closed"
    if expected_head not in (None, pull.head_sha):
        return "Expected head oid does not match the current head oid"
    return None if pull.blocked else "Pull request is in clean status"


@resolves("PullRequest.autoMergeRequest")
def auto_merge_request(pull: Pull, _: Request) -> Json | None:
    return pull.auto_merge and {"mergeMethod": pull.auto_merge["merge_method"].upper()}


@resolves("Mutation.enablePullRequestAutoMerge")
def enable(_: None, request: Request, input: Json) -> Json:
    pull = _pull(request, input["pullRequestId"])
    if obstacle := _obstacle(pull, input.get("expectedHeadOid")):
        raise Refusal("UNPROCESSABLE", f"Pull request {obstacle}")
    pull.auto_merge = {
        "enabled_by": user(request.gh, request.login),
        "merge_method": (input["mergeMethod"] or "merge").lower(),
        "commit_title": f"{pull.title} (#{pull.number})",
        "commit_message": "",
    }
    pull.emit("auto_merge_enabled", request.login)
    return {**input, "pullRequest": pull}


@resolves("Mutation.disablePullRequestAutoMerge")
def disable(_: None, request: Request, input: Json) -> Json:
    pull = _pull(request, input["pullRequestId"])
    if not pull.auto_merge:
        raise Refusal("UNPROCESSABLE", "Can't disable auto-merge for this pull request.")
    pull.auto_merge = None
    pull.emit("auto_merge_disabled", request.login, reason="Manually disabled by user")
    return {**input, "pullRequest": pull}
