"""Keep the fidelity check true on every PR to a release branch, and in its merge queue."""

from msgspec import Struct

from bot.config.picks import Picks
from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.task import Task
from bot.core.together import both
from bot.git import messages
from bot.github.checks import Verdict
from bot.github.events import Event
from bot.github.models import Pull
from bot.jobs.model import Lane
from bot.picks import auto_merge
from bot.picks.judgement import NOT_A_PICK, judgement, same
from bot.picks.planning import rules_or_defaults
from bot.store.picks import PICKS, Pick
from bot.store.records import Kind

feature = Feature()

CHECK_NAME = "Cherry-pick fidelity"
_WORST_FIRST = ("failure", "neutral", "success")


class Judged(Struct, frozen=True):
    """An open PR to a release branch."""

    number: int
    sha: str
    verdict: Verdict | None = None


JUDGED = Kind("fidelity", Judged, bucket=lambda judged: judged.sha, keep_days=400)
_LAST_REVERT = Kind("last-revert", float)


@feature.on("pull_request", "opened", "reopened", "synchronize", "edited", "closed")
async def on_pull(event: Event, intake: Intake) -> list[Task]:
    pull, config = event.pull_request, await intake.config()
    # Our own new PR is judged at the word of the job that opened it.
    if pull is None or (event.action == "opened" and intake.is_me(pull.user)):
        return []
    if event.action == "closed":
        judged = await intake.records.get(JUDGED, pull.number)
        return [forget.task(sha=judged.sha, number=pull.number)] if judged else []
    if pull.base.ref == intake.repo.default_branch or not pull.is_open:
        return []
    if config and not config.picks.is_release_branch(pull.base.ref):
        return []
    return [judge.task(sha=pull.head.sha, number=pull.number)]


@feature.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, intake: Intake) -> list[Task]:
    group = event.merge_group
    if group is None or group.base_ref == f"refs/heads/{intake.repo.default_branch}":
        return []
    return [judge_queued.task(sha=group.head_sha, number=group.number)]


@feature.on("check_run", "rerequested")
async def on_rerun(event: Event, intake: Intake) -> list[Task]:
    run = event.check_run
    if run is None or run.name != CHECK_NAME or not run.number:
        return []
    return [judge.task(sha=run.head_sha, number=run.number, rerun=True)]


@feature.on("push")
async def on_push(event: Event, intake: Intake) -> list[Task]:
    if event.pushed_branch != intake.repo.default_branch:
        return []
    texts = [commit.message for commit in event.commits]
    if any(messages.revert_claim(text) or messages.relanded_title(text) for text in texts):
        return [rejudge_all.task()]
    return []


@feature.job("fidelity.judge", key="fidelity:{sha}", lane=Lane.GIT)
async def judge(
    ctx: Context, *, sha: str, number: int, fresh: str = "", rerun: bool = False
) -> None:
    """`fresh` is the key of a pick that was planned a moment ago."""
    before = await ctx.records.get(JUDGED, number)
    if fresh:
        # Before the look at the last revert: one that comes later then finds this PR.
        await ctx.records.change(JUDGED, number, lambda known: known or Judged(number, sha))
        if verdict := await _exact(ctx, fresh, sha):
            return await _report(ctx, Judged(number, sha, verdict), rerun=False)
    rules, pull = await both(rules_or_defaults(ctx), ctx.pull(number))
    if not pull.is_open or not (rules.is_release_branch(pull.base.ref) or ctx.me.is_me(pull.user)):
        return await ctx.records.put(JUDGED, number, None)
    if pull.head.sha != sha:
        return await ctx.enqueue(judge.task(sha=pull.head.sha, number=number))
    await ctx.records.change(JUDGED, number, lambda known: known or Judged(number, sha))
    now = Judged(number, sha, await judgement(ctx, rules, pull))
    is_doubtful = now.verdict and now.verdict.conclusion != "success"
    is_pick = now.verdict and now.verdict.title != NOT_A_PICK
    # First, because a neutral result passes a required check. One that was turned on for this
    # very verdict is a person's decision.
    if pull.auto_merge and is_doubtful and is_pick and (fresh or now != before):
        await auto_merge.disable(ctx.github, pull)
    await _report(ctx, now, rerun=rerun)


