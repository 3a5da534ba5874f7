"""The release audit."""

from bot.core.feature import Feature
from bot.releases.audit import command, notice

FEATURE = Feature(command.feature, notice.feature)
COMMANDS = [command.AUDIT]
