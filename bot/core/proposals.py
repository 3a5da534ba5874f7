"""Telling the git engine what GitHub says of a PR."""

from bot.core.context import Context
from bot.git import Proposal
from bot.github.models import IssueEvent, Pull


async def proposal(ctx: Context, pull: Pull) -> Proposal:
    closing_commit = None
    if not pull.is_open and not pull.merged_at:
        events = await ctx.github.all("issues/{n}/events", IssueEvent, n=pull.number)
        closings = [event.commit_id for event in events if event.event == "closed"]
        closing_commit = next(filter(None, reversed(closings)), None)
    return Proposal(
        number=pull.number,
        repository=ctx.repo.full_name,
        title=pull.title,
        head=pull.head.sha,
        base_branch=pull.base.ref,
        base_sha=pull.base.sha,
        commit_count=pull.commits,
        merge_commit=pull.merge_commit_sha if pull.merged_at else None,
        closing_commit=closing_commit,
    )
