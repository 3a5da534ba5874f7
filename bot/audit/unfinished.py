"""What only GitHub knows: requests that never merged, and a milestone's PRs that are not in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec.structs import replace

from bot.audit.advice import asking
from bot.audit.findings import category_or_first
from bot.commands.pick_line import SuggestedFix
from bot.commands.words import quote
from bot.domain.checks import CHECKED
from bot.domain.findings import Name
from bot.domain.picks import PICKS, Pick, State
from bot.domain.releases import is_title_of
from bot.domain.requests import Request
from bot.git.commit import Span, by_id, first_parents
from bot.git.merge import would_alter
from bot.github.models import Issue, Milestone
from bot.github.pulls import PullFacts, PullLookup
from bot.history.branch import BranchHistory, Removed
from bot.history.changes import Change
from bot.runtime.context import Context
from bot.tracker.issues import Tracker, as_tracker
from bot.tracker.rows import Row

# As many commits as a rebased pull request is looked for in.
_LONGEST_REBASE = 50

_OfPull = Literal["unchecked", "undone", "failing", "stuck", "stale", "unapproved"]
_OfRequest = Literal["applies", "admitted"]
_OfMilestone = Literal["missed", "removed", "unmerged", "issue"]


@dataclass(frozen=True)
class Unfinished:
    """A pull request that was meant for the branch and is not on it, or an issue still to fix."""

    number: int
    title: str
    state: State | _OfPull | _OfRequest | _OfMilestone
    fix: SuggestedFix | None
    # The other side of a pick: its PR, or for that its sources.
    related: Sequence[int] = ()
    needs_fix = True

    @property
    def kind(self) -> str:
        if self.state == "issue":
            return "issue"
        return "planned" if self.state in get_args(_OfMilestone) else "request"

    @property
    def names(self) -> set[Name]:
        return {self.number, *self.related}

    @property
    def ref(self) -> str:
        return f"#{self.number}"


async def find_unfinished(
    ctx: Context,
    branch: str,
    rows: Sequence[Row],
    history: BranchHistory,
    milestone: Sequence[Issue],
) -> list[Unfinished]:
    """From the board's rows: the requests, and then the rest of the milestone."""
    config = await ctx.config()
    plain = Request("", category_or_first("critical", config.picks))
    picks = {pick.source: pick for pick in await ctx.records.all(PICKS, bucket=branch)}
    found = [await _open(ctx, row, plain) for row in rows if row.is_open]
    covered = {number for row in rows if row.delivers or row.rejection for number in row.sources}
    stalled = {
        number: row
        for row in sorted(rows, key=lambda row: row.state != "closed")
        if not row.is_open and row.state in (*Pick.LIVE, "closed")
        for number in row.sources
        if number not in covered
    }
    planned = [each.number for each in milestone if each.pull_request]
    lookup = PullLookup(ctx.github, ctx.repo.full_name)
    facts = await lookup.by_number([*stalled, *planned], body=True)
    for number, row in sorted(stalled.items()):
        pick = picks.get(number)
        is_cancelled = pick is not None and pick.state == "cancelled"
        if (
            number in facts
            and not is_cancelled
            and await _is_wanted(history, facts[number]) is not False
        ):
            request = pick.request if pick else replace(plain, category=row.category)
            request = replace(request, category=request.category or plain.category)
            found.append(await _stalled(ctx, history, row, facts[number], request, branch))
    undone = [row for row in rows if row.why in ("here", "lost")]
    removed = await _removed(history, [facts[n] for n in planned if n in facts])
    for pull in (facts[n] for n in planned if n in facts and n not in {*covered, *stalled}):
        state: _OfMilestone = "unmerged"
        if pull.number in removed or await _is_wanted(history, pull):
            was_there = pull.number in removed or any(pull.number in row.sources for row in undone)
            state = "removed" if was_there else "missed"
        elif pull.state != "OPEN" or pull.base_ref_name != config.trunk:
            continue
        fix = await asking(ctx, plain, branch, pull.number, pull.body)
        found.append(Unfinished(pull.number, pull.title, state, fix))
    issues = (each for each in milestone if each.is_open and not each.pull_request)
    return [*found, *(Unfinished(each.number, each.title, "issue", None) for each in issues)]


async def in_milestone(
    ctx: Context, tracker: Tracker, branch: str, releases: list[str]
) -> list[Issue]:
    """Its issues and pull requests. A tracker is often in it, and stays open until the end."""
    label = (await ctx.config()).releases.tracker_label
    milestones = await ctx.github.all("milestones{?state}", Milestone, state="all")
    found = [
        issue
        for milestone in milestones
        if is_title_of(milestone.title, tracker.version, branch, releases)
        for issue in await ctx.github.all(
            "issues{?milestone,state}", Issue, milestone=milestone.number, state="all"
        )
        if not as_tracker(issue, label)
    ]
    return sorted(found, key=lambda issue: issue.number)


