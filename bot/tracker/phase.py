"""A release's phase: setting it, and reading it back from the tracker's comments."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from bot.commands import reconcile
from bot.commands.context import CommandContext, CommandSource
from bot.commands.grammar import Command
from bot.config.model import Phase, Releases
from bot.domain.picks import Request
from bot.domain.tasks import Task, find_boards
from bot.github import markers
from bot.github.conversations import Conversation
from bot.github.markers import Marker
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.spelling import nearest
from bot.store.records import Kind
from bot.tracker.issues import Tracker, this_tracker

router = Router()

_SUBJECT = "phase"
_SAY = "tracker/messages:"
# By the tracker's number. Empty where none was ever set.
PHASES = Kind("phase", str)
# By tracker: the comment that set its phase. A missed one can come minutes later, and must not
# reopen a release that has been closed since.
_SET_BY = Kind("phase-origin", CommandSource)


class _Announced(Struct, frozen=True):
    """The marker of the comment that announces a phase. Format 1 has only the name."""

    name: str
    user: str
    comment: str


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

    def admits_no_more_than(self, other: "PhaseInForce") -> bool:
        mine, theirs = self.rules, other.rules
        return not mine.accepts or (
            theirs.accepts
            and mine.require_fixes >= theirs.require_fixes
            and (not theirs.categories or set() < set(mine.categories) <= set(theirs.categories))
        )


async def phase_of(ctx: Context, tracker: Tracker, releases: Releases) -> PhaseInForce:
    number = tracker.issue.number
    name = await ctx.records.get(PHASES, number)
    # A lost database must not reopen a closed release.
    if name is None and (not tracker.issue.comments or await reconcile.read(ctx, number)):
        name = await ctx.records.change(PHASES, number, lambda known: known or "")
    return _named(name or "", releases)


def _named(name: str, releases: Releases) -> PhaseInForce:
    name = name or next(iter(releases.phases))
    # A phase that the config has since dropped lets nothing in by default.
    return PhaseInForce(name, releases.phases.get(name, Phase(accepts=False)))


def _typed(call: CommandContext) -> str:
    return " ".join(word.text for word in call.line.operands).strip("{}<>[].!")


async def _phase(call: CommandContext) -> None:
    ctx, releases, tracker = call.ctx, call.config.releases, await this_tracker(call)
    if tracker is None:
        return None
    origin, typed = call.origin, _typed(call)
    name = {name.casefold(): name for name in releases.phases}.get(typed.casefold())
    if name is None:
        current = await phase_of(ctx, tracker, releases)
        others = [name for name in releases.phases if name != current.name]
        guess = next(iter(nearest(typed, releases.phases) or others), current.name)
        values = {"typed": typed, "current": current, "phases": releases.phases, "guess": guess}
        return call.explain(_SAY + "which_phase", **values)
    last = await ctx.records.get(_SET_BY, call.number)
    if last and origin.came_before(last):
        return call.explain(_SAY + "phase_overtaken", name=name, user=last.user)
    await ctx.records.put(_SET_BY, call.number, origin)
    await ctx.records.put(PHASES, call.number, name)
    # A comment of its own each time: it notifies the release's watchers, and is the record.
    version = f"{origin.id} {origin.updated_at} {name} {len(call.outcome.parts)}"
    await ctx.comments.put(
        call.number,
        f"{_SUBJECT}:{markers.digest(version)}",
        ctx.render(_SAY + "phase", name=name, rules=releases.phases[name], user=call.user),
        data=_Announced(name, call.user, origin.id),
        once=True,
        brand_new=ctx.services.was_running_at(origin.created_at),
    )
    await ctx.enqueue(find_boards.task(version=str(tracker.version)))
    call.done(_SAY + "phase_set", quiet=True, name=name)


PHASE = Command(
    "phase",
    "On a release tracker: set which picks the release accepts.",
    _phase,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
    operands="NAME",
)


@router.on_restore
async def restore_phase(ctx: Context, conversation: Conversation) -> list[Task]:
    """The last one that its author's comment and rights confirm.

    A later one that they do not confirm can still make the release stricter: its author may only
    have left the project.
    """
    number = conversation.number
    announced = [
        found
        for remark in conversation.remarks
        if ctx.me.is_me(remark.user) and (found := _announced(markers.read(remark.body)))
    ]
    known, set_by = await ctx.records.get(PHASES, number), await ctx.records.get(_SET_BY, number)
    if not announced or (known is not None and not _is_behind(conversation, announced, set_by)):
        return []
    if isinstance(config := await ctx.config_or_error(), InvalidConfig):
        return []
    unconfirmed: list[str] = []
    name, origin = "", None
    for each in reversed(announced):
        calls = await reconcile.confirmed(ctx, conversation, each.comment, each.user, PHASE)
        origin = next(
            (c.origin for c in calls if _typed(c).casefold() == each.name.casefold()), None
        )
        if origin or not each.comment:
            name = each.name
            break
        unconfirmed.insert(0, each.name)
    for later in unconfirmed:
        if _named(later, config.releases).admits_no_more_than(_named(name, config.releases)):
            name = later
    await ctx.records.change(PHASES, number, lambda now: name if now == known else now)
    await ctx.records.change(_SET_BY, number, lambda now: origin or now if now == set_by else now)
    return []


def _is_behind(
    conversation: Conversation, announced: list[_Announced], set_by: CommandSource | None
) -> bool:
    """As a database that was restored from a backup is."""
    last = conversation.remark(announced[-1].comment)
    if last is None or (set_by and set_by.id == last.key):
        return False
    return set_by is None or (set_by.updated_at or set_by.created_at) < (last.created_at or "")


def _announced(marker: Marker | None) -> _Announced | None:
    if marker is None or not marker.subject.startswith(_SUBJECT):
        return None
    try:
        found: _Announced | str = msgspec.convert(marker.data, _Announced | str)
    except msgspec.ValidationError:
        return None
    return _Announced(found, "", "") if isinstance(found, str) else found
