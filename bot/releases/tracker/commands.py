"""`phase` and `refresh`: the commands that are given on a tracker."""

from bot.commands.call import Call, Origin
from bot.commands.grammar import Command
from bot.commands.replies import answer
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.phases import PHASE_SUBJECT, PHASES, phase_of
from bot.core.trackers import Tracker, as_tracker
from bot.github import markers
from bot.github.limits import Priority
from bot.github.models import Issue
from bot.jobs.model import Lane
from bot.releases.tracker import routes
from bot.releases.tracker.branches import branches_of
from bot.releases.tracker.refresh import EVERYTHING, refresh_board
from bot.spelling import nearest
from bot.store.records import Kind

feature = Feature()

_SAY = "releases/tracker/messages:"
# By tracker: the comment that set its phase. Deliveries come in any order.
_SET_BY = Kind("phase-origin", Origin)


async def _this_tracker(call: Call) -> Tracker | None:
    """None once the caller has been told that this issue is not one."""
    issue = await call.ctx.github.get("issues/{n}", Issue, n=call.number)
    label = call.config.releases.tracker_label
    tracker = as_tracker(issue, label)
    if tracker is None:
        call.explain("releases/tracked:not_a_tracker", label=label, issue=issue)
    return tracker


async def _phase(call: Call) -> None:
    ctx, releases, tracker = call.ctx, call.config.releases, await _this_tracker(call)
    if tracker is None:
        return None
    typed = " ".join(word.text for word in call.line.operands).strip("{}<>[].!")
    name = {name.casefold(): name for name in releases.phases}.get(typed.casefold())
    if name is None:
        current = await phase_of(ctx, tracker, releases)
        others = [name for name in releases.phases if name != current.name]
        guess = next(iter(nearest(typed, releases.phases) or others), current.name)
        values = {"typed": typed, "current": current, "phases": releases.phases, "guess": guess}
        return call.explain(_SAY + "which_phase", **values)
    last = await ctx.records.get(_SET_BY, call.number)
    if last and call.origin.came_before(last):
        return call.explain(_SAY + "phase_overtaken", name=name, user=last.user)
    await ctx.records.put(_SET_BY, call.number, call.origin)
    await ctx.records.put(PHASES, call.number, name)
    # A comment of its own each time: it notifies the release's watchers, and the last one is the
    # phase if the database is lost.
    subject = f"{PHASE_SUBJECT}:{markers.digest(f'{ctx.delivery} {len(call.outcome.parts)}')}"
    text = ctx.render(_SAY + "phase", name=name, rules=releases.phases[name], user=call.user)
    await ctx.comments.put(call.number, subject, text, data=name, once=True, brand_new=True)
    await ctx.enqueue(routes.find.task(version=str(tracker.version)))
    call.done(_SAY + "phase_set", quiet=True, name=name)


async def _refresh(call: Call) -> None:
    ctx, tracker = call.ctx, await _this_tracker(call)
    if tracker is None:
        return None
    async with ctx.git() as repo:
        names = await branches_of(ctx, repo, call.config, tracker)
    if not names:
        return call.explain(_SAY + "no_branch", version=tracker.version)
    branch, *others = names
    task = rebuild.task(branch=branch, number=call.number)
    call.later(task, call.slot("refresh"), _SAY + "rebuilding", branch=branch)
    await ctx.enqueue(*(routes.refresh.task(branch=name, reread=EVERYTHING) for name in others))


@feature.job("board.rebuild", key="board:{branch}", lane=Lane.BACKGROUND, priority=Priority.COMMAND)
async def rebuild(ctx: Context, *, branch: str, number: int) -> None:
    published = await refresh_board(ctx, branch, EVERYTHING)
    if ctx.slot:
        text = ctx.render(_SAY + "rebuilt", branch=branch, number=number, published=published)
        await answer(ctx, ctx.slot, text)


PHASE = Command(
    "phase",
    "On a release tracker: set which picks the release accepts.",
    _phase,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
    operands="NAME",
)
REFRESH = Command(
    "refresh",
    "On a release tracker: rebuild its board from GitHub.",
    _refresh,
    who=lambda _: "Triage access or more",
    role="triage",
    where="issue",
)
