"""Read a PR's jobs, keep the result for the board, and bring the comment up to date."""

from bot.ci.blame import Summary
from bot.ci.evidence import FailureAnalysis
from bot.ci.jobs import read_jobs
from bot.ci.links import helpful_links
from bot.ci.watch import QUIET_SECONDS, WATCHES, WatchedPull, listen, stop_listening
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.replies import end_wait
from bot.config.model import Config
from bot.domain.ci import CI_RESULTS, CIResult
from bot.domain.tasks import update_board
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.models import Issue, Pull
from bot.jobs.model import Lane
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.spending import HOUR

MAX_INCIDENTS = 20

router = Router()

SUBJECT = "ci"
KEY = "ci:{number}"


@router.job(
    "ci.refresh",
    key=KEY,
    lane=Lane.BACKGROUND,
    priority=Priority.CI_SUMMARY,
    debounce=QUIET_SECONDS,
    silent=True,
)
async def refresh(ctx: Context, *, number: int) -> None:
    watch, config = await ctx.records.get(WATCHES, number), await known_config(ctx)
    # A workflow's run cannot stay for CI.
    if watch is None or config is None or ctx.services.is_temporary:
        return None
    if not watch.is_wanted(config):
        return await forget(ctx, watch)
    if wait := watch.wait(ctx.now()):
        return await ctx.enqueue(refresh.task(number=number).after(wait))
    try:
        await _read(ctx, watch, config, asked=False)
    except Refused:
        # Such as a locked PR. The next event must not try again at once.
        await _note_read(ctx, watch, asked=False)
        raise


@router.job("ci.answer", key=KEY, priority=Priority.COMMAND)
async def answer(ctx: Context, *, number: int) -> None:
    watch = await ctx.records.get(WATCHES, number) or WatchedPull(number)
    watch.shown = True
    await _read(ctx, watch, await ctx.config(), asked=True)
    if ctx.reply_to:
        await end_wait(ctx, ctx.reply_to)


async def known_config(ctx: Context) -> Config | None:
    """As last read, which a push keeps current. None while it is invalid."""
    try:
        return await ctx.services.configs.last_known(ctx.repo) or await ctx.config()
    except InvalidConfig:
        return None


async def forget(ctx: Context, watch: WatchedPull) -> None:
    await stop_listening(ctx.records, watch.sha, watch.number)
    await ctx.records.put(CI_RESULTS, watch.number, None)
    await ctx.records.put(WATCHES, watch.number, None)


async def _read(ctx: Context, watch: WatchedPull, config: Config, *, asked: bool) -> None:
    pull = await ctx.pull(watch.number)
    watch.move_to(pull.head.sha, pull.base.ref)
    # Before the jobs are read, so that no event falls between the two.
    await ctx.records.put(WATCHES, watch.number, watch)
    await listen(ctx.records, watch.sha, watch.number)
    jobs = await read_jobs(ctx, watch.sha)
    max_age = 0 if asked and not ctx.outsider else HOUR
    if not max_age:
        watch.log_reads = []
    analysis = FailureAnalysis(ctx, pull, watch, config.ci, max_age)
    summary = await analysis.summary(jobs)
    await _keep_result(ctx, pull, config, summary)
    if asked or (not watch.read_at and summary.state):
        watch.shown |= await _find_comment(ctx, pull.number)
    watch.shown |= _comments_by_itself(config, pull, watch, summary)
    if watch.shown:
        await _show(analysis, config, summary, is_known_new=asked)
    watch.saw(jobs)
    watch.has_failures = summary.has_failures
    if not pull.is_open and not watch.running:
        return await forget(ctx, watch)
    await _note_read(ctx, watch, asked=asked)
    if analysis.read_again_in:
        await ctx.enqueue(refresh.task(number=watch.number).after(analysis.read_again_in))


async def _note_read(ctx: Context, watch: WatchedPull, *, asked: bool) -> None:
    watch.looked(ctx.now(), asked=asked)
    await ctx.records.put(WATCHES, watch.number, watch)


def _comments_by_itself(config: Config, pull: Pull, watch: WatchedPull, summary: Summary) -> bool:
    if not pull.is_open or summary.state is None:
        return False
    mode = config.ci.mode
    return mode == "all" or (mode == "picks" and watch.is_pick and summary.has_failures)


async def _keep_result(ctx: Context, pull: Pull, config: Config, summary: Summary) -> None:
    before, state = await ctx.records.get(CI_RESULTS, pull.number), summary.state
    is_on_board = pull.is_open and config.picks.is_release_branch(pull.base.ref)
    result = CIResult(pull.head.sha, state, summary.headline) if state and is_on_board else None
    if result == before:
        return
    # The board does not show the headline, and takes a result for an older head as pending.
    if is_on_board and not (before and (before.sha, before.state) == (pull.head.sha, state)):
        # First, or a retry would find nothing new to tell. The board waits some seconds.
        await ctx.enqueue(update_board.task(branch=pull.base.ref))
    await ctx.records.put(CI_RESULTS, pull.number, result)


async def _find_comment(ctx: Context, number: int) -> bool:
    """Bring the index in line with the thread: either may have lost the comment."""
    found = [pair for pair in await ctx.comments.marked(number) if pair[0].subject == SUBJECT]
    if found:
        await ctx.comments.adopt(number, *found[-1])
    elif await ctx.comments.exists(number, SUBJECT):
        await ctx.comments.remove(number, SUBJECT)
    return bool(found)


async def _show(
    analysis: FailureAnalysis, config: Config, summary: Summary, *, is_known_new: bool
) -> None:
    ctx, pull = analysis.ctx, analysis.pull
    incidents = await _incidents(ctx, config.ci.incident_label)
    analysis.watch.has_incidents = bool(incidents)
    text = ctx.render(
        "ci/messages:summary",
        result=summary,
        pull=pull,
        merge_base=await analysis.merge_base(),
        incidents=incidents,
        links=helpful_links(config.ci, pull, ctx.repo.full_name),
    )
    await ctx.comments.put(pull.number, SUBJECT, text, brand_new=is_known_new)


async def _incidents(ctx: Context, label: str) -> list[Issue]:
    """Open issues that announce trouble with CI itself."""
    if not label:
        return []
    path = "issues{?labels,per_page}"
    issues = await ctx.github.find(path, list[Issue], labels=label, per_page=MAX_INCIDENTS)
    return [issue for issue in issues or [] if not issue.pull_request]


async def _ci(call: CommandContext) -> None:
    if call.config.ci.mode == "off":
        return call.explain("ci/messages:turned_off")
    call.done("ci/messages:on_its_way", quiet=True)
    call.outcome.tasks.append(answer.task(number=call.number).answering(call.reply_to("ci")))


CI_COMMAND = Command(
    "ci",
    "Say which failing jobs this PR caused, and keep that up to date.",
    _ci,
    where="pull",
    aliases=("drci",),
)
