"""Changes that a release branch has, picked or inherited, and that the trunk has since undone."""

from bot.git import Repo, Span, messages
from bot.git.commit import FULL_ID
from bot.git.compare import same_change
from bot.releases.audit.findings import Reverted
from bot.releases.audit.survey import Survey, Surveyor
from bot.releases.changes import Change, changes_of
from bot.releases.timeline import Timeline


async def find_reverted(surveyor: Surveyor, survey: Survey) -> list[Reverted]:
    inherited = await _inherited(surveyor, survey)
    trunk = Timeline([*inherited, *survey.ahead], survey.repository)
    branch = Timeline([*inherited, *survey.own], survey.repository)
    ahead = set(survey.ahead)
    findings: dict[tuple[Change, int | None], Reverted] = {}
    for change in [*inherited, *survey.own]:
        revert, reland = trunk.fate(change.original)
        # Where the branch has undone it and brought it back, the later commit speaks for it.
        if revert is None or revert not in ahead or change.is_revert or branch.fate(change)[0]:
            continue
        # A pull request of several commits is one finding.
        if (key := (revert, change.original.number)) in findings:
            continue
        if any(step and step.is_among(survey.picked) for step in (revert, reland)):
            continue
        if await surveyor.would_change(revert.commit.span, survey.tip) is False:
            continue
        is_settled = bool(reland and await _restores(surveyor.repo, reland, change, revert))
        findings[key] = Reverted(survey.name, change, revert, reland, is_settled)
    return list(findings.values())


async def _restores(repo: Repo, reland: Change, change: Change, revert: Change) -> bool:
    """One revert can undo several commits, and one reland bring them all back."""
    again, undone = reland.commit.span, revert.commit.span
    return await same_change(repo, change.original.commit.span, again) or await same_change(
        repo, Span(undone.new, undone.old), again
    )


async def _inherited(surveyor: Surveyor, survey: Survey) -> list[Change]:
    """What the trunk gave the branch since the last release's cut, and what a revert names."""
    repo = surveyor.repo
    claims = [messages.revert_claim(change.commit.message) for change in survey.ahead]
    if not any(claims):
        return []
    older, _ = surveyor.neighbours(survey.name)
    own = {change.commit.id for change in survey.own}
    since = await repo.commits([survey.tip], [surveyor.tips[name] for name in older[:1]])
    recent = [change for change in changes_of(since) if change.commit.id not in own]
    known = own | {change.commit.id for change in [*recent, *survey.ahead]}
    named = {sha for claim in claims if claim for sha in claim.commits if FULL_ID.fullmatch(sha)}
    earlier = [
        Change(await repo.commit(sha))
        for sha in (sorted(named - known) if older else [])
        if await repo.is_ancestor(sha, survey.tip)
    ]
    return [*earlier, *recent]
