"""Bringing a release branch's board up to date."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import structlog
from markupsafe import Markup
from msgspec.structs import replace
from packaging.version import Version

from bot.commands import reconcile
from bot.concurrency import both
from bot.config.model import Config
from bot.domain.checks import RELEASED, REVERT_WATCHES, Released, kept_on
from bot.domain.ci import CI_RESULTS
from bot.domain.decisions import rejected_on
from bot.domain.pick_pulls import recover
from bot.domain.picks import PICKS
from bot.domain.releases import branch_series
from bot.domain.tags import ending_tag
from bot.domain.tasks import announce_reverts, check_releases, freeze_board, update_board
from bot.git.repo import Divergence, Repo
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.history.branch import BranchHistory
from bot.history.watch import Watch
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind
from bot.tracker.board import Board, Tags, lay_out, line_of, write_board
from bot.tracker.history import BoardHistory, read_history
from bot.tracker.issues import (
    Tracker,
    branches_of,
    entry_subject,
    find_tracker,
    first_to_come,
    open_trackers,
    post_entry,
    release_branches,
    trackers_for,
    trackers_of,
)
from bot.tracker.ledger import FROZEN, LEDGERS, WATCHES, BoardWatch, Frozen, Ledger, read_pulls
from bot.tracker.phase import phase_of
from bot.tracker.rows import Row, inherited_rows, rows_of, with_rejections, with_requests
from bot.tracker.saved import frozen_at, restore, saved_picks
from bot.tracker.suggestions import board_section
from bot.tracker.thread import TrackerComments, adopt, hand_entries, read_thread

# What to read again in full. Otherwise only the PRs that have changed are read.
Reread = Literal["pulls", "comments"]
EVERYTHING: list[Reread] = ["pulls", "comments"]

# By branch: this run of the Action has asked for the audit's rows.
_LOOKED = Kind("board-looked", bool, keep_days=1)

log = structlog.get_logger()
router = Router()


@dataclass(frozen=True)
class Published:
    board: Board
    url: str


async def refresh_board(ctx: Context, branch: str, reread: Collection[Reread]) -> Published | None:
    """None if the branch has no board. Call it under the key `board:{branch}`."""
    config = await ctx.config()
    is_release = config.picks.is_release_branch(branch)
    tracker = await _live_tracker(ctx, branch) if is_release else None
    if tracker is None:
        await _watch(ctx, BoardWatch(branch))
        return None
    number = tracker.issue.number
    # Before the reading, so that what happens meanwhile wakes another refresh.
    watch = await ctx.records.get(WATCHES, branch)
    if watch is None or watch.tracker != number:
        await _watch(ctx, BoardWatch(branch, number))
        # Its tag may have been deleted.
        await ctx.records.put(FROZEN, f"{branch}:{number}", None)
    ledger = await _read_github(ctx, config, tracker, branch, reread)
    history = await _read_git(ctx, config, tracker, branch, ledger)
    if history is None:
        await _watch(ctx, BoardWatch(branch))
        return None

    board = await _compose(ctx, tracker, branch, ledger, history)
    # Before the writes, which a rate limit can put off: the retry need not read it all again.
    surplus = [subject for subject in ledger.subjects if subject not in board.subjects]
    ledger.archive = [[line.row.key for line in page] for page in board.layout.archive]
    ledger.subjects = board.subjects + surplus
    await ctx.records.put(LEDGERS, branch, ledger)
    await _watch_sources(ctx, branch, history.watch)
    is_first = ctx.services.is_temporary and not await ctx.records.get(_LOOKED, branch)
    if is_first and not ctx.reply_to and not await ctx.records.get(REVERT_WATCHES, branch):
        # Or each run would take the audit's rows off the board, and then put them back.
        look = announce_reverts.task(branch=branch, reverts=[]).after(0)
        await ctx.enqueue(look, update_board.task(branch=branch))
        await ctx.records.put(_LOOKED, branch, True)
        return None
    if "pulls" in reread or not await ctx.records.get(REVERT_WATCHES, branch):
        await ctx.enqueue(announce_reverts.task(branch=branch, reverts=[]))
    url = await write_board(ctx, board)
    for subject in surplus:
        await ctx.comments.remove(number, subject)
    if (config.releases.entries and await add_missing_entries(ctx, ledger, board.rows)) or surplus:
        ledger.subjects = board.subjects
        await ctx.records.put(LEDGERS, branch, ledger)
    return Published(board, url)


@router.job("board.recall", key="board-recall", lane=Lane.BACKGROUND, silent=True)
async def recall_boards(ctx: Context) -> None:
    """For a run of the Action: the requests and decisions that the boards hold. It writes none."""
    with suppress(Refused, InvalidConfig):
        config, trackers = await ctx.config(), await open_trackers(ctx)
        if not trackers:
            return
        async with ctx.git() as repo:
            releases, tags = await both(release_branches(repo, config), repo.tags())
        for branch in releases:
            own, shared = trackers_of(ctx, branch, releases, trackers)
            tracker = first_to_come(own or shared, branch, tags)
            if tracker and not await ctx.records.get(LEDGERS, branch):
                ledger = await _read_github(ctx, config, tracker, branch, ())
                await ctx.records.put(LEDGERS, branch, ledger)


async def _live_tracker(ctx: Context, branch: str) -> Tracker | None:
    """The others' releases have ended, perhaps by a tag whose event was missed."""
    if not (trackers := await trackers_for(ctx, branch)):
        return None
    async with ctx.git() as repo:
        tags = await repo.tags()
    for each in trackers:
        if tag := ending_tag(branch, each.version, tags):
            frozen = await ctx.records.get(FROZEN, f"{branch}:{each.issue.number}")
            if frozen != Frozen(branch, tags[tag]):
                await ctx.enqueue(freeze_board.task(branch=branch, number=each.issue.number))
    return first_to_come(trackers, branch, tags)


