"""A repository, its files, collaborators and labels."""

from base64 import encodebytes
from urllib.parse import quote

from bot.sandbox.errors import ApiError, Json, invalid, not_found
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import TREE_MODE, Entry
from bot.sandbox.model.repo import Repo
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import accounts, issues

INLINE_BYTES = 1024 * 1024
COARSE_ROLES = {"triage": "read", "maintain": "write"}
MERGE_SETTINGS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}
FLAGS = {
    "pull": "read",
    "triage": "triage",
    "push": "write",
    "maintain": "maintain",
    "admin": "admin",
}


@route("GET", REPO, "metadata=read")
def get_repo(request: Request) -> Json:
    extra = {"network_count": 0, "subscribers_count": 0}
    extra["allow_auto_merge"] = request.repo.allow_auto_merge
    extra |= {name: each in request.repo.merge_methods for each, name in MERGE_SETTINGS.items()}
    return accounts.repository(request.repo) | extra


@route("GET", REPO + "/collaborators/{login}/permission", "metadata=read")
def get_permission(request: Request) -> Json:
    repo, login = request.repo, request.params["login"]
    token = request.token
    if not token or not (token.covers(repo.id) or repo.allows(token.login, "write")):
        raise ApiError(403, "Must have push access to view collaborator permission.")
    if login.lower() not in request.gh.users:
        raise ApiError(404, f"{login} is not a user")
    name, base = repo.role(login)
    role = {"role_name": "" if name == "none" else name}
    flags = {flag: repo.allows(login, needed) for flag, needed in FLAGS.items()}
    user = accounts.user(request.gh, login) | role | {"permissions": flags}
    return {"permission": COARSE_ROLES.get(base, base), **role, "user": user}


def _content(repo: Repo, ref: str, path: str, entry: Entry) -> Json:
    mode, sha = entry
    folder, blob = mode == TREE_MODE, mode not in (TREE_MODE, trees.SUBMODULE_MODE)
    links = {
        "self": f"{repo.url}/contents/{quote(path)}?ref={quote(ref)}",
        "git": f"{repo.url}/git/{'trees' if folder else 'blobs'}/{sha}",
        "html": f"{repo.html_url}/{'tree' if folder else 'blob'}/{quote(ref)}/{quote(path)}",
    }
    return {
        "type": "dir" if folder else "file",
        "name": path.rpartition("/")[2],
        "path": path,
        "sha": sha,
        "size": len(repo.store.read(sha)[1]) if blob else 0,
        "url": links["self"],
        "git_url": links["git"],
        "html_url": links["html"],
        "download_url": f"{repo.html_url}/raw/{quote(ref)}/{quote(path)}" if blob else None,
        "_links": links,
    }


@route("GET", REPO + "/contents/{path+}", "contents=read")
def get_content(request: Request) -> Json | list[Json] | bytes:
    repo, path = request.repo, request.params["path"].strip("/")
    ref = request.query.get("ref", repo.default_branch)
    if not (commit := repo.resolve(ref)):
        raise ApiError(404, f"No commit found for the ref {ref}")
    entry = trees.find(repo.store, commit, path)
    if not entry or entry[0] == trees.SUBMODULE_MODE:
        raise not_found()
    if entry[0] == TREE_MODE:
        listing = list(repo.store.tree(entry[1]).items())[:1000]
        return [_content(repo, ref, f"{path}/{name}".lstrip("/"), each) for name, each in listing]
    data = repo.store.read(entry[1])[1]
    if "raw" in request.accept:
        return data
    if len(data) > INLINE_BYTES:
        return _content(repo, ref, path, entry) | {"encoding": "none", "content": ""}
    content = encodebytes(data).decode()
    return _content(repo, ref, path, entry) | {"encoding": "base64", "content": content}


@route("GET", f"{REPO}/labels", "issues|pull_requests=read")
def list_labels(request: Request) -> list[Json]:
    labels = request.repo.labels
    return [issues.label(request.repo, labels[key]) for key in request.page(sorted(labels))]


@route("GET", REPO + "/labels/{name+}", "issues|pull_requests=read")
def get_label(request: Request) -> Json:
    if not (label := request.repo.labels.get(request.params["name"].lower())):
        raise not_found()
    return issues.label(request.repo, label)


@route("POST", f"{REPO}/labels", "issues|pull_requests=write", status=201)
def create_label(request: Request) -> Json:
    repo, name = request.repo, request.need("name", str)
    color = request.get("color", str) or "ededed"
    if name.lower() in repo.labels:
        raise invalid("Label", "already_exists", field="name")
    if len(color) != 6 or color.lower().strip("0123456789abcdef"):
        raise invalid("Label", "invalid", field="color")
    label = repo.add_label(name, color, request.get("description", str), by=request.login)
    return issues.label(repo, label)


@route("DELETE", REPO + "/labels/{name+}", "issues|pull_requests=write", status=204)
def delete_label(request: Request) -> None:
    if request.params["name"].lower() not in request.repo.labels:
        raise not_found()
    request.repo.delete_label(request.params["name"], by=request.login)
