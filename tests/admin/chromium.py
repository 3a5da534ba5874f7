"""Headless Chromium, driven through the few WebDriver calls that the tests need."""

import asyncio
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager

import aiohttp

IS_INSTALLED = bool(shutil.which("chromium") and shutil.which("chromedriver"))
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Chromium will not start as root with its sandbox.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    def __init__(self, http, url):
        self.http, self.url = http, url

    async def call(self, method, path, body=None):
        async with self.http.request(method, self.url + path, json=body) as response:
            value = (await response.json())["value"]
        assert response.ok, value
        return value

    async def open(self, url):
        await self.call("POST", "/url", {"url": url})

    async def find(self, words):
        """The button or link with these words, once its page has loaded."""
        path = f"//*[self::a or self::button][.='{words}']"
        found = await self.call("POST", "/element", {"using": "xpath", "value": path})
        return f"/element/{next(iter(found.values()))}"

    async def click(self, words):
        await self.call("POST", f"{await self.find(words)}/click", {})

    async def text(self):
        script = {"script": "return document.body.innerText", "args": []}
        return await self.call("POST", "/execute/sync", script)


@asynccontextmanager
async def chromium(profile):
    driver = await asyncio.create_subprocess_exec(
        "chromedriver", "--port=0", stdout=subprocess.PIPE
    )
    try:
        await driver.stdout.readuntil(b"started successfully")
        port = re.search(r"\d+", (await driver.stdout.readline()).decode())[0]
        options = {
            "binary": shutil.which("chromium"),
            "args": [*FLAGS, f"--user-data-dir={profile}"],
        }
        wanted = {"goog:chromeOptions": options, "timeouts": {"implicit": 30_000}}
        async with aiohttp.ClientSession() as http:
            browser = Browser(http, f"http://127.0.0.1:{port}/session")
            session = await browser.call("POST", "", {"capabilities": {"alwaysMatch": wanted}})
            browser.url += f"/{session['sessionId']}"
            try:
                yield browser
            finally:
                await browser.call("DELETE", "")
    finally:
        driver.terminate()
        await driver.wait()