@feature.job("fidelity.judge_queued", key="fidelity:{sha}", lane=Lane.GIT)
async def judge_queued(ctx: Context, *, sha: str, number: int | None) -> None:
    rules = await rules_or_defaults(ctx)
    pull = await ctx.pull(number) if number else None
    if pull is None:
        verdict = Verdict("neutral", NOT_A_PICK, ctx.render("picks/fidelity:not_a_pick"))
    elif rules.is_release_branch(pull.base.ref):
        verdict = await judgement(ctx, rules, pull)
    else:
        return
    await ctx.checks.report(sha, CHECK_NAME, verdict, number=number or 0)


@feature.job("fidelity.rejudge_all", key="fidelity-all")
async def rejudge_all(ctx: Context) -> None:
    """Something was reverted on the trunk, or has landed again."""
    await ctx.records.put(_LAST_REVERT, "", ctx.now())
    await ctx.enqueue(
        *(
            judge.task(sha=judged.sha, number=judged.number)
            for judged in await ctx.records.all(JUDGED)
            if judged.verdict is None or judged.verdict.title != NOT_A_PICK
        )
    )


@feature.job("fidelity.sweep", key="fidelity-all", lane=Lane.BACKGROUND)
async def sweep(ctx: Context) -> None:
    """Judge the PRs that were open before the App came, or before their base was a release."""
    rules = await rules_or_defaults(ctx)
    judged = {(each.number, each.sha) for each in await ctx.records.all(JUDGED) if each.verdict}
    await ctx.enqueue(
        *(
            judge.task(sha=pull.head.sha, number=pull.number)
            for pull in await ctx.github.all("pulls{?state}", Pull, state="open")
            if rules.is_release_branch(pull.base.ref) and (pull.number, pull.head.sha) not in judged
        )
    )


@feature.job("fidelity.forget", key="fidelity:{sha}", silent=True)
async def forget(ctx: Context, *, sha: str, number: int) -> None:
    sharers = await ctx.records.all(JUDGED, bucket=sha)
    # Events come in any order, so it may be open again.
    if not (await ctx.pull(number)).is_open:
        await ctx.records.put(JUDGED, number, None)
        await ctx.enqueue(
            *(judge.task(sha=sha, number=s.number) for s in sharers if s.number != number)
        )


async def passes(ctx: Context, rules: Picks, pick: Pick, pull: Pull) -> bool:
    if pick.is_draft:
        return False
    verdict = await _exact(ctx, pick.key, pull.head.sha) or await judgement(ctx, rules, pull)
    return verdict.conclusion == "success"


async def _exact(ctx: Context, key: str, sha: str) -> Verdict | None:
    """A clean plan is its source's change by construction, until something is reverted."""
    pick, reverted_at = await both(ctx.records.get(PICKS, key), ctx.records.get(_LAST_REVERT, ""))
    if pick and sha in pick.pushed and not pick.is_draft and pick.planned_at > (reverted_at or 0):
        return same(ctx, [source.commit for source in pick.sources])
    return None


async def _report(ctx: Context, judged: Judged, *, rerun: bool) -> None:
    """A check belongs to the commit, so of PRs that share one, the worst verdict shows."""
    sharers = await ctx.records.all(JUDGED, bucket=judged.sha)
    verdicts = [s.verdict for s in sharers if s.number != judged.number] + [judged.verdict]
    worst = min(filter(None, verdicts), key=lambda verdict: _WORST_FIRST.index(verdict.conclusion))
    await ctx.checks.report(judged.sha, CHECK_NAME, worst, number=judged.number, rerun=rerun)
    await ctx.records.put(JUDGED, judged.number, judged)
