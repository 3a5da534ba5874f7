"""Why a plan gives no PR, in words, with the way forward."""

from dataclasses import dataclass
from typing import assert_never

from msgspec.structs import replace

from bot.commands.pick_line import SuggestedFix, git_command, pick_command, pick_of
from bot.domain.picks import State
from bot.domain.releases import branch_guess, newest_first
from bot.domain.requests import Request
from bot.engine.results import (
    BuildsOn,
    Clean,
    Conflict,
    NotInChange,
)
from bot.git.commit import Commit
from bot.github.models import Pull
from bot.github.pulls import PullLookup
from bot.history.branch import Present
from bot.history.landing import Ambiguous, NotLanded
from bot.history.sources import BadCommit, NoSuchBranch, Reverted
from bot.picks.description import alteration_of
from bot.picks.planning import NoSuchPull, PlanOrMissing
from bot.picks.solutions import describe_conflict
from bot.runtime.context import Context


@dataclass(frozen=True)
class Outcome:
    # None: the request made no sense, and leaves no trace.
    state: State | None
    text: str
    urgent: bool = False
    waits_for: tuple[int, ...] = ()
    # Its first line says all that the requester needs.
    is_plain: bool = False

    @property
    def needs_person(self) -> bool:
        return self.urgent or self.state not in ("waiting", "open", "present", "merged")


async def outcome_of(
    ctx: Context, plan: PlanOrMissing, source: Pull, target: str, request: Request, users: list[str]
) -> Outcome:
    def say(state: State | None, message: str, **values: object) -> Outcome:
        about = {"source": source.number, "target": target, "users": users}
        return Outcome(state, ctx.render(f"picks/outcomes:{message}", **about, **values))

    again = pick_command(request, target)
    match plan:
        case Clean():
            return say(
                "open", "would_apply", plan=plan, again=again, altered=alteration_of(plan.altered)
            )
        case Conflict():
            text = await describe_conflict(ctx, plan, source, target, request, users)
            return Outcome("conflict", text)
        case Present(reason="all left out"):
            return say("failed", "all_left_out")
        case Present():
            return Outcome("present", say(None, "present", plan=plan).text, is_plain=True)
        case Reverted():
            removal = await _removal(ctx, plan, target, request) if plan.is_on_target else None
            line = pick_command(replace(request, allow_reverted=True), target)
            return say("reverted", "reverted", plan=plan, removal=removal, line=line)
        case BuildsOn():
            text = say("waiting", "builds_on", plan=plan).text
            return Outcome("waiting", text, waits_for=tuple(each.number for each in plan.pending))
        case NotLanded():
            state: State = "closed" if plan.number == source.number else "failed"
            return say(state, "not_landed", plan=plan, again=again, merged=bool(source.merged_at))
        case Ambiguous():
            lines = [
                pick_command(_settled(request, source, plan, commit), target)
                for commit in plan.candidates
            ]
            return say("failed", "ambiguous", plan=plan, lines=lines)
        case NoSuchBranch():
            branches = newest_first(plan.branches)
            guess = branch_guess(target, branches)
            line = pick_command(request, guess) if guess else ""
            return say(None, "no_such_branch", name=plan.name, branches=branches, line=line)
        case BadCommit():
            return say("failed", "bad_commit", plan=plan)
        case NotInChange():
            return say("failed", "not_in_change", plan=plan)
        case NoSuchPull():
            return say("failed", "no_such_pull", number=plan.number)
    assert_never(plan)


async def _removal(ctx: Context, plan: Reverted, target: str, request: Request) -> SuggestedFix:
    """How to take a change that the trunk has undone off the target too."""
    if not plan.status.is_plain:
        return git_command("revert", plan.landing.commits[::-1])
    commits = [*plan.status.reverts, *plan.status.relands]
    pulls = await PullLookup(ctx.github, ctx.repo.full_name).by_commit([commits[-1].id])
    if pull := pulls.get(commits[-1].id):
        return pick_of(commits, pull.number, target, request.category)
    return git_command("cherry-pick -x", commits)


def _settled(request: Request, source: Pull, plan: Ambiguous, commit: Commit) -> Request:
    sha = commit.id[:12]
    if plan.number in (source.number, None):
        return replace(request, commit=sha)
    others = (name for name in request.prerequisites if name != f"#{plan.number}")
    return replace(request, prerequisites=(*others, sha))
