"""The release notes."""

from bot.commands.grammar import Command
from bot.core.feature import Feature

FEATURE = Feature()
COMMANDS: list[Command] = []
