"""Look at a PR's jobs, keep the verdict for the board, and bring the comment up to date."""

from bot.ci.budget import metered
from bot.ci.evidence import Inquiry
from bot.ci.incidents import active_incidents
from bot.ci.links import helpful_links
from bot.ci.reading import read_jobs
from bot.ci.verdict import Verdict
from bot.ci.watch import QUIET_SECONDS, WATCHES, Watch, listen, stop_listening
from bot.config.model import Config
from bot.core.configs import InvalidConfig
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.task import Task
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.store.ci import CI_RESULTS, CIResult
from bot.store.spending import HOUR

feature = Feature()

SUBJECT = "ci"
KEY = "ci:{number}"
# The PR, its check runs, workflows and statuses; then the comment's read and write.
_CALLS_TO_READ, _CALLS_TO_SHOW = 4, 2


@feature.job(
    "ci.refresh",
    key=KEY,
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    debounce=QUIET_SECONDS,
    silent=True,
)
async def refresh(ctx: Context, *, number: int) -> None:
    watch, config = await ctx.records.get(WATCHES, number), await known_config(ctx)
    if watch is None or config is None:
        return None
    if not watch.is_wanted(config):
        return await forget(ctx, watch)
    if wait := watch.wait(ctx.now()):
        return await ctx.enqueue(refresh.task(number=number).after(wait))
    try:
        await _look(ctx, watch, config, asked=False)
    except Refused:
        # Such as a locked PR. The next event must not try again at once.
        await _note_look(ctx, watch, asked=False)
        raise


@feature.job("ci.answer", key=KEY, priority=Priority.COMMAND)
async def answer(ctx: Context, *, number: int) -> None:
    watch = await ctx.records.get(WATCHES, number) or Watch(number)
    watch.for_outsider = ctx.outsider and (watch.for_outsider or not watch.shown)
    watch.shown = True
    await _look(ctx, watch, await ctx.config(), asked=True)


async def known_config(ctx: Context) -> Config | None:
    """As last read, which a push keeps current. None while it is invalid."""
    try:
        return await ctx.services.configs.last_known(ctx.repo) or await ctx.config()
    except InvalidConfig:
        return None


async def forget(ctx: Context, watch: Watch) -> None:
    await stop_listening(ctx.records, watch.sha, watch.number)
    await ctx.records.put(CI_RESULTS, watch.number, None)
    await ctx.records.put(WATCHES, watch.number, None)


async def _look(ctx: Context, watch: Watch, config: Config, *, asked: bool) -> None:
    ctx = await metered(
        ctx,
        _CALLS_TO_READ + watch.job_count // 100 + _CALLS_TO_SHOW * watch.shown,
        for_outsider=ctx.outsider or (watch.for_outsider and not watch.is_wanted_unasked(config)),
        fork_author=watch.fork_author,
    )
    pull = await ctx.pull(watch.number)
    watch.move_to(pull.head.sha, pull.base.ref)
    # Before the jobs are read, so that no event falls between the two.
    await ctx.records.put(WATCHES, watch.number, watch)
    await listen(ctx.records, watch.sha, watch.number)
    jobs = await read_jobs(ctx, watch.sha)
    max_age = 0 if asked and not ctx.outsider else HOUR
    inquiry = Inquiry(ctx, pull, watch, config.ci.stable_branch, max_age)
    verdict = await inquiry.verdict(jobs)
    await _keep_result(ctx, pull, config, verdict)
    if asked or (not watch.read_at and verdict.state):
        watch.shown |= await _find_comment(ctx, pull.number)
    watch.shown |= _speaks_unasked(config, pull, watch, verdict)
    if watch.shown:
        await _show(inquiry, config, verdict, is_known_new=asked)
    watch.saw(jobs)
    watch.has_failures = verdict.has_failures
    if not pull.is_open and not watch.running:
        return await forget(ctx, watch)
    await _note_look(ctx, watch, asked=asked)
    if inquiry.left_errors_unread:
        await ctx.enqueue(refresh.task(number=watch.number).after(HOUR))


async def _note_look(ctx: Context, watch: Watch, *, asked: bool) -> None:
    watch.looked(ctx.now(), asked=asked)
    await ctx.records.put(WATCHES, watch.number, watch)


def _speaks_unasked(config: Config, pull: Pull, watch: Watch, verdict: Verdict) -> bool:
    if not pull.is_open or verdict.state is None:
        return False
    mode = config.ci.mode
    return mode == "all" or (mode == "picks" and watch.is_pick and verdict.has_failures)


async def _keep_result(ctx: Context, pull: Pull, config: Config, verdict: Verdict) -> None:
    before, state = await ctx.records.get(CI_RESULTS, pull.number), verdict.state
    is_on_board = pull.is_open and config.picks.is_release_branch(pull.base.ref)
    result = CIResult(pull.head.sha, state, verdict.headline) if state and is_on_board else None
    if result == before:
        return
    # The board does not show the headline, and takes a result for an older head as pending.
    if is_on_board and not (before and (before.sha, before.state) == (pull.head.sha, state)):
        # First, or a retry would find nothing new to tell. The board waits some seconds.
        await ctx.enqueue(Task("board.refresh", {"branch": pull.base.ref}))
    await ctx.records.put(CI_RESULTS, pull.number, result)


async def _find_comment(ctx: Context, number: int) -> bool:
    """Bring the index in line with the thread: either may have lost the comment."""
    found = [pair for pair in await ctx.comments.marked(number) if pair[0].subject == SUBJECT]
    if found:
        await ctx.comments.adopt(number, *found[-1])
    elif await ctx.comments.exists(number, SUBJECT):
        await ctx.comments.remove(number, SUBJECT)
    return bool(found)


async def _show(inquiry: Inquiry, config: Config, verdict: Verdict, *, is_known_new: bool) -> None:
    ctx, pull = inquiry.ctx, inquiry.pull
    incidents = await active_incidents(ctx, config.ci.incident_label, inquiry.max_age)
    inquiry.watch.has_incidents = bool(incidents)
    text = ctx.render(
        "ci/messages:summary",
        verdict=verdict,
        pull=pull,
        merge_base=await inquiry.merge_base(),
        incidents=incidents,
        links=helpful_links(config.ci, pull, ctx.repo.full_name),
    )
    await ctx.comments.put(pull.number, SUBJECT, text, brand_new=is_known_new)