async def write_last_board(ctx: Context, tracker: Tracker, branch: str, final: str) -> bool:
    """False if it has no board, or one that is frozen at this commit. It needs the board's key."""
    config, number = await ctx.config(), tracker.issue.number
    if await ctx.records.get(WATCHES, branch) == BoardWatch(branch, number):
        await _watch(ctx, BoardWatch(branch))
    posted = (await read_thread(ctx, number)).board(branch)
    if not posted or frozen_at(branch, posted) == final:
        return False
    ledger = await _read_github(ctx, config, tracker, branch, ["comments"])
    if (history := await _read_git(ctx, config, tracker, branch, ledger)) is None:
        return False
    # If the tag is deleted, the board starts again from its comments.
    await ctx.records.change(
        LEDGERS,
        branch,
        lambda now: replace(now, tracker=0) if now and now.tracker == number else now,
    )
    board = await _compose(ctx, tracker, branch, ledger, history, final)
    await write_board(ctx, board)
    for subject in set(ledger.subjects).difference(board.subjects):
        await ctx.comments.remove(number, subject)
    return True


async def _compose(
    ctx: Context,
    tracker: Tracker,
    branch: str,
    ledger: Ledger,
    history: BoardHistory,
    final: str = "",
) -> Board:
    rows, tags = await _rows(ctx, branch, ledger, history), Tags(history.tags, final)
    # What a release has shipped from before its cut is no longer for anyone to undo.
    rows = [row for row in rows if not (final and row.why == "inherited")]
    trunk, phase = await ctx.trunk(), await phase_of(ctx, branch)
    layout = lay_out([line_of(ctx, row, trunk, tags) for row in rows], ledger.archive)
    follow_ups = Markup(await board_section(ctx, tracker, branch, rows))
    return Board(branch, ledger.tracker, layout, phase, history.since, tags, follow_ups)


async def read_rows(
    ctx: Context, repo: Repo, sides: Divergence, version: Version, branch: str
) -> tuple[list[Row], BranchHistory]:
    """What the board would show now. The board itself is not written."""
    ledger = await ctx.records.get(LEDGERS, branch) or Ledger()
    await read_pulls(ctx, branch, ledger)
    history = await read_history(ctx, repo, sides, branch, version, ledger)
    return await _rows(ctx, branch, ledger, history), history.branch


async def _rows(ctx: Context, branch: str, ledger: Ledger, history: BoardHistory) -> list[Row]:
    found = await ctx.records.get(REVERT_WATCHES, branch)

    async def read() -> list[Row]:
        kept = await kept_on(ctx.records, branch)
        return rows_of(ledger, history, kept) + inherited_rows(
            found.inherited if found else (), kept
        )

    changes = await read()
    # A decision to keep one may be older than the database.
    undone = [row for row in changes if row.state == "reverted" and row.needs_person]
    if await reconcile.restore(ctx, *(n for row in undone for n in (row.pull, *row.sources) if n)):
        changes = await read()
    await _add_ci(ctx, ledger, changes)
    rows = with_requests(changes, await ctx.records.all(PICKS, bucket=branch), history)
    return with_rejections(rows, await rejected_on(ctx.records, branch), history)


async def _watch_sources(ctx: Context, branch: str, watch: Watch) -> None:
    key = f"board:{branch}"
    known = await ctx.records.get(RELEASED, key)
    await ctx.records.put(RELEASED, key, Released(key, branch, watch) if watch.changes else None)
    if watch.changes and (not known or known.watch.changes != watch.changes):
        # A push that came during the reading found nothing to wake.
        await ctx.enqueue(check_releases.task(keys=[key]))


