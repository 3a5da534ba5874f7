"""The summary of a PR's checks: is this failure mine?"""

from bot.commands.grammar import Command
from bot.core.feature import Feature

FEATURE = Feature()
COMMANDS: list[Command] = []
