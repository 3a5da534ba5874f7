"""The summary of a PR's checks: is this failure mine?"""

from bot.ci import command, routes, summary
from bot.core.feature import Feature

FEATURE = Feature(routes.feature, summary.feature)
COMMANDS = [command.CI]
