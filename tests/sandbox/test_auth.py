import time

import aiohttp
import jwt
import pytest

from bot.sandbox.server import Sandbox


@pytest.mark.parametrize(
    ("offsets", "words"),
    [({"iat": 90}, "('iat')"), ({"exp": -5}, "('exp') must"), ({"exp": 700}, "too far")],
)
async def test_a_jwt_out_of_time_names_the_claim(api, offsets, words):
    claims = {name: int(time.time()) + offset for name, offset in offsets.items()}
    refused = await api.get("/app", token=api.jwt(**claims))
    assert (refused.status, words in refused["message"]) == (401, True)


async def test_app_routes_take_only_the_apps_jwt(gh, repo, api):
    for wrong in (api.token, api.jwt(iss="1"), jwt.encode({}, "k" * 32, "HS256"), ""):
        assert (await api.get("/app", token=wrong)).status == 401
    assert (await api.get("pulls", token=api.jwt())).status == 401
    token, installed = api.jwt(iss=gh.app.client_id), repo.installation.id
    assert (await api.get("/app", token=token))["slug"] == "pickwick"
    assert (await api.get("/app/installations", token=token)).each("id") == [installed]
    assert (await api.get(f"/app/installations/{installed}", token=token))["app_id"] == gh.app_id
    assert (await api.get("installation", token=token))["id"] == installed
    assert (await api.get("/users/pickwick%5Bbot%5D"))["type"] == "Bot"


async def test_tokens_are_scoped_and_expire(gh, repo, api):
    gh.create_repo("acme/secret", private=True)
    gh.create_repo("acme/.github")
    assert (await api.get("/installation/repositories"))["total_count"] == 3
    await api.sign_in(repository_ids=[repo.id], permissions={"issues": "write"})
    assert (len(api.token) > 500, api.token.count(".")) == (True, 2)
    assert (await api.get("/repos/acme/secret")).status == 404
    assert (await api.get("/repos/acme/.github/contents/README.md")).status == 200
    assert (await api("POST", "/repos/acme/.github/issues", {"title": "x"})).status == 403
    repo.open_pull("Fix")
    refused = await api("POST", "issues/1/comments", {"body": "Hello"})
    assert refused.headers["X-Accepted-GitHub-Permissions"] == "pull_requests=write"
    assert (refused.status, (await api("POST", "issues", {"title": "x"})).status) == (403, 201)
    assert (await api.mint(repositories=["missing"])).status == 422
    assert (await api.mint(permissions={"statuses": "write"})).status == 422
    gh.expire_tokens()
    assert (await api.get("issues"))["message"] == "Bad credentials"


async def test_roles(gh, repo, api):
    gh.user("stranger")
    repo.grant("triager", "triage")
    repo.grant("releaser", "release manager", base="write")
    for login, expected in {
        "stranger": ("read", "read"),
        "triager": ("read", "triage"),
        "maintainer": ("write", "maintain"),
        "releaser": ("write", "release manager"),
    }.items():
        reply = await api.get(f"collaborators/{login}/permission")
        assert (reply["permission"], reply["role_name"]) == expected
    assert (await api.get("collaborators/nobody/permission")).status == 404
    repo.private = True
    assert (await api.get("collaborators/stranger/permission"))["permission"] == "none"
    assert (await api.get("issues", token=gh.user_token("stranger"))).status == 404
    assert (await api("POST", "labels", {"name": "x"}, gh.user_token("triager"))).status == 403
    assert (await api("POST", "labels", {"name": "x"}, gh.user_token("releaser"))).status == 201


async def test_installation_life(gh, repo, api, inbox):
    gh.create_repo("acme/other").uninstall()
    gh.suspend("acme")
    assert ((await api.get("issues")).status, (await api.mint()).status) == (403, 403)
    repo.open_issue("Unheard")
    gh.suspend("acme", False)
    repo.uninstall()
    repo.open_issue("Unheard")
    repo.install()
    gh.ping()
    assert await inbox.take() == [
        "installation_repositories.added",
        "installation_repositories.removed",
        *(f"installation.{each}" for each in ("suspend", "unsuspend", "deleted", "created")),
        "ping",
    ]
    assert (await api.get("issues")).status == 401


async def test_enterprise_paths(tmp_path):
    async with Sandbox(tmp_path, enterprise=True) as gh, aiohttp.ClientSession() as session:
        repo = gh.create_repo("acme/widgets")
        session.headers["Authorization"] = f"token {gh.user_token('maintainer')}"
        query = {"query": '{ repository(owner: "acme", name: "widgets") { name } }'}
        assert (await (await session.get(repo.url)).json())["clone_url"] == repo.clone_url
        assert (await session.get(f"{gh.web_url}/repos/acme/widgets")).status == 404
        assert (await session.post(f"{gh.web_url}/api/graphql", json=query)).status == 200
        assert (await session.post(f"{gh.web_url}/api/v3/graphql", json=query)).status == 404


async def test_manifest_flow(gh, api):
    manifest = """{"name": "My \\"Bot\\"", "url": "%s", "redirect_url": "%s/back",
        "hook_attributes": {"url": "%s/webhook"},
        "default_events": ["issue_comment"], "default_permissions": {"issues": "read"}}"""
    form = {"manifest": manifest.replace("%s", gh.web_url)}
    url = f"{gh.web_url}/organizations/acme/settings/apps/new?state=abc"
    assert "My &quot;Bot&quot;" in await (await api.session.post(url, data=form)).text()
    pressed = await api.session.post(url, data=form | {"name": "My Bot"}, allow_redirects=False)
    code, state = pressed.headers["Location"].removeprefix(f"{gh.web_url}/back?code=").split("&")
    made = await api("POST", f"/app-manifests/{code}/conversions", token="")
    assert (state, made["pem"], made["webhook_secret"]) == ("state=abc", gh.private_key, gh.secret)
    assert (made["id"], gh.bot_login, gh.events) == (gh.app_id, "my-bot[bot]", {"issue_comment"})
    assert (await api("POST", f"/app-manifests/{code}/conversions", token="")).status == 404
    lacking = {"manifest": form["manifest"].replace('"issues"', '"contents"')}
    assert (
        "not supported by permissions" in await (await api.session.post(url, data=lacking)).text()
    )
