"""What only GitHub knows: requests that never merged, and a milestone's PRs that are not in."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace
from packaging.version import Version

from bot.audit.findings import SuggestedFix, Unfinished, category_or_first
from bot.audit.survey import Survey
from bot.commands.pick_line import pick_command
from bot.commands.words import quote
from bot.config.picks import Picks
from bot.domain.picks import PICKS, Pick, Request, named_sources, recover
from bot.domain.releases import is_title_of
from bot.git import messages
from bot.github.models import Issue, Milestone, Pull
from bot.github.pulls import PullFacts, PullLookup
from bot.history.origin import Change
from bot.runtime.context import Context
from bot.tracker.issues import release_branches


@dataclass
class _Standing:
    """Where pull requests stand with the branch."""

    survey: Survey
    facts: dict[int, PullFacts]
    # Those that a merged PR on the branch says it picked.
    claimed: set[int]

    @cached_property
    def _landings(self) -> dict[int | str, Change]:
        landings: dict[int | str, Change] = {}
        for change in self.survey.ahead:
            for commit in change.landing:
                landings[commit.id] = change
                for number in messages.landed_numbers(commit.message, self.survey.repository):
                    landings[number] = change
        return landings

    def landing(self, number: int) -> Change | None:
        """Its newest commit on the trunk, if that came after the cut."""
        merged = self.facts[number].merge_commit if number in self.facts else None
        return self._landings.get(number) or self._landings.get(merged.oid if merged else "")

    def is_on_branch(self, number: int) -> bool:
        landing = self.landing(number)
        return number in self.claimed or bool(landing and landing.is_among(self._picked))

    def is_undone(self, number: int) -> bool:
        landing = self.landing(number)
        return bool(landing and not self.survey.trunk_line.in_effect(landing))

    @cached_property
    def _picked(self) -> set[str]:
        return {commit.id for c in self.survey.standing for commit in c.original.landing}


async def find_unfinished(
    ctx: Context, survey: Survey, version: Version, rules: Picks
) -> tuple[list[Unfinished], list[Unfinished]]:
    """The requests, and the milestone's other pull requests."""
    pulls = await ctx.github.all("pulls{?base,state}", Pull, base=survey.name, state="all")
    pulls.sort(key=lambda pull: pull.number)
    ours = {pull.number: pick for pull in pulls if (pick := recover(pull, ctx.me))}
    picks = {pick.source: pick for pick in ours.values()}
    picks |= {pick.source: pick for pick in await ctx.records.all(PICKS, bucket=survey.name)}
    sources = {
        pull.number: ours[pull.number].numbers
        if pull.number in ours
        else list(named_sources(pull, ctx.repo.full_name).numbers)
        for pull in pulls
    }
    planned = await _milestone_pulls(ctx, version, survey.name)
    unmerged = [n for pull in pulls if not pull.merged_at for n in sources[pull.number]]
    asked = [pick.source for pick in picks.values() if pick.state != "merged"]
    facts = await PullLookup(ctx.github, ctx.repo.full_name).by_number(
        [*unmerged, *asked, *planned]
    )
    kept = (pull for pull in pulls if pull.merged_at and pull.merge_commit_sha not in survey.undone)
    claimed = {n for pull in kept for n in sources[pull.number]}
    standing = _Standing(survey, facts, claimed)
    plain = Request("", category_or_first("critical", rules))

    requests = [_open(pull, sources[pull.number], standing) for pull in pulls if pull.is_open]
    covered = {n for pull in pulls if pull.is_open for n in sources[pull.number]}
    for pull in pulls:
        for number in sources[pull.number] if not pull.is_open and not pull.merged_at else []:
            picks.setdefault(number, Pick(number, survey.name, plain, "closed", pull=pull.number))
    for number, pick in sorted(picks.items()):
        if number in covered or pick.state not in (*Pick.LIVE, "closed") or number not in facts:
            continue
        covered.add(number)
        if not standing.is_on_branch(number) and not standing.is_undone(number):
            requests.append(_stalled(pick, facts[number], plain))
    others = [facts[n] for n in planned if n in facts and n not in covered and n not in sources]
    return requests, list(_missed(others, standing, plain, await ctx.trunk()))


async def _milestone_pulls(ctx: Context, version: Version, branch: str) -> list[int]:
    async with ctx.git() as repo:
        releases = await release_branches(repo, await ctx.config())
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


def _open(pull: Pull, sources: list[int], standing: _Standing) -> Unfinished:
    if any(map(standing.is_undone, sources)):
        return Unfinished(
            pull.number, pull.title, "undone", SuggestedFix(f"gh pr close {pull.html_url}")
        )
    verb = "ready" if pull.draft else "merge"
    return Unfinished(
        pull.number, pull.title, "open", SuggestedFix(f"gh pr {verb} {pull.html_url}")
    )


def _stalled(pick: Pick, source: PullFacts, plain: Request) -> Unfinished:
    if pick.state == "waiting":
        cancel = SuggestedFix(f"cancel --onto {quote(pick.target)}", pick.source)
        return Unfinished(pick.source, source.title, "waiting", cancel)
    request = replace(
        pick.request,
        category=pick.request.category or plain.category,
        draft=pick.state == "conflict",
        exception=pick.state == "refused",
    )
    again = SuggestedFix(pick_command(request, pick.target), pick.source)
    if pick.state == "conflict" or pick.state == "failed" or pick.state == "refused":
        return Unfinished(pick.source, source.title, pick.state, again)
    return Unfinished(pick.source, source.title, "closed", again, pick.pull)


def _missed(
    pulls: list[PullFacts], standing: _Standing, plain: Request, trunk: str
) -> Iterable[Unfinished]:
    for pull in pulls:
        mend = SuggestedFix(pick_command(plain, standing.survey.name), pull.number)
        if standing.is_on_branch(pull.number) or standing.is_undone(pull.number):
            continue
        if standing.landing(pull.number):
            yield Unfinished(pull.number, pull.title, "missed", mend)
        elif pull.state == "OPEN" and pull.base_ref_name == trunk:
            yield Unfinished(pull.number, pull.title, "unmerged", mend)
