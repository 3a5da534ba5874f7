"""The signatures, in a file on a branch of their own. The database has no copy."""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from bot.concurrency import each
from bot.config.cla import CLA
from bot.github.client import GitHub
from bot.github.errors import Refused
from bot.github.models import GitObject, GitRef
from bot.jobs.model import Permanent, Transient

BRANCH, PATH = "pickwick/cla-signatures", "signatures.json"
_KEY = "signedContributors"


class Unreadable(Permanent):
    """A file of signatures is missing or damaged. It is never taken for empty, or overwritten."""


class _Signer(Struct):
    id: int
    version: str = ""


class _File(Struct):
    signers: list[_Signer] = msgspec.field(name=_KEY)


class Blob(Struct):
    sha: str
    content: str = ""
    encoding: str = ""


class GitCommit(Struct):
    tree: GitObject


async def signers(github: GitHub, cla: CLA) -> set[int]:
    """The ids of the accounts that have signed this version."""
    imports = [file for file in cla.imports if file.version == cla.version]
    places = [(BRANCH, PATH), *((file.branch, file.path) for file in imports)]
    own, *imported = await each(_read(github, branch, path) for branch, path in places)
    found = {one.id for one in _parse(own, BRANCH, PATH) if one.version == cla.version}
    for file, content in zip(imports, imported, strict=True):
        if content is None:
            raise Unreadable(f"{file.path} is not on the branch {file.branch}; see cla.imports")
        found |= {one.id for one in _parse(content, file.branch, file.path)}
    return found


async def add(github: GitHub, account: int, version: str, details: dict[str, object]) -> None:
    """The branch only moves forward from the commit that was read, so no signature is lost."""
    ref = await github.find(f"git/ref/heads/{BRANCH}", GitRef)
    parents = [ref.object.sha] if ref else []
    content = await _read(github, parents[0], PATH) if parents else None
    if _Signer(account, version) in _parse(content, BRANCH, PATH):
        return
    whole: dict[str, Any] = msgspec.json.decode(content) if content else {_KEY: []}
    whole[_KEY].append({"id": account, "version": version, **details})
    text = msgspec.json.format(msgspec.json.encode(whole)).decode() + "\n"
    files: dict[str, object] = {
        "tree": [{"path": PATH, "mode": "100644", "type": "blob", "content": text}]
    }
    for parent in parents:
        files["base_tree"] = (await github.get(f"git/commits/{parent}", GitCommit)).tree.sha
    tree = await github.write("POST", "git/trees", files, GitObject)
    commit = {"message": f"Add the signature of {account}", "tree": tree.sha, "parents": parents}
    sha = (await github.write("POST", "git/commits", commit, GitObject)).sha
    try:
        if ref:
            await github.send("PATCH", f"git/refs/heads/{BRANCH}", {"sha": sha})
        else:
            await github.send("POST", "git/refs", {"ref": f"refs/heads/{BRANCH}", "sha": sha})
    except Refused:
        if await github.find(f"git/ref/heads/{BRANCH}", GitRef) != ref:
            raise Transient("another signature came first") from None
        raise


async def _read(github: GitHub, ref: str, path: str) -> bytes | None:
    shape: Any = Blob | list[Any]
    file = await github.find("contents/{+path}{?ref}", shape, path=path, ref=ref)
    if not isinstance(file, Blob):
        return None
    # Past 1 MB, which is some thousands of signatures.
    if file.encoding != "base64":
        file = await github.get(f"git/blobs/{file.sha}", Blob)
    return base64.b64decode(file.content)


def _parse(content: bytes | None, branch: str, path: str) -> list[_Signer]:
    if content is None:
        return []
    try:
        return msgspec.json.decode(content, type=_File, strict=False).signers
    except msgspec.DecodeError as error:
        raise Unreadable(f"{path} on the branch {branch} is damaged: {error}") from None
