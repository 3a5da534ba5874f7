"""Whether this machine's git can do the work."""

import os
import re
import shutil
from pathlib import Path

from bot.git.errors import GitError
from bot.git.process import Git, sealed_environment

_OLDEST = (2, 39)
_INSTALL = (
    "Install git 2.39 or newer. "
    "On Heroku: heroku buildpacks:add --index 1 heroku-community/apt, and deploy again."
)


class UnfitGit(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause
        self.remedy = remedy


async def usable_version() -> str:
    git = Git(Path("/"), sealed_environment())
    try:
        version = os.fsdecode(await git.run("version")).strip()
        helpers = os.fsdecode(await git.run("--exec-path")).strip()
    except GitError as error:
        raise UnfitGit(f"{error}.", _INSTALL) from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise UnfitGit(f"{version} is too old to pick without a checkout.", _INSTALL)
    if not shutil.which("git-remote-https", path=helpers):
        remedy = "Set GIT_EXEC_PATH to the folder that holds it, or install git again."
        raise UnfitGit(f"git-remote-https is not in {helpers}.", remedy)
    return version
