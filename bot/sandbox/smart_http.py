"""Git over HTTP. Git makes the packs; pushes are judged here, to be refused as on GitHub."""

import asyncio
import os
import re
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from aiohttp import web

from bot.sandbox import auth
from bot.sandbox.errors import ApiError
from bot.sandbox.gitstore.objects import ZERO, Store, git_environment
from bot.sandbox.model import pushes
from bot.sandbox.model.accounts import Token
from bot.sandbox.model.repo import Repo
from bot.sandbox.traffic import Call
from bot.sandbox.world import World

PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack)")
CHALLENGE = {"WWW-Authenticate": 'Basic realm="GitHub"'}
FETCH_CAPABILITIES = [
    "version 2",
    "ls-refs=unborn",
    "fetch=shallow wait-for-done filter",
    "server-option",
    "object-format=sha1",
]
PUSH_CAPABILITIES = "report-status delete-refs side-band-64k quiet ofs-delta object-format=sha1"
FLUSH = b"0000"
UNPACK_LIMIT = 100


def _packet(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return b"%04x" % (len(data) + 4) + data


def _read_lines(body: bytes) -> tuple[list[str], bytes]:
    """A request's packets up to the first flush, and what follows that."""
    lines, offset = [], 0
    while size := int(body[offset : offset + 4], 16):
        lines.append(os.fsdecode(body[offset + 4 : offset + size]).removesuffix("\n"))
        offset += max(size, 4)
    return lines, body[offset + 4 :]


def _token(gh: World, header: str | None) -> Token | None:
    if not header:
        return None
    try:
        user, _, password = b64decode(header.partition(" ")[2]).decode().partition(":")
        token = auth.find_token(gh, password)
        if not token.installation or user == "x-access-token":
            return token
    except (ValueError, ApiError):
        pass
    message = (
        "Invalid username or token. Password authentication is not supported for Git operations."
    )
    raise ApiError(401, message, headers=CHALLENGE)


def _authorize(repo: Repo | None, token: Token | None, pushing: bool) -> Repo:
    if not token and (pushing or not repo or repo.private):
        raise ApiError(401, "No anonymous access.", headers=CHALLENGE)
    if not repo or not auth.can_see(token, repo):
        raise ApiError(404, "Repository not found.")
    if pushing and repo.archived:
        raise ApiError(403, "This repository was archived so it is read-only.")
    try:
        auth.authorize(token, repo, "contents=write" if pushing else "contents=read")
    except ApiError:
        message = f"Permission to {repo.full_name}.git denied to {token and token.login}."
        raise ApiError(403, message) from None
    return repo


async def answer(gh: World, request: web.BaseRequest, call: Call, body: bytes) -> web.Response:
    name, step = PATH.findall(call.path)[0]
    service = call.query.get("service") if step == "info/refs" else step
    if service not in ("git-upload-pack", "git-receive-pack"):
        raise ApiError(403, "Please upgrade your git client.")
    pushing = service == "git-receive-pack"
    token = _token(gh, request.headers.get("Authorization"))
    call.login = token.login if token else None
    repo = _authorize(gh.repo_names.get(name.lower()), token, pushing)
    protocol = request.headers.get("Git-Protocol", "") if gh.git_protocol == 2 else ""
    reply: bytes | AsyncIterator[bytes]
    if step == "info/refs":
        reply = (
            _packet(f"# service={service}\n") + FLUSH + await _advertise(repo, pushing, protocol)
        )
    elif pushing and token:
        reply = await _receive(repo, token, body)
    elif "version=2" in protocol and "command=ls-refs" in (lines := _read_lines(body)[0]):
        reply = _list_refs(repo.store, lines)
    else:
        reply = _upload(repo, protocol, body)
    kind = "advertisement" if step == "info/refs" else "result"
    return web.Response(body=reply, content_type=f"application/x-{service}-{kind}")


async def _advertise(repo: Repo, pushing: bool, protocol: str) -> bytes:
    if pushing:
        refs = sorted(repo.store.refs.items())
        lines = [f"{sha} {ref}" for ref, sha in refs if not ref.startswith("refs/pull/")]
        lines = lines or [f"{ZERO} capabilities^{{}}"]
        lines[0] += f"\0{PUSH_CAPABILITIES}"
    elif "version=2" in protocol:
        lines = FETCH_CAPABILITIES
    else:
        return b"".join([chunk async for chunk in _upload(repo, "", b"", "--advertise-refs")])
    return b"".join(_packet(f"{line}\n") for line in lines) + FLUSH


def _list_refs(store: Store, arguments: list[str]) -> bytes:
    """What `git upload-pack` answers to `ls-refs`, without the cost of a process."""
    prefixes = tuple(
        each.removeprefix("ref-prefix ") for each in arguments if each.startswith("ref-prefix ")
    ) or ("",)
    rows = []
    head = store.refs.get(store.head)
    if "HEAD".startswith(prefixes) and (head or {"unborn", "symrefs"} <= set(arguments)):
        target = f" symref-target:{store.head}" if "symrefs" in arguments else ""
        rows.append(f"{head or 'unborn'} HEAD{target}")
    peels = "peel" in arguments
    for ref in sorted(ref for ref in store.refs if ref.startswith(prefixes)):
        sha = store.refs[ref]
        peeled = store.peel(sha) if peels and ref.startswith("refs/tags/") else sha
        rows.append(f"{sha} {ref}" + (f" peeled:{peeled}" if peeled != sha else ""))
    return b"".join(_packet(f"{row}\n") for row in rows) + FLUSH


async def _upload(repo: Repo, protocol: str, body: bytes, *options: str) -> AsyncIterator[bytes]:
    environment = git_environment() | {"GIT_PROTOCOL": protocol}
    command = ["git", "upload-pack", "--stateless-rpc", *options, str(repo.path)]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, limit=2**20
    )
    assert process.stdin
    assert process.stdout
    try:
        process.stdin.write(body)
        process.stdin.close()
        while chunk := await process.stdout.read(2**20):
            yield chunk
    finally:
        if not process.stdout.at_eof():
            with suppress(ProcessLookupError):
                process.terminate()
        await process.stdout.read()
        await process.wait()


