"""Install and start Pickwick as the Dockerfile and the Procfile say, as an ordinary user.

These need root, a package index and PostgreSQL, so only .ci/deploy names this file.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from bot.cli.stage import sandbox_environment
from tests.deploy.dockerfile import ROOT, Image
from tests.support import PICK, merged, open_tracker, picks_of

DYNO_USER = 10002


@pytest.fixture
def stage():
    """A folder that any user can enter, and the environment of a base image with Python."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        (root / "bin").mkdir()
        (root / "bin/python").symlink_to("/usr/bin/python3")
        for_pip = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("PIP_", "SSL_")) or name.lower().endswith("_proxy")
        }
        yield root, for_pip | {"PATH": f"{root}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/"}


def connection_to(gh):
    """What `setup` would write, and a free port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    gh.webhook_url = f"http://127.0.0.1:{port}/webhook"
    variables = sandbox_environment(gh, Path())
    del variables["DATA_DIR"]
    return variables | {"PORT": str(port), "GH_PRIVATE_KEY": gh.private_key.replace("\n", r"\n")}


async def run(command, options):
    done = await asyncio.to_thread(
        subprocess.run, command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    return done.returncode, done.stdout.decode()


@asynccontextmanager
async def serving(command, options):
    assert options["user"] != 0
    server = await asyncio.create_subprocess_exec(*command, stderr=subprocess.PIPE, **options)
    try:
        await asyncio.wait_for(server.stderr.readuntil(b'"listening"'), 60)
        yield
    except asyncio.IncompleteReadError as ended:
        pytest.fail(f"the server did not start: {ended.partial.decode()}")
    finally:
        if server.returncode is None:
            server.terminate()
        print((await asyncio.wait_for(server.communicate(), 25))[1].decode())
    assert server.returncode == 0


async def pick_and_examine(gh, repo, pickwick, options):
    tracker = open_tracker(repo)
    pull = merged(repo)
    pull.comment(PICK)
    await gh.until(lambda: any("Link to landed" in c.body for c in tracker.bot_comments))
    (pick,) = picks_of(repo)
    assert repo.read(pick.head, "app.py") == "x = 2\n"
    code, report = await run([*pickwick, "doctor", repo.full_name], options)
    assert code == 0, report
    scratch = gh.create_repo("acme/scratch")
    as_person = options | {"env": options["env"] | {"GH_TOKEN": gh.user_token("maintainer")}}
    code, steps = await run([*pickwick, "selftest", "--yes", scratch.full_name], as_person)
    assert code == 0, steps
    return report


async def test_the_image(gh, repo, stage):
    image = await asyncio.to_thread(Image, *stage)
    # Here tini is not process 1.
    image.env |= connection_to(gh) | {"TINI_SUBREAPER": "1"}
    options = image.process_options
    # As with `read_only` in compose.yaml, only the volume and /tmp can be written.
    assert (await run(["chmod", "-R", "a-w", image.cwd], options))[0] == 0
    health_check = image.commands["HEALTHCHECK"]
    assert (await run(health_check, options))[0] == 1
    async with serving(image.commands["ENTRYPOINT"] + image.commands["CMD"], options):
        assert await run(health_check, options) == (0, "")
        report = await pick_and_examine(gh, repo, ["pickwick"], options)
    assert f"SQLite at {image.env['DATA_DIR']}/" in report


async def test_heroku(gh, repo, stage):
    root, environment = stage
    slug = root / "app"
    shutil.copytree(ROOT / "bot", slug / "bot", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "bin", slug / "bin")
    for name in ("requirements.txt", ".profile"):
        shutil.copy(ROOT / name, slug)
    os.chown(slug, DYNO_USER, DYNO_USER)
    environment |= {"HOME": str(slug), "PATH": f"{slug}/venv/bin:{environment['PATH']}"}
    identity = {"user": DYNO_USER, "group": DYNO_USER, "extra_groups": []}
    options = {"cwd": slug, "env": environment, **identity}
    build = "python -m venv venv && venv/bin/pip install --requirement requirements.txt"
    code, output = await run(["sh", "-c", build], options)
    assert code == 0, output

    web = dict(line.split(": ", 1) for line in (ROOT / "Procfile").read_text().splitlines())["web"]
    start = ["sh", "-c", f"exec {web}"]
    # The button leaves what was not filled in empty.
    environment |= dict.fromkeys(json.loads((ROOT / "app.json").read_text())["env"], "")
    environment |= connection_to(gh) | {"DYNO": "web.1"}
    code, output = await run(start, options)
    assert (code, output.split()[:2]) == (2, ["pickwick:", "DATABASE_URL"])

    # The throwaway database has no certificate.
    environment["DATABASE_URL"] = os.environ["TEST_DATABASE_URL"] + "?sslmode=disable"
    async with serving(start, options):
        pickwick = ["sh", "-c", '. ~/.profile && exec pickwick "$@"', "heroku-run"]
        report = await pick_and_examine(gh, repo, pickwick, options)
    assert "PostgreSQL at 127.0.0.1" in report
