"""Create or delete a branch, only if it is as expected, and explain a refusal."""

import asyncio
import re

from bot.git import limits
from bot.git.errors import (
    CommandFailed,
    GitError,
    PushRefused,
    Refusal,
    is_unreadable,
    network_error,
)
from bot.git.process import Git
from bot.git.wire import FLUSH, Wire, packets
from bot.git.workspace import Workspace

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
_MAX_BYTES = 8 * limits.MIB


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


async def create_ref(wire: Wire, workspace: Workspace, ref: str, sha: str) -> bool:
    """False for anything but plain success: `git push` then tries again, and can say why not."""
    if not wire.is_http or not ref.isprintable() or " " in ref:
        return False
    if (pack := await asyncio.to_thread(workspace.pack_own, sha, _MAX_BYTES)) is None:
        return False
    # An old value of zeros makes the server refuse a ref that exists.
    command = packets([f"{'0' * len(sha)} {sha} {ref}\0 report-status"])
    try:
        return f"ok {ref}\n".encode() in await wire.push(command + FLUSH + pack)
    except GitError:
        return False
