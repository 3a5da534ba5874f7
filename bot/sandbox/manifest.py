"""The browser's part of registering an App from a manifest."""

import json
import re
import secrets
from html import escape
from urllib.parse import parse_qsl

from aiohttp import web
from yarl import URL

from bot.sandbox.errors import ApiError, Json
from bot.sandbox.model.accounts import EVENT_PERMISSIONS
from bot.sandbox.traffic import Call
from bot.sandbox.world import World

PATH = re.compile(r"(/organizations/[^/]+)?/settings/apps/new")
CODE_LIFETIME = 3600
PAGE = """<!doctype html>
<title>Create GitHub App</title>
<form method="post">
<input type="hidden" name="manifest" value="{manifest}">
<label>GitHub App name <input name="name" value="{name}"></label>
<button type="submit">Create GitHub App</button>
</form>
"""


def _parse(text: str) -> Json:
    try:
        manifest = json.loads(text)
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or "url" not in manifest:
        raise ApiError(422, 'Invalid GitHub App configuration: "url" wasn\'t supplied.')
    if "url" not in manifest.get("hook_attributes", {"url": ""}):
        raise ApiError(422, "Invalid GitHub App configuration: Hook url cannot be blank")
    granted = {"metadata", *manifest.get("default_permissions", {})}
    events = manifest.get("default_events", [])
    if unsupported := [event for event in events if EVENT_PERMISSIONS.get(event) not in granted]:
        cause = f"Default events are not supported by permissions: {', '.join(unsupported)}"
        raise ApiError(422, f"Invalid GitHub App configuration: {cause}")
    return manifest


def answer(gh: World, call: Call, body: bytes) -> web.Response:
    form = dict(parse_qsl(body.decode(), keep_blank_values=True))
    manifest = _parse(form.get("manifest", ""))
    if "name" not in form:
        page = PAGE.format(manifest=escape(form["manifest"]), name=escape(manifest.get("name", "")))
        return web.Response(text=page, content_type="text/html")
    code = secrets.token_hex(20)
    gh.manifests[code] = (manifest | {"name": form["name"]}, gh.now() + CODE_LIFETIME)
    state = {"state": call.query["state"]} if "state" in call.query else {}
    target = URL(manifest.get("redirect_url", gh.web_url)).update_query(code=code, **state)
    return web.Response(status=302, headers={"Location": str(target)})
