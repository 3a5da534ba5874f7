"""A release's tracker issue: opening it, its phases, and its live board."""

from bot.core.feature import Feature
from bot.releases.tracker import commands, entries, routes, track

FEATURE = Feature(routes.feature, entries.feature, commands.feature, track.feature)
COMMANDS = [track.TRACK, commands.PHASE, commands.REFRESH]
