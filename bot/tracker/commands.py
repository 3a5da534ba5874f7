"""`track` and `refresh`."""

from collections.abc import Collection

from packaging.version import Version

from bot import markdown
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.replies import answer
from bot.commands.words import branch_typed, quote
from bot.concurrency import both
from bot.config.model import Config
from bot.config.templates import fill
from bot.domain.releases import (
    belongs,
    branch_guess,
    branch_named,
    branch_product,
    branch_series,
    newest_first,
    next_release,
)
from bot.domain.tags import ending_tag, release_tags, tag_version, unread_tags
from bot.domain.tasks import freeze_board
from bot.github import markers
from bot.github.labels import create_label
from bot.github.limits import Priority
from bot.github.models import Issue
from bot.github.writes import PendingWrite, Post
from bot.jobs.model import Lane
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.tracker import routes
from bot.tracker.issues import (
    TRACKER_SUBJECT,
    Tracker,
    as_tracker,
    branches_of,
    open_trackers,
    this_tracker,
    trackers_of,
)
from bot.tracker.refresh import EVERYTHING, refresh_board

router = Router()

_SAY = "tracker/messages:"


async def _track(call: CommandContext) -> None:
    words = [bare for word in call.line.operands if (bare := word.text.strip("{}<>[].,!"))]
    branch, *rest = words or [""]
    branch = branch_typed(branch)
    task = track.task(branch=branch, version=" ".join(rest))
    call.later(task, call.reply_to(f"track:{branch}"), _SAY + "tracking")


# One key for all: two branches can make the same version.
@router.job("tracker.open", key="track", lane=Lane.GIT, priority=Priority.COMMAND)
async def track(ctx: Context, *, branch: str, version: str) -> None:
    text = await open_tracker(ctx, branch, version)
    if ctx.reply_to:
        await answer(ctx, ctx.reply_to, text)


async def open_tracker(ctx: Context, typed_branch: str, typed_version: str) -> str:
    """Gives the reply. Call it under the key `track`."""
    config = await ctx.config()
    async with ctx.git() as repo:
        existing, tags = await both(repo.branches(), repo.tags())
    releases = newest_first(filter(config.picks.is_release_branch, existing))
    branch = branch_named(typed_branch, [*existing])
    if branch is None or branch not in releases or not branch_series(branch):
        names = list(filter(branch_series, releases))
        guess = branch_guess(typed_branch, names)
        version = _version_typed(typed_version, guess, release_tags(guess, tags))
        return ctx.render(
            _SAY + "which_branch",
            typed=typed_branch,
            exists=branch is not None,
            is_release=branch in releases,
            branches=names,
            line=f"track {quote(guess)} {version or ''}".strip(),
        )

    series, tagged = branch_series(branch), release_tags(branch, tags)
    due = next_release(series, tagged)
    version = _version_typed(typed_version or str(due), branch, tagged)
    if version is None:
        return ctx.render(
            _SAY + "which_version",
            typed=typed_version or due,
            branch=branch,
            tag=tagged.get(meant) if (meant := tag_version(typed_version)) else None,
            line=_track_line(branch, due, tagged),
        )

    def serves(found: Tracker) -> bool:
        if typed_version:
            return found.version == version
        return _may_track(found.version, branch, tagged)

    await _create_labels(ctx, config, branch)
    key = ":".join(filter(None, ["tracker", branch_product(branch), str(version)]))
    pending = await PendingWrite.load(ctx.records, ctx.services.database.clock, key)
    own, _ = trackers_of(ctx, branch, releases, await open_trackers(ctx))
    if not any(map(serves, own)):
        own, _ = trackers_of(ctx, branch, releases, await _opened_before(ctx, config, pending))
    issue = next((found.issue for found in own if serves(found)), None)
    is_new = issue is None or bool(pending.post.unsure)
    if issue is None:
        pending.wait_out()
        issue = await _open(ctx, config, pending, branch, version)
    await pending.save(Post(issue.number, issue.html_url))
    await ctx.enqueue(routes.refresh.task(branch=branch))

    found = unread_tags(branch, version, tags, releases)
    unread = {tag: numbers for tag, numbers in found.items() if belongs(numbers, series)}
    after = next_release(series, [*tagged, *unread.values()])
    line = _track_line(branch, after, tagged) if after > version else ""
    values = {"issue": issue, "is_new": is_new, "unread": list(unread), "line": line}
    return ctx.render(_SAY + "tracked", branch=branch, **values)


