"""Branches, tags and git refs."""

from fnmatch import fnmatchcase
from urllib.parse import quote

from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.model import pushes
from bot.sandbox.model.repo import Repo
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import commits
from bot.sandbox.shapes.accounts import node_id


def _branch(repo: Repo, name: str, sha: str) -> Json:
    protected = any(fnmatchcase(name, rule.pattern) for rule in repo.rules)
    return {"name": name, "commit": commits.pointer(repo, sha), "protected": protected}


@route("GET", f"{REPO}/branches", "contents=read")
def list_branches(request: Request) -> list[Json]:
    repo = request.repo
    return [_branch(repo, name, sha) for name, sha in request.page(list(repo.branches.items()))]


@route("GET", REPO + "/branches/{branch+}", "contents=read")
def get_branch(request: Request) -> Json:
    repo, name = request.repo, request.params["branch"]
    if not (sha := repo.tip(name)):
        raise ApiError(404, "Branch not found")
    url = f"{repo.url}/branches/{quote(name)}"
    return _branch(repo, name, sha) | {
        "commit": commits.commit(repo, sha),
        "_links": {"self": url, "html": f"{repo.html_url}/tree/{quote(name)}"},
        "protection": {"enabled": False},
        "protection_url": f"{url}/protection",
    }


@route("GET", f"{REPO}/tags", "metadata=read")
def list_tags(request: Request) -> list[Json]:
    repo = request.repo
    return [
        {
            "name": name,
            "node_id": node_id("REF", name),
            "commit": commits.pointer(repo, repo.store.peel(sha)),
            "zipball_url": f"{repo.url}/zipball/refs/tags/{name}",
            "tarball_url": f"{repo.url}/tarball/refs/tags/{name}",
        }
        for name, sha in request.page(list(repo.refs("refs/tags/").items())[::-1])
    ]


def _ref(repo: Repo, ref: str) -> Json:
    sha = repo.store.refs[ref]
    kind = repo.store.kind(sha)
    target = {"type": kind, "sha": sha, "url": f"{repo.url}/git/{kind}s/{sha}"}
    url = f"{repo.url}/git/{quote(ref)}"
    return {"ref": ref, "node_id": node_id("REF", ref), "url": url, "object": target}


@route("GET", REPO + "/git/ref/{ref+}", "contents=read")
def get_ref(request: Request) -> Json:
    ref = f"refs/{request.params['ref']}"
    if ref not in request.repo.store.refs:
        raise not_found()
    return _ref(request.repo, ref)


@route("GET", REPO + "/git/matching-refs/{ref+}", "contents=read")
def match_refs(request: Request) -> list[Json]:
    prefix = f"refs/{request.params['ref']}"
    return [_ref(request.repo, prefix + rest) for rest in request.repo.refs(prefix)]


def _move(request: Request, ref: str, sha: str) -> None:
    repo = request.repo
    if ref.startswith("refs/pull/"):
        raise ApiError(422, "refs/pull/* is read-only.")
    if request.token and pushes.forbidden_workflow(repo, ref, sha, request.token):
        headers = {"X-Accepted-GitHub-Permissions": "contents=write,workflows=write"}
        raise ApiError(403, "Resource not accessible by integration", headers=headers)
    if broken := pushes.violations(repo, ref, sha, request.login):
        raise ApiError(422, "\n\n".join(["Repository rule violations found", *broken, ""]))
    repo.move(ref, sha, request.login)


def _target(request: Request) -> str:
    sha = request.need("sha", str)
    if request.repo.store.kind(sha) not in ("commit", "tag"):
        raise ApiError(422, "Object does not exist")
    return sha


def _existing(request: Request) -> str:
    ref = f"refs/{request.params['ref']}"
    if ref not in request.repo.store.refs:
        raise ApiError(422, "Reference does not exist")
    return ref


@route("POST", f"{REPO}/git/refs", "contents=write", status=201)
def create_ref(request: Request) -> Json:
    ref = request.need("ref", str)
    if ref in request.repo.store.refs:
        raise ApiError(422, "Reference already exists")
    if not request.repo.usable_name(ref):
        raise ApiError(422, f"{ref} is not a valid ref name.")
    _move(request, ref, _target(request))
    return _ref(request.repo, ref)


@route("PATCH", REPO + "/git/refs/{ref+}", "contents=write")
def update_ref(request: Request) -> Json:
    repo, ref, sha = request.repo, _existing(request), _target(request)
    if not request.get("force", bool) and not repo.history.contains(repo.sha(sha), repo.sha(ref)):
        raise ApiError(422, "Update is not a fast forward")
    _move(request, ref, sha)
    return _ref(repo, ref)


@route("DELETE", REPO + "/git/refs/{ref+}", "contents=write", status=204)
def delete_ref(request: Request) -> None:
    ref = _existing(request)
    if ref == f"refs/heads/{request.repo.default_branch}":
        raise ApiError(422, "Cannot delete the default branch")
    _move(request, ref, ZERO)
