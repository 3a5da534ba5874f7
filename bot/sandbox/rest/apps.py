"""The App, its installations, tokens and deliveries; users."""

import re
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from itertools import islice

from bot.sandbox.errors import ApiError, Json, not_found
from bot.sandbox.model.accounts import LEVELS, Installation, Token, grants
from bot.sandbox.rest.routing import REPO, Request, route
from bot.sandbox.shapes import accounts as shapes
from bot.sandbox.times import iso
from bot.sandbox.webhooks import Delivery

JWT_HEADER = urlsafe_b64encode(b'{"alg":"ES256","typ":"JWT"}').decode()
REDELIVERY_SECONDS = 3 * 24 * 3600


@route("GET", "/app", "jwt")
def get_app(request: Request) -> Json:
    gh = request.gh
    return shapes.app(gh, gh.app) | {"installations_count": len(gh.installations)}


@route("POST", "/app-manifests/{code}/conversions", status=201)
def convert_manifest(request: Request) -> Json:
    """The sandbox has one App, which takes on the manifest's name, permissions and events."""
    gh = request.gh
    manifest, expires_at = gh.manifests.pop(request.params["code"], ({}, 0))
    if expires_at <= gh.now():
        raise not_found()
    gh.app = gh.app_named(re.sub(r"[^a-z0-9]+", "-", manifest["name"].lower()).strip("-"))
    gh.permissions = {"metadata": "read", **manifest.get("default_permissions", {})}
    gh.events = set(manifest.get("default_events", []))
    # The manifest's webhook URL may be anywhere: only a test decides where deliveries go.
    secret = gh.secret if "hook_attributes" in manifest else None
    credentials = {"pem": gh.private_key, "client_secret": secrets.token_hex(20)}
    return shapes.app(gh, gh.app) | credentials | {"webhook_secret": secret}


@route("GET", "/app/installations", "jwt")
def list_installations(request: Request) -> list[Json]:
    found = request.page(list(request.gh.installations.values()))
    return [shapes.installation(request.gh, each) for each in found]


def _installation(request: Request) -> Installation:
    for each in request.gh.installations.values():
        if each.id == int(request.params["id"]):
            return each
    raise not_found()


@route("GET", "/app/installations/{id}", "jwt")
def get_installation(request: Request) -> Json:
    return shapes.installation(request.gh, _installation(request))


@route("GET", f"{REPO}/installation", "jwt")
def get_repo_installation(request: Request) -> Json:
    if not request.repo.installation:
        raise not_found()
    return shapes.installation(request.gh, request.repo.installation)


@route("POST", "/app/installations/{id}/access_tokens", "jwt", status=201)
def create_token(request: Request) -> Json:
    gh, installation = request.gh, _installation(request)
    if installation.suspended_at:
        raise ApiError(403, "This installation has been suspended")
    by_name = {gh.repos[each].name.lower(): each for each in installation.repo_ids}
    named = {by_name.get(name.lower(), 0) for name in request.get("repositories", list) or []}
    repo_ids = named | set(request.get("repository_ids", list) or [])
    if not repo_ids <= installation.repo_ids:
        cause = "does not exist or is not accessible to the parent installation"
        raise ApiError(422, f"There is at least one repository that {cause}.")
    if not isinstance(wanted := request.body.get("permissions") or gh.permissions, dict):
        raise ApiError(400, "Problems parsing JSON")
    if not all(v in LEVELS and grants(gh.permissions, name, v) for name, v in wanted.items()):
        raise ApiError(422, "The permissions requested are not granted to this installation.")
    text = f"ghs_{gh.app.id}_{JWT_HEADER}.{secrets.token_urlsafe(288)}.{secrets.token_urlsafe(64)}"
    permissions, expires_at = {"metadata": "read", **wanted}, gh.now() + gh.token_lifetime
    gh.tokens[text] = Token(
        gh.bot_login, installation, permissions, repo_ids or None, expires_at, gh.clock.now()
    )
    repositories = [shapes.repository(gh.repos[each]) for each in sorted(repo_ids)]
    return {
        "token": text,
        "expires_at": iso(expires_at),
        "permissions": permissions,
        "repository_selection": "selected",
        **({"repositories": repositories} if repositories else {}),
    }


