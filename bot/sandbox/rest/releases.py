"""Milestones and releases."""

from bot.sandbox.errors import Json, not_found
from bot.sandbox.model.accounts import grants
from bot.sandbox.model.releases import Release
from bot.sandbox.model.repo import Repo
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import issues
from bot.sandbox.shapes.accounts import ids, user
from bot.sandbox.times import iso

FIELDS = ("target_commitish", "name", "body", "draft", "prerelease")


@route("GET", f"{REPO}/milestones", "issues|pull_requests=read")
def list_milestones(request: Request) -> list[Json]:
    repo, state = request.repo, request.query.get("state", "open")
    found = [each for each in repo.releases.milestones.values() if state in ("all", each.state)]
    return [issues.milestone(repo, each) for each in request.page(found)]


def _shape(repo: Repo, release: Release) -> Json:
    url = f"{repo.url}/releases/{release.id}"
    page = f"untagged-{release.id}" if release.draft else release.tag_name
    return {
        **ids("RE", release.id),
        **{name: getattr(release, name) for name in ("tag_name", *FIELDS)},
        "url": url,
        "html_url": f"{repo.html_url}/releases/tag/{page}",
        "assets_url": f"{url}/assets",
        "upload_url": f"{url}/assets{{?name,label}}",
        "tarball_url": None if release.draft else f"{repo.url}/tarball/{release.tag_name}",
        "zipball_url": None if release.draft else f"{repo.url}/zipball/{release.tag_name}",
        "author": user(repo.gh, release.author),
        "created_at": iso(release.created_at),
        "published_at": None if release.draft else iso(release.created_at),
        "assets": [],
    }


def _visible(request: Request) -> list[Release]:
    """Only those who may push see drafts."""
    token, repo = request.token, request.repo
    pusher = token and (
        grants(token.permissions, "contents", "write") or repo.allows(token.login, "write")
    )
    return [each for each in reversed(repo.releases.all) if pusher or not each.draft]


def _release(request: Request) -> Release:
    for each in _visible(request):
        if each.id == int(request.params["id"]):
            return each
    raise not_found()


@route("GET", f"{REPO}/releases", "contents=read")
def list_releases(request: Request) -> list[Json]:
    return [_shape(request.repo, each) for each in request.page(_visible(request))]


@route("GET", REPO + "/releases/{id}", "contents=read")
def get_release(request: Request) -> Json:
    return _shape(request.repo, _release(request))


@route("POST", f"{REPO}/releases", "contents=write", status=201)
def create_release(request: Request) -> Json:
    repo, tag = request.repo, request.need("tag_name", str)
    return _shape(repo, repo.releases.create(tag, by=request.login, **request.pick(*FIELDS)))


@route("PATCH", REPO + "/releases/{id}", "contents=write")
def update_release(request: Request) -> Json:
    release = _release(request)
    request.repo.releases.edit(release, by=request.login, **request.pick("tag_name", *FIELDS))
    return _shape(request.repo, release)
