"""Commits that GitHub signs. It does so only for those that it makes, with the App as author.

https://docs.github.com/authentication/managing-commit-signature-verification
"""

from msgspec import Struct

from bot.git.commit import Commit
from bot.git.errors import PushRefused
from bot.git.remote import RemoteRepo
from bot.github.errors import Refused
from bot.picks.description import co_author_lines
from bot.runtime.context import Context


class _Object(Struct):
    sha: str


class _Ref(Struct):
    object: _Object


async def verified_head(ctx: Context, repo: RemoteRepo, head: str, onto: str) -> str:
    """Have GitHub make the commits from `onto` to `head` again, with the same trees."""
    commits: list[Commit] = []
    while (sha := commits[0].parents[0] if commits else head) != onto:
        commits.insert(0, await repo.commit(sha))
    parent = onto
    async with repo.uploaded(head):
        for commit in commits:
            credit = co_author_lines([commit])[:1]
            lines = [commit.message.rstrip(), *(c for c in credit if c not in commit.message)]
            content = {"message": "\n".join(lines) + "\n", "tree": commit.tree, "parents": [parent]}
            parent = (await ctx.github.write("POST", "git/commits", content, _Object)).sha
    return parent


async def create_verified_branch(ctx: Context, branch: str, head: str) -> bool:
    """False, and nothing changed, if the branch exists at another commit."""
    try:
        await ctx.github.send("POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": head})
    except Refused as refusal:
        if "rule violations" in refusal.message:
            raise PushRefused("ruleset", refusal.message) from None
        if "already exists" not in refusal.message:
            raise
        found = await ctx.github.get("git/ref/heads/{branch}", _Ref, branch=branch)
        return found.object.sha == head
    return True
