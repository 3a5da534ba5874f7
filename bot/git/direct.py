"""Create a ref in one request. `git push` first downloads and looks up every ref of the remote.

See "Smart Service git-receive-pack" in gitprotocol-http(5).
"""

import io
from collections.abc import Iterable, Mapping

from bot.git import limits
from bot.git.process import Git, lines

# The pack is held in memory, so larger pushes are left to git.
MOST_BYTES = 8 * limits.MIB


async def create_ref(
    git: Git, url: str, headers: Mapping[str, str], ref: str, sha: str, remote_has: Iterable[str]
) -> bool:
    """False for anything but plain success: `git push` then tries again, and can say why not."""
    if not url.startswith("http") or not ref.isprintable() or " " in ref:
        return False
    wanted = lines([sha, *(f"^{commit}" for commit in remote_has)])
    pack = await git.attempt("pack-objects", "--revs", "--stdout", "--quiet", stdin=wanted)
    if pack.code:
        return False
    # An old value of zeros makes the server refuse a ref that exists.
    command = f"{'0' * len(sha)} {sha} {ref}\0 report-status".encode()
    report = await _post(url, headers, b"%04x%s0000%s" % (len(command) + 4, command, pack.output))
    return f"ok {ref}\n".encode() in report


async def _post(url: str, headers: Mapping[str, str], body: bytes) -> bytes:
    # The commands that work on a local clone should not wait for this import.
    import aiohttp

    try:
        async with aiohttp.request(
            "POST",
            f"{url}/git-receive-pack",
            data=io.BytesIO(body),
            headers={"Content-Type": "application/x-git-receive-pack-request", **headers},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=limits.SILENT_SECONDS, sock_connect=5),
        ) as reply:
            return await reply.read() if reply.status == 200 else b""
    except (aiohttp.ClientError, TimeoutError):
        return b""