def _landing(history: BranchHistory, pull: PullFacts) -> Change | None:
    """None unless it landed after the cut."""
    merged = [pull.merge_commit.oid] if pull.merge_commit else []
    landings = history.tracer.numbered([pull.number]) or history.tracer.with_ids(merged)
    return next(reversed(landings), None)


async def _is_wanted(history: BranchHistory, pull: PullFacts) -> bool | None:
    """Whether the trunk has it and the branch has not. None unless it landed after the cut."""
    if not (landing := _landing(history, pull)):
        return None
    parts = [change.commit for change in history.ahead if change.merge is landing.commit]
    if not (await history.on_trunk([landing]))[landing].in_effect:
        return False
    found = await history.presence(landing, parts)
    return found is None or (isinstance(found, Removed) and found.is_undone)


async def _removed(history: BranchHistory, pulls: Sequence[PullFacts]) -> set[int]:
    """Those from before the cut that the branch has undone, and the trunk has not."""
    numbers = {pull.merge_commit.oid: pull.number for pull in pulls if pull.merge_commit}
    found = await history.repo.find_commits(numbers.keys() - by_id(history.trunk_commits).keys())
    later = by_id(await history.repo.commits(found, [history.cut]))
    old = [Change(c, aliases=frozenset([numbers[s]])) for s, c in found.items() if s not in later]
    gone = [
        c for c, status in (await history.timeline.statuses(old)).items() if not status.in_effect
    ]
    return {
        numbers[c.id] for c, status in (await history.on_trunk(gone)).items() if status.in_effect
    }


async def _open(ctx: Context, row: Row, plain: Request) -> Unfinished:
    number, pick = row.pull or 0, row.pick
    checked, address = await ctx.records.get(CHECKED, number), ctx.pull_url(number)
    result = checked.verdict.conclusion if checked and checked.verdict else None

    def advised(state: State | _OfPull, verb: str) -> Unfinished:
        fix = SuggestedFix(f"gh pr {verb} {address}")
        return Unfinished(number, row.title, state, fix, row.sources)

    if row.state == "reverted":
        return advised("undone", "close")
    # A repeat replaces a PR that conflicts, unless someone has pushed to it.
    if row.why == "conflicts" and pick and checked and checked.sha in pick.pushed:
        request = replace(pick.request, category=pick.request.category or plain.category)
        fix = await asking(ctx, request, pick.target, pick.source)
        return Unfinished(number, row.title, "stale", fix, row.sources)
    if row.state == "conflict":
        return advised("stuck", "checkout")
    if row.ci == "failing":
        return advised("failing", "checks")
    if not (result == "success" or (pick and not result)):
        return advised("unchecked", "diff")
    if checked and checked.approval and checked.approval.conclusion != "success":
        fix = SuggestedFix("approve", number)
        return Unfinished(number, row.title, "unapproved", fix, row.sources)
    return advised("open", "merge")


async def _stalled(
    ctx: Context, history: BranchHistory, row: Row, source: PullFacts, request: Request, branch: str
) -> Unfinished:
    """The row says what stopped the request then. The advice is for the branch as it is now."""
    state: State | _OfRequest = row.state
    if state == "conflict" and await _applies(ctx, history, source):
        state = "applies"
    request = replace(request, draft=state == "conflict")
    fix = await asking(ctx, request, branch, source.number, source.body)
    if state == "waiting":
        fix = SuggestedFix(f"cancel --onto {quote(branch)}", source.number)
    elif state == "refused" and fix.request and not fix.request.exception:
        state = "admitted"
    return Unfinished(source.number, source.title, state, fix, [row.pull] if row.pull else [])


async def _applies(ctx: Context, history: BranchHistory, pull: PullFacts) -> bool:
    if not (landing := _landing(history, pull)):
        return False
    start = landing.commit
    if landing.number != pull.number and not start.is_merge:
        # It may have been rebased, and only GitHub knows where it starts.
        line = first_parents(by_id(history.trunk_commits), start.id)[-_LONGEST_REBASE:]
        owners = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(by_id(line))
        own = (c for c in line if c.id in owners and owners[c.id].number == pull.number)
        start = next(own, start)
    span = Span(start.span.old, landing.id)
    return await would_alter(history.repo, span, history.tip) is not None
