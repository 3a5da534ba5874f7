"""`notes`: the release notes of a tracker's version."""

import re

from packaging.version import Version

from bot.commands.context import CommandContext
from bot.commands.grammar import Command, Option
from bot.commands.words import quote
from bot.domain.releases import released, tag_version
from bot.github.limits import Priority
from bot.github.pulls import PullLookup
from bot.github.writes import PendingWrite
from bot.jobs.model import Lane
from bot.notes.changes import read_range
from bot.notes.compile import compile_notes
from bot.notes.draft import write_draft
from bot.notes.grouping import load_grouping
from bot.notes.model import as_markdown
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.spelling import nearest
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at

router = Router()

_SINCE = Option(("--since", "--from"), "Where to start, if not at the last release.", "TAG")
_DRAFT = Option(("--draft-release", "--draft"), "Write them to a draft release instead.")


async def _ask(call: CommandContext) -> None:
    since, draft = call.line.one(_SINCE), call.line.has(_DRAFT)
    task = run.task(number=call.number, since=since, draft=draft)
    call.later(task, call.reply_to(f"notes:{since}:{draft}"), "notes/messages:working")


# One key for the repository, since two trackers can lead to one draft.
@router.job("notes.run", key="notes", lane=Lane.GIT, priority=Priority.COMMAND)
async def run(ctx: Context, *, number: int, since: str, draft: bool) -> None:
    if not (tracker := await tracker_at(ctx, number)):
        return None
    config, version, repository = await ctx.config(), tracker.version, ctx.repo.full_name
    grouping = await load_grouping(ctx.github, repository, config.labels)
    async with ctx.git() as repo:
        branch = await branch_for(ctx, repo, tracker)
        tips, tags = await repo.branches(), await repo.tags()
        releases = released(tags)
        start = _tag_meant(since, tags) if since else _previous(version, releases)
        if since and start is None:
            guess = next(iter(nearest(since, tags)), _previous(version, releases) or "TAG")
            line = f"notes --since {quote(guess)}" + (" --draft-release" if draft else "")
            return await say(ctx, "notes/messages:no_tag", typed=since, line=line)
        tag = releases.get(version)
        if not (until := tag or branch):
            return await say(ctx, "tracker/messages:no_branch", version=version)
        end, trunk = (tags if tag else tips)[until], tips[ctx.repo.default_branch]
        history = await read_range(repo, repository, trunk, start and tags[start], end)
    notes = await compile_notes(PullLookup(ctx.github, repository), history, grouping, start, until)
    if not draft:
        headline = ctx.render("notes/messages:headline", notes=notes)
        body = as_markdown(notes, mentions=False)
        return await say_at_length(ctx, number, "notes", headline, body)
    tag = tag or _tag_to_come(version, releases)
    pending = await PendingWrite.load(ctx.records, ctx.services.database.clock, f"release:{tag}")
    drafted = await write_draft(ctx.github, notes, tag, branch or end, pending)
    line = f"notes --since {quote(since)}" if since else "notes"
    await say(ctx, "notes/messages:drafted", drafted=drafted, notes=notes, line=line)


def _previous(version: Version, releases: dict[Version, str]) -> str | None:
    earlier = [other for other in releases if other < version]
    return releases[max(earlier)] if earlier else None


def _tag_meant(typed: str, tags: dict[str, str]) -> str | None:
    name = typed.removeprefix("refs/tags/")
    if name in tags:
        return name
    version = tag_version(name)
    same = [tag for tag in tags if version and tag_version(tag) == version]
    return same[0] if len({tags[tag] for tag in same}) == 1 else None


def _tag_to_come(version: Version, releases: dict[Version, str]) -> str:
    """Spelt as the last release is: `v1.1.0` after `v1.0.2`, though the title says 1.1."""
    model = max((other for other in releases if other < version), default=None)
    prefix = re.split(r"[0-9]+(?:\.|$)", releases[model])[0] if model else "v"
    padding = ".0" * ((len(model.release) if model else 0) - len(version.release))
    return f"{prefix}{version}{padding}"


NOTES = Command(
    "notes",
    "On a tracker: write the release's notes.",
    _ask,
    who=lambda _: "Write access",
    role="write",
    where="issue",
    aliases=("release-notes", "changelog"),
    options=(_SINCE, _DRAFT),
)
