"""GitHub's delays: what its API and git refuse at first, and accept a little later.

Reads that show an earlier state are in `Issue.as_known`.
"""

import re
from base64 import b64decode
from contextlib import suppress

from bot.sandbox.errors import ApiError, Json, invalid, not_found
from bot.sandbox.model.accounts import Token
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.shapes.accounts import node_id
from bot.sandbox.smart_http import CHALLENGE
from bot.sandbox.traffic import Call
from bot.sandbox.world import World

# What a new token gets, until it is this many times `gh.lag` old. Git learns of it last.
TOKEN_STAGES = {401: 1, 403: 2, 404: 3}
GIT_FACTOR = 2

_REPO = re.compile(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(/.*)?")


def refusal(gh: World, call: Call, authorization: str) -> ApiError | None:
    """GraphQL's refusals have status 200, and their errors in `errors`."""
    if not gh.lag:
        return None
    if (token := _token(gh, authorization)) and (error := _new_token(gh, call, token)):
        return error
    body = call.body if isinstance(call.body, dict) else {}
    if call.kind == "graphql":
        return _new_node(gh, body) if call.is_write else None
    if not (match := _REPO.fullmatch(call.path)):
        return None
    name, repo_id, path = match.groups("")
    repo = gh.repos.get(int(repo_id)) if repo_id else gh.repo_names.get(name.lower())
    if repo is None:
        return None
    return _new_thread(repo, call, path) or _new_push(repo, call, path, body)


def _token(gh: World, authorization: str) -> Token | None:
    scheme, _, credential = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            credential = b64decode(credential).decode().partition(":")[2]
    return gh.tokens.get(credential)


def _new_token(gh: World, call: Call, token: Token) -> ApiError | None:
    age = (gh.clock.now() - token.made_at) / gh.lag / (GIT_FACTOR if call.kind == "git" else 1)
    status = next((status for status, until in TOKEN_STAGES.items() if age < until), None)
    if status == 401:
        return ApiError(401, "Bad credentials", headers=CHALLENGE if call.kind == "git" else {})
    # From then on GitHub knows the token, but not yet the repositories that it was narrowed to.
    if status is None or token.repo_ids is None:
        return None
    if call.kind == "git":
        denied = "Write access to repository not granted."
        return ApiError(status, denied if status == 403 else "Repository not found.")
    denied = "Resource not accessible by integration"
    if call.kind == "graphql":
        if status == 403 or call.is_write:
            return _graphql_error("FORBIDDEN", denied, call.body)
        return _graphql_error("NOT_FOUND", "Could not resolve to a Repository.", call.body)
    if not _REPO.fullmatch(call.path):
        return None
    return ApiError(403, denied) if status == 403 else not_found()


def _new_node(gh: World, body: Json) -> ApiError | None:
    for pull in (pull for repo in gh.repos.values() for pull in repo.pulls):
        if not pull.as_known() and f"'{node_id('PR', pull.pull_id)}'" in str(body):
            return _graphql_error("NOT_FOUND", _no_node(pull), body)
    return None


def _new_thread(repo: Repo, call: Call, path: str) -> ApiError | None:
    match = re.match(r"/(?:pulls|issues)/(\d+)", path)
    thread = repo.threads.get(int(match[1])) if match else None
    if thread is None or thread.as_known():
        return None
    if call.method == "GET":
        return not_found()
    return invalid(thread.resource, "unprocessable", field="data", message=_no_node(thread))


def _new_push(repo: Repo, call: Call, path: str, body: Json) -> ApiError | None:
    if (call.method, path) == ("POST", "/pulls"):
        branch = str(body.get("head")).rpartition(":")[2]
        is_new = repo.is_unheard_of(f"refs/heads/{branch}")
        return invalid("PullRequest", "invalid", field="head") if is_new else None
    match = re.match(r"/commits/([0-9a-f]{40})\b", path)
    sha = match[1] if match else str(body.get("head_sha"))
    return ApiError(422, f"No commit found for SHA: {sha}") if repo.is_unheard_of(sha) else None


def _no_node(thread: Issue) -> str:
    node = node_id("PR", thread.pull_id) if isinstance(thread, Pull) else node_id("I", thread.id)
    return f"Could not resolve to a node with the global id of '{node}'."


def _graphql_error(kind: str, message: str, body: object) -> ApiError:
    first_field = re.findall(r"\{(?:\s|\\n)*(\w+)", str(body))[:1]
    return ApiError(200, message, [{"type": kind, "path": first_field, "message": message}])
