"""The environment, as someone who starts the server meets it."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from typer.testing import CliRunner

from bot.cli.app import app
from bot.cli.stage import sandbox_environment
from bot.sandbox.model.accounts import app_key, app_key_pem
from bot.sandbox.server import Sandbox
from bot.settings import load_settings, web_root
from tests.support import GATE

PEM = app_key_pem()
OTHER_KIND_OF_KEY = Ed25519PrivateKey.generate().private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)


@pytest.fixture
def good(tmp_path):
    return {
        "GH_APP_ID": "7",
        "GH_PRIVATE_KEY": PEM,
        "GH_SECRET": "hunter2",
        "GH_API_URL": "http://127.0.0.1:1",
        "HOST": "127.0.0.1",
        "DATA_DIR": str(tmp_path / "data"),
    }


def test_a_bare_start_names_all_that_is_missing():
    run = subprocess.run([sys.executable, "-m", "bot"], env={}, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.splitlines() == [
        "pickwick: GH_APP_ID is not set",
        "pickwick: GH_PRIVATE_KEY (or GH_PRIVATE_KEY_FILE) is not set",
        "pickwick: GH_SECRET is not set",
    ]


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("GH_APP_ID", "", {}),
        ("GH_APP_ID", "hunter2", {}),
        ("GH_SECRET", "  ", {}),
        ("GH_PRIVATE_KEY", "hunter2", {}),
        pytest.param("GH_PRIVATE_KEY", PEM[:900], {}, id="half a key"),
        pytest.param("GH_PRIVATE_KEY", OTHER_KIND_OF_KEY.decode(), {}, id="not RSA"),
        ("GH_PRIVATE_KEY_FILE", "also.pem", {}),
        ("GH_PRIVATE_KEY_FILE", "no/such.pem", {"GH_PRIVATE_KEY": ""}),
        pytest.param("GH_PRIVATE_KEY_FILE", PEM, {"GH_PRIVATE_KEY": ""}, id="a key for a path"),
        ("GH_API_URL", "not a url", {}),
        ("GH_API_URL", "ftp://127.0.0.1", {}),
        ("GH_API_URL", "http://me:hunter2@127.0.0.1:1", {}),
        ("GH_API_URL", "http://127.0.0.1:hunter2", {}),
        ("PORT", "eighty", {}),
        ("PORT", "65536", {}),
        ("DATABASE_URL", "mysql://me:hunter2@127.0.0.1:1/db", {}),
        ("DATABASE_URL", "postgres://me:hunter2/x@127.0.0.1:1/db", {}),
        ("DATABASE_URL", "postgres://me:x@hunter2@127.0.0.1:1/db", {}),
        ("DATABASE_URL", "sqlite:///:memory:", {}),
        ("DATABASE_URL", "", {"DYNO": "web.1"}),
        ("BOT_MENTIONS", "one;two", {}),
        ("WRITES_PER_MINUTE", "0", {}),
        ("WRITES_PER_HOUR", "1e3", {}),
        ("GIT_CACHE_MB", "2GB", {}),
        ("CATCH_UP_SECONDS", "-1", {}),
    ],
)
def test_a_bad_variable_stops_the_start_and_is_named(good, name, value, others):
    unset = dict.fromkeys(os.environ)
    result = CliRunner().invoke(app, ["serve"], env=unset | good | others | {name: value})
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert line.startswith("pickwick: ")
    assert f" {name} " in line
    assert "hunter2" not in result.output
    assert PEM.splitlines()[1] not in result.output


KEYS = {
    "literal \\n": PEM.replace("\n", "\\n"),
    "literal \\r\\n": PEM.replace("\n", "\\r\\n"),
    "CRLF": PEM.replace("\n", "\r\n"),
    "double quotes": '"' + PEM.replace("\n", "\\n") + '"',
    "single quotes": f" '{PEM}'\n",
    "pasted into a one-line field": PEM.replace("\n", " "),
}


@pytest.mark.parametrize("form", KEYS)
def test_the_key_as_people_paste_it(good, form):
    key = load_settings(good | {"GH_PRIVATE_KEY": KEYS[form]}).credentials.private_key
    assert key.public_key() == app_key().public_key()


def test_a_key_file_saved_on_windows(good, tmp_path):
    (tmp_path / "app.pem").write_text(PEM, "utf-8-sig", newline="\r\n")
    variables = good | {"GH_PRIVATE_KEY": "", "GH_PRIVATE_KEY_FILE": str(tmp_path / "app.pem")}
    assert load_settings(variables).credentials.private_key.public_key() == app_key().public_key()


@pytest.mark.parametrize(
    ("api", "pages", "spellings"),
    [
        (
            "https://api.github.com",
            "https://github.com",
            ["", "github.com", "https://GitHub.com/", "http://api.github.com/api/v3"],
        ),
        (
            "https://git.example/api/v3",
            "https://git.example",
            ["git.example", "https://git.example/", "git.example/api", "git.example/api/graphql"],
        ),
        ("https://git.example:8443/api/v3", "https://git.example:8443", ["git.example:8443"]),
        ("https://api.acme.ghe.com", "https://acme.ghe.com", ["https://acme.ghe.com/"]),
        ("http://127.0.0.1:9000", "http://127.0.0.1:9000", ["http://127.0.0.1:9000/"]),
    ],
)
def test_each_address_of_a_github_means_its_api(good, api, pages, spellings):
    for text in [api, *spellings]:
        assert load_settings(good | {"GH_API_URL": text}).api_url == api
    assert web_root(api) == pages


def test_herokus_database_is_reached_over_tls_and_never_shown(good):
    settings = load_settings(good | {"DYNO": "web.1", "DATABASE_URL": "postgres://u:hunter2@db/d"})
    assert settings.storage.database_url == "postgresql+psycopg://u:hunter2@db/d?sslmode=require"
    assert "hunter2" not in repr(settings)


async def test_serving_enterprise_from_a_file_that_the_environment_overrides(tmp_path):
    async with Sandbox(tmp_path / "github", enterprise=True) as gh:
        repo = gh.create_repo("acme/widgets")
        saved = sandbox_environment(gh, tmp_path / "data") | {"GH_SECRET": "stale"}
        text = "".join(f'{name}="{value}"\n' for name, value in saved.items())
        (tmp_path / "saved.env").write_text(text, "utf-8-sig", newline="\r\n")
        server = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "serve", "--env-file", tmp_path / "saved.env"),
            env={"PATH": os.environ["PATH"], "GH_SECRET": gh.secret},
            stderr=subprocess.PIPE,
        )
        try:
            while (entry := json.loads(await server.stderr.readline()))["event"] != "listening":
                pass
            gh.webhook_url = f"http://127.0.0.1:{entry['port']}/webhook"
            pull = repo.open_pull("Fix the crash")
            await gh.until(lambda: repo.check(pull.head_sha, GATE))
        finally:
            server.terminate()
            _, log = await server.communicate()
    assert server.returncode == 0
    assert not any(secret in log.decode() for secret in [gh.secret, *gh.tokens])
