"""What every API request goes through: credentials, permissions, limits, ETags and errors."""

import hashlib
import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Any
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from bot.sandbox import auth, rest
from bot.sandbox.errors import ApiError, not_found
from bot.sandbox.rest import routing
from bot.sandbox.rest.routing import Request
from bot.sandbox.traffic import Call
from bot.sandbox.world import World

VERSION = "2022-11-28"

for module in iter_modules(rest.__path__, f"{rest.__name__}."):
    import_module(module.name)


def answer(gh: World, http: web.BaseRequest, call: Call, body: bytes) -> web.Response:
    request = Request(gh, call, http.headers.get("Accept", ""))
    try:
        result = _handle(request, http, body)
    except ApiError as error:
        request.status, result = error.status, error.body
        request.headers |= error.headers
    raw, headers = isinstance(result, bytes), request.headers
    data = result if raw else b"" if result is None else msgspec.json.encode(result)
    if call.method == "GET" and request.status == 200:
        # Headers take no part: a full page stays "not modified" when a next page appears.
        headers["ETag"] = f'W/"{hashlib.sha1(data).hexdigest()}"'
        if http.headers.get("If-None-Match") == headers["ETag"]:
            request.status, data, result = 304, b"", None
    if data:
        kind = "application/vnd.github.raw" if raw else "application/json"
        headers["Content-Type"] = f"{kind}; charset=utf-8"
    if request.token:
        resource = "graphql" if call.kind == "graphql" else "core"
        if request.status != 304 and call.path != "/rate_limit":
            gh.limits.window(request.payer, resource, gh.now()).used += 1
        report = gh.limits.report(request.payer, resource, gh.now()) | {"resource": resource}
        headers |= {f"X-RateLimit-{name.title()}": str(value) for name, value in report.items()}
    headers["X-GitHub-Api-Version-Selected"] = VERSION
    reply = {"status": request.status, "response": None if raw else result, "raw": raw}
    record(gh, call, served=request.served, **reply)
    return web.Response(status=request.status, body=data or None, headers=headers)


def record(gh: World, call: Call, **reply: Any) -> None:
    path = _by_name(gh, call.path)
    sent = {"method": call.method, "path": path, "query": call.query, "request": call.body}
    gh.recorder.write(kind=call.kind, **sent, **reply)


def _by_name(gh: World, path: str) -> str:
    """`/repositories/ID/…` is another name for `/repos/OWNER/REPO/…`."""
    match = re.fullmatch(r"/repositories/(\d+)(/.*)?", path)
    repo = gh.repos.get(int(match[1])) if match else None
    return f"/repos/{repo.full_name}{match[2] or ''}" if match and repo else path


def _handle(request: Request, http: web.BaseRequest, body: bytes) -> Any:
    gh, call = request.gh, request.call
    if call.kind == "rest" and call.path == "/graphql":
        raise not_found()
    route, request.params = routing.find(call.method, _by_name(gh, call.path))
    request.served = True
    if call.body is None and body not in (b"", b"null"):
        raise ApiError(400, "Problems parsing JSON")
    if (version := http.headers.get("X-GitHub-Api-Version", VERSION)) != VERSION:
        raise ApiError(400, f"Unsupported 'X-GitHub-Api-Version' header: {version}")
    scheme, _, credential = http.headers.get("Authorization", "").partition(" ")
    if route.needs == "jwt":
        auth.check_jwt(gh, credential if scheme.lower() == "bearer" else "")
    elif credential:
        request.token = auth.find_token(gh, credential)
        call.login = request.token.login
        if call.path != "/rate_limit":
            resource = "graphql" if call.kind == "graphql" else "core"
            gh.limits.admit(request.payer, resource, call.is_write, gh.now())
    if "=" in route.needs:
        auth.authorize(request.token, request.repo, route.needs, route.role)
        request.headers |= auth.accepted(route.needs)
    if "repo" in request.params and request.params["repo"].lower() != request.repo.name.lower():
        return _redirect(request)
    request.status = route.status
    return route.handler(request)


def _redirect(request: Request) -> dict[str, str]:
    call = request.call
    parts = [request.gh.api_url, "repositories", str(request.repo.id), *call.path.split("/")[4:]]
    url = "/".join(parts) + (f"?{urlencode(call.query)}" if call.query else "")
    request.status, request.headers["Location"] = 301 if call.method == "GET" else 307, url
    return {"message": "Moved Permanently", "url": url}
