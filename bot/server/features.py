"""Everything that the bot does, in one router."""

from bot import ci, labels, picks
from bot.commands.dispatch import command_feature
from bot.core.feature import Feature
from bot.releases import audit, notes, tracker
from bot.server import lifecycle
from bot.server.catch_up import catch_up_feature

_PACKAGES = (picks, labels, tracker, audit, notes, ci)

COMMANDS = [command for package in _PACKAGES for command in package.COMMANDS]

_routed = Feature(
    command_feature(COMMANDS), lifecycle.feature, *(package.FEATURE for package in _PACKAGES)
)
EVERYTHING = Feature(_routed, catch_up_feature(_routed.routes))
