"""Commits and comparisons."""

from base64 import encodebytes
from datetime import datetime

from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import TREE_MODE, Signature, run_git
from bot.sandbox.model.merges import Comparison, web_commit
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import commits as shapes
from bot.sandbox.shapes import pulls
from bot.sandbox.shapes.accounts import node_id

FILES_PER_PAGE = 300
COMPARED_COMMITS = 250
_KINDS = {TREE_MODE: "tree", trees.SUBMODULE_MODE: "commit"}


@route("GET", REPO + "/git/commits/{sha}", "contents=read")
def get_git_commit(request: Request) -> Json:
    if request.repo.store.kind(request.params["sha"]) != "commit":
        raise not_found()
    return shapes.git_commit(request.repo, request.params["sha"])


@route("GET", REPO + "/git/blobs/{sha}", "contents=read")
def get_blob(request: Request) -> Json:
    repo, sha = request.repo, request.params["sha"]
    if repo.store.kind(sha) != "blob":
        raise not_found()
    data = repo.store.read(sha)[1]
    names = {"sha": sha, "node_id": node_id("B", sha), "url": f"{repo.url}/git/blobs/{sha}"}
    return names | {"size": len(data), "encoding": "base64", "content": encodebytes(data).decode()}


def _signature(request: Request, role: str) -> Signature | None:
    if not (given := request.get(role, dict)):
        return None
    if not given.get("name") or "email" not in given:
        raise ApiError(422, f"Invalid request.\n\n{role} needs a name and an email.")
    if "date" not in given:
        return request.gh.signature(f"{given['name']} <{given['email']}>")
    when = datetime.fromisoformat(given["date"])
    return Signature(given["name"], given["email"], int(when.timestamp()), f"{when:%z}" or "+0000")


@route("POST", f"{REPO}/git/trees", "contents=write", status=201)
def create_tree(request: Request) -> Json:
    """Of the entries that GitHub takes, only those that have their `content`."""
    repo, base = request.repo, request.get("base_tree", str)
    if base and repo.store.kind(base) != "tree":
        raise ApiError(422, "base_tree is not a valid tree oid")
    given = request.need("tree", list)
    if not all({"path", "mode", "content"} <= entry.keys() for entry in given):
        raise ApiError(422, "Must supply a path, a mode, and either tree.sha or tree.content")
    sha = trees.edit(repo.store, base, {e["path"]: (e["mode"], e["content"]) for e in given})
    entries = [
        {"path": name, "mode": mode.zfill(6), "type": _KINDS.get(mode, "blob"), "sha": found}
        for name, (mode, found) in repo.store.tree(sha).items()
    ]
    return {"sha": sha, "url": f"{repo.url}/git/trees/{sha}", "tree": entries, "truncated": False}


@route("POST", f"{REPO}/git/commits", "contents=write", status=201)
def create_git_commit(request: Request) -> Json:
    repo, message, tree = request.repo, request.need("message", str), request.need("tree", str)
    parents = request.get("parents", list) or []
    if repo.store.kind(tree) != "tree":
        raise ApiError(422, "Tree SHA does not exist")
    if any(repo.store.kind(parent) != "commit" for parent in parents):
        raise ApiError(422, "Parent SHA does not exist or is not a commit object")
    author, committer = _signature(request, "author"), _signature(request, "committer")
    if not (author or committer or "signature" in request.body):
        return shapes.git_commit(repo, web_commit(repo, tree, parents, message, request.login))
    author = author or request.gh.signature(request.login)
    sha = repo.store.write_commit(tree, parents, message, author, committer or author)
    return shapes.git_commit(repo, sha)


def _resolve(request: Request, rev: str) -> str:
    if sha := request.repo.resolve(rev):
        return sha
    raise not_found()


@route("GET", f"{REPO}/commits", "contents=read")
def list_commits(request: Request) -> list[Json]:
    repo, query = request.repo, request.query
    options = [f"--{name}={query[name]}" for name in ("since", "until", "author") if name in query]
    tip, paths = _resolve(request, query.get("sha", "HEAD")), filter(None, [query.get("path")])
    found = run_git(repo.path, "rev-list", "--date-order", *options, tip, "--", *paths).split()
    return [shapes.commit(repo, sha) for sha in request.page(found)]


@route("GET", REPO + "/commits/{ref+}", "contents=read")
def get_commit(request: Request) -> Json | bytes:
    repo, sha = request.repo, request.repo.sha(request.params["ref"])
    if ".sha" in request.accept:
        return sha.encode()
    files = trees.diff(repo.store, trees.parent_tree(repo.store, sha), sha)
    added, deleted = (sum(each.count(sign) for each in files) for sign in "+-")
    return shapes.commit(repo, sha) | {
        "stats": {"additions": added, "deletions": deleted, "total": added + deleted},
        "files": [shapes.file(repo, sha, each) for each in request.page(files, FILES_PER_PAGE)],
    }


@route("GET", REPO + "/commits/{ref}/pulls", "pull_requests=read")
def list_commit_pulls(request: Request) -> list[Json]:
    found = request.repo.pulls_with(request.repo.sha(request.params["ref"]))
    return [pulls.listed(pull) for pull in request.page(found)]


@route("GET", REPO + "/compare/{basehead+}", "contents=read")
def compare(request: Request) -> Json:
    repo, ends = request.repo, request.params["basehead"]
    base, head = (_resolve(request, end.rpartition(":")[2]) for end in ends.partition("...")[::2])
    comparison = Comparison(repo, base, head)
    ahead, behind = len(comparison.commits), len(repo.history.between(head, base))
    paged = "page" in request.query or "per_page" in request.query
    listed = request.page(comparison.commits) if paged else comparison.commits[-COMPARED_COMMITS:]
    files = comparison.files[:FILES_PER_PAGE] if request.count("page", 1) == 1 else []
    page = f"{repo.html_url}/compare/{ends}"
    return {
        "url": f"{repo.url}/compare/{ends}",
        "html_url": page,
        "permalink_url": f"{repo.html_url}/compare/{base}...{head}",
        "diff_url": f"{page}.diff",
        "patch_url": f"{page}.patch",
        "base_commit": shapes.commit(repo, base),
        "merge_base_commit": shapes.commit(repo, comparison.merge_base),
        "status": (("identical", "behind"), ("ahead", "diverged"))[ahead > 0][behind > 0],
        "ahead_by": ahead,
        "behind_by": behind,
        "total_commits": ahead,
        "commits": [shapes.commit(repo, sha) for sha in listed],
        "files": [shapes.file(repo, head, each) for each in files],
    }
