"""Cherry-picks: the request, its life, the pick PR, and the check that it is faithful."""

from bot.core.feature import Feature
from bot.picks import dry_run, fidelity, routes, run
from bot.picks.acknowledge import ACKNOWLEDGE
from bot.picks.cancel import CANCEL
from bot.picks.command import CHERRY_PICK

FEATURE = Feature(run.feature, routes.feature, dry_run.feature, fidelity.feature)
COMMANDS = [CHERRY_PICK, CANCEL, ACKNOWLEDGE]