@route("GET", "/installation/repositories")
def list_repositories(request: Request) -> Json:
    token = request.token
    if not token or not token.installation:
        raise ApiError(403, "You must authenticate with an installation access token.")
    repos = [repo for repo in request.gh.repos.values() if token.covers(repo.id)]
    listed = [shapes.repository(repo) for repo in request.page(repos)]
    return {"total_count": len(repos), "repository_selection": "selected", "repositories": listed}


@route("GET", "/users/{login}")
def get_user(request: Request) -> Json:
    if request.params["login"].lower() not in request.gh.users:
        raise not_found()
    return {
        **shapes.user(request.gh, request.params["login"]),
        **dict.fromkeys(["name", "company", "blog", "location", "email", "hireable", "bio"]),
        **dict.fromkeys(["public_repos", "public_gists", "followers", "following"], 0),
        **dict.fromkeys(["created_at", "updated_at"], iso(0)),
    }


@route("GET", "/rate_limit")
def get_rate_limit(request: Request) -> Json:
    gh, names = request.gh, ("core", "search", "graphql")
    resources = {name: gh.limits.report(request.payer, name, gh.now()) for name in names}
    return {"resources": resources, "rate": resources["core"]}


@route("GET", "/app/hook/config", "jwt")
def get_hook_config(request: Request) -> Json:
    return shapes.hook_config(request.gh)


def _attempt(delivery: Delivery) -> Json:
    return {
        "id": delivery.id,
        "guid": delivery.guid,
        "delivered_at": iso(delivery.delivered_at),
        "redelivery": delivery.redelivery,
        "duration": round(delivery.duration, 2),
        "status": delivery.status,
        "status_code": delivery.status_code,
        "event": delivery.event,
        "action": delivery.action,
        "installation_id": delivery.payload.get("installation", {}).get("id"),
        "repository_id": delivery.payload.get("repository", {}).get("id"),
    }


def _recent(request: Request, end: int | None = None) -> Iterator[tuple[int, Delivery]]:
    """Newest first, each with the length of the log up to it."""
    log, oldest = request.gh.webhooks.log, request.gh.now() - REDELIVERY_SECONDS
    numbered = ((place, log[place - 1]) for place in range(end or len(log), 0, -1))
    return ((place, each) for place, each in numbered if each.delivered_at > oldest)


@route("GET", "/app/hook/deliveries", "jwt")
def list_deliveries(request: Request) -> list[Json]:
    # An attempt that got no answer has no code, so neither filter finds it.
    ranges = {"success": range(200, 400), "failure": range(400, 600)}
    codes = ranges.get(request.query.get("status", ""), range(600))
    cursor = re.fullmatch(r"(?:v1_(\d{1,9}))?", request.query.get("cursor", ""))
    if not cursor or (end := int(cursor[1] or 0)) > len(request.gh.webhooks.log):
        raise ApiError(400, "Invalid cursor")
    size = min(request.count("per_page", 30), 100)
    wanted = ((place, each) for place, each in _recent(request, end) if each.status_code in codes)
    found = list(islice(wanted, size + 1))
    if len(found) > size:
        request.link(next={"cursor": f"v1_{found[size][0]}"})
    return [_attempt(each) for _, each in found[:size]]


def _delivery(request: Request) -> Delivery:
    for _, each in _recent(request):
        if each.id == int(request.params["id"]):
            return each
    raise not_found()


@route("GET", "/app/hook/deliveries/{id}", "jwt")
def get_delivery(request: Request) -> Json:
    delivery = _delivery(request)
    headers = {"X-GitHub-Delivery": delivery.guid, "X-GitHub-Event": delivery.event}
    sent = {"headers": headers, "payload": delivery.payload}
    return _attempt(delivery) | {"request": sent, "response": {"headers": {}, "payload": None}}


@route("POST", "/app/hook/deliveries/{id}/attempts", "jwt", status=202)
def redeliver(request: Request) -> Json:
    request.gh.webhooks.redeliver(_delivery(request))
    return {}
