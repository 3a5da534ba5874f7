"""`audit` and `dismiss` on a tracker."""

import re
from dataclasses import dataclass, replace

import yaml
from packaging.utils import canonicalize_version

from bot.audit.advice import at_once
from bot.audit.comparison import BranchComparison
from bot.audit.findings import FollowUp
from bot.audit.follow_ups import without_decided
from bot.audit.report import Audit, audit_branch
from bot.audit.shown import Shown, with_fixes
from bot.audit.unfinished import Unfinished, find_unfinished, in_milestone
from bot.commands import reconcile, replies
from bot.commands.context import CommandContext
from bot.commands.grammar import Command, Option
from bot.commands.words import sentence
from bot.config.audit import FINDING
from bot.domain.checks import kept_on
from bot.domain.decisions import rejected_on
from bot.domain.findings import is_called
from bot.domain.tasks import Task, update_board
from bot.github.conversations import Conversation
from bot.github.limits import Priority
from bot.github.models import seconds
from bot.history import references
from bot.jobs.model import Lane
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker import dismissals
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.dismissals import Dismissal, Dismissals
from bot.tracker.issues import Tracker, trackers_for
from bot.tracker.refresh import read_rows
from bot.tracker.suggestions import described

router = Router()

_SAY = "audit/messages:"
_UNDO = Option(("--undo",), "Let the finding count again.")

Item = Shown | Unfinished


@dataclass(frozen=True)
class _Findings:
    tracker: Tracker
    audit: Audit
    items: list[Item]
    dismissals: Dismissals

    @property
    def standing(self) -> list[Item]:
        return [each for each in self.items if not self.dismissals.of(each.kind, each.names)]

    @property
    def dismissed(self) -> list[tuple[Item, str, str]]:
        decided = ((each, self.dismissals.of(each.kind, each.names)) for each in self.items)
        return [(each, *decision) for each, decision in decided if decision]

    @property
    def count(self) -> int:
        return sum(each.needs_fix for each in self.standing)


async def _find(ctx: Context, number: int) -> _Findings | None:
    """None once the reply says why there is no audit."""
    if not (tracker := await tracker_at(ctx, number)):
        return None
    config = await ctx.config()
    async with ctx.git() as repo:
        if not (branch := await branch_for(ctx, repo, tracker)):
            await say(ctx, "tracker/messages:no_branch", version=tracker.version)
            return None
        comparison = await BranchComparison.on_remote(repo, config, branch, ctx.repo.full_name)
        tips = comparison.tips
        sides = await repo.divergence(tips[config.trunk], tips[branch], branch)
        rows, history = await read_rows(ctx, repo, sides, tracker.version, branch)
        comparison.histories[branch] = history
        kept, blames = await kept_on(ctx.records, branch), await described(ctx, branch, history)
        audit = await without_decided(ctx, await audit_branch(comparison, branch, kept, blames))
        releases = list(filter(config.picks.is_release_branch, tips))
        planned = await in_milestone(ctx, tracker, branch, releases)
        unfinished = await find_unfinished(ctx, branch, rows, history, planned)
    items: list[Item] = [*await with_fixes(ctx, audit.findings, config.picks), *unfinished]
    if items:
        # A dismissal holds for the branch's later releases, and may be older than the database.
        trackers = await trackers_for(ctx, branch, closed_too=True)
        await reconcile.restore(ctx, *(each.issue.number for each in trackers))
    items = await _not_rejected(ctx, branch, items)
    return _Findings(tracker, audit, items, await Dismissals.read(ctx, branch, tracker.version))


async def _not_rejected(ctx: Context, branch: str, items: list[Item]) -> list[Item]:
    """By the branch that would get the pick. For a missing fix, that can be a newer one."""
    asked = {(fix.target, fix.pull) for it in items if (fix := it.fix) and fix.request}
    # The audited branch's board has restored its own.
    await reconcile.restore(ctx, *(pull for target, pull in asked if pull and target != branch))
    targets = {target for target, _ in asked}
    rejected = {(name, pull) for name in targets for pull in await rejected_on(ctx.records, name)}
    return [it for it in items if not (it.fix and (it.fix.target, it.fix.pull) in rejected)]


async def _ask(call: CommandContext) -> None:
    call.later(run.task(number=call.number), call.reply_to("audit"), _SAY + "working")


