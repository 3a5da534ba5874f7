"""The bot's reactions. The time of its thumbs-up tells which version of a comment it has run."""

from msgspec import Struct

from bot.github.client import GitHub
from bot.github.credentials import Identity
from bot.github.models import User

_FOLDERS = {"comment": "issues/comments", "review-comment": "pulls/comments"}


class Reaction(Struct, frozen=True):
    id: int
    created_at: str
    user: User | None = None


def takes_reactions(comment: str) -> bool:
    """`comment` is a key such as `review-comment:3`."""
    return comment.partition(":")[0] in _FOLDERS


async def add_reaction(github: GitHub, comment: str, content: str, not_before: str = "") -> None:
    """One that is there already, and is older than `not_before`, is made anew."""
    path, data = _path(comment), {"content": content}
    reaction = await github.write("POST", path, data, Reaction)
    if reaction.created_at < not_before:
        await github.delete(f"{path}/{reaction.id}")
        await github.send("POST", path, data)


async def liked_at(github: GitHub, me: Identity, comment: str) -> str:
    """Empty if the bot has given it no thumbs-up."""
    found = await github.all(_path(comment) + "{?content}", Reaction, content="+1")
    return next((each.created_at for each in found if me.is_me(each.user)), "")


def _path(comment: str) -> str:
    kind, _, comment_id = comment.partition(":")
    return f"{_FOLDERS[kind]}/{comment_id}/reactions"
