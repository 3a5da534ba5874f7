"""Everything that the bot does, in one router."""

from bot.audit import command as audit
from bot.ci import routes as ci_routes
from bot.ci import summary
from bot.commands.run import command_router
from bot.labels import auto, gate
from bot.labels.commands import LABEL, UNLABEL
from bot.notes import command as notes
from bot.picks import check, run
from bot.picks import commands as picks
from bot.runtime import lifecycle
from bot.runtime.redelivery import redelivery_router
from bot.runtime.router import Router
from bot.tracker import commands as tracker
from bot.tracker import refresh
from bot.tracker import routes as tracker_routes

COMMANDS = [
    *(picks.CHERRY_PICK, picks.CANCEL, check.ACKNOWLEDGE, LABEL, UNLABEL),
    *(tracker.TRACK, tracker.PHASE, tracker.REFRESH, audit.AUDIT, notes.NOTES, summary.CI_COMMAND),
]
_MODULES = (
    *(lifecycle, picks, run, check, gate, auto),
    *(tracker_routes, refresh, tracker, audit, notes, ci_routes, summary),
)
_routed = Router(command_router(COMMANDS), *(module.router for module in _MODULES))
EVERYTHING = Router(_routed, redelivery_router(_routed.routes))