@router.job("audit.run", key="audit:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int) -> None:
    if not (found := await _find(ctx, number)):
        return
    audit, standing = found.audit, found.standing
    fixes = [each.fix for each in standing if each.fix]
    headline = ctx.render(_SAY + "headline", audit=audit, count=found.count)
    body = ctx.render(
        _SAY + "findings",
        trunk=audit.trunk,
        items=standing,
        dismissed=found.dismissed,
        line=await at_once(ctx, found.tracker, audit.branch, fixes),
    )
    await say_at_length(ctx, number, "audit", headline, body)


AUDIT = Command(
    "audit",
    "On a tracker: find missing reverts, missing fixes and unfinished requests.",
    _ask,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
)


def _finding_typed(call: CommandContext) -> str:
    """`#12` or a commit id. Empty if the line starts with neither."""
    typed = next((word.text.strip(references.AROUND_A_WORD) for word in call.line.operands), "")
    if number := references.number_typed(typed, call.ctx.repo.full_name):
        return f"#{number}"
    return typed.lower() if re.fullmatch(FINDING, typed.lower()) else ""


async def _ask_to_dismiss(call: CommandContext) -> None:
    finding, undo = _finding_typed(call), call.line.has(_UNDO)
    reason = sentence(call.line.operands[1:]).lstrip(":-–— ")
    if not finding or not (reason or undo):
        return call.explain(_SAY + "how_to_dismiss", finding=finding)
    origin = call.origin
    task = dismiss.task(
        number=call.number,
        finding=finding,
        reason=reason,
        undo=undo,
        at=seconds(origin.said_at),
        comment=int(origin.id.rpartition(":")[2]),
    )
    call.later(task, call.reply_to(f"dismiss:{finding}"), _SAY + "dismissing")


@router.job("audit.dismiss", key="audit:{number}", lane=Lane.GIT, priority=Priority.COMMAND)
async def dismiss(
    ctx: Context, *, number: int, finding: str, reason: str, undo: bool, at: float, comment: int
) -> None:
    """It audits first: a slip of one digit must not hide a finding that is still to come."""
    if not ctx.reply_to or not (found := await _find(ctx, number)):
        return None
    branch, version = found.audit.branch, found.dismissals.version
    if not (meant := [each for each in found.items if is_called(finding, each.names)]):
        return await say(ctx, _SAY + "no_such_finding", finding=finding, items=found.standing)
    kinds = tuple(sorted({each.kind for each in meant}))
    user, release = ctx.reply_to.user, canonicalize_version(version)
    decided = Dismissal(branch, finding, kinds, reason, user, (at, comment), undo, release)
    await replies.note(ctx, ctx.reply_to, decided)
    await dismissals.store(ctx.records, decided)
    if FollowUp.kind in kinds:
        await ctx.enqueue(update_board.task(branch=branch))
    found = replace(found, dismissals=await Dismissals.read(ctx, branch, version))
    await say(
        ctx,
        _SAY + "dismissal",
        decided=decided,
        meant=meant,
        counts=any(each in found.standing for each in meant),
        count=found.count,
        snippet=_for_config(decided, [each for each in meant if isinstance(each, Shown)]),
    )


def _for_config(decided: Dismissal, in_git: list[Shown]) -> str:
    """By commit: git does not know every number."""
    reasons = {each.finding.change.id[:12]: decided.reason for each in in_git}
    section = {"audit": {"dismissed": {decided.branch: reasons}}}
    return yaml.safe_dump(section, allow_unicode=True) if reasons else ""


DISMISS = Command(
    "dismiss",
    "On a tracker: stop counting a finding of the audit. Name it by its number or commit.",
    _ask_to_dismiss,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
    operands="FINDING REASON",
    options=(_UNDO,),
)


@router.on_restore
async def restore_dismissals(ctx: Context, thread: Conversation) -> list[Task]:
    for comment, noted in [] if thread.is_pull else await dismissals.lost(ctx, thread.number):
        calls = await reconcile.confirmed(ctx, thread, comment, noted.user, DISMISS)
        # To let a finding count again takes no right, where only the bot can post its markers.
        if (noted.is_undone and not ctx.me.is_shared) or noted.finding in map(
            _finding_typed, calls
        ):
            await dismissals.store(ctx.records, noted)
    return []
