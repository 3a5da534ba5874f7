"""A company's network: GitHub behind a proxy, with a certificate from a private CA."""

import asyncio
import ipaddress
import os
import re
import ssl
import subprocess
import sys
from base64 import b64encode
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bot.cli.stage import sandbox_environment
from bot.git.cache import GitCache
from bot.git.errors import GitError
from bot.git.remote import Remote
from bot.proxy import proxy_for
from tests.jobs.processes import ROOT, ServerProcess
from tests.support import PICK, merged, picks_of

LOOPBACK = "127.0.0.1"
LOGIN = "me:hunter2"


def write_certificate(folder):
    """For loopback. It signs itself, so it is also the CA."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Private CA")
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(hosts, critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


async def pass_on(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


async def join(reader, writer, port, origins):
    far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
    origins.add(far_writer.get_extra_info("sockname"))
    await asyncio.gather(pass_on(reader, far_writer), pass_on(far_reader, writer))


@pytest.fixture
async def network(gh, tmp_path, monkeypatch):
    """Moves the sandbox behind HTTPS, and gives a proxy that leads only there."""
    write_certificate(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    state = SimpleNamespace(ca=str(tmp_path / "ca.pem"), clients=set(), tunnels=set())
    plain_port = urlsplit(gh.web_url).port

    async def decrypt(reader, writer):
        state.clients.add(writer.get_extra_info("peername"))
        await join(reader, writer, plain_port, set())

    async def tunnel(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(f"CONNECT {LOOPBACK}:{secure_port} ".encode())
        if b64encode(LOGIN.encode()) not in head:
            writer.write(b"HTTP/1.1 407 Log in\r\nProxy-Authenticate: Basic realm=x\r\n")
            writer.write(b"Connection: close\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await join(reader, writer, secure_port, state.tunnels)

    servers = AsyncExitStack()

    async def listen(handle, **options):
        server = await asyncio.start_server(handle, LOOPBACK, 0, **options)
        servers.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async with servers:
        secure_port = await listen(decrypt, ssl=tls)
        state.proxy = f"http://{LOGIN}@{LOOPBACK}:{await listen(tunnel)}"
        gh.web_url = f"https://{LOOPBACK}:{secure_port}"
        # A bare HTTPS host is taken for Enterprise Server.
        gh.enterprise, gh.api_url = True, f"{gh.web_url}/api/v3"
        for name in ("GIT_SSL_CAINFO", "SSL_CERT_FILE", "NO_PROXY", "no_proxy", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield state


async def test_a_pick_goes_through_the_proxy_and_trusts_the_ca(gh, repo, network, tmp_path):
    (tmp_path / ".netrc").write_text("default login someone password else\n")
    variables = sandbox_environment(gh, tmp_path / "data") | {"HOME": str(tmp_path)}
    variables |= {"HTTPS_PROXY": network.proxy, "SSL_CERT_FILE": network.ca}
    pull = merged(repo)
    async with ServerProcess(variables) as server:
        await server.start()
        gh.webhook_url = f"http://{LOOPBACK}:{server.port}/webhook"
        pull.comment(PICK)
        await gh.until(lambda: picks_of(repo))
    assert repo.read(picks_of(repo)[0].head, "app.py") == "x = 2\n"
    assert network.clients <= network.tunnels
    # The push took its short way, which is not git's.
    assert not any(call.query.get("service") == "git-receive-pack" for call in gh.calls)
    assert "hunter2" not in "".join(server.output)


@pytest.mark.slow
async def test_the_variables_can_come_from_the_env_file(gh, repo, network, tmp_path):
    variables = sandbox_environment(gh, tmp_path / "data") | {"PATH": os.environ["PATH"]}
    file = tmp_path / "pickwick.env"
    file.write_text(f"HTTPS_PROXY={network.proxy}\nSSL_CERT_FILE={network.ca}\n")
    command = [sys.executable, "-m", "bot", "doctor", "--env-file", file, repo.full_name]
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=ROOT, env=variables, capture_output=True, text=True
    )
    assert re.search(r"(?ms)^ok +key .*^ok +fetch ", done.stdout), done.stdout + done.stderr
    assert network.clients <= network.tunnels


async def test_no_proxy_is_obeyed_and_an_unknown_ca_is_not_trusted(
    gh, repo, network, tmp_path, monkeypatch
):
    cache, remote = GitCache(tmp_path / "cache", 10**9), Remote(repo.clone_url, None, 1, 1)
    monkeypatch.setenv("HTTPS_PROXY", network.proxy.removeprefix("http://"))
    assert proxy_for(gh.api_url) == network.proxy
    monkeypatch.setenv("NO_PROXY", f"example.org,{LOOPBACK}")
    assert proxy_for(gh.api_url) is None
    async with cache.open(remote) as git:
        with pytest.raises(GitError, match="certificate"):
            await git.tip("main")
    assert not network.tunnels


async def test_plain_http_goes_to_no_proxy(gh, bot, repo, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://{LOOPBACK}:1")
    await bot.restart()
    assert "**Picked onto" in await bot.ask(merged(repo), PICK)