async def _unpack(repo: Repo, pack: bytes) -> bool:
    """`--strict` refuses a pack whose objects point at ones that the repository lacks."""
    count = int.from_bytes(pack[8:12])
    if not count:
        return True
    tool = (
        ["unpack-objects", "-q"]
        if count < UNPACK_LIMIT
        else ["index-pack", "--stdin", "--fix-thin"]
    )
    command = ["git", "-C", str(repo.path), *tool, "--strict"]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=git_environment()
    )
    await process.communicate(pack)
    return process.returncode == 0


async def _receive(repo: Repo, token: Token, body: bytes) -> bytes:
    lines, pack = _read_lines(body)
    commands = [
        line.partition("\0")[0].split() for line in lines if not line.startswith("shallow ")
    ]
    if not commands:
        return b""  # Git probes like this before it sends a large pack.
    unpacked = await _unpack(repo, pack)
    report, notes = [f"unpack {'ok' if unpacked else 'index-pack failed'}\n"], []
    for old, new, ref in commands:
        reason, note = _refusal(repo, token, old, new, ref) if unpacked else ("failed", "")
        if not reason:
            repo.move(ref, new, token.login)
        report.append(f"ng {ref} {reason}\n" if reason else f"ok {ref}\n")
        notes += [_packet(f"\2{note}")] if note else []
    status = b"".join(map(_packet, report)) + FLUSH
    bands = [_packet(b"\1" + status[at : at + 60000]) for at in range(0, len(status), 60000)]
    return b"".join([*notes, *bands, FLUSH])


def _refusal(repo: Repo, token: Token, old: str, new: str, ref: str) -> tuple[str, str]:
    """Why the move is refused, if it is, and what is shown after `remote:`."""
    current = repo.store.refs.get(ref, ZERO)
    if ref.startswith("refs/pull/"):
        return "deny updating a hidden ref", ""
    if current != old:
        cause = "reference already exists" if old == ZERO else f"is at {current} but expected {old}"
        return f"cannot lock ref '{ref}': {cause}", ""
    if not repo.usable_name(ref):
        return f"cannot lock ref '{ref}': directory file conflict", ""
    if new == ZERO and ref == f"refs/heads/{repo.default_branch}":
        return f"refusing to delete the current branch: {ref}", ""
    if new != ZERO and repo.store.kind(repo.store.peel(new)) != "commit":
        return "missing necessary objects", ""
    if path := pushes.forbidden_workflow(repo, ref, new, token):
        deed = f"create or update workflow `{path}` without `workflows` permission"
        return f"refusing to allow a GitHub App to {deed}", ""
    if broken := pushes.violations(repo, ref, new, token.login):
        note = f"error: GH013: Repository rule violations found for {ref}.\n"
        note += f"Review all repository rules at {repo.html_url}/rules?ref={ref}\n\n"
        note += "".join(f"- {violation}\n\n" for violation in broken)
        return "push declined due to repository rule violations", note
    return "", ""
