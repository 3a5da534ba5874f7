import html
import os
import re
import subprocess
from pathlib import Path

import aiohttp
import pytest
from dotenv import dotenv_values
from typer.testing import CliRunner
from yarl import URL

from bot.admin.manifest import SetupError, make_plan
from bot.admin.registration import Registration
from bot.cli.app import app

CONVERSION = "/conversions$"


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "pickwick.env"


@pytest.fixture
async def start_url(gh, saved):
    registration = Registration(make_plan(gh.api_url, "pickwick.example", ""), saved)
    async with registration.serving(0) as url:
        yield url


async def visit(url):
    async with aiohttp.request("GET", url) as response:
        return response.status, await response.text()


async def create_app(start_url):
    """Submit our form and GitHub's, and give the address that GitHub sends the browser to."""
    _, page = await visit(start_url)
    action = re.search(r'action="(.*?)"', page)[1]
    form = {"manifest": html.unescape(re.search(r'value="(.*?)"', page)[1]), "name": "Picker"}
    async with aiohttp.request("POST", action, data=form, allow_redirects=False) as response:
        return URL(response.headers["location"])


async def test_the_app_is_private_and_comes_back_to_loopback(gh, start_url):
    back = await create_app(start_url)
    ((manifest, _),) = gh.manifests.values()
    assert manifest["public"] is False
    assert manifest["hook_attributes"]["url"] == "https://pickwick.example/webhook"
    assert (back.host, gh.calls[0].path) == ("127.0.0.1", "/settings/apps/new")


async def test_a_link_from_another_run_spends_nothing(gh, start_url, saved):
    back = await create_app(start_url)
    for url in (back.update_query(state="é"), back.without_query_params("state"), back.origin()):
        status, page = await visit(url)
        assert status == 403
        assert back.query["state"] not in page
    assert (await visit(back.without_query_params("code")))[0] == 400
    assert gh.api_calls == []
    assert not saved.exists()
    assert (await visit(back))[0] == 200


async def test_a_reload_recovers_from_an_outage_and_is_harmless_afterwards(gh, start_url, saved):
    back = await create_app(start_url)
    for status in (502, 0):
        gh.fail("POST", CONVERSION, status)
        assert "Reload this page" in (await visit(back))[1]
        assert not saved.exists()
    assert [(await visit(back))[0] for _ in range(2)] == [200, 200]
    assert dotenv_values(saved)["GH_SECRET"] == gh.secret


async def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_code(gh, start_url, saved):
    back = await create_app(start_url)
    saved.write_text("mine")
    assert "exists" in (await visit(back))[1]
    assert saved.read_text() == "mine"
    saved.unlink()
    assert (await visit(back))[0] == 200


async def test_a_secret_is_made_when_github_gives_none(gh, start_url, saved):
    reply = {"id": 7, "slug": "s", "html_url": gh.web_url, "pem": "k", "webhook_secret": None}
    gh.fail("POST", CONVERSION, 201, body=reply)
    await visit(await create_app(start_url))
    assert re.fullmatch(r"[0-9a-f]{40}", dotenv_values(saved)["GH_SECRET"])


async def test_the_documented_heroku_line_passes_each_variable_whole(start_url, saved, tmp_path):
    await visit(await create_app(start_url))
    manual = (Path(__file__).parents[2] / "docs/operators/deploy.md").read_text()
    (line,) = re.findall(r"(?m)^tr .* heroku config:set.*$", manual)
    heroku = tmp_path / "heroku"
    heroku.write_text('#!/bin/sh\nprintf "%s\\0" "$@" > arguments\n')
    heroku.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    subprocess.check_call(["sh", "-c", line], cwd=tmp_path, env={"PATH": path})  # noqa: ASYNC221
    _, *pairs, _ = (tmp_path / "arguments").read_text().split("\0")
    assert dict(pair.split("=", 1) for pair in pairs) == dotenv_values(saved)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("https://a.herokuapp.com/", "https://a.herokuapp.com/webhook"),
        (" a.example ", "https://a.example/webhook"),
        ("https://a.example/webhook/", "https://a.example/webhook"),
        ("https://a.example/hooks/pickwick", "https://a.example/hooks/pickwick"),
    ],
)
def test_the_webhook_url_as_people_type_it(typed, meant):
    plan = make_plan("github.com", typed, "https://github.com/acme/")
    assert plan.webhook_url == meant
    assert plan.form_url == "https://github.com/organizations/acme/settings/apps/new"


def test_github_com_is_not_given_an_address_that_it_cannot_reach():
    with pytest.raises(SetupError, match="cannot reach localhost"):
        make_plan("github.com", "http://localhost:8080", "")


def test_the_longest_organisation_gets_a_name_that_github_takes():
    manifest = make_plan("github.com", "a.example", "o" * 39).manifest("http://127.0.0.1")
    assert len(manifest["name"]) == 34


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--webhook-url", "my server", "--webhook-url must"),
        ("--org", "acme/widgets", "--org must"),
        ("--github", "nowhere", "--github must"),
        ("--env-file", "old.env", "old.env exists"),
        ("--env-file", "link.env", "link.env exists"),
        ("--env-file", "no/folder.env", "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(tmp_path, monkeypatch, option, value, words):
    monkeypatch.chdir(tmp_path)
    Path("old.env").write_text("mine")
    Path("link.env").symlink_to("elsewhere")
    good = ["--no-browser", "--github", "http://127.0.0.1:1", "--webhook-url", "a.example"]
    result = CliRunner().invoke(app, ["setup", *good, option, value])
    assert result.exit_code == 2
    assert words in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.env", "old.env"]
    assert Path("old.env").read_text() == "mine"
