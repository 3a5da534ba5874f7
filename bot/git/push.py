"""Create or delete a branch, only if it is as expected, and explain a refusal."""

import io
import re
from collections.abc import Iterable, Mapping

from bot.git import limits
from bot.git.errors import (
    CommandFailed,
    GitError,
    PushRefused,
    Refusal,
    is_unreadable,
    network_error,
)
from bot.git.process import Git, lines
from bot.proxy import proxy_for

_REFUSALS: dict[Refusal, str] = {
    "workflows": r"refusing to allow .* workflow",
    # Push protection says GH013 too, so it comes first.
    "secret": r"cannot contain secrets|PUSH PROTECTION|GH009|/unblock-secret/",
    "ruleset": r"GH013|rule violations",
    "protected": r"GH006|protected branch",
}
# GitHub's check of workflow files can time out, and two pushes can race for a ref.
_PASSING = re.compile(
    r"Unable to determine if workflow|Internal Server Error|failed to (update|lock)|unpacker error"
    r"|cannot lock ref|reference already exists|missing necessary objects"
)
_NAME_CLASH = re.compile(r"exists; cannot create|directory file conflict")

# The pack is held in memory, so larger pushes are left to git.
MAX_BYTES = 8 * limits.MIB


async def push(git: Git, url: str, ref: str, *, old: str, new: str) -> bool:
    """Move a ref from `old` to `new`, where "" is no ref. False if it is not at `old`."""
    if not ref.isprintable() or ":" in ref:
        raise PushRefused("other", f"{ref!r} is not a valid branch name")
    # The lease is a compare-and-swap on the server. With an empty one, nothing can be overwritten.
    lease = f"--force-with-lease={ref}:{old}"
    options = ("--porcelain", "--no-thin", lease)
    finished = await git.attempt(
        "push", *options, "--", url, f"{new}:{ref}", seconds=limits.NETWORK_SECONDS
    )
    if not finished.code:
        return True
    status = git.scrub(finished.output)
    if "[rejected] (stale info)" in status:
        return False
    verdicts = re.findall(r"\[remote rejected\].*", status)
    detail = "\n".join([*(row.rstrip() for row in finished.errors.splitlines()), *verdicts])
    if "invalid refspec" in detail or _NAME_CLASH.search(detail):
        raise PushRefused("other", detail)
    if is_unreadable(detail):
        raise CommandFailed(detail)
    if _PASSING.search(detail):
        raise GitError(detail)
    for kind, pattern in _REFUSALS.items():
        if re.search(pattern, detail):
            raise PushRefused(kind, detail)
    if verdicts or "archived" in detail:
        raise PushRefused("other", detail)
    raise network_error(detail)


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
            proxy=proxy_for(url),
            timeout=aiohttp.ClientTimeout(total=limits.SILENT_SECONDS, sock_connect=5),
        ) as reply:
            return await reply.read() if reply.status == 200 else b""
    except (aiohttp.ClientError, TimeoutError):
        return b""