async def _watch(ctx: Context, watch: BoardWatch) -> None:
    if await ctx.records.get(WATCHES, watch.branch) != watch:
        await ctx.records.put(WATCHES, watch.branch, watch)


async def _read_github(
    ctx: Context, config: Config, tracker: Tracker, branch: str, reread: Collection[Reread]
) -> Ledger:
    number = tracker.issue.number
    stored = await ctx.records.get(LEDGERS, branch)
    ledger = stored if stored and stored.tracker == number else Ledger(number)
    if "pulls" in reread:
        ledger.pulls, ledger.read_until, ledger.owners, ledger.matches = {}, "", {}, {}
    await read_pulls(ctx, branch, ledger)
    if ledger is stored and "comments" not in reread:
        return ledger
    thread = await read_thread(ctx, number)
    saving, categories = thread, config.picks.categories
    if ledger is not stored and (before := await _thread_before(ctx, tracker, branch)):
        ledger.carried_entries = await hand_entries(ctx, before, ledger.pulls, categories)
        saving = thread if thread.board(branch) else before
    entries = await hand_entries(ctx, thread, ledger.pulls, categories)
    ledger.hand_entries, ledger.entered = ledger.carried_entries | entries, set()
    if ledger is not stored:
        ledger.subjects = list(thread.board(branch))
        await adopt(ctx, thread, branch, ledger.pulls)
    for subject in ledger.subjects:
        if not thread.is_intact(subject) and await ctx.comments.exists(number, subject):
            # It was deleted, or is now a person's. This only forgets it, so a new one is posted.
            await ctx.comments.remove(number, subject)
    if stored is None:
        await restore(ctx, saved_picks(branch, saving.board(branch)), ledger.pulls.values())
    return ledger


async def _thread_before(ctx: Context, tracker: Tracker, branch: str) -> TrackerComments | None:
    """That of the branch's previous tracker, from which the open rows carry over."""
    if not any(tracker.version.release[len(branch_series(branch)) :]):
        return None
    trackers = await trackers_for(ctx, branch, closed_too=True)
    earlier = [each for each in trackers if each.version < tracker.version]
    return await read_thread(ctx, earlier[-1].issue.number) if earlier else None


async def _read_git(
    ctx: Context, config: Config, tracker: Tracker, branch: str, ledger: Ledger
) -> BoardHistory | None:
    """After the PRs were read, so that it has every commit that they were merged as."""
    trunk = config.trunk
    async with ctx.git() as repo:
        tips = await repo.tips(trunk, branch)
        if len(tips) < 2:
            return None
        # `release/1.0-test` shares a tracker with `release/1.0`, but needs no board until a pick.
        is_wanted = bool(ledger.subjects) or bool(await ctx.records.all(PICKS, bucket=branch))
        if not is_wanted and [branch] != (await branches_of(ctx, repo, config, tracker))[:1]:
            return None
        sides = await repo.divergence(tips[trunk], tips[branch], branch)
        return await read_history(ctx, repo, sides, branch, tracker.version, ledger)


async def _add_ci(ctx: Context, ledger: Ledger, rows: Sequence[Row]) -> None:
    for row in rows:
        pull = ledger.pulls.get(row.pull or 0)
        if pull and pull.state == "open" and (ci := await ctx.records.get(CI_RESULTS, pull.number)):
            row.ci = ci.state if ci.sha == pull.sha else "pending"


async def add_missing_entries(ctx: Context, ledger: Ledger, rows: Iterable[Row]) -> bool:
    """Whether the ledger has changed."""
    numbers = {row.pull for row in rows if row.pull and row.delivers} - ledger.entered
    for number in sorted(numbers):
        pick = ledger.pulls[number].pick
        if pick is None or number in ledger.hand_entries:
            continue
        if not await ctx.comments.exists(ledger.tracker, entry_subject(number)):
            await ctx.enqueue(
                enter.task(source=pick.source, target=pick.target, pull=number, on=ledger.tracker)
            )
    ledger.entered |= numbers
    return bool(numbers)


@router.job(
    "board.entry",
    key="pick:{source}:{target}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def enter(ctx: Context, *, source: int, target: str, pull: int, on: int) -> None:
    """It shares the pick's key, as the pick's own job may be posting the same entry."""
    if await ctx.comments.exists(on, entry_subject(pull)):
        return
    tracker = await find_tracker(ctx, target)
    if tracker and tracker.issue.number == on and (pick := recover(await ctx.pull(pull), ctx.me)):
        try:
            # The board has adopted the entries that are older than the database.
            await post_entry(ctx, tracker, pick, brand_new=True)
        except Refused as refusal:
            log.warning("no entry on the tracker", source=source, reason=str(refusal))
