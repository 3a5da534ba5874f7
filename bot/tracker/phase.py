"""A release's phase: which one binds a branch, setting it, and reading it back from GitHub."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from packaging.version import Version

from bot.commands import reconcile
from bot.commands.context import CommandContext, CommandSource
from bot.commands.grammar import Command
from bot.commands.words import quote
from bot.concurrency import both
from bot.config.model import Phase, Releases
from bot.domain.releases import branch_product, branch_series, title_version
from bot.domain.requests import Request
from bot.domain.tags import ending_tag
from bot.domain.tasks import Task, find_boards, review_release
from bot.github import markers
from bot.github.conversations import Conversation, read_conversation
from bot.github.markers import Marker
from bot.github.models import Issue, seconds
from bot.history.references import issues_closed
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.spelling import nearest
from bot.store.records import Kind
from bot.tracker import phase_changes
from bot.tracker.issues import Tracker, as_tracker, branches_of, explain_no_tracker, trackers_for
from bot.tracker.phase_changes import NUMBERS, PHASE_CHANGES, PhaseChange, saved_changes, store

router = Router(phase_changes.router)

_SUBJECT = "phase"
_SAY = "tracker/messages:"
# By branch: the database has read its phases from GitHub.
_LOADED = Kind("phases-loaded", bool)
# Format 1 kept a phase, and the comment that set it, by tracker. Its release is in the title.
_OLD_NAMES = Kind("phase", str)
_OLD_ORIGINS = Kind("phase-origin", CommandSource)


class _Announced(Struct, frozen=True):
    """The marker of the comment that announces a phase. Format 1 has only the name."""

    name: str
    user: str
    comment: str
    at: int = 0
    version: Annotated[str, msgspec.Meta(pattern=rf"^({NUMBERS})?\Z")] = ""
    products: tuple[str, ...] = ()


@dataclass(frozen=True)
class PhaseInForce:
    name: str
    rules: Phase
    # The issue on which it was set. 0 for a first phase that nobody has set.
    tracker: int = 0
    # When it was set.
    since: float = 0

    @property
    def key(self) -> str:
        """Each release has its own tracker, and so its own phases."""
        return f"{self.tracker}:{self.name}"

    def admits(self, request: Request, description: str | None = "") -> bool:
        """An issue that the source's `description` closes stands for `--fixes`."""
        rules = self.rules
        return request.exception or (
            rules.accepts
            and (not rules.categories or request.category in rules.categories)
            and (not rules.require_fixes or request.names_issue or bool(issues_closed(description)))
        )

    def admitting(self, request: Request, description: str = "") -> Request:
        """For advice: the request, as an exception only if it needs to be one."""
        usual = replace(request, exception=False)
        return replace(usual, exception=not self.admits(usual, description))

    def admits_no_more_than(self, other: "PhaseInForce") -> bool:
        mine, theirs = self.rules, other.rules
        return not mine.accepts or (
            theirs.accepts
            and mine.require_fixes >= theirs.require_fixes
            and mine.require_approval >= theirs.require_approval
            and (not theirs.categories or set() < set(mine.categories) <= set(theirs.categories))
        )


async def phase_of(
    ctx: Context, branch: str, trackers: Sequence[Tracker] | None = None
) -> PhaseInForce:
    """Whatever has become of its tracker. It may ask git for the tags. Raises InvalidConfig.

    The branch's open `trackers`, if they have been listed, save a new database a call.
    """
    await _load(ctx, branch, trackers)
    releases, change = (await ctx.config()).releases, await _binding(ctx, branch)
    if change is None:
        return _named("", releases)
    return dataclasses.replace(
        _named(change.name, releases), tracker=change.tracker, since=change.at
    )


async def _binding(ctx: Context, branch: str) -> PhaseChange | None:
    """That of the first release to come for which a phase was set."""
    changes = [each for each in await ctx.records.all(PHASE_CHANGES) if each.is_for(branch)]
    if not changes:
        return None
    async with ctx.git() as repo:
        tags = await repo.tags()
    coming = (each for each in changes if not ending_tag(branch, Version(each.version), tags))
    return min(coming, key=lambda each: Version(each.version), default=None)


def _named(name: str, releases: Releases) -> PhaseInForce:
    name = name or next(iter(releases.phases))
    # A phase that the config has since dropped lets nothing in by default.
    return PhaseInForce(name, releases.phases.get(name, Phase(accepts=False)))


