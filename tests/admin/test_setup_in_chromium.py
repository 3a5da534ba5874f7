import asyncio
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from bot.admin.manifest import EVENTS, LEVELS
from bot.cli.common import environment
from bot.sandbox.server import Sandbox
from bot.settings import load_settings
from tests.admin.chromium import IS_INSTALLED, chromium


@pytest.mark.skipif(
    not IS_INSTALLED and not os.environ.get("PICKWICK_REQUIRE_CHROMIUM"),
    reason="chromium and chromedriver are not on PATH",
)
@pytest.mark.slow
async def test_registering_an_organisations_app_on_enterprise(tmp_path):
    async with Sandbox(tmp_path / "github", enterprise=True) as gh:
        gh.permissions, gh.events = {}, set()
        setup = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "setup", "--no-browser", "--github", gh.api_url),
            cwd=tmp_path,
            env={"PYTHONPATH": str(Path(__file__).parents[2])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            umask=0,
        )
        try:
            setup.stdin.write(b"https://pickwick.example/\nacme\n")
            await setup.stdout.readuntil(b"cancels):\n")
            async with chromium(tmp_path / "profile") as browser:
                await browser.open((await setup.stdout.readline()).decode().strip())
                assert "https://pickwick.example/webhook" in await browser.text()
                await browser.click("Continue to GitHub")
                await browser.click("Create GitHub App")
                link = await browser.find("Install the App")
                install_url = await browser.call("GET", f"{link}/attribute/href")
                page = await browser.text()
            output = (await setup.communicate())[0].decode()
        finally:
            if setup.returncode is None:
                setup.kill()

    assert setup.returncode == 0
    assert gh.calls[0].path == "/organizations/acme/settings/apps/new"
    assert (gh.permissions, gh.events) == (LEVELS, set(EVENTS))
    assert install_url == f"{gh.web_url}/apps/pickwick-acme/installations/new"
    assert install_url in output.split()

    saved = tmp_path / "pickwick.env"
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    settings = load_settings(environment(saved))
    assert (settings.credentials.app_id, settings.secret) == (str(gh.app_id), gh.secret)
    assert settings.api_url == gh.api_url
    for secret in (gh.secret, gh.private_key.splitlines()[1]):
        assert secret not in output + page
