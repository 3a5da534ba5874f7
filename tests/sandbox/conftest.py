import asyncio
import hmac
import json
import time
from dataclasses import dataclass

import aiohttp
import jwt
import pytest
from aiohttp import web

from bot.sandbox.gitstore.objects import git_environment
from bot.sandbox.model.accounts import app_key
from bot.sandbox.server import Sandbox


@dataclass
class Reply:
    status: int
    headers: object
    body: object

    def __getitem__(self, key):
        return self.body[key]

    def each(self, key):
        return [item[key] for item in self.body]


class Client:
    """Calls the sandbox as the App. Paths that start without a slash are within acme/widgets."""

    def __init__(self, gh, session):
        self.gh, self.session, self.token = gh, session, None

    def jwt(self, **claims):
        now = int(time.time())
        claims = {"iat": now - 60, "exp": now + 540, "iss": str(self.gh.app_id), **claims}
        return jwt.encode(claims, app_key(), "RS256")

    async def mint(self, **scope):
        path = f"/app/installations/{self.gh.installations['acme'].id}/access_tokens"
        return await self("POST", path, scope or None, token=self.jwt())

    async def sign_in(self, **scope):
        self.token = (await self.mint(**scope))["token"]

    async def __call__(self, method, path, body=None, token=None, headers=()):
        if not path.startswith(("/", "http")):
            path = f"/repos/acme/widgets/{path}"
        url = self.gh.api_url + path if path.startswith("/") else path
        token = self.token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **dict(headers)}
        options = {"json": body, "headers": headers, "allow_redirects": False}
        async with self.session.request(method, url, **options) as reply:
            text = await reply.text()
        parsed = json.loads(text) if reply.content_type == "application/json" else text
        return Reply(reply.status, reply.headers, parsed)

    async def get(self, path, **options):
        return await self("GET", path, **options)


@pytest.fixture
async def gh(tmp_path):
    async with Sandbox(tmp_path / "github") as sandbox:
        yield sandbox


@pytest.fixture
def repo(gh):
    lines = "".join(f"line {number}\n" for number in range(1, 21))
    return gh.create_repo("acme/widgets", {"README.md": "Widgets\n", "src/app.py": lines})


@pytest.fixture
async def api(gh, repo):
    async with aiohttp.ClientSession() as session:
        client = Client(gh, session)
        await client.sign_in()
        yield client


class Inbox:
    def __init__(self, gh):
        self.gh, self.received, self.status = gh, [], 202

    async def receive(self, request):
        body = await request.read()
        digest = hmac.new(self.gh.secret.encode(), body, "sha256").hexdigest()
        if request.headers["X-Hub-Signature-256"] != f"sha256={digest}":
            return web.Response(status=401)
        payload = json.loads(body)
        name = ".".join(filter(None, [request.headers["X-GitHub-Event"], payload.get("action")]))
        self.received.append((name, payload, request.headers["X-GitHub-Delivery"]))
        return web.Response(status=self.status)

    async def take(self):
        """The names of the events since the last call; `last` then has their payloads."""
        await self.gh.delivered()
        taken, self.received = self.received, []
        self.last = {name: payload for name, payload, _ in taken}
        self.guids = [guid for _, _, guid in taken]
        return [name for name, _, _ in taken]


@pytest.fixture
async def inbox(gh, repo):
    box = Inbox(gh)
    runner = web.ServerRunner(web.Server(box.receive, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    gh.webhook_url = f"http://127.0.0.1:{runner.addresses[0][1]}/webhook"
    yield box
    gh.webhook_url = None
    await gh.webhooks.close()
    await runner.cleanup()


@pytest.fixture
def git(tmp_path):
    """Runs git in a scratch folder, and returns its exit code and output."""
    folder = tmp_path / "clone"
    folder.mkdir()

    async def run(*args):
        process = await asyncio.create_subprocess_exec(
            "git",
            *args,
            cwd=folder,
            env=git_environment() | {"GIT_TERMINAL_PROMPT": "0", "no_proxy": "*"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode().strip()

    run.folder = folder
    return run
