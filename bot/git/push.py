"""Create or delete a branch, only if it is as expected, and explain a refusal."""

import re

from bot.git import limits
from bot.git.errors import CommandFailed, GitError, PushRefused, Refusal
from bot.git.process import Git
from bot.git.wire import network_error

_REFUSALS: dict[Refusal, str] = {
    "workflows": r"refusing to allow .* workflow",
    "ruleset": r"GH013|rule violations",
    "protected": r"GH006|protected branch",
}
# GitHub's check of workflow files can time out, and two pushes can race for a ref.
_PASSING = re.compile(
    r"Unable to determine if workflow|Internal Server Error|failed to (update|lock)|unpacker error"
    r"|cannot lock ref|reference already exists|missing necessary objects"
)
_UNREADABLE = re.compile(
    r"(Could not|unable to) read [0-9a-f]{40}|bad (tree )?object|missing blob|is corrupt|inflate:"
)
_NAME_CLASH = re.compile(r"exists; cannot create|directory file conflict")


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
    if any(_UNREADABLE.search(row) for row in detail.split("\n") if not row.startswith("remote:")):
        raise CommandFailed(detail)
    if _PASSING.search(detail):
        raise GitError(detail)
    for kind, pattern in _REFUSALS.items():
        if re.search(pattern, detail):
            raise PushRefused(kind, detail)
    if verdicts or "archived" in detail:
        raise PushRefused("other", detail)
    raise network_error(detail)
