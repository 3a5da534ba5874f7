"""The release notes."""

from bot.releases.notes import command

FEATURE = command.feature
COMMANDS = [command.NOTES]
