"""`notes`: the release notes of a tracker's version."""

from bot.commands.context import CommandContext
from bot.commands.grammar import Command, Option
from bot.commands.words import quote
from bot.domain.releases import previous_release
from bot.domain.tags import new_tag, release_tags, tag_named, unread_tags
from bot.github.limits import Priority
from bot.github.pulls import PullLookup
from bot.github.writes import PendingWrite
from bot.jobs.model import Lane
from bot.notes.changes import Range
from bot.notes.compile import compile_notes
from bot.notes.draft import write_draft
from bot.notes.grouping import load_grouping
from bot.notes.model import as_markdown
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.spelling import nearest
from bot.tracker.answers import branch_for, say, say_at_length, tracker_at
from bot.tracker.issues import opened_for

router = Router()

_SINCE = Option(
    ("--since", "--from"),
    "The tag at which the notes start. The default is the previous release.",
    "TAG",
)
_DRAFT = Option(
    ("--draft-release", "--draft"), "Write the notes to a draft release instead of a comment."
)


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
        tips, tags = await repo.branches(*config.branch_prefixes), await repo.tags()
        # The branch may have been deleted since the release.
        own = branch or opened_for(tracker.issue, ctx.me)
        releases = release_tags(own, tags)
        previous = previous_release(version, releases)
        start = releases[previous] if previous else None
        if since:
            spellings = tag_named(since.removeprefix("refs/tags/"), own, tags)
            if len({tags[name] for name in spellings}) != 1:
                line = _line(next(iter(nearest(since, tags)), start or "TAG"), draft)
                return await say(ctx, "notes/messages:no_tag", typed=since, line=line)
            start = spellings[0]
        unread = unread_tags(own, version, tags, filter(config.picks.is_release_branch, tips))
        unread.pop(start or "", None)
        tag = releases.get(version)
        if not (until := tag or branch):
            return await say(ctx, "tracker/messages:no_branch", version=version)
        end, trunk = (tags if tag else tips)[until], tips[config.trunk]
        others = [sha for name, sha in tips.items() if config.picks.is_release_branch(name)]
        ends = {*others, *map(tags.__getitem__, releases.values())}
        span = Range(start and tags[start], end, trunk, ends, is_tagged=bool(tag))
        notes = await compile_notes(
            repo, PullLookup(ctx.github, repository), span, grouping, start, until
        )
    earlier = [name for name, numbers in unread.items() if numbers < version and not since]
    doubt = {"unread": list(unread), "again": _line(earlier[0], draft) if earlier else ""}
    if not draft:
        headline = ctx.render("notes/messages:headline", notes=notes, **doubt)
        body = as_markdown(notes, mentions=False)
        return await say_at_length(ctx, number, "notes", headline, body)
    tag = tag or new_tag(own, version, tags)
    pending = await PendingWrite.load(ctx.records, ctx.services.database.clock, f"release:{tag}")
    drafted = await write_draft(ctx.github, notes, tag, branch or end, pending)
    line = _line(since, draft=False)
    await say(ctx, "notes/messages:drafted", drafted=drafted, notes=notes, line=line, **doubt)


def _line(since: str, draft: bool) -> str:
    return "notes" + (f" --since {quote(since)}" if since else "") + " --draft-release" * draft


NOTES = Command(
    "notes",
    "On a tracker: write the release's notes.",
    _ask,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
    aliases=("release-notes", "changelog"),
    options=(_SINCE, _DRAFT),
)
