"""What only GitHub knows: requests that never merged, and a milestone's PRs that are not in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace
from packaging.version import Version

from bot.audit.findings import category_or_first
from bot.commands.pick_line import SuggestedFix, pick_command
from bot.commands.words import quote
from bot.domain.checks import CHECKED
from bot.domain.picks import PICKS, Pick, Request, State
from bot.domain.releases import is_title_of
from bot.git.commit import by_id
from bot.github.models import Issue, Milestone
from bot.github.pulls import PullFacts, PullLookup
from bot.history.branch import BranchHistory, Removed
from bot.history.changes import Change
from bot.runtime.context import Context
from bot.tracker.rows import Row


@dataclass(frozen=True)
class Unfinished:
    """A pull request that was meant for the branch and is not on it."""

    number: int
    title: str
    state: State | Literal["unchecked", "undone", "missed", "removed", "unmerged"]
    fix: SuggestedFix
    pick_pull: int | None = None


async def find_unfinished(
    ctx: Context, branch: str, rows: Sequence[Row], history: BranchHistory, planned: Sequence[int]
) -> tuple[list[Unfinished], list[Unfinished]]:
    """From the board's rows: the requests, and then the milestone's other pull requests."""
    config = await ctx.config()
    plain = Request("", category_or_first("critical", config.picks))
    picks = {pick.source: pick for pick in await ctx.records.all(PICKS, bucket=branch)}
    is_open = [row for row in rows if row.is_open]
    requests = [await _open(ctx, row) for row in is_open]
    covered = {number for row in rows if row.delivers for number in row.sources}
    stalled = {
        number: row
        for row in sorted(rows, key=lambda row: row.state != "closed")
        if not row.is_open and row.state in (*Pick.LIVE, "closed")
        for number in row.sources
        if number not in covered
    }
    facts = await PullLookup(ctx.github, ctx.repo.full_name).by_number([*stalled, *planned])
    for number, row in sorted(stalled.items()):
        pick = picks.get(number)
        is_cancelled = pick is not None and pick.state == "cancelled"
        if (
            number in facts
            and not is_cancelled
            and await _is_wanted(history, facts[number]) is not False
        ):
            request = pick.request if pick else replace(plain, category=row.category)
            requests.append(_stalled(row, facts[number], request, plain, branch))
    undone = [row for row in rows if row.why in ("here", "lost")]
    others, removed = [], await _removed(history, [facts[n] for n in planned if n in facts])
    for pull in (facts[n] for n in planned if n in facts and n not in {*covered, *stalled}):
        fix = SuggestedFix(pick_command(plain, branch), pull.number)
        if pull.number in removed or await _is_wanted(history, pull):
            was_there = pull.number in removed or any(pull.number in row.sources for row in undone)
            others.append(
                Unfinished(pull.number, pull.title, "removed" if was_there else "missed", fix)
            )
        elif pull.state == "OPEN" and pull.base_ref_name == config.trunk:
            others.append(Unfinished(pull.number, pull.title, "unmerged", fix))
    return requests, others


async def milestone_pulls(
    ctx: Context, version: Version, branch: str, releases: list[str]
) -> list[int]:
    milestones = await ctx.github.all("milestones{?state}", Milestone, state="all")
    return sorted(
        [
            issue.number
            for milestone in milestones
            if is_title_of(milestone.title, version, branch, releases)
            for issue in await ctx.github.all(
                "issues{?milestone,state}", Issue, milestone=milestone.number, state="all"
            )
            if issue.pull_request
        ]
    )


async def _is_wanted(history: BranchHistory, pull: PullFacts) -> bool | None:
    """Whether the trunk has it and the branch has not. None unless it landed after the cut."""
    merged = [pull.merge_commit.oid] if pull.merge_commit else []
    landings = history.tracer.numbered([pull.number]) or history.tracer.with_ids(merged)
    if not landings:
        return None
    landing = landings[-1]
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


async def _open(ctx: Context, row: Row) -> Unfinished:
    number = row.pull or 0
    checked, address = await ctx.records.get(CHECKED, number), ctx.pull_url(number)
    result = checked.verdict.conclusion if checked and checked.verdict else None
    if row.state == "reverted":
        return Unfinished(number, row.title, "undone", SuggestedFix(f"gh pr close {address}"))
    if row.state == "conflict":
        return Unfinished(number, row.title, "open", SuggestedFix(f"gh pr checkout {address}"))
    if result == "success" or (row.pick and not result):
        return Unfinished(number, row.title, "open", SuggestedFix(f"gh pr merge {address}"))
    return Unfinished(number, row.title, "unchecked", SuggestedFix(f"gh pr diff {address}"))


def _stalled(
    row: Row, source: PullFacts, request: Request, plain: Request, branch: str
) -> Unfinished:
    request = replace(
        request,
        category=request.category or plain.category,
        draft=row.state == "conflict",
        exception=row.state == "refused",
    )
    line = (
        f"cancel --onto {quote(branch)}"
        if row.state == "waiting"
        else pick_command(request, branch)
    )
    return Unfinished(
        source.number, source.title, row.state, SuggestedFix(line, source.number), row.pull
    )
