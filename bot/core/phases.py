"""A release's phase, which the manager sets on its tracker and every pick must pass."""

from dataclasses import dataclass

from bot.config.releases import Phase, Releases
from bot.core.context import Context
from bot.core.trackers import Tracker
from bot.store.picks import Request
from bot.store.records import Kind

# The subject of a comment on the tracker whose marker's data is the phase's name.
PHASE_SUBJECT = "phase"

# By the tracker's number. Empty where none was ever set.
PHASES = Kind("phase", str)


@dataclass(frozen=True)
class PhaseInForce:
    name: str
    rules: Phase

    def admits(self, request: Request) -> bool:
        rules = self.rules
        return request.exception or (
            rules.accepts
            and (not rules.categories or request.category in rules.categories)
            and (not rules.require_fixes or bool(request.fixes))
        )


async def phase_of(ctx: Context, tracker: Tracker, releases: Releases) -> PhaseInForce:
    number = tracker.issue.number
    name = await ctx.records.get(PHASES, number)
    if name is None:
        # A lost database must not reopen a closed release.
        marked = await ctx.comments.marked(number) if tracker.issue.comments else []
        names = [marker.data for marker, _ in marked if marker.subject.startswith(PHASE_SUBJECT)]
        found = str(names[-1]) if names else ""
        name = await ctx.records.change(PHASES, number, lambda set_since: set_since or found)
    name = name or next(iter(releases.phases))
    # A phase that the config has since dropped lets nothing in by default.
    return PhaseInForce(name, releases.phases.get(name, Phase(accepts=False)))
