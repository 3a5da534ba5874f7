"""A repository's labels, and those on its threads."""

from bot.github.client import GitHub
from bot.github.errors import Refused
from bot.github.models import Label
from bot.github.writes import STEPS
from bot.store.records import Records


async def list_labels(github: GitHub) -> list[Label]:
    return await github.all("labels", Label)


async def add_labels(github: GitHub, number: int, names: list[str]) -> None:
    """GitHub creates a label that does not exist, so callers pass only ones that they mean."""
    if names:
        await github.send("POST", "issues/{n}/labels", {"labels": names}, n=number)


async def remove_label(github: GitHub, records: Records, number: int, name: str) -> None:
    """It is noted first, because the event does not tell whether the bot meant it."""
    await records.put(STEPS, _removal(number, name), "")
    await github.delete("issues/{n}/labels/{name}", n=number, name=name)


async def was_removed_on_purpose(records: Records, number: int, name: str) -> bool:
    return await records.get(STEPS, _removal(number, name)) is not None


def _removal(number: int, name: str) -> str:
    return f"unlabel:{number}:{name}"


async def create_label(github: GitHub, name: str, color: str, description: str) -> None:
    try:
        label = {"name": name, "color": color, "description": description}
        await github.send("POST", "labels", label)
    except Refused as error:
        if "already_exists" not in error.message:
            raise
