"""The release manager's desk: the tracker's board, phases, the audit and the notes."""

from bot.commands.grammar import Command
from bot.core.context import Context
from bot.core.feature import Feature

FEATURE = Feature()
COMMANDS: list[Command] = []


@FEATURE.job("board.refresh", key="board:{branch}")
async def refresh(ctx: Context, *, branch: str) -> None:
    pass