def _typed(call: CommandContext) -> str:
    return " ".join(word.text for word in call.line.operands).strip("{}<>[].!")


async def _phase(call: CommandContext) -> None:
    ctx, releases, tracker = call.ctx, call.config.releases, await _tracker_now_or_once(call)
    if tracker is None:
        return None
    async with ctx.git() as repo:
        branches, tags = await both(branches_of(ctx, repo, call.config, tracker), repo.tags())
    if not branches:
        return call.explain(_SAY + "no_branch", version=tracker.version)
    if not (coming := [name for name in branches if not ending_tag(name, tracker.version, tags)]):
        tag, line = ending_tag(branches[0], tracker.version, tags), f"track {quote(branches[0])}"
        return call.explain(_SAY + "phase_ended", tag=tag, line=line)
    current, typed = await phase_of(ctx, coming[0]), _typed(call)
    name = {name.casefold(): name for name in releases.phases}.get(typed.casefold())
    if name is None:
        others = [name for name in releases.phases if name != current.name]
        guess = next(iter(nearest(typed, releases.phases) or others), current.name)
        values = {"typed": typed, "current": current, "phases": releases.phases, "guess": guess}
        return call.explain(_SAY + "which_phase", **values)
    await _set(call, name, tracker.version, coming)


async def _tracker_now_or_once(call: CommandContext) -> Tracker | None:
    """A phase can always be changed where it was set."""
    issue = await call.ctx.github.get("issues/{n}", Issue, n=call.number)
    label = call.config.releases.tracker_label
    if tracker := as_tracker(issue, label, closed_too=True):
        return tracker
    changes = await call.ctx.records.all(PHASE_CHANGES)
    if versions := [Version(each.version) for each in changes if each.tracker == call.number]:
        return Tracker(issue, max(versions))
    await explain_no_tracker(call, issue)
    return None


async def _set(call: CommandContext, name: str, version: Version, branches: Sequence[str]) -> None:
    ctx, origin = call.ctx, call.origin
    at, products = int(seconds(origin.said_at)), tuple(dict.fromkeys(map(branch_product, branches)))
    announced = _Announced(name, call.user, origin.id, at, str(version), products)
    changes = _changes(announced, call.number)
    held = [await store(ctx, change) for change in changes]
    if set(held).isdisjoint(changes):
        return call.explain(_SAY + "phase_overtaken", name=name, user=held[0].user)
    binding = await _binding(ctx, branches[0])
    text = ctx.render(
        _SAY + "phase",
        name=name,
        rules=call.config.releases.phases[name],
        user=call.user,
        earlier=None if binding in held else binding,
    )
    # A comment of its own each time: it notifies the release's watchers.
    subject = markers.digest(f"{origin.id} {origin.updated_at} {name} {len(call.outcome.parts)}")
    await ctx.comments.put(
        call.number,
        f"{_SUBJECT}:{subject}",
        text,
        data=announced,
        once=True,
        brand_new=ctx.services.was_running_at(origin.created_at),
    )
    reviews = (review_release.task(branch=branch) for branch in branches)
    await ctx.enqueue(find_boards.task(version=str(version)), *reviews)
    call.done(_SAY + "phase_set", quiet=True, name=name)


PHASE = Command(
    "phase",
    "On a release tracker: set which picks the release accepts.",
    _phase,
    who=lambda _: "Write access or more",
    role="write",
    where="issue",
    operands="NAME",
)


async def _load(ctx: Context, branch: str, trackers: Sequence[Tracker] | None) -> None:
    """Once for each database, so that the loss of one reopens no release."""
    if not branch_series(branch) or await ctx.records.get(_LOADED, branch):
        return
    await _upgrade_records(ctx)
    async with ctx.git() as repo:
        saved = [each for each in await saved_changes(repo) if each.is_for(branch)]
        tags = await repo.tags() if saved else {}
    saved = [each for each in saved if not ending_tag(branch, Version(each.version), tags)]
    # These could have a phase with no ref, as all from format 1 do.
    listed = await trackers_for(ctx, branch) if trackers is None else trackers
    talked_on = (each.issue.number for each in listed if each.issue.comments)
    for number in sorted({*(each.tracker for each in saved), *talked_on}):
        thread = await read_conversation(ctx.github, ctx.repo.full_name, number)
        own = [each for each in saved if each.tracker == number]
        await _restore(ctx, thread or Conversation(number), own)
    await ctx.records.put(_LOADED, branch, True)