def _version_typed(typed: str, branch: str, tagged: Collection[Version]) -> Version | None:
    version = tag_version(typed)
    return version if version and _may_track(version, branch, tagged) else None


def _track_line(branch: str, version: Version, tagged: Collection[Version]) -> str:
    return f"track {quote(branch)} {version}" if _may_track(version, branch, tagged) else ""


def _may_track(version: Version, branch: str, tagged: Collection[Version]) -> bool:
    is_final = str(version) == ".".join(map(str, version.release))
    # What a tracker's title can hold.
    fits = len(version.release) <= 4 and max(version.release) < 10**9
    return is_final and fits and belongs(version, branch_series(branch)) and version not in tagged


async def _create_labels(ctx: Context, config: Config, branch: str) -> None:
    await create_label(ctx.github, config.releases.tracker_label, "5319e7", "Tracks a release")
    if label := config.picks.label_for(branch):
        await create_label(ctx.github, label, "0e8a16", "Asks for a cherry-pick onto this branch")


async def _opened_before(ctx: Context, config: Config, pending: PendingWrite) -> list[Tracker]:
    """One that is too new for the list of issues."""
    number = pending.post.id
    issue = await ctx.github.find("issues/{n}", Issue, n=number) if number else None
    tracker = as_tracker(issue, config.releases.tracker_label) if issue else None
    return [tracker] if tracker else []


async def _open(
    ctx: Context, config: Config, pending: PendingWrite, branch: str, version: Version
) -> Issue:
    body = markers.mark(_text(ctx, config, branch, version), TRACKER_SUBJECT, branch)
    title = " ".join(filter(None, [f"[v{version}]", branch_product(branch), "Release Tracker"]))
    async with pending.writing(markers.digest(body)):
        issue = {"title": title, "body": body, "labels": [config.releases.tracker_label]}
        return await ctx.github.write("POST", "issues", issue, Issue)


def _text(ctx: Context, config: Config, branch: str, version: Version) -> str:
    template = config.releases.tracker_template
    if not template.strip():
        line = f"cherry-pick --onto {quote(branch)} -c CATEGORY"
        label = config.picks.label_for(branch)
        values = {"branch": branch, "version": version, "line": line, "label": label}
        return ctx.render(_SAY + "tracker", config=config, **values)
    filled = {
        "version": str(version),
        "branch": branch,
        "categories": markdown.join(map(markdown.code, config.picks.categories)),
        "phases": ctx.render(_SAY + "phase_list", phases=config.releases.phases),
        "bot": f"@{ctx.name}",
    }
    return fill(template, filled)


TRACK = Command(
    "track",
    "Open the tracker issue of a release branch's next release.",
    _track,
    who=lambda _: "Write access or more",
    role="write",
    operands="BRANCH [VERSION]",
)


async def _refresh(call: CommandContext) -> None:
    ctx, tracker = call.ctx, await this_tracker(call)
    if tracker is None:
        return None
    async with ctx.git() as repo:
        names, tags = await both(branches_of(ctx, repo, call.config, tracker), repo.tags())
    if not names:
        return call.explain(_SAY + "no_branch", version=tracker.version)
    ended = {name: tag for name in names if (tag := ending_tag(name, tracker.version, tags))}
    if len(ended) == len(names):
        await ctx.enqueue(*(freeze_board.task(branch=name, number=call.number) for name in names))
        return call.explain(_SAY + "frozen", tag=ended[names[0]], line=f"track {quote(names[0])}")
    branch, *others = [name for name in names if name not in ended]
    task = rebuild.task(branch=branch, number=call.number)
    call.later(task, call.reply_to("refresh"), _SAY + "rebuilding", branch=branch)
    await ctx.enqueue(*(routes.refresh.task(branch=name, reread=EVERYTHING) for name in others))


@router.job("board.rebuild", key="board:{branch}", lane=Lane.BACKGROUND, priority=Priority.COMMAND)
async def rebuild(ctx: Context, *, branch: str, number: int) -> None:
    published = await refresh_board(ctx, branch, EVERYTHING)
    if ctx.reply_to:
        text = ctx.render(_SAY + "rebuilt", branch=branch, number=number, published=published)
        await answer(ctx, ctx.reply_to, text)


REFRESH = Command(
    "refresh",
    "On a release tracker: rebuild its board from GitHub.",
    _refresh,
    who=lambda _: "Triage access or more",
    role="triage",
    where="issue",
)
