"""The release that a tracker stands for, and long answers on it."""

import re
from collections.abc import Sequence

from bot.commands import replies
from bot.commands.pick_line import many_command
from bot.domain.requests import Request
from bot.git.repo import Repo
from bot.github.comments import fill_pages
from bot.github.models import Issue
from bot.runtime.context import Context
from bot.tracker.issues import Tracker, as_tracker, branches_of, open_trackers

# A reply also holds the answers to the comment's other commands.
REPLY_CHARACTERS = 12_000
PAGE_CHARACTERS = 60_000

# A line, with the code block that follows it.
_UNIT = re.compile(r".*\n(?:\n*(`{3,}).*\n(?:.*\n)*?\1\n)?")


async def branch_for(ctx: Context, repo: Repo, tracker: Tracker) -> str | None:
    return next(iter(await branches_of(ctx, repo, await ctx.config(), tracker)), None)


async def line_on(
    ctx: Context, tracker: Tracker, branch: str, numbers: Sequence[int], request: Request
) -> str:
    """Asks for these picks on the tracker. Empty for a closed one, which takes no requests."""
    if not (numbers and tracker.issue.is_open):
        return ""
    async with ctx.git() as repo:
        is_shared = await branches_of(ctx, repo, await ctx.config(), tracker) != [branch]
    return many_command(numbers, request, *[branch] * is_shared)


async def tracker_at(ctx: Context, number: int) -> Tracker | None:
    """The tracker that a command was given on. If the issue is none, the reply says so."""
    label = (await ctx.config()).releases.tracker_label
    issue = await ctx.github.get("issues/{number}", Issue, number=number)
    # Notes and audits are wanted after the release too.
    if tracker := as_tracker(issue, label, closed_too=True):
        return tracker
    trackers = await open_trackers(ctx)
    await say(ctx, "tracker/messages:not_a_tracker", label=label, issue=issue, trackers=trackers)
    return None


async def say(ctx: Context, message: str, /, **values: object) -> None:
    if ctx.reply_to:
        await replies.answer(ctx, ctx.reply_to, ctx.render(message, **values))


async def say_at_length(ctx: Context, number: int, topic: str, headline: str, body: str) -> None:
    """A body too long for the reply goes in comments of its own, which the next run edits."""
    pages = paginate(body) if len(body) > REPLY_CHARACTERS else []
    subjects = [f"{topic}:page:{index}" for index in range(1, len(pages) + 1)]
    present = {marker.subject for marker, _ in await ctx.comments.marked(number)}
    await ctx.limiter.reserve(len(pages))
    links = []
    for index, (subject, page) in enumerate(zip(subjects, pages, strict=True), 1):
        if subject not in present and await ctx.comments.exists(number, subject):
            # Someone has deleted it, which the index does not know.
            await ctx.comments.remove(number, subject)
        title = ctx.render("tracker/messages:page", topic=topic, index=index, count=len(pages))
        text = f"{title}\n\n{page}"
        post = await ctx.comments.put(number, subject, text, brand_new=subject not in present)
        links.append(post.url)
    for subject in sorted(present.difference(subjects)):
        if subject.startswith(f"{topic}:page:"):
            await ctx.comments.remove(number, subject)
    rest = ctx.render("tracker/messages:continued", links=links) if links else body
    if ctx.reply_to:
        await replies.answer(ctx, ctx.reply_to, f"{headline}\n\n{rest}".strip())


def paginate(text: str) -> list[str]:
    """Break between lines, never in or just before a code block, and repeat the heading."""
    pages, heading = [], ""
    for units in fill_pages((m[0] for m in _UNIT.finditer(text + "\n")), len, PAGE_CHARACTERS):
        page = "".join(units)
        pages.append((page if page.startswith("### ") else f"{heading}\n{page}").strip())
        heading = next((unit for unit in reversed(units) if unit.startswith("### ")), heading)
    return list(filter(None, pages))