async def _upgrade_records(ctx: Context) -> None:
    for number, name in (await ctx.records.by_key(_OLD_NAMES)).items():
        old = _Announced(name, "", "")
        if origin := await ctx.records.get(_OLD_ORIGINS, number):
            old = _Announced(name, origin.user, origin.id, int(seconds(origin.said_at)))
        if name:
            for change in _changes(await _with_release(ctx, old, int(number)), int(number)):
                await store(ctx, change)
        await ctx.records.put(_OLD_NAMES, number, None)
        await ctx.records.put(_OLD_ORIGINS, number, None)


@router.on_restore
async def restore_phase(ctx: Context, conversation: Conversation) -> list[Task]:
    if not conversation.is_pull:
        await _restore(ctx, conversation, [])
    return []


async def _restore(ctx: Context, thread: Conversation, saved: Sequence[PhaseChange]) -> None:
    """From a thread's announcements, and from the refs that point to it."""
    announced = [
        replace(found, at=found.at or int(seconds(remark.created_at)))
        for remark in thread.remarks
        if ctx.me.is_me(remark.user) and (found := _announced(markers.read(remark.body)))
    ]
    if ctx.me.is_shared and announced:
        with suppress(InvalidConfig):
            announced = [each for each in announced if await _was_asked(ctx, thread, each)]
    if not (announced or saved):
        return
    if isinstance(config := await ctx.config_or_error(), InvalidConfig):
        return
    if old := next((each for each in announced if not each.version), None):
        old = await _with_release(ctx, old, thread.number)
        announced = [
            each if each.version else replace(each, version=old.version, products=old.products)
            for each in announced
        ]
    changes = [change for each in announced for change in _changes(each, thread.number)]
    by_release: dict[str, list[PhaseChange]] = defaultdict(list)
    for change in sorted(dict.fromkeys([*changes, *saved]), key=lambda each: each.order):
        by_release[change.release].append(change)
    for release, history in by_release.items():
        known = await ctx.records.get(PHASE_CHANGES, release)
        # A database that was restored from a backup knows an earlier one.
        if known is None or known.order < history[-1].order:
            name = await _last_confirmed(ctx, thread, history, config.releases)
            await store(ctx, replace(history[-1], name=name))


async def _was_asked(ctx: Context, thread: Conversation, found: _Announced) -> bool:
    """Another workflow's marker must not close a release, nor bring an earlier phase back."""
    return title_version(thread.title) == Version(found.version or "0") and any(
        _typed(call).casefold() == found.name.casefold()
        and found.at <= seconds(max(call.origin.created_at, call.origin.updated_at))
        for call in await reconcile.confirmed(ctx, thread, found.comment, found.user, PHASE)
    )


async def _last_confirmed(
    ctx: Context, thread: Conversation, history: Sequence[PhaseChange], releases: Releases
) -> str:
    """The last phase that its author's comment and rights confirm.

    A later one that they do not confirm can still make the release stricter: its author may only
    have left the project.
    """
    unconfirmed: list[str] = []
    name = ""
    for each in reversed(history):
        calls = await reconcile.confirmed(ctx, thread, each.comment, each.user, PHASE)
        if not each.comment or any(_typed(c).casefold() == each.name.casefold() for c in calls):
            name = each.name
            break
        unconfirmed.insert(0, each.name)
    for later in unconfirmed:
        if _named(later, releases).admits_no_more_than(_named(name, releases)):
            name = later
    return name


async def _with_release(ctx: Context, announced: _Announced, number: int) -> _Announced:
    """For one from format 1. It is for no product if its tracker is gone."""
    issue = await ctx.github.find("issues/{n}", Issue, n=number)
    if issue is None or not (version := title_version(issue.title)):
        return announced
    async with ctx.git() as repo:
        branches = await branches_of(ctx, repo, await ctx.config(), Tracker(issue, version))
    products = tuple(dict.fromkeys(map(branch_product, branches))) or ("",)
    return replace(announced, version=str(version), products=products)


def _changes(each: _Announced, tracker: int) -> list[PhaseChange]:
    return [
        PhaseChange(product, each.version, each.name, tracker, each.comment, each.user, each.at)
        for product in each.products
        if each.version
    ]


def _announced(marker: Marker | None) -> _Announced | None:
    if marker is None or not marker.subject.startswith(_SUBJECT):
        return None
    try:
        found: _Announced | str = msgspec.convert(marker.data, _Announced | str)
    except msgspec.ValidationError:
        return None
    return _Announced(found, "", "") if isinstance(found, str) else found
